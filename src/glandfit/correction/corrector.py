"""Mending a mask: the edits are kept, the surface near them follows, and the rest stays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glandfit.correction import constraints, process
from glandfit.correction.constraints import Constraints
from glandfit.correction.edits import BoundaryPoint, DrawnSlice, Edit, End, Stroke, standing
from glandfit.correction.field import DistanceField
from glandfit.errors import InputError
from glandfit.geometry import Array, Volume

_MARGIN_MM = 10.0


class Corrector:
    """One contour, prepared so that each new list of edits takes milliseconds."""

    def __init__(self, mask: Volume, probability: Volume | None = None) -> None:
        if not mask.array.any():
            raise InputError("There is no contour to correct: the mask is empty.")
        self.mask, self.spread = mask, process.Spread()
        self._prepare(*mask.bounds())

    def apply(self, edits: Sequence[Edit]) -> Volume:
        """The mask with these edits, on its own grid."""
        grid = self.mask.grid
        kept = standing(edits, grid)
        points = np.reshape([e.point for e in kept if isinstance(e, BoundaryPoint)], (-1, 3))
        ends = [each for each in kept if isinstance(each, End)]
        drawn = []
        for at, each in enumerate(kept):
            if isinstance(each, DrawnSlice):
                later = [e for e in kept[at:] if isinstance(e, BoundaryPoint)]
                if not any(each.holds(e.point, grid) for e in later):
                    drawn.append(each)
        guides = [each for end in ends for each in self._guides(end)]
        lines = [each.sampled(grid, 3.0) for each in kept if isinstance(each, Stroke)]
        self._cover(np.concatenate([points, *lines]), [*drawn, *guides])
        field = self._field
        parts = [constraints.of_slice(each, grid, field) for each in (*drawn, *guides)]
        parts += [Constraints(each, np.zeros(len(each))) for each in lines]
        if len(points):
            parts.append(constraints.of_points(points, field))
        array = self.mask.array.astype(bool)
        if parts:
            change = process.change(field, Constraints.joined(parts), self.spread)
            moved = field.distance.array + change.resampled(field.distance.grid).array
            array[tuple(map(slice, self._start, self._stop))] = moved > 0
        for each in drawn:
            np.moveaxis(array, each.axis, 0)[each.index] = each.region
        for end in ends:
            axis, last, outward = end.place(grid)
            np.moveaxis(array, axis, 0)[last::outward][1:] = False
        return self.mask.with_array(array)

    def _guides(self, end: End) -> list[DrawnSlice]:
        axis, last, outward = end.place(self.mask.grid)
        slices = np.moveaxis(self.mask.array, axis, 0)
        reached = int(np.flatnonzero(slices.any((1, 2)))[-1 if outward > 0 else 0])
        if (last - reached) * outward > 0:
            return [DrawnSlice(axis, last, slices[reached])]
        if last == reached:
            return []
        return [DrawnSlice(axis, last + outward, np.zeros_like(slices[0]))]

    def _cover(self, points: Array, drawn: Sequence[DrawnSlice]) -> None:
        grid = self.mask.grid
        corners = [self._start + self._margin, self._stop - self._margin - 1]
        places = [*grid.to_indices(points)]
        for each in drawn:
            if each.region.any():
                start, stop = each.volume(grid).bounds()
                start[each.axis], stop[each.axis] = each.index, each.index + 1
                places += [start, stop - 1]
        if places:
            low = np.maximum(np.min(places, 0) - self._margin / 2, 0)
            high = np.minimum(np.max(places, 0) + self._margin / 2, grid.shape)
            if (low < self._start).any() or (high > self._stop).any():
                every = np.array([*places, *corners, *self.mask.bounds()])
                self._prepare(every.min(0).astype(int), every.max(0).astype(int) + 1)

    def _prepare(self, start: Array, stop: Array) -> None:
        grid = self.mask.grid
        self._margin = np.ceil(_MARGIN_MM / grid.spacing).astype(int)
        self._start = np.maximum(start - self._margin, 0)
        self._stop = np.minimum(stop + self._margin, grid.shape)
        self._field = DistanceField.of(self.mask, self._start, self._stop)


def correct(mask: Volume, edits: Sequence[Edit], probability: Volume | None = None) -> Volume:
    """A mask, mended by some edits."""
    return Corrector(mask, probability).apply(edits)
