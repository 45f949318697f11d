"""Models from labelled scans."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from glandfit import appearance, profiles
from glandfit.errors import InputError
from glandfit.io.archive import Section
from glandfit.network.calibration import Calibration
from glandfit.network.task import Labelled, Task
from glandfit.network.trials import trials
from glandfit.parallel import Progress, silent
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.methods import find_zones, looks_like_t2

if TYPE_CHECKING:
    from glandfit.network.model import NetworkModel

MIN_CASES = 3
MIN_TO_CALIBRATE = 12
"""Patients with the first structure. Fewer say too little of the range of Dice."""

log = logging.getLogger("glandfit")


@dataclass(frozen=True)
class Recipe:
    """How to train. All but `method` concern the network.

    Attributes:
        method: `best` trains a network as well as the appearance and profile models.
        start: The models to fine-tune. Without them, the network starts from a pretrained encoder.
        steps: Of its training.
        encoder: A folder with the encoder's weights, in place of the model hub.
        seed: Of its random draws.
        calibrate: Whether to learn the expected Dice, which doubles the time.
    """

    method: str = "best"
    start: Models | None = None
    steps: int | None = None
    encoder: Path | None = None
    seed: int = 0
    calibrate: bool = False

    def __post_init__(self) -> None:
        if load_models().method(self.method) == "best" and not find_spec("torch"):
            raise InputError(
                "Training the network needs PyTorch. Install glandfit with its `train` extra, or "
                "use --method aam."
            )


def check_trainable(cases: Sequence[Labelled], task: Task) -> None:
    """Refuse a task that these cases cannot teach."""
    first = task.structures[0]
    if (count := sum(first in each.masks for each in cases)) < MIN_CASES:
        raise InputError(
            f"Training needs at least {MIN_CASES} cases with {first}, and has {count}."
        )
    for name in task.structures:
        if not any(name in each.masks for each in cases):
            raise InputError(f"None of the cases to train on has {name}. Leave it out.")


def train_models(
    cases: Sequence[Labelled],
    task: Task,
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Models:
    """Every model that suits the task. Each mask of the first structure is one solid."""
    check_trainable(cases, task)
    sections: dict[str, Section] = {}
    if recipe.method == "best":
        sections["network"] = _network(cases, task, recipe, checkpoint, progress).to_section()
    if task.is_prostate_mr or recipe.method != "best":
        drawn = [each for each in cases if task.structures[0] in each.masks]
        pairs = [each.scan for each in drawn], [each.masks[task.structures[0]] for each in drawn]
        for name, kind in (("appearance", appearance), ("profiles", profiles)):
            sections[name] = kind.train(*pairs, jobs=jobs, progress=progress).to_section()
        sections["appearance"] |= {"modality": task.modality, "structure": task.structures[0]}
    return Models.of(sections)


def checkpoints(checkpoint: Path) -> list[Path]:
    """The files that a training may keep: its own, and one for each half of the calibration."""
    return [checkpoint, *(checkpoint.with_name(f"{checkpoint.name}{half}") for half in (1, 2))]


def _network(
    cases: Sequence[Labelled],
    task: Task,
    recipe: Recipe,
    checkpoint: Path | None,
    progress: Progress,
) -> NetworkModel:
    from glandfit.network import training
    from glandfit.network.encoder import read_encoder
    from glandfit.network.quantisation import quantised

    start = recipe.start.network if recipe.start else None
    encoder = None if start else read_encoder(recipe.encoder)
    steps = recipe.steps or (training.FINE_TUNING_STEPS if start else training.STEPS)
    saved = checkpoints(checkpoint) if checkpoint else [None] * 3
    if recipe.start and recipe.start.has_zones and task.is_prostate_mr and not task.zones:
        # The zones that it knew are kept in practice on its own division of the cohort's glands.
        cases = [_with_zones(each, task, recipe.start) for each in cases]
        task = replace(task, zones=any(each.zones for each in cases))

    def trained(on: Sequence[Labelled], steps: int, part: int) -> NetworkModel:
        stage = f"Calibrating, half {part}" if part else "Training the network"
        model = training.train(
            on,
            task,
            steps=steps,
            start=start,
            encoder=encoder,
            checkpoint=saved[part],
            progress=lambda _, done, total: progress(stage, done, total),
            seed=recipe.seed,
        )
        return quantised(model, on)

    first = task.structures[0]
    patients = list(dict.fromkeys(each.patient for each in cases if first in each.masks))
    if recipe.calibrate and len(patients) < MIN_TO_CALIBRATE:
        log.warning(f"With fewer than {MIN_TO_CALIBRATE} patients, it will give no expected Dice.")
    model = trained(cases, steps, 0)
    if task.modality != "mr":
        model = replace(model, unlike_t2=not any(looks_like_t2(each.scan) for each in cases[:5]))
    if not recipe.calibrate or len(patients) < MIN_TO_CALIBRATE:
        return model

    results = []
    for half in (1, 2):
        unseen = patients[half - 1 :: 2]
        other = trained(
            [each for each in cases if each.patient not in unseen], steps // 2 + 1, half
        )
        for case in cases:
            if case.patient in unseen and first in case.masks:
                found = trials(case.scan, case.masks[first], other)
                results += [(*each, case.patient) for each in found]
    if len({patient for *_, patient in results}) < MIN_TO_CALIBRATE // 2:
        log.warning("It finds too little in new scans to give an expected Dice. Train it longer.")
        return model
    features, dices, names = zip(*results, strict=True)
    return replace(model, calibration=Calibration.learn(np.array(features), np.array(dices), names))


def _with_zones(case: Labelled, task: Task, models: Models) -> Labelled:
    gland = case.masks.get(task.structures[0])
    zones = gland and find_zones(case.scan, gland, models)
    if zones is None:
        return case
    return replace(
        case, zones=(zones.with_array(zones.array == 1), zones.with_array(zones.array == 2))
    )
