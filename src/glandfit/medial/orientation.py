"""Which way an organ is turned, from its shape alone.

An organ's principal axes will not do: a prostate is nearly round, so they swap between cases and
swing under a slight shear. So the organ is stretched to round moments, and what is left of its
shape is written as spherical harmonics, which no stretch or shear changes. Its turn is the one
that brings them nearest to a cohort's, with each weighed by how little it varies in that cohort.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.solid import Solid
from glandfit.medial.vectors import length, rotation_matrices, rotation_vectors

_TERMS = [(degree, order) for degree in range(2, 7) for order in range(-degree, degree + 1)]
_DEGREES, _ORDERS = np.array(_TERMS).T
_USUAL = np.array([0.039, 0.020, 0.013, 0.008, 0.007])[_DEGREES - 2] ** 2
"""Each harmonic's variance among prostates, for where there is no cohort to tell."""
_USUAL_CASES = 10
"""A cohort's own variances are mixed with those, as if they came of this many more cases."""
_WARP = np.array([0.060, 0.011, 0.004, 0.003, 0.003])[_DEGREES - 2] ** 2
"""What a stretch, a shear and a slight bend add, which should turn an organ but little."""
_TEMPERATURE = 3.0
"""Widens the likelihood, since an organ's harmonics are not independent."""
_FEATURES, _MOST_GAIN = 18.0, 30.0
"""Degree 2 gains weight where the others, in units of `_USUAL`, have less energy than this."""
_ANGLES = np.radians(np.linspace(-56, 56, 15))
_WINDOW = np.radians(28)
"""The turns that are weighed about each axis, and the deviation of the window over them."""
_FURTHEST, _WALL = np.radians(65), 50.0
"""No organ lies further than this from its first guess, so such turns are all but ruled out."""
_MOST_CASES = 200


