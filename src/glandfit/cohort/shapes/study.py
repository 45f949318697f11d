"""What `shape classify` and `shape regress` share: a fitted cohort with the design of its test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glandfit.cohort.discovery import Case
from glandfit.cohort.shapes.covariates import RELATED, Question, level_of
from glandfit.cohort.shapes.fitted import fitted, models_for
from glandfit.cohort.shapes.subjects import shape_cases
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.geometry import Array, Surface
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.io.meshes import encode_surface
from glandfit.io.tables import encode_table
from glandfit.io.vtk import Polydata, encode_polydata
from glandfit.medial import Figure
from glandfit.medial.aligned import AlignedShapes
from glandfit.medial.effects import ShapeEffect
from glandfit.medial.several import AnyModel
from glandfit.medial.variation import PatientVariation
from glandfit.parallel import Progress
from glandfit.pipeline.shape.exchange import boundary_of, sheet_of
from glandfit.pipeline.verdict import Level, Verdict
from glandfit.statistics.association import SIGNIFICANCE, associate
from glandfit.statistics.design import Design
from glandfit.version import __version__

MAX_PERMUTATIONS = 20_000
_MOST_NAMED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A cohort that is ready to be tested.

    Attributes:
        question: What is tested, and adjusted for.
        cases: Those that have every value and could be fitted.
        rows: For each of them, its name and the quality of its fit.
        shapes: Their aligned fits.
        design: Their covariates and patients.
        missing: By covariate, the cases that were left out for having no value.
        failures: The cases that could not be read or fitted, and why.
        permutations: How many shuffles each test makes.
        seed: Of the shuffles.
    """

    question: Question
    cases: Sequence[Case]
    rows: Sequence[Mapping[str, Any]]
    shapes: AlignedShapes
    design: Design
    missing: Mapping[str, Sequence[str]]
    failures: Mapping[str, str]
    permutations: int
    seed: int

    @property
    def verdict(self) -> Verdict:
        """`review` if a fit needs it, a case could not be used, or one case decides the slope."""
        doubted = [row for row in self.rows if row["status"] == "review"]
        reasons = [f"These cases could not be used: {_listed(self.failures)}."] * bool(
            self.failures
        )
        if doubted:
            reasons.append(
                f"{len(doubted)} of the {len(self.rows)} fits need review, and took part: "
                f"{_listed([row['case'] for row in doubted])}. Of the first: {doubted[0]['notes']}"
            )
        weights = (self.design.contrast**2).sum(1)
        if not self.question.grouped and weights.max() > max(0.5, 6 / len(weights)):
            case = self.cases[self.design.first_cases[weights.argmax()]]
            reasons.append(
                f"The case {case.name!r} alone holds {weights.max():.0%} of the variance of "
                f"{self.question.tested.name!r}. Check that its value is no code for a missing "
                "one, or test the logarithm."
            )
        return Verdict.of(reasons)

    @cached_property
    def variation(self) -> PatientVariation | None:
        """The variation within and between patients, if some have several scans."""
        return PatientVariation.of(self.shapes, self.design.patients)

    @cached_property
    def confounding(self) -> dict[str, float]:
        """By covariate, the share of what is tested that it explains."""
        return self.question.confounding(self.cases, self.shapes.volumes_ml, self.design)

    @cached_property
    def volume_p_value(self) -> float | None:
        """The same test on the logarithms of the volumes, unless a volume is what is tested."""
        if not self.question.tested.key:
            return None
        volumes = self.shapes.volumes_ml
        design = self.question.without_volumes().design(self.cases, volumes)
        logarithms = np.log(volumes)[..., None]
        found = associate(logarithms, design, permutations=self.permutations, seed=self.seed)
        return float(found.p_values.min())

    @property
    def notes(self) -> list[str]:
        """What was left out, and what a reader must know to interpret the test."""
        design, name = self.design, self.question.tested.name
        notes = [f"Left out for having no {n}: {_listed(c)}." for n, c in self.missing.items()]
        if design.within:
            notes.append(
                f"{name!r} varies mostly within patients, so each patient's scans are compared "
                f"with each other, in {design.patient_count} patients."
            )
        elif design.patient_count < len(self.cases):
            notes.append(
                f"The {len(self.cases)} cases are of {design.patient_count} patients. Each "
                "patient's scans are averaged, and whole patients are permuted."
            )
        if idle := [c.name for c, row in zip(self.cases, design.row_of, strict=True) if row < 0]:
            notes.append(f"Not tested, as their patient has only one {name}: {_listed(idle)}.")
        notes += [
            f"{name!r} is partly confounded with {other!r}, which explains {share:.0%} of it. "
            "Only the rest is tested."
            for other, share in self.confounding.items()
            if share >= RELATED
        ]
        if len(self.shapes.means) > 1:
            notes.append(
                "The structures are scaled together, so where one grows the others seem to shrink. "
                "Test one alone for its own shape and volume."
            )
        sized = self.question == self.question.without_volumes() and self.volume_p_value
        if sized and sized < SIGNIFICANCE and "volume" not in map(str.lower, self.confounding):
            notes.append(
                f"Volume goes with {name!r} too, and shape often changes with size. Add "
                "--adjust volume to test what is left."
            )
        return notes

    def facts(self, effect: ShapeEffect) -> dict[str, Any]:
        """The figures that a notebook shows for both commands."""
        return {
            "Variance explained (%)": 100 * effect.explained,
            "Boundary with corrected p < 0.05 (%)": 100 * effect.boundary.significant.mean(),
            "p for volume": self.volume_p_value,
            "Adjusted for": ", ".join(self.confounding) or None,
            "Patients": self.design.patient_count,
        }

    def to_json(self, effect: ShapeEffect) -> dict[str, Any]:
        """The keys that both commands have."""
        adjusted = [
            {
                "name": each.name,
                "categories": each.categories(self.cases) or None,
                "confounding": round(self.confounding[each.name], 4),
            }
            for each in self.question.adjusted
        ]
        return {
            "version": __version__,
            "verdict": self.verdict.level,
            "reasons": list(self.verdict.reasons),
            "column": self.question.tested.name,
            "adjusted_for": adjusted,
            "structures": [name for name in self.shapes.means if name],
            "cases": int((self.design.row_of >= 0).sum()),
            "patients": self.design.patient_count,
            "compared": level_of(self.design),
            "permutations": self.permutations,
            "explained": round(effect.explained, 4),
            "atoms_that_differ": int(effect.atoms.significant.sum()),
            "boundary_share_that_differs": round(float(effect.boundary.significant.mean()), 4),
            "volume_p_value": self.volume_p_value,
            "variation": self.variation and self.variation.to_json(),
            "notes": self.notes,
            "missing": dict(self.missing),
            "failures": dict(self.failures),
        }

    def maps(self, effect: ShapeEffect, offsets: Mapping[str, Array]) -> dict[str, bytes]:
        """Every atom's and boundary node's figures, with these `offsets`, as CSV and as VTK."""
        shapes, surface = self.shapes, self.shapes.surface
        nodes = {**offsets, "p_value": effect.boundary.p_values}
        nodes["explained"] = effect.boundary.explained
        if self.variation:
            nodes["within_sd_mm"], nodes["between_sd_mm"] = self.variation.boundary_mm
        sheet = Polydata.joined([sheet_of(mean) for mean in shapes.means.values()])
        atoms = {"explained": effect.atoms.explained, "p_value": effect.atoms.p_values}
        places = {name: sheet.point_data[name] for name in ("row", "column")}
        node_counts = {name: each.shape[1] for name, each in shapes.boundaries.items()}
        atom_counts = {name: mean.lattice.atoms for name, mean in shapes.means.items()}
        boundary = Polydata(surface.vertices, surface.faces, point_data=nodes)
        return {
            "atoms.csv": _table(atom_counts, places | _xyz(sheet.points) | atoms),
            "boundary.csv": _table(node_counts, _xyz(surface.vertices) | nodes),
            "boundary.vtk": encode_polydata(boundary),
            "sheet.vtk": encode_polydata(replace(sheet, point_data={**sheet.point_data, **atoms})),
        }


