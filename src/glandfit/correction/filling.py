"""A new structure from a few drawn slices."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from glandfit.correction.corrector import correct
from glandfit.correction.edits import DrawnSlice, Edit, standing
from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.masks import outline_distance


def fill(edits: Sequence[Edit], grid: Grid) -> Volume:
    """A new structure, such as a lesion, the urethra or the rectum, from a few of its slices.

    Between parallel slices the outline changes smoothly and its centre follows a curve, so a thin
    tube stays a tube although its outlines don't overlap. The structure stops at the first and
    the last of them. Slices in crossing planes, boundary points and ends then correct it.

    Args:
        edits: In the order that they were made. Every drawn slice is kept exactly.
        grid: The scan's.

    Returns:
        The mask on `grid`. It is empty until some slice has something drawn in it.

    Raises:
        InputError: An edit does not lie on the grid.

    Example:
        >>> grid = Grid.around((0, 0, 0), (9, 20, 20), 1.0)
        >>> disc = np.hypot(*(np.indices((20, 20)) - 9.5)) < 4
        >>> tube = fill([DrawnSlice(0, 1, disc), DrawnSlice(0, 7, disc)], grid)
        >>> tube.array.sum((1, 2)).tolist()
        [0, 52, 52, 52, 52, 52, 52, 52, 0]
    """
    kept = standing(edits, grid)
    drawn = [each for each in kept if isinstance(each, DrawnSlice) and each.region.any()]
    counts = np.bincount([each.axis for each in drawn], minlength=3)
    axis = int(counts.argmax())
    if not drawn:
        return Volume(np.zeros(grid.shape, bool), grid)
    if counts.max() == 1 and len(drawn) > 1:
        return correct(_ellipsoid(drawn, grid), kept)
    parallel = [each for each in kept if isinstance(each, DrawnSlice) and each.axis == axis]
    mask = _interpolated(sorted(parallel, key=lambda each: each.index), grid)
    return mask if len(parallel) == len(kept) else correct(mask, kept)


def _ellipsoid(drawn: Sequence[DrawnSlice], grid: Grid) -> Volume:
    """The ellipsoid that fills the box around some slices."""
    slices = [each.volume(grid).cropped() for each in drawn]
    corners = np.rint(grid.to_indices(np.concatenate([each.grid.corners for each in slices])))
    box = grid.window(corners.min(0).astype(int), corners.max(0).astype(int) + 1)
    z, y, x = np.ix_(*(np.square((2 * np.arange(size) + 1) / size - 1) for size in box.shape))
    return Volume(z + y + x <= 1, box).resampled(grid, nearest=True)


def _interpolated(drawn: Sequence[DrawnSlice], grid: Grid) -> Volume:
    """Parallel slices, in order. An empty one parts the structure, or ends it in a dome."""
    array = np.zeros(grid.shape, bool)
    slices = np.moveaxis(array, drawn[0].axis, 0)
    for marked, group in itertools.groupby(drawn, lambda each: bool(each.region.any())):
        if marked:
            _between(list(group), slices)
    for first, second in itertools.pairwise(drawn):
        if first.region.any() != second.region.any():
            full, empty = (first, second) if first.region.any() else (second, first)
            distance = outline_distance(np.asarray(full.region, bool))
            for index in range(first.index + 1, second.index):
                share = (index - full.index) / (empty.index - full.index)
                slices[index] = distance > distance.max() * (1 - np.sqrt(1 - share**2))
    return Volume(array, grid)


def _between(drawn: Sequence[DrawnSlice], slices: Array) -> None:
    """Write drawn slices into a stack, and blend their distance maps about a moving centre."""
    marked = [np.argwhere(each.region) for each in drawn]
    centres = np.array([each.mean(0) for each in marked])
    reach = max(np.abs(each - each.mean(0)).max() for each in marked)
    half = int(1.3 * reach) + 3
    corners = np.rint(centres).astype(int) - half
    maps = np.empty((len(drawn), 2 * half + 1, 2 * half + 1), np.float32)
    for at, pixels in enumerate(marked):
        region = np.zeros(maps.shape[1:], bool)
        region[tuple((pixels - corners[at]).T)] = True
        maps[at] = outline_distance(region)
    indices = np.array([each.index for each in drawn])
    areas = np.array([len(each) for each in marked])
    for index in range(indices[0], indices[-1] + 1):
        if index in indices:
            slices[index] = drawn[int(np.searchsorted(indices, index))].region
            continue
        weights = _spline_weights(indices, index)
        blend = np.tensordot(weights.astype(np.float32), maps, 1)
        # Unlike outlines blend to a smaller one, or to none, so the area is interpolated too.
        after = int(np.searchsorted(indices, index))
        area = np.clip(weights @ areas, areas[after - 1 : after + 1].min(), blend.size - 1)
        level = np.partition(blend.ravel(), -round(area))[-round(area)]
        row, column = weights @ corners
        moved = cv2.warpAffine(
            blend - level + np.float32(0.02),
            np.array([[1, 0, column], [0, 1, row]]),
            slices.shape[:0:-1],
            borderValue=(-1.0,),
        )
        slices[index] = moved > 0
        if not slices[index].any():
            centre = np.rint(weights @ centres).clip(0, np.subtract(moved.shape, 1)).astype(int)
            slices[index][tuple(centre)] = True


def _spline_weights(knots: Array, at: float) -> Array:
    """The share of each knot's value in a Catmull-Rom spline through them all."""
    values = np.eye(len(knots))
    before, following = np.arange(-1, len(knots) - 1).clip(0), np.arange(1, len(knots) + 1)
    following = following.clip(max=len(knots) - 1)
    slopes = (values[following] - values[before]) / (knots[following] - knots[before])[:, None]
    low = int(np.searchsorted(knots, at)) - 1
    gap = knots[low + 1] - knots[low]
    t = (at - knots[low]) / gap
    rise = t * t * (3 - 2 * t)
    bend = gap * t * (1 - t) * ((1 - t) * slopes[low] - t * slopes[low + 1])
    return np.asarray((1 - rise) * values[low] + rise * values[low + 1] + bend)
