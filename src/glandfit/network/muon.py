"""The Muon optimiser, for convolution kernels.

PyTorch's own always computes in bfloat16. A processor without those instructions emulates them,
and a step of training then takes three times as long.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.03
ITERATIONS = 4
BLOCK = 128
"""Rows that are treated together. The cost of each row grows with this."""
QUINTIC = (3.4445, -4.775, 2.0315)
"""Of x, x³ and x⁵. Repeated, it takes every singular value in (0, 1] to about 1."""


class Muon(torch.optim.Optimizer):
    """Descends along Nesterov momentum whose singular values have been made alike."""

    def __init__(self, groups: Iterable[dict[str, Any]], precision: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                gradient = _as_matrix(kernel.grad)
                if not (state := self.state[kernel]):
                    state["momentum"] = torch.zeros_like(gradient)
                ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                rows, columns = ahead.shape
                change = _whitened(ahead.to(self.precision)) * max(1, rows / columns) ** 0.5
                kernel.mul_(1 - group["lr"] * WEIGHT_DECAY)
                stored = kernel.movedim(1, 3)
                stored.sub_(change.reshape(stored.shape), alpha=group["lr"])


def _as_matrix(kernel: Tensor) -> Tensor:
    """A row for each output. With the channels last, this copies nothing."""
    return kernel.movedim(1, 3).flatten(1)


def _whitened(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _whitened(matrix.T).T
    if len(matrix) > BLOCK:
        return torch.cat([_whitened(rows) for rows in matrix.split(BLOCK)])
    linear, cubic, fifth = QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(ITERATIONS):
        square = matrix @ matrix.T
        polynomial = torch.addmm(square, square, square, beta=cubic, alpha=fifth)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
