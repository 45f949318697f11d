"""A target that holds an earlier boundary still, wherever new points say nothing."""

from __future__ import annotations

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.targets.protocol import Edges, Target
from glandfit.medial.vectors import distances, dot

_FREE, _HELD = 0.7, 1.1
"""The hold sets in between these distances from the nearest point, in the organ's radii."""
_STRENGTH = 20.0


class HeldTarget(Target):
    """Pins each node of a boundary to its place, if that lies far from all of some points.

    Args:
        nodes: (n, 3): the boundary.
        points: (m, 3): near these it is free.
        size: The organ's radius, in millimetres.
    """

    def __init__(self, nodes: Array, points: Array, size: float) -> None:
        self.centre, self.size = nodes.mean(0), size
        holds = np.interp(distances(nodes, points).min(1) / size, (_FREE, _HELD), (0, 1)) ** 2
        self._held = np.flatnonzero(holds)[::3]
        self._places, self._holds = nodes[self._held], _STRENGTH * holds[self._held]

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        weights = self._holds * areas[self._held] / width**2
        planes = np.tile(np.eye(3), (len(self._held), 1))
        return Edges(self._held.repeat(3), planes, self._places.ravel(), weights.repeat(3), 1.0)

    @property
    def evidence(self) -> float:
        return 0.0

    @property
    def caution(self) -> float:
        return np.inf


def common_shift(nodes: Array, normals: Array, points: Array, size: float) -> Array:
    """(3,): how far points all round a boundary say that the whole has moved, or else zero."""
    if distances(nodes, points).min(1).max() > 1.25 * size:
        return np.zeros(3)
    shift, misses = np.zeros(3), []
    for _ in range(4):
        nearest = distances(points - shift, nodes).argmin(1)
        offsets = dot(normals[nearest], points - shift - nodes[nearest])
        misses.append(offsets @ offsets)
        shift = shift + np.linalg.lstsq(normals[nearest], offsets, rcond=0.2)[0]
    return shift if misses[-1] < 0.25 * misses[0] else np.zeros(3)
