"""The inside of an organ as weighted points, for its moments."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.vectors import dot, matrix_root

_DEPTHS, _SHARES = np.array([0.455848, 0.877485]), np.array([0.100786, 0.232547])
"""Gauss's rule for the integral of r² f(r) from 0 to 1."""


@dataclass(frozen=True, eq=False)
class Affine:
    """`point -> matrix @ point + offset`"""

    matrix: Array
    offset: Array

    def __call__(self, points: Array) -> Array:
        return points @ self.matrix.T + self.offset

    def inverse(self) -> Affine:
        """The map that undoes it."""
        back = np.linalg.inv(self.matrix)
        return Affine(back, -back @ self.offset)


@dataclass(frozen=True, eq=False)
class Solid:
    """A quadrature of an organ's inside.

    Attributes:
        points: (n, 3), in millimetres.
        weights: (n,): the cubic millimetres that each stands for.
    """

    points: Array
    weights: Array

    @classmethod
    def of(cls, figure: Figure) -> Solid:
        """The inside of a figure, as cones from its middle to each node of its boundary."""
        basis = basis_of(figure.lattice)
        nodes = basis.nodes(figure)
        middle = nodes.mean(0)
        cones = dot(basis.area_vectors(nodes), nodes - middle)
        points = middle + _DEPTHS[:, None, None] * (nodes - middle)
        return cls(points.reshape(-1, 3), np.outer(_SHARES, cones).ravel())

    @cached_property
    def centre(self) -> Array:
        """(3,): the centroid."""
        return self.weights @ self.points / self.weights.sum()

    @cached_property
    def covariance(self) -> Array:
        """(3, 3): the second moments about the centroid, in square millimetres."""
        offsets = self.points - self.centre
        return (offsets.T * self.weights) @ offsets / self.weights.sum()

    @cached_property
    def spread(self) -> Array:
        """(3, 3): the symmetric stretch that takes a ball to the ellipsoid with these moments."""
        return matrix_root(self.covariance)

    def onto(self, other: Solid, turn: Array) -> Affine:
        """The map that turns this solid by a rotation, and gives it another's moments."""
        matrix = other.spread @ turn @ np.linalg.inv(self.spread)
        return Affine(matrix, other.centre - matrix @ self.centre)
