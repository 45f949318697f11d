"""Points on the boundary as a target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Surface
from glandfit.medial.targets.protocol import Edges, Target
from glandfit.medial.vectors import dot, length, unit

MAX_POINTS = 2000
"""Of more boundary points than this, an even selection is used."""
_SPARSE = 3000
"""With this many points the atom stage is twice as cautious as with a mask."""


@dataclass(frozen=True, eq=False)
class PointTarget(Target):
    """Points on the boundary, such as two outlines or a dozen clicks, good to a millimetre."""

    points: Array
    centre: Array
    size: float

    @classmethod
    def of(cls, points: Array) -> PointTarget:
        if np.ndim(points) != 2 or np.shape(points)[1] != 3:
            raise InputError("Boundary points must be an array of n rows of x, y and z.")
        points = np.unique(np.asarray(points, float), axis=0)
        if len(points) < 4 or not np.isfinite(points).all():
            raise InputError("A shape needs at least four different boundary points, all finite.")
        points = points[:: -(-len(points) // MAX_POINTS)]
        spread = np.linalg.svd(points - points.mean(0), compute_uv=False)
        if spread[1] < 0.02 * spread[0]:
            raise InputError("The points lie on one line. Spread them around the boundary.")
        centre = (points.min(0) + points.max(0)) / 2
        return cls(points, centre, float(length(points - centre).mean()))

    @property
    def ellipsoid(self) -> Array:
        return 3 * np.cov(self.points.T, bias=True)

    @property
    def is_flat(self) -> bool:
        least, middle, _ = np.linalg.eigvalsh(self.ellipsoid)
        return bool(least < 0.04 * middle)

    def distances(self, surface: Surface) -> Array:
        """From each point to the plane of the triangle whose middle is nearest."""
        middles = surface.triangles.mean(1)
        nearest = self._nearest(middles)
        return np.abs(dot(self.points - middles[nearest], unit(surface.face_vectors[nearest])))

    def _nearest(self, others: Array) -> Array:
        others = others - self.centre
        return (dot(others, others) - 2 * (self.points - self.centre) @ others.T).argmin(1)

    @property
    def evidence(self) -> float:
        """Neighbours along an outline share their errors, so it levels off."""
        return 1000.0 * len(self.points) / (len(self.points) + 100)

    @property
    def caution(self) -> float:
        return 1 + _SPARSE / len(self.points)

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        """Each point draws its nearest node, less and less if it is further than `width`."""
        nearest = self._nearest(boundary)
        normals = normals[nearest]
        squares = (dot(normals, self.points - boundary[nearest]) / width) ** 2
        weights = 1 / (1 + squares / 2) / (2 * width**2 * len(self.points))
        match = float(np.exp(-squares / 2).mean())
        return Edges(nearest, normals, dot(normals, self.points), weights, match)
