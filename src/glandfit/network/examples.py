"""Training examples: random slabs of scans, warped and shaded as other scans might be."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from glandfit.geometry.grid import Array
from glandfit.network import implants, shading, views
from glandfit.network.subjects import IMAGE, ZONED, Focus, Subject
from glandfit.network.task import GEL, PERIPHERAL, Task

SLABS, SLICES, LOOSE = 3, 11, 2
"""A batch has this many slabs of this many slices, and then some loose slices that are wrong."""
SURVEY_SHARE = 0.15
ASTRAY_SHARE = 0.03
"""Close-ups of somewhere else, from which the network learns to find nothing."""
OTHERS_SHARE = 0.4
"""Of a scan's slabs are about its other structures, if it has any."""
SPACER_SHARE = 0.2
OFF_CENTRE = {"mr": 4.0, "us": 7.0, "ct": 7.0}
"""Pixels by which a close-up's middle misses its structure's, as a standard deviation."""


class Batch(NamedTuple):
    """What one step of training learns from."""

    inputs: Array
    """(slices, channels, rows, columns): the slabs end to end, and then the loose slices."""
    maps: Array
    """(slices, outputs, rows, columns): what the network should say of the slabs."""
    known: Array
    """How much each of those values counts."""
    scores: Array
    """(slices, 3), as `UNet` defines them. NaN where any answer will do."""


def batch(subjects: Sequence[Subject], task: Task, random: Generator, side: int) -> Batch:
    """Random slabs that are `side` pixels wide."""
    maps: Array = np.zeros((SLABS, SLICES, len(task.outputs), side, side), np.float32)
    known = np.zeros_like(maps)
    images, scores = [], []
    weights = np.array([each.weight for each in subjects])
    shaded = shading.BY_MODALITY[task.modality]
    for slab, index in enumerate(random.choice(len(subjects), SLABS, p=weights / weights.sum())):
        layers, levels = _slab(subjects[index], task, random, side)
        images.append(shaded(layers[IMAGE], random))
        scores.append(np.column_stack([levels, 0 * levels, 0 * levels]))
        for output, name in enumerate(task.outputs):
            if name in layers:
                maps[slab, :, output] = layers[name]
                known[slab, :, output] = layers[ZONED] if name == PERIPHERAL else 1
    inputs = [views.channels(each, task.modality) for each in images]
    maps, known = (each.reshape(-1, *each.shape[2:]) for each in (maps, known))

    image = np.concatenate(images)
    shown = np.abs(np.concatenate(scores)[:, 0]) < 1
    for index in random.choice(np.flatnonzero(shown) if shown.any() else len(shown), LOOSE):
        if random.random() < 0.35 or not task.is_prostate_mr:
            wrong, score = np.rot90(image[index], random.choice([1, 2, 2, 3])), [np.nan, 1, 0]
        else:
            wrong = shading.other_contrast(image[index], maps[index, 0], random)
            score = [np.nan, np.nan, 1]
        inputs.append(views.channels(np.ascontiguousarray(wrong[None], np.float32), task.modality))
        scores.append(np.array([score]))
    return Batch(np.concatenate(inputs), maps, known, np.concatenate(scores).astype(np.float32))


