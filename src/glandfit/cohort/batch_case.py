"""One case of a batch, as a worker does it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glandfit.cohort.discovery import UNFINISHED
from glandfit.errors import InputError
from glandfit.io.output import check_folder, encode_json, holds_whole_result, save_folder
from glandfit.pipeline.segment.job import Job
from glandfit.pipeline.segment.result import Result
from glandfit.report.pictures import thumbnail

KIND = "batch"
FORMAT_VERSION = 1
RECORD = ".batch.json"
"""Saved with a case's files: what they were made from, and their part of the summary."""

MEASURES = (
    "volume_ml",
    "transverse_mm",
    "anteroposterior_mm",
    "longitudinal_mm",
    "ellipsoid_volume_ml",
    "psa_ng_per_ml",
    "psa_density_ng_per_ml2",
)


@dataclass(frozen=True)
class Task:
    scan: Path
    folder: Path
    series: str | None
    psa: str
    """As the manifest has it, or empty."""


def run_case(job: Job, task: Task) -> dict[str, Any]:
    """The case's part of the summary, from an earlier run if its files are still right."""
    if not (task.folder.parent / UNFINISHED).is_file():
        raise InputError(
            f"A worker cannot see the output folder {task.folder.parent}. Put it on storage that "
            "every machine mounts at the same path."
        )
    psa, notes = _psa(task.psa)
    scan = job.read(task.scan, task.series)
    fingerprint = job.fingerprint(scan, scan.notes, psa)
    record = _record(task.folder)
    reused = record.get("fingerprint") == fingerprint
    try:
        check_folder(task.folder, kind=KIND)
    except InputError:
        if not reused:
            raise
        notes.append("Its files have been edited. These figures are from before that.")
    if not reused:
        result = job.segment(scan, psa)
        record = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
        record["summary"] = _summary(result)
        save_folder(task.folder, result.files() | {RECORD: encode_json(record)}, kind=KIND)
    summary = record["summary"]
    return summary | {"notes": [*summary["notes"], *notes], "reused": reused}


def withdraw(task: Task) -> None:
    """Remove what an earlier run left for a case that now has no result.

    It stays if it has been edited, or if the scan is gone, so that it could not be made again.
    """
    with suppress(InputError, OSError):
        if task.scan.exists() and _record(task.folder):
            save_folder(task.folder, {}, kind=KIND)


def _record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes()) if holds_whole_result(folder) else {}
    except (OSError, ValueError):
        return {}
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a later glandfit. Upgrade, or move it away.")
    return record


def _summary(result: Result) -> dict[str, Any]:
    found = result.to_json()
    masks = [] if result.mask is None else [result.mask]
    return {
        **{key: found[key] for key in ("verdict", "reasons", "slices_to_check", "notes")},
        "measures": {key: found.get(key) for key in MEASURES}
        | {f"{target.name}_ml": round(target.mask.volume_ml, 3) for target in result.targets},
        "thumbnail": thumbnail(result.scan.volume, *masks, size_px=160),
    }


def _psa(cell: str) -> tuple[float | None, list[str]]:
    """A cell such as `<0.1` or `n/a` costs a case its PSA density, not its contour."""
    if plain := re.fullmatch(r"(\d{1,4}(?:[.,]\d+)?)\s*(?:ng/ml)?", cell, re.IGNORECASE):
        return float(plain[1].replace(",", ".")), []
    return None, [f"The PSA {cell!r} is not a plain number, so there is no density."] * bool(cell)
