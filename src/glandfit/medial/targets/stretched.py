"""A target as it would be after an affine map."""

from __future__ import annotations

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.solid import Affine
from glandfit.medial.targets.protocol import Edges, Target
from glandfit.medial.vectors import length, unit


class StretchedTarget(Target):
    """A target seen from another space, with nothing resampled.

    Args:
        target: The target.
        placing: The map from the other space to the target's.
    """

    def __init__(self, target: Target, placing: Affine) -> None:
        self._target, self._placing, self._back = target, placing, placing.inverse()
        self._scale = float(np.cbrt(np.linalg.det(placing.matrix)))
        self.centre, self.size = self._back(target.centre), target.size / self._scale

    def thinned(self, stride: int) -> Target:
        return StretchedTarget(self._target.thinned(stride), self._placing)

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        placed = self._placing(boundary), unit(normals @ self._back.matrix)
        found = self._target.edges(*placed, areas, width * self._scale)
        across = found.normals @ self._placing.matrix
        heights = (found.heights - found.normals @ self._placing.offset) / length(across)
        weights = found.weights * self._scale**2
        return Edges(found.nodes, unit(across), heights, weights, found.match)
