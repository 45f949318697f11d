"""Several targets at once, such as an image and the points that a user clicked on it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.solid import Solid
from glandfit.medial.targets.protocol import Edges, Target


class SumTarget(Target):
    """The weighted sum of targets. The first says where a fit starts.

    Args:
        parts: The targets.
        weights: What each one's pull is multiplied by. By default 1.
    """

    def __init__(self, parts: Sequence[Target], weights: Sequence[float] | None = None) -> None:
        self.parts = tuple(parts)
        self.weights = np.ones(len(parts)) if weights is None else np.array(weights, float)
        self.centre, self.size = parts[0].centre, parts[0].size

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        found = [part.edges(boundary, normals, areas, width) for part in self.parts]
        return Edges(
            np.concatenate([each.nodes for each in found]),
            np.concatenate([each.normals for each in found]),
            np.concatenate([each.heights for each in found]),
            np.concatenate([e.weights * w for e, w in zip(found, self.weights, strict=True)]),
            float(np.average([each.match for each in found], weights=self.weights)),
        )

    def thinned(self, stride: int) -> Target:
        return SumTarget([part.thinned(stride) for part in self.parts], self.weights.tolist())

    @property
    def evidence(self) -> float:
        return max(part.evidence for part in self.parts)

    @property
    def caution(self) -> float:
        return min(part.caution for part in self.parts)

    @property
    def axes(self) -> Array:
        return self.parts[0].axes

    @property
    def solid(self) -> Solid | None:
        return self.parts[0].solid

    @property
    def ellipsoid(self) -> Array:
        return self.parts[0].ellipsoid
