"""Compactness, generalisation, specificity and legality of a shape model, whatever its kind.

Shapes are compared by their Dice with the targets themselves, which favours neither kind.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from glandfit.geometry import Array, Grid, Surface
from glandfit.medial.bootstrap import Map
from glandfit.medial.boundary import basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.legality import legality_of
from glandfit.medial.model import ShapeModel, truncated_normal
from glandfit.medial.pointmodel import MESH
from glandfit.medial.subdivision import BoxMesh
from glandfit.medial.targets import MaskTarget
from glandfit.medial.vectors import cross, dot
from glandfit.statistics.pca import PrincipalComponents
from glandfit.statistics.procrustes import procrustes

MODE_COUNTS = (1, 2, 3, 5, 7, 10, 15, 20, 30)


@dataclass(frozen=True)
class Quality:
    """How good a model is when it is cut to its first modes.

    Attributes:
        modes: How many.
        compactness: Their share of the variance, in the model's own parameters.
        generalisation: The mean Dice of cases that the model never saw with their projections.
        specificity: The mean Dice of random shapes with the real one that is most like each.
        unfolded: The share of random shapes whose boundary has no crease.
        legal: The share whose spokes don't cross either. Points have no spokes.
        worst_generalisation: The Dice of the case that is projected worst.
    """

    modes: int
    compactness: float
    generalisation: float
    specificity: float
    unfolded: float
    legal: float | None
    worst_generalisation: float


class MedialStatistics:
    """An m-rep model as it is measured here. Its shapes are figures."""

    def __init__(self, model: ShapeModel) -> None:
        self.model, self.basis = model, basis_of(model.mean.lattice)
        self.mesh, self.shares = self.basis.mesh, model.shares

    def boundary(self, scores: Array) -> Array:
        """(nodes, 3): the shape at these standard deviations along the first modes."""
        return self.basis.nodes(self.model.figure(scores))

    def legal(self, scores: Array) -> bool | None:
        """Whether that shape's spokes don't cross."""
        return legality_of(self.model.figure(scores)).legal

    def analysed(self, figure: Figure) -> tuple[Array, Array]:
        """A shape's scores, and its own boundary."""
        return self.model.scores(figure), self.basis.nodes(figure)


class PointStatistics:
    """A point model with the methods of `MedialStatistics`. Its shapes are (nodes, 3) arrays."""

    def __init__(self, model: PrincipalComponents) -> None:
        self.model, self.mesh = model, basis_of(MESH).mesh
        self.shares = model.variances / model.total_variance
        self._deviations = np.sqrt(model.variances)

    def boundary(self, scores: Array) -> Array:
        return self.model.samples(scores * self._deviations[: len(scores)]).reshape(-1, 3)

    def legal(self, scores: Array) -> bool | None:
        return None

    def analysed(self, points: Array) -> tuple[Array, Array]:
        aligned = procrustes(points, self.model.mean.reshape(-1, 3))(points)
        return self.model.scores(aligned.ravel()) / self._deviations, points


Statistics = MedialStatistics | PointStatistics


@dataclass(frozen=True, eq=False)
class Described:
    """Some targets, each described as a shape of one model."""

    statistics: Statistics
    shapes: Sequence[Any]
    targets: Sequence[MaskTarget]


def qualities(
    whole: Described,
    folds: Sequence[Described],
    counts: Sequence[int],
    *,
    samples: int,
    seed: int,
    over: Map = map,
) -> list[Quality]:
    """Measure one kind of model.

    Args:
        whole: The model of the whole cohort, with its own cases.
        folds: The models of parts of it, each with the cases that it never saw.
        counts: The numbers of modes to measure it at.
        samples: How many random shapes to draw for each.
        seed: Of the draws.
        over: The map that shares out the work.
    """
    left_out = np.concatenate(list(over(partial(projected_dice, counts=counts), folds)))
    statistics = whole.statistics
    mean = statistics.boundary(np.zeros(0))
    size = np.sqrt(mean.var(0).sum())
    grid = Grid.covering(mean, size / 12, size / 2)
    poses = (procrustes(mean, statistics.analysed(shape)[1]) for shape in whole.shapes)
    real = np.stack(
        [
            target.image.sample(pose(grid.points())).ravel() > 127.5
            for pose, target in zip(poses, whole.targets, strict=True)
        ]
    )
    draws = [truncated_normal((samples, count), seed) for count in counts]
    drawn = over(partial(_drawn, statistics, grid, real), draws)
    found = []
    for count, dice, (specificity, unfolded, legal) in zip(counts, left_out.T, drawn, strict=True):
        held, usual, worst = map(float, (statistics.shares[:count].sum(), dice.mean(), dice.min()))
        found.append(Quality(count, held, usual, specificity, unfolded, legal, worst))
    return found


def projected_dice(described: Described, counts: Sequence[int]) -> Array:
    """(cases, counts): the Dice of each target with its projection onto so many modes."""
    statistics, rows = described.statistics, []
    for shape, target in zip(described.shapes, described.targets, strict=True):
        (scores, own), grid = statistics.analysed(shape), target.image.grid
        seen = target.view.contains(grid.points())
        projections = (statistics.boundary(scores[:count]) for count in counts)
        posed = (procrustes(each, own)(each) for each in projections)
        filled = np.stack([_filled(each, statistics.mesh, grid) & seen.ravel() for each in posed])
        rows.append(_overlaps(filled, ((target.image.array > 127) & seen).reshape(1, -1))[:, 0])
    return np.reshape(rows, (-1, len(counts)))


def is_creased(points: Array, mesh: BoxMesh) -> bool:
    """Whether some corner of a cell faces against the cells around it."""
    corners = points[mesh.quads]
    facing = cross(np.roll(corners, -1, 1) - corners, np.roll(corners, 1, 1) - corners)
    around = np.zeros_like(points)
    np.add.at(around, mesh.quads, facing.sum(1, keepdims=True))
    return bool((dot(facing, around[mesh.quads]) <= 0).any())


def _drawn(
    statistics: Statistics, grid: Grid, real: Array, scores: Array
) -> tuple[float, float, float | None]:
    boundaries = [statistics.boundary(each) for each in scores]
    filled = np.stack([_filled(each, statistics.mesh, grid) for each in boundaries])
    legal = [statistics.legal(each) for each in scores]
    return (
        float(_overlaps(filled, real).max(1).mean()),
        1 - sum(is_creased(each, statistics.mesh) for each in boundaries) / len(scores),
        None if legal[0] is None else legal.count(True) / len(scores),
    )


def _filled(points: Array, mesh: BoxMesh, grid: Grid) -> Array:
    return Surface(points, mesh.triangles).rasterised(grid).array.ravel()


def _overlaps(first: Array, second: Array) -> Array:
    """(n, m): the Dice of each of n flat masks with each of m."""
    shared = first.astype(np.float32) @ second.T.astype(np.float32)
    return 2 * shared / np.maximum(first.sum(1)[:, None] + second.sum(1), 1)
