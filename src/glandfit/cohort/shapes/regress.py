"""`shape regress`: whether shape follows a continuous covariate, and where."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.cohort.shapes.study import Study, StudyResult, encode_shape, study_of
from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Figure
from glandfit.medial.effects import ShapeEffect, left_out_scores, shape_effect
from glandfit.medial.several import AnyModel
from glandfit.parallel import Progress, silent
from glandfit.report.notebook import notebook_html

FORMAT_VERSION = 1
KIND = "shape regress"


@dataclass(frozen=True, eq=False, repr=False)
class ShapeRegression(StudyResult):
    """How shape changes with a covariate.

    Attributes:
        study: The cases, their aligned fits and the design of the test.
        effect: The slopes and tests, of the whole shape and at each place.

    Example:
        >>> found = glandfit.regress_shapes("cohort.csv", "age", model=glandfit.load_shape_model())
        >>> found.slopes_mm.shape, 0 < found.p_value <= 1
        ((674,), True)
    """

    study: Study
    effect: ShapeEffect

    def __repr__(self) -> str:
        return (
            f"<ShapeRegression on {self.column[:30]!r}: {self.explained:.1%} explained, "
            f"p = {self.p_value:.3g}>"
        )

    def _repr_html_(self) -> str:
        return notebook_html(
            f"Shape against {self.column}: {self.verdict}",
            {"p": self.p_value} | self.study.facts(self.effect),
            reasons=[*self.reasons, *self.notes],
            picture=self._chart(),
        )

    @property
    def explained(self) -> float:
        """Partial R²: the covariate's share of the variance of shape that adjusting leaves."""
        return self.effect.explained

    @property
    def p_value(self) -> float:
        """How often shape follows the shuffled covariate at least as closely."""
        return self.effect.p_value

    @property
    def slopes_mm(self) -> Array:
        """(nodes,): the boundary's outward move for one unit, or for a doubling of a volume."""
        return self.effect.offsets_mm[0]

    @property
    def values(self) -> Array:
        """(cases,): the covariate. A volume is in ml."""
        tested = self.study.design.tested[:, 0]
        return tested if self.study.question.tested.key else 2**tested

    def figures_at(self, value: float) -> dict[str, Figure]:
        """Each structure's expected figure at a value, with the other covariates at their mean.

        A single structure's name is empty.
        """
        tested = value if self.study.question.tested.key else np.log2(value)
        change = (tested - self.study.design.tested.mean()) * self.effect.tangents[0]
        return self.study.shapes.figures(change)

    def table(self) -> list[dict[str, Any]]:
        """For each case: its value, its place along the fitted direction, and its fit's quality."""
        scores = [*self._scores.tolist(), None]
        columns = zip(self.study.rows, self.values.tolist(), self.study.design.row_of, strict=True)
        return [
            {"case": case["case"], "value": value, "score_mm": scores[row], **case}
            for case, value, row in columns
        ]

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        low, high = np.percentile(self.values, (5, 95)).tolist()
        return {
            "format_version": FORMAT_VERSION,
            "p_value": self.p_value,
            "low": low,
            "high": high,
            "slope_per": "unit" if self.study.question.tested.key else "doubling",
            "largest_slope_mm": float(f"{max(self.slopes_mm, key=abs):.4g}"),
            **self._levels,
            **self.study.to_json(self.effect),
        }

    def save(self, folder: PathLike) -> Path:
        """Write the tables, meshes, report and `result.json`, and return the folder."""
        from glandfit.report.shape_cohort import regression_report

        summary = self.to_json()
        values = np.linspace(summary["low"], summary["high"], 5).tolist()
        steps = {value: self.figures_at(value) for value in values}
        report = regression_report(
            self.study.shapes, self.effect, summary, self.cases, steps, self._chart()
        )
        files = {
            "cases.csv": encode_table(self.table()),
            **self.study.maps(self.effect, {"slope_mm": self.slopes_mm}),
            "low.stl": encode_shape(steps[values[0]]),
            "high.stl": encode_shape(steps[values[-1]]),
            "report.html": report.encode(),
            "result.json": encode_json(summary),
        }
        return save_folder(folder, files, kind=KIND)

    @cached_property
    def _scores(self) -> Array:
        return left_out_scores(self.study.shapes, self.study.design)

    @cached_property
    def _levels(self) -> Mapping[str, Any]:
        """The tests between and within patients, of which a cohort may support only one."""
        study, levels = self.study, dict[str, Any]()
        for key, within in (("between_patients", False), ("within_patients", True)):
            levels[key] = None
            with suppress(InputError):
                design = study.question.design(study.cases, study.shapes.volumes_ml, within)
                effect = shape_effect(
                    study.shapes, design, permutations=study.permutations, seed=study.seed
                )
                levels[key] = {
                    "patients": design.patient_count,
                    "explained": round(effect.explained, 4),
                    "p_value": effect.p_value,
                }
        return levels

    def _chart(self) -> str:
        from glandfit.report.chart import Series, chart

        design = self.study.design
        label = self.column + ", less the patient's mean" * design.within
        dots = Series("", design.rows(self.values), self._scores, "dots")
        return chart([dots], label, "Shape along the fitted direction (mm)")


def regress_shapes(
    cohort: PathLike,
    on: str,
    *,
    adjust: str | Sequence[str] = (),
    patient: str | None = None,
    model: PathLike | AnyModel | None = None,
    permutations: int = 999,
    seed: int = 0,
    structure: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> ShapeRegression:
    """Regress shape, without position, rotation or size, on a continuous covariate.

    Args:
        cohort: A manifest with a column `mask`. A case with a blank covariate is left out.
        on: Its column of numbers, or `"volume"` for the logarithm of the fitted volume.
        adjust: Columns of numbers or categories to adjust for, or `"volume"`.
        patient: The column that says which scans are of one patient. By default `patient` or
            `subject`, with or without `id`.
        model: The model to fit with. By default one is built from the cases.
        permutations: How many shuffles each test makes.
        seed: Of the shuffles.
        structure: The name or label, where mask files hold several. A list of them tests
            their shapes and relative poses together, as does a `model` of several.
        labels: Names for the labels of bare label maps, such as `"3=Bladder,5=Prostate"`.
        jobs: Cores to use; by default all.
        progress: Is told each stage's name, and how much of it is done.

    Returns:
        The share of shape that is explained, its p-value, and the slope at each place.

    Raises:
        InputError: A covariate is missing, constant or confounded, or the cohort is too small for
            the test. A single bad mask is no error: see `failures`.

    Example:
        >>> model = glandfit.load_shape_model()
        >>> glandfit.regress_shapes("cohort.csv", "age", adjust="volume", model=model).verdict
        'pass'
    """
    study = study_of(
        cohort,
        on,
        grouped=False,
        adjust=adjust,
        patient=patient,
        model=model,
        permutations=permutations,
        seed=seed,
        structure=structure,
        labels=labels,
        jobs=jobs,
        progress=progress,
    )
    effect = shape_effect(study.shapes, study.design, permutations=permutations, seed=seed)
    return ShapeRegression(study, effect)
