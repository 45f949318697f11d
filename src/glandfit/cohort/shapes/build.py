"""`shape build`: a shape model from a cohort of masks, by the PGA bootstrap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from glandfit.cohort.batch import folder_names
from glandfit.cohort.discovery import Case
from glandfit.cohort.shapes.built import CHECKPOINT, KIND, JointBuild
from glandfit.cohort.shapes.built import ShapeBuild as ShapeBuild
from glandfit.cohort.shapes.checkpoint import Checkpoint
from glandfit.cohort.shapes.subjects import (
    Subject,
    dice_by_name,
    fit_rows,
    patient_variation,
    read_subjects,
    shape_cases,
    shown_map,
)
from glandfit.cohort.workers import Workers, workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.output import check_file, check_folder
from glandfit.io.read import read_structures
from glandfit.medial import Fit, Lattice, Settings, ShapeModel
from glandfit.medial.bootstrap import bootstrap, calibrated, converged, fit_all
from glandfit.medial.model import MIN_CASES
from glandfit.medial.spaces import SPACES, SpaceName
from glandfit.medial.starting import generic_model
from glandfit.parallel import Progress, silent
from glandfit.pipeline.shape.files import MODEL_FILE
from glandfit.pipeline.shape.fit import lattice_of
from glandfit.pipeline.shape.show import score_columns

if TYPE_CHECKING:
    from glandfit.io.label_names import Labels

MOST_ROUNDS = 30
MOST_STRUCTURES = 12
_NESTED_SHARE = 0.25


def build_shape_model(
    cohort: PathLike,
    *,
    lattice: str | Lattice | None = None,
    space: SpaceName = "symmetric",
    rounds: int = MOST_ROUNDS,
    structure: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    resume_in: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> ShapeBuild | JointBuild:
    """Bootstrap a shape model from the generic figure, with no manual step.

    Args:
        cohort: A manifest with a `mask` column, a folder of masks or meshes, or an nnU-Net set.
        lattice: Rows and columns of atoms, such as `"6x4"`. By default one that suits each organ.
        space: The geometry of the statistics: `"symmetric"`, or the paper's `"lie"` group.
        rounds: The most rounds, if it does not converge before.
        structure: The name or label, where mask files hold several. A list of them gives one
            model of their shapes and relative poses.
        labels: Names for the labels of label maps, as in `"3=Bladder,4=Rectum"`.
        resume_in: The folder that the result will be saved in. Each round is kept there, and a
            run with the same masks and options goes on from the last.
        jobs: Cores to use; by default all. The model is the same for any number.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        progress: Told of each stage's steps.

    Returns:
        The model and each case's fit: a `ShapeBuild`, or for several structures a `JointBuild`.

    Raises:
        InputError: The cohort is refused. A single bad case is not: see `failures`.

    Example:
        >>> glandfit.build_shape_model("masks/", lattice="2x2", rounds=1, jobs=1).model.space
        'symmetric'
    """
    size, cases = lattice_of(lattice), shape_cases(cohort)
    check_options(space, rounds)
    folder = None if resume_in is None else Path(resume_in)
    if folder:
        names = (MODEL_FILE, "scores.csv", "report.html", "result.json")
        check_folder(folder, kind=KIND, names=names)
        check_file(folder / CHECKPOINT.format(""))
    wanted = list(structure) if isinstance(structure, list | tuple) else [structure]
    with workers(jobs, scheduler) as pool:
        builder = _Builder(size, space, rounds, folder, pool, progress)
        if len(wanted) > 1:
            return builder.jointly(cases, [str(each) for each in wanted], labels)
        only = str(wanted[0]) if wanted and wanted[0] is not None else None
        built = builder.build(*read_subjects(cases, only, pool, progress, labels))
    fits = {name: {"": fit} for name, fit in built.fits.items()}
    return replace(built, variation=patient_variation(cases, fits))


@dataclass(frozen=True)
class _Builder:
    lattice: Lattice | None
    space: SpaceName
    rounds: int
    folder: Path | None
    pool: Workers
    progress: Progress

    def build(
        self, subjects: Mapping[str, Subject], unread: Mapping[str, str], tag: str = ""
    ) -> ShapeBuild:
        """The model of one structure. `tag` tells its checkpoint from those of others."""
        pool, progress = self.pool, self.progress
        targets = {name: subject.target for name, subject in subjects.items()}
        checkpoint, options = None, (self.lattice, self.space, self.rounds)
        if self.folder:
            checkpoint = Checkpoint.of(self.folder / CHECKPOINT.format(tag), targets, *options)
        with threadpool_limits(1):
            earlier = checkpoint.load() if checkpoint else None
            start = earlier or generic_model(targets.values(), self.lattice, self.space)
            model = bootstrapped(subjects, start, pool, progress, self.rounds, checkpoint)
            fits, unfitted = final_fits(subjects, model, pool, progress)
            model = calibrated(model, fits, targets, shown_map(pool, progress, "Calibrating"))
            fits = {name: replace(fit, model=model) for name, fit in fits.items()}
            rows = fit_rows(subjects, fits, shown_map(pool, progress, "Scoring"))
        folders = folder_names(list(fits), list(fits))
        rows = [
            row | {"folder": f"cases/{folder}"} | score_columns(fit.scores)
            for row, fit, folder in zip(rows, fits.values(), folders, strict=True)
        ]
        resumed = len(start.history.get("match", []))
        return ShapeBuild(model, fits, rows, {**unread, **unfitted}, resumed)

    def jointly(
        self, cases: Sequence[Case], wanted: Sequence[str], labels: Labels | None
    ) -> JointBuild:
        """The model of several structures, from the cases that have them all."""
        if len(wanted) > MOST_STRUCTURES:
            raise InputError(f"A model can have {MOST_STRUCTURES} structures, not {len(wanted)}.")
        read = [read_subjects(cases, each, self.pool, self.progress, labels) for each in wanted]
        failures = {name: why for _, unread in reversed(read) for name, why in unread.items()}
        whole = [case for case in cases if case.name not in failures]
        if len(whole) < MIN_CASES:
            raise InputError(
                f"Only {len(whole)} cases have all of {', '.join(wanted)}, and statistics of shape "
                f"need at least {MIN_CASES}. Of the others: {next(iter(failures.values()))}"
            )
        first = read_structures(whole[0].mask or "", labels)
        names = [one.name if (one := first.choose(each)).named else each for each in wanted]
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(f"{', '.join(names)} has one name twice. Give each structure once.")
        subjects = {
            name: {case.name: found[case.name] for case in whole}
            for name, (found, _) in zip(names, read, strict=True)
        }
        _check_apart(subjects)
        parts = {}
        for number, name in enumerate(names, 1):
            named = replace(self, progress=_prefixed(self.progress, name))
            parts[name] = named.build(subjects[name], {}, str(number))
        with threadpool_limits(1):
            built = JointBuild.of(parts, failures)
        return replace(built, variation=patient_variation(cases, built.fits))


def _prefixed(progress: Progress, name: str) -> Progress:
    return lambda stage, done, steps: progress(f"{name}: {stage}", done, steps)


def _check_apart(subjects: Mapping[str, Mapping[str, Subject]]) -> None:
    """Refuse structures of which one lies in another, since samples would have them part."""
    for inner, outer in permutations(subjects, 2):
        shares = []
        for case, subject in list(subjects[inner].items())[:20]:
            solid, other = subject.target.inside, subjects[outer][case].part
            inside = other.grid.contains(solid.points) * other.sample(solid.points)
            shares.append(solid.weights @ inside / solid.weights.sum())
        if median(shares) > _NESTED_SHARE:
            raise InputError(
                f"{median(shares):.0%} of {inner} lies inside {outer}. A model of several "
                "structures is of separate organs: build one for each of these."
            )


def check_options(space: str, rounds: int = MOST_ROUNDS) -> None:
    """Refuse a space or a number of rounds that cannot be."""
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
    """The detailed fits by name, and why each of the other cases has none."""
    targets = {name: subject.target for name, subject in subjects.items()}
    return fit_all(targets, model, Settings(), shown_map(pool, progress, "Fitting"))
