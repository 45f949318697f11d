"""What the profiles say of the boundary, as a target for an m-rep's fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.appearance.boosting import logistic
from glandfit.geometry import Array
from glandfit.medial.targets import Edges, Target
from glandfit.profiles.features import PLACES, Spokes

_BIAS = 0.15
"""Log odds that make up for the volume that smoothing takes from a convex body."""


@dataclass(frozen=True, eq=False)
class ProfileTarget(Target):
    """The place on each spoke where the organ most likely ends, and how sharply it does.

    Attributes:
        points: (n, 3), one for each node of the boundary.
        spreads: (n,): how far off each may be along its spoke, in millimetres.
        centre: The middle of the figure that the profiles were read on.
        size: Its radius in millimetres.
    """

    points: Array
    spreads: Array
    centre: Array
    size: float

    @classmethod
    def of(cls, spokes: Spokes, odds: Array) -> ProfileTarget:
        """From the (places, spokes) log odds that each place is inside the organ."""
        inside = logistic(odds + _BIAS)
        offsets = spokes.step_mm * (inside.sum(0) + PLACES[0] - 0.5)
        spreads = spokes.step_mm / 2 * (inside * (1 - inside)).sum(0)
        points = spokes.ends + offsets[:, None] * spokes.directions
        return cls(points, spreads, spokes.centre, spokes.radius)

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        """Each node is drawn to the nearest point, the harder the surer that point is."""
        points = self.points - self.centre
        nearest = (np.square(points).sum(1) - 2 * (boundary - self.centre) @ points.T).argmin(1)
        heights = (normals * self.points[nearest]).sum(1)
        variances = 0.7 * width**2 + self.spreads[nearest] ** 2
        squares = np.square(heights - (normals * boundary).sum(1)) / variances
        weights = areas / (2 * variances * (1 + squares / 2))
        match = float(areas @ np.exp(-squares / 2))
        return Edges(np.arange(len(boundary)), normals, heights, weights, match)
