"""One case of a batch, as a worker does it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glandfit import anatomy
from glandfit.cohort.discovery import UNFINISHED
from glandfit.errors import InputError
from glandfit.geometry import Grid, Structures, Volume
from glandfit.io.images import Scan
from glandfit.io.output import (
    check_folder,
    encode_json,
    holds_whole_result,
    save_folder,
    saved_result,
)
from glandfit.io.read import read_mask, read_structures
from glandfit.io.tables import read_number
from glandfit.measures.gland import check_psa
from glandfit.pipeline.segment.job import Job
from glandfit.pipeline.sources import INPUTS, inputs_file, read_inputs, scan_checksum
from glandfit.report.pictures import thumbnail

KIND = "batch"
EDITED = "edit"
"""The kind of a case's folder once a person has corrected it."""
FORMAT_VERSION = 2
RECORD = ".batch.json"
"""Saved with a case's files: what they were made from, and their part of the summary."""

MEASURES = (
    "volume_ml",
    "transverse_mm",
    "anteroposterior_mm",
    "longitudinal_mm",
    "ellipsoid_volume_ml",
    "peripheral_zone_ml",
    "transition_zone_ml",
    "psa_ng_per_ml",
    "psa_density_ng_per_ml2",
    "transition_zone_psa_density",
    "expected_dice",
)


@dataclass(frozen=True)
class Task:
    """What a worker needs to know of one case. Paths are absolute.

    Attributes:
        scan: Its file or folder.
        folder: For its result.
        series: The DICOM series that the manifest asks for.
        psa: As the manifest has it, or empty.
        psa_heading: That column's heading, which may give its unit.
        name: The case's.
        mask: A person's contour, to take in place of a search.
        add: Files of further structures, each with the name for a nameless mask in it, or `""`.
        correct: Files of redrawn slices or boundary points.
    """

    scan: Path
    folder: Path
    series: str | None
    psa: str
    psa_heading: str = "PSA"
    name: str = ""
    mask: Path | None = None
    add: Sequence[tuple[Path, str]] = ()
    correct: Sequence[Path] = ()


def run_case(job: Job, task: Task) -> dict[str, Any]:
    """The case's part of the summary, from an earlier run if its files are still right."""
    if not (task.folder.parent / UNFINISHED).is_file():
        raise InputError(
            f"A worker cannot see the output folder {task.folder.parent}. Put it on storage that "
            "every machine mounts at the same path."
        )
    psa, notes = _psa(task)
    files = _read_files(task, job)
    scan = job.read(task.scan, task.series, next(iter(files.values()), None))
    if any(each.format == "seg" for each in files.values()):
        files = _read_files(task, job, scan.volume.grid)
    roles = [task.mask is not None, len(task.correct), len(task.add)]
    fingerprint = job.fingerprint(scan, scan.notes, psa, roles, structures=list(files.values()))
    record = _record(task.folder)
    reused = record.get("fingerprint") == fingerprint
    inputs = {"scan": task.scan, "series": scan.dicom and scan.dicom.uid, "model": job.model}
    located = inputs_file(task.folder, inputs, scan.volume)
    kind, names = saved_result(task.folder)
    if kind == EDITED:
        summary = _of_edited(task.folder, scan)
        notes += ["It was corrected in `edit`, so later changes to its inputs are not applied."] * (
            not reused
        )
        return summary | {"notes": [*summary["notes"], *notes], "reused": True}
    try:
        check_folder(task.folder, kind=KIND)
    except InputError:
        if not reused:
            raise
        notes.append("Its files have been edited. These figures are from before that.")
    else:
        if reused and INPUTS in names and (task.folder / INPUTS).read_bytes() != located[INPUTS]:
            # The scan has moved, and `edit` must still find it.
            kept = {name: (task.folder / name).read_bytes() for name in names}
            save_folder(task.folder, kept | located, kind=KIND)
    if not reused:
        result = job.segment(
            scan,
            psa,
            mask=files[task.mask] if task.mask else None,
            correct=[files[path] for path in task.correct],
            add=[files[path] for path, _ in task.add],
        )
        record = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
        record["summary"] = summary_of(result.to_json(), scan, result.mask)
        saved = result.files(task.name, "../index.html") | located
        save_folder(task.folder, saved | {RECORD: encode_json(record)}, kind=KIND)
    summary = record["summary"]
    return summary | {"notes": [*summary["notes"], *notes], "reused": reused}