@dataclass(frozen=True, eq=False)
class Template:
    """The harmonics of a kind of organ, in the frame of its model.

    Attributes:
        mean: (45,): the coefficients of degrees 2 to 6.
        weights: (45,): how much a squared difference in each counts.
    """

    mean: Array
    weights: Array

    @classmethod
    def like(cls, solid: Solid) -> Template:
        """The template of a single shape, as it lies."""
        return cls(harmonics(solid), 1 / (_USUAL + _WARP))

    @classmethod
    def of(cls, solids: Sequence[Solid], axes: Sequence[Array]) -> Template:
        """Turn a cohort's shapes toward their mean, and learn how each harmonic varies about it.

        Args:
            solids: The shapes.
            axes: Each one's first guess, a (3, 3) rotation. The template's frame is their median.
        """
        pairs = list(zip(solids, axes, strict=True))[:: -(-len(solids) // _MOST_CASES)]
        shapes = [_turned(harmonics(solid), guess) for solid, guess in pairs]
        template = cls._fitted(np.stack(shapes))
        for _ in range(2):
            turns = np.stack([template._likeliest(shape, 0.01) for shape in shapes])
            turns = turns @ rotation_matrices(-np.median(rotation_vectors(turns), 0))
            template = cls._fitted(np.stack(list(map(_turned, shapes, turns))))
        return template

    @classmethod
    def _fitted(cls, shapes: Array) -> Template:
        scatter = len(shapes) * shapes.var(0) + _USUAL_CASES * _USUAL
        return cls(shapes.mean(0), 1 / (scatter / (len(shapes) + _USUAL_CASES) + _WARP))

    def turn(self, solid: Solid, axes: Array) -> Array:
        """The (3, 3) rotation from the model's frame to a shape's, searched for from `axes`."""
        return axes @ self._likeliest(_turned(harmonics(solid), axes), 1e-3)

    def _likeliest(self, shape: Array, tolerance: float) -> Array:
        """The turn that is the mean of those around it, each weighed by its likelihood.

        The single best turn would jump by tens of degrees between two shapes that are nearly the
        same. The window moves with the estimate, so the result owes nothing to the start.
        """
        tables, turns, vectors, window = _neighbourhood()
        mean = self.mean.astype(np.float32)
        # Where there are few finer features, the ellipsoid has to settle the turn after all.
        finer = _DEGREES > 2
        features = np.sqrt((shape**2 / _USUAL)[finer].sum() * (mean**2 / _USUAL)[finer].sum())
        gain = np.clip((_FEATURES / (features + 1e-9)) ** 4, 1, _MOST_GAIN)
        weights, turn = (self.weights * np.where(finer, 1, gain)).astype(np.float32), np.eye(3)
        for _ in range(25):
            around = _turned(shape, turn).astype(np.float32)
            for table in tables:
                around = around.reshape(-1, len(_TERMS)) @ table
            misfits = (around.reshape(-1, len(_TERMS)) - mean) ** 2 @ weights
            traces = turns @ turn.T.ravel()
            wall = _WALL * np.maximum(1 + 2 * np.cos(_FURTHEST) - traces, 0) ** 2
            shares = window * np.exp((misfits.min() - misfits) / (2 * _TEMPERATURE) - wall) + 1e-30
            shares /= shares.sum()
            shift = shares @ vectors
            scatter = (vectors.T * shares) @ vectors - np.outer(shift, shift)
            # The window holds the mean back by this share, so the step is that much longer.
            held, ways = np.linalg.eigh(scatter / _WINDOW**2)
            step = ways @ (shift @ ways / np.maximum(1 - held, 0.5))
            turn = turn @ rotation_matrices(step)
            if length(step) < tolerance:
                break
        return turn


def harmonics(solid: Solid) -> Array:
    """(45,): the logarithm of a solid's ellipsoid, and how it departs from that ellipsoid."""
    values, vectors = np.linalg.eigh(solid.spread)
    whitened = (solid.points - solid.centre) @ (vectors / values) @ vectors.T
    radii = length(whitened)
    weights = solid.weights * radii
    found = weights @ _basis(whitened / radii[:, None]) / weights.sum()
    directions, analysis = _sphere()
    ellipsoid = analysis @ ((directions @ vectors) ** 2 @ (np.log(values) - np.log(values).mean()))
    return np.where(_DEGREES == 2, ellipsoid / 3, found)


def _turned(shape: Array, turn: Array) -> Array:
    """The harmonics of a shape as seen along the columns of a rotation."""
    directions, analysis = _sphere()
    return analysis @ (_basis(directions @ turn.T) @ shape)


def _basis(directions: Array) -> Array:
    """(n, 45): the real orthonormal spherical harmonics at unit vectors."""
    around = np.vander(directions[:, 0] + 1j * directions[:, 1], 7, increasing=True)
    waves = np.hstack([around.imag[:, :0:-1], around.real])
    return (np.vander(directions[:, 2], 7, increasing=True) @ _legendre()) * waves[:, _ORDERS + 6]


@cache
def _legendre() -> Array:
    """(7, 45): each harmonic's polynomial in z, a derivative of Legendre's."""
    table = np.zeros((7, len(_TERMS)))
    for column, (degree, order) in enumerate(_TERMS):
        order = abs(order)
        norm = (2 * degree + 1) / (4 * math.pi) / math.perm(degree + order, 2 * order)
        for k in range((degree - order) // 2 + 1):
            power = degree - 2 * k
            term = (-1) ** k * math.comb(degree, k) * math.comb(2 * degree - 2 * k, degree)
            table[power - order, column] = term * math.perm(power, order) / 2**degree
        table[:, column] *= math.sqrt(norm * (2 if order else 1))
    return table


@cache
def _sphere() -> tuple[Array, Array]:
    """Evenly spread directions, and the matrix from values along them to harmonics."""
    index = np.arange(72) + 0.5
    z, angles = 1 - 2 * index / len(index), index * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - z**2)
    directions = np.column_stack([ring * np.cos(angles), ring * np.sin(angles), z])
    return directions, np.linalg.pinv(_basis(directions))


@cache
def _neighbourhood() -> tuple[list[Array], Array, Array, Array]:
    """Each axis's table that turns harmonics, and all the turns: matrices, vectors and window."""
    x, y, z = turns = rotation_matrices(np.eye(3)[:, None] * _ANGLES[:, None])
    directions, analysis = _sphere()
    bases = _basis((directions @ turns.swapaxes(-1, -2)).reshape(-1, 3))
    matrices = analysis @ bases.reshape(3, len(_ANGLES), len(directions), -1)
    tables = [each.reshape(-1, len(_TERMS)).T.astype(np.float32) for each in matrices]
    lattice = (x[:, None, None] @ y[:, None] @ z).reshape(-1, 3, 3)
    vectors = rotation_vectors(lattice)
    return tables, lattice.reshape(-1, 9), vectors, np.exp(-0.5 * (length(vectors) / _WINDOW) ** 2)
