"""The layout of a needle template: built in, or from a small TOML or JSON file."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.io.files import PathLike, existing
from glandfit.io.tables import read_text

MAX_LABELS = 100
PITCH_MM = (1.0, 20.0)
"""Wide of any real template's, and narrow enough to catch centimetres."""
_KEYS = ("name", "pitch_mm", "columns", "rows", "origin", "origin_hole", "missing")


@dataclass(frozen=True)
class Layout:
    """The holes of a needle template and their labels.

    Attributes:
        name: What reports call it.
        columns: Labels, from the patient's right to left.
        rows: Labels, from posterior to anterior.
        pitch_mm: Between columns, and between rows.
        origin_hole: The hole whose position is given. If empty, the first column's first.
        origin: That hole's position in the ultrasound's millimetres, if the file states it.
        missing: Holes of the lattice that the template lacks.

    Example:
        >>> Layout("Small", ("A", "B"), ("1", "1.5")).hole(1, 1)
        'B1.5'
    """

    name: str
    columns: tuple[str, ...]
    rows: tuple[str, ...]
    pitch_mm: tuple[float, float] = (5.0, 5.0)
    origin_hole: str = ""
    origin: tuple[float, ...] | None = None
    missing: tuple[str, ...] = ()

    def hole(self, column: int, row: int) -> str:
        """A hole's name. An underscore parts two numbers, which would otherwise run together."""
        first, second = self.columns[column], self.rows[row]
        return first + "_" * (first[-1].isdigit() and second[0].isdigit()) + second

    @property
    def lattice(self) -> dict[str, tuple[int, int]]:
        """The column and row of each hole, missing ones included, column by column."""
        return {self.hole(*at): at for at in np.ndindex(len(self.columns), len(self.rows))}


BUILT_IN = {
    layout.name: layout
    for layout in (
        Layout("A-G", tuple("AaBbCcDdEeFfG"), tuple(f"{1 + n / 2:g}" for n in range(13))),
        Layout("A-M", tuple("ABCDEFGHIJKLM"), tuple(str(n) for n in range(1, 14))),
        Layout("A-M0", tuple("ABCDEFGHIJKLM"), tuple(str(n) for n in range(13))),
    )
}
"""13 x 13 holes, 5 mm apart, in three ways of labelling."""
DEFAULT = BUILT_IN["A-G"]


def read_layout(source: PathLike | Layout) -> Layout:
    """A built-in template by name, or the one that a file describes.

    Args:
        source: `A-G`, `A-M`, `A-M0`, or a TOML or JSON file with `pitch_mm`, `columns`, `rows`
            and optionally `name`, `origin`, `origin_hole` and `missing`.

    Returns:
        The layout.

    Raises:
        InputError: There is no such template, or its file is incomplete or contradicts itself.

    Example:
        >>> read_layout("A-M").hole(6, 0)
        'G1'
    """
    if isinstance(source, Layout):
        return source
    if layout := BUILT_IN.get(str(source).upper()):
        return layout
    if not Path(source).expanduser().exists():
        raise InputError(
            f"The template {source} is neither a file nor built in. Give {', '.join(BUILT_IN)}, "
            "or a TOML or JSON file."
        )
    text = read_text(path := existing(source, most_bytes=1 << 20))
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        stated = json.loads(text) if is_json else tomllib.loads("\n".join(text.splitlines()))
    except (ValueError, RecursionError) as error:
        form, line = ("JSON", '"pitch_mm": 5') if is_json else ("TOML", "pitch_mm = 5")
        raise InputError(f"{path} is not {form}: {error}. Write entries like {line}.") from error
    if not isinstance(stated, dict):
        raise InputError(f"{path} is not a template. It needs the keys pitch_mm, columns and rows.")
    return layout_of({"name": path.stem} | stated, str(path))


def layout_of(stated: Mapping[str, Any], name: str) -> Layout:
    """The layout that a file's keys describe. `name` is the file's, for messages."""
    if unknown := [key for key in stated if key not in _KEYS]:
        raise InputError(f"{name} has the unknown key {unknown[0]!r}. Use {', '.join(_KEYS)}.")
    if absent := [key for key in ("pitch_mm", "columns", "rows") if key not in stated]:
        raise InputError(f"{name} does not give the template's {' or '.join(absent)}. Add that.")
    pitch = _numbers(stated["pitch_mm"], (1, 2))
    if pitch is None or not all(PITCH_MM[0] <= each <= PITCH_MM[1] for each in pitch):
        raise InputError(
            f"{name} has pitch_mm = {stated['pitch_mm']}. Give the distance between holes, from "
            f"{PITCH_MM[0]:g} to {PITCH_MM[1]:g} mm: one number, or [across, up]."
        )
    origin = stated.get("origin")
    layout = Layout(
        name=str(stated.get("name", name)),
        columns=_labels(stated["columns"], "columns", name),
        rows=_labels(stated["rows"], "rows", name),
        pitch_mm=(pitch[0], pitch[-1]),
        origin_hole=str(stated.get("origin_hole", "")),
        origin=None if origin is None else parse_origin(origin, f"The origin in {name}"),
        missing=_labels(stated["missing"], "missing", name) if stated.get("missing") else (),
    )
    holes = layout.lattice
    if len(holes) < len(layout.columns) * len(layout.rows):
        raise InputError(f"{name} gives two holes the same name. Make its labels differ.")
    for hole in filter(None, (layout.origin_hole, *layout.missing)):
        if hole not in holes:
            raise InputError(
                f"{name} has no hole {hole!r}. A hole's name is its column and then its row, "
                f"such as {layout.hole(0, 0)}."
            )
    if set(holes) <= set(layout.missing):
        raise InputError(f"{name} lists all its holes as missing.")
    return layout


def parse_origin(origin: Any, name: str = "The template's origin") -> tuple[float, ...]:
    """Three numbers, from a sequence or from text such as `-30,20,10`."""
    if (point := _numbers(origin, (3,))) is None:
        raise InputError(
            f"{name}, {origin}, is not a point. Give x, y and z in the ultrasound's millimetres, "
            "with decimal points, as in -30,20.5,10."
        )
    return point


def _numbers(value: Any, counts: tuple[int, ...]) -> tuple[float, ...] | None:
    if isinstance(value, str):
        # In a lone text, `2,5` is likelier a decimal comma than two pitches.
        value = value.replace("\N{MINUS SIGN}", "-").split(",") if counts == (3,) else [value]
    try:
        found = np.array(value, float).ravel()
    except (TypeError, ValueError, OverflowError):
        return None
    return tuple(found.tolist()) if len(found) in counts and np.isfinite(found).all() else None


def _labels(value: Any, key: str, name: str) -> tuple[str, ...]:
    words = re.split(r",?\s+", value.strip()) if isinstance(value, str) else value
    if isinstance(words, list | tuple) and all(type(each) in (str, int, float) for each in words):
        labels = tuple(f"{each:g}" if type(each) is float else str(each).strip() for each in words)
        counted = key == "missing" or 1 < len(labels) <= MAX_LABELS
        if counted and all(labels):
            return labels
    raise InputError(
        f"{name} must list its {key} as 2 to {MAX_LABELS} labels with spaces between them, as in "
        'columns = "A a B b".'
    )
