"""Keeping the figures of neighbouring organs from passing through each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.legality import Barrier
from glandfit.medial.objective import gauss_newton
from glandfit.medial.search import Search
from glandfit.medial.settings import YIELDING, Settings
from glandfit.medial.targets import Edges, Target
from glandfit.medial.vectors import distances, dot, unit
from glandfit.statistics.procrustes import Similarity

_CLEARANCE = 0.025
"""The gap that is opened between two organs, in girths of the thinner."""
_ROUNDS = 4
_STAYING = 0.06
"""How firmly the rest of a boundary stays, against the part that is pushed."""


def overlapping(figures: Mapping[str, Figure]) -> bool:
    """Whether any figure's boundary enters another.

    Example:
        >>> gland = glandfit.load_shape_model().mean
        >>> overlapping({"one": gland, "the same": gland.moved(Similarity(1.1, np.eye(3), 0))})
        True
    """
    bodies = map(_Body, figures.values())
    return any(one.enters(other) for one, other in permutations(bodies, 2))


def separated(figures: Mapping[str, Figure]) -> dict[str, Figure]:
    """Legal figures that don't overlap, as near as can be to some legal ones that may.

    Where two meet, each gives way by half, as soft organs do. What that doesn't mend is done by
    moving them apart.
    """
    bodies = {name: _Body(figure) for name, figure in figures.items()}
    for attempt in range(1000):
        pairs = [
            (a, b)
            for a, b in combinations(bodies, 2)
            if bodies[a].enters(bodies[b]) or bodies[b].enters(bodies[a])
        ]
        if not pairs:
            break
        for a, b in pairs:
            gap = _CLEARANCE * min(bodies[a].girth, bodies[b].girth)
            if attempt < _ROUNDS:
                gap *= 1 + attempt
                bodies[a] = bodies[a].yielding(bodies[b], gap, 0.5)
                bodies[b] = bodies[b].yielding(bodies[a], gap, 1.0)
            else:
                step = (attempt - _ROUNDS + 1) * gap * bodies[a].way_from(bodies[b])
                bodies[a], bodies[b] = bodies[a].shifted(step), bodies[b].shifted(-step)
    return {name: body.figure for name, body in bodies.items()}


@dataclass(frozen=True, eq=False)
class _Body:
    figure: Figure

    @cached_property
    def nodes(self) -> Array:
        return basis_of(self.figure.lattice).nodes(self.figure)

    @cached_property
    def normals(self) -> Array:
        return basis_of(self.figure.lattice).normals(self.nodes)[0]

    @cached_property
    def vertices(self) -> Array:
        return basis_of(self.figure.lattice).spoke_field(self.figure)[1]

    @cached_property
    def girth(self) -> float:
        return basis_of(self.figure.lattice).girth(self.figure)

    def heights(self, points: Array) -> tuple[Array, Array]:
        """How far each point lies above the nearest node's tangent plane, and that node."""
        heights, nearest = np.full(len(points), np.inf), np.zeros(len(points), int)
        margin = 0.2 * self.girth
        near = (points > self.nodes.min(0) - margin) & (points < self.nodes.max(0) + margin)
        near = near.all(1)
        nearest[near] = distances(points[near], self.nodes).argmin(1)
        offsets = points[near] - self.nodes[nearest[near]]
        heights[near] = dot(offsets, self.normals[nearest[near]])
        return heights, nearest

    def enters(self, other: _Body) -> bool:
        # A tangent plane is only near the boundary, so a hair's breadth counts as entering.
        least = 0.2 * _CLEARANCE * min(self.girth, other.girth)
        return bool(other.heights(self.vertices)[0].min() < least)

    def yielding(self, other: _Body, gap: float, share: float) -> _Body:
        """Dented by a share of what would leave a gap to another body."""
        heights, nearest = other.heights(self.nodes)
        pushed = heights < gap
        normals = np.where(pushed[:, None], other.normals[nearest], self.normals)
        levels = dot(normals, self.nodes) + share * np.where(pushed, gap - heights, 0)
        barrier = Barrier.around(self.figure, YIELDING.band, YIELDING.legality, cramped=0.1)
        target = _Planes(normals, levels, np.where(pushed, 1, _STAYING))
        search = Search(target, self.figure, barrier, Settings(), gauss_newton)
        return _Body(search.legal_atoms(self.figure, YIELDING, self.figure.ends, self.figure))

    def way_from(self, other: _Body) -> Array:
        """The direction in which it leaves another body soonest."""
        heights, nearest = other.heights(self.nodes)
        deepest = heights <= max(heights.min(), 0)
        apart = unit(self.nodes.mean(0) - other.nodes.mean(0) + (0, 0, 1e-6))
        return unit(other.normals[nearest[deepest]].mean(0) + 0.5 * apart)

    def shifted(self, step: Array) -> _Body:
        return replace(self, figure=self.figure.moved(Similarity(1.0, np.eye(3), step)))


@dataclass(frozen=True, eq=False)
class _Planes(Target):
    """One fixed plane for each node."""

    normals: Array
    levels: Array
    strengths: Array

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        weights = self.strengths / (2 * width**2 * len(boundary))
        return Edges(np.arange(len(boundary)), self.normals, self.levels, weights, 1.0)
