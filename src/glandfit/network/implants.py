"""What treatment leaves in a T2 scan, painted into training slabs.

Positions are (3, slices, rows, columns) millimetres along the scan's axes: up, back and across.
"""

import numpy as np
from numpy.random import Generator

from glandfit.geometry.grid import Array
from glandfit.network.shading import blurred, field
from glandfit.network.subjects import Focus, Subject


def make_room(subject: Subject, points: Array, random: Generator) -> Array:
    """Push the rectum back by moving `points`. Returns the gel's share of each pixel."""
    assert subject.gland
    gland, side = subject.gland, points.shape[2]
    size = gland.pixel_mm / 0.85
    up = points[0] - float(gland.centre_mm[0] + random.normal(0, 5))
    across = points[2] - float(gland.centre_mm[2] + random.normal(0, 4))
    length = float(np.ptp(gland.ends_mm)) * random.uniform(0.35, 0.85)
    radius = (up / length) ** 2 + (across / (random.uniform(12, 30) * size**0.5)) ** 2
    thickness = random.uniform(4, 18) * np.maximum(1 - radius, 0) ** random.uniform(0.3, 1.1)
    thickness *= np.exp(field(random, 7, side) * 0.3 * random.random() ** 2)

    depth = subject.behind_gland(points) - max(0.3, random.uniform(-1.5, 2.2))
    inward = np.minimum(depth, thickness - depth)
    gel = np.clip(inward / random.uniform(0.6, 2.2) + 0.5, 0, 1) * np.minimum(thickness, 1)
    push = 1.0 if random.random() < 0.8 else random.random()
    fading = np.exp(-np.maximum(depth - thickness, 0) / random.uniform(25, 150))
    points[1] -= push * np.clip(depth, 0, thickness) * fading
    return gel


def with_gel(image: Array, gland: Array, gel: Array, random: Generator) -> Array:
    """The slab with the gel filled in: as grey as the gland or as bright as urine."""
    side = image.shape[1]
    level = _mean(image, gland)
    if random.random() < 0.5:  # A coil's shading falls on the gel as on its surroundings.
        level = (level * _mean(image, gel)) ** 0.5
    texture = field(random, 8, side) * 0.2 * random.random() ** 2
    grain = random.standard_normal(image.shape, np.float32)
    if random.random() < 0.5:
        grain = 2 * blurred(grain, 0.7)
    filling = level * np.exp(random.uniform(-0.45, 1.25)).item() * (1 + texture)
    filling = filling + level * 0.2 * random.random() ** 1.5 * grain
    image = image + gel * (np.maximum(filling, 0.05 * level) - image)
    return image * (1 - 4 * gel * (1 - gel) * max(0.0, random.uniform(-0.7, 0.6)))


def treated(image: Array, gland: Array, points: Array, focus: Focus, random: Generator) -> Array:
    """The slab, at times with a catheter, a resection cavity, markers, a tumour or a dull gland.

    The gland's outline is the same with any of them.
    """
    catheter, cavity, markers, tumour, dull = random.random(5) < (0.09, 0.06, 0.1, 0.12, 0.07)
    level = _mean(image, gland)
    urine = level * random.uniform(1.6, 3.2)
    if dull:  # Hormones and radiation darken the gland, and even out its zones.
        evened = level * random.uniform(0.6, 1) + (image - level) * random.uniform(0.35, 0.8)
        image = image + gland * (np.maximum(evened, 0.1 * level) - image)
    if tumour:
        apart = _distance(points, random.choice(focus.points_mm), 1.0)
        apart *= np.exp(0.2 * field(random, 10, image.shape[1]))
        blob = np.clip((random.uniform(5, 13) - apart) / 3, 0, 1) * gland
        image = image + 0.75 * blob * (np.minimum(image, level * random.uniform(0.4, 0.8)) - image)
    if catheter or cavity:
        up = points[0] - float(focus.centre_mm[0])
        rise = up / float(np.ptp(focus.ends_mm) / 2)
        bow = random.uniform(-7, 2) + random.uniform(0, 6) * (1 - np.minimum(rise**2, 1))
        apart = np.hypot(
            points[1] - float(focus.centre_mm[1]) - bow - random.normal(-0.1, 0.1) * up,
            points[2] - float(focus.centre_mm[2] + random.normal(0, 1)),
        )
        if cavity:
            start = random.uniform(-0.6, 0.2)
            width = random.uniform(4, 12) * np.clip((rise - start) / (1 - start), 0, 1) ** 0.6
            image = image + np.clip(width - apart, 0, 1) * (rise < 1.25) * (urine - image)
        if catheter:
            width = random.uniform(2, 3.6)
            image = image + np.clip(width - apart + 0.5, 0, 1) * (0.15 * level - image)
            lumen = np.clip(width * random.uniform(0.3, 0.7) - apart + 0.5, 0, 1)
            image = image + lumen * (urine * random.random() - image)
    if markers:
        for place in random.choice(focus.points_mm, random.choice([3, 4, 4, 25])):
            near = np.abs(points[0, :, 0, 0] - place[0]) < 12
            void = random.uniform(1.2, 3) - _distance(points[:, near], place, 0.6)
            image[near] *= 1 - 0.9 * np.clip(void + 0.5, 0, 1)
    return image


def _distance(points: Array, place: Array, upward: float) -> Array:
    """From a place, with distances between slices scaled by `upward`."""
    up, back, across = (each - float(at) for each, at in zip(points, place, strict=True))
    return np.sqrt((upward * up) ** 2 + back**2 + across**2)


def _mean(image: Array, where: Array) -> float:
    """The mean in a region, or of the whole slab if the region is not in it."""
    return float((np.vdot(image, where) + 20 * image.mean()) / (where.sum() + 20))
