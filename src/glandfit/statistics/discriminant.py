"""Telling groups apart by regularised linear discriminant analysis, with nothing tuned."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.statistics.association import SHRINKAGE
from glandfit.statistics.design import Array, Design, p_values
from glandfit.statistics.pca import principal_components

_MOST_FOLDS = 10
_FEW_ROWS = 24
"""Shuffles within the folds of so few rows are too few to give a small p-value."""
_MOST_MODES = 40
"""Later modes have too little variance to count beside the shrinkage."""
_BATCH_VALUES = 500_000


@dataclass(frozen=True, eq=False)
class Separation:
    """How well a classifier tells groups apart, in folds that never split a patient.

    Attributes:
        groups: (rows,): the true group of each row of the design.
        predicted: (rows,): its group according to a classifier that never saw its patient.
        balanced_accuracy: The mean, over the groups, of the share that was recognised.
        shuffled: (permutations,): the same score after each shuffle.
        folds: How many there were.
    """

    groups: Array
    predicted: Array
    balanced_accuracy: float
    shuffled: Array
    folds: int

    @property
    def p_value(self) -> float:
        """How often a shuffle scores at least as well."""
        return float(p_values(np.array([self.balanced_accuracy]), self.shuffled)[0])


def separation(
    features: Array, groups: Array, design: Design, *, permutations: int, seed: int
) -> Separation:
    """Cross-validate a classifier, and repeat that for each shuffle.

    Each fold learns the adjustment from its training rows. A shuffle moves the adjusted features
    and leaves the groups and covariates together, after Freedman and Lane (1983).

    Args:
        features: (cases, d).
        groups: (cases,), numbered from 0.
        design: With those groups as what is tested.
        permutations: How many shuffles.
        seed: Of the folds and the shuffles.

    Example:
        >>> groups = np.arange(8) % 2
        >>> design = Design(groups[:, None], np.empty((8, 0)), np.arange(8))
        >>> separation(np.eye(2)[groups], groups, design, permutations=19, seed=0).balanced_accuracy
        1.0
    """
    random, groups = np.random.default_rng(seed), groups[design.first_cases]
    rows, folds = design.residuals(features), _folds(groups, design, random)
    rows = rows @ principal_components(rows, most=_MOST_MODES).modes.T
    labels = np.tile(groups, (permutations + 1, 1))
    if len(rows) > _FEW_ROWS and design.nuisance.shape[1] == 1 and not design.within:
        # Shuffling the groups within the folds is as exact here, and needs one whitening only.
        for fold in range(folds.max() + 1):
            labels[1:, folds == fold] = random.permuted(labels[1:, folds == fold], axis=1)
        predicted = _predicted(rows[None], labels, design.nuisance, folds)
    else:
        parts = [_predicted(rows[None], labels[:1], design.nuisance, folds)]
        batch = max(1, _BATCH_VALUES // max(rows.size, 1))
        for start in range(0, permutations, batch):
            shuffled = design.shuffled(rows, random, min(batch, permutations - start))
            parts.append(_predicted(shuffled, labels[:1], design.nuisance, folds))
        predicted = np.concatenate(parts)
    sizes = np.bincount(groups)
    scores = ((predicted == labels) / sizes[labels]).sum(1) / len(sizes)
    return Separation(groups, predicted[0], float(scores[0]), scores[1:], int(folds.max()) + 1)


def _folds(groups: Array, design: Design, random: np.random.Generator) -> Array:
    """(rows,): whole patients, dealt group by group so that every fold has its share of each."""
    held = np.zeros(design.patient_count, int)
    np.add.at(held, design.row_patients, 2**groups)
    count = min(_MOST_FOLDS, int(np.bincount(groups).min()))
    folds = np.empty(len(held), int)
    folds[np.lexsort((random.random(len(held)), held))] = np.arange(len(held)) % count
    return folds[design.row_patients]


def _predicted(features: Array, labels: Array, nuisance: Array, folds: Array) -> Array:
    """(n, rows) groups, from (n or 1, rows, d) features and (n or 1, rows) labels."""
    predicted = np.empty((max(len(features), len(labels)), len(folds)), int)
    for fold in range(folds.max() + 1):
        tested = folds == fold
        adjusted = features - nuisance @ (np.linalg.pinv(nuisance[~tested]) @ features[:, ~tested])
        known, new = adjusted[:, ~tested], adjusted[:, tested]
        scatter = np.swapaxes(known, 1, 2) @ known
        ridge = SHRINKAGE * np.trace(scatter, axis1=1, axis2=2) + 1e-12
        scatter += ridge[:, None, None] * np.eye(scatter.shape[1])
        members = labels[:, None, ~tested] == np.arange(labels.max() + 1)[:, None]
        centres = (members / np.maximum(members.sum(2, keepdims=True), 1)) @ known
        weights = np.swapaxes(np.linalg.solve(scatter, np.swapaxes(centres, 1, 2)), 1, 2)
        nearness = 2 * weights @ np.swapaxes(new, 1, 2) - (weights * centres).sum(2, keepdims=True)
        predicted[:, tested] = nearness.argmax(1)
    return predicted
