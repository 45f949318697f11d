"""What a user gives `shape fit` or `shape build`, as a solid mask or as boundary points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Structures, Surface, Volume
from glandfit.geometry.masks import cleaned
from glandfit.io.read import read_mask, read_structures
from glandfit.medial.targets import PointTarget
from glandfit.pipeline.verdict import GLAND_CHANGE

if TYPE_CHECKING:
    from glandfit.io.label_names import Labels
    from glandfit.io.read import StructureSource

LEAST_VOXELS = 30
_RADIUS_MM = (2.0, 300.0)
_REDRAWN_SHARE = 0.6
"""Slices that hold less than this share of a prior's length are outlines on it, not all of it."""


@dataclass(frozen=True, eq=False)
class DrawnSolid:
    """One structure as a single solid part.

    Attributes:
        structure: As its file has it.
        mask: Cleaned, on the file's grid.
        notes: Sentences on how it was read and cleaned.
        reasons: To review it: cleaning changed over 2% of it.
    """

    structure: Structure
    mask: Volume
    notes: tuple[str, ...]
    reasons: tuple[str, ...]


def drawn_solid(
    source: StructureSource, structure: str | None = None, labels: Labels | None = None
) -> DrawnSolid:
    """Read one structure, and remove its islands, holes and skipped slices.

    Raises:
        InputError: The choice is ambiguous, or the structure is too small to have a shape.
    """
    found = read_structures(source, labels)
    drawn = read_mask(found, structure=structure)
    mask, changes = cleaned(drawn)
    start, stop = mask.bounds()
    if np.count_nonzero(mask.array) < LEAST_VOXELS or (stop - start).min() < 2:
        raise InputError(
            f"{found.source} marks a single slice or only a few voxels, too little to have a "
            "shape. Check that it is the right structure."
        )
    changed = np.count_nonzero(mask.array != drawn.array) if changes else 0
    reasons = []
    if (share := changed / np.count_nonzero(drawn.array)) > GLAND_CHANGE:
        reasons.append(
            f"An m-rep is of one solid, and making one of the contour changed {share:.0%} of it. "
            "Check it for gaps, holes and separate parts."
        )
    return DrawnSolid(found.choose(structure), mask, (*found.notes, *changes), tuple(reasons))


def boundary_points(found: Structures, chosen: Structure, prior: Surface | None) -> Array | None:
    """The points of a structure that encloses no volume by itself, or else None.

    A few slices that were redrawn on a `prior` are such outlines too, and not a thin organ.
    """
    if chosen.is_empty or (chosen.surface is not None and chosen.mask is None):
        return None
    if chosen.mask is not None:
        return None if prior is None else _redrawn(chosen.voxels(found.grid), prior)
    if not chosen.is_solid or (planes := chosen.planes) is None:
        return chosen.drawn_points()
    if prior is None:
        return None
    # Outlines up to 5 mm apart are neighbouring slices, and any further apart skip some.
    drawn = len(planes.heights) * min(planes.spacing or 0.0, 5.0)
    is_part = drawn < _REDRAWN_SHARE * np.ptp(prior.vertices @ planes.normal)
    return chosen.drawn_points() if is_part else None


def point_target(points: Array, name: str) -> PointTarget:
    """The target of the points in the file with this name.

    Raises:
        InputError: They are too few, on one line, or not an organ's in millimetres.
    """
    try:
        target = PointTarget.of(points)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if not _RADIUS_MM[0] < target.size < _RADIUS_MM[1]:
        raise InputError(
            f"{name} measures about {2 * target.size:.3g} across, so it is not an organ in "
            "millimetres. Give the points in millimetres."
        )
    return target


def _redrawn(mask: Volume, prior: Surface) -> Array | None:
    """The outlines of a mask that is painted on only a few of the slices that a prior spans."""
    from glandfit.geometry.contours import trace

    spans = np.ptp(mask.grid.to_indices(prior.vertices), axis=0)
    shares = [mask.array.any(tuple({0, 1, 2} - {axis})).sum() / spans[axis] for axis in range(3)]
    axis = int(np.argmin(shares))
    if shares[axis] >= _REDRAWN_SHARE:
        return None
    order = np.roll(range(3), -axis)
    array = mask.array.transpose(order)
    slices = Volume(array, Grid(array.shape, mask.grid.origin, mask.grid.steps[:, order]))
    return np.concatenate([ring for rings in trace(slices).values() for ring in rings])
