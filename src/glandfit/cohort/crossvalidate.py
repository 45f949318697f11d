"""Cross-validation: every case is segmented by models that never saw it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.cohort.discovery import Case, check_distinct, read_cohort
from glandfit.cohort.evaluate import FORMAT_VERSION, finite, summarise
from glandfit.cohort.labelling import ZONES, read_labelled
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import column_key, encode_table
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import dice, score
from glandfit.network.task import Labelled, Task
from glandfit.parallel import Progress, silent
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.segment.run import segment
from glandfit.pipeline.train import MIN_CASES, Recipe, check_trainable, train_models
from glandfit.version import __version__

KIND = "crossvalidate"
FILES = ("cases.csv", "summary.json", "scores.png")
Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class CrossValidation:
    """The scores of every case, each by models that never saw it.

    Attributes:
        cases: A row for each case that has the first structure: its fold, site, verdict and
            scores, the `baseline_dice` of a fixed ellipsoid, and a Dice for each other structure.
        options: How it was run.

    Example:
        >>> CrossValidation([{"dice": 0.8}, {"dice": 0.9}], {"folds": 2})
        <CrossValidation of 2 cases: mean Dice 0.850>
    """

    cases: list[Row]
    options: dict[str, Any]

    def __repr__(self) -> str:
        mean = self.summary["mean"]["dice"]
        return f"<CrossValidation of {len(self.cases)} cases: mean Dice {mean:.3f}>"

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html

        facts = {f"Dice, {name}": scores["dice"] for name, scores in self.summary.items()}
        return notebook_html("Cross-validation", facts, rows=self.cases)

    @property
    def summary(self) -> dict[str, dict[str, float]]:
        """The mean, the median and the worst of each score."""
        return summarise(self.cases)

    @property
    def sites(self) -> dict[str, dict[str, dict[str, float]]]:
        """The summary of each site, if the manifest has that column."""
        names = sorted({row["site"] for row in self.cases if row.get("site")})
        return {name: summarise([r for r in self.cases if r.get("site") == name]) for name in names}

    def to_json(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        provenance = {"version": __version__, "options": self.options}
        scores = {"cases": len(self.cases), "summary": self.summary, "sites": self.sites}
        return finite({"format_version": FORMAT_VERSION, **scores, "provenance": provenance})

    def save(self, folder: PathLike) -> Path:
        """Write `cases.csv`, `summary.json` and `scores.png`, and return their folder."""
        from glandfit.report.scores import score_plots

        contents = (encode_table(self.cases), encode_json(self.to_json()), score_plots(self.cases))
        return save_folder(folder, dict(zip(FILES, contents, strict=True)), kind=KIND)


def crossvalidate(
    cohort: PathLike,
    *,
    method: str = "best",
    folds: int | None = None,
    by: str | None = None,
    fine_tune: bool = False,
    steps: int | None = None,
    encoder: PathLike | None = None,
    modality: str = "mr",
    structure: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    calibrate: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> CrossValidation:
    """Train and test on each fold of a cohort.

    With neither `folds` nor `by`, the folds are the manifest's column `fold`, or else five drawn
    at random. Scans that share a value in a column `patient` always share a fold.

    Args:
        cohort: A manifest, an nnU-Net data set or a folder.
        folds: The number of folds to draw at random.
        by: A column whose values are left out in turn: `"site"`, say, or `"case"` for
            leave-one-out.
        fine_tune: Start each fold's network from the shipped one. That is a fair test only if the
            cohort has no scan of PROMISE12, so by default they are trained from scratch.
        method, steps, encoder, modality, structure, labels, seed, progress: As for `train`.
        calibrate: Give each fold an expected Dice as `train` would, from its training cases alone,
            to test that and the verdict that follows from it. It doubles the time.
        jobs: The cores to use, which the folds share. By default, all.
        scheduler: The address of a Dask scheduler, whose workers then take a fold each.

    Returns:
        Each case's scores, with their summary.

    Raises:
        InputError: As for `train`, or a fold leaves too few cases to train on.

    Example:
        >>> glandfit.crossvalidate("cases.csv", method="aam", folds=5, by="site")
        Traceback (most recent call last):
        glandfit.errors.InputError: Give a number of folds or a column to fold by, not both.
    """
    start: Models | None = load_models() if fine_tune else None
    folder = Path(encoder).absolute() if encoder else None
    recipe = Recipe(method, start, steps, folder, seed, calibrate)
    cases = read_cohort(Path(cohort).expanduser().absolute())
    check_distinct(cases, cohort)
    places = _fold_labels(cases, folds, by and column_key(by), seed, cohort)
    read = partial(read_labelled, cases, modality, structure, labels, only_gland=method != "best")
    names = list(dict.fromkeys(places))
    _check_folds(*read(jobs=jobs), places)
    work = partial(_test_fold, read=read, cases=cases, places=places, recipe=recipe)
    with workers(jobs, scheduler, tasks=len(names)) as pool:
        progress("Folds", 0, len(names))
        tested = pool.map(
            partial(work, jobs=pool.threads), names, lambda n: progress("Folds", n, len(names))
        )
    rows = {row["case"]: row for fold in tested for row in fold}
    options = {"method": method, "modality": modality, "folds": len(names), "by": by}
    options |= {"fine_tune": fine_tune, "calibrate": calibrate, "steps": steps, "seed": seed}
    return CrossValidation([rows[case.name] for case in cases if case.name in rows], options)


def _fold_labels(
    cases: Sequence[Case], folds: int | None, by: str | None, seed: int, cohort: PathLike
) -> list[str]:
    patients = [case.columns.get("patient") or case.name for case in cases]
    if folds is not None and by is not None:
        raise InputError("Give a number of folds or a column to fold by, not both.")
    if folds is None and by is None and "fold" in cases[0].columns:
        by = "fold"
    if by == "case":
        labels = patients
    elif by:
        labels = [case.columns.get(by, "") for case in cases]
        if "" in labels:
            raise InputError(
                f"In {cohort}, {cases[labels.index('')].name} has no {by}. Folding by it needs a "
                "manifest with that column filled in."
            )
        if len(set(zip(patients, labels, strict=True))) > len(set(patients)):
            raise InputError(f"In {cohort}, a patient's scans differ in {by}. Keep them together.")
    else:
        shuffled = np.random.default_rng(seed).permutation(sorted(set(patients))).tolist()
        place = {patient: str(index % (folds or 5)) for index, patient in enumerate(shuffled)}
        labels = [place[patient] for patient in patients]
    if (left := len(cases) - max(map(labels.count, set(labels)))) < MIN_CASES:
        raise InputError(
            f"One fold of {cohort} leaves {left} cases to train on, and training needs "
            f"{MIN_CASES}. Use more folds or more cases."
        )
    return labels


def _check_folds(labelled: Sequence[Labelled], task: Task, places: Sequence[str]) -> None:
    for fold in dict.fromkeys(places):
        seen = [each for each, place in zip(labelled, places, strict=True) if place != fold]
        try:
            check_trainable(seen, task)
        except InputError as error:
            raise InputError(f"Without fold {fold}: {error}") from error


def _test_fold(
    fold: str,
    *,
    read: Callable[..., tuple[list[Labelled], Task]],
    cases: Sequence[Case],
    places: Sequence[str],
    recipe: Recipe,
    jobs: int | None,
) -> list[Row]:
    labelled, task = read(jobs=jobs)
    first = task.structures[0]
    seen = [each for each, place in zip(labelled, places, strict=True) if place != fold]
    own = replace(task, zones=any(each.zones for each in seen))
    models = train_models(seen, own, recipe, jobs=jobs)
    baseline = fixed_ellipsoid([each.masks[first] for each in seen if first in each.masks])
    rows = []
    for case, place, truth in zip(cases, places, labelled, strict=True):
        if place == fold and (mask := truth.masks.get(first)):
            result = segment(truth.scan, model=models, method=recipe.method, name="Found")
            found = result.mask or mask.with_array(np.zeros_like(mask.array))
            site = {"site": case.columns["site"]} if "site" in case.columns else {}
            estimate = {"expected": result.expected_dice} if recipe.calibrate else {}
            rows.append(
                {"case": case.name, "fold": fold, **site, "verdict": result.verdict, **estimate}
                | {"reference_ml": mask.volume_ml, "volume_ml": found.volume_ml}
                | {"baseline_dice": dice(baseline(mask.grid), mask), **score(found, mask).row()}
                | _other_scores(result, truth, task)
            )
    return rows


def _other_scores(result: Result, truth: Labelled, task: Task) -> Row:
    """The Dice of each further structure: 0 if it was not found, and NaN if it was not drawn."""
    drawn: dict[str, Volume] = {**truth.masks, **dict(zip(ZONES, truth.zones or (), strict=False))}
    found = {each.name: each for each in (result.structures if result.mask else ())}
    row = {}
    for name in (*task.structures[1:], *ZONES * task.zones):
        value = 0.0 if name in drawn else np.nan
        if name in drawn and name in found:
            value = dice(found[name].voxels(drawn[name].grid), drawn[name])
        row[f"{name.lower()} dice".replace(" ", "_")] = value
    return row
