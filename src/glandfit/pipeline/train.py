"""Models from scans and their masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from glandfit import appearance
from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.archive import Section
from glandfit.network.task import Labelled, Task
from glandfit.parallel import Progress, silent
from glandfit.pipeline.models import Models, load_models

MIN_CASES = 3


@dataclass(frozen=True)
class Recipe:
    """How to train. All but `method` concern the network."""

    method: str = "best"
    start: Models | None = None
    """The models to fine-tune. Without them, the network starts from its pretrained encoder."""
    steps: int | None = None
    encoder: Path | None = None
    """A folder with the encoder's weights, in place of the model hub."""
    seed: int = 0

    def __post_init__(self) -> None:
        if load_models().method(self.method) == "best" and not find_spec("torch"):
            raise InputError(
                "Training the network needs PyTorch. Install glandfit with its `train` extra, or "
                "use --method aam."
            )


def train_models(
    scans: Sequence[Volume],
    masks: Sequence[Volume],
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Models:
    """Each mask is one solid gland on its scan's grid."""
    if len(scans) < MIN_CASES:
        raise InputError(f"Training needs at least {MIN_CASES} cases, and has {len(scans)}.")
    sections: dict[str, Section] = {}
    if recipe.method == "best":
        from glandfit.network import training
        from glandfit.network.encoder import read_encoder

        sections["network"] = training.train(
            [Labelled(scan, {"Prostate": mask}) for scan, mask in zip(scans, masks, strict=True)],
            Task(),
            steps=recipe.steps,
            start=recipe.start.network if recipe.start else None,
            encoder=None if recipe.start else read_encoder(recipe.encoder),
            checkpoint=checkpoint,
            progress=progress,
            seed=recipe.seed,
        ).to_section()
    model = appearance.train(scans, masks, jobs=jobs, progress=progress)
    return Models.of({"appearance": model.to_section(), **sections})
