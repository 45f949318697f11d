"""Operations on (..., 3) arrays of vectors, without the overhead of NumPy's general ones."""

import numpy as np

from glandfit.geometry import Array

_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def length(a: Array) -> Array:
    """Never quite zero, so that it can be divided by."""
    return np.sqrt(dot(a, a) + 1e-30)


def unit(a: Array) -> Array:
    return a / length(a)[..., None]


def cross(a: Array, b: Array) -> Array:
    return a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT]


def perpendicular(a: Array) -> Array:
    """Some unit vector at right angles to each of `a`."""
    return unit(cross(a, np.eye(3)[np.abs(a).argmin(-1)]))


def rotation_matrices(turns: Array) -> Array:
    """(..., 3) rotation vectors to (..., 3, 3) matrices, by Rodrigues' formula."""
    angle = length(turns)[..., None, None]
    skew = cross(np.eye(3), unit(turns)[..., None, :])
    return np.eye(3) + np.sin(angle) * skew + (1 - np.cos(angle)) * (skew @ skew)


def rotation_vectors(matrices: Array) -> Array:
    """The inverse of `rotation_matrices`, for turns of less than 180 degrees."""
    sine = (matrices[..., _LAST, _NEXT] - matrices[..., _NEXT, _LAST]) / 2
    cosine = (np.trace(matrices, axis1=-2, axis2=-1) - 1) / 2
    return unit(sine) * np.arctan2(length(sine), cosine)[..., None]


def matrix_root(matrix: Array) -> Array:
    """The symmetric square root of a covariance, kept from being flat."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 1e-4 * values[-1]))) @ vectors.T


def distances(a: Array, b: Array) -> Array:
    """(n, m): from each of (n, 3) points to each of (m, 3)."""
    a, b = a - b[0], b - b[0]
    return np.sqrt(np.maximum(dot(a, a)[:, None] + dot(b, b) - 2 * a @ b.T, 0))
