"""One step of training: the loss, and the optimisers that descend it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from glandfit.network.examples import LOOSE, SLABS, Batch
from glandfit.network.muon import Muon
from glandfit.network.task import GEL, PERIPHERAL, Task
from glandfit.network.unet import UNet
from glandfit.network.views import SIDE

ENCODER_RATE, DECODER_RATE, OTHER_RATE = 0.008, 0.016, 0.004
SETTLED = 0.75
"""After this share of the steps, batch normalisation uses fixed statistics, as it will in use."""
STEM_LEARNS = 0.15
"""After this share, the first convolution is fixed. Its gradient takes a fifth of a step."""
EMPHASIS = {PERIPHERAL: 0.8, GEL: 0.3}
"""Of these outputs in the loss, where a structure has 1."""


class Optimiser:
    """Muon for the convolutions' kernels and AdamW for the rest, with rates that fall to zero."""

    def __init__(self, network: UNet, task: Task, pace: float) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.pace = pace
        self.emphasis = torch.tensor([EMPHASIS.get(each, 1.0) for each in task.outputs])
        self.halved = _has_bfloat16(self.device)
        groups = [
            {"params": [each], "peak": ENCODER_RATE if "encoder" in name else DECODER_RATE}
            for name, each in network.named_parameters()
            if _is_kernel(name, each)
        ]
        others = [each for name, each in network.named_parameters() if not _is_kernel(name, each)]
        self.optimisers = [
            Muon(groups, torch.bfloat16 if self.halved else torch.float32),
            torch.optim.AdamW([{"params": others, "peak": OTHER_RATE}], weight_decay=0, fused=True),
        ]

    def step(self, batch: Batch, done: float) -> float:
        """Learn from one batch, `done` of the way through training, and return its loss."""
        inputs, maps, known, scores = (torch.from_numpy(each).to(self.device) for each in batch)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        self.network.train(done < SETTLED)
        self.network.encoder.conv1.requires_grad_(done < STEM_LEARNS)
        with torch.autocast(self.device.type, torch.bfloat16, self.halved):
            outputs = self.network.batch(inputs, SLABS, LOOSE)
        loss = map_losses(outputs[0], maps, known) @ self.emphasis.to(self.device)
        loss = loss + 0.1 * score_loss(outputs[1], scores)
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * self.pace * min(0.05 + done / 0.03, 1 - done)
            optimiser.step()
        return loss.item()

    def state(self) -> dict[str, Tensor]:
        """The weights and the optimisers' moments, by name."""
        state = {f"network/{name}": each for name, each in self.network.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                state |= {f"{number}/{index}/{name}": each for name, each in moments.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self.network.load_state_dict(
            {name: state[f"network/{name}"] for name in self.network.state_dict()}
        )
        for number, optimiser in enumerate(self.optimisers):
            moments: dict[int, dict[str, Any]] = {}
            for key, value in state.items():
                if key.startswith(f"{number}/"):
                    _, index, name = key.split("/")
                    if value.ndim == 4:  # Fused AdamW needs the layout of the weights.
                        value = value.contiguous(memory_format=torch.channels_last)
                    moments.setdefault(int(index), {})[name] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})


def rescale_kernels(network: UNet) -> None:
    """Give kernels rows of about unit length, so that Muon's rates are relative changes.

    Batch normalisation follows every one of them and undoes the scale.
    """
    for name, each in network.named_parameters():
        if _is_kernel(name, each):
            each.data *= len(each) ** 0.5 / each.data.norm()


def map_losses(logits: Tensor, wanted: Tensor, known: Tensor) -> Tensor:
    """For each output, cross-entropy plus one less the soft Dice of each slab, where `known`."""

    def per_slab(values: Tensor) -> Tensor:
        return (values * known).sum((2, 3)).unflatten(0, (SLABS, -1)).sum(1)

    found = logits.sigmoid()
    # In this form, Dice is best where the two agree, even at the mask's blurred edge.
    mismatch = per_slab((found - wanted).abs()) / (per_slab(found + wanted) + 1000)
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (2 * per_slab(entropy) / (len(logits) // SLABS * SIDE**2) + mismatch).mean(0)


def score_loss(found: Tensor, wanted: Tensor) -> Tensor:
    known, wanted = ~wanted.isnan(), wanted.nan_to_num()
    level = functional.smooth_l1_loss(found[:, :1], wanted[:, :1], reduction="none", beta=0.3)
    wrong = functional.binary_cross_entropy_with_logits(
        found[:, 1:], wanted[:, 1:], reduction="none", pos_weight=found.new_tensor(4.0)
    )
    return (torch.cat([level, wrong], 1) * known).sum(1).mean()


def _is_kernel(name: str, parameter: Tensor) -> bool:
    """Of any convolution but the last, whose outputs are the result."""
    return parameter.ndim == 4 and not name.startswith("head.")


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it: emulated, it is slower than single precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
