"""Mending a mask: the edits are kept, the surface near them follows, and the rest stays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glandfit.correction import constraints, tidying
from glandfit.correction.constraints import ALONG_OUTLINE_MM, STROKE_NOISE, Constraints
from glandfit.correction.edits import BoundaryPoint, DrawnSlice, Edit, End, Stroke, standing
from glandfit.correction.field import DistanceField
from glandfit.correction.process import Spread, change
from glandfit.errors import InputError
from glandfit.geometry import Array, Volume

_MARGIN_MM = 12.0
"""The field reaches this far beyond the mask, and a multiple of it to take in an edit."""
_SECOND_TRY_MM = (2.0, 10.0)
"""A point this near an earlier one, along and across the outline, is a second try at it."""


class Corrector:
    """One contour, prepared once so that each new list of edits takes milliseconds.

    Args:
        mask: The structure before any edit, on its scan's grid.
        probability: The map that the mask was cut from, on any grid. With it, a correction runs
            further where the model was unsure.
        spread: How far corrections reach. By default, as suits an automatic prostate contour.

    Raises:
        InputError: The mask is empty.

    Example:
        >>> grid = glandfit.Grid.around((0, 0, 0), 41, 2.0)
        >>> ball = Volume(np.linalg.norm(grid.points(), axis=-1) < 21, grid)
        >>> mended = Corrector(ball).apply([BoundaryPoint((25, 0, 0))])
        >>> mended.sample(np.array([[24, 0, 0], [26, 0, 0], [-22, 0, 0]])).tolist()
        [1.0, 0.0, 0.0]
    """

    def __init__(
        self, mask: Volume, probability: Volume | None = None, spread: Spread | None = None
    ) -> None:
        if not mask.array.any():
            raise InputError("There is no contour to correct: the mask is empty.")
        self.mask = mask if mask.array.dtype == bool else mask.with_array(mask.array > 0.5)
        self._probability, self._spread = probability, spread or Spread()
        self._bounds = self.mask.bounds()
        self._fields: dict[bytes, DistanceField] = {}
        self._field(np.empty((0, 3)))

    def apply(self, edits: Sequence[Edit]) -> Volume:
        """The mask with some edits. The same list always gives the same mask, so undo is free.

        Args:
            edits: In the order that they were made. Where two contradict, the later holds.

        Returns:
            A new mask on the same grid.

        Raises:
            InputError: An edit does not lie on the grid.
        """
        kept = standing(edits, self.mask.grid)
        drawn = [
            self._touched_up(each, kept[at + 1 :])
            for at, each in enumerate(kept)
            if isinstance(each, DrawnSlice)
        ]
        marks = [
            each
            for each in kept
            if isinstance(each, BoundaryPoint | Stroke)
            and not any(other.holds(each, self.mask.grid) for other in drawn)
        ]
        array = self._solved(drawn, marks)
        ends = [each.place(self.mask.grid) for each in kept if isinstance(each, End)]
        if guides := [guide for end in ends for guide in _guides(array, *end)]:
            before, array = array, self._solved(drawn, marks, guides)
            for axis, last, outward in ends:
                slices = np.moveaxis(array, axis, 0)
                slices[last::outward][1:] = False
                if not slices[last].any():
                    slices[last] = _last_outline(before, axis, last)
        return self.mask.with_array(array)

    def _touched_up(self, drawn: DrawnSlice, later: Sequence[Edit]) -> DrawnSlice:
        """A drawn slice, with its outline moved to the later points and strokes in it."""
        grid = self.mask.grid
        marks = [each for each in later if drawn.holds(each, grid)]
        if not marks:
            return drawn
        flat = Corrector(drawn.volume(grid), spread=replace(self._spread, across_slices=1))
        return replace(drawn, region=flat.apply(marks).array.squeeze(drawn.axis))

    def _solved(
        self,
        drawn: Sequence[DrawnSlice],
        marks: Sequence[BoundaryPoint | Stroke],
        guides: Sequence[DrawnSlice] = (),
    ) -> Array:
        """The corrected array. `guides` steer the surface as slices do, but are not pasted in."""
        grid, array = self.mask.grid, self.mask.array.copy()
        if not (drawn or marks or guides):
            return array
        lines = [
            each.sampled(grid, ALONG_OUTLINE_MM / 2)
            if isinstance(each, Stroke)
            else np.array([each.point], float)
            for each in marks
        ]
        boxes = [each.volume(grid) for each in (*drawn, *guides) if each.region.any()]
        corners = [each.grid.to_points(each.bounds()) for each in boxes]
        field = self._field(np.concatenate([np.empty((0, 3)), *lines, *corners]))

        parts = [constraints.of_slice(each, grid, field, pasted=True) for each in drawn]
        parts += [constraints.of_slice(each, grid, field, pasted=False) for each in guides]
        points = [np.empty((0, 3))]
        for mark, line in zip(marks, _last_tries(lines, field), strict=True):
            if isinstance(mark, Stroke):
                parts.append(Constraints.of(line, 0, STROKE_NOISE))
            else:
                points.append(line)
        if len(clicked := np.concatenate(points)):
            parts.append(constraints.of_points(clicked, field))
        moves = change(field, Constraints.joined(parts), self._spread)

        box = field.distance.grid
        start = np.rint(grid.to_indices(box.origin)).astype(int)
        window = tuple(map(slice, start, start + box.shape))
        array[window] = field.distance.array > -moves.resampled(box, fill="edge").array
        axis = int(np.argmin(box.shape)) if min(box.shape) == 1 else grid.axial_order()[0][0]
        after, before = (np.moveaxis(each[window], axis, 0) for each in (array, self.mask.array))
        tidying.fill_new_holes(after, before)
        painted = np.zeros(grid.shape, bool)
        for each in drawn:
            for target in (array, painted):
                np.moveaxis(target, each.axis, 0)[each.index] = each.region
        for line in lines:
            for index in np.rint(grid.to_indices(line)).astype(int):
                painted[tuple(slice(max(each - 1, 0), each + 2) for each in index)] = True
        tidying.drop_islands(after, before, np.moveaxis(painted[window], axis, 0))
        return array

    def _field(self, points: Array) -> DistanceField:
        """The field in a box that holds the mask and some patient points, with room to spare."""
        grid, (start, stop) = self.mask.grid, self._bounds
        margin, at = np.ceil(_MARGIN_MM / grid.spacing).astype(int), grid.to_indices(points)
        beyond = np.array([(start - at).max(0, initial=0), (at - stop).max(0, initial=0)])
        below, above = np.ceil(beyond / margin + 0.4).astype(int) * margin
        box = np.array([np.maximum(start - below, 0), np.minimum(stop + above, grid.shape)])
        if (field := self._fields.get(box.tobytes())) is None:
            field = DistanceField.of(self.mask, box[0], box[1], self._probability)
            self._fields = {**dict(list(self._fields.items())[:1]), box.tobytes(): field}
        return field


def correct(mask: Volume, edits: Sequence[Edit], probability: Volume | None = None) -> Volume:
    """Mend a mask by a few edits. To try many lists of edits on one mask, use a `Corrector`.

    A drawn slice is kept exactly, a point ends on the boundary, the surface around them follows
    smoothly in 3D, and what lies far away stays as it was.

    Args:
        mask: The structure, on its scan's grid.
        edits: In the order that they were made. Where two contradict, the later holds.
        probability: The map that the mask was cut from, if there is one.

    Returns:
        A new mask on the same grid.

    Raises:
        InputError: The mask is empty, or an edit does not lie on its grid.

    Example:
        >>> grid = glandfit.Grid.around((0, 0, 0), 41, 2.0)
        >>> ball = Volume(np.linalg.norm(grid.points(), axis=-1) < 21, grid)
        >>> shorter = correct(ball, [End("apex", (0, 0, -16))])
        >>> float(grid.to_points(shorter.bounds()[0])[2])
        -16.0
    """
    return Corrector(mask, probability).apply(edits)


def _last_tries(lines: Sequence[Array], field: DistanceField) -> list[Array]:
    """Each mark's (n, 3) points, without those that a later mark lies straight in or out from.

    Both could be on the boundary only if it folded over.
    """
    if len(lines) < 2:
        return list(lines)
    points = np.concatenate(lines)
    order = np.repeat(np.arange(len(lines)), [len(each) for each in lines])
    inward = field.inward(points)
    apart = points - points[:, None]
    across = np.abs(np.einsum("ijk,ik->ij", apart, inward))
    along = np.sqrt(np.maximum(np.square(apart).sum(-1) - across**2, 0))
    near = (along < np.minimum(_SECOND_TRY_MM[0], 0.5 * across)) & (across < _SECOND_TRY_MM[1])
    # The far wall of a thin structure faces the other way.
    replaced = (near & (inward @ inward.T > 0) & (order > order[:, None])).any(1)
    return [points[(order == at) & ~replaced] for at in range(len(lines))]


def _guides(array: Array, axis: int, last: int, outward: int) -> list[DrawnSlice]:
    """The slices that would make a mask end in slice `last`: none if it does already."""
    slices = np.moveaxis(array, axis, 0)
    guides = []
    if array.any() and not slices[last].any():
        guides.append(DrawnSlice(axis, last, _last_outline(array, axis, last)))
    if (guides or slices[last::outward][1:].any()) and 0 <= last + outward < len(slices):
        guides.append(DrawnSlice(axis, last + outward, np.zeros_like(slices[0])))
    return guides


def _last_outline(array: Array, axis: int, last: int) -> Array:
    """What slice `last` holds or, if it is empty, the nearest one that is more than a speck."""
    slices = np.moveaxis(array, axis, 0)
    areas = np.count_nonzero(slices, axis=(1, 2))
    usable = np.flatnonzero(areas >= 0.05 * areas.max())
    return np.asarray(slices[last if areas[last] else usable[np.abs(usable - last).argmin()]])
