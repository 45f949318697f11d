"""Synthetic scans drawn from a model, so that a demonstration needs no patient's data."""

import numpy as np

from glandfit.appearance.images import blurred, blurred_across
from glandfit.appearance.model import AppearanceModel
from glandfit.appearance.pelvis import GRAIN_GRID, GRID, pulled
from glandfit.appearance.stack import depth_in
from glandfit.geometry import Grid, Volume


def synthesise(model: AppearanceModel, seed: int = 0) -> tuple[Volume, Volume]:
    """A scan and its mask: a random gland, the pelvis bent round it, tissue texture and noise."""
    pelvis, shape, random = model.pelvis, model.shape, np.random.default_rng(seed)
    stack = shape.instance(np.clip(random.normal(0, 0.7, len(shape.deviations)), -2, 2))
    stack = stack * np.exp(random.normal(0, 0.05, 3)) + random.uniform(-3, 3, 3)
    grid = Grid.around(GRID.centre, (24, 208, 208), (3.0, 0.7, 0.7))
    # Averaging softens every edge, and unsharp masking gives some of that back.
    crisp = np.stack([each + 0.9 * (each - blurred(each, 3)) for each in pelvis.mean])
    mean = pulled(Volume(crisp, GRID), shape.mean, stack, grid)
    grain = pulled(Volume(pelvis.grain, GRAIN_GRID), shape.mean, stack, grid)
    for sigma, weight in ((1.2, 0.55), (2.6, 0.55)):
        field = random.standard_normal(grid.shape, np.float32)
        field = blurred_across(np.stack([blurred(each, sigma) for each in field]), sigma / 4)
        mean += weight * grain * field / field.std()
    # The average of many glands has lost the dark line of the capsule.
    depth = depth_in(stack, grid).array
    mean *= 1 - 0.25 * np.exp(-(((depth + 0.7) / 1.1) ** 2))
    signal = 300 * np.maximum(mean, 0) ** 2
    real, imaginary = 12 * random.standard_normal((2, *grid.shape), np.float32)
    scan = np.hypot(signal + real, imaginary).round().astype(np.float32)
    return Volume(scan, grid), Volume(depth > 0, grid)
