"""A batch's scans with their masks on one grid, in the layouts of pyradiomics and nnU-Net."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.cohort import batch_case
from glandfit.cohort.batch_case import Task
from glandfit.cohort.batch_summary import Batch, CaseOutcome
from glandfit.cohort.case import Case
from glandfit.cohort.workers import Workers
from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Volume
from glandfit.io.files import PathLike, file_names
from glandfit.io.images import Scan, encode_image
from glandfit.io.output import check_folder, encode_json, save_folder
from glandfit.io.placing import placed
from glandfit.io.read import format_of, read_scan, read_structures
from glandfit.io.tables import column_key, encode_table
from glandfit.io.write import encode_structures
from glandfit.parallel import Progress
from glandfit.pipeline.segment.job import Job, sentence_for
from glandfit.pipeline.segment.result import ALL_STRUCTURES

KIND = "batch --export"
LAYOUTS = ("pyradiomics", "nnunet")
LISTING = "cases.csv"

_Source = tuple[Path, str | None]
"""A file or folder, and the DICOM series in it."""


@dataclass(frozen=True)
class Export:
    """What to export.

    Attributes:
        folder: Where.
        layout: One of `LAYOUTS`.
        images: What the user calls each further image, such as `adc`.
        on: The one of those whose grid everything is on, or None for the scan's own.
    """

    folder: Path
    layout: str
    images: tuple[str, ...]
    on: str | None

    @classmethod
    def checked(
        cls, folder: PathLike | None, layout: str | None, on: str | None, images: Sequence[str]
    ) -> "Export | None":
        """None if nothing is to be exported. Refuse now what would be refused after the batch."""
        if folder is None:
            if layout or on or images:
                raise InputError("--layout, --on and --image are for an export. Add --export DIR.")
            return None
        if (chosen := re.sub(r"[-_]", "", layout or LAYOUTS[0]).casefold()) not in LAYOUTS:
            raise InputError(f"{layout!r} is no layout. Choose {' or '.join(LAYOUTS)}.")
        path = Path(folder).expanduser().absolute()
        check_folder(path, kind=KIND, names=(LISTING, "dataset.json"))
        on = None if on is None or column_key(on) in ("t2", "t2w") else on
        wanted = {column_key(each): each for each in (*images, on) if each}
        further = tuple(word for key, word in wanted.items() if key not in ("t2", "t2w"))
        return cls(path, chosen, further, on and wanted[column_key(on)])


@dataclass(frozen=True)
class _Item:
    """One case, and where its further images are."""

    task: Task
    sources: Mapping[str, Sequence[_Source]]


@dataclass(frozen=True)
class _Exported:
    files: dict[str, bytes]
    rows: list[dict[str, Any]]
    notes: list[str]


def exported(
    done: Batch,
    cases: Sequence[Case],
    tasks: Sequence[Task],
    job: Job,
    export: Export,
    pool: Workers,
    progress: Progress,
) -> Batch:
    """Export every case that has a gland, and return the batch with notes on that."""
    outcomes, rows = list(done.cases), done.rows
    chosen = [i for i, case in enumerate(outcomes) if case.verdict in ("pass", "review")]
    items = [
        _Item(tasks[i], {word: _sources(cases[i], tasks[i], word) for word in export.images})
        for i in chosen
    ]
    labels = _labels([item.task.folder for item in items]) if export.layout == "nnunet" else {}
    scan_name = {"mr": "T2"}.get(modality := job.models().modality, modality.upper())
    work = partial(_export_case, job, export, scan_name, labels)
    files: dict[str, bytes | Path] = {}
    listed: dict[int, list[dict[str, Any]]] = {}
    # A cohort's images do not fit in memory, and are saved all at once or not at all.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=done.folder) as spool:
        progress("Export", 0, len(items))
        for count, (at, found) in enumerate(pool.each(work, items), 1):
            outcome = outcomes[index := chosen[at]]
            outcomes[index] = _noted(outcome, found)
            if not isinstance(found, Exception):
                for name, data in found.files.items():
                    (path := Path(spool, str(len(files)))).write_bytes(data)
                    files[name] = path
                own = {key: rows[index][key] for key in ("case", "verdict", "origin")}
                theirs = list(rows[index].items())[list(rows[index]).index("scan") + 1 :]
                listed[index] = [_joined(own | row, dict(theirs)) for row in found.rows]
            progress("Export", count, len(items))
        if listed:
            files[LISTING] = encode_table(row for i in sorted(listed) for row in listed[i])
            if labels:
                files["dataset.json"] = _dataset((scan_name, *export.images), labels, len(listed))
            save_folder(export.folder, files, kind=KIND)
    note = f"Exported {len(listed)} of {len(outcomes)} cases to {export.folder}."
    return replace(done, cases=outcomes, notes=[*done.notes, note])


def _noted(outcome: CaseOutcome, found: _Exported | Exception) -> CaseOutcome:
    if isinstance(found, Exception):
        return replace(outcome, export_error=f"Not exported: {sentence_for(found)}")
    return replace(outcome, notes=[*outcome.notes, *(f"Export: {each}" for each in found.notes)])


def _joined(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """A row of the listing, in which the manifest's `Label` must not pass for pyradiomics'."""
    taken = {column_key(key) for key in (*ours, "label_channel")}
    return ours | {"manifest_" * (column_key(k) in taken) + k: v for k, v in theirs.items()}


def _sources(case: Case, task: Task, word: str) -> list[_Source]:
    """Files that are listed or named as the word, or else the series of the study that it means."""
    key = column_key(word)
    paths = case.others.get(key) or [p for each in case.others_for(word).values() for p in each]
    named = None if key in case.others else case.series_in(word)
    return [(path.absolute(), None) for path in paths] or [(task.scan, named or word)]


def _export_case(
    job: Job, export: Export, scan_name: str, labels: Mapping[str, int], item: _Item
) -> _Exported:
    folder = item.task.folder
    try:
        check_folder(folder, kind=batch_case.KIND, replaces=[batch_case.EDITED])
    except InputError:
        raise InputError(
            "its files have been changed by hand, and no longer agree. List the corrected mask in "
            "the manifest, and run with --use-masks into another folder."
        ) from None
    found = read_structures(folder / ALL_STRUCTURES)
    series = json.loads((folder / "result.json").read_bytes())["series"]
    scan = job.read(item.task.scan, series and series["uid"])
    images = {scan_name: scan} | {w: _read_image(w, s, scan) for w, s in item.sources.items()}
    grid = images[export.on or scan_name].volume.grid
    on_grid = placed(replace(found, source="The gland"), grid)
    gland = on_grid.structures[0].box(grid)
    notes, volumes = list(on_grid.notes), {}
    for name, image in images.items():
        if (share := _share_outside(gland, image.volume.grid)) > 0.5:
            raise InputError(f"the gland lies outside the {name} image. Register the two first.")
        if share and not image.volume.grid.matches(grid):
            notes.append(
                f"{share:.1%} of the gland lies outside the {name} image, which is 0 there."
            )
        volumes[name] = _encoded(image.volume, grid)
    structures = [each for each in on_grid.structures if each.is_solid]
    if labels:
        return _for_nnunet(folder.name, list(volumes.values()), structures, grid, labels, notes)
    return _for_pyradiomics(folder.name, volumes, structures, grid, notes)


def _read_image(word: str, sources: Sequence[_Source], scan: Scan) -> Scan:
    (path, series), *more = sources
    if more:
        raise InputError(f"both {path.name} and {more[0][0].name} could be its {word} image.")
    if series and format_of(path) != "dicom":
        raise InputError(
            f"it has no {word} image. List its file in a column of the manifest headed {word}."
        )
    image = read_scan(path, series, any_series=True)
    if len({image.frame_of_reference, scan.frame_of_reference} - {"", None}) > 1:
        raise InputError(
            f"its {word} image is in another frame of reference than its scan. Register the two, "
            f"and list the result in a column of the manifest headed {word}."
        )
    return image


def _share_outside(mask: Volume, grid: Grid) -> float:
    indices = grid.to_indices(mask.grid.to_points(np.argwhere(mask.array)))
    outside = (indices < -0.501) | (indices > np.subtract(grid.shape, 0.499))
    return float(outside.any(1).mean()) if len(indices) else 1.0


def _encoded(volume: Volume, grid: Grid) -> bytes:
    """An image on its own grid keeps its values. Whole numbers are saved as such."""
    array = volume.array
    if not volume.grid.matches(grid):
        array = volume.resampled(grid).array
    elif np.abs(array).max() < 2**15 and np.array_equal(array, array.astype(np.int16)):
        array = array.astype(np.int16)
    return encode_image(Volume(array, grid))


def _for_pyradiomics(
    case: str, images: dict[str, bytes], structures: list[Structure], grid: Grid, notes: list[str]
) -> _Exported:
    """A 0/1 mask for each structure, and a row for each image with each of them."""
    stems = file_names([*images, *(each.name for each in structures)])
    paths = [f"{case}/{stem}.nii.gz" for stem in stems]
    masks = [
        encode_structures([each], ".nii.gz", grid, stem=stem)
        for each, stem in zip(structures, stems[len(images) :], strict=True)
    ]
    rows = [
        {"series": name, "structure": each.name, "Image": image, "Mask": mask, "Label": 1}
        for name, image in zip(images, paths, strict=False)
        for each, mask in zip(structures, paths[len(images) :], strict=True)
    ]
    return _Exported(dict(zip(paths, [*images.values(), *masks], strict=True)), rows, notes)


def _for_nnunet(
    case: str,
    images: list[bytes],
    structures: list[Structure],
    grid: Grid,
    labels: Mapping[str, int],
    notes: list[str],
) -> _Exported:
    """One label a voxel: the smaller structure is painted over the larger."""
    numbers = {name.casefold(): number for name, number in labels.items()}
    drawn = [
        (each.name, number, each.voxels(grid).array)
        for each in structures
        if (
            number := numbers.get(_class_of(each.name, getattr(each.kind, "name", None)).casefold())
        )
    ]
    array = np.zeros(grid.shape, np.min_scalar_type(len(labels)))
    for _, number, mask in sorted(drawn, key=lambda each: -np.count_nonzero(each[2])):
        array[mask] = number
    notes = notes + [
        f"{covered * grid.voxel_ml:.2f} ml of {name} has the label of a smaller structure."
        for name, number, mask in drawn
        if (covered := np.count_nonzero(array[mask] != number))
    ]
    files = {f"imagesTr/{case}_{n:04}.nii.gz": data for n, data in enumerate(images)}
    row = {"image": next(iter(files)), "mask": f"labelsTr/{case}.nii.gz"}
    return _Exported(files | {row["mask"]: encode_image(Volume(array, grid))}, [row], notes)


def _labels(folders: Sequence[Path]) -> dict[str, int]:
    """One number for each class in the whole cohort.

    The zones stand for the gland if every case has both. Targets are margins, and no anatomy.
    """
    zones = [kind.name for kind in anatomy.ZONES]
    cases = [
        [
            _class_of(row["name"], row["kind"])
            for row in json.loads((folder / "result.json").read_bytes()).get("structures", [])
            if row["volume_ml"] and not (row["file"] or "").startswith("targets/")
        ]
        for folder in folders
    ]
    has_zones = all(set(zones) <= set(names) for names in cases)
    first = zones if has_zones else [name for names in cases for name in names[:1]]
    rest = sorted({name for names in cases for name in names[1:]} - set(zones))
    spellings: dict[str, str] = {}
    for name in (*first, *rest):
        spellings.setdefault(name.casefold(), name)
    return {name: number for number, name in enumerate(spellings.values(), 1)}


def _class_of(name: str, kind: str | None) -> str:
    """Lesions are one class, however they are numbered, and a zone has one name."""
    shared = (anatomy.PROSTATE, anatomy.LESION, *anatomy.ZONES)
    return kind if kind and kind in [each.name for each in shared] else name


def _dataset(channels: Sequence[str], labels: Mapping[str, int], count: int) -> bytes:
    return encode_json(
        {
            "channel_names": {str(number): name for number, name in enumerate(channels)},
            "labels": {"background": 0, **labels},
            "numTraining": count,
            "file_ending": ".nii.gz",
        }
    )
