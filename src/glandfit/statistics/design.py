"""The design of a test: what is tested, what it is adjusted for, and what may be shuffled.

The patient is the unit of every test. Between patients, each one's scans are averaged and whole
patients are permuted. Within patients, each one's mean is taken out, and the sign of all of a
patient's deviations is flipped at once, which holds however that patient's scans are correlated.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Design:
    """A linear model of cases, which it turns into the rows that are analysed.

    Attributes:
        tested: (cases, k): a covariate, or one column for each group but the first.
        adjusted: (cases, q): the covariates to adjust for. An intercept is added.
        patients: (cases,): each case's patient, numbered from 0.
        within: Whether to compare each patient's scans with each other, rather than patients.

    Example:
        >>> weeks, patients = np.array([[0], [1], [0], [2]]), np.array([0, 0, 1, 1])
        >>> Design(weeks, np.empty((4, 0)), patients, within=True).rows(weeks).ravel()
        array([-0.5,  0.5, -1. ,  1. ])
    """

    tested: Array
    adjusted: Array
    patients: Array
    within: bool = False

    @cached_property
    def row_of(self) -> Array:
        """(cases,): the row that each is averaged into, or -1 if it takes no part.

        Within patients, there is a row for each value that is tested, if a patient has several.
        """
        if not self.within:
            return self.patients
        keys = np.column_stack([self.patients, self.tested])
        cells, cell_of = np.unique(keys, axis=0, return_inverse=True)
        owners = cells[:, 0].astype(int)
        kept = np.bincount(owners)[owners] > 1
        return np.where(kept, kept.cumsum() - 1, -1)[cell_of.ravel()]

    @cached_property
    def first_cases(self) -> Array:
        """(rows,): the first case of each."""
        rows, first = np.unique(self.row_of, return_index=True)
        return first[rows >= 0]

    @cached_property
    def row_patients(self) -> Array:
        """(rows,): each one's patient, among those who take part, numbered from 0."""
        return np.unique(self.patients[self.first_cases], return_inverse=True)[1]

    @property
    def patient_count(self) -> int:
        """How many patients take part."""
        return int(self.row_patients.max(initial=-1)) + 1

    def rows(self, values: Array) -> Array:
        """(cases, ...) values as (rows, ...)."""
        used = self.row_of >= 0
        means = means_by(values[used], self.row_of[used])
        if self.within:
            return means - means_by(means, self.row_patients)[self.row_patients]
        return means

    @cached_property
    def nuisance(self) -> Array:
        """(rows, r): an orthonormal basis of the intercept and of what is adjusted for."""
        columns = self.rows(_standardised(self.adjusted))
        return _basis(np.column_stack([np.ones(len(columns)), columns]))

    def residuals(self, values: Array) -> Array:
        """(cases, d) values as (rows, d), less what the adjustment explains."""
        rows = self.rows(values)
        return rows - self.nuisance @ (self.nuisance.T @ rows)

    @cached_property
    def contrast(self) -> Array:
        """(rows, j): an orthonormal basis of what is tested, once adjusted. It may be empty."""
        return _basis(self.residuals(_standardised(self.tested)))

    @property
    def freedom(self) -> int:
        """The degrees of freedom that are left for the residuals."""
        means = (self.patient_count - 1) * self.within
        return len(self.nuisance) - means - self.nuisance.shape[1] - self.contrast.shape[1]

    @property
    def confounding(self) -> float:
        """The largest share of any contrast of what is tested that the adjustment explains."""
        rows = self.rows(_standardised(self.tested))
        overlap = self.nuisance.T @ _basis(rows - rows.mean(0))
        return float(np.linalg.norm(overlap, 2) ** 2) if overlap.size else 0.0

    @property
    def least_p_value(self) -> float:
        """One over the number of shuffles that the test can tell apart."""
        if self.within:
            return min(2.0 ** (1 - self.patient_count), 1.0)
        counts = np.unique(self.rows(self.tested).round(9), axis=0, return_counts=True)[1].tolist()
        # Groups of one size can trade places, and so can the two ends of an evenly spread scale.
        if self.tested.shape[1] == 1:
            symmetries = [2] * (counts == counts[::-1] and len(counts) > 1)
        else:
            symmetries = list(Counter(counts).values())
        alike = sum(math.lgamma(count + 1) for count in counts + symmetries)
        return math.exp(alike - math.lgamma(sum(counts) + 1))

    def shuffled(self, rows: Array, random: np.random.Generator, count: int) -> Array:
        """(count, rows, d): shuffles of (rows, d) values that keep each patient whole."""
        if self.within:
            signs = random.choice([-1.0, 1.0], (count, self.patient_count))
            return signs[:, self.row_patients, None] * rows
        return rows[random.permuted(np.tile(np.arange(len(rows)), (count, 1)), axis=1)]


def means_by(values: Array, labels: Array) -> Array:
    """(labels, ...): the means of the (n, ...) values under each label, which count from 0."""
    counts = np.bincount(labels)
    sums = np.zeros((len(counts), *values.shape[1:]))
    np.add.at(sums, labels, values)
    return (sums.T / counts).T


def share_within(values: Array, patients: Array) -> float:
    """The share of the variance of (cases, d) values that lies within patients."""
    inside = ((values - means_by(values, patients)[patients]) ** 2).sum()
    return float(inside / (((values - values.mean(0)) ** 2).sum() or 1))


def p_values(observed: Array, shuffled: Array) -> Array:
    """For each observed statistic: (1 + shuffles at least as large) / (1 + shuffles)."""
    return (1 + (shuffled >= observed[:, None] - 1e-12).sum(1)) / (1 + len(shuffled))


def _standardised(columns: Array) -> Array:
    spread = columns.std(0)
    return (columns - columns.mean(0)) / np.where(spread > 0, spread, 1)


def _basis(columns: Array) -> Array:
    """Of columns whose entries are about 1 in size."""
    vectors, strengths, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, strengths > 1e-7]
