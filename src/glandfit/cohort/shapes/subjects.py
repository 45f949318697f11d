"""A cohort's masks, read once and kept small. A case that cannot be used is named and left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from glandfit.cohort.discovery import Case, check_distinct, read_cohort
from glandfit.cohort.shapes.covariates import patient_column, patients_of
from glandfit.cohort.workers import Workers
from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.files import PathLike, is_path
from glandfit.io.label_names import Labels
from glandfit.medial import Fit
from glandfit.medial.aligned import AlignedShapes
from glandfit.medial.bootstrap import Map
from glandfit.medial.model import MIN_CASES
from glandfit.medial.targets import MaskTarget
from glandfit.medial.variation import PatientVariation
from glandfit.parallel import Progress
from glandfit.pipeline.shape.files import dice_of
from glandfit.pipeline.shape.fit import mask_reasons, size_reasons
from glandfit.pipeline.shape.inputs import drawn_solid

MAX_CASES = 5000


@dataclass(frozen=True, eq=False)
class Subject:
    """One structure of one case.

    Attributes:
        target: What a figure is fitted to.
        part: The cleaned mask's bounding box.
        notes: What was cleaned.
        reasons: Why that needs review.
    """

    target: MaskTarget
    part: Volume
    notes: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()

    def dice(self, fit: Fit) -> float:
        """Of a fit with the mask, on the mask's own grid."""
        return dice_of(fit, self.part.resampled(self.target.view, nearest=True))


def shape_cases(cohort: PathLike) -> list[Case]:
    """A cohort's cases, unless they are too few or too many, or one is listed twice."""
    cases = read_cohort(cohort, "masks")
    check_distinct(cases, cohort)
    mask, count = Counter(case.mask for case in cases).most_common(1)[0]
    if count > 1:
        raise InputError(f"In {cohort}, {count} cases have the mask {mask}. Keep one of them.")
    if not MIN_CASES <= len(cases) <= MAX_CASES:
        raise InputError(
            f"{cohort} has {len(cases)} masks. Statistics of shape need at least {MIN_CASES}, and "
            f"take at most {MAX_CASES}."
        )
    return cases


def read_subjects(
    cases: Sequence[Case],
    structure: str | None,
    pool: Workers,
    progress: Progress,
    labels: Labels | None = None,
) -> tuple[dict[str, Subject], dict[str, str]]:
    """The subjects by name in the cohort's order, and why each of the other cases is none."""
    paths = [case.mask.absolute() for case in cases if case.mask]
    if is_path(labels) and Path(labels).is_file():
        labels = Path(labels).absolute()
    outcomes: dict[int, Subject | Exception] = {}
    for index, outcome in pool.each(partial(_subject, structure=structure, labels=labels), paths):
        outcomes[index] = outcome
        progress("Reading", len(outcomes), len(cases))
    named = {case.name: outcomes[index] for index, case in enumerate(cases)}
    subjects = {name: each for name, each in named.items() if isinstance(each, Subject)}
    failures = {name: str(each) for name, each in named.items() if name not in subjects}
    if len(subjects) < MIN_CASES:
        raise InputError(
            f"Only {len(subjects)} of {len(cases)} masks can be used, and statistics of shape need "
            f"at least {MIN_CASES}. The first of the others: {next(iter(failures.values()))}"
        )
    return subjects, failures


def shown_map(pool: Workers, progress: Progress, stage: Callable[[], str] | str) -> Map:
    """The pool's map, with progress under the name of a stage."""

    def over(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        name = stage if isinstance(stage, str) else stage()
        return pool.map(work, items, lambda done: progress(name, done, len(items)))

    return over


def dice_by_name(
    subjects: Mapping[str, Subject], fits: Mapping[str, Fit], over: Map
) -> dict[str, float]:
    """Each fit's Dice with its mask."""
    pairs = [
        (subjects[name], replace(fit, model=fit.model.truncated(0))) for name, fit in fits.items()
    ]
    return dict(zip(fits, over(_dice, pairs), strict=True))


def fit_rows(
    subjects: Mapping[str, Subject], fits: Mapping[str, Fit], over: Map
) -> list[dict[str, Any]]:
    """How good each case's fit is."""
    rows = []
    for name, dice in dice_by_name(subjects, fits, over).items():
        subject, fit = subjects[name], fits[name]
        reasons = [
            *subject.reasons,
            *mask_reasons(fit, subject.target.view, dice),
            *size_reasons(fit),
        ]
        rows.append(
            {
                "case": name,
                "status": "review" if reasons else "pass",
                "dice": dice,
                "image_match": fit.match,
                "legal": fit.legality.legal,
                "volume_ml": fit.surface.volume_ml,
                "typicality": fit.typicality,
                "notes": " ".join([*reasons, *subject.notes]),
            }
        )
    return rows


def patient_variation(
    cases: Sequence[Case], fits: Mapping[str, Mapping[str, Fit]], patient: str | None = None
) -> PatientVariation | None:
    """The variation within and between patients, or None unless some have several scans.

    Args:
        cases: The cohort.
        fits: By case, and then by structure. A case without fits is passed over.
        patient: The column of patients, if it is not called patient or subject.
    """
    fitted = [case for case in cases if case.name in fits]
    patients = patients_of(fitted, patient_column(cases[0].columns, patient))
    if patients.max() + 1 == len(fitted):
        return None
    return PatientVariation.of(AlignedShapes.of([fits[case.name] for case in fitted]), patients)


def _dice(pair: tuple[Subject, Fit]) -> float:
    return pair[0].dice(pair[1])


def _subject(path: Path, structure: str | None, labels: Labels | None) -> Subject:
    solid = drawn_solid(path, structure, labels)
    return Subject(MaskTarget.of(solid.mask), solid.mask.cropped(), solid.notes, solid.reasons)
