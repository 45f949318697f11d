"""The most probable pose and deformation that put the MR gland's boundary on the ultrasound's.

Each ultrasound point has a residual, its distance from the moved MR surface. Neighbours share their
contouring errors, so the residuals are weighed by the inverse of that covariance. What looks like a
contouring error is then left alone, and moves no tissue.

A first fit takes the contours to be clean, and measures how far they disagree. The more they do,
the more the second fit leans on what is known of clinical contours. Lengths are in radii of the MR
gland, about each gland's middle.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from glandfit.fusion.boundary import NO_SIDE, SIDES, Boundary, squared_distances
from glandfit.fusion.elasticity import Modes
from glandfit.fusion.priors import CLEAN, CLINICAL, Priors, contour_terms
from glandfit.geometry import Array

POSE = ("pitch", "turn", "turn", "shift", "shift", "shift")
"""The parameters are a rotation vector, a translation, and then the weights of the modes."""
CLEAN_MM, CLINICAL_MM = 0.8, 1.7
"""Disagreements up to which contours count as clean, and from which they count as clinical."""

FEW_POINTS = 30
"""Fewer than this are clicks, and no outline."""

_PITCHES = (-0.25, 0.0, 0.25)
_MR_CELL, _ROUGH_CELL, _FINAL_CELL = 0.09, 0.4, 0.21
_MOST_POINTS = 900
_OUTLIER = 4.0
"""Residuals count for less and less from this many deviations on."""
_CUT_MM = 2.5
"""A flat end is a cut if the MR gland goes on this far beyond it."""
_USUAL_MM, _USUAL_POINTS = 2.2, 10
"""The disagreement that is expected of contours, with the weight of this many points."""
_URETHRA_STEP = 7
"""Every so many points of its centre line on ultrasound count, since neighbours err alike."""


@dataclass(frozen=True, eq=False)
class Guides:
    """What is known to correspond, besides the two boundaries. Each is on MR, then ultrasound.

    Attributes:
        landmarks: (2, n, 3) points.
        urethra: Two (n, 3) centre lines with points about 1 mm apart, which may slide along each
            other and need not be equally long.
    """

    landmarks: Array = field(default_factory=lambda: np.zeros((2, 0, 3)))
    urethra: tuple[Array, Array] | None = None


NO_GUIDES = Guides()


@dataclass(frozen=True, eq=False)
class State:
    """Where Gauss-Newton has got to."""

    parameters: Array
    contour: float
    """The deviation of the contours' error."""
    cost: float = np.inf
    residuals: Array = field(default_factory=lambda: np.zeros(0))
    """Positive where the MR gland reaches further out."""
    counted: Array = field(default_factory=lambda: np.zeros(0, bool))
    curvature: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """The inverse of the parameters' covariance."""

    @property
    def rotation(self) -> Array:
        """(3, 3)."""
        return cv2.Rodrigues(self.parameters[:3])[0]


@dataclass(frozen=True, eq=False)
class Match:
    """A motion from MR to ultrasound, to be called on (n, 3) points, and what the fit learnt.

    Attributes:
        problem: The last one that was solved.
        state: Its solution.
        us_middle: The origin of the ultrasound's coordinates in it.
        cut_off: The sides at which the ultrasound gland is cut, and how far the MR gland goes on
            there, in millimetres.
        misfit_mm: The root mean square distance between the contours, taken as clean.
        disagreement_mm: The same with what that fit absorbed, and what few points cannot show.
        coverage: How much of the boundary the ultrasound's points show, from 0 to 1.
    """

    problem: Problem
    state: State
    us_middle: Array
    cut_off: dict[str, float]
    misfit_mm: float
    disagreement_mm: float
    coverage: float

    def __call__(self, points: Array) -> Array:
        source, parameters = self.problem.source, self.state.parameters
        at = source.scaled(points)
        at = at + source.modes.combined(parameters[6:], at)
        return (at @ self.state.rotation.T + parameters[3:6]) * source.radius_mm + self.us_middle

    @property
    def clinical(self) -> float:
        """From 0 for contours that agree as a phantom's do, to 1 for those of a clinic."""
        return _share(self.disagreement_mm)

    def derivatives(self, points: Array) -> Array:
        """(n, 3, k): millimetres by which each parameter moves each of (n, 3) MR points."""
        source = self.problem.source
        at = source.scaled(points)
        return source.radius_mm * _moved(self.state, at, source.modes(at))[1]

    def covariances(self, points: Array) -> Array:
        """(n, 3, 3) square millimetres: what the fit leaves open of where MR points go."""
        derivatives = self.derivatives(points)
        return derivatives @ self._covariance @ derivatives.transpose(0, 2, 1)

    @cached_property
    def _covariance(self) -> Array:
        return np.linalg.inv(self.state.curvature)


