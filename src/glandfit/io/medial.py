"""`medial.json`: one m-rep figure, atom by atom, in LPS millimetres."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.files import PathLike
from glandfit.io.output import encode_json
from glandfit.io.tables import read_text

FORMAT = "glandfit m-rep"
FORMAT_VERSION = 1
_DECIMALS = 7


@dataclass(frozen=True, eq=False)
class StoredFigure:
    """Atoms row by row. This much defines a figure; the rest of the file follows from it."""

    rows: int
    columns: int
    centres: Array
    radii: Array
    directions: Array
    """(2, atoms, 3): of the top spokes and the bottom ones."""
    crests: Array
    """For the atoms on the rim only."""


def encode_medial(figure: StoredFigure, frames: Array, angles: Array, **about: Any) -> bytes:
    """The figure, its atoms' frames and object angles, and plain values `about` it."""
    atoms, crests = [], iter(figure.crests)
    for index, (centre, radius) in enumerate(zip(figure.centres, figure.radii, strict=True)):
        row, column = divmod(index, figure.columns)
        top, bottom = radius * figure.directions[:, index]
        values = {
            "centre_mm": centre,
            "radius_mm": radius,
            "top_spoke_mm": top,
            "bottom_spoke_mm": bottom,
            "frame": frames[index].T,
            "object_angle_rad": angles[index],
        }
        if row in (0, figure.rows - 1) or column in (0, figure.columns - 1):
            values["eta"] = next(crests)
            values["crest_spoke_mm"] = values["eta"] * radius * frames[index, :, 0]
        rounded = {key: np.round(value, _DECIMALS).tolist() for key, value in values.items()}
        atoms.append({"row": row, "column": column, **rounded})
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "coordinate_system": "LPS"}
    lattice = {"rows": figure.rows, "columns": figure.columns}
    return encode_json({**header, **lattice, **about, "atoms": atoms})


def read_medial(source: PathLike) -> StoredFigure:
    """The atoms of a `medial.json`. A damaged or later one is an `InputError`."""
    text = read_text(source)
    try:
        document = json.loads(text)
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{source} was written by a later glandfit. Upgrade to read it.")
        return _figure(document)
    except InputError:
        raise
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is damaged or is not a medial.json. Make one with `glandfit shape fit`."
        ) from error


def _figure(document: Mapping[str, Any]) -> StoredFigure:
    rows, columns = int(document["rows"]), int(document["columns"])
    atoms = sorted(document["atoms"], key=lambda atom: (atom["row"], atom["column"]))

    def each(key: str, *shape: int) -> Array:
        values = [atom[key] for atom in atoms]
        return np.asarray_chkfinite(values, float).reshape(rows * columns, *shape)

    radii, spokes = (
        each("radius_mm"),
        np.stack([each("top_spoke_mm", 3), each("bottom_spoke_mm", 3)]),
    )
    lengths = np.linalg.norm(spokes, axis=-1)
    crests = np.asarray_chkfinite([atom["eta"] for atom in atoms if "eta" in atom], float)
    crests = crests.reshape(2 * (rows + columns) - 4)
    if min(radii.min(), crests.min()) <= 0 or not np.allclose(lengths, radii, rtol=1e-3):
        raise ValueError("Spokes must be as long as their atom's radius.")
    directions = spokes / lengths[..., None]
    return StoredFigure(rows, columns, each("centre_mm", 3), radii, directions, crests)
