"""Cross-validation: every case is segmented by models that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.cohort.discovery import Case, check_distinct, read_cohort
from glandfit.cohort.evaluate import FORMAT_VERSION, finite, summarise
from glandfit.cohort.train import read_pairs
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import column_key, encode_table
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import dice, score
from glandfit.parallel import Progress, silent
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.run import segment
from glandfit.pipeline.train import MIN_CASES, Recipe, train_models
from glandfit.version import __version__

KIND = "crossvalidate"
FILES = ("cases.csv", "summary.json", "scores.png")
Row = dict[str, Any]


@dataclass(frozen=True)
class CrossValidation:
    cases: list[Row]
    """For each case: its fold, site, verdict, scores, and `baseline_dice` of a fixed ellipsoid."""
    options: dict[str, Any]

    @property
    def summary(self) -> dict[str, dict[str, float]]:
        return summarise(self.cases)

    @property
    def sites(self) -> dict[str, dict[str, dict[str, float]]]:
        """The summary of each site, if the manifest has that column."""
        names = sorted({row["site"] for row in self.cases if row.get("site")})
        return {name: summarise([r for r in self.cases if r.get("site") == name]) for name in names}

    def to_json(self) -> dict[str, Any]:
        provenance = {"version": __version__, "options": self.options}
        scores = {"cases": len(self.cases), "summary": self.summary, "sites": self.sites}
        return finite({"format_version": FORMAT_VERSION, **scores, "provenance": provenance})

    def save(self, folder: PathLike) -> Path:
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
    structure: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> CrossValidation:
    """Train and test on each fold of a cohort.

    With neither `folds` nor `by`, the folds are the manifest's column `fold`, or else five drawn
    at random. Scans that share a value in a column `patient` always share a fold.

    Args:
        folds: The number of folds to draw at random.
        by: A column whose values are left out in turn: `"site"`, say, or `"case"` for
            leave-one-out.
        fine_tune: Start each fold's network from the shipped one. That is a fair test only if the
            cohort has no scan of PROMISE12, so by default they are trained from scratch.
        steps, encoder, structure: As for `train`.
        jobs: The cores to use, which the folds share. By default, all.
        scheduler: The address of a Dask scheduler, whose workers then take a fold each.
    """
    start: Models | None = load_models() if fine_tune else None
    recipe = Recipe(method, start, steps, Path(encoder).absolute() if encoder else None, seed)
    cases = read_cohort(Path(cohort).expanduser().absolute())
    check_distinct(cases, cohort)
    labels = _fold_labels(cases, folds, by and column_key(by), seed, cohort)
    work = partial(_test_fold, cases=cases, labels=labels, recipe=recipe, structure=structure)
    names = list(dict.fromkeys(labels))
    with workers(jobs, scheduler, tasks=len(names)) as pool:
        progress("Folds", 0, len(names))
        tested = pool.map(
            partial(work, jobs=pool.threads), names, lambda n: progress("Folds", n, len(names))
        )
    rows = {row["case"]: row for fold in tested for row in fold}
    options = {"method": method, "folds": len(names), "by": by, "fine_tune": fine_tune}
    options |= {"steps": steps, "seed": seed}
    return CrossValidation([rows[case.name] for case in cases], options)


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


def _test_fold(
    fold: str,
    *,
    cases: Sequence[Case],
    labels: Sequence[str],
    recipe: Recipe,
    structure: str | None,
    jobs: int | None,
) -> list[Row]:
    scans, masks = read_pairs(cases, structure, jobs)
    seen = [index for index, label in enumerate(labels) if label != fold]
    known = [masks[index] for index in seen]
    models = train_models([scans[index] for index in seen], known, recipe, jobs=jobs)
    baseline = fixed_ellipsoid(known)
    rows = []
    for case, label, scan, mask in zip(cases, labels, scans, masks, strict=True):
        if label == fold:
            result = segment(scan, model=models)
            found = result.mask or mask.with_array(np.zeros_like(mask.array))
            site = {"site": case.columns["site"]} if "site" in case.columns else {}
            rows.append(
                {"case": case.name, "fold": fold, **site, "verdict": result.verdict}
                | {"reference_ml": mask.volume_ml, "volume_ml": found.volume_ml}
                | {"baseline_dice": dice(baseline(mask.grid), mask), **score(found, mask).row()}
            )
    return rows
