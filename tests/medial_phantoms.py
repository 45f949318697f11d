"""Generated shapes for the tests of the medial model."""

import numpy as np

from glandfit.geometry import Grid, Volume
from glandfit.medial import generic
from glandfit.medial.spaces import SPACES

GRID = Grid.around((4, -7, 20), (30, 48, 52), (2.5, 1.4, 1.4))


def lumpy(points, radii=(24, 17, 21), taper=0.15, bend=0.1, bump=0.0):
    """Below 1 inside a tapered, bent ellipsoid in the middle of `GRID`, with a bump on its left."""
    x, y, z = np.moveaxis((points - GRID.centre) / radii, -1, 0)
    level = np.sqrt((x / (1 + taper * np.tanh(z))) ** 2 + (y + bend * (x**2 + z**2)) ** 2 + z**2)
    return level - bump * np.exp(-((x - 1) ** 2 + y**2 + z**2) / 0.4)


def gland(grid=GRID, **shape):
    return Volume(lumpy(grid.points(), **shape) < 1, grid)


def random_gland(seed, bump=0.0):
    random = np.random.default_rng(seed)
    radii = np.array([23, 17, 21]) * random.uniform(0.9, 1.1, 3)
    return gland(
        radii=radii, taper=random.uniform(0, 0.25), bend=random.uniform(0, 0.15), bump=bump
    )


def random_figure(seed, spread_mm=0.3, lattice=None):
    base, space = generic(lattice), SPACES["symmetric"]
    size = space.log(base, base).size
    return space.exp(base, np.random.default_rng(seed).normal(0, spread_mm, size))


def bent_tube(points, bend=25.0, radius=9.0, shift=(0, 0, 0)):
    """True inside a rectum of sorts: 90 mm high, bowed backward, and wider in its middle."""
    x, y, z = np.moveaxis(points - shift, -1, 0)
    height = z / 45
    width = radius * (1 + 0.4 * np.exp(-6 * height**2))
    return (np.hypot(x / 1.2, y - bend * (1 - height**2)) < width) & (np.abs(height) < 1)


def pelvis(seed):
    """A label map of three organs that press on each other: 1 bladder, 2 rectum, 3 prostate."""
    random, grid = np.random.default_rng(seed), Grid.around((0, 0, 10), (50, 48, 34), 2.2)
    points, labels = grid.points(), np.zeros(grid.shape, np.uint8)
    labels[bent_tube(points, random.uniform(8, 16), shift=(0, 12, 5))] = 2
    for label, centre, radii in ((1, (0, -14, 26), (26, 22, 19)), (3, (0, -3, -6), (20, 15, 17))):
        offsets = points - centre - random.normal(0, 1.5, 3)
        labels[np.linalg.norm(offsets / radii / random.uniform(0.9, 1.1, 3), axis=-1) < 1] = label
    return Volume(labels, grid)
