"""`shape compare`: the m-rep against a point distribution model of the same cohort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.cohort.discovery import Case
from glandfit.cohort.shapes.build import bootstrapped, check_options
from glandfit.cohort.shapes.covariates import patient_column, patients_of
from glandfit.cohort.shapes.subjects import Subject, read_subjects, shape_cases, shown_map
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Lattice, Settings
from glandfit.medial.bootstrap import fit_all
from glandfit.medial.comparison import (
    MODE_COUNTS,
    Described,
    MedialStatistics,
    PointStatistics,
    Quality,
    qualities,
)
from glandfit.medial.model import MIN_CASES
from glandfit.medial.pointmodel import corresponding_points, matched_points, point_components
from glandfit.medial.spaces import SpaceName
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget
from glandfit.parallel import Progress, silent
from glandfit.pipeline.shape.fit import lattice_of
from glandfit.report.notebook import notebook_html
from glandfit.version import __version__

FORMAT_VERSION = 1
KIND = "shape compare"
MAX_SAMPLES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class ShapeComparison:
    """Two kinds of model of one cohort, measured alike.

    Attributes:
        qualities: For `"m-rep"` and `"point model"`, at each of several numbers of modes.
        cases: How many took part.
        samples: How many random shapes were drawn for each number of modes.
        folds: In how many folds generalisation was measured.
        failures: The cases that were left out, and why.

    Example:
        >>> ten = Quality(10, 0.9, 0.93, 0.91, 1.0, 1.0, 0.89)
        >>> ShapeComparison({"m-rep": [ten]}, 57, 100, 5, {}).table()[0]["generalisation"]
        0.93
    """

    qualities: Mapping[str, Sequence[Quality]]
    cases: int
    samples: int
    folds: int
    failures: Mapping[str, str]

    def __repr__(self) -> str:
        return f"<ShapeComparison of an m-rep and a point model on {self.cases} cases>"

    def _repr_html_(self) -> str:
        from glandfit.report.shape_cohort import quality_chart

        return notebook_html(
            "M-rep against point model",
            {"Cases": self.cases, "Folds": self.folds},
            reasons=[f"Left out {name}: {why}" for name, why in self.failures.items()],
            rows=self.table(),
            picture=quality_chart(self.qualities, "generalisation"),
        )

    def table(self) -> list[dict[str, Any]]:
        """The rows of `comparison.csv`."""
        return [
            {"model": name, **asdict(each)}
            for name, curve in self.qualities.items()
            for each in curve
        ]

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "cases": self.cases,
            "samples": self.samples,
            "folds": self.folds,
            "comparison": self.table(),
            "failures": dict(self.failures),
        }

    def save(self, folder: PathLike) -> Path:
        """Write `comparison.csv`, `report.html` and `result.json`, and return the folder."""
        from glandfit.report.shape_cohort import comparison_report

        files = {
            "comparison.csv": encode_table(self.table()),
            "report.html": comparison_report(self.qualities, self.to_json()).encode(),
            "result.json": encode_json(self.to_json()),
        }
        return save_folder(folder, files, kind=KIND)


def compare_shape_models(
    cohort: PathLike,
    *,
    lattice: str | Lattice | None = None,
    space: SpaceName = "symmetric",
    samples: int = 100,
    folds: int = 5,
    patient: str | None = None,
    seed: int = 0,
    structure: str | None = None,
    labels: Labels | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> ShapeComparison:
    """Build an m-rep and an entropy-optimised point model of a cohort, and measure them alike.

    Each fold builds both anew, with their correspondence, so this takes about `folds` times as
    long as `build_shape_model`.

    Args:
        cohort: A manifest with a `mask` column, or a folder of masks or meshes.
        lattice: The m-rep's rows and columns, as for `build_shape_model`.
        space: The geometry of its statistics: `"symmetric"` or `"lie"`.
        samples: How many random shapes to draw for each number of modes.
        folds: Of the patients. A small cohort gets more, so that five cases remain in each.
        patient: The column that says which scans are of one patient, as for `regress_shapes`.
        seed: Of the random shapes.
        structure: The name or label, where mask files hold several.
        labels: Names for the labels of bare label maps.
        jobs: Cores to use; by default all.
        progress: Is told each stage's name, and how much of it is done.

    Returns:
        Each model's compactness, generalisation, specificity and legality.

    Raises:
        InputError: The cohort is refused or too small. A single bad case is not: see `failures`.

    Example:
        >>> glandfit.compare_shape_models("cohort.csv", samples=5, folds=3, lattice="3x3", jobs=1)
        <ShapeComparison of an m-rep and a point model on 8 cases>
    """
    size, cases = lattice_of(lattice), shape_cases(cohort)
    check_options(space)
    if not 0 < samples <= MAX_SAMPLES or seed < 0 or folds < 2:
        raise InputError(
            f"Ask for 1 to {MAX_SAMPLES} samples and 2 or more folds, with a seed of 0 or more."
        )
    column = patient_column(cases[0].columns, patient)
    _held_out(cases, column, folds)
    with workers(jobs) as pool:
        subjects, failures = read_subjects(cases, structure, pool, progress, labels)

        def medial(known: Sequence[str], new: Sequence[str], stage: str) -> Described:
            """The m-rep of some cases, fitted to others. Any that fails is dropped from all."""
            part = {name: subjects[name] for name in known}
            start = generic_model((each.target for each in part.values()), size, space)
            model = bootstrapped(part, start, pool, lambda _, *done: progress(stage, *done))
            targets = {name: subjects[name].target for name in new}
            fits, unfitted = fit_all(targets, model, Settings(detailed=None), pool.map)
            failures.update(unfitted)
            figures = [fit.smooth for fit in fits.values()]
            return Described(MedialStatistics(model), figures, [targets[name] for name in fits])

        medials = [medial(list(subjects), list(subjects), "All cases")]
        used = [case for case in cases if case.name not in failures]
        names = [case.name for case in used]
        splits = [
            ([n for n in names if n not in new], new) for new in _held_out(used, column, folds)
        ]
        medials += [medial(*split, f"Fold {number}") for number, split in enumerate(splits, 1)]
        pairs = [(_targets(subjects, names), list[MaskTarget]())] + [
            (_targets(subjects, known), list(fold.targets))
            for (known, _), fold in zip(splits, medials[1:], strict=True)
        ]
        points = list(shown_map(pool, progress, "Point model")(_point_model, pairs))
        most = min(len(each.statistics.shares) for each in medials + points)
        counts, over = [n for n in MODE_COUNTS if n <= most], shown_map(pool, progress, "Comparing")
        found = {
            name: qualities(whole, rest, counts, samples=samples, seed=seed, over=over)
            for name, (whole, *rest) in (("m-rep", medials), ("point model", points))
        }
    return ShapeComparison(found, len(used), samples, len(splits), failures)


def _held_out(cases: Sequence[Case], column: str, folds: int) -> list[list[str]]:
    """The names in each fold: the fewest folds, from `folds` on, that each leave enough cases."""
    patients, names = patients_of(cases, column), np.array([case.name for case in cases])
    for count in range(min(folds, patients.max() + 1), patients.max() + 2):
        if len(cases) - np.bincount(patients % count).max() >= MIN_CASES:
            return [names[patients % count == fold].tolist() for fold in range(count)]
    raise InputError(
        f"The cohort is too small to compare models: {MIN_CASES} cases must remain when any one "
        "patient is left out. Add patients."
    )


def _targets(subjects: Mapping[str, Subject], names: Sequence[str]) -> list[MaskTarget]:
    return [subjects[name].target for name in names]


def _point_model(targets: tuple[Sequence[MaskTarget], Sequence[MaskTarget]]) -> Described:
    """The point model of the first targets, describing the second, or else its own."""
    known, new = targets
    model = point_components(points := corresponding_points(known))
    shapes = matched_points(new, model) if new else points
    return Described(PointStatistics(model), list(shapes), new or known)
