"""The Gaussian process that spreads a few constraints over the surface."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.correction.constraints import Constraints
from glandfit.correction.field import DistanceField
from glandfit.geometry import Array, Volume


@dataclass(frozen=True)
class Spread:
    """How a correction at one place carries over to others."""

    reach_mm: float = 24.0
    near_mm: float = 10.0
    near_share: float = 0.2
    across_slices: float = 1.3
    flattening: float = 0.7
    noise: float = 1e-3


def change(field: DistanceField, wanted: Constraints, spread: Spread) -> Volume:
    """The smoothest change to the distance that meets the constraints, on the field's nodes."""
    nodes = field.nodes
    grid = nodes.grid
    stretch = np.where(np.arange(3) == grid.axial_order()[0][0], spread.across_slices, 1.0)
    moved = spread.flattening * nodes.array * field.slope
    places = (np.indices(grid.shape).T * grid.spacing - moved.T).T.astype(np.float32)
    places = (places.T * stretch.astype(np.float32)).T
    centres = np.stack([nodes.with_array(each).sample(wanted.points) for each in places], 1)
    residuals = wanted.values - field.distance.sample(wanted.points)
    signs = np.sign(wanted.values)

    active = (signs == 0) | (signs * residuals > 0)
    weights = np.zeros(0)
    for _ in range(8):
        used = np.flatnonzero(active)
        covariance = _kernel(centres, centres[used], spread)
        weights = np.linalg.solve(
            covariance[used] + spread.noise * np.eye(len(used)), residuals[used]
        )
        active = signs * (residuals - covariance @ weights) > 0.05
        active[used] = signs[used] * weights >= 0
        if np.array_equal(np.flatnonzero(active), used):
            break

    result = np.zeros(nodes.array.size, np.float32)
    if len(used):
        flat = places.reshape(3, -1).T
        band = 2 + 1.3 * np.abs(residuals[used]).max()
        low, high = centres[used].min(0) - spread.reach_mm, centres[used].max(0) + spread.reach_mm
        near = np.flatnonzero(
            (np.abs(nodes.array.ravel()) < band + grid.spacing.max())
            & ((flat > low) & (flat < high)).all(1)
        )
        for chunk in np.array_split(near, 1 + len(near) * len(used) // 50_000):
            result[chunk] = _kernel(flat[chunk], centres[used], spread) @ weights.astype(np.float32)
    return nodes.with_array(result.reshape(grid.shape))


def _kernel(first: Array, second: Array, spread: Spread) -> Array:
    squared = np.square(first).sum(1)[:, None] - 2 * first @ second.T + np.square(second).sum(1)
    apart = np.sqrt(squared.clip(0))
    far, near = _wendland(apart / spread.reach_mm), _wendland(apart / spread.near_mm)
    return far + spread.near_share * (near - far)


def _wendland(r: Array) -> Array:
    return np.square(np.square(np.maximum(1 - r, 0))) * (4 * r + 1)