class StudyResult:
    """What the results of both commands say of their cohort."""

    study: Study

    @property
    def column(self) -> str:
        """What was tested."""
        return self.study.question.tested.name

    @property
    def verdict(self) -> Level:
        """`pass`, or `review` for the `reasons`."""
        return self.study.verdict.level

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the result needs review."""
        return self.study.verdict.reasons

    @property
    def notes(self) -> list[str]:
        """What was left out, and how patients and covariates were treated."""
        return self.study.notes

    @property
    def cases(self) -> Sequence[Mapping[str, Any]]:
        """Each case's name and the quality of its fit."""
        return self.study.rows

    @property
    def failures(self) -> Mapping[str, str]:
        """The cases that could not be read or fitted, and why."""
        return self.study.failures

    @property
    def variation(self) -> PatientVariation | None:
        """The variation within and between patients, if some have several scans."""
        return self.study.variation


def study_of(
    cohort: PathLike,
    tested: str,
    *,
    grouped: bool,
    adjust: str | Sequence[str],
    patient: str | None,
    model: PathLike | AnyModel | None,
    permutations: int,
    seed: int,
    structure: str | Sequence[str] | None,
    labels: Labels | None,
    jobs: int | None,
    progress: Progress,
) -> Study:
    """Check a question, and fit the cases that can answer it. The fits never see the covariates.

    The arguments are those of `regress_shapes`.
    """
    if not 19 <= permutations <= MAX_PERMUTATIONS or seed < 0:
        raise InputError(f"Ask for 19 to {MAX_PERMUTATIONS} permutations, and a seed of 0 or more.")
    listed = shape_cases(cohort)
    models = models_for(structure, model)
    question = Question.of(
        listed[0].columns, tested, adjust, grouped=grouped, patient=patient, structures=list(models)
    )
    missing = question.blanks(listed)
    left_out = {name for names in missing.values() for name in names}
    cases = [case for case in listed if case.name not in left_out]
    try:
        question.check(cases)
    except InputError as error:
        blank = "".join(f" {len(names)} cases have no {n}." for n, names in missing.items())
        raise InputError(f"{cohort}: {error}{blank}") from None
    with workers(jobs) as pool:
        found = fitted(cases, models, labels, pool, progress)
    failures, cases = found.failures, [case for case in cases if case.name in found.fits]
    try:
        question.check(cases)
        shapes = AlignedShapes.of(list(found.fits.values()))
        if shapes.features.std(0).max() < 1e-4:
            raise InputError("All the masks have one shape, so there is no variation to test.")
        design = question.design(cases, shapes.volumes_ml)
    except InputError as error:
        lost = f", without {len(failures)} cases that could not be fitted" * bool(failures)
        raise InputError(f"{cohort}{lost}: {error}") from None
    return Study(question, cases, found.rows, shapes, design, missing, failures, permutations, seed)


def encode_shape(figures: Mapping[str, Figure]) -> bytes:
    """The boundaries of a shape's structures, as one STL file."""
    joined = Polydata.joined([boundary_of(figure) for figure in figures.values()])
    return encode_surface(Surface(joined.points, joined.faces))


def _listed(names: Sequence[str] | Mapping[str, str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(list(names)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)


def _xyz(points: Array) -> dict[str, Array]:
    return dict(zip("xyz", points.T, strict=True))


def _table(counts: Mapping[str, int], columns: Mapping[str, Array]) -> bytes:
    """With a column of structures if there are several, each of which has so many rows."""
    if len(counts) > 1:
        columns = {"structure": np.repeat(list(counts), list(counts.values())), **columns}
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return encode_table(dict(zip(columns, row, strict=True)) for row in rows)
