"""From a study's images to its files. This runs in a helper process, and writes nothing."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from glandfit.errors import InputError
from glandfit.io.dicom.datasets import parsing, read_dataset
from glandfit.io.dicom.files import File
from glandfit.listener.completeness import Evidence
from glandfit.listener.spool import State, Version, key_of
from glandfit.pipeline.segment.job import Job

ECHO_S = 600.0
"""A series that comes again this soon after its structure set went out is an archive's routing
rule at work, and answering would start a loop. Later than that, it is a person asking again."""


@dataclass(frozen=True)
class Outcome:
    state: State
    message: str
    files: dict[str, bytes] = field(default_factory=dict)
    version: Version | None = None


@dataclass(frozen=True)
class History:
    """What is known of a study beyond its images."""

    finished: Sequence[Version] = ()
    interrupted: bool = False
    patient: bool = True
    """Whether a doubt about completeness is still a reason to wait."""


def prepare(job: Job) -> None:
    """Load now what the first study would otherwise wait for."""
    models = job.models()
    for name in models.checksums(job.method):
        getattr(models, name)
    for name in ("io.dicom.rtstruct", "io.dicom.seg", "report.segmentation"):
        importlib.import_module(f"glandfit.{name}")


def examine(job: Job, images: Path, history: History) -> Outcome:
    try:
        scan = job.read(images)
        series = scan.dicom
        assert series
        with parsing(images):
            files = sorted((images / key_of(series.uid)).glob("*.dcm"))
            headers = [read_dataset(File.at(path)) for path in files]
            evidence = Evidence.of_series(scan.volume, headers, history.interrupted)
    except InputError as error:
        return Outcome("held", str(error).replace(str(images), "The study"))

    fingerprint = job.fingerprint(scan)
    sent = [each for each in history.finished if each.sent_at and each.series_uid == series.uid]
    received_at = min(path.stat().st_mtime for path in files)
    if sent and sent[-1].fingerprint == fingerprint and _is_echo(sent[-1], received_at):
        return Outcome("finished", "Its series is unchanged, so nothing is sent again.")
    if unready := _unready(evidence, history.patient):
        return unready
    result = job.segment(scan)
    evidence = evidence.with_gland(result.mask)
    if unready := _unready(evidence, history.patient):
        return unready

    warnings = [f"The series may be incomplete. {each}" for each in evidence.doubts]
    if earlier := [each for each in sent if each.fingerprint != fingerprint]:
        warnings.append(f"This replaces a structure set made from {earlier[-1].slices} slices.")
    if warnings and result.verdict != "fail":
        result = replace(result, verdict="review", reasons=(*warnings, *result.reasons))
    version = Version(fingerprint, series.uid, len(series.images), result.verdict)
    found = "no credible gland" if result.volume_ml is None else f"{result.volume_ml:.1f} ml"
    message = " ".join([f"{result.verdict.upper()}: {found}.", *result.reasons])
    return Outcome("finished", message, result.files(), version)


def _is_echo(version: Version, received_at: float) -> bool:
    return received_at < (version.sent_at or 0) + ECHO_S


def _unready(evidence: Evidence, patient: bool) -> Outcome | None:
    if evidence.partial:
        return Outcome("held", " ".join(["The series looks incomplete.", *evidence.partial]))
    if evidence.doubts and patient:
        return Outcome("waiting", " ".join(["More images may follow.", *evidence.doubts]))
    return None
