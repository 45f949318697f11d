"""Random changes to a slab's intensities: other scanners, coils and sequences."""

import cv2
import numpy as np
from numpy.random import Generator

from glandfit.geometry.grid import Array


def field(random: Generator, knots: int, side: int) -> Array:
    """A smooth random square image whose values are about standard normal."""
    values = random.standard_normal((knots, knots), np.float32)
    return cv2.resize(values, (side, side), interpolation=cv2.INTER_CUBIC)


def blurred(slices: Array, sigma: float) -> Array:
    """Each slice under a Gaussian of `sigma` pixels."""
    return np.stack([cv2.GaussianBlur(each, (0, 0), sigma) for each in slices])


def shaded(image: Array, random: Generator) -> Array:
    """An MR slab with another scanner's contrast, coil, sharpness and noise."""
    seen, side = image > 0, image.shape[1]
    image = np.maximum(image, 0) / np.float32(image.sum() / max(seen.sum(), 1) + 1e-9)
    image **= np.float32(np.exp(random.normal(0, 0.22)))
    shading = field(random, 4, side) * random.uniform(0, 0.3)
    if random.random() < 0.25:  # An endorectal coil.
        rows, columns = np.ogrid[:side, :side]
        down, across = rows - side / 2, columns - side / 2
        apart = np.hypot(down - random.uniform(24, 52), across - random.normal(0, 6))
        shading += random.uniform(0.5, 2) * np.exp(-((apart / random.uniform(15, 40)) ** 2))
    image *= np.exp(shading)

    if random.random() < 0.08:  # Motion leaves ghosts along one axis.
        ghost = np.roll(
            image, random.integers(2, 14) * random.choice([-1, 1]), random.choice([1, 2])
        )
        image += random.uniform(0.1, 0.35) * (ghost - image)
    image = _refocused(image, random)
    if random.random() < 0.5:
        image += 0.2 * random.random() ** 1.5 * random.standard_normal(image.shape, np.float32)
    return (np.maximum(image + random.uniform(-0.08, 0.12), 1e-4) * seen).astype(np.float32)


def shaded_ct(image: Array, random: Generator) -> Array:
    """A levelled CT slab with another scanner's sharpness and noise, and nearly the same units."""
    changed = 1 + (_refocused(image, random) - 1) * random.normal(1, 0.04) + random.normal(0, 0.008)
    changed += random.uniform(0, 0.02) * random.standard_normal(image.shape, np.float32)
    return (changed * (image > 0)).astype(np.float32)


def shaded_ultrasound(image: Array, random: Generator) -> Array:
    """A levelled ultrasound slab with another gain, compression and gain by depth."""
    side = image.shape[1]
    depth = np.linspace(-1, 1, side, dtype=np.float32)[:, None]
    gain = random.normal(0, 0.12) + random.normal(0, 0.1) * depth + 0.02 * field(random, 3, side)
    changed = np.maximum(image, 0) ** np.float32(np.exp(random.normal(0, 0.15))) * np.exp(gain)
    changed += 0.015 * random.random() ** 2 * random.standard_normal(image.shape, np.float32)
    return (np.maximum(changed, 1e-4) * (image > 0)).astype(np.float32)


BY_MODALITY = {"mr": shaded, "us": shaded_ultrasound, "ct": shaded_ct}


def _refocused(image: Array, random: Generator) -> Array:
    focus = random.random()
    if focus < 0.2:
        return blurred(image, random.uniform(0.5, 1.4))
    if focus < 0.5:
        return image + random.uniform(0.3, 1.5) * (image - blurred(image, 1.0))
    return image


def other_contrast(image: Array, gland: Array, random: Generator) -> Array:
    """A caricature of a T2 slice as an ADC map, a T1, a CT or a negative would show it."""
    rank = np.searchsorted(np.sort(image[::4, ::4], None), image).astype(np.float32)
    rank /= rank.max() + 1
    noise = field(random, int(random.integers(24, 96)), len(image))
    kind = random.integers(5)
    if kind < 2:  # ADC: water is bright, and fat is suppressed, which leaves noise.
        fat = (1 - gland) * np.clip((rank - random.uniform(0.2, 0.6)) * 5, 0, 1)
        other = (0.8 + gland * rank * random.uniform(0.3, 1.2)) * (1 - random.uniform(0.5, 1) * fat)
        other += field(random, int(random.integers(20, 50)), len(image)) * (
            0.06 + random.uniform(0.1, 0.5) * fat
        )
        other = blurred(other[None].astype(np.float32), random.uniform(0.7, 1.8))[0]
        noise[:] = 0
    elif kind == 2:  # T1: the gland is as plain and as dark as muscle.
        other = rank * (1 - gland) + gland * random.uniform(0.1, 0.3) + 0.3
    elif kind == 3:  # CT: soft tissue is all alike, and brighter than fat.
        other = 1 - (1 - gland) * (rank > random.uniform(0.3, 0.6)) * random.uniform(0.08, 0.8)
    else:
        other = 1.1 - rank
    return np.maximum(other + noise * random.uniform(0, 0.05), 0) * (image > 0)
