"""`shape classify`: whether the groups of a cohort differ in shape, and where."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.cohort.shapes.study import Study, StudyResult, encode_shape, study_of
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial.groups import GroupAnalysis, analyse_groups
from glandfit.medial.several import AnyModel
from glandfit.parallel import Progress, silent
from glandfit.report.notebook import notebook_html

FORMAT_VERSION = 1
KIND = "shape classify"


@dataclass(frozen=True, eq=False, repr=False)
class ShapeClassification(StudyResult):
    """Whether groups can be told apart by shape, and where they differ.

    Attributes:
        study: The cases, their aligned fits and the design of the test.
        analysis: The classifier's and the local tests' figures.

    Example:
        >>> model = glandfit.load_shape_model()
        >>> found = glandfit.classify_shapes("cohort.csv", "site", model=model)
        >>> found.names, 0 < found.p_value <= 1
        (['A', 'B'], True)
    """

    study: Study
    analysis: GroupAnalysis

    def __repr__(self) -> str:
        return (
            f"<ShapeClassification of {len(self.names)} groups: balanced accuracy "
            f"{self.balanced_accuracy:.2f}, p = {self.p_value:.3g}>"
        )

    def _repr_html_(self) -> str:
        from glandfit.report.shape_cohort import shuffles_chart

        facts = {"Balanced accuracy": self.balanced_accuracy, "p": self.p_value}
        return notebook_html(
            f"Shape by {self.column}: {self.verdict}",
            facts | self.study.facts(self.analysis.effect),
            reasons=[*self.reasons, *self.notes],
            rows=self.table(),
            picture=shuffles_chart(self.analysis),
        )

    @property
    def names(self) -> list[str]:
        """The groups, in the order of their numbers in `analysis`."""
        return self.study.question.tested.categories(self.study.cases, always=True)

    @property
    def unlabelled(self) -> list[str]:
        """The cases that were left out for having no group."""
        return list(self.study.missing.get(self.column, ()))

    @property
    def balanced_accuracy(self) -> float:
        """The mean, over the groups, of the share that a classifier recognised unseen."""
        return self.analysis.separation.balanced_accuracy

    @property
    def p_value(self) -> float:
        """How often shuffled groups are told apart at least as well."""
        return self.analysis.separation.p_value

    def table(self) -> list[dict[str, Any]]:
        """Each group's name, mean volume, and how many of its cases and patients were tested."""
        design, volumes, rows = self.study.design, self.study.shapes.volumes_ml.sum(1), []
        for number, name in enumerate(self.names):
            members = (self.analysis.groups == number) & (design.row_of >= 0)
            rows.append(
                {
                    "name": name,
                    "cases": int(members.sum()),
                    "patients": len(np.unique(design.patients[members])),
                    "mean_volume_ml": round(float(volumes[members].mean()), 2),
                }
            )
        return rows

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "groups": self.table(),
            "balanced_accuracy": round(self.balanced_accuracy, 4),
            "chance": round(1 / len(self.names), 4),
            "p_value": self.p_value,
            "folds": self.analysis.separation.folds,
            "linear_p_value": self.analysis.effect.p_value,
            "unlabelled": self.unlabelled,
            **self.study.to_json(self.analysis.effect),
        }

    def save(self, folder: PathLike) -> Path:
        """Write the tables, meshes, report and `result.json`, and return the folder."""
        from glandfit.report.shape_cohort import groups_report

        found, study, names, summary = self.analysis, self.study, self.names, self.to_json()
        guesses = [*(names[each] for each in found.separation.predicted), ""]
        judged = zip(study.rows, found.groups, study.design.row_of, strict=True)
        offsets = {f"offset_{n}_mm": each for n, each in enumerate(found.offsets_mm, 1)}
        files = {
            "predictions.csv": encode_table(
                {"case": case["case"], "group": names[group], "predicted": guesses[row], **case}
                for case, group, row in judged
            ),
            **study.maps(found.effect, offsets),
            "report.html": groups_report(study.shapes, found, summary, self.cases).encode(),
            "result.json": encode_json(summary),
        }
        for number, means in enumerate(found.group_means, 1):
            files[f"mean_{number}.stl"] = encode_shape(means)
        return save_folder(folder, files, kind=KIND)


def classify_shapes(
    cohort: PathLike,
    group: str,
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
) -> ShapeClassification:
    """Tell the groups of a cohort apart by shape, without position, rotation or size.

    Args:
        cohort: A manifest with a column `mask`.
        group: Its column of 2 to 8 groups, each of three patients or more.
        adjust: Columns of numbers or categories to adjust for, or `"volume"`.
        patient: The column that says which scans are of one patient, as for `regress_shapes`.
        model: The model to fit with. By default one is built, without sight of the groups.
        permutations: How many shuffles each test makes.
        seed: Of the folds and the shuffles.
        structure: The name or label, where mask files hold several. A list of them tests
            their shapes and relative poses together, as does a `model` of several.
        labels: Names for the labels of bare label maps.
        jobs: Cores to use; by default all.
        progress: Is told each stage's name, and how much of it is done.

    Returns:
        The classifier's accuracy and p-value, and the places where the groups differ.

    Raises:
        InputError: A column is missing, constant or confounded with the groups, or the cohort is
            too small for the test. A single bad mask is no error: see `failures`.

    Example:
        >>> model = glandfit.load_shape_model()
        >>> glandfit.classify_shapes("cohort.csv", "site", adjust="age", model=model).verdict
        'pass'
    """
    study = study_of(
        cohort,
        group,
        grouped=True,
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
    analysis = analyse_groups(study.shapes, study.design, permutations=permutations, seed=seed)
    return ShapeClassification(study, analysis)
