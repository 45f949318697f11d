"""What is known of one gland's boundary: all of it, all but a cut-off end, or a few points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glandfit.geometry import Array, Surface, Volume
from glandfit.geometry.smoothing import smooth_surface

SIDES = ("apex", "base", "front", "back", "right side", "left side")
"""The first and last slice along each axis of an axial array."""
NO_SIDE = -1

_FLAT = 0.25
_INSET_MM = 1.3
"""An end that has this share of the widest slice's area, this far in, may be a cut."""
_SLANTED = 0.05
"""And so may a plane face at any tilt, if it has this share of the surface."""
_RIM_MM = 2.0
"""How far from a cut the smoothing of the surface rounds it off."""


@dataclass(frozen=True, eq=False)
class Boundary:
    """Points on a gland's surface in LPS millimetres, and which of them may lie on a cut."""

    points: Array
    """(n, 3)."""
    normals: Array | None
    """(n, 3), outward. Loose points have none."""
    flat: Array
    """(n,): the index into `SIDES` of the flat face on which each point lies, or `NO_SIDE`."""
    at_edge: Array
    """(n,): whether that face is also the edge of the field of view."""
    slice_mm: float = 0.0
    surface: Surface | None = None

    @classmethod
    def of_mask(cls, mask: Volume) -> Boundary:
        """The smooth surface of a solid mask."""
        mask = mask.axial()
        start, stop = mask.bounds()
        box = mask.array[tuple(map(slice, start, stop))]
        surface = smooth_surface(mask)
        indices, spacing = mask.grid.to_indices(surface.vertices), mask.grid.spacing
        flat, at_edge = np.full(len(indices), NO_SIDE), np.zeros(len(indices), bool)
        for axis in range(3):
            areas = np.count_nonzero(box, axis=tuple({0, 1, 2} - {axis}))
            rim = max(_RIM_MM / spacing[axis] - 0.5, 0.1)
            inset = min(int(_INSET_MM / spacing[axis]), len(areas) - 1)
            height, last = indices[:, axis], stop[axis] - 1
            ends = (
                (areas[inset], start[axis] == 0, height < start[axis] + rim),
                (areas[-1 - inset], last == mask.grid.shape[axis] - 1, height > last - rim),
            )
            for side, (area, edge, on_face) in enumerate(ends, 2 * axis):
                # The probe itself flattens the back.
                if area > _FLAT * areas.max() and (edge or SIDES[side] != "back"):
                    flat[on_face], at_edge[on_face] = side, edge
        normals = _normals(surface)
        for side in {0, 1} - set(flat[:: len(flat) // 1000 + 1].tolist()):
            flat[_slanted_cut(surface.vertices, normals, 2 * side - 1)] = side
        return cls(surface.vertices, normals, flat, at_edge, spacing.max(), surface)

    @classmethod
    def of_points(cls, points: Array) -> Boundary:
        """Loose (n, 3) points, such as clicks or a few outlines."""
        return cls(points, None, np.full(len(points), NO_SIDE), np.zeros(len(points), bool))

    @cached_property
    def middle(self) -> Array:
        """Of its box."""
        return (self.points.min(0) + self.points.max(0)) / 2

    @cached_property
    def radius_mm(self) -> float:
        """The points' mean distance from the middle."""
        return float(np.linalg.norm(self.points - self.middle, axis=1).mean())

    def beyond_mm(self, points: Array) -> Array:
        """Roughly how far (n, 3) points lie outside the gland, taken as its box's ellipsoid."""
        arms, radii = points - self.middle, np.ptp(self.points, axis=0) / 2
        outward = np.linalg.norm(arms / radii, axis=1).clip(1)
        return np.linalg.norm(arms, axis=1) * (1 - 1 / outward)

    def __getitem__(self, which: Array) -> Boundary:
        normals = None if self.normals is None else self.normals[which]
        flat, at_edge = self.flat[which], self.at_edge[which]
        return Boundary(self.points[which], normals, flat, at_edge, self.slice_mm)

    def thinned(self, cell_mm: float) -> Boundary:
        """With one point in each cell of this size."""
        return self[one_per_cell(self.points, cell_mm)]


def one_per_cell(points: Array, cell: float) -> Array:
    """The indices of the points that lie nearest to the middles of the cells of a cubic lattice."""
    at = (points - points.min(0)) / cell
    cells = at.astype(np.int64)
    order = np.argsort(((at - cells - 0.5) ** 2).sum(1), kind="stable")
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
    return order[np.unique(keys[order], return_index=True)[1]]


def farthest_first(points: Array, count: int) -> Array:
    """The indices of up to `count` points, each as far as it can be from those before it."""
    squares = squared_distances(points, points)
    chosen = [int(points[:, 1].argmax())]
    nearest = squares[chosen[0]]
    for _ in range(min(count, len(points)) - 1):
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, squares[chosen[-1]])
    return np.array(chosen)


def squared_distances(a: Array, b: Array) -> Array:
    """(len(a), len(b)), as one product of matrices. Centre the points first."""
    left = np.column_stack([a, (a * a).sum(1), np.ones(len(a), a.dtype)])
    right = np.column_stack([-2 * b, np.ones(len(b), b.dtype), (b * b).sum(1)])
    return left @ right.T


def _slanted_cut(points: Array, normals: Array, upward: int) -> Array:
    """Which points lie on a large plane face at one end, as a tilted sweep leaves it."""
    step = len(points) // 1500 + 1
    end = np.flatnonzero(upward * normals[::step, 2] > 0.75) * step
    heights = normals[end] @ points[end].T
    heights -= heights.diagonal()[:, None].copy()
    shared = (np.abs(heights) < 0.6) & (normals[end] @ normals[end].T > 0.97)
    if shared.sum(1).max(initial=0) * step < _SLANTED * len(points):
        return np.zeros(len(points), bool)
    face = end[shared[shared.sum(1).argmax()]]
    height = (points - points[face].mean(0)) @ normals[face].mean(0)
    return (height > -_RIM_MM) & (height.max() < _RIM_MM / 2)


def _normals(surface: Surface) -> Array:
    corners, count = surface.faces.ravel(), len(surface.vertices)
    sums = [np.bincount(corners, np.repeat(each, 3), count) for each in surface.face_vectors.T]
    return np.column_stack(sums) / np.linalg.norm(sums, axis=0).clip(1e-12)[:, None]
