"""The shape model: a mean figure and its principal geodesics (Dam et al. 2004, section 4.1)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.medial.boundary import Atoms, basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.lattice import Lattice
from glandfit.medial.legality import legality_of
from glandfit.medial.orientation import Template
from glandfit.medial.solid import Solid
from glandfit.medial.spaces import SPACES, SpaceName, intrinsic_mean, stacked
from glandfit.statistics.pca import principal_components
from glandfit.statistics.procrustes import Similarity, generalised_procrustes, procrustes

FORMAT_VERSION = 2
MIN_CASES = 5
LIMIT = 3.0
"""The paper keeps every coefficient within three standard deviations."""
_MAIN_MODES = 10
_INNER_SHARE = 0.005
"""What a move of the atoms themselves counts for, against one of the boundary."""


@dataclass(frozen=True, eq=False, repr=False)
class ShapeModel:
    """A mean figure and its modes of variation, without position, rotation and size.

    The mean has the cohort's usual size and tilt.

    Example:
        >>> model = glandfit.load_shape_model()
        >>> model.scores(model.figure(np.array([1.0, -2.0])))[:2].round()
        array([ 1., -2.])
    """

    mean: Figure
    modes: Array
    """(k, d): tangent vectors at the mean, orthonormal by `metric`."""
    deviations: Array
    """(k,): the cohort's standard deviation along each mode, falling, in millimetres."""
    space: SpaceName = "symmetric"
    total_variance: float = 0.0
    cases: int = 0
    usual_distance: tuple[float, float] | None = None
    """The mean and deviation of the logarithm of `distance`, for cases that it never saw."""
    history: Mapping[str, list[float]] = field(default_factory=dict)
    """Curves of the bootstrap that built it, with one value a round."""
    template: Template | None = None
    """Finds a mask's turn from its shape. With None, a mask is taken to lie along its grid."""
    is_tube: bool = False
    """Whether a mask's fit starts along its own centre line, in place of from the mean."""
    metric: Array | None = None
    """(d, d): the inner product of tangent vectors. None is the space's own."""

    @classmethod
    def without_modes(cls, mean: Figure, space: SpaceName = "symmetric") -> ShapeModel:
        """The model that knows only a figure to start from."""
        return cls(mean, np.empty((0, SPACES[space].log(mean, mean).size)), np.empty(0), space)

    def __repr__(self) -> str:
        return f"<ShapeModel {self.mean.lattice}: {len(self.modes)} modes of {self.cases} cases>"

    @cached_property
    def solid(self) -> Solid:
        """The inside of the mean."""
        return Solid.of(self.mean)

    def turn(self, solid: Solid | None, axes: Array) -> Array:
        """The (3, 3) rotation from the model's frame to an organ's, given a first guess of it."""
        return axes if solid is None or self.template is None else self.template.turn(solid, axes)

    def truncated(self, modes: int) -> ShapeModel:
        """The same with only its first modes."""
        return replace(self, modes=self.modes[:modes], deviations=self.deviations[:modes])

    @property
    def shares(self) -> Array:
        """(k,): the share of the cohort's variance in each mode."""
        return self.deviations**2 / self.total_variance

    def figure(self, scores: Array) -> Figure:
        """The figure at (..., j) standard deviations along the first j modes."""
        count = scores.shape[-1]
        tangent = (scores * self.deviations[:count]) @ self.modes[:count]
        return SPACES[self.space].exp(self.mean, tangent)

    def tangent(self, figure: Figure) -> Array:
        """A figure in any pose as a tangent vector at the mean."""
        aligned = figure.moved(unposing(figure.ends, self.mean.ends))
        return SPACES[self.space].log(self.mean, aligned)

    def scores(self, figure: Figure) -> Array:
        """(k,): where a figure in any pose lies along each mode, in standard deviations."""
        return self.modes @ self._weighed(self.tangent(figure)) / self.deviations

    def distance(self, figure: Figure) -> float:
        """The Mahalanobis distance in the main modes, with the rest as that many modes again."""
        tangent, main = self.tangent(figure), min(_MAIN_MODES, len(self.modes) // 3)
        weighed = self._weighed(tangent)
        along, variances = self.modes[:main] @ weighed, self.deviations[:main] ** 2
        rest = max(tangent @ weighed - along @ along, 0) * max(main, 1)
        rest /= max(self.total_variance - variances.sum(), 1e-12)
        return math.sqrt(along**2 @ (1 / variances) + rest + 1e-12)

    def _weighed(self, tangent: Array) -> Array:
        return tangent if self.metric is None else self.metric @ tangent

    def typicality(self, figure: Figure) -> float | None:
        """The share of new cases of the cohort's kind that would lie further from the mean.

        It is None until the model is calibrated.
        """
        if self.usual_distance is None:
            return None
        centre, spread = self.usual_distance
        return math.erfc((math.log(self.distance(figure)) - centre) / spread / math.sqrt(2)) / 2

    def random_scores(self, count: int, seed: int = 0, modes: int | None = None) -> Array:
        """(count, modes): normal coefficients, each within three standard deviations."""
        return truncated_normal((count, len(self.modes[:modes])), seed)

    def to_section(self) -> dict[str, Any]:
        """The section of its model file."""
        mean = self.mean
        return {
            "format_version": FORMAT_VERSION,
            "lattice": [mean.lattice.rows, mean.lattice.columns],
            "space": self.space,
            "centres": mean.centres,
            "radii": mean.radii,
            "directions": mean.directions,
            "crests": mean.crests,
            "modes": self.modes,
            "deviations": self.deviations,
            "total_variance": self.total_variance,
            "cases": self.cases,
            "usual_distance": self.usual_distance,
            "history": dict(self.history),
            "template": self.template and np.stack([self.template.mean, self.template.weights]),
            "is_tube": self.is_tube,
            "metric": self.metric,
        }

    @classmethod
    def from_section(cls, section: Mapping[str, Any]) -> ShapeModel:
        """The inverse of `to_section`, for any format so far. A damaged one is an `InputError`."""
        damaged = InputError("The shape model is damaged. Copy it again, or build a new one.")
        try:
            if section["format_version"] > FORMAT_VERSION:
                raise InputError(
                    "The shape model was written by a later glandfit. Upgrade glandfit to use it."
                )
            parts = (section[name] for name in ("centres", "radii", "directions", "crests"))
            usual = section["usual_distance"]
            model = cls(
                Figure(Lattice(*section["lattice"]), *parts),
                section["modes"],
                section["deviations"],
                section["space"],
                float(section["total_variance"]),
                int(section["cases"]),
                None if usual is None else (float(usual[0]), float(usual[1])),
                section["history"],
            )
            if section["format_version"] == 1:
                model = _with_template(model)
            else:
                stored = section["template"]
                template = (
                    None
                    if stored is None
                    else Template(*np.asarray_chkfinite(stored).reshape(2, 45))
                )
                model = replace(
                    model,
                    template=template,
                    is_tube=bool(section["is_tube"]),
                    metric=section["metric"],
                )
            sound = np.isfinite(model.scores(model.figure(np.ones(len(model.modes))))).all()
        except InputError:
            raise
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise damaged from error
        if not sound:
            raise damaged
        return model


def _with_template(model: ShapeModel) -> ShapeModel:
    """Format 1 has none, so the mean stands in. A long organ's shape doesn't tell how it rolls."""
    shortest, _, longest = np.linalg.eigvalsh(model.solid.spread)
    return replace(model, template=Template.like(model.solid)) if longest < 2 * shortest else model


def unposing(ends: Array, mean: Array) -> Similarity:
    """What takes the pose and size out of spoke ends, against those of a mean.

    Fitting them to the mean instead would shrink an unusual shape, and change its scores.
    """
    return procrustes(mean, ends).inverse()


def align(figures: Sequence[Figure]) -> list[Figure]:
    """The figures without their poses, by Procrustes analysis of their spoke ends."""
    ends = np.stack([figure.ends for figure in figures])
    mean = generalised_procrustes(ends).mean(0)
    return [figure.moved(unposing(own, mean)) for figure, own in zip(figures, ends, strict=True)]


def principal_geodesics(
    figures: Sequence[Figure], space: SpaceName = "symmetric", *, by_boundary: bool = False
) -> ShapeModel:
    """The intrinsic mean of aligned figures, and the principal components of their logarithms.

    With `by_boundary`, the components are taken in `boundary_metric`.
    """
    mean = intrinsic_mean(figures, SPACES[space])
    tangents = SPACES[space].log(mean, stacked(figures))
    metric = boundary_metric(mean, space) if by_boundary else None
    modes, deviations, total = components(tangents, metric, mean.size)
    return ShapeModel(mean, modes, deviations, space, total, len(figures), metric=metric)


def components(tangents: Array, metric: Array | None, size: float) -> tuple[Array, Array, float]:
    """The modes, deviations and total variance of (n, d) tangents of shapes of about this size."""
    root = np.eye(tangents.shape[1]) if metric is None else np.linalg.cholesky(metric)
    found = principal_components(tangents @ root)
    # Copies of one shape differ by rounding alone, which is no mode.
    real = found.variances > (1e-6 * size) ** 2
    modes = np.linalg.solve(root.T, found.modes[real].T).T
    return modes, np.sqrt(found.variances[real]), found.total_variance


def boundary_metric(mean: Figure, space: SpaceName) -> Array:
    """(d, d): a tangent's length is then how far it moves the boundary, as a root mean square.

    A round organ's atoms can move far and change its boundary little. In the space's own metric
    the first modes are spent on that, and not on what a mask shows.
    """
    basis, count = basis_of(mean.lattice), SPACES[space].log(mean, mean).size
    handles = basis.handles(Atoms.nudged(partial(SPACES[space].exp, mean), np.zeros(count)))
    normals, areas = basis.normals(basis.boundary @ handles.value)
    moves = handles.mixed(basis.boundary).projected(normals[:, None]).flat().slope.astype(float)
    return (moves.T * areas) @ moves + _INNER_SHARE / mean.lattice.atoms * np.eye(count)


def nearest_legal(figure: Figure, legal: Figure) -> Figure:
    """The figure itself if it is legal; otherwise the first legal one on its way to `legal`."""
    if legality_of(figure).legal:
        return figure
    space = SPACES["symmetric"]
    way = space.log(legal, figure)
    for share in (0.98, 0.95, 0.9, 0.8, 0.7, 0.5, 0.3):
        if legality_of(candidate := space.exp(legal, share * way)).legal:
            return candidate
    return legal


def truncated_normal(shape: tuple[int, ...], seed: int) -> Array:
    """Standard normal values, each drawn again until it is within `LIMIT`."""
    random = np.random.default_rng(seed)
    values = random.standard_normal(shape)
    while (far := np.abs(values) > LIMIT).any():
        values[far] = random.standard_normal(far.sum())
    return values