def withdraw(task: Task) -> None:
    """Remove what an earlier run left for a case that now has no result.

    It stays if it has been edited, or if an input is gone, so that it could not be made again.
    """
    with suppress(InputError, OSError):
        if all(path.exists() for path in (task.scan, *_paths(task))) and _record(task.folder):
            save_folder(task.folder, {}, kind=KIND)


def summary_of(found: dict[str, Any], scan: Scan, mask: Volume | None) -> dict[str, Any]:
    """A case's part of the summary, from the content of its `result.json`."""
    measures = {key: found.get(key) for key in MEASURES}
    gland, *others = found.get("structures") or [{}]
    for row in others:
        if row["file"] != "zones.nii.gz" and row["volume_ml"]:
            name = row["name"] + " (structure)" * (f"{row['name']}_ml".casefold() in MEASURES)
            measures[f"{name}_ml"] = row["volume_ml"]
            measures |= {f"{name}_{key}": row[key] for key in ("zone", "sector") if key in row}
    return {
        **{key: found[key] for key in ("verdict", "reasons", "slices_to_check", "notes")},
        "measures": measures,
        "origin": gland.get("origin") or "",
        "thumbnail": thumbnail(scan.volume, *([] if mask is None else [mask]), size_px=160),
    }


def stored_summary(folder: Path) -> dict[str, Any]:
    """The part of the summary that a batch saved with a case, before any correction; or `{}`."""
    return dict(_record(folder).get("summary", {}))


def _record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes()) if holds_whole_result(folder) else {}
    except (OSError, ValueError):
        return {}
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a later glandfit. Upgrade, or move it away.")
    return record


def _of_edited(folder: Path, scan: Scan) -> dict[str, Any]:
    """The summary of a person's correction, which no run replaces."""
    if read_inputs(folder).scan_checksum not in ("", scan_checksum(scan.volume)):
        raise InputError(
            f"{folder} holds a correction that was drawn on another scan than this case now has. "
            "Move that folder away, or give the earlier scan."
        )
    if not holds_whole_result(folder):
        raise InputError(f"{folder} lacks some files of its correction. Save it in `edit` again.")
    found = json.loads((folder / "result.json").read_bytes())
    mask = None if found["verdict"] == "fail" else read_mask(folder / "mask.nii.gz")
    return summary_of(found, scan, mask) | {"edited": True}


def _paths(task: Task) -> list[Path]:
    return [*filter(None, [task.mask]), *task.correct, *(path for path, _ in task.add)]


def _read_files(task: Task, job: Job, like: Grid | None = None) -> dict[Path, Structures]:
    """The case's files of structures, with the names that `--labels` or their columns give."""
    names = {path: name for path, name in task.add if path != task.mask}
    found = {path: read_structures(path, like=like) for path in _paths(task)}
    # Beside a map of several labels, the 1 of a plain mask only means "inside". So it does in a
    # case that has no such map, unless it is the gland's file.
    maps = [p for p in found if found[p].format == "labels" and not _is_lesion(names.get(p, ""))]
    meant = [path for path in maps if len(found[path]) > 1] or [p for p in maps if p == task.mask]
    found |= {path: read_structures(path, job.labels) for path in meant if job.labels}
    return {path: _named(each, names.get(path, "")) for path, each in found.items()}


def _named(found: Structures, name: str) -> Structures:
    """A nameless mask goes by its column, as do the numbered labels of a column of lesions."""
    if not name or any(each.named for each in found):
        return found
    if len(found) == 1:
        return replace(found, members=(found[0].renamed(name),))
    if _is_lesion(name):
        return replace(
            found, members=tuple(each.renamed(f"{name} {each.number}") for each in found)
        )
    return found


def _is_lesion(name: str) -> bool:
    return anatomy.kind_of(name) in (anatomy.LESION, anatomy.GTV)


def _psa(task: Task) -> tuple[float | None, list[str]]:
    """A cell such as `<0.1` or `n/a` costs a case its PSA density, not its contour."""
    try:
        psa = read_number(task.psa, task.psa_heading, "ng/ml") if task.psa else None
        check_psa(psa)
    except InputError as error:
        return None, [f"There is no PSA density. {error}"]
    return psa, []
