"""Fitting a figure to one target, from coarse to fine (Dam et al. 2004, section 3.1)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Surface, Volume
from glandfit.medial.boundary import basis_of, surface_of
from glandfit.medial.figure import Figure
from glandfit.medial.legality import Barrier, Legality, legality_of
from glandfit.medial.model import ShapeModel, nearest_legal
from glandfit.medial.objective import Optimiser, gauss_newton
from glandfit.medial.search import NARROW, Search
from glandfit.medial.settings import DETAILED, SMOOTH, STIFF, TUBE_DETAILED, TUBE_SMOOTH, Settings
from glandfit.medial.solid import Solid
from glandfit.medial.targets import MaskTarget, PointTarget, SumTarget, Target, as_target
from glandfit.medial.targets.held import HeldTarget, common_shift
from glandfit.medial.targets.stretched import StretchedTarget
from glandfit.medial.tubes import Tube
from glandfit.medial.vectors import distances, length
from glandfit.statistics.procrustes import Similarity, procrustes

_GOOD_TUBE = 0.93
"""A tube whose smooth figure has less of an image match is tried again from another start."""
_STILL = Similarity(1.0, np.eye(3), np.zeros(3))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A legal figure in patient space, and how it relates to its target and its model."""

    figure: Figure
    smooth: Figure
    """The figure before its last details. The scores and a cohort's statistics are of this one."""
    match: float
    """The image match: 1 if the whole boundary lies on a sharp edge."""
    model: ShapeModel = field(repr=False)
    turn: Array = field(default_factory=lambda: np.eye(3), repr=False)
    """(3, 3): the rotation from the model's frame to the organ's."""

    def __repr__(self) -> str:
        return f"<Fit {self.figure.lattice}: image match {self.match:.3f}>"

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
        """The figure's closed boundary."""
        return surface_of(self.figure)

    @cached_property
    def legality(self) -> Legality:
        """Its folds and crossings, of which a fit has none."""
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

    A whole organ is turned as its own shape says, so its pose changes nothing. Points start in
    patient axes. Where the target says nothing, as between sparse points or beyond the edge of a
    mask's grid, the shape stays as likely as it can.

    Args:
        target: What to fit, in LPS millimetres.
        model: The shape model.
        prior: A legal figure to start from in place of the mean, turned roughly as the target is.
            With points, it stays as it is wherever they are further than about its radius.
        settings: The weights of the fit.
        optimiser: Finds each pass's best figure.

    Returns:
        The fit, which is always legal.

    Raises:
        InputError: The target has no shape, or the prior has another lattice than the model.

    Example:
        >>> from glandfit import medial
        >>> found = medial.fit(glandfit.read_mask("mask.nii.gz"), glandfit.load_shape_model())
        >>> found.legality.legal, found.figure.centres.shape
        (True, (16, 3))
    """
    target, settings = as_target(target), settings or Settings()
    if prior is not None and prior.lattice != model.mean.lattice:
        raise InputError(
            "The prior figure and the model have different lattices. Use its own model."
        )
    if settings.smooth == SMOOTH and model.metric is None and len(model.modes):
        settings = replace(settings, smooth=STIFF)
    if prior is not None:
        found = _from_prior(target, model, prior, settings, optimiser)
    elif model.is_tube and isinstance(target, MaskTarget):
        found = _along_tube(target, model, settings, optimiser)
    elif (solid := target.solid) is not None:
        found = _by_moments(target, solid, model, settings, optimiser)
    else:
        scale, turn = target.size / model.mean.size, target.axes
        pose = Similarity(scale, turn, target.centre - scale * turn @ model.mean.ends.mean(0))
        found = _from_pose(target, model, pose, settings, optimiser)
    figure, smooth, turn = found
    return Fit(figure, smooth, _match(target, figure, NARROW), model, turn)


def _match(target: Target, figure: Figure, width: float) -> float:
    """The image match, with a kernel whose width is a share of the figure's girth."""
    basis = basis_of(figure.lattice)
    boundary = basis.nodes(figure)
    return target.edges(boundary, *basis.normals(boundary), width * basis.girth(figure)).match


