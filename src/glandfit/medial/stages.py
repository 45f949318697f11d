"""The two levels of scale at which a figure is deformed (Dam et al. 2004, section 3.1).

A stage turns parameters into atoms, and says what it holds against them before the image is seen.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import Atoms, basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.jets import Jet
from glandfit.medial.model import ShapeModel
from glandfit.medial.settings import AtomWeights
from glandfit.medial.vectors import cross, perpendicular, rotation_matrices, unit
from glandfit.statistics.procrustes import Similarity

POSE = 8
"""Parameters before the modes: three of translation, three of rotation, size and elongation."""


@dataclass(frozen=True, eq=False)
class Slide:
    """Holds the spoke ends from sliding along the boundary, away from where they correspond.

    Attributes:
        anchors: (spokes, 3): where they correspond.
        tangents: (spokes, 2, 3): the boundary's two directions at each, weighted.
    """

    anchors: Array
    tangents: Array

    @classmethod
    def of(cls, figure: Figure, anchors: Array, weight: float) -> Slide:
        normals = unit(figure.spokes)
        side = perpendicular(normals)
        scale = np.sqrt(weight / len(normals)) / figure.radii.mean()
        return cls(anchors, scale * np.stack([side, cross(normals, side)], 1))

    def residuals(self, handles: Jet) -> Jet:
        return (handles[: len(self.anchors)] - self.anchors).projected(self.tangents).flat()


@dataclass(frozen=True, eq=False)
class FiguralStage:
    """Similarity, elongation and principal geodesics, each in its own standard deviations."""

    model: ShapeModel
    start: Similarity
    """Takes the model's mean to where the fit begins."""
    spreads: Array
    """(8,): the pose's deviations, in sizes, radians and logarithms. Zero holds a part still."""
    evidence: float
    slide: Slide | None = None

    def figures(self, parameters: Array) -> Figure:
        """(n, 8 + modes) parameters to a batch of figures."""
        pose = parameters[:, None, :POSE] * self.spreads
        shapes, mean = self.model.figure(parameters[:, POSE:]), self.model.mean
        middle = mean.ends.mean(0)
        centres = shapes.centres - middle
        centres = (
            centres
            + np.expm1(pose[..., 7:]) * (centres @ self._long_axis)[..., None] * self._long_axis
        )
        turn = np.swapaxes(rotation_matrices(pose[:, 0, 3:6]), 1, 2)
        centres = np.exp(pose[..., 6:7]) * centres @ turn + pose[..., :3] * mean.size + middle
        radii, directions = shapes.radii * np.exp(pose[..., 6]), shapes.directions @ turn[:, None]
        return replace(shapes, centres=centres, radii=radii, directions=directions).moved(
            self.start
        )

    def atoms(self, parameters: Array) -> Atoms:
        return Atoms.nudged(self.figures, parameters)

    def penalties(self, parameters: Array, atoms: Atoms, handles: Jet) -> list[Jet]:
        prior = Jet.of(parameters, np.eye(len(parameters))) * np.sqrt(0.5 / self.evidence)
        return [prior, self.slide.residuals(handles)] if self.slide else [prior]

    @cached_property
    def _long_axis(self) -> Array:
        """The direction in which the rows follow each other."""
        mean = self.model.mean
        return unit(mean.lattice.centred_places[:, 0] @ mean.centres)


@dataclass(frozen=True, eq=False)
class AtomStage:
    """Every atom's own position, radius, spokes and crest, in radii and radians from `start`."""

    start: Figure
    weights: AtomWeights
    anchors: Array
    """(spokes, 3): the places on the boundary from which the spoke ends should not slide."""

    @property
    def count(self) -> int:
        return 8 * self.start.lattice.atoms + len(self.start.lattice.rim)

    def atoms(self, parameters: Array) -> Atoms:
        centres, radii, top, bottom, crests = (
            Jet(base + slope @ parameters, single) for base, slope, single in self._chart
        )
        return Atoms(centres, radii.exp(), top.unit(), bottom.unit(), crests.exp())

    def penalties(self, parameters: Array, atoms: Atoms, handles: Jet) -> list[Jet]:
        lattice, weights = self.start.lattice, self.weights
        moves = handles[: len(self.anchors)] - self._ends
        terms = [
            moves.flat()
            * (np.sqrt(weights.typicality / len(self.anchors)) / self.start.radii.mean()),
            self._slide.residuals(handles),
            Jet.of(parameters, np.eye(self.count)) * np.sqrt(weights.stiffness / lattice.atoms),
        ]
        if weights.regularisation is None:
            return terms
        ripples = handles[basis_of(lattice).corrections].length().flat()
        scale = np.sqrt(weights.smoothness / len(ripples.value)) / self.start.radii.mean()
        regular = weights.regularisation.residuals(lattice, atoms, self._diameter)
        return [*terms, ripples * scale, *regular]

    @cached_property
    def _slide(self) -> Slide:
        return Slide.of(self.start, self.anchors, self.weights.slide)

    @cached_property
    def _ends(self) -> Array:
        return self.start.ends

    @cached_property
    def _diameter(self) -> float:
        return 2 * self.start.size

    @cached_property
    def _chart(self) -> list[tuple[Array, Array, Array]]:
        """Centres, log radii, unscaled directions and log crests: each a base and a slope."""
        start, count = self.start, self.start.lattice.atoms
        own, crests = np.split(np.eye(self.count), [8 * count])
        own = own.reshape(count, 8, -1)
        side = perpendicular(start.directions)
        top, bottom = np.stack([side, cross(start.directions, side)], -1)
        parts = [
            (start.centres, own[:, :3] * start.radii.mean()),
            (np.log(start.radii)[:, None], own[:, 3:4]),
            (start.directions[0], top @ own[:, 4:6]),
            (start.directions[1], bottom @ own[:, 6:]),
            (np.log(start.crests)[:, None], crests[:, None]),
        ]
        return [(base, slope, slope.astype(np.float32)) for base, slope in parts]


Stage = FiguralStage | AtomStage
