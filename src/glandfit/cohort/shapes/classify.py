"""`shape classify`: whether the groups of a cohort differ in shape, and where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.cohort.discovery import Case
from glandfit.cohort.shapes.build import bootstrapped, final_fits
from glandfit.cohort.shapes.subjects import fit_rows, read_subjects, shape_cases, shown_map
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.files import PathLike
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import column_key, encode_table
from glandfit.medial import Lattice, ShapeModel, surface_of
from glandfit.medial.bootstrap import generic_model
from glandfit.medial.groups import SIGNIFICANCE, GroupAnalysis, analyse_groups
from glandfit.parallel import Progress, silent
from glandfit.pipeline.shape.files import load_shape_model
from glandfit.version import __version__

FORMAT_VERSION = 1
KIND = "shape classify"
LEAST_IN_GROUP = 3
MAX_GROUPS = 8
MAX_PERMUTATIONS = 20_000
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", "-", "?")
"""As R, pandas, spreadsheets and people write a missing value."""


@dataclass(frozen=True, eq=False)
class ShapeClassification:
    column: str
    names: Sequence[str]
    """Of the groups, in the order of their numbers in `analysis`."""
    cases: Sequence[Mapping[str, Any]] = field(repr=False)
    """Each one's name and the quality of its fit."""
    analysis: GroupAnalysis = field(repr=False)
    unlabelled: Sequence[str]
    """Cases with a blank in the column, which were left out."""
    failures: Mapping[str, str]

    @property
    def balanced_accuracy(self) -> float:
        return self.analysis.separation.balanced_accuracy

    @property
    def p_value(self) -> float:
        return self.analysis.separation.p_value

    @property
    def notes(self) -> list[str]:
        notes, sizes = [], np.bincount(self.analysis.groups).tolist()
        if sizes == [LEAST_IN_GROUP] * 2:
            notes.append("Two groups of three are too small to reach p < 0.05.")
        if doubted := [row["case"] for row in self.cases if row["status"] == "review"]:
            notes.append(f"Check these fits, which took part: {', '.join(doubted)}.")
        return notes

    def to_json(self) -> dict[str, Any]:
        found = self.analysis
        groups = zip(self.names, np.bincount(found.groups), found.volumes_ml, strict=True)
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "column": self.column,
            "groups": [
                {"name": name, "cases": int(count), "mean_volume_ml": round(float(volume), 2)}
                for name, count, volume in groups
            ],
            "balanced_accuracy": round(self.balanced_accuracy, 4),
            "chance": round(1 / len(self.names), 4),
            "p_value": self.p_value,
            "folds": found.separation.folds,
            "permutations": len(found.separation.shuffled),
            "atoms_that_differ": int((found.atom_p_values < SIGNIFICANCE).sum()),
            "boundary_share_that_differs": round(float(found.differing.mean()), 4),
            "volume_p_value": found.volume_p_value,
            "notes": self.notes,
            "unlabelled": list(self.unlabelled),
            "failures": dict(self.failures),
        }

    def save(self, folder: PathLike) -> Path:
        from glandfit.report.shape_cohort import groups_report

        found = self.analysis
        judged = zip(self.cases, found.groups, found.separation.predicted, strict=True)
        row, column = found.mean.lattice.places.T
        offsets = {f"offset_{n}_mm": each for n, each in enumerate(found.offsets_mm, 1)}
        files = {
            "predictions.csv": encode_table(
                {"case": case["case"], "group": self.names[true], "predicted": self.names[guess]}
                | dict(case)
                for case, true, guess in judged
            ),
            "atoms.csv": _table(
                row=row,
                column=column,
                **dict(zip("xyz", found.mean.centres.T, strict=True)),
                explained=found.atom_shares,
                p_value=found.atom_p_values,
            ),
            "boundary.csv": _table(
                **dict(zip("xyz", found.boundary.T, strict=True)),
                **offsets,
                p_value=found.boundary_p_values,
            ),
            "report.html": groups_report(found, self.to_json()).encode(),
            "result.json": encode_json(self.to_json()),
        }
        for number, mean in enumerate(found.group_means, 1):
            files[f"mean_{number}.stl"] = encode_surface(surface_of(mean))
        return save_folder(folder, files, kind=KIND)


def classify_shapes(
    cohort: PathLike,
    group: str,
    *,
    model: PathLike | ShapeModel | None = None,
    permutations: int = 999,
    seed: int = 0,
    structure: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> ShapeClassification:
    """Tell the groups in a manifest's column `group` apart by shape, without pose or size.

    The cases are fitted with `model`, or else with one that is bootstrapped from them without
    sight of their groups.
    """
    if not 19 <= permutations <= MAX_PERMUTATIONS or seed < 0:
        raise InputError(f"Ask for 19 to {MAX_PERMUTATIONS} permutations, and a seed of 0 or more.")
    cases = shape_cases(cohort)
    labels = _labels(cases, group, cohort)
    _check_groups(list(labels.values()), group, cohort)
    chosen = None if model is None else load_shape_model(model)
    with workers(jobs) as pool:
        labelled = [case for case in cases if case.name in labels]
        subjects, unread = read_subjects(labelled, structure, pool, progress)
        if chosen is None:
            start = generic_model((each.target for each in subjects.values()), Lattice())
            chosen = bootstrapped(subjects, start, pool, progress)
        fits, unfitted = final_fits(subjects, chosen, pool, progress)
        rows = fit_rows(subjects, fits, shown_map(pool, progress, "Scoring"))
    failures, kept = unread | unfitted, [labels[name] for name in fits]
    _check_groups(kept, group, f"{cohort}, without {len(failures)} cases that could not be fitted")
    names, groups = np.unique(kept, return_inverse=True)
    analysis = analyse_groups(list(fits.values()), groups, permutations=permutations, seed=seed)
    unlabelled = [case.name for case in cases if case.name not in labels]
    return ShapeClassification(group, names.tolist(), rows, analysis, unlabelled, failures)


def _labels(cases: Sequence[Case], group: str, cohort: PathLike) -> dict[str, str]:
    if (key := column_key(group)) not in cases[0].columns:
        known = ", ".join(cases[0].columns)
        advice = f"It has {known}." if known else "List the masks and their groups in a CSV."
        raise InputError(f"{cohort} has no column {group!r}. {advice}")
    labelled = [case for case in cases if case.columns[key].casefold() not in _BLANKS]
    patients = Counter(case.columns.get("patient") for case in labelled)
    if twice := [patient for patient, count in patients.items() if patient and count > 1]:
        raise InputError(
            f"In {cohort}, the patient {twice[0]!r} has several cases. The test takes cases to be "
            "independent, so keep one of each patient."
        )
    return {case.name: case.columns[key] for case in labelled}


def _check_groups(labels: Sequence[str], group: str, cohort: PathLike) -> None:
    counts = Counter(labels)
    if not 2 <= len(counts) <= MAX_GROUPS:
        raise InputError(
            f"In {cohort}, the column {group!r} has {len(counts)} different values. Choose one "
            f"that divides the cases into 2 to {MAX_GROUPS} groups."
        )
    name, count = counts.most_common()[-1]
    if count < LEAST_IN_GROUP:
        raise InputError(
            f"In {cohort}, the group {name!r} has {count} of the {LEAST_IN_GROUP} cases that each "
            "needs. Merge it with another, or leave its cells blank."
        )


def _table(**columns: Array) -> bytes:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return encode_table(dict(zip(columns, row, strict=True)) for row in rows)
