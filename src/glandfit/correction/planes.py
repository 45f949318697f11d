"""Finding the slices that a person drew, in a mask or among contours."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glandfit.correction.edits import DrawnSlice, Stroke
from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.planes import Planes

_MOST_CROSSING = 24
"""A mask that takes more slices than this to cover was not painted in crossing planes."""


def painted_slices(mask: Volume) -> list[DrawnSlice]:
    """The fewest slices, in one plane or several, that hold all of a mask that isn't empty."""
    start, _ = mask.bounds()
    left = mask.cropped().array.astype(bool)
    others = ((1, 2), (0, 2), (0, 1))
    parallel = [
        [(axis, int(index)) for index in np.flatnonzero(left.any(others[axis]))]
        for axis in np.argsort(-mask.grid.spacing, kind="stable").tolist()
    ]
    fewest = min(parallel, key=len)
    crossing: list[tuple[int, int]] = []
    while left.any() and len(crossing) < min(len(fewest) / 2, _MOST_CROSSING):
        areas = [left.sum(each) for each in others]
        axis = int(np.argmax([each.max() for each in areas]))
        crossing.append((axis, int(areas[axis].argmax())))
        np.moveaxis(left, axis, 0)[crossing[-1][1]] = False
    # A sagittal slice and an axial one also fit in a dozen thick axial slices.
    return [
        DrawnSlice(axis, int(index + start[axis]), mask.array.take(index + start[axis], axis) > 0)
        for axis, index in (fewest if left.any() else crossing)
    ]


def outlined_slices(
    contours: Sequence[Array], grid: Grid, exclusive: bool = False
) -> list[DrawnSlice | Stroke]:
    """Closed contours as slices of a grid. One that is oblique to its slices stays a line.

    Args:
        contours: Each (n, 3), in LPS millimetres.
        grid: The scan's.
        exclusive: Whether contours that overlap cancel each other.
    """
    edits: list[DrawnSlice | Stroke] = []
    by_slice: dict[tuple[int, int], list[Array]] = {}
    for contour in contours:
        at = grid.to_indices(contour)
        axis = int((np.ptp(at, axis=0) * grid.spacing).argmin())
        if np.ptp(at[:, axis]) < 0.5:
            by_slice.setdefault((axis, round(at[:, axis].mean())), []).append(at)
        else:
            edits.append(Stroke(np.concatenate([contour, contour[:1]])))
    for (axis, index), rings in by_slice.items():
        # Contours from a finer scan lie several to a slice: take the plane nearest to its middle.
        offsets = np.array([ring[:, axis].mean() - index for ring in rings])
        nearest = np.abs(offsets - offsets[np.abs(offsets).argmin()]) * grid.spacing[axis] < 0.1
        flat = [
            grid.to_points(np.where(np.arange(3) == axis, index, rings[each]))
            for each in np.flatnonzero(nearest)
        ]
        empty = DrawnSlice(axis, index, np.zeros(np.delete(grid.shape, axis), bool))
        if planes := Planes.of(flat, exclusive):
            drawn = planes.rasterised(empty.volume(grid).grid, float(grid.spacing[axis]))
            if drawn.array.any():
                edits.append(DrawnSlice(axis, index, drawn.array.squeeze(axis)))
    return edits
