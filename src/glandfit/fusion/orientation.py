"""Which way the ultrasound's axes run, judged by the shape of its gland and by any landmarks.

A gland is nearly an ellipsoid, so one that is flipped still fits. But it is wider at the back and
at the base, the probe hollows it from behind, and it resembles the same gland on MR. From these,
each way of naming the axes gets a score, which is roughly the logarithm of its odds.

Shapes are compared as the logarithm of their radius in each direction, weighed by a covariance
that ignores size and place. That serves whole contours, cut ones and loose points alike.
"""

from __future__ import annotations

import itertools

import cv2
import numpy as np

from glandfit.errors import InputError
from glandfit.fusion.boundary import Boundary, one_per_cell
from glandfit.geometry import Array

CODES = [
    "".join(letters)
    for choices in itertools.permutations(("L", "PA", "SI"))
    for letters in itertools.product(*choices)
]
"""The 24 ways in which axes can run, if left and right are not told apart. The first is `LPS`."""

TRAITS = ((2, 0, 0), (0, 2, 0), (2, 1, 0), (0, 1, 2), (2, 0, 1), (0, 2, 1), (2, 2, 1), (2, 1, 1))
"""Powers of x, y and z. A gland with much of (2, 1, 0), for one, is wider at the back."""
WEIGHTS = np.array([1.37, 0.69, -0.41, 2.14, -0.01, 0.91, -0.09, 0.21, -0.64])
"""Of the likeness to the MR gland, and of each of the ultrasound gland's own `TRAITS`."""

_TOWARD = dict(zip("LPSRAI", np.concatenate([np.eye(3), -np.eye(3)]), strict=True))
_PITCHES = np.radians([-24, -16, -8, 0, 8, 16, 24])
_DEGREE = 7
_POWERS = np.array(
    [each for each in np.ndindex(*[_DEGREE + 1] * 3) if _DEGREE - 1 <= sum(each) <= _DEGREE]
)
"""On a sphere, these monomials span the harmonics up to that degree."""
_LANDMARK_MM = 4.0
"""Along each axis, how far a landmark lies from its partner with the glands' middles aligned."""


def axes_matrix(code: str) -> Array:
    """The (3, 3) matrix that turns coordinates whose axes run as `code` says into LPS.

    Raises:
        InputError: The code is not three letters for three different axes.

    Example:
        >>> axes_matrix("LAI") @ [1, 2, 3]
        array([ 1., -2., -3.])
    """
    letters = code.strip().upper()
    matrix = np.array([_TOWARD.get(letter, np.zeros(3)) for letter in letters]).T + 0.0
    if len(letters) != 3 or not np.linalg.det(matrix):
        raise InputError(
            f"{code!r} does not name three axes. Give the side of the patient toward which the "
            "ultrasound's x, y and z grow: L or R, P or A, S or I, as in --us-axes LAI."
        )
    return matrix


def axes_code(matrix: Array) -> str:
    """The inverse of `axes_matrix`."""
    return "".join(max(_TOWARD, key=lambda side: _TOWARD[side] @ column) for column in matrix.T)


MATRICES = np.array([axes_matrix(code) for code in CODES])


def shape_evidence(mr: Boundary, us: Boundary) -> Array:
    """(24, 9): for each of `CODES`, the terms of its score, which `WEIGHTS` add up."""
    rays, logs = _radii(us.points, 0.25, ~us.at_edge)
    cosines = rays @ rays.T
    covariance = 0.02**2 * np.eye(len(rays)) + 1 + 0.2**2 * cosines
    for deviation, reach in ((0.04, 0.25), (0.05, 0.6)):
        covariance += deviation**2 * np.exp((cosines - 1) / reach**2)
    precision = cv2.invert(covariance, flags=cv2.DECOMP_CHOLESKY)[1]

    # Renaming the axes only reorders a polynomial's coefficients, and changes their signs.
    x, y, z = np.moveaxis(_POWERS @ np.abs(MATRICES).astype(int).transpose(0, 2, 1), 2, 0)
    signs = (MATRICES.sum(1)[:, None] ** _POWERS).prod(2)
    gaps = logs - (_pitched_shapes(mr)[:, x, y, z] * signs) @ _monomials(rays, _POWERS).T
    misfits = ((gaps @ precision) * gaps).sum(2) + 0.02 * len(rays)
    odds = -10 * np.log(misfits) - (_PITCHES[:, None] / 0.17) ** 2 / 2
    likeness = np.logaddexp.reduce(odds) / 2 * np.sqrt(len(rays) / 270)
    traits = precision @ logs @ _monomials(rays @ MATRICES.transpose(0, 2, 1), np.array(TRAITS))
    return np.column_stack([likeness, traits / 20])


def landmark_scores(mr: Boundary, us: Boundary, landmarks: Array) -> Array:
    """(2, 24): what (2, n, 3) landmarks add to each score, and to that of its mirror image."""
    turned = (landmarks[1] - us.middle) @ MATRICES.transpose(0, 2, 1)
    gaps = np.stack([turned, turned * (-1, 1, 1)]) - (landmarks[0] - mr.middle)
    # Heavy tails, so that one misplaced landmark cannot outvote the others.
    return -4 * np.log1p((gaps**2).sum(3) / (5 * _LANDMARK_MM**2)).sum(2)


def rival(scores: Array, clinical: float) -> int | None:
    """The best of the other `CODES`, if `LPS` is not clearly enough ahead of them all.

    A flip is a common mistake, so it must be ruled out. An exchange of two axes is a rare one, and
    must be likelier than not. Contours that agree closely have the benefit of the doubt, or else
    no symmetric phantom would pass.
    """
    flips = (np.abs(MATRICES) == np.eye(3)).all((1, 2))
    leads = scores[0] - scores - np.where(flips, 1.7 * clinical - 1, -0.7)
    return int(leads[1:].argmin()) + 1 if leads[1:].min() < 0 else None


def _pitched_shapes(gland: Boundary) -> Array:
    """At each pitch, the logarithm of the radius as a polynomial, with its powers as indices."""
    rays, logs = _radii(gland.points, 0.15, ~gland.at_edge)
    shapes = np.zeros((len(_PITCHES), *[_DEGREE + 1] * 3))
    for shape, pitch in zip(shapes, _PITCHES, strict=True):
        basis = _monomials(rays @ cv2.Rodrigues(np.array([-pitch, 0, 0]))[0], _POWERS)
        normal = basis.T @ basis + 1e-6 * np.eye(len(_POWERS))
        shape[tuple(_POWERS.T)] = np.linalg.solve(normal, basis.T @ logs)
    return shapes


def _radii(points: Array, cell: float, known: Array) -> tuple[Array, Array]:
    """Directions from the middle that lie about `cell` apart, and the log of each one's radius."""
    even = one_per_cell(points, 0.05 * np.ptp(points, axis=0).mean())
    arms = points[even[known[even]]] - points[even].mean(0)
    radii = np.linalg.norm(arms, axis=1).clip(1e-3)
    some = one_per_cell(arms / radii[:, None], cell)
    logs = np.log(radii[some])
    return arms[some] / radii[some, None], logs - logs.mean()


def _monomials(points: Array, powers: Array) -> Array:
    """(..., k): for (..., 3) points and (k, 3) powers."""
    table = np.ones((powers.max() + 1, *points.T.shape))
    for power in range(powers.max()):
        table[power + 1] = table[power] * points.T
    x, y, z = powers.T
    return (table[x, 0] * table[y, 1] * table[z, 2]).T
