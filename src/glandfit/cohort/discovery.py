"""What a cohort consists of: a manifest, an nnU-Net data set, a batch's output or a folder."""

import json
import os
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from glandfit.cohort.case import Case, Need, is_add_column
from glandfit.cohort.folders import cases_of_folder, listed_files
from glandfit.errors import InputError
from glandfit.io.files import (
    IMAGE_SUFFIXES,
    MESH_SUFFIXES,
    PathLike,
    existing,
    is_path,
    stem_of,
    suffix_of,
)
from glandfit.io.tables import TABLE_SUFFIXES, Table, column_key, read_table, read_text

__all__ = ["ACCEPTED", "INDEX", "SUMMARY", "UNFINISHED", "Case", "check_distinct", "read_cohort"]

SUMMARY, INDEX = "summary.csv", "index.html"
UNFINISHED = "unfinished.txt"
"""Stands in a batch's output in place of those two until the batch ends."""
ACCEPTED = "accepted.csv"
"""The manifest of a batch's cases that a person has accepted in `edit`."""

_COLUMNS = {"scans": ["image"], "masks": ["mask"], "pairs": ["image", "mask"]}
_FILE_SUFFIXES = (*IMAGE_SUFFIXES, *MESH_SUFFIXES, ".dcm", ".zip", ".fcsv", ".mrk.json", ".csv")


def read_cohort(source: PathLike, need: Need = "pairs") -> list[Case]:
    """List a cohort's cases, without opening their scans.

    Args:
        source: A manifest, an nnU-Net data set, a batch's output or a folder.
        need: What every case must have: `scans`, `masks`, or `pairs` of both.

    Returns:
        The cases. Two may have one name. A file that a manifest lists need not exist: that is
        the fault of one case, found on reading.

    Raises:
        InputError: There are none, or one lacks what is needed.
    """
    if not is_path(source):
        raise InputError("A cohort is the path of a folder or a manifest. List the files in a CSV.")
    path = existing(source)
    if path.is_file():
        cases = _of_manifest(path, need)
    elif (path / "imagesTr").is_dir() or (path / "labelsTr").is_dir():
        cases = _of_nnunet(path, "Tr")
    elif split := re.fullmatch(r"images(Tr|Ts|Va?l?)", path.resolve().name):
        cases = _of_nnunet(path.resolve().parent, split[1])
    elif need != "scans" and (path / UNFINISHED).exists():
        raise InputError(f"The batch in {path} has not finished. Run it again first.")
    elif need != "scans" and (path / SUMMARY).exists() and (path / INDEX).exists():
        cases = _of_batch(path) if need == "masks" else _accepted(path)
    else:
        cases = cases_of_folder(path, need)
    if need == "scans":
        cases = [case for case in cases if case.image]
    elif need == "masks":
        cases = [case for case in cases if case.mask]
    elif lone := [case for case in cases if not (case.image and case.mask)]:
        raise InputError(
            f"In {path}, {lone[0].name} has no {'mask' if lone[0].image else 'scan'} "
            f"({len(lone)} of {len(cases)} cases are unpaired). Name masks like "
            "Case01_segmentation.nii.gz, or list the pairs in a CSV with columns case,image,mask."
        )
    if not cases:
        raise InputError(
            f"{path} holds no {'masks' if need == 'masks' else 'scans'}. Give a folder of them, "
            "an nnU-Net data set, or a CSV with the columns case,image,mask."
        )
    return cases


def check_distinct(cases: list[Case], source: PathLike) -> None:
    """Refuse a case that is listed twice, which would be tested on itself."""
    for what, keys in (("name", [c.name for c in cases]), ("scan", [_scan_key(c) for c in cases])):
        key, count = Counter(key for key in keys if key).most_common(1)[0] if any(keys) else ("", 0)
        if count > 1:
            raise InputError(f"In {source}, {count} cases have the {what} {key}. Keep one of them.")


def _scan_key(case: Case) -> str:
    return f"{case.image} {case.series or ''}".strip() if case.image else ""


def _of_manifest(path: Path, need: Need) -> list[Case]:
    if suffix_of(path) not in TABLE_SUFFIXES:
        raise InputError(f"{path} is not a cohort. Give a folder, or a manifest as CSV or Excel.")
    table = read_table(path, _COLUMNS[need])
    further = [key for key in table.headings if key not in ("case", "image", "mask")]
    listing = [key for key in further if _lists_files(table, key)]
    cases = []
    for row, line, columns in zip(table.rows, table.lines, _respelt(table), strict=True):
        if blank := [column for column in _COLUMNS[need] if not row[column].strip("| ")]:
            raise InputError(f"{path}, line {line} has no {blank[0]}. Fill it in or remove it.")
        image = _path(path, row["image"]) if row.get("image") else None
        masks = _paths(path, row.get("mask", ""))
        others = {key: _paths(path, row[key]) for key in listing}
        if masks[1:]:
            others["add"] = (*masks[1:], *others.get("add", ()))
        name = row.get("case") or stem_of(image or masks[0])
        written = {table.headings[key]: cell for key, cell in row.items()}
        cases.append(Case(name, image, next(iter(masks), None), columns, others, written))
    return cases