class Source:
    """The MR gland and its guides, with each mode's displacement of them."""

    def __init__(self, mr: Boundary, guides: Guides, us_middle: Array) -> None:
        self.middle, self.radius_mm = mr.middle, mr.radius_mm
        self.gland = replace(mr, points=self.scaled(mr.points)).thinned(_MR_CELL)
        self.radii = np.abs(self.gland.points).max(0)
        lines = guides.urethra or (np.zeros((0, 3)), np.zeros((0, 3)))
        # The landmarks come first, and then the urethra.
        self.count = guides.landmarks.shape[1]
        self.on_mr = self.scaled(np.concatenate([guides.landmarks[0], lines[0]]))
        on_us = np.concatenate([guides.landmarks[1], lines[1][_URETHRA_STEP // 2 :: _URETHRA_STEP]])
        self.on_us = (on_us - us_middle) / self.radius_mm
        self.modes = Modes.of(self.gland.points, self.on_mr[: self.count])
        self.moves, self.guide_moves = self.modes(self.gland.points), self.modes(self.on_mr)
        self.families = np.array([*POSE, *self.modes.families])

    def scaled(self, points: Array, middle: Array | None = None) -> Array:
        """Points in radii, about the MR gland's middle or another."""
        origin = self.middle if middle is None else middle
        return ((points - origin) / self.radius_mm).astype(np.float32)


def match(
    mr: Boundary,
    us: Boundary,
    guides: Guides = NO_GUIDES,
    clean: Priors = CLEAN,
    clinical: Priors = CLINICAL,
    softness: float = 1.0,
) -> Match:
    """Solve from several starts on few points, and refine the best on more.

    Args:
        mr: The whole MR gland.
        us: What is known of the ultrasound gland, in patient axes.
        guides: Landmarks and the urethra.
        clean: The constants for contours that agree closely.
        clinical: Those for contours that don't.
        softness: A factor on every deviation of the tissue.
    """
    source = Source(mr, guides, us.middle)
    radius, finer = source.radius_mm, 2 if us.normals is None else 1
    # Alike on both sides, so that a gland matched with itself meets its own points.
    outline = replace(us, points=source.scaled(us.points, us.middle)).thinned(_MR_CELL)
    starts = _starts(source, outline)
    rough = Problem(source, _few(outline, _ROUGH_CELL / finer), clean, starts[1], softness)
    state = min((rough.solved(start, 4) for start in starts), key=lambda state: state.cost)

    outline = _few(outline, _FINAL_CELL / finer)
    problem = Problem(source, outline, clean, state, softness)
    if (outline.flat != NO_SIDE).any():
        state = problem.solved(state, 3)
        least = max(_CUT_MM, 0.75 * us.slice_mm) / radius
        cuts = [side for side, gap in _gaps(outline, state).items() if gap > least]
        flat = np.where(np.isin(outline.flat, cuts) | outline.at_edge, outline.flat, NO_SIDE)
        problem.outline = outline = replace(outline, flat=flat)
        problem.ignored = np.isin(flat, cuts)
    state = problem.solved(state, 5, adapt=True)
    cut_off = {SIDES[side]: gap * radius for side, gap in _gaps(outline, state).items()}
    cut_off = {side: gap for side, gap in cut_off.items() if gap > _CUT_MM}
    distances = state.residuals[state.counted & (outline.flat == NO_SIDE)] * radius
    misfit = float(np.sqrt(np.mean(distances**2)))

    seen = len(_few(outline[state.counted], _FINAL_CELL).points)
    squares = seen * (state.contour * radius) ** 2 + _USUAL_POINTS * _USUAL_MM**2
    disagreement = float(np.sqrt(squares / (seen + _USUAL_POINTS)))
    if share := _share(disagreement):
        ignored, state = problem.ignored, replace(state, contour=disagreement / radius)
        problem = Problem(source, outline, clean.toward(clinical, share), state, softness)
        problem.ignored = ignored
        state = problem.solved(state, 4)
    return Match(problem, state, us.middle, cut_off, misfit, disagreement, min(seen / 270, 1))


class Problem:
    """Gauss-Newton on one set of ultrasound points. `near` says where on the gland each lies."""

    def __init__(
        self, source: Source, outline: Boundary, priors: Priors, near: State, softness: float = 1.0
    ) -> None:
        self.source, self.outline, self.softness = source, outline, softness
        self.ignored = np.zeros(len(outline.points), bool)
        places = ((outline.points - near.parameters[3:6]) @ near.rotation).astype(np.float32)
        slice_mm = max(source.gland.slice_mm, outline.slice_mm)
        self.terms = contour_terms(places, source.radii, slice_mm)
        self.bias = np.zeros(len(places), np.float32)
        covariance = np.zeros((len(places), len(places)), np.float32)
        for name, (size, correlations) in self.terms.items():
            mean, deviation = priors.contour[name]
            self.bias += mean * size
            if deviation:
                covariance += np.outer(deviation**2 * size, size) * correlations
        self.precision = cv2.invert(covariance, flags=cv2.DECOMP_CHOLESKY)[1]
        # A few points could slide anywhere over the gland, but their box's middle is near its own.
        motion = {**priors.motion, "shift": (0.0, 0.2 if len(places) < FEW_POINTS else 30.0)}
        self.means, self.deviations = np.array([motion[each] for each in source.families], float).T
        self.means[1:][source.families[1:] == source.families[:-1]] = 0

    def solved(self, state: State, steps: int, *, adapt: bool = False) -> State:
        """The state after some steps. With `adapt`, the contours' error is estimated too."""
        for _ in range(steps):
            state = self._step(state, adapt)
        return state

    def _step(self, state: State, adapt: bool) -> State:
        residuals, jacobian, counted = self.distances(state)
        errors = residuals + state.contour * self.bias
        # Far from the solution, nothing can be told to be an outlier.
        usual = max(state.contour, float(np.abs(errors[counted]).mean()))
        outlying = (errors / (_OUTLIER * usual)) ** 2
        weights = (counted / np.sqrt(1 + outlying) / state.contour).astype(np.float32)
        rows = np.column_stack([jacobian, errors]).astype(np.float32) * weights[:, None]
        normal = (rows.T @ (self.precision @ rows)).astype(float)
        if len(self.source.on_us):
            guided = self._guides(state)
            normal += guided.T @ guided

        # Clean contours firm up the pose. They are no licence to deform after each voxel's step.
        millimetre = 1 / self.source.radius_mm
        offsets = state.parameters - self.means
        variances = self.deviations**2
        variances[6:] *= (min(1.0, state.contour / millimetre) * self.softness) ** 2
        # The pose's prior has heavy tails, so that clear evidence of a large turn is believed.
        variances[:3] = (4 * variances[:3] + offsets[:3] ** 2) / 5
        cost = normal[-1, -1] + (offsets**2 / variances).sum()
        curvature = normal[:-1, :-1] + np.diag(1 / variances)
        change = -np.linalg.solve(curvature, normal[:-1, -1] + offsets / variances)
        residuals = residuals + jacobian @ change
        contour = state.contour
        if adapt:
            # The fit has absorbed some of the contours' error.
            unsure = ((jacobian @ np.linalg.inv(curvature).astype(np.float32)) * jacobian).sum(1)
            squares = (1.5 * residuals**2 / (1 + outlying) + unsure)[counted]
            contour = float(np.sqrt((squares.sum() + 3 * millimetre**2) / (len(squares) + 3)))
        return State(state.parameters + change, contour, cost, residuals, counted, curvature)

    def distances(self, state: State) -> tuple[Array, Array, Array]:
        """Each point's residual and its derivatives, and whether it counts."""
        gland, moves, outline = self.source.gland, self.source.moves, self.outline
        rotation = state.rotation.astype(np.float32)
        parameters = state.parameters.astype(np.float32)
        deformed = gland.points + np.tensordot(moves, parameters[6:], 1)
        arms = outline.points - parameters[3:6]
        points = arms @ rotation
        nearest = squared_distances(points, deformed).argmin(1)
        assert gland.normals is not None
        normals = gland.normals[nearest]
        if outline.normals is not None:
            # The mean of the two normals, unless they disagree, as on a cut.
            own = outline.normals @ rotation
            normals = normals + own * ((own * normals).sum(1, keepdims=True) > 0.5)
        normals = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32)
        residuals = ((deformed[nearest] - points) * normals).sum(1)
        turned, weights = normals @ rotation.T, (normals[:, None] @ moves[nearest])[:, 0]
        jacobian = np.concatenate([np.cross(arms, turned), turned, weights], 1)
        # What may be a cut says only that the gland reaches at least that far.
        beyond_us = (outline.flat != NO_SIDE) & (residuals > 0)
        beyond_mr = gland.at_edge[nearest] & (residuals < 0)
        beyond_mr &= beyond_mr.mean() < 0.5
        return residuals, jacobian, ~(beyond_us | beyond_mr | self.ignored)

    def _guides(self, state: State) -> Array:
        """Three weighted rows for each guide point: the derivatives, and then the residual."""
        source, count = self.source, self.source.count
        moved, derivatives = _moved(state, source.on_mr, source.guide_moves)
        partners = np.arange(len(source.on_us))
        weights = np.tile(np.eye(3), (len(partners), 1, 1))
        if len(line := moved[count:]):
            # A point of the urethra pulls across the line only, and not at all beyond its ends.
            nearest = squared_distances(source.on_us[count:], line).argmin(1)
            along = np.gradient(line, axis=0)[nearest]
            along /= np.linalg.norm(along, axis=1, keepdims=True)
            weights[count:] -= along[:, :, None] * along[:, None]
            weights[count:] *= 0.7 * ((nearest > 0) & (nearest < len(line) - 1))[:, None, None]
            partners[count:] = count + nearest
        rows = np.dstack([derivatives[partners], moved[partners] - source.on_us])
        error = max(1 / source.radius_mm, 0.7 * state.contour)
        return (weights @ rows).reshape(-1, rows.shape[2]) / error


def _moved(state: State, points: Array, moves: Array) -> tuple[Array, Array]:
    """Where (n, 3) points go, and the (n, 3, k) derivatives of that."""
    rotation = state.rotation
    arms = (points + moves @ state.parameters[6:]) @ rotation.T
    axes = np.broadcast_to(np.eye(3), (len(arms), 3, 3))
    derivatives = np.concatenate([np.cross(arms[:, None], axes), axes, rotation @ moves], 2)
    return arms + state.parameters[3:6], derivatives


def _share(disagreement_mm: float) -> float:
    share = float(np.clip((disagreement_mm - CLEAN_MM) / (CLINICAL_MM - CLEAN_MM), 0, 1))
    return share**2 * (3 - 2 * share)


def _few(outline: Boundary, cell: float) -> Boundary:
    """A ragged boundary fills more cells, and the work grows with the cube of their number."""
    outline = outline.thinned(cell)
    return outline[np.arange(0, len(outline.points), len(outline.points) // _MOST_POINTS + 1)]


def _gaps(outline: Boundary, state: State) -> dict[int, float]:
    """How far the MR gland goes on beyond the deeper part of each flat face."""
    sides = set(outline.flat.tolist()) - {NO_SIDE}
    return {side: float(np.quantile(state.residuals[outline.flat == side], 0.8)) for side in sides}


def _starts(source: Source, outline: Boundary) -> list[State]:
    """Several pitches, with the boxes centred. A shorter gland is also tried at either end."""
    spare = source.gland.points.max(0) - outline.points.max(0)
    shifts = [np.zeros(3)]
    for side in set(outline.flat.tolist()) - {NO_SIDE}:
        axis = 2 - side // 2
        if spare[axis] > 0.15:
            shifts.append(np.eye(3)[axis] * spare[axis] * (1 if side % 2 else -1))
    weights = np.zeros(source.moves.shape[2])
    return [
        State(np.r_[pitch, 0, 0, shift, weights], 1 / source.radius_mm)
        for shift in shifts
        for pitch in _PITCHES
    ]
