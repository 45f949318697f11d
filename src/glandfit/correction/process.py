"""The Gaussian process that spreads a few constraints over the surface.

Its covariance is Wendland's C2 function at two scales, so it is exactly zero beyond the longer.
Distances are measured after each place has been moved most of the way to the surface. So an edit
far from the contour draws the whole surface along, and makes no island or hole.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.correction.constraints import Constraints
from glandfit.correction.field import DistanceField
from glandfit.geometry import Array, Grid, Volume

_ROUNDS = 8
"""The most times that the set of bounds in force is revised."""
_SLACK_MM = 0.05
_CHUNK = 40_000
"""Covariances are computed this many at a time, which stay in the processor's cache."""
_TABLE = 1 << 15
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T


@dataclass(frozen=True)
class Spread:
    """How a correction at one place carries over to others.

    Attributes:
        reach_mm: Nothing changes further than this along the surface. Half of an edit's move is
            left at about a quarter of it.
        detail_mm: The reach of the part that stays local.
        detail_share: That part's share of the variance.
        across_slices: How many times further apart two places count, if one is above the other.
        flattening: The share of its distance from the surface that a place is moved toward it.
    """

    reach_mm: float = 36.0
    detail_mm: float = 10.0
    detail_share: float = 0.3
    across_slices: float = 1.35
    flattening: float = 0.6

    def covariance(self, first: Array, second: Array) -> Array:
        """(n, m), between (n, 3) and (m, 3) places."""
        squared = np.square(first).sum(1)[:, None] - 2 * first @ second.T + np.square(second).sum(1)
        return self._at(np.sqrt(np.maximum(squared, 0)))

    def summed(self, places: Array, sources: Array, weights: Array) -> Array:
        """`covariance(places, sources) @ weights`, from a table, for many places."""
        table = self._at(self.reach_mm * np.sqrt(np.arange(_TABLE + 1) / _TABLE)).astype(np.float32)
        left = np.column_stack([places, np.square(places).sum(1), np.ones(len(places))])
        right = np.column_stack([-2 * sources, np.ones(len(sources)), np.square(sources).sum(1)])
        right = (right.T * (_TABLE / self.reach_mm**2)).astype(np.float32)
        chunks = np.array_split(left.astype(np.float32), 1 + len(left) * len(sources) // _CHUNK)
        single = weights.astype(np.float32)
        return np.concatenate(
            [table.take((each @ right).astype(np.intp), mode="clip") @ single for each in chunks]
        )

    def _at(self, apart: Array) -> Array:
        far, near = _wendland(apart / self.reach_mm), _wendland(apart / self.detail_mm)
        return np.asarray(far + self.detail_share * (near - far))

    def places(self, field: DistanceField) -> Array:
        """(nodes, 3): where each node lies, for the purpose of the covariance."""
        grid = field.nodes.grid
        lattice = (
            np.indices(grid.shape).reshape(3, -1).T - np.divide(grid.shape, 2)
        ) * grid.spacing
        stretch = np.where(np.arange(3) == grid.axial_order()[0][0], self.across_slices, 1.0)
        moved = lattice + self.flattening * field.to_surface.reshape(3, -1).T
        return np.asarray(moved * stretch, np.float32)


def change(field: DistanceField, wanted: Constraints, spread: Spread) -> Volume:
    """The likeliest change to a field that meets some constraints, on the field's nodes."""
    nodes, places = field.nodes, spread.places(field)
    corners, shares = _cells(nodes.grid, wanted.points)
    centres = np.einsum("nc,ncd->nd", shares, places[corners])
    residuals = wanted.values - field.distance.sample(wanted.points)
    residuals -= wanted.own * np.tanh(residuals / (1.3 * wanted.own + 1e-9))
    signs, exact = np.sign(wanted.values), wanted.noise == 0

    # Bounds come into force where they are broken, and leave it where they hold the surface back.
    active = (signs == 0) | (signs * residuals > 0)
    for _ in range(_ROUNDS):
        used = np.flatnonzero(active)
        covariance = spread.covariance(centres, centres[used])
        # What must be met exactly is met by the change as it will be interpolated.
        around = spread.covariance(places[corners[exact].ravel()].astype(float), centres[used])
        around = around.reshape(exact.sum(), 8, len(used))
        covariance[exact] = np.einsum("nc,ncm->nm", shares[exact], around)
        noise = np.diag(wanted.noise[used] + 1e-3)
        weights = np.linalg.solve(covariance[used] + noise, residuals[used])
        active = signs * (residuals - covariance @ weights) > _SLACK_MM
        active[used] = signs[used] * weights >= 0
        if np.array_equal(np.flatnonzero(active), used):
            break

    result = np.zeros(nodes.array.size, np.float32)
    if len(used):
        sources = centres[used]
        low, high = sources.min(0) - spread.reach_mm, sources.max(0) + spread.reach_mm
        # Further from the surface than this, no change can alter a sign.
        band = 1.3 * np.abs(residuals[used]).max() + 2 * nodes.grid.spacing.max()
        within = (np.abs(nodes.array.ravel()) < band) & ((places > low) & (places < high)).all(1)
        result[within] = spread.summed(places[within], sources, weights)
    return nodes.with_array(result.reshape(nodes.grid.shape))


def _cells(grid: Grid, points: Array) -> tuple[Array, Array]:
    """(n, 8) each: the flat indices of the nodes around each point, and their trilinear shares."""
    last = np.array(grid.shape) - 1
    at = grid.to_indices(points).clip(0, last)[:, None]
    corners = at.astype(int) + _CORNERS
    shares = (1 - np.abs(at - corners)).prod(-1)
    return np.ravel_multi_index(tuple(np.minimum(corners, last).T), grid.shape).T, shares


def _wendland(r: Array) -> Array:
    return np.asarray(np.square(np.square(np.maximum(1 - r, 0))) * (4 * r + 1))