def _path(manifest: Path, cell: str) -> Path:
    """Windows' "Copy as path" puts quotes round it."""
    return manifest.parent / os.path.expanduser(cell.strip().strip('"').replace("\\", "/"))  # noqa: PTH111


def _paths(manifest: Path, cell: str) -> tuple[Path, ...]:
    return tuple(_path(manifest, each) for each in cell.split("|") if each.strip())


def _lists_files(table: Table, key: str) -> bool:
    """Whether a column holds paths: of files that glandfit reads, or of folders that are there."""
    cells = [row[key] for row in table.rows if row[key]]
    return (
        is_add_column(key)
        or any(
            suffix_of(path) in _FILE_SUFFIXES
            or (re.search(r"\w[/\\]", cell) and os.path.isdir(path))  # noqa: PTH112
            for cell in cells[:50]
            for path in _paths(table.path, cell)
        )
    )


def _respelt(table: Table) -> list[dict[str, str]]:
    """The rows, with the first spelling of each value in place of its others."""
    rows = [dict(row) for row in table.rows]
    for column in table.headings.keys() - {"case", "image", "mask"}:
        spellings: dict[str, str] = {}
        for row in rows:
            row[column] = spellings.setdefault(_value_key(row[column]), row[column])
    return rows


def _value_key(value: str) -> str:
    """`UCL` and `ucl.` are one site, and `1` and `1.0` one fold."""
    plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
    return re.sub(r"(?<=\d)[.,]0{1,2}$", "", " ".join(plain.split()))


def _of_batch(folder: Path) -> list[Case]:
    """By its summary: a folder may be named otherwise than its case, or be an earlier run's."""
    table = read_table(folder / SUMMARY, ["case", "verdict", "folder"])
    return [
        Case(row["case"], None, folder / own["folder"] / "mask.nii.gz", row)
        for row, own in zip(_respelt(table), table.rows, strict=True)
        if row["verdict"] in ("pass", "review")
    ]


def _accepted(folder: Path) -> list[Case]:
    """A model is not trained on its own contours, unless a person has looked at them."""
    if not (folder / ACCEPTED).exists():
        raise InputError(
            f"No case of the batch in {folder} has been accepted yet. Check them with "
            f"`glandfit edit {folder}`, or list scans and masks in a manifest."
        )
    summarised = {case.mask.parent: case.columns for case in _of_batch(folder) if case.mask}
    return [
        replace(case, columns={**summarised.get(case.mask.parent, {}), **case.columns}, written={})
        for case in _of_manifest(folder / ACCEPTED, "pairs")
        if case.mask
    ]


def _of_nnunet(folder: Path, split: str) -> list[Case]:
    channels = _channels(folder / "dataset.json")
    t2 = min((number for number, name in channels.items() if "t2" in name.casefold()), default=0)
    if len(channels) > 1 and "t2" not in channels.get(t2, "").casefold():
        raise InputError(f"{folder / 'dataset.json'} names no channel T2. Rename the one that is.")
    masks = {stem_of(path): path for path in listed_files(folder / f"labels{split}")}
    images = {stem_of(path): path for path in listed_files(folder / f"images{split}")}
    cases = []
    for stem, path in images.items():
        if stem in masks or stem.endswith(f"_{t2:04}") or not re.search(r"_\d{4}$", stem):
            name = stem if stem in masks else stem.removesuffix(f"_{t2:04}")
            others = {
                column_key(channel): (images[f"{name}_{number:04}"],)
                for number, channel in channels.items()
                if number != t2 and f"{name}_{number:04}" in images
            }
            cases.append(Case(name, path, masks.pop(name, None), others=others))
    return cases + [Case(name, None, path) for name, path in masks.items()]


def _channels(description: Path) -> dict[int, str]:
    """Each channel's name by its number, as nnU-Net or the Decathlon states them."""
    text = read_text(description) if description.exists() else "{}"
    try:
        fields = json.loads(text)
        channels = fields.get("channel_names") or fields.get("modality") or {}
        return {int(number): str(name) for number, name in channels.items()}
    except (AttributeError, RecursionError, ValueError) as error:
        raise InputError(f"{description} is not nnU-Net's JSON. Repair or remove it.") from error
