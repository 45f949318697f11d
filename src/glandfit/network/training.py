"""Training a network on a cohort. It needs the `train` extra."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.network import examples
from glandfit.network.export import from_onnx, to_onnx
from glandfit.network.model import NetworkModel
from glandfit.network.optimisation import Optimiser, rescale_kernels
from glandfit.network.subjects import Subject
from glandfit.network.task import Labelled, Task
from glandfit.network.unet import UNet
from glandfit.network.views import SIDE
from glandfit.parallel import Progress, silent

STEPS = 6000
FINE_TUNING_STEPS = 1000
FINE_TUNING_PACE = 0.3
"""Fine-tuning's learning rates, as a share of a new network's."""
CHECKPOINT_STEPS = 200


def train(
    cases: Iterable[Labelled],
    task: Task,
    *,
    steps: int | None = None,
    start: NetworkModel | None = None,
    pace: float | None = None,
    encoder: Mapping[str, Array] | None = None,
    checkpoint: Path | None = None,
    progress: Progress = silent,
    seed: int = 0,
) -> NetworkModel:
    """Fine-tune `start`, or train a new network from `encoder` or else from random weights.

    `pace` scales the learning rates. The state is saved to `checkpoint` as it goes. A call with the
    same data and settings resumes from there, and ends with the weights of an unbroken run.
    """
    subjects = [Subject.of(each, task) for each in cases]
    steps = steps or (FINE_TUNING_STEPS if start else STEPS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = _adapted(start, task) if start else _new_network(task, encoder)
    pace = pace or (FINE_TUNING_PACE if start and start.task.modality == task.modality else 1.0)
    run = _fingerprint(subjects, network, (task, steps, pace, seed))
    optimiser = Optimiser(network, task, pace)

    first = _resume(checkpoint, run, optimiser) if checkpoint else 0
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for step in range(first, steps):
            random = np.random.default_rng([seed, step])
            batch = examples.batch(subjects, task, random, side(step / steps))
            if not np.isfinite(optimiser.step(batch, step / steps)):
                raise InputError(
                    "Training diverged. Check the scans' values, or use another --seed."
                )
            if checkpoint and ((step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps):
                _save(checkpoint, optimiser.state() | {"run": run, "step": torch.tensor(step + 1)})
            progress("Training the network", step + 1, steps)
    steps += start.steps if start else 0
    return NetworkModel(to_onnx(network), len(subjects), steps, task)


def side(done: float) -> int:
    """The slabs' width in pixels. Early ones are cropped close, which keeps most of the outline."""
    return 64 if done < 0.35 else 80 if done < 0.68 else SIDE


def _adapted(start: NetworkModel, task: Task) -> UNet:
    """The start's network with a head for the task, which keeps the outputs that both have."""
    network, head = from_onnx(start.graph), UNet(len(task.outputs)).head
    for new, name in enumerate(task.outputs):
        if name in start.outputs or new == 0:
            old = start.outputs.index(name) if name in start.outputs else 0
            for ours, theirs in zip(head.parameters(), network.head.parameters(), strict=True):
                ours.data[4 * new : 4 * new + 4] = theirs.data[4 * old : 4 * old + 4]
    network.head = head
    return network


def _new_network(task: Task, encoder: Mapping[str, Array] | None) -> UNet:
    network = UNet(len(task.outputs))
    if encoder is not None:
        try:
            network.encoder.adopt({name: torch.tensor(each) for name, each in encoder.items()})
        except (KeyError, RuntimeError) as error:
            raise InputError(
                "The encoder's weights are not those of a ResNet-18 in timm's naming. "
                "Use the ones of timm/resnet18.a1_in1k."
            ) from error
    rescale_kernels(network)
    return network


def _fingerprint(subjects: list[Subject], network: UNet, settings: object) -> torch.Tensor:
    """Of everything that decides a run, with images coarsely, as machines round differently."""
    digest = hashlib.sha256(repr(settings).encode())
    for subject in subjects:
        for name, each in subject.fine.items():
            digest.update(f"{name} {each.shape} {each.mean():.2g} {subject.weight}".encode())
    digest.update(network.encoder.bn1.bias.detach().half().numpy().tobytes())
    return torch.tensor(list(digest.digest()))


def _resume(checkpoint: Path, run: torch.Tensor, optimiser: Optimiser) -> int:
    """The steps already done. Another run's checkpoint counts for nothing."""
    if not checkpoint.exists():
        return 0
    try:
        state = load_file(checkpoint)
        if not torch.equal(state["run"], run):
            return 0
        optimiser.restore(state)
    except (SafetensorError, KeyError, OSError) as error:
        raise InputError(
            f"{checkpoint} is not a checkpoint that glandfit can resume. Delete or rename it."
        ) from error
    return int(state["step"])


def _save(checkpoint: Path, state: dict[str, torch.Tensor]) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.with_name(checkpoint.name + ".partial")
    save_file({name: each.cpu().contiguous() for name, each in state.items()}, partial)
    partial.replace(checkpoint)
