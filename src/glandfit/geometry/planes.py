"""From closed contours in parallel planes to a mask, by their geometry alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glandfit.geometry.contours import signed_area
from glandfit.geometry.grid import PATIENT_AXES, Array, Grid
from glandfit.geometry.masks import outline_distance
from glandfit.geometry.resampling import trilinear
from glandfit.geometry.volume import Volume

_SAME_PLANE_MM = 0.11
_PARALLEL = np.cos(np.radians(2))
_PIXEL_MM = 0.5
_PIXELS_ACROSS = (80, 512)
"""The fewest and the most, which for a small or large structure come before `_PIXEL_MM`."""
_THICKEST_SLAB_MM = 10.0
_THICKEST_SLICE_MM = 3.05
"""Contours further apart than this get interpolated slices between them on their own grid."""


@dataclass(frozen=True, eq=False)
class Planes:
    """Closed contours, grouped by the parallel planes that they lie in.

    Each plane stands for a slab as thick as the planes are far apart. A contour inside another is
    a hole in it. Contours that merely overlap are united, unless they are `exclusive`.
    """

    normal: Array
    heights: Array
    """Of each plane along the normal, rising."""
    contours: list[list[Array]]
    """For each plane, its (n, 3) contours."""
    exclusive: bool = False
    strays: Sequence[Array] = ()
    """The few contours that lie across these planes, and were left out."""

    @classmethod
    def of(cls, contours: Sequence[Array], exclusive: bool = False) -> Planes | None:
        """The planes that most of these contours share; None if they share none or have no area."""
        unique = list({each.tobytes(): each for each in contours if len(each) > 2}.values())
        vectors = np.array([np.cross(c - c[0], np.roll(c, -1, 0) - c[0]).sum(0) for c in unique])
        areas = np.linalg.norm(vectors.reshape(-1, 3), axis=1)
        if not (areas > 1e-6).any():
            return None
        widest = vectors[areas.argmax()] / areas.max()
        # A speck's own normal is lost in rounding, so it is judged by its thickness.
        parallel = (np.abs(vectors @ widest) > _PARALLEL * areas) | (
            np.array([np.ptp(each @ widest) for each in unique]) < _SAME_PLANE_MM
        )
        if parallel.mean() < 0.75:
            return None
        normal = (np.sign(vectors @ widest) * parallel) @ vectors
        normal *= np.sign(normal[np.abs(normal).argmax()]) / np.linalg.norm(normal)
        rings = [unique[index] for index in np.flatnonzero(parallel)]
        heights = np.array([ring.mean(0) @ normal for ring in rings])
        order = np.argsort(heights, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLANE_MM) + 1)
        levels = np.array([heights[group].mean() for group in groups])
        strays = [unique[index] for index in np.flatnonzero(~parallel)]
        planes = [[rings[index] for index in group] for group in groups]
        return cls(normal, levels, planes, exclusive, strays)

    @property
    def points(self) -> Array:
        return np.concatenate([ring for plane in self.contours for ring in plane])

    @property
    def spacing(self) -> float | None:
        """The usual distance between the planes, if there are several."""
        gaps = np.sort(np.diff(self.heights))
        return float(gaps[(len(gaps) - 1) // 2]) if gaps.size else None

    def own_grid(self, spacing: float) -> Grid:
        """A grid with a slice in each of these planes, and an empty margin all round."""
        plane = self._plane_grid(_PIXEL_MM)
        # An odd number of slices a plane makes the end slabs exactly as thick as the others.
        parts = 1 if spacing <= _THICKEST_SLICE_MM else 2 * int(spacing / 2.5) + 1
        gaps = round(np.ptp(self.heights) / spacing)
        step = (np.ptp(self.heights) / gaps if gaps else spacing) / parts
        beyond = parts // 2 + 1
        origin = plane.origin - self.normal * step * beyond
        shape = (gaps * parts + 1 + 2 * beyond, *plane.shape[1:])
        return Grid(shape, origin, plane.steps * (step, 1, 1))

    def rasterised(self, grid: Grid, spacing: float) -> Volume:
        """The mask on any grid.

        Contours that were drawn on neighbouring slices of this grid mark the pixel centres that
        they enclose. Any others are interpolated from plane to plane by their distance maps.
        """
        for axis in range(3):
            order = np.roll(range(3), -axis)
            turned = Grid(tuple(np.array(grid.shape)[order]), grid.origin, grid.steps[:, order])
            if (mask := self._on_slices(turned, spacing)) is not None:
                return Volume(mask.transpose(np.argsort(order)), grid)
        return Volume(self._interpolated(grid, spacing), grid)

    def _on_slices(self, grid: Grid, spacing: float) -> Array | None:
        planes = [[grid.to_indices(ring) for ring in plane] for plane in self.contours]
        slices = np.array([round(plane[0][:, 0].mean()) for plane in planes])
        if any(
            np.abs(ring[:, 0] - index).max() > 0.1
            for plane, index in zip(planes, slices, strict=True)
            for ring in plane
        ):
            return None
        mask = np.zeros(grid.shape, bool)
        for plane, index in zip(planes, slices, strict=True):
            if 0 <= index < len(mask):
                mask[index] = self._filled(plane, grid)
        # Slices that were skipped in outlining one thing are for interpolation to fill.
        nearest = np.abs(np.diff(slices)).min(initial=round(spacing / grid.spacing[0]))
        drawn = mask[mask.any((1, 2))]
        apart = len(drawn) > 1 and not (drawn[1:] & drawn[:-1]).any()
        return mask if nearest == 1 or (nearest > 1 and apart) else None

    def _interpolated(self, grid: Grid, spacing: float) -> Array:
        plane = self._plane_grid(_PIXEL_MM / 2)
        distances = np.stack(
            [
                outline_distance(self._filled([plane.to_indices(ring) for ring in rings], plane))
                for rings in self.contours
            ]
        )
        heights = self.heights - self.heights[0]
        # A wider gap than the usual one parts two things.
        joined = np.concatenate([[False], np.diff(heights) < 1.75 * spacing, [False]])
        slab = Grid((2, *plane.shape[1:]), plane.origin, plane.steps * (heights[-1] + 1, 1, 1))
        corners = grid.to_indices(
            np.concatenate([slab.corners + self.normal * spacing * sign for sign in (-1, 1)])
        )
        start = np.clip(np.floor(corners.min(0)), 0, grid.shape).astype(int)
        stop = np.clip(np.ceil(corners.max(0)) + 1, 0, grid.shape).astype(int)
        mask = np.zeros(grid.shape, bool)
        for index in range(start[0], stop[0] if (stop > start).all() else 0):
            at = plane.to_indices(
                grid.window((index, *start[1:]), (index + 1, *stop[1:])).points()[0]
            )
            height = at[..., 0].copy()
            between = np.interp(height, heights, np.arange(len(heights)))
            nearest, inner = between.round().astype(int), joined[np.searchsorted(heights, height)]
            within = inner | (
                np.abs(height - heights[nearest]) < 0.499 * min(spacing, _THICKEST_SLAB_MM)
            )
            at[..., 0] = np.where(inner, between, nearest)
            mask[index, start[1] : stop[1], start[2] : stop[2]][within] = (
                trilinear(distances, at[within]) > 0
            )
        return mask

    def _plane_grid(self, pixel: float) -> Grid:
        """One slice of 1 mm, in the lowest plane, that covers the contours of them all."""
        hint = PATIENT_AXES[:, 2 if abs(self.normal[0]) < 0.8 else 1]
        along = hint - self.normal * (hint @ self.normal)
        along /= np.linalg.norm(along)
        directions = np.column_stack([self.normal, np.cross(self.normal, along), along])
        points = self.points
        points = points - np.outer(points @ self.normal - self.heights[0], self.normal)
        coarsest, finest = np.ptp(points @ directions, axis=0).max() / np.array(_PIXELS_ACROSS)
        pixel = max(finest, min(pixel, coarsest))
        return Grid.covering(points, (1, pixel, pixel), (0, 3.3 * pixel, 3.3 * pixel), directions)

    def _filled(self, rings: list[Array], grid: Grid) -> Array:
        """One slice of the grid, from contours given in its indices."""
        region = np.zeros(grid.shape[1:], bool)
        for ring in sorted(rings, key=lambda ring: -abs(signed_area(ring[:, 1:]))):
            box, inside = _enclosed(ring[:, 1:], grid.shape[1:])
            if self.exclusive:
                region[box] ^= inside
            else:
                region[box][inside] = (region[box] & inside).sum() < 0.9 * inside.sum()
        return region


def _enclosed(ring: Array, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], Array]:
    """A polygon's box, and the pixel centres in it that have an odd number of sides to their left.

    The two sides of a keyhole's channel cancel.
    """
    low, high = (np.ceil(end).clip(0, shape).astype(int) for end in (ring.min(0), ring.max(0)))
    following = np.roll(ring, -1, 0)
    rising = (ring[:, 0] < following[:, 0])[:, None]
    start, end = np.where(rising, ring, following), np.where(rising, following, ring)
    first, stop = (np.ceil(each[:, 0]).clip(low[0], high[0]).astype(int) for each in (start, end))
    counts = stop - first
    side = np.repeat(np.arange(len(ring)), counts)
    row = np.arange(len(side)) - (counts.cumsum() - stop)[side]
    run = (end - start)[side]
    column = start[side, 1] + (row - start[side, 0]) * run[:, 1] / run[:, 0]
    crossings = np.zeros(high - low + (0, 1), np.uint8)
    np.add.at(
        crossings, (row - low[0], np.ceil(column).clip(low[1], high[1]).astype(int) - low[1]), 1
    )
    return tuple(map(slice, low, high)), crossings[:, :-1].cumsum(1, dtype=np.uint8) % 2 == 1
