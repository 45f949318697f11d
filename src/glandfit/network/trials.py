"""Trying a network on scans that it has not seen, as they are and made worse, to calibrate it."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from glandfit.geometry import Array, Grid, Volume
from glandfit.network import calibration, views
from glandfit.network.model import NetworkModel
from glandfit.network.prediction import predict
from glandfit.network.shading import blurred

DEGRADED = 5
"""Copies of each scan."""
REACH_MM = (80.0, 100.0, 100.0)
"""How much of a scan is kept on each side of its gland, along each axis."""
FINEST_MM = (2.0, 0.7, 0.7)


class Trial(NamedTuple):
    """One contour's `calibration.features`, and its true Dice."""

    features: Array
    dice: float


def trials(scan: Volume, truth: Volume, model: NetworkModel) -> Iterator[Trial]:
    """The scan itself, and then degraded copies. Those in which nothing is found are left out."""
    for each in (scan, *degraded_copies(scan, truth)):
        if (prediction := predict(each, model)) is not None:
            part = truth.cropped(15.0)
            shared = part.array & (prediction.probability.resampled(part.grid).array > 0.5)
            total = part.volume_ml + prediction.mean.gland.volume_ml
            dice = 2 * part.with_array(shared).volume_ml / total
            yield Trial(calibration.features(prediction), min(dice, 1.0))


def degraded_copies(scan: Volume, truth: Volume) -> Iterator[Volume]:
    """Each has one or two faults, from slight to ruinous. The same scan gives the same copies."""
    axial = scan.grid.axial()
    centre, reach = axial.to_indices(truth.centroid), REACH_MM / axial.spacing
    box = axial.window(*np.clip(np.rint([centre - reach, centre + reach]), 0, axial.shape))
    shape = np.minimum(box.shape, np.ceil(box.extent_mm / FINEST_MM)).astype(int)
    grid = Grid.around(box.centre, shape, box.extent_mm / shape, box.directions)
    part, gland = scan.resampled(grid), truth.resampled(grid).array > 0.5
    black = views.Levels.of(part, "mr").black
    random = np.random.default_rng(zlib.crc32(repr(scan.grid.shape).encode()) + int(gland.sum()))
    faults = (_noisy, _blurry, _ghosted, _shadowed, _faded, _shifted)
    for first in random.permutation(len(faults))[:DEGRADED]:
        image = part.array - black
        for index in (first, *random.choice(len(faults), random.integers(2))):
            image = faults[index](image, gland, grid.spacing, random.uniform(0.2, 1), random)
        yield Volume((image + black).astype(np.float32), grid)


def _noisy(image: Array, gland: Array, mm: Array, amount: float, random: Generator) -> Array:
    noise = random.standard_normal((2, *image.shape), np.float32)
    noise *= 0.7 * amount * image[gland].mean() * 0.7 / mm[1]
    return np.hypot(image + noise[0], noise[1])


def _blurry(image: Array, gland: Array, mm: Array, amount: float, random: Generator) -> Array:
    return blurred(image, 3.5 * amount / mm[1])


def _ghosted(image: Array, gland: Array, mm: Array, amount: float, random: Generator) -> Array:
    axis = random.choice([1, 2])
    ghosts = [np.roll(image, round(random.normal(0, 9) / mm[axis]), axis) for _ in range(3)]
    return image + 0.8 * amount * (np.mean(ghosts, 0) - image)


def _shadowed(image: Array, gland: Array, mm: Array, amount: float, random: Generator) -> Array:
    """Metal or gas near the gland takes the signal away."""
    place = random.choice(np.argwhere(gland)) * mm + random.normal(0, 12, 3)
    axes = np.ogrid[tuple(map(slice, image.shape))]
    squared = sum((each * step - at) ** 2 for each, step, at in zip(axes, mm, place, strict=True))
    return image * (1 - np.exp(-((squared / (26 * amount) ** 2) ** 2))).astype(np.float32)


def _faded(image: Array, gland: Array, mm: Array, amount: float, random: Generator) -> Array:
    """The edges between tissues lose their contrast, and the fine grain stays."""
    return image - amount * (blurred(image, 1.0 / mm[1]) - blurred(image, 12 / mm[1]))


def _shifted(image: Array, gland: Array, mm: Array, amount: float, random: Generator) -> Array:
    """The patient moved while each slice was taken, so that it mixes two positions."""
    other = np.roll(image, round(random.normal(0, 6) * amount / mm[0]), 0)
    shifts = random.normal(0, 6 * amount, (len(image), 2)) / mm[1]
    size = image.shape[:0:-1]
    moved = [
        cv2.warpAffine(each, np.column_stack([np.eye(2), shift]), size)
        for each, shift in zip(other, shifts, strict=True)
    ]
    return (image + np.stack(moved)) / 2