def _by_moments(
    target: Target, solid: Solid, model: ShapeModel, settings: Settings, optimiser: Optimiser
) -> tuple[Figure, Figure, Array]:
    """Fit a whole organ, whose shape gives its turn and whose moments place the spoke ends."""
    turn = model.turn(solid, target.axes)
    scale = np.cbrt(solid.weights.sum() / model.solid.weights.sum())
    pose = Similarity(scale, turn, solid.centre - scale * turn @ model.solid.centre)
    placing = model.solid.onto(solid, turn)
    anchors = placing(model.mean.ends)
    search = Search.near(model.mean.moved(pose), target, settings, optimiser)
    smooth = _smooth(search, search.figural(model, pose, anchors), anchors)
    if settings.detailed is None:
        return smooth, smooth, turn
    # Spoke ends must slide a little for a close fit. They do it on the organ as stretched to the
    # mean's moments, which is the same organ however it was stretched or sheared before.
    unstretched = Search.near(model.mean, StretchedTarget(target, placing), settings, optimiser)
    rough = unstretched.figural(model, _STILL, model.mean.ends)
    free = unstretched.atoms(rough, settings.detailed.sliding(), model.mean.ends)
    start, weights = free.stretched(placing), settings.detailed.anchored()
    return search.legal_atoms(start, weights, placing(free.ends), smooth), smooth, turn


def _from_pose(
    target: Target, model: ShapeModel, pose: Similarity, settings: Settings, optimiser: Optimiser
) -> tuple[Figure, Figure, Array]:
    """Fit part of an organ, or an image, with the turn held near that of a pose."""
    start = model.mean.moved(pose)
    rough = Search.near(start, target, settings, optimiser).figural(model, pose, None)
    moved = procrustes(start.ends, rough.ends)
    usual = start.moved(moved)
    anchors = Solid.of(usual).onto(Solid.of(rough), np.eye(3))(usual.ends)
    search = Search.near(usual, target, settings, optimiser)
    figure = smooth = _smooth(search, rough, anchors)
    if settings.detailed:
        figure = search.legal_atoms(smooth, settings.detailed, anchors, smooth)
    return figure, smooth, moved.rotation @ pose.rotation


def _from_prior(
    target: Target, model: ShapeModel, prior: Figure, settings: Settings, optimiser: Optimiser
) -> tuple[Figure, Figure, Array]:
    """Fit with an earlier figure in place of the mean. It is moved if it lies somewhere else."""
    pose = procrustes(model.mean.ends, prior.ends)
    centred = replace(model, mean=prior.moved(pose.inverse()))
    away = target.centre - prior.ends.mean(0)
    away = away if length(away) > prior.size / 2 else np.zeros(3)
    if isinstance(target, PointTarget):
        basis = basis_of(prior.lattice)
        nodes = basis.nodes(prior)
        # A few outlines at one end have their centre far from the organ's, and are still on it.
        if not away.any() or np.median(distances(target.points, nodes).min(1)) < prior.size / 3:
            away = common_shift(nodes, basis.normals(nodes)[0], target.points, prior.size)
            target = SumTarget([target, HeldTarget(nodes + away, target.points, prior.size)])
    pose = replace(pose, translation=pose.translation + away)
    return _from_pose(target, centred, pose, settings, optimiser)


def _along_tube(
    target: MaskTarget, model: ShapeModel, settings: Settings, optimiser: Optimiser
) -> tuple[Figure, Figure, Array]:
    """Fit a long organ, whose rows correspond by their share of the way along it."""
    lattice, axes = model.mean.lattice, model.mean.axes
    if lattice.columns > lattice.rows:
        axes = axes[[1, 0, 2]] * [[1], [-1], [1]]
    tube = Tube.of(target.inside, axes @ target.axes.T)
    # The mask's own boundary draws too, or a pouch that no normal meets would be left out.
    both = SumTarget([target, PointTarget.of(target.boundary_points())], (0.5, 0.5))
    thinner = (tube.rounded(share).figure(lattice) for share in (1, 0.7, 0.5, 0.3))
    legal = next((each for each in thinner if legality_of(each).legal), None)
    attempts = []
    # A sharp hook passes for one wide section. Round sections are further off, but safe from that.
    for start in (tube, tube.rounded(1)):
        rough, straight = start.figure(lattice), start.straightened().figure(lattice)
        barrier = Barrier.around(straight, DETAILED.band, DETAILED.legality, cramped=0.1)
        search = Search(both, straight, barrier, settings, optimiser)
        smooth = search.legal_atoms(rough, TUBE_SMOOTH, rough.ends, legal or straight)
        attempts.append((_match(both, smooth, TUBE_SMOOTH.width), search, smooth))
        if attempts[-1][0] > _GOOD_TUBE:
            break
    _, search, smooth = max(attempts, key=lambda attempt: attempt[0])
    figure = smooth
    if settings.detailed:
        figure = search.legal_atoms(smooth, TUBE_DETAILED, smooth.ends, smooth)
    return figure, smooth, target.axes


def _smooth(search: Search, rough: Figure, anchors: Array) -> Figure:
    weights = search.settings.smooth
    if weights is None:
        return nearest_legal(rough, search.usual)
    return search.legal_atoms(rough, weights, anchors, search.usual)
