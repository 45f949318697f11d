"""Whether groups of shapes differ, and where: a classifier and permutation tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.aligned import AlignedShapes
from glandfit.medial.effects import ShapeEffect, shape_effect
from glandfit.medial.figure import Figure
from glandfit.statistics.design import Design
from glandfit.statistics.discriminant import Separation, separation


@dataclass(frozen=True, eq=False)
class GroupAnalysis:
    """How groups of aligned shapes differ, once adjusted.

    Attributes:
        groups: (cases,): each one's group, numbered from 0.
        separation: How well a classifier tells them apart.
        effect: The analysis of variance, of the whole shape and at each place.
        group_means: For each group, its mean figure of each structure.
        offsets_mm: (groups, nodes): how far outside the common mean boundary each group's lies.
    """

    groups: Array
    separation: Separation
    effect: ShapeEffect
    group_means: Sequence[Mapping[str, Figure]]
    offsets_mm: Array


def analyse_groups(
    shapes: AlignedShapes, design: Design, *, permutations: int, seed: int
) -> GroupAnalysis:
    """Test a design whose tested columns mark the members of each group but the first."""
    groups = (design.tested @ np.arange(1, design.tested.shape[1] + 1)).astype(int)
    effect = shape_effect(shapes, design, permutations=permutations, seed=seed)
    from_mean = np.eye(groups.max() + 1)[:, 1:] - design.tested.mean(0)
    return GroupAnalysis(
        groups,
        separation(shapes.features, groups, design, permutations=permutations, seed=seed),
        effect,
        [shapes.figures(each) for each in from_mean @ effect.tangents],
        from_mean @ effect.offsets_mm,
    )
