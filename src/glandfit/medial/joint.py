"""One model of several organs: their shapes, and where and how large each is among the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.medial.contact import overlapping, separated
from glandfit.medial.figure import Figure
from glandfit.medial.model import (
    ShapeModel,
    boundary_metric,
    components,
    nearest_legal,
    truncated_normal,
    unposing,
)
from glandfit.medial.spaces import SPACES, SpaceName, intrinsic_mean, stacked
from glandfit.statistics.procrustes import generalised_procrustes, procrustes

__all__ = ["JointModel", "joint_model", "overlapping"]

FORMAT_VERSION = 1
_FIGURE = ("centres", "radii", "directions", "crests")


@dataclass(frozen=True, eq=False, repr=False)
class JointModel:
    """Principal geodesics of several figures at once, with one pose and size removed from all.

    Attributes:
        parts: Each structure's own model, by name, which fits it.
        base: The intrinsic mean of each structure, in one frame. These may overlap a little.
        modes: (k, d): tangent vectors at `base`, with the structures' parts one after another.
        deviations: (k,): along each mode, as the boundaries' root mean square move in millimetres.
        total_variance: Of the cohort, in square millimetres.
        cases: How many it was built from.
        history: Curves of the bootstrap, with one value a round. Each structure's are in `parts`.

    Example:
        >>> gland = glandfit.load_shape_model()
        >>> cases = [{"Prostate": gland.figure(each)} for each in gland.random_scores(5)]
        >>> joint_model({"Prostate": gland}, cases)
        <JointModel of Prostate: 4 modes of 5 cases>
    """

    parts: dict[str, ShapeModel]
    base: dict[str, Figure]
    modes: Array
    deviations: Array
    total_variance: float
    cases: int
    history: Mapping[str, list[float]] = field(default_factory=dict)

    def __repr__(self) -> str:
        size = f"{len(self.modes)} modes of {self.cases} cases"
        return f"<JointModel of {', '.join(self.names)[:60]}: {size}>"

    @property
    def names(self) -> tuple[str, ...]:
        """The structures."""
        return tuple(self.parts)

    @property
    def space(self) -> SpaceName:
        """The geometry of the statistics."""
        return self.parts[self.names[0]].space

    @property
    def shares(self) -> Array:
        """(k,): the share of the cohort's variance in each mode."""
        return self.deviations**2 / self.total_variance

    @cached_property
    def mean(self) -> dict[str, Figure]:
        """The mean figures, which don't overlap."""
        return separated(self.base)

    def truncated(self, modes: int) -> JointModel:
        """The same with only its first modes."""
        return replace(self, modes=self.modes[:modes], deviations=self.deviations[:modes])

    def random_scores(self, count: int, seed: int = 0, modes: int | None = None) -> Array:
        """(count, modes): normal coefficients, each within three standard deviations."""
        return truncated_normal((count, len(self.modes[:modes])), seed)

    def raw_figures(self, scores: Array) -> dict[str, Figure]:
        """The figures at (j,) standard deviations along the first j modes, legal or not."""
        tangent = (scores * self.deviations[: len(scores)]) @ self.modes[: len(scores)]
        sizes = [part.modes.shape[1] for part in self.parts.values()]
        own = zip(self.names, np.split(tangent, np.cumsum(sizes)[:-1]), strict=True)
        return {name: SPACES[self.space].exp(self.base[name], each) for name, each in own}

    def figures(self, scores: Array) -> dict[str, Figure]:
        """`raw_figures`, each drawn toward its mean shape until legal, and then separated."""
        legal = {}
        for name, figure in self.raw_figures(scores).items():
            base = self.base[name]
            legal[name] = nearest_legal(figure, base.moved(procrustes(base.ends, figure.ends)))
        return separated(legal)

    def tangent(self, figures: Mapping[str, Figure]) -> Array:
        """One case's figures, in any common pose, as a tangent vector at `base`."""
        pose = unposing(_ends(figures, self.names), _ends(self.base, self.names))
        log = SPACES[self.space].log
        return np.concatenate([log(self.base[n], figures[n].moved(pose)) for n in self.names])

    def scores(self, figures: Mapping[str, Figure]) -> Array:
        """(k,): where one case's figures lie along each mode, in standard deviations."""
        return self.modes @ (self._metric @ self.tangent(figures)) / self.deviations

    @cached_property
    def _metric(self) -> Array:
        return _joint_metric(self.base, self.space)

    def to_sections(self) -> dict[str, dict[str, Any]]:
        """The sections of its model file."""
        joint = {"format_version": FORMAT_VERSION, "names": list(self.names), "cases": self.cases}
        arrays = {"modes": self.modes, "deviations": self.deviations}
        sections = {"joint": {**joint, **arrays, "total_variance": self.total_variance}}
        for number, name in enumerate(self.names, 1):
            base = {f"base_{key}": getattr(self.base[name], key) for key in _FIGURE}
            sections[f"structure{number}"] = self.parts[name].to_section() | base
        return sections

    @classmethod
    def from_sections(cls, sections: Mapping[str, Mapping[str, Any]]) -> JointModel:
        """The inverse of `to_sections`.

        Raises:
            InputError: They are damaged, or of a later format.
        """
        try:
            joint, parts, base = sections["joint"], {}, {}
            if joint["format_version"] > FORMAT_VERSION:
                raise InputError(
                    "The shape model was written by a later glandfit. Upgrade glandfit to use it."
                )
            for number, name in enumerate(map(str, joint["names"]), 1):
                section = sections[f"structure{number}"]
                parts[name] = ShapeModel.from_section(section)
                arrays = (section[f"base_{key}"] for key in _FIGURE)
                base[name] = Figure(parts[name].mean.lattice, *arrays)
            sizes = float(joint["total_variance"]), int(joint["cases"])
            model = cls(parts, base, joint["modes"], joint["deviations"], *sizes)
            np.asarray_chkfinite(_ends(model.raw_figures(np.ones(len(model.modes))), model.names))
        except InputError:
            raise
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                "The shape model is damaged. Copy it again, or build a new one."
            ) from error
        return model


