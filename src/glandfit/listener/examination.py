"""Checking and segmenting a received study. This runs in a worker process, and writes nothing."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset

from glandfit.errors import InputError
from glandfit.io.dicom.datasets import parsing, read_dataset, text
from glandfit.io.dicom.files import File
from glandfit.listener.completeness import Evidence
from glandfit.listener.spool import State, Version, key_of
from glandfit.pipeline.segment.job import Job
from glandfit.pipeline.sources import inputs_file

ECHO_S = 600.0
"""A series that comes again this soon after its structure set went out is an archive's routing
rule at work, and answering would start a loop. Later than that, it is a person asking again."""


@dataclass(frozen=True)
class Outcome:
    """A study's new state and its message, with the result's files if there is one."""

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
    """Whether it is still worth waiting for a series that may lack images."""


def prepare(job: Job) -> None:
    """Load now what the first study would otherwise wait for."""
    models = job.models()
    for name in models.checksums(job.method):
        getattr(models, name)
    for name in ("io.dicom.write_rtstruct", "io.dicom.write_seg", "report.segmentation"):
        importlib.import_module(f"glandfit.{name}")


def examine(job: Job, images: Path, history: History) -> Outcome:
    """Segment the axial T2 in a study's folder of the spool, unless it is incomplete or done."""
    try:
        scan = job.read(images)
        series = scan.dicom
        assert series
        with parsing(images):
            files = sorted((images / key_of(series.uid)).glob("*.dcm"))
            headers = [read_dataset(File.at(path)) for path in files]
            # A series may also hold presentation states and other objects that are no slices.
            headers = [each for each in headers if _is_like(each, series.header)]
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

    warnings = [f"The series may be incomplete. {each}" for each in evidence.reasons]
    contoured = [each for each in history.finished if each.verdict != "fail"]
    earlier = [
        _made_from(each, series.uid) for each in contoured if each.fingerprint != fingerprint
    ]
    if earlier and result.verdict != "fail":
        warnings.append(f"This replaces a structure set made from {earlier[-1]}.")
    if warnings and result.verdict != "fail":
        result = replace(result, reasons=()).with_reasons([*warnings, *result.reasons])
    slices = len(series.images)
    version = Version(fingerprint, series.uid, slices, result.verdict, series_number=series.number)
    found = "no credible gland" if result.volume_ml is None else f"{result.volume_ml:.1f} ml"
    message = " ".join([f"{result.verdict.upper()}: {found}.", *result.reasons])
    if earlier and result.verdict == "fail":
        message += f" The structure set made from {earlier[-1]} has not been replaced."
    # With this, `glandfit edit` can open the result for as long as the spool keeps its images.
    inputs = {"scan": images / key_of(series.uid), "series": series.uid, "model": job.model}
    sources = inputs_file(images.parents[1] / images.name, inputs, scan.volume)
    return Outcome("finished", message, result.files() | sources, version)


def _is_like(header: Dataset, image: Dataset) -> bool:
    return text(header, "SOPClassUID") == text(image, "SOPClassUID")


def _made_from(version: Version, series_uid: str) -> str:
    """An earlier result's images, as a planning system's list would let one recognise them."""
    if version.series_uid == series_uid:
        return f"{version.slices} slices"
    number = version.series_number
    return f"series {version.series_uid if number is None else number} ({version.slices} slices)"


def _is_echo(version: Version, received_at: float) -> bool:
    return received_at < (version.sent_at or 0) + ECHO_S


def _unready(evidence: Evidence, patient: bool) -> Outcome | None:
    if evidence.partial:
        return Outcome("held", " ".join(["The series looks incomplete.", *evidence.partial]))
    if evidence.reasons and patient:
        return Outcome("waiting", " ".join(["More images may follow.", *evidence.reasons]))
    return None
