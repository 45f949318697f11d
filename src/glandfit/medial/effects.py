"""Whether shape follows a covariate or differs between groups, and where."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.aligned import AlignedShapes
from glandfit.statistics.association import Association, associate, coefficients, whole_test
from glandfit.statistics.design import Design


@dataclass(frozen=True, eq=False)
class ShapeEffect:
    """A linear model of aligned shapes, with its permutation tests.

    Attributes:
        explained: The share of the whole shape's variance, once adjusted, that is explained.
        p_value: Of any effect on the whole shape.
        atoms: The same at each atom, of its position, radius and spokes together.
        boundary: The same at each node of the boundary, of its offset along the normal.
        tangents: (k, d): how the structures' tangents change for one unit of each tested column.
        offsets_mm: (k, nodes): how far outward the boundary moves for it.
    """

    explained: float
    p_value: float
    atoms: Association
    boundary: Association
    tangents: Array
    offsets_mm: Array


def shape_effect(
    shapes: AlignedShapes, design: Design, *, permutations: int, seed: int
) -> ShapeEffect:
    """Fit and test a design. All its tests share the same shuffles."""
    atoms, boundary = (
        associate(values, design, permutations=permutations, seed=seed)
        for values in (shapes.atoms, shapes.offsets_mm[..., None])
    )
    return ShapeEffect(
        *whole_test(shapes.features, boundary, design, seed=seed),
        atoms,
        boundary,
        coefficients(np.hstack(list(shapes.tangents.values())), design),
        coefficients(shapes.offsets_mm, design),
    )


def left_out_scores(shapes: AlignedShapes, design: Design) -> Array:
    """(rows,): how far each lies along the direction in which shape follows one covariate.

    The direction is found without the row's own patient. With it, a shape's many dimensions would
    make any covariate seem to be followed.
    """
    rows, scores = design.residuals(shapes.features), np.empty(len(design.nuisance))
    values = design.residuals(design.tested)[:, 0]
    whole = values @ rows
    for patient in range(design.patient_count):
        own = design.row_patients == patient
        share = design.nuisance[own] @ design.nuisance[own].T
        # Adjusting made the others depend on this patient, by a part that the inverse takes out.
        unseen = np.linalg.pinv(np.eye(own.sum()) - share, 1e-9) @ rows[own]
        direction = whole - values[own] @ unseen
        scores[own] = unseen @ direction / (np.linalg.norm(direction) + 1e-12)
    return scores
