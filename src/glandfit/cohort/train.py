"""Training on a cohort."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from glandfit.cohort.discovery import check_distinct, read_cohort
from glandfit.cohort.labelling import read_labelled
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.parallel import Progress, silent
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.train import Recipe, train_models


def train(
    cohort: PathLike,
    *,
    method: str = "best",
    modality: str = "mr",
    structure: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    from_scratch: bool = False,
    start: PathLike | Models | None = None,
    steps: int | None = None,
    calibrate: bool = True,
    encoder: PathLike | None = None,
    checkpoint: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Models:
    """Train models for `segment` and `fuse` on a cohort's scans and structures.

    A case may lack some of the structures. What is left out or mended is logged as a warning.

    Args:
        cohort: A manifest, an nnU-Net data set or a folder.
        method: `"best"` fine-tunes the shipped network, which needs the `train` extra and no
            download. `"aam"` and `"medial"` build only the appearance and profile models.
        modality: Of the scans: `"mr"`, `"us"` or `"ct"`.
        structure: The structure to learn, or a list of them. Each is a name or a label, `"1,2"`
            for a union, or `"Prostate=CTV"` to rename one. The default is every named structure.
        labels: Names for the labels of label maps, such as `"1=PZ,2=TZ"`.
        from_scratch: Start the network from a pretrained encoder, fetched from the model hub.
        start: A model to fine-tune in place of the shipped one.
        steps: Of the network's training.
        calibrate: Learn the expected Dice, if there are 12 patients or more. It doubles the time.
        encoder: A folder with that encoder. It implies `from_scratch`.
        checkpoint: A file for the network's progress, from which an interrupted run resumes.
        seed: Of the random draws.
        jobs: The threads to use. By default, one for each core.
        progress: Called with a stage's name, and how much of how much is done.

    Returns:
        The models. Give them to `segment` as `model`, or `save` them.

    Raises:
        InputError: Before any training, if the labels are ambiguous or inconsistent, no case has a
            structure, a scan is of another modality, or there are fewer than three cases.

    Example:
        >>> glandfit.train("cases.csv").save("ours.model")  # doctest: +SKIP
        >>> glandfit.train("cases.csv", method="aam", structure="Rectum=9")
        Traceback (most recent call last):
        glandfit.errors.InputError: ... has no label 9. ...
    """
    if start is not None and (from_scratch or encoder):
        raise InputError("Give a model to start from, or train from scratch, not both.")
    origin = None if from_scratch or encoder else load_models(start)
    recipe = Recipe(method, origin, steps, Path(encoder) if encoder else None, seed, calibrate)
    cases = read_cohort(cohort)
    check_distinct(cases, cohort)
    labelled, task = read_labelled(
        cases, modality, structure, labels, only_gland=method != "best", jobs=jobs
    )
    saved = Path(checkpoint) if checkpoint else None
    return train_models(labelled, task, recipe, checkpoint=saved, jobs=jobs, progress=progress)
