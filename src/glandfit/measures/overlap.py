"""Scores of a mask against a reference: overlap, surface distances and volume."""

import math
from dataclasses import asdict, dataclass, fields

import numpy as np

from glandfit.geometry import Array, Volume

SURFACE_TOLERANCE_MM = 2.0
THIRDS = ("apex", "middle", "base")


@dataclass(frozen=True)
class Scores:
    """Distances are between the centres of boundary voxels, and infinite for an empty mask."""

    dice: float
    hd95_mm: float
    """The larger of the two directed 95th percentiles."""
    mean_distance_mm: float
    """Over the boundary voxels of both masks together."""
    surface_dice: float
    """The share of both boundaries that lies within `SURFACE_TOLERANCE_MM` of the other."""
    volume_difference_percent: float
    """Positive where the prediction is larger."""


METRICS = tuple(field.name for field in fields(Scores))


@dataclass(frozen=True)
class Comparison:
    whole: Scores
    apex: Scores
    middle: Scores
    base: Scores

    def row(self) -> dict[str, float]:
        """Flat, as `dice`, ..., `apex_dice`, ..."""
        return {
            name if part == "whole" else f"{part}_{name}": value
            for part, scores in asdict(self).items()
            for name, value in scores.items()
        }


def dice(first: Volume | Array, second: Volume | Array) -> float:
    """Of two masks on one grid; 0 if both are empty."""
    a, b = (each.array if isinstance(each, Volume) else each for each in (first, second))
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(np.logical_and(a, b)) / total) if total else 0.0


def score(prediction: Volume, reference: Volume) -> Comparison:
    """Compare two masks on one grid. The reference must not be empty.

    The thirds divide the reference's axial slices, with any left over going to the middle.
    Whatever the prediction has beyond the reference's ends counts against the apex or the base.
    A reference of one or two slices has neither, and their scores are NaN.
    """
    from scipy.spatial import KDTree

    if not prediction.grid.matches(reference.grid):
        raise ValueError("The masks are on different grids.")
    both = reference.with_array(prediction.array | reference.array).axial()
    grid = both.cropped(both.grid.spacing).grid
    masks = [each.resampled(grid, nearest=True).array for each in (prediction, reference)]
    edges = [np.argwhere(_boundary(mask)) for mask in masks]
    points = [grid.to_points(edge) for edge in edges]
    distances = [KDTree(points[1 - side]).query(points[side])[0] for side in (0, 1)]

    def within(start: int, stop: int) -> Scores:
        slabs = [mask[start:stop] for mask in masks]
        chosen = [(start <= edge[:, 0]) & (edge[:, 0] < stop) for edge in edges]
        return _scores(slabs, [far[keep] for far, keep in zip(distances, chosen, strict=True)])

    used = np.flatnonzero(masks[1].any((1, 2)))
    third = round((used[-1] + 1 - used[0]) / 3 - 0.2)
    inner = (used[0] + third, used[-1] + 1 - third) if third else (0, grid.shape[0])
    cuts = (0, *inner, grid.shape[0])
    return Comparison(within(0, cuts[-1]), *(within(*cuts[i : i + 2]) for i in range(3)))


def _scores(masks: list[Array], distances: list[Array]) -> Scores:
    predicted, expected = (int(np.count_nonzero(mask)) for mask in masks)
    if not expected:
        return Scores(*[math.nan] * len(METRICS))
    pooled = np.concatenate(distances)
    finite = pooled.size > 0 and bool(np.isfinite(pooled).all())
    percentiles = (float(np.percentile(each, 95)) for each in distances if each.size)
    return Scores(
        dice=dice(*masks),
        hd95_mm=max(percentiles) if finite else math.inf,
        mean_distance_mm=float(pooled.mean()) if finite else math.inf,
        surface_dice=float((pooled <= SURFACE_TOLERANCE_MM + 1e-4).mean()) if finite else 0.0,
        volume_difference_percent=100 * (predicted / expected - 1),
    )


def _boundary(mask: Array) -> Array:
    """The voxels with a face on the background, in a mask that has an empty border."""
    inner = mask.copy()
    for axis in range(3):
        inner &= np.roll(mask, 1, axis) & np.roll(mask, -1, axis)
    return mask & ~inner
