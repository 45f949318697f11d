"""`shape build`: a shape model from a cohort of masks, by the PGA bootstrap."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from threadpoolctl import threadpool_limits

from glandfit.cohort.batch import folder_names
from glandfit.cohort.shapes.checkpoint import Checkpoint
from glandfit.cohort.shapes.subjects import (
    Subject,
    dice_by_name,
    fit_rows,
    read_subjects,
    shape_cases,
    shown_map,
)
from glandfit.cohort.workers import Workers, workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.meshes import encode_surface
from glandfit.io.output import check_file, check_folder, encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Fit, Lattice, Settings, ShapeModel
from glandfit.medial.bootstrap import bootstrap, calibrated, converged, fit_all, generic_model
from glandfit.medial.spaces import SPACES, SpaceName
from glandfit.parallel import Progress, silent
from glandfit.pipeline.shape.files import MODEL_FILE, encode_fit, encode_shape_model
from glandfit.pipeline.shape.fit import lattice_of
from glandfit.pipeline.shape.show import score_columns, summary_of

KIND = "shape build"
CHECKPOINT = "unfinished.bootstrap"
MOST_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class ShapeBuild:
    model: ShapeModel = field(repr=False)
    fits: Mapping[str, Fit] = field(repr=False)
    """Each case's fit with the finished model, by name."""
    rows: list[dict[str, Any]] = field(repr=False)
    """The rows of `scores.csv`."""
    failures: Mapping[str, str]
    """The cases that were left out, and why."""
    resumed_after: int = 0
    """The rounds that were taken from an interrupted run."""

    @property
    def converged(self) -> bool:
        return converged(self.model)

    def to_json(self) -> dict[str, Any]:
        dice = [row["dice"] for row in self.rows]
        return summary_of(self.model) | {
            "rounds": len(self.model.history["match"]),
            "converged": self.converged,
            "mean_dice": round(fmean(dice), 4),
            "worst_dice": round(min(dice), 4),
            "failures": dict(self.failures),
        }

    def save(self, folder: PathLike) -> Path:
        from glandfit.report.shape_model import model_report

        report = model_report(self.model, cases=self.rows, failures=self.failures)
        failed = [
            {"case": name, "status": "error", "notes": why} for name, why in self.failures.items()
        ]
        files = {
            MODEL_FILE: encode_shape_model(self.model),
            "scores.csv": encode_table(self.rows + failed),
            "report.html": report.encode(),
            "result.json": encode_json(self.to_json()),
        }
        for row, fit in zip(self.rows, self.fits.values(), strict=True):
            files[f"{row['folder']}/medial.json"] = encode_fit(fit)
            files[f"{row['folder']}/surface.ply"] = encode_surface(fit.surface, ".ply")
        saved = save_folder(folder, files, kind=KIND)
        (saved / CHECKPOINT).unlink(missing_ok=True)
        return saved


def build_shape_model(
    cohort: PathLike,
    *,
    lattice: str | Lattice | None = None,
    space: SpaceName = "symmetric",
    rounds: int = MOST_ROUNDS,
    structure: str | None = None,
    resume_in: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> ShapeBuild:
    """Bootstrap a shape model from the generic figure, with no manual step.

    Args:
        cohort: A manifest with a `mask` column, a folder of masks or meshes, or an nnU-Net set.
        lattice: Rows and columns of atoms, such as `"6x4"`. By default 4 x 4.
        space: The geometry of the statistics: `"symmetric"`, or the paper's `"lie"` group.
        rounds: The most rounds, if it does not converge before.
        structure: The name or label, where mask files hold several.
        resume_in: The folder that the result will be saved in. Each round is kept there, and a
            run with the same masks and options goes on from the last.
        jobs: Cores to use; by default all. The model is the same for any number.
        scheduler: The address of a Dask scheduler, to use its workers instead.

    Raises:
        InputError: The cohort is refused. A single bad case is not: see `failures`.
    """
    size, cases = lattice_of(lattice), shape_cases(cohort)
    check_options(space, rounds)
    kept = None if resume_in is None else Path(resume_in) / CHECKPOINT
    if kept:
        names = (MODEL_FILE, "scores.csv", "report.html", "result.json")
        check_folder(kept.parent, kind=KIND, names=names)
        check_file(kept)
    with workers(jobs, scheduler) as pool:
        subjects, unread = read_subjects(cases, structure, pool, progress)
        targets = {name: subject.target for name, subject in subjects.items()}
        checkpoint = Checkpoint.of(kept, targets, size, space, rounds) if kept else None
        earlier = checkpoint.load() if checkpoint else None
        start = earlier or generic_model(targets.values(), size, space)
        model = bootstrapped(subjects, start, pool, progress, rounds, checkpoint)
        fits, unfitted = final_fits(subjects, model, pool, progress)
        with threadpool_limits(1):
            model = calibrated(model, fits, targets, shown_map(pool, progress, "Calibrating"))
        fits = {name: replace(fit, model=model) for name, fit in fits.items()}
        rows = fit_rows(subjects, fits, shown_map(pool, progress, "Scoring"))
    folders = folder_names(list(fits), list(fits))
    rows = [
        row | {"folder": f"cases/{folder}"} | score_columns(fit.scores)
        for row, fit, folder in zip(rows, fits.values(), folders, strict=True)
    ]
    return ShapeBuild(model, fits, rows, unread | unfitted, len(start.history.get("match", [])))


def check_options(space: str, rounds: int = MOST_ROUNDS) -> None:
    if space not in SPACES:
        raise InputError(f"There is no space {space!r}. Use 'symmetric' or 'lie'.")
    if not 1 <= rounds <= 1000:
        raise InputError(f"{rounds} is no number of rounds. Give 1 to 1000.")


def bootstrapped(
    subjects: Mapping[str, Subject],
    model: ShapeModel,
    pool: Workers,
    progress: Progress,
    rounds: int = MOST_ROUNDS,
    checkpoint: Checkpoint | None = None,
) -> ShapeModel:
    """The model after the rounds that are still to do, with their Dice added to its history."""

    def done() -> int:
        return len(model.history.get("match", []))

    over = shown_map(pool, progress, lambda: f"Round {done() + 1}")
    targets = {name: subject.target for name, subject in subjects.items()}
    # With one thread the sums come in one order, and the model is the same on any number of cores.
    with threadpool_limits(1):
        while done() < rounds and not converged(model):
            latest = next(bootstrap(targets, model, over=over))
            dice = dice_by_name(subjects, latest.fits, pool.map).values()
            curves = {
                key: [*model.history.get(key, []), value]
                for key, value in (("dice", fmean(dice)), ("worst_dice", min(dice)))
            }
            model = replace(latest.model, history={**latest.model.history, **curves})
            if checkpoint:
                checkpoint.save(model)
    if not len(model.modes):
        raise InputError("All the masks have one shape, so there is no variation to model.")
    return model


def final_fits(
    subjects: Mapping[str, Subject], model: ShapeModel, pool: Workers, progress: Progress
) -> tuple[dict[str, Fit], dict[str, str]]:
    targets = {name: subject.target for name, subject in subjects.items()}
    return fit_all(targets, model, Settings(), shown_map(pool, progress, "Fitting"))
