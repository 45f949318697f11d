"""Points in LPS millimetres, from tables and 3D Slicer's markups."""

import copy
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.files import PathLike, suffix_of
from glandfit.io.output import encode_json
from glandfit.io.tables import (
    TABLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Table,
    encode_table,
    read_table,
    read_text,
    unit_factor,
)

POINT_SUFFIXES = (*TABLE_SUFFIXES, ".fcsv", ".mrk.json", ".json")

_TO_LPS = {"LPS": np.array([1.0, 1, 1]), "RAS": np.array([-1.0, -1, 1])}
_FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}
_FCSV_UNHEADED = ("positionStatus", "autoCreated")
"""3D Slicer 5 ends each row with these, and leaves them out of the header."""
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)


@dataclass(frozen=True)
class _PointTable:
    """A table, and where its points are in it."""

    table: Table
    axes: str
    """The keys of the three columns of coordinates."""
    to_lps: Array
    """The factors that take those columns to LPS millimetres."""
    placed: list[int]

    def encode(self, positions: Array) -> bytes:
        rows: list[dict[str, object]] = [dict(row) for row in self.table.rows]
        for index, position in zip(self.placed, positions / self.to_lps + 0.0, strict=True):
            rows[index].update(zip(self.axes, position.tolist(), strict=True))
        headings = {
            key: heading
            for key, heading in self.table.headings.items()
            if heading not in _FCSV_UNHEADED or any(row[key] for row in rows)
        }
        comments = [re.split(r"[,;\t\n]", title)[0] for title in self.table.titles]
        titles = "".join(f"{each}\r\n" for each in comments if each.startswith("#"))
        body = encode_table(
            {heading: row[key] for key, heading in headings.items()} for row in rows
        )
        return titles.encode() + body


@dataclass(frozen=True, eq=False)
class Points:
    """The placed points of a file.

    Attributes:
        positions: (n, 3) in LPS millimetres, in the file's order.
        labels: Each point's name, or `""` where the file gives none.
        document: What else the file holds, for `encode`.
        suffix: The extension for what `encode` returns: the file's, or `.csv` for a workbook.
        notes: Sentences for the user on whatever was left out, such as a point that is not placed.
    """

    positions: Array
    labels: list[str]
    document: _PointTable | dict[str, Any]
    suffix: str = ".csv"
    notes: tuple[str, ...] = ()

    def encode(self, positions: Array) -> bytes:
        """The file again with its points moved, in its own axes and units, and all else kept.

        Args:
            positions: (n, 3) in LPS millimetres, one for each of `self.positions`.

        Returns:
            The bytes of a file of the kind that `suffix` names.
        """
        if isinstance(self.document, _PointTable):
            return self.document.encode(positions)
        document = copy.deepcopy(self.document)
        placed = [each for each in _control_points(document) if _is_placed(each[0])]
        for (point, to_lps), position in zip(placed, positions, strict=True):
            point["position"] = (position / to_lps).tolist()
        return encode_json(document)


def read_points(source: PathLike) -> Points:
    """Read a table of points, or 3D Slicer's markups, in the axes and units that it declares.

    Args:
        source: A text table or workbook with the columns `x,y,z`, `l,p,s` or `r,a,s`; an `.fcsv`,
            under any extension; or a `.mrk.json`. `x,y,z` are LPS unless a `CoordinateSystem` line
            or column says RAS.

    Returns:
        The points that are placed, and a note that names the others.

    Raises:
        InputError: The file holds no placed point, a point lacks a coordinate, or its axes are
            unclear.

    Example:
        >>> from pathlib import Path
        >>> from glandfit.io.points import read_points
        >>> _ = Path("slicer-table.csv").write_text("label,r,a,s\\nT1,-12,-9,-4")
        >>> read_points("slicer-table.csv").positions.tolist()
        [[12.0, 9.0, -4.0]]
    """
    return _of_markups(source) if suffix_of(source).endswith(".json") else _of_table(source)


def encode_points(positions: Array, labels: Sequence[str], suffix: str) -> bytes:
    """A new file of points, which says or implies that they are in LPS millimetres.

    Args:
        positions: (n, 3) in LPS millimetres.
        labels: A name for each point, which may be `""`.
        suffix: `.csv`, `.fcsv` or `.mrk.json`.

    Returns:
        The file's bytes.

    Raises:
        InputError: Points cannot be saved under that extension.

    Example:
        >>> from glandfit.io.points import encode_points
        >>> encode_points(np.array([[12, 9, -4]]), ["T1"], ".csv").decode().split()
        ['label,x,y,z', 'T1,12.0,9.0,-4.0']
    """
    points = list(zip(labels, np.asarray(positions, float).tolist(), strict=True))
    if suffix == ".csv":
        return encode_table({"label": name, "x": x, "y": y, "z": z} for name, (x, y, z) in points)
    if suffix == ".fcsv":
        fixed = {"ow": 0, "ox": 0, "oy": 0, "oz": 1, "vis": 1, "sel": 1, "lock": 0}
        return b"# Markups fiducial file version = 4.11\r\n# CoordinateSystem = LPS\r\n" + (
            encode_table(
                {"# columns = id": number, "x": x, "y": y, "z": z, **fixed, "label": name}
                | {"desc": "", "associatedNodeID": ""}
                for number, (name, (x, y, z)) in enumerate(points, 1)
            )
        )
    if suffix in (".mrk.json", ".json"):
        placed = [
            {"id": str(number), "label": name, "position": position, "positionStatus": "defined"}
            for number, (name, position) in enumerate(points, 1)
        ]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm"}
        return encode_json({"@schema": _SCHEMA, "markups": [{**markup, "controlPoints": placed}]})
    raise InputError(f"Points cannot be saved as {suffix!r}. Use .csv, .fcsv or .mrk.json.")


