"""The m-rep's rival: a point distribution model whose correspondence is optimised over the cohort.

A template mesh is first drawn onto each target's boundary. The points then slide along their
boundaries to lower the entropy of the aligned shapes, `log det(covariance + ε)`, as ε falls. That
is the entropy form of the description length, which ShapeWorks also minimises. The mean slide is
held at zero, so the points cannot lower it by gathering where the shapes agree.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import basis_of
from glandfit.medial.figure import generic
from glandfit.medial.lattice import Lattice
from glandfit.medial.targets import MaskTarget
from glandfit.medial.vectors import dot, matrix_root, unit
from glandfit.statistics.pca import PrincipalComponents, principal_components
from glandfit.statistics.procrustes import generalised_procrustes, procrustes

MESH = Lattice()
"""The points are joined as the nodes of this lattice's boundary are, 674 of them."""
_ROUNDS = 2
_SCHEDULE = ((0.3, 6), (0.25, 5), (0.2, 4), (0.14, 3), (0.14, 2))
"""The kernel's width in sizes, and p, where the moves are smoothed 2^(p - 1) times."""
_NOISES = np.geomspace(0.04, 0.005, 30)
"""For each step, √ε: the root mean square move of the points, in sizes, that counts as noise."""
_MOMENTUM = 0.7
_SLIDE_POWER = 5
_EVENNESS = 1.0
"""How strongly each step spaces a shape's points as the mean's are, which keeps folds out."""


def wrapped_points(targets: Sequence[MaskTarget]) -> Array:
    """(cases, points, 3) in patient space: a template on each boundary, which is their own mean."""
    template = unit(basis_of(MESH).nodes(generic(MESH, (1.01, 1.01, 1))))
    for _ in range(_ROUNDS):
        points = np.stack([wrapped(target, template) for target in targets])
        template = generalised_procrustes(points).mean(0)
    return points


def corresponding_points(targets: Sequence[MaskTarget]) -> Array:
    """(cases, points, 3) in patient space: the places on each boundary with the least entropy."""

    def unexplained(aligned: Array, noise: float) -> Array:
        # The entropy's gradient, scaled so that each row is what the other cases cannot predict.
        centred, identity = aligned - aligned.mean(0), np.eye(len(aligned))
        centring = identity - 1 / len(aligned)
        ridge = (len(aligned) - 1) * noise * identity
        inverse = centring @ np.linalg.inv(centred @ centred.T + ridge) @ centring
        residuals = inverse @ centred / inverse.diagonal()[:, None]
        return residuals - residuals.mean(0)

    points = wrapped_points(targets)
    return _slid(points, targets, generalised_procrustes(points).mean(0), unexplained)


def matched_points(targets: Sequence[MaskTarget], model: PrincipalComponents) -> Array:
    """(cases, points, 3): the places on new targets that a model, held fixed, finds likeliest."""

    def unexplained(aligned: Array, noise: float) -> Array:
        kept = model.variances / (model.variances + noise)
        return aligned - model.samples(model.scores(aligned) * kept)

    mean = model.mean.reshape(-1, 3)
    return _slid(np.stack([wrapped(each, mean) for each in targets]), targets, mean, unexplained)


def point_components(points: Array) -> PrincipalComponents:
    """The principal components of (cases, points, 3) shapes, without their poses and sizes."""
    return principal_components(generalised_procrustes(points).reshape(len(points), -1))


def entropy(model: PrincipalComponents) -> float:
    """What `corresponding_points` minimises at its last ε, in nats above that of noise alone."""
    noise = _NOISES[-1] ** 2 * (model.mean**2).sum()
    return float(np.log1p(model.variances / noise).sum() / 2)


def wrapped(target: MaskTarget, template: Array) -> Array:
    """A template, stretched to a target's moments and drawn onto its edges ever less stiffly."""
    areas = basis_of(MESH).normals(template)[1]
    centred = template - areas @ template
    stretch = matrix_root(target.ellipsoid) @ np.linalg.inv(
        matrix_root(3 * (areas * centred.T) @ centred)
    )
    points = centred @ stretch.T + target.centre
    for width, power in _SCHEDULE:
        for _ in range(3):
            points = _drawn(points, target, width, power)
    return points


def _slid(
    points: Array,
    targets: Sequence[MaskTarget],
    mean: Array,
    unexplained: Callable[[Array, float], Array],
) -> Array:
    """Slide against `unexplained(aligned shapes, ε)`, returning to the boundary each step."""
    points, slides = points.copy(), np.zeros_like(points)
    for noise in _NOISES:
        poses = [procrustes(each, mean) for each in points]
        aligned = np.stack([pose(each).ravel() for pose, each in zip(poses, points, strict=True)])
        residuals = unexplained(aligned, noise**2 * (mean**2).sum()).reshape(points.shape)
        for index, (target, pose) in enumerate(zip(targets, poses, strict=True)):
            normals = basis_of(MESH).normals(points[index])[0]
            pull = _along(residuals[index] @ pose.rotation / pose.scale, normals)
            slide = _MOMENTUM * slides[index] - _smoothing(_SLIDE_POWER) @ pull
            slides[index] = _along(slide, normals)
            departure = points[index] - pose.inverse()(mean)
            evening = _EVENNESS * _along(_smoothing(2) @ departure - departure, normals)
            points[index] = _drawn(points[index] + slides[index] + evening, target, *_SCHEDULE[-1])
    return points


def _along(vectors: Array, normals: Array) -> Array:
    return vectors - dot(vectors, normals)[:, None] * normals


def _drawn(points: Array, target: MaskTarget, width: float, power: int) -> Array:
    """One smoothed step along the normals, toward the target's edges."""
    normals, areas = basis_of(MESH).normals(points)
    edges = target.edges(points, normals, areas, width * target.size)
    trust = edges.weights / areas
    moves = (trust * (edges.heights - dot(normals, points)))[:, None] * normals
    spread = _smoothing(power) @ np.column_stack([moves, trust + 0.02 * trust.mean()])
    return points + spread[:, :3] / (spread[:, 3:] + 1e-12)


@cache
def _smoothing(power: int) -> Array:
    if power == 1:
        return basis_of(MESH).mesh.limit().dense()
    return _smoothing(power - 1) @ _smoothing(power - 1)
