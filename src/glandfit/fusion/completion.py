"""The whole ultrasound gland, from part of its boundary and the MR gland's shape.

The fit leaves contouring error alone, so the moved MR gland misses the ultrasound's points. Here
its radius is stretched, by a Gaussian process over the directions, until it passes through them.
"""

import numpy as np

from glandfit.fusion.boundary import NO_SIDE
from glandfit.fusion.matching import Match
from glandfit.geometry import Array

_STRETCHES = ((0.05, 0.3), (0.08, 0.7), (0.1, 3.0))
"""Deviations of the logarithm of the radius, each with its reach in radians."""
_CLICK = 0.01


def completed(found: Match, vertices: Array) -> Array:
    """Where the (n, 3) vertices of the MR gland lie on the ultrasound's boundary."""
    problem, moved = found.problem, found(vertices)
    seen = found.state.counted & (problem.outline.flat == NO_SIDE)
    points = problem.outline.points[seen] * problem.source.radius_mm + found.us_middle
    middle = moved.mean(0)
    (rays, radii), (known, wanted) = (_polar(each - middle) for each in (moved, points))
    cosines = rays @ known.T
    nearest = cosines.argmax(0)
    covariance = _covariance(known @ known.T) + _CLICK**2 * np.eye(len(known))
    weights = np.linalg.solve(covariance, np.log(wanted / radii[nearest]))
    return middle + (moved - middle) * np.exp(_covariance(cosines) @ weights)[:, None]


def _polar(arms: Array) -> tuple[Array, Array]:
    radii = np.linalg.norm(arms, axis=1).clip(1e-3)
    return (arms / radii[:, None]).astype(np.float32), radii


def _covariance(cosines: Array) -> Array:
    return np.sum([size**2 * np.exp((cosines - 1) / reach**2) for size, reach in _STRETCHES], 0)
