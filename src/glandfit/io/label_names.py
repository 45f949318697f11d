"""Names for the labels of a label map: the user's, nnU-Net's, and those that glandfit stores."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from glandfit.anatomy import Code
from glandfit.errors import InputError
from glandfit.geometry import Structure
from glandfit.geometry.structure import origin_of
from glandfit.io.files import PathLike, is_path, suffix_of
from glandfit.io.images import LABELS_KEY
from glandfit.io.tables import read_text

Labels: TypeAlias = "PathLike | Mapping[int, str]"
"""`"1=PZ,2=TZ"`, `{1: "PZ", 2: "TZ"}`, or the path of an nnU-Net `dataset.json`."""
Names: TypeAlias = dict[str, tuple[int, ...]]
"""Each name, and the labels that together make up that structure."""

FORMAT_VERSION = 1
_NOT_STRUCTURES = ("background", "ignore")


def parse_labels(labels: Labels | None) -> Names:
    """What `--labels` says. Labels that are given the same name are one structure."""
    if labels is None:
        return {}
    if is_path(labels) and suffix_of(labels) == ".json" and "=" not in Path(labels).name:
        return _of_dataset(labels)
    if isinstance(labels, Mapping):
        pairs = [(str(number), str(name)) for number, name in labels.items()]
    else:
        parts = re.split(r"[,;](?=\s*\d+\s*[=:]|\s*$)", str(labels))
        pairs = [(*re.split("[=:]", part, maxsplit=1), "")[:2] for part in parts if part.strip()]  # type: ignore[misc]
    names: Names = {}
    for number, name in ((number.strip(), name.strip()) for number, name in pairs):
        if not re.fullmatch("[0-9]{1,9}", number) or not name or re.search(r"\s\d+=", name):
            raise InputError(
                f"--labels {str(labels)[:80]!r} cannot be read. Write it as 1=PZ,2=TZ."
            )
        if any(int(number) in each for each in names.values()):
            raise InputError(f"--labels names the label {number} twice. Give each one name.")
        if int(number):
            names[name] = (*names.get(name, ()), int(number))
    return names


def names_beside(path: Path) -> Names:
    """From the `dataset.json` of the nnU-Net data set, or of its predictions, that a file is in."""
    folder = path.absolute().parent
    dataset = (
        folder.parent if re.fullmatch("labelsT[rs]", folder.name) else folder
    ) / "dataset.json"
    return _of_dataset(dataset) if dataset.is_file() else {}


def _of_dataset(path: PathLike) -> Names:
    """nnU-Net maps names to labels or lists of them; the Decathlon maps labels to names."""
    text, names = read_text(path), {}
    try:
        for key, value in json.loads(text)["labels"].items():
            name, numbers = (
                (value, key) if key.isdecimal() and isinstance(value, str) else (key, value)
            )
            numbers = tuple(map(int, numbers if isinstance(numbers, list) else [numbers]))
            if any(numbers) and name.casefold() not in _NOT_STRUCTURES:
                names[name] = numbers
    except (
        AttributeError,
        KeyError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f'{path} is not an nnU-Net data set: it needs "labels", such as {{"PZ": 1}}.'
        ) from error
    return names


def encode_names(structures: Sequence[Structure], counts: Sequence[int], stem: str) -> str:
    """What a label map's header stores of its structures, with each one's count of voxels."""
    facts = ("number", "name", "named", "colour", "code", "category", "role", "origin")
    labels = [
        {key: getattr(each, key) for key in facts} | {"voxels": count}
        for each, count in zip(structures, counts, strict=True)
    ]
    return json.dumps(
        {LABELS_KEY: {"format_version": FORMAT_VERSION, "stem": stem, "labels": labels}}
    )


def with_stored_names(
    bare: Sequence[Structure], counts: Mapping[int, int], stored: str, stem: str
) -> list[Structure] | None:
    """The structures under the names in their file's header, if those still hold.

    Other programs copy a header onto new voxels, so every count of voxels must be as it was. A
    file of one structure that has been renamed goes by its new name.
    """
    with suppress(KeyError, RecursionError, TypeError, ValueError):
        facts = json.loads(stored)[LABELS_KEY]
        labels = facts["labels"]
        stated = {each["number"]: each["voxels"] for each in labels if each["voxels"]}
        if stated == counts and (len(labels) > 1 or facts["stem"] == stem):
            drawn = {each.number: each for each in bare}
            return [_described(drawn.get(each["number"], Structure("")), each) for each in labels]
    return None


def _described(structure: Structure, facts: dict[str, Any]) -> Structure:
    code, category = (facts[key] and Code(*map(str, facts[key])) for key in ("code", "category"))
    red, green, blue = (int(each) % 256 for each in facts["colour"] or (0, 0, 0))
    return replace(
        structure,
        name=str(facts["name"]),
        named=bool(facts["named"]),
        number=int(facts["number"]),
        code=code,
        category=category,
        role=str(facts["role"]),
        colour=(red, green, blue) if facts["colour"] else None,
        origin=origin_of(facts["origin"]),
    )