def joint_model(
    parts: Mapping[str, ShapeModel], cases: Sequence[Mapping[str, Figure]]
) -> JointModel:
    """The joint model of some cases.

    Args:
        parts: Each structure's own model, by name.
        cases: Each case's smooth figure of every structure, in that case's frame.
    """
    names, space = tuple(parts), next(iter(parts.values())).space
    ends = np.stack([_ends(case, names) for case in cases])
    common = generalised_procrustes(ends).mean(0)
    poses = [unposing(own, common) for own in ends]
    base, tangents = {}, []
    for name in names:
        aligned = [case[name].moved(pose) for case, pose in zip(cases, poses, strict=True)]
        mean, own = intrinsic_mean(aligned, SPACES[space]), parts[name].mean
        base[name] = nearest_legal(mean, own.moved(procrustes(own.ends, mean.ends)))
        tangents.append(SPACES[space].log(base[name], stacked(aligned)))
    size = max(figure.size for figure in base.values())
    found = components(np.hstack(tangents), _joint_metric(base, space), size)
    return JointModel(dict(parts), base, *found, len(cases))


def _ends(figures: Mapping[str, Figure], names: Sequence[str]) -> Array:
    return np.concatenate([figures[name].ends for name in names])


def _joint_metric(base: Mapping[str, Figure], space: SpaceName) -> Array:
    """Each structure counts alike, however many atoms it has."""
    blocks = [boundary_metric(figure, space) / len(base) for figure in base.values()]
    metric, start = np.zeros([sum(map(len, blocks))] * 2), 0
    for block in blocks:
        metric[start : start + len(block), start : start + len(block)] = block
        start += len(block)
    return metric