def _of_table(source: PathLike) -> Points:
    table = read_table(source, *map(list, ("xyz", "lps", "ras")), unheaded=_FCSV_UNHEADED)
    axes = next(each for each in ("lps", "ras", "xyz") if table.headings.keys() >= set(each))
    signs = _TO_LPS[_declared_system(table) if axes == "xyz" else axes.upper()]
    labels = [row.get("label") or row.get("name", "") for row in table.rows]
    if labels[-1].casefold().rstrip(":") in ("total", "sum", "mean", "average"):
        raise InputError(
            f"{source}, line {table.lines[-1]}: {labels[-1]!r} looks like a summary of the "
            "points, not one of them. Remove or rename it."
        )
    is_placed = [
        row.get("defined", "").casefold() not in ("0", "false")
        and row.get("positionstatus", "") in ("", "2", "defined")
        for row in table.rows
    ]
    notes = _unplaced_notes(source, labels, is_placed)
    placed = np.flatnonzero(is_placed).tolist()
    positions = np.array([[table.number(row, axis, "mm") for axis in axes] for row in placed])
    to_lps = signs * [unit_factor(table.headings[axis], "mm") for axis in axes]
    suffix = ".csv" if suffix_of(source) in WORKBOOK_SUFFIXES else suffix_of(source)
    document = _PointTable(table, axes, to_lps, placed)
    return Points(positions * signs + 0.0, [labels[i] for i in placed], document, suffix, notes)


def _declared_system(table: Table) -> str:
    """LPS or RAS, as a table of `x,y,z` says above its header or in a column."""
    titles = "\n".join(table.titles)
    declared = re.findall(r"^#\s*Coordinate\s*System\s*[=:]\s*(\w*)", titles, re.I | re.M)
    for column in table.headings.keys() & {"coordinatesystem", "coordinate_system"}:
        declared += [row[column] for row in table.rows]
    systems = {_FCSV_SYSTEMS.get(each, each.upper()) for each in declared}
    # 3D Slicer wrote RAS until 2020 and LPS since, so a file of its own has no default.
    from_slicer = suffix_of(table.path) == ".fcsv" or re.search(
        r"^#.*fiducial", titles, re.I | re.M
    )
    if not (systems or from_slicer or re.search(r"\bRAS\b", titles)):
        return "LPS"
    if len(systems) != 1 or not systems <= _TO_LPS.keys():
        said = f"gives its axes as {' and '.join(sorted(systems))}" if any(systems) else ""
        raise InputError(
            f"{table.path} {said or 'does not say plainly which way its axes run'}. Give patient "
            "millimetres, and start the file with the line `# CoordinateSystem = RAS` or `= LPS`."
        )
    return systems.pop()


def _of_markups(source: PathLike) -> Points:
    text = read_text(source)
    try:
        document = json.loads(text)
        found = _control_points(document)
        labels = [str(point.get("label") or "") for point, _ in found]
        is_placed = [_is_placed(point) for point, _ in found]
        notes = _unplaced_notes(source, labels, is_placed)
        placed = np.flatnonzero(is_placed).tolist()
        positions = np.array([_position(source, index, *found[index]) for index in placed])
        kinds = {markup.get("type") for markup in document["markups"]} & {"ROI", "Plane"}
        encode_json(document)
    except InputError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is not a 3D Slicer markups file with points in LPS or RAS millimetres. "
            "Save the markups from Slicer again."
        ) from error
    notes += tuple(
        f"Of the {kind} in {source}, only the control points are used, not its size or direction."
        for kind in sorted(kinds)
    )
    return Points(positions, [labels[i] for i in placed], document, suffix_of(source), notes)


def _control_points(document: dict[str, Any]) -> list[tuple[dict[str, Any], Array]]:
    """Each point, and the factors that take its coordinates to LPS millimetres."""
    found = []
    for markup in document["markups"]:
        units = markup.get("coordinateUnits", "mm")
        scale = {"mm": 1.0, "um": 1e-3}[units if isinstance(units, str) else units[0]]
        to_lps = _TO_LPS[markup.get("coordinateSystem", "LPS").upper()] * scale
        found += [(point, to_lps) for point in markup.get("controlPoints", [])]
    return found


def _is_placed(point: dict[str, Any]) -> bool:
    return str(point.get("positionStatus") or "defined").casefold() == "defined"


def _position(source: PathLike, index: int, point: dict[str, Any], to_lps: Array) -> Array:
    try:
        position: Array = np.asarray_chkfinite(point["position"], float).reshape(3) * to_lps
    except (KeyError, OverflowError, TypeError, ValueError):
        raise InputError(
            f"In {source}, point {point.get('label') or index + 1} has no position of three "
            "numbers. Place it or delete it, and save the markups again."
        ) from None
    return position + 0.0


def _unplaced_notes(source: PathLike, labels: list[str], is_placed: list[bool]) -> tuple[str, ...]:
    """The note that names the points with no position. A file with no other is refused."""
    if not any(is_placed):
        raise InputError(f"{source} has no point that is placed. Place them, and save it again.")
    names = [labels[i] or f"number {i + 1}" for i, placed in enumerate(is_placed) if not placed]
    note = f"Left out of {source}, which marks them as not placed: {', '.join(names)}."
    return (note,) if names else ()
