"""Permutation tests of a multivariate linear model, at one place or corrected over many.

What is tested is first adjusted, then shuffled, then adjusted again. Winkler et al. (2014) call
that Smith's method.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glandfit.statistics.design import Array, Design, p_values
from glandfit.statistics.pca import principal_components

SIGNIFICANCE = 0.05
SHRINKAGE = 0.05
"""The share of the total variance that is added to each mode's, so that small ones stay quiet."""
_BATCH = 100


@dataclass(frozen=True, eq=False)
class Association:
    """How strongly the values at each place follow what is tested.

    Attributes:
        explained: (places,): partial R², the share of the variance left by the adjustment that
            is explained. It rises with the F of an analysis of variance.
        shuffled: (permutations,): the largest share of any place after each shuffle.
    """

    explained: Array
    shuffled: Array

    @property
    def p_values(self) -> Array:
        """(places,): corrected over all places."""
        return p_values(self.explained, self.shuffled)

    @property
    def significant(self) -> Array:
        """(places,): where the corrected p is under 0.05."""
        return self.p_values < SIGNIFICANCE


def associate(values: Array, design: Design, *, permutations: int, seed: int) -> Association:
    """Test (cases, places, d) values against a design.

    Example:
        >>> ages = np.arange(8.0)[:, None]
        >>> design = Design(ages, np.empty((8, 0)), np.arange(8))
        >>> associate(2 * ages[:, None], design, permutations=99, seed=0).p_values
        array([0.01])
    """
    residuals = design.residuals(values.reshape(len(values), -1))
    total = (residuals**2).sum(0).reshape(values.shape[1:]).sum(1) + 1e-12

    def explained(contrasts: Array) -> Array:
        """(n, rows, j) orthonormal contrasts to (n, places) shares."""
        along = np.swapaxes(contrasts, 1, 2).reshape(-1, len(residuals)) @ residuals
        return (along**2).reshape(len(contrasts), -1, *values.shape[1:]).sum((1, 3)) / total

    random, largest = np.random.default_rng(seed), []
    for start in range(0, permutations, _BATCH):
        shuffled = design.shuffled(design.contrast, random, min(_BATCH, permutations - start))
        shuffled -= design.nuisance @ (design.nuisance.T @ shuffled)
        largest.append(explained(np.linalg.qr(shuffled)[0]).max(1))
    return Association(explained(design.contrast[None])[0], np.concatenate(largest))


def whole_test(
    features: Array, local: Association, design: Design, *, seed: int
) -> tuple[float, float]:
    """Test whether (cases, d) features follow a design at all.

    Three statistics are ranked among the same shuffles, and the best rank counts. The plain share
    of the variance sees an effect on the main modes. The share after whitening, a regularised
    Hotelling's test, sees one that those modes hide. The strongest place sees a small patch.

    Args:
        features: (cases, d).
        local: The test at each place, of the same design.
        design: What is tested.
        seed: The one that `local` was made with.

    Returns:
        The plain share that is explained, and one p-value for all three.
    """
    found = principal_components(design.residuals(features))
    white = found.scores(features) / np.sqrt(found.variances + SHRINKAGE * found.total_variance)
    plain, whitened = (
        associate(values[:, None], design, permutations=len(local.shuffled), seed=seed)
        for values in (features, white)
    )
    return float(plain.explained[0]), _best_of([plain, whitened, local])


def _best_of(tests: Sequence[Association]) -> float:
    """Tippett's combination. Where the best ranks tie, the others decide."""
    statistics = [np.append(each.explained.max(), each.shuffled) for each in tests]
    ranks = np.log([np.searchsorted(np.sort(-each), 1e-12 - each) for each in statistics])
    strengths = -ranks.min(0) - 1e-7 * ranks.sum(0)
    return float(p_values(strengths[:1], strengths[1:])[0])


def coefficients(values: Array, design: Design) -> Array:
    """(k, d): the least-squares change of (cases, d) values for one unit of each tested column."""
    return np.linalg.lstsq(design.residuals(design.tested), design.residuals(values))[0]
