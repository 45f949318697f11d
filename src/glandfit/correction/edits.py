"""What a person can say about a contour, and which of their edits a later one overrules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Volume

SAME_PLACE_MM = 1.5
"""A point this near an earlier one takes its place."""


@dataclass(frozen=True, eq=False)
class DrawnSlice:
    """One whole slice of a mask, as it should be.

    Attributes:
        axis: The array axis that the slice lies across: 0, 1 or 2.
        index: Its place along that axis.
        region: A 2D bool array, shaped like `array.take(index, axis)`. If it is empty, the
            structure is not in this slice.
    """

    axis: int
    index: int
    region: Array

    def volume(self, grid: Grid) -> Volume:
        """The slice as a mask that is one voxel thick, where it lies in `grid`."""
        start, stop = np.zeros(3, int), np.array(grid.shape)
        start[self.axis], stop[self.axis] = self.index, self.index + 1
        region = np.expand_dims(np.asarray(self.region, bool), self.axis)
        return Volume(region, grid.window(start, stop))

    def holds(self, edit: Edit, grid: Grid) -> bool:
        """Whether an edit is a point or a stroke that lies wholly within the slice's thickness."""
        if not isinstance(edit, BoundaryPoint | Stroke):
            return False
        at = grid.to_indices(edit.points if isinstance(edit, Stroke) else edit.point)
        return bool((np.abs(at[..., self.axis] - self.index) < 0.5).all())


@dataclass(frozen=True, eq=False)
class BoundaryPoint:
    """A place that the boundary passes through.

    Attributes:
        point: (x, y, z) in LPS millimetres.
    """

    point: ArrayLike


@dataclass(frozen=True, eq=False)
class Stroke:
    """A line that lies in the boundary, such as part of an outline or one in an oblique plane.

    Attributes:
        points: (n, 3) vertices in LPS millimetres. What lies outside the scan is passed over.
    """

    points: ArrayLike

    def sampled(self, grid: Grid, step_mm: float) -> Array:
        """(n, 3) points within the grid, evenly spaced along the line."""
        points = np.reshape(self.points, (-1, 3))
        along = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1).cumsum()
        at = np.linspace(0, along[-1], round(along[-1] / step_mm) + 1)
        even = np.stack([np.interp(at, along, each) for each in points.T], 1)
        return even[grid.contains(even)]


@dataclass(frozen=True, eq=False)
class End:
    """The last axial slice that the structure is in: it is shortened or lengthened to there.

    Attributes:
        side: `apex` for the inferior end, `base` for the superior.
        point: Any point of that slice, in LPS millimetres.
    """

    side: Literal["apex", "base"]
    point: ArrayLike

    def place(self, grid: Grid) -> tuple[int, int, int]:
        """The array axis, the slice's index, and the step (1 or -1) that leads beyond it."""
        order, flips = grid.axial_order()
        outward = 1 if (self.side == "base") != (0 in flips) else -1
        return order[0], round(grid.to_indices(self.point)[order[0]]), outward


Edit: TypeAlias = DrawnSlice | BoundaryPoint | Stroke | End


def standing(edits: Sequence[Edit], grid: Grid) -> list[Edit]:
    """The edits that no later one overrules, in their order.

    Raises:
        InputError: One does not lie on the grid.
    """
    kept: list[Edit] = []
    for edit in edits:
        _check(edit, grid)
        kept = [*(each for each in kept if not _overrules(edit, each, grid)), edit]
    return kept


def _check(edit: Edit, grid: Grid) -> None:
    if isinstance(edit, DrawnSlice):
        if edit.axis not in (0, 1, 2) or not 0 <= edit.index < grid.shape[edit.axis]:
            raise InputError(f"The scan has no slice {edit.index} across axis {edit.axis}.")
        shape = tuple(np.delete(grid.shape, edit.axis).tolist())
        if np.shape(edit.region) != shape:
            raise InputError(f"A drawn slice is {np.shape(edit.region)}, and the scan's {shape}.")
    elif isinstance(edit, Stroke):
        if not np.isfinite(edit.points).all() or not grid.contains(edit.points).any():
            raise InputError("A line is outside the scan. Points are in LPS millimetres.")
    elif isinstance(edit, End) and edit.side not in ("apex", "base"):
        raise InputError(f"An end is the apex or the base, not {edit.side!r}.")
    elif np.shape(edit.point) != (3,) or not grid.contains(edit.point):
        place = ", ".join(f"{each:.1f}" for each in np.ravel(edit.point))
        raise InputError(f"The point ({place}) is outside the scan. Points are in LPS millimetres.")


def _overrules(later: Edit, earlier: Edit, grid: Grid) -> bool:
    match later, earlier:
        case End(), End() if later.side == earlier.side:
            return True
        case DrawnSlice(), BoundaryPoint() | Stroke():
            return later.holds(earlier, grid)
        case BoundaryPoint() | Stroke(), DrawnSlice():
            return earlier.holds(later, grid) and not earlier.region.any()
        case End(), DrawnSlice() if _rules_out(later, earlier, grid):
            return _spans(earlier, later, grid)
        case End(), _:
            return _rules_out(later, earlier, grid)
        case _, End():
            return _rules_out(earlier, later, grid)
        case DrawnSlice(), DrawnSlice():
            return (later.axis, later.index) == (earlier.axis, earlier.index)
        case BoundaryPoint(), BoundaryPoint():
            return math.dist(np.ravel(later.point), np.ravel(earlier.point)) < SAME_PLACE_MM
    return False


def _spans(drawn: DrawnSlice, end: End, grid: Grid) -> bool:
    """Whether a slice is parallel to an end. One that crosses it is only cut short."""
    return drawn.axis == end.place(grid)[0]


def _rules_out(end: End, edit: Edit, grid: Grid) -> bool:
    """Whether an edit puts the structure beyond an end, or takes it out of the end's slice."""
    axis, last, outward = end.place(grid)
    if isinstance(edit, Stroke):
        return False
    if not isinstance(edit, DrawnSlice):
        return bool((grid.to_indices(edit.point)[axis] - last) * outward > 0.51)
    if edit.axis == axis:
        return (edit.index - last) * outward > 0 if edit.region.any() else edit.index == last
    used = np.flatnonzero(edit.volume(grid).array.any(tuple({0, 1, 2} - {axis})))
    return bool(((used - last) * outward > 0).any())
