"""A mask as a smooth signed distance, which a correction is added to."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from glandfit.geometry import Array, Grid, Volume

_PIXELS_ACROSS = 40
"""Distances are measured on a grid with about this many pixels along a cube of the mask's size."""
_NODE_MM = 1.9
_FURTHEST_MM = 30.0
_DOME_MM = 4.0
ODDS_SHARE = 0.75
"""Where there is a probability map, its log odds make up this much of the field."""


@dataclass(frozen=True, eq=False)
class DistanceField:
    """Roughly the millimetres from a mask's boundary, in a box around it.

    With a probability map, the field falls more slowly where that is unsure, so that a correction
    runs further there.

    Attributes:
        distance: On the mask's own voxels, and positive exactly where they are marked.
        nodes: The same on the coarser grid that a correction is computed on.
        slope: (3, *nodes.shape): its smoothed gradient along the array's axes, which points inward.
        to_surface: The same shape: about the millimetres from each node to the nearest boundary.
        thickness_mm: The distance of the innermost point.
    """

    distance: Volume
    nodes: Volume
    slope: Array
    to_surface: Array
    thickness_mm: float

    @classmethod
    def of(
        cls, mask: Volume, start: Array, stop: Array, probability: Volume | None = None
    ) -> DistanceField:
        """The field of a mask that isn't empty, from voxel `start` up to `stop`."""
        part = mask.window(start, stop)
        pixel = (part.volume_ml * 1000) ** (1 / 3) / _PIXELS_ACROSS
        coarse = part.resampled(_coarser(part.grid, start, pixel), fill="edge")
        inside = coarse.array >= min(0.5, coarse.array.max())
        rough, in_plane = _signed_distance(inside, coarse.grid.spacing)
        # Distances from a stack of slabs are level over its end slices. A blur domes them.
        domed = _blurred(rough, _DOME_MM / coarse.grid.spacing)
        ratio = 1 + (domed / rough - 1) * np.minimum(0.6, in_plane / 6)
        smooth = coarse.with_array(rough * np.maximum(ratio, 0.4))
        grid = _coarser(part.grid, start, min(_NODE_MM, 2.5 * pixel))
        depth = smooth.resampled(grid, fill="edge").array
        if probability is not None:
            smooth = _with_odds(smooth, rough, probability)
        least = np.float32(0.1 * part.grid.spacing.min())
        distance = smooth.resampled(part.grid, fill="edge").array
        distance = np.where(part.array, np.maximum(distance, least), np.minimum(distance, -least))
        level = coarse.with_array(domed).resampled(grid, fill="edge").array
        slope = [
            np.gradient(level, step, axis=axis) if size > 1 else np.zeros_like(level)
            for axis, (step, size) in enumerate(zip(grid.spacing, grid.shape, strict=True))
        ]
        nodes = smooth.resampled(grid, fill="edge")
        return cls(
            part.with_array(distance),
            nodes,
            np.array(slope),
            -depth * np.array(slope),
            float(rough.max()),
        )

    def inward(self, points: Array) -> Array:
        """(n, 3): within each point's axial slice, the unit vector into the structure, or zero."""
        grid = self.nodes.grid
        slope = np.stack([self.nodes.with_array(each).sample(points) for each in self.slope], 1)
        if min(self.distance.grid.shape) > 1:
            slope[:, grid.axial_order()[0][0]] = 0
        size = np.linalg.norm(slope, axis=1, keepdims=True)
        return np.asarray(slope * (size > 0.05) / np.maximum(size, 0.05) @ grid.directions.T)


def _with_odds(distance: Volume, rough: Array, probability: Volume) -> Volume:
    """A distance blended with log odds, which rise by about one a millimetre near a boundary."""
    chance = probability.array.astype(np.float32).clip(1e-5, 1 - 1e-5)
    odds = probability.with_array(np.log(chance / (1 - chance))).resampled(
        distance.grid, fill=-11.5
    )
    # The map may be a mask of 0 and 1, or have islands that the mask was cleaned of.
    side = np.sign(rough)
    agreed = side * np.clip(side * odds.array, 0, 4 * np.abs(rough) + 1)
    return distance.with_array(distance.array + ODDS_SHARE * (agreed - distance.array))


def _coarser(grid: Grid, start: Array, spacing: float) -> Grid:
    """Every nth voxel, counted from the corner of the scan so that the box makes no difference."""
    stride = np.maximum(1, np.round(spacing / grid.spacing)).astype(int)
    first = -(start % stride)
    shape = np.ceil((np.array(grid.shape) - 1 - first) / stride).astype(int) + 1
    return Grid(tuple(shape), grid.to_points(first), grid.steps * stride)


def _signed_distance(inside: Array, spacing: Array) -> tuple[Array, Array]:
    """Millimetres from the boundary, positive inside; and, unsigned, from each slice's outline."""
    # Slices are taken across the axis that leaves the squarest pixels.
    axis = int(np.argmin([np.ptp(np.log(np.delete(spacing, each))) for each in range(3)]))
    pixel = np.sqrt(np.delete(spacing, axis).prod())
    slices = np.moveaxis(inside, axis, 0)
    signed, in_plane = np.zeros((2, *slices.shape), np.float32)
    for sign, side in ((1, slices), (-1, ~slices)):
        flat = np.stack(
            [
                cv2.distanceTransform(each.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
                for each in side
            ]
        )
        flat = np.sqrt(np.square(flat.clip(max=1e3)).round())
        flat = ((flat - 0.5) * np.float32(pixel)).clip(0, _FURTHEST_MM)
        squared = np.square(flat)
        nearest = squared.copy()
        for step in range(1, min(len(side), int(_FURTHEST_MM / spacing[axis]) + 1)):
            rise = np.float32(((step - 0.5) * spacing[axis]) ** 2)
            np.minimum(nearest[step:], squared[:-step] + rise, out=nearest[step:])
            np.minimum(nearest[:-step], squared[step:] + rise, out=nearest[:-step])
        signed += sign * np.sqrt(nearest)
        in_plane += flat
    return np.moveaxis(signed, 0, axis), np.moveaxis(in_plane, 0, axis)


def _blurred(array: Array, deviations: Array) -> Array:
    """A Gaussian blur in 3D, with a deviation in voxels for each axis."""
    for axis, deviation in enumerate(deviations):
        at = np.arange(array.shape[axis])
        weights = np.exp(-0.5 * ((at[:, None] - at) / deviation) ** 2)
        weights = np.where(weights > 1e-4, weights / weights.sum(1, keepdims=True), 0)
        array = np.moveaxis(np.tensordot(weights.astype(np.float32), array, (1, axis)), 0, axis)
    return array
