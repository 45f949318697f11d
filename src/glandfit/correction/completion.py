"""The whole gland on ultrasound, from a few clicks on its boundary and the patient's MR gland.

Seen from its middle, the logarithm of the gland's radius is a Gaussian process over the directions,
whose mean is the MR gland's. How closely the two shapes agree is judged from the clicks themselves.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Surface

_MOST_POINTS = 300
_CLICK = 0.01
"""A click's own error, as a share of the radius."""


class _Prior(NamedTuple):
    """How the ultrasound gland differs from the MR gland, in logarithms of the radius.

    Attributes:
        likeness: The share of the MR gland's departure from a ball that is kept.
        flattening: How much wider and shallower the probe makes the gland, on average.
        dent: How far it presses into the back, on average.
        spread: The deviations of these two, of the length and of the pitch, against the usual.
        local: The deviation of what is left.
        reach: How far that carries, in radians.
    """

    likeness: float
    flattening: float
    dent: float
    spread: float
    local: float
    reach: float


_CLOSE = _Prior(1.0, 0.0, 0.0, 0.6, 0.025, 0.6)
_CLINICAL = _Prior(0.5, 0.09, 0.2, 1.0, 0.11, 0.33)
"""For contours that were drawn apart. Chosen on DeepReg's demonstration data."""
_SIZE, _MIRRORED = 0.045, 0.3
"""The deviation of the overall size, and the share of the local part that both sides have alike."""


def complete(gland: Surface, points: Array) -> Surface:
    """Complete a gland on ultrasound from a few points, with the same patient's MR gland.

    Args:
        gland: The closed surface of the MR gland, in patient axes.
        points: (n, 3) points spread over the boundary on ultrasound, in millimetres along the same
            axes, from any origin. Four at least; eight are usual.

    Returns:
        A surface through the points, with the faces of `gland`.

    Raises:
        InputError: There are fewer than four points.

    Example:
        >>> grid = glandfit.Grid.around((0, 0, 0), 31, 2.0)
        >>> depth = glandfit.Volume(20 - np.linalg.norm(grid.points(), axis=-1), grid)
        >>> ball = Surface.from_level(depth, 0)
        >>> clicks = 100 + 20 * np.concatenate([np.eye(3), -np.eye(3)])
        >>> round(complete(ball, clicks).volume_ml / ball.volume_ml, 1)
        1.0
    """
    if len(points) < 4:
        raise InputError("A gland needs at least four points, spread over its boundary.")
    points = np.asarray(points, float)[:: -(-len(points) // _MOST_POINTS)]
    areas = np.linalg.norm(gland.face_vectors, axis=1)
    rays, radii = _polar(gland.vertices - areas @ gland.triangles.mean(1) / areas.sum())
    close, clinical = (_Fit.of(rays, radii, points, each).evidence for each in (_CLOSE, _CLINICAL))
    share = 0.5 + 0.5 * np.tanh((clinical - close + np.log(3)) / 2)
    prior = _Prior(*(np.array(_CLOSE) + share * np.subtract(_CLINICAL, _CLOSE)).tolist())
    return Surface(_Fit.of(rays, radii, points, prior).vertices(rays), gland.faces).outward()


@dataclass(frozen=True, eq=False)
class _Fit:
    """The process under one prior, given the clicks. `evidence` is their log-likelihood."""

    prior: _Prior
    mean: Array
    centre: Array
    known: Array
    weights: Array
    evidence: float

    @classmethod
    def of(cls, rays: Array, radii: Array, points: Array, prior: _Prior) -> _Fit:
        _, flat, dent, _, _ = _modes(rays).T
        mean = radii.mean() + prior.likeness * (radii - radii.mean())
        mean += prior.flattening * flat - prior.dent * (dent - dent.mean())
        centre = (points.min(0) + points.max(0)) / 2
        for moving in (True,) * 6 + (False,):
            known, wanted = _polar(points - centre)
            around = np.exp(np.maximum((known @ rays.T - 1) / 0.002, -60))
            residuals = wanted - around @ mean / around.sum(1)
            covariance = _covariance(known, known, prior) + _CLICK**2 * np.eye(len(known))
            if moving:
                # To first order, a shift of the middle adds the cosine of the angle from it.
                covariance_with_shift = covariance + known @ known.T
                shift = np.linalg.solve(covariance_with_shift, residuals) @ known
                centre = centre + 0.8 * np.exp(radii.mean()) * shift.clip(-0.3, 0.3)
        weights = np.linalg.solve(covariance, residuals)
        volume = np.linalg.slogdet(covariance + known @ known.T)[1]
        return cls(prior, mean, centre, known, weights, -0.5 * (residuals @ weights + volume))

    def vertices(self, rays: Array) -> Array:
        radii = self.mean + _covariance(rays, self.known, self.prior) @ self.weights
        return np.asarray(self.centre + rays * np.exp(radii)[:, None])


def _polar(arms: Array) -> tuple[Array, Array]:
    """Unit vectors, and the logarithms of the lengths."""
    lengths = np.linalg.norm(arms, axis=1).clip(1e-3)
    return arms / lengths[:, None], np.log(lengths)


def _modes(rays: Array) -> Array:
    """(n, 5): size, flattening, the probe's dent, length and pitch, in each direction."""
    x, y, z = rays.T
    dent = np.exp(-4 * x * x) * np.maximum(y, 0) ** 2
    return np.stack([np.ones_like(x), x * x - y * y, dent, 1.5 * z * z - 0.5, 2 * y * z], 1)


def _covariance(first: Array, second: Array, prior: _Prior) -> Array:
    deviations = np.array([_SIZE, *(prior.spread * np.array([0.025, 0.16, 0.05, 0.05]))])
    same, mirrored = (
        np.exp((each @ second.T - 1) / prior.reach**2) for each in (first, first * (-1, 1, 1))
    )
    local = prior.local**2 * (same + _MIRRORED * (mirrored - same))
    return np.asarray(_modes(first) * deviations**2 @ _modes(second).T + local)
