"""Edits as constraints on a signed distance: where it is zero, and where it has a known sign."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from glandfit.correction.edits import DrawnSlice
from glandfit.correction.field import DistanceField
from glandfit.geometry import Array, Grid
from glandfit.geometry.masks import outline_distance

ALONG_OUTLINE_MM = 3.5
_ACROSS_SLICE_MM = 4.0
_LEAST_SLOPE = 0.2
"""Within a slice, the distance must rise at least this fast on leaving a known boundary."""
_CLEAR_MM = 0.6
"""...until it is this far from zero."""
SLICE_NOISE, STROKE_NOISE = 0.02, 0.003
"""Outlines in planes that cross never quite agree. A drawn slice is pasted in afterwards anyway."""
_OWN, _OWN_IF_EMPTY = 0.45, 0.9
"""People outline thick slices one by one, and end a gland abruptly. So this much of a slice's
change, for each millimetre of its thickness, says nothing of its neighbours."""
_BESIDE_POINT_MM = np.array([-6.0, -3.0, 3.0, 6.0])


@dataclass(frozen=True, eq=False)
class Constraints:
    """Values that the corrected distance takes, or passes.

    Attributes:
        points: (n, 3) patient points.
        values: (n,) millimetres: 0 on the boundary, a floor if positive, a ceiling if negative.
        noise: (n,): the variance of each one's error, as a share of a correction's.
        own: (n,): how much of each one's miss is its slice's own, and is not spread.
    """

    points: Array
    values: Array
    noise: Array
    own: Array

    @classmethod
    def of(cls, points: Array, values: Array | float, noise: float, own: float = 0) -> Constraints:
        """At (n, 3) points, all of one kind."""
        return cls(points, *(np.broadcast_to(each, len(points)) for each in (values, noise, own)))

    @classmethod
    def joined(cls, parts: Sequence[Constraints]) -> Constraints:
        """All of them together."""
        return cls(
            np.concatenate([np.empty((0, 3)), *(each.points for each in parts)]),
            np.concatenate([np.empty(0), *(each.values for each in parts)]),
            np.concatenate([np.empty(0), *(each.noise for each in parts)]),
            np.concatenate([np.empty(0), *(each.own for each in parts)]),
        )


def of_slice(drawn: DrawnSlice, grid: Grid, field: DistanceField, *, pasted: bool) -> Constraints:
    """Points round a drawn outline, and a net of points inside and outside it."""
    box = field.distance.grid
    start = np.rint(grid.to_indices(box.origin)).astype(int)
    across = [axis for axis in range(3) if axis != drawn.axis]
    window = tuple(slice(start[axis], start[axis] + box.shape[axis]) for axis in across)
    region, spacing = np.asarray(drawn.region[window], bool), grid.spacing[across]

    pixel = max(spacing.min(), 0.5)
    size = np.maximum(np.rint(np.array(region.shape) * spacing / pixel), 1).astype(int)
    square = cv2.resize(region.astype(np.float32), tuple(size[::-1].tolist())) >= 0.5
    # Where painted slices cross, one leaves a line a pixel wide on the other.
    solid = cv2.medianBlur(square.astype(np.uint8), 3) > 0
    square = solid if solid.any() else square
    distance = outline_distance(square) * pixel
    scale = np.array(region.shape) / size

    stride = max(1, round(_ACROSS_SLICE_MM / pixel))
    net = np.indices(tuple(size))[:, stride // 2 :: stride, stride // 2 :: stride].reshape(2, -1).T
    net = net[np.abs(distance[tuple(net.T)]) > 2]
    bounds = (_LEAST_SLOPE * distance[tuple(net.T)]).clip(-_CLEAR_MM, _CLEAR_MM)

    outline = _outline(square, ALONG_OUTLINE_MM / pixel)
    flat = (np.concatenate([outline, net]) + 0.5) * scale - 0.5 + start[across]
    points = grid.to_points(np.insert(flat, drawn.axis, drawn.index, axis=1))
    own = min(grid.spacing[drawn.axis], 4.0) * (_OWN * pasted if region.any() else _OWN_IF_EMPTY)
    return Constraints.of(
        points, np.concatenate([np.zeros(len(outline)), bounds]), SLICE_NOISE, own
    )


def of_points(points: Array, field: DistanceField) -> Constraints:
    """Boundary points, each with the structure on one side of it in its slice and not the other."""
    inward = field.inward(points)
    beside = points[:, None] + inward[:, None] * _BESIDE_POINT_MM[:, None]
    bounds = np.tile(_CLEAR_MM * _BESIDE_POINT_MM / 3, (len(points), 1))
    # Another point nearby knows better, and so does a structure too thin to hold the step.
    apart = np.linalg.norm(beside[:, :, None] - points, axis=-1).min(-1)
    kept = apart > 0.9 * np.abs(_BESIDE_POINT_MM)
    kept &= (field.thickness_mm > _BESIDE_POINT_MM) & field.distance.grid.contains(beside)
    return Constraints.joined(
        [Constraints.of(points, 0, 0), Constraints.of(beside[kept], bounds[kept], SLICE_NOISE)]
    )


def _outline(region: Array, step: float) -> Array:
    """(n, 2) points between pixels inside and outside a region, about `step` pixels apart."""
    down, along = (
        np.argwhere(region[1:] != region[:-1]),
        np.argwhere(region[:, 1:] != region[:, :-1]),
    )
    points = np.concatenate([down + np.array([0.5, 0]), along + np.array([0, 0.5])])
    free, kept = np.ones(len(points), bool), []
    while free.any():
        kept.append(int(free.argmax()))
        free &= np.square(points - points[kept[-1]]).sum(1) > (0.8 * step) ** 2
    return points[kept]