def _slab(
    subject: Subject, task: Task, random: Generator, side: int
) -> tuple[dict[str, Array], Array]:
    """A warped slab's layers, and its slices' levels in the gland if it is a close-up of that."""
    focus = subject.gland
    if focus is None or (subject.others and random.random() < OTHERS_SHARE):
        focus = subject.others[random.integers(len(subject.others))]
    kind = random.random()
    survey, astray = kind < SURVEY_SHARE, kind > 1 - ASTRAY_SHARE
    points, heights = _positions(
        subject, focus, random, side, OFF_CENTRE[task.modality], survey=survey, astray=astray
    )

    inside = (points[0] >= 0) & (points[0] <= subject.extent_mm[0])
    inside |= (heights < subject.extent_mm[0])[:, None, None]
    for axis in (1, 2):
        inside &= (points[axis] >= 0) & (points[axis] <= subject.extent_mm[axis])
    if random.random() < 0.1:
        cut = np.maximum(random.integers(views.SIDE // 4, size=4) - (views.SIDE - side) // 2, 0)
        inside[:, : cut[0]] = inside[:, side - cut[1] :] = False
        inside[:, :, : cut[2]] = inside[:, :, side - cut[3] :] = False

    paints = task.is_prostate_mr and focus is subject.gland
    spacer = paints and random.random() < SPACER_SHARE
    gel = implants.make_room(subject, points, random) if spacer else None
    layers = subject.sample(points, coarse=survey)
    if paints:
        if gel is not None:
            for name in layers.keys() - {IMAGE, PERIPHERAL}:
                layers[name] *= 1 - gel
        gland = layers[task.structures[0]]
        image = implants.treated(layers[IMAGE], gland, points, focus, random)
        layers[IMAGE] = image if gel is None else implants.with_gel(image, gland, gel, random)
        layers[GEL] = np.zeros_like(gland) if gel is None else gel

    levels = np.clip(2 * (heights - focus.ends_mm.mean()) / np.ptp(focus.ends_mm), -1.5, 1.5)
    levels[survey | astray | (focus is not subject.gland) | ~inside.any((1, 2))] = np.nan
    return {name: layer * inside for name, layer in layers.items()}, levels


def _positions(
    subject: Subject,
    focus: Focus,
    random: Generator,
    side: int,
    off_centre: float,
    *,
    survey: bool,
    astray: bool,
) -> tuple[Array, Array]:
    """A slab's (3, SLICES, side, side) positions in millimetres, and its slices' heights."""
    own_slices = not survey and random.random() < 0.6
    middle = focus.centre_mm if focus is subject.gland else random.choice(focus.points_mm)
    if survey:
        # Glands from 10 to 300 ml are seen, whatever the cohort's are.
        size = subject.gland.pixel_mm / 0.9 if subject.gland else 1.0
        zoom = np.exp(random.uniform(-0.35, 0.35)) * size ** random.random()
        step, pixel = np.multiply(views.SURVEY_MM[:2], zoom)
        centre = middle[1:] + random.uniform(-0.35, 0.35, 2) * side * pixel
    else:
        own_step = subject.extent_mm[0] / len(subject.fine[IMAGE])
        if subject.slice_mm:
            step = subject.slice_mm * np.exp(random.normal(0, 0.15))
        else:
            step = own_step if own_slices else random.uniform(2.2, 5.0)
        pixel = focus.pixel_mm * np.exp(random.normal(0, 0.1))
        centre = (
            middle[1:]
            + (random.normal(0, off_centre, 2) + np.array([3 * (side < views.SIDE), 0])) * pixel
        )
    if astray:
        centre = random.uniform(0.1, 0.9, 2) * subject.extent_mm[1:]

    length = SLICES * step
    low, high = focus.ends_mm + np.array([-1, 1]) * (views.BEYOND_MM + 40 * (survey or astray))
    # Overshooting and clipping shows the apex and the base about as often as the middle.
    first = random.uniform(*sorted([low - 0.15 * length, high - 0.85 * length]))
    first = max(min(first, min(high, subject.extent_mm[0]) - length), low, 0)
    if own_slices and not subject.slice_mm:
        first = round(first / step) * step
    heights = first + (np.arange(SLICES) + 0.5) * step

    plane = _warped_plane(random, side) * np.float32(pixel)
    lean = np.outer(random.normal(0, [0.12, 0.05]), heights - middle[0])
    tilt = np.zeros(2) if own_slices else np.clip(random.normal(0, [0.13, 0.05]), -0.3, 0.3)
    within = np.stack([plane @ tilt.astype(np.float32), plane[..., 0], plane[..., 1]])
    between = np.vstack([heights, centre[:, None] + lean]).astype(np.float32)
    return within[:, None] + between[:, :, None, None], heights


def _warped_plane(random: Generator, side: int) -> Array:
    """(side, side, 2) positions in pixels: turned, stretched, perhaps mirrored, and bent."""
    angle, stretch = random.normal(0, 0.13), np.exp(random.normal(0, 0.08))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * [stretch, random.choice([-1, 1]) / stretch]
    plane = (np.moveaxis(np.indices((side, side)), 0, -1) - (side - 1) / 2) @ matrix.T
    knots = round(side / 19)
    bend = np.dstack([shading.field(random, knots, side) for _ in range(2)]) * random.uniform(0, 3)
    return (plane + bend).astype(np.float32)
