"""Finding the gland by either method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import call
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit import appearance
from glandfit.geometry import Volume
from glandfit.geometry.masks import cleaned
from glandfit.parallel import thread_map
from glandfit.pipeline.models import Method, Models

if TYPE_CHECKING:
    from glandfit.network.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Finding:
    mask: Volume | None
    """One solid gland on the scan's grid, or None."""
    probability: Volume | None
    """What the mask was cut from at 0.5, on a grid parallel to the axial scan's."""
    appearance: appearance.AppearanceFit
    prediction: Prediction | None = None


def find_gland(scan: Volume, models: Models, method: Method) -> Finding:
    """By `best`, the network draws the gland, and the appearance fit is a second opinion."""
    if method == "aam":
        fit = appearance.segment(scan, models.appearance)
        return Finding(mask_of(fit.probability, scan), fit.probability, fit)
    from glandfit.network.model import threads
    from glandfit.network.prediction import predict

    searches: list[Callable[[], Any]] = [
        lambda: predict(scan, models.network),
        lambda: appearance.segment(scan, models.appearance),
    ]
    prediction, fit = thread_map(call, searches, threads())
    if prediction is None:
        return Finding(None, None, fit)
    return Finding(mask_of(prediction.probability, scan), prediction.probability, fit, prediction)


def mask_of(probability: Volume, scan: Volume) -> Volume | None:
    """One solid gland on the scan's grid, or None if no voxel is likely enough."""
    reach = scan.grid.to_indices(probability.grid.corners)
    start = np.clip(np.floor(reach.min(0)) - 2, 0, np.subtract(scan.grid.shape, 1)).astype(int)
    stop = np.clip(np.ceil(reach.max(0)) + 3, start + 1, scan.grid.shape).astype(int)
    part = probability.resampled(scan.grid.window(start, stop))
    mask = part.with_array(part.array > 0.5)
    return cleaned(mask)[0].resampled(scan.grid, nearest=True) if mask.array.any() else None
