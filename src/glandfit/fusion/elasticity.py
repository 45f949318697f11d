"""The ways in which a gland deforms between MR and ultrasound.

Lengths are in radii of the gland, about its middle, in patient axes. A force moves tissue by
Kelvin's solution for an elastic solid, with the force spread over a small ball so that the motion
is smooth everywhere. The probe puts large forces on the rectal wall, of either sign; everything
else puts small ones all round the gland. Swelling is a uniform strain.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from glandfit.fusion.boundary import farthest_first, one_per_cell, squared_distances
from glandfit.geometry import Array

_COUPLING = 1 / (4 - 4 * 0.45)
"""For a Poisson's ratio of 0.45."""
_PROBE_WIDTH, _PROBE_SPREAD = 0.35, 0.28
_UNEVENNESS = 0.3
"""Of the probe's force across and along the wall, against its mean."""
_SOURCES, _SPREAD = 24, 0.6
"""Of the small forces all round the gland."""


@dataclass(frozen=True, eq=False)
class Forces:
    """k sets of forces at the same m places."""

    places: Array
    forces: Array
    """(m, 3, k), each as the displacement that it causes at its own place."""
    spread: float
    coupling: float
    """1 / (4 - 4 nu) for Poisson's ratio nu: how far tissue gives way sideways. Up to a half."""

    def __call__(self, points: Array) -> Array:
        """(n, 3, k) displacements: `a f + b (r . f) r`, summed over the places."""
        (count, _, sets), scale = self.forces.shape, self.spread / (1.5 - self.coupling)
        places, forces = self.places.astype(np.float32), (scale * self.forces).astype(np.float32)
        inverse = 1 / np.sqrt(squared_distances(points, places) + self.spread**2)
        cubed = inverse * inverse * inverse
        along = (1 - self.coupling) * inverse + self.spread**2 / 2 * cubed
        moves = (along @ forces.reshape(count, -1)).reshape(len(points), 3, sets)
        if not self.coupling:
            return moves
        # With r = point - place multiplied out, the sum over the places is a product of matrices.
        dots = np.concatenate([forces, -(places[:, None] @ forces)], 1)
        terms = self.coupling * dots[:, :, None] * _with_ones(places)[:, None, :, None]
        sums = (cubed @ terms.reshape(count, -1)).reshape(len(points), 4, 4 * sets)
        sums = np.einsum("na,nak->nk", _with_ones(points), sums).reshape(len(points), 4, sets)
        return moves + points[:, :, None] * sums[:, 3:] - sums[:, :3]


@dataclass(frozen=True, eq=False)
class Modes:
    """k displacement fields, whose weights `priors.Priors` gives by family."""

    strains: Array
    """(3, 3, j)."""
    loads: tuple[Forces, ...]
    families: tuple[str, ...] = ()
    """Of each of the k. A family's first mode is its plainest, and the one that has a mean."""

    @classmethod
    def of(cls, boundary: Array, landmarks: Array) -> Modes:
        """For a gland with these boundary points. Tissue also gives a little at landmarks."""
        wall, loads = _rectal_wall(boundary)
        forward, upward = (loads[:, None] * np.array([a]).T for a in ((0, -1, 0), (0, 0, 1)))
        around = boundary[one_per_cell(boundary, 0.3)]
        around = around[farthest_first(around, _SOURCES)]
        forces = [
            Forces(wall, np.concatenate([forward, upward[..., :3]], 2), _PROBE_SPREAD, _COUPLING),
            # Blood and fluid leave a dent, so part of the push makes nothing bulge.
            Forces(wall, forward, _PROBE_SPREAD, 0.0),
            Forces(around, _each_axis(around), _SPREAD, _COUPLING),
        ]
        counts = {"swelling": 1, "flattening": 1, "strain": 6}
        counts |= {"push": 9, "drag": 3, "dent": 9, "elsewhere": around.size}
        if len(landmarks):
            inner = landmarks[one_per_cell(landmarks, 0.4)]
            forces.append(Forces(inner, _each_axis(inner), _PROBE_SPREAD, _COUPLING))
            counts["landmarks"] = inner.size
        families = tuple(name for name, count in counts.items() for _ in range(count))
        return cls(_strains(), tuple(forces), families)

    def __call__(self, points: Array) -> Array:
        """(n, 3, k): each mode's displacement at (n, 3) points."""
        points = points.astype(np.float32)
        strained = np.tensordot(points, self.strains.astype(np.float32), (1, 1))
        return np.concatenate([strained, *(load(points) for load in self.loads)], 2)

    def combined(self, weights: Array, points: Array) -> Array:
        """(n, 3): the same as `self(points) @ weights`, many times faster."""
        sizes = [self.strains.shape[2], *(load.forces.shape[2] for load in self.loads)]
        first, *others = np.split(weights[:, None], np.cumsum(sizes)[:-1])
        loads = (replace(a, forces=a.forces @ b) for a, b in zip(self.loads, others, strict=True))
        return Modes(self.strains @ first, tuple(loads))(points).sum(2)


def _strains() -> Array:
    axes = np.eye(3)
    shears = [np.outer(axes[i - 1], axes[i]) for i in range(3)]
    return np.dstack(
        [
            axes,
            np.diag([0.5, -1, 0.5]),
            *(np.diag(axis) for axis in axes),
            *((shear + shear.T) / 2 for shear in shears),
        ]
    )


def _rectal_wall(boundary: Array) -> tuple[Array, Array]:
    """(m, 3) places on a strip of the gland's back, and (m, 9) smooth patterns of force on them."""
    across, along = np.reshape(
        np.meshgrid(np.linspace(-1.6, 1.6, 5), np.linspace(-1, 1, 5)), (2, -1)
    )
    width, _, length = boundary.max(0)
    strip = np.column_stack([0.9 * _PROBE_WIDTH * width * across, 0.75 * length * along])
    back = boundary[boundary[:, 1] > 0]
    squares = squared_distances(strip, back[:, ::2])
    nearness = np.exp(-(squares - squares.min(1, keepdims=True)) / (2 * 0.15**2))
    places = np.insert(strip, 1, nearness @ back[:, 1] / nearness.sum(1), 1)
    bell, uneven = np.exp(-(across**2) / 2), _UNEVENNESS
    patterns = [
        bell * sideways * lengthways / bell.sum()
        for sideways in (1, uneven * across, uneven * (across**2 - 0.8))
        for lengthways in (1, 1.5 * uneven * along, 1.5 * uneven * (2 * along**2 - 1))
    ]
    return places, np.column_stack(patterns)


def _each_axis(places: Array) -> Array:
    return np.eye(3 * len(places)).reshape(len(places), 3, -1)


def _with_ones(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points), points.dtype)])
