"""Variance within and between patients, by a one-way analysis of variance with random effects."""

from __future__ import annotations

import numpy as np

from glandfit.statistics.design import Array, means_by


def variance_components(values: Array, patients: Array) -> tuple[Array, Array]:
    """Split the variance of repeated measurements, of which patients may have unequal numbers.

    Args:
        values: (cases, ...).
        patients: (cases,), numbered from 0. There are two at least, and one with several cases.

    Returns:
        The variance within a patient, and that between patients' true means, each (...). Both are
        unbiased, so the second may be negative where it is small.

    Example:
        >>> variance_components(np.array([0.0, 2, 10, 12]), np.array([0, 0, 1, 1]))
        (np.float64(2.0), np.float64(49.0))
    """
    counts, means, cases = np.bincount(patients), means_by(values, patients), len(values)
    within = ((values - means[patients]) ** 2).sum(0) / (cases - len(counts))
    between = ((means[patients] - values.mean(0)) ** 2).sum(0) / (len(counts) - 1)
    usual_count = (cases - (counts**2).sum() / cases) / (len(counts) - 1)
    return within, (between - within) / usual_count
