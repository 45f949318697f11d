"""The whole ultrasound gland, from part of its boundary and the MR gland's shape.

The fit leaves contouring error alone, so the moved MR gland misses the ultrasound's points. Here
its radius is stretched, by a Gaussian process over the directions, until it passes through them.
Between a clinic's points the ultrasound's contour is more like its usual shape than like the MR's.
"""

import numpy as np

from glandfit.fusion.boundary import NO_SIDE
from glandfit.fusion.matching import Match
from glandfit.geometry import Array

_STRETCHES = ((0.05, 0.3), (0.08, 0.7), (0.1, 3.0))
"""Deviations of the logarithm of the radius, each with its reach in radians."""
_CLICK = 0.01
_USUAL_SHARE = 0.75


def completed(found: Match, vertices: Array) -> Array:
    """Where the (n, 3) vertices of the MR gland lie on the ultrasound's boundary."""
    problem, moved = found.problem, found(vertices)
    seen = found.state.counted & (problem.outline.flat == NO_SIDE)
    points = problem.outline.points[seen] * problem.source.radius_mm + found.us_middle
    middle = moved.mean(0)
    (rays, radii), (known, wanted) = (_polar(each - middle) for each in (moved, points))
    x, y, _ = rays.T
    # Wide, flat, and hollowed from behind by the probe.
    usual = 0.2 * x**2 - 0.3 * y**2 + 0.5 * x**2 * y - 0.12 * y
    logs = np.log(radii)
    logs += _USUAL_SHARE * found.clinical * (usual + logs.mean() - logs)
    cosines = rays @ known.T
    covariance = _covariance(known @ known.T) + _CLICK**2 * np.eye(len(known))
    weights = np.linalg.solve(covariance, np.log(wanted) - logs[cosines.argmax(0)])
    return middle + rays * np.exp(logs + _covariance(cosines) @ weights)[:, None]


def _polar(arms: Array) -> tuple[Array, Array]:
    radii = np.linalg.norm(arms, axis=1).clip(1e-3)
    return (arms / radii[:, None]).astype(np.float32), radii


def _covariance(cosines: Array) -> Array:
    return np.sum([size**2 * np.exp((cosines - 1) / reach**2) for size, reach in _STRETCHES], 0)
