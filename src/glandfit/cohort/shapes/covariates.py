"""A manifest's columns as the design of a test, which is refused if they cannot support one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glandfit.cohort.discovery import Case
from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.tables import column_key, read_number
from glandfit.medial.model import MIN_CASES
from glandfit.statistics.association import SIGNIFICANCE
from glandfit.statistics.design import Design, share_within

LEAST_IN_GROUP = 3
MAX_GROUPS = 8
LEAST_FREEDOM = 4
"""The fewest degrees of freedom that a test must leave for its residuals."""
CONFOUNDED, RELATED = 0.95, 0.3
"""Covariates that explain this much of what is tested are refused, and this much are named."""
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", "-", "?")
"""As R, pandas, spreadsheets and people write a missing value."""
_PATIENT_COLUMNS = [
    word + ending for word in ("patient", "subject", "participant") for ending in ("", "_id", "id")
]


@dataclass(frozen=True)
class Covariate:
    """A column of the manifest, or a volume that the fits give.

    Attributes:
        name: As the user gave it.
        key: The column's key, or empty for a volume.
        structures: For a volume, which of the structures it sums, counted from 0.
    """

    name: str
    key: str = ""
    structures: tuple[int, ...] = ()

    def is_blank(self, case: Case) -> bool:
        """Whether a case has no value."""
        return bool(self.key) and case.columns[self.key].casefold() in _BLANKS

    def categories(self, cases: Sequence[Case], *, always: bool = False) -> list[str]:
        """Its different values in order, or nothing if most are numbers, unless `always`."""
        cells = [case.columns[self.key] for case in cases if self.key]
        numeric = 2 * sum(_is_number(cell, self.key) for cell in cells) >= len(cells)
        return [] if numeric and not always else sorted(set(cells))

    def values(self, cases: Sequence[Case], volumes: Array, *, groups: bool = False) -> Array:
        """(cases, k): its numbers, a volume's base-2 logarithm, or 0 and 1 for each later category.

        Raises:
            InputError: Some of its cells are numbers and others are not.
        """
        if not self.key:
            return np.log2(volumes[:, self.structures].sum(1, keepdims=True))
        if names := self.categories(cases, always=groups):
            return np.array(
                [[case.columns[self.key] == n for n in names[1:]] for case in cases], int
            )
        numbers = []
        for case in cases:
            try:
                numbers.append([read_number(case.columns[self.key], self.name)])
            except InputError as error:
                raise InputError(f"In the case {case.name!r}, {error}") from None
        return np.array(numbers)


@dataclass(frozen=True)
class Question:
    """What a user asks of a cohort.

    Attributes:
        tested: The groups, or the covariate to regress on.
        adjusted: The covariates to adjust for.
        grouped: Whether `tested` divides the cases into groups.
        patient: The key of the column of patients, or empty if each case is one.
    """

    tested: Covariate
    adjusted: tuple[Covariate, ...]
    grouped: bool
    patient: str

    @classmethod
    def of(
        cls,
        columns: Mapping[str, str],
        tested: str,
        adjust: str | Sequence[str],
        *,
        grouped: bool,
        patient: str | None,
        structures: Sequence[str],
    ) -> Question:
        """Look up names among the columns of a manifest's row, and then among the volumes.

        Raises:
            InputError: A name is neither, or is given twice.
        """
        volumes: dict[str, tuple[int, ...]]
        volumes = {column_key(f"{name} volume"): (at,) for at, name in enumerate(structures)}
        volumes["volume"] = tuple(range(len(structures)))

        def found(name: str, measured: bool = True) -> Covariate:
            key = column_key(name)
            if key not in columns and measured and key.removesuffix("_ml") in volumes:
                return Covariate(name, structures=volumes[key.removesuffix("_ml")])
            return Covariate(name, _key_of(name, columns))

        names = [
            part.strip()
            for text in ([adjust] if isinstance(adjust, str) else adjust)
            for part in ([text] if column_key(text) in columns else text.split(","))
        ]
        first, *others = chosen = [found(tested, not grouped), *map(found, names)]
        for at, each in enumerate(chosen):
            if any(replace(earlier, name=each.name) == each for earlier in chosen[:at]):
                raise InputError(f"{each.name!r} is given twice. Take it out of --adjust.")
        return cls(first, tuple(others), grouped, patient_column(columns, patient))

    def blanks(self, cases: Sequence[Case]) -> dict[str, list[str]]:
        """By covariate, the cases that have no value, if any."""
        blanks = {
            each.name: [case.name for case in cases if each.is_blank(case)]
            for each in (self.tested, *self.adjusted)
        }
        if empty := [name for name, names in blanks.items() if len(names) == len(cases)]:
            raise InputError(f"The column {empty[0]!r} is empty. Fill it in.")
        return {name: names for name, names in blanks.items() if names}

    def check(self, cases: Sequence[Case]) -> None:
        """Refuse what can be refused before any mask is read."""
        if cases and self.tested.key:
            self.without_volumes().design(cases, np.empty(0))
        if len(cases) < MIN_CASES:
            raise InputError(
                f"Only {len(cases)} cases have a value in every column that is asked for, which is "
                "too small a cohort to test."
            )

    def without_volumes(self) -> Question:
        """The same, adjusted only for the manifest's columns."""
        return replace(self, adjusted=tuple(each for each in self.adjusted if each.key))

    def design(self, cases: Sequence[Case], volumes: Array, within: bool | None = None) -> Design:
        """The design for cases that have every value, and their (cases, structures) volumes in ml.

        Unless `within` says, it compares a patient's scans with each other if most of the variance
        of what is tested lies within patients, and otherwise compares patients.

        Raises:
            InputError: A covariate is constant or confounded, or the cohort is too small.
        """
        self._check_kind(cases)
        tested = self.tested.values(cases, volumes, groups=self.grouped)
        adjusted = {each.name: each.values(cases, volumes) for each in self.adjusted}
        for name, values in {self.tested.name: tested, **adjusted}.items():
            if not np.ptp(values, axis=0).any():
                raise InputError(
                    f"{name!r} is constant: all {len(cases)} cases have the same value, so it can "
                    "explain nothing. Leave it out, or check the column."
                )
        patients = patients_of(cases, self.patient)
        within = share_within(tested, patients) > 0.5 if within is None else within
        design = Design(tested, np.hstack([tested[:, :0], *adjusted.values()]), patients, within)
        if self.grouped:
            self._check_groups(cases, design)
        self._check_size(design)
        if design.confounding >= CONFOUNDED or design.contrast.shape[1] < tested.shape[1]:
            shares = self.confounding(cases, volumes, design)
            if not (names := [n for n in shares if shares[n] >= CONFOUNDED] or list(shares)):
                raise InputError(f"{self.tested.name!r} varies too little {level_of(design)}.")
            raise InputError(
                f"{self.tested.name!r} is confounded with {' and '.join(map(repr, names))}, which "
                f"explains {design.confounding:.0%} of it, so no test can tell their effects "
                "apart. Add cases in which they differ, or test it unadjusted and say so."
            )
        return design

    def confounding(
        self, cases: Sequence[Case], volumes: Array, design: Design
    ) -> dict[str, float]:
        """By name, the share of what is tested that each covariate explains by itself."""
        return {
            each.name: replace(design, adjusted=each.values(cases, volumes)).confounding
            for each in self.adjusted
        }

    def _check_kind(self, cases: Sequence[Case]) -> None:
        name, found = self.tested.name, self.tested.categories(cases, always=self.grouped)
        if self.grouped and len(found) > MAX_GROUPS:
            raise InputError(
                f"The column {name!r} has {len(found)} different values. Choose one that divides "
                f"the cases into 2 to {MAX_GROUPS} groups, or use `shape regress` for numbers."
            )
        if not self.grouped and len(found) > 1:
            raise InputError(
                f"The column {name!r} holds text such as {found[0]!r}, not numbers. Use "
                "`shape classify` for groups."
            )

    def _check_groups(self, cases: Sequence[Case], design: Design) -> None:
        groups, first = [case.columns[self.tested.key] for case in cases], design.first_cases
        for case, group, row in zip(cases, groups, design.row_of, strict=True):
            if row >= 0 and (other := groups[first[row]]) != group:
                raise InputError(
                    f"The patient {case.columns[self.patient]!r} is in the groups {other!r} and "
                    f"{group!r}, whereas most patients are in one. Keep one group for each."
                )
        counts = Counter(groups[index] for index in first)
        if counts[name := min(sorted(set(groups)), key=counts.__getitem__)] < LEAST_IN_GROUP:
            units = "patients" if len(first) < len(cases) else "cases"
            raise InputError(
                f"The group {name!r} has {counts[name]} of the {LEAST_IN_GROUP} {units} that each "
                "needs, and is too small. Merge it with another, or leave its cells blank."
            )

    def _check_size(self, design: Design) -> None:
        count, cases = design.patient_count, len(design.patients)
        units = f"{count} patients" if count < cases else f"{count} cases"
        start = f"The cohort is too small to test {self.tested.name!r}"
        if design.least_p_value >= SIGNIFICANCE - 1e-9:
            among = " in whom it varies" * design.within
            raise InputError(
                f"{start}: with these {units}{among}, no result could have a p under "
                f"{design.least_p_value:.2g}. Add patients."
            )
        if (short := LEAST_FREEDOM - design.freedom) > 0:
            names = " and ".join(repr(each.name) for each in self.adjusted)
            advice = f", or adjust for less than {names}" * bool(names)
            raise InputError(f"{start} on {units}. Add at least {short} more{advice}.")


def level_of(design: Design) -> str:
    """What a design compares: `between patients` or `within patients`."""
    return "within patients" if design.within else "between patients"


def patient_column(columns: Mapping[str, str], name: str | None = None) -> str:
    """The key of the column `name`, or else of one called patient or subject, or else nothing."""
    if name is not None:
        return _key_of(name, columns)
    return next((key for key in _PATIENT_COLUMNS if key in columns), "")


def patients_of(cases: Sequence[Case], column: str) -> Array:
    """(cases,): each one's patient, numbered from 0. A blank is a patient of its own."""
    numbers: dict[str | int, int] = {}
    cells = (case.columns.get(column, "") for case in cases)
    names = (at if cell.casefold() in _BLANKS else cell for at, cell in enumerate(cells))
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])


def _key_of(name: str, columns: Mapping[str, str]) -> str:
    if (key := column_key(name)) not in columns:
        known = ", ".join(columns)
        advice = f"It has {known}." if known else "List the masks and their values in a CSV."
        raise InputError(f"The cohort has no column {name!r}. {advice}")
    return key


def _is_number(cell: str, heading: str) -> bool:
    try:
        read_number(cell, heading)
    except InputError:
        return False
    return True
