"""Fitting a figure to one target, from coarse to fine (Dam et al. 2004, section 3.1)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Surface, Volume
from glandfit.medial.boundary import skin_of, surface_of
from glandfit.medial.figure import Figure
from glandfit.medial.legality import Barrier, Legality, legality_of
from glandfit.medial.model import ShapeModel, nearest_legal
from glandfit.medial.objective import Objective, Optimiser, gauss_newton
from glandfit.medial.settings import DETAILED, AtomWeights, Settings
from glandfit.medial.stages import POSE, AtomStage, FiguralStage
from glandfit.medial.targets import Target, as_target
from glandfit.medial.vectors import length, matrix_root
from glandfit.statistics.procrustes import Similarity, procrustes

_WIDE, _NARROW = 0.3, 0.14
"""The widths of the figural stage's kernel before and with the modes, in sizes."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A legal figure in patient space, and how it relates to its target and its model."""

    figure: Figure
    smooth: Figure
    """The figure before its last details. The scores and a cohort's statistics are of this one."""
    match: float
    """The image match: 1 if the whole boundary lies on a sharp edge."""
    model: ShapeModel = field(repr=False)

    @cached_property
    def scores(self) -> Array:
        """Its coefficient on each of the model's modes, in standard deviations."""
        return self.model.scores(self.smooth)

    @cached_property
    def typicality(self) -> float | None:
        """The share of the model's population that is more unusual, if it is known."""
        return self.model.typicality(self.smooth)

    @cached_property
    def surface(self) -> Surface:
        return surface_of(self.figure)

    @cached_property
    def legality(self) -> Legality:
        return legality_of(self.figure)


def fit(
    target: Volume | Surface | Array | Target,
    model: ShapeModel,
    *,
    prior: Figure | None = None,
    settings: Settings | None = None,
    optimiser: Optimiser = gauss_newton,
) -> Fit:
    """Fit the model to a mask, a probability map, a mesh or (n, 3) points on the boundary.

    The fit starts from the model's mean in patient axes, or from `prior`, a legal figure that is
    turned roughly as the target is. Where the target says nothing, as between sparse points or
    beyond the edge of a mask's grid, the shape stays as likely as it can.
    """
    target, settings = as_target(target), settings or Settings()
    if prior is not None and prior.lattice != model.mean.lattice:
        raise InputError(
            "The prior figure and the model have different lattices. Use its own model."
        )
    skin = skin_of(model.mean.lattice)
    centred, pose = _start(target, model, prior)
    start = centred.mean.moved(pose)

    def figural_stage() -> Figure:
        spreads = np.array([1, 1, 1, *settings.rotation, settings.scaling, settings.elongation])
        stage = FiguralStage(centred, pose, spreads, target.evidence)
        barrier = Barrier.around(start, DETAILED.band, DETAILED.legality)
        wide = Objective(target, stage, skin, _WIDE * start.size, barrier)
        posed = optimiser(wide, np.zeros(POSE), 5 * settings.tolerance).parameters
        return optimiser(
            replace(wide, width=_NARROW * start.size),
            np.pad(posed, (0, len(model.modes[: settings.modes]))),
            settings.tolerance * (4 if settings.smooth else 0.2),
        ).figure

    def atom_stage(figure: Figure, weights: AtomWeights, legal: Figure) -> Figure:
        if target.caution > 1:
            weights = _cautious(weights, target.caution)
        stage = AtomStage(figure, weights, anchors)
        parameters = np.zeros(stage.count)
        for strictness in (1, 10):
            barrier = Barrier.around(usual, weights.band, strictness * weights.legality)
            objective = Objective(target, stage, skin, weights.width * figure.size, barrier)
            state = optimiser(objective, parameters, settings.tolerance)
            if legality_of(state.figure).legal:
                return state.figure
            parameters = state.parameters
        return nearest_legal(state.figure, legal)

    rough = figural_stage()
    usual = start.moved(procrustes(start.ends, rough.ends))
    anchors = _stretched(usual, rough)
    smooth = (
        atom_stage(rough, settings.smooth, usual)
        if settings.smooth
        else nearest_legal(rough, usual)
    )
    figure = atom_stage(smooth, settings.detailed, smooth) if settings.detailed else smooth
    boundary = skin.nodes(figure)
    match = target.edges(boundary, *skin.normals(boundary), _NARROW * figure.size).match
    return Fit(figure, smooth, match, model)


def _stretched(usual: Figure, fitted: Figure) -> Array:
    """The usual spoke ends, stretched without turning to the moments of the fitted boundary."""
    skin, moments = skin_of(usual.lattice), []
    for nodes in map(skin.nodes, (usual, fitted)):
        areas = skin.normals(nodes)[1]
        moments.append((areas @ nodes, matrix_root(np.cov(nodes.T, aweights=areas))))
    (source, before), (centre, after) = moments
    return (usual.ends - source) @ np.linalg.solve(before, after) + centre


def _cautious(weights: AtomWeights, caution: float) -> AtomWeights:
    """Points leave much of the boundary free, and there nothing may pull it from where it is."""
    return replace(
        weights,
        typicality=weights.typicality * caution,
        stiffness=weights.stiffness * caution,
        regularisation=None,
        band=DETAILED.band,
    )


def _start(
    target: Target, model: ShapeModel, prior: Figure | None
) -> tuple[ShapeModel, Similarity]:
    """The model with the figure to start from as its mean, and the pose that places that."""
    if prior is None:
        scale = target.size / model.mean.size
        return model, Similarity(scale, np.eye(3), target.centre - scale * model.mean.ends.mean(0))
    pose = procrustes(model.mean.ends, prior.ends)
    centred = replace(model, mean=prior.moved(pose.inverse()))
    away = target.centre - prior.ends.mean(0)
    if length(away) > prior.size / 2:
        pose = replace(pose, translation=pose.translation + away)
    return centred, pose
