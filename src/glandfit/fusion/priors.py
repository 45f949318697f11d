"""How a gland moves between MR and ultrasound, and how its two contours differ, before any fit.

There are two sets of constants. `CLEAN` is for contours that agree to a millimetre, as a phantom's
do. `CLINICAL` is for contours that were drawn apart, on images that show different things: they
differ most at the apex and the base, and by habit as well as by chance.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glandfit.fusion.boundary import squared_distances
from glandfit.geometry import Array


class Normal(NamedTuple):
    """A normal distribution."""

    mean: float
    deviation: float


@dataclass(frozen=True)
class Priors:
    """The constants of a fit.

    Attributes:
        motion: `pitch` and `turn` in radians, and each family of `elasticity.Modes` in radii.
        contour: How far the ultrasound's contour lies outside the MR's where no tissue has moved,
            for each of the terms of `contour_terms`, in units of the contours' disagreement.
    """

    motion: Mapping[str, Normal]
    contour: Mapping[str, Normal]

    def toward(self, other: Priors, share: float) -> Priors:
        """The constants that lie this share of the way to another set's."""

        def mixed(own: Mapping[str, Normal], theirs: Mapping[str, Normal]) -> dict[str, Normal]:
            return {
                name: Normal(
                    *(a + share * (b - a) for a, b in zip(each, theirs[name], strict=True))
                )
                for name, each in own.items()
            }

        return Priors(mixed(self.motion, other.motion), mixed(self.contour, other.contour))


CLEAN = Priors(
    motion={
        "pitch": Normal(0, 0.2),
        "turn": Normal(0, 0.06),
        "swelling": Normal(0, 0.04),
        "flattening": Normal(0, 0.04),
        "strain": Normal(0, 0.02),
        "push": Normal(0, 0.3),
        "dent": Normal(0, 0.6),
        "drag": Normal(0, 0.08),
        "elsewhere": Normal(0, 0.022),
        "landmarks": Normal(0, 0.08),
    },
    contour={
        "grain": Normal(0, 0.59),
        "near": Normal(0, 0.74),
        "far": Normal(0, 0.32),
        "size": Normal(0, 0.0),
        "apex": Normal(0, 1.2),
        "base": Normal(0, 1.2),
        "front": Normal(0, 0.0),
        "back": Normal(0, 0.0),
    },
)
CLINICAL = Priors(
    motion={
        "pitch": Normal(-0.112, 0.089),
        "turn": Normal(0, 0.067),
        "swelling": Normal(0, 0.044),
        "flattening": Normal(0.015, 0.043),
        "strain": Normal(0, 0.019),
        "push": Normal(0, 0.41),
        "dent": Normal(0, 0.53),
        "drag": Normal(0, 0.077),
        "elsewhere": Normal(0, 0.023),
        "landmarks": Normal(0, 0.08),
    },
    contour={
        "grain": Normal(0, 1.94),
        "near": Normal(0, 0.83),
        "far": Normal(0, 0.28),
        "size": Normal(0.41, 0.46),
        "apex": Normal(0, 1.49),
        "base": Normal(-0.63, 1.07),
        "front": Normal(0, 0.54),
        "back": Normal(0, 0.55),
    },
)
"""As `python benchmarks/fusion.py outside` prints them."""

_REGIONS = {"apex": (0, 0, -1), "base": (0, 0, 1), "front": (0, -1, 0), "back": (0, 1, 0)}


def contour_terms(points: Array, radii: Array, slice_mm: float) -> dict[str, tuple[Array, Array]]:
    """The ways in which contours err: each one's size at each point, and its correlations.

    Args:
        points: (n, 3) on the boundary, in the MR gland's radii about its middle.
        radii: Half of the gland's width, height and length, in the same units.
        slice_mm: The thicker of the two contours' slices. Between thick ones, an end could be
            anywhere.

    Returns:
        For each term, an (n,) and an (n, n) array.
    """
    squares = squared_distances(points, points)
    # The floor keeps the Gaussians above the denormal numbers, which would slow every product.
    near, middling, far = (
        np.exp(np.maximum(squares / (-2 * reach**2), -20)) for reach in (0.2, 0.35, 0.55)
    )
    ones, rays = np.ones(len(points), np.float32), points / radii
    rays /= np.linalg.norm(rays, axis=1, keepdims=True).clip(1e-6)
    terms = {
        "grain": (ones, np.eye(len(points), dtype=np.float32)),
        "near": (ones, near),
        "far": (ones, far),
        "size": (ones, np.ones_like(far)),
    }
    for name, direction in _REGIONS.items():
        size = np.exp(5 * (rays @ np.array(direction, np.float32) - 1))
        thick = max(slice_mm / 3, 1.0) if name in ("apex", "base") else 1.0
        terms[name] = (np.float32(thick) * size, middling)
    return terms
