"""Inputs that must never pass, made from a real scan and its mask."""

import numpy as np
from scipy.ndimage import gaussian_filter


def impostors(scan, mask, seed=0):
    """Pairs of a name and a volume."""
    scan, mask = scan.axial(), mask.axial()
    array, grid, random = scan.array, scan.grid, np.random.default_rng(seed)
    start, stop = mask.bounds()
    middle = np.rint(grid.to_indices(mask.centroid)).astype(int)

    def cut(axis, first, last):
        low, high = np.zeros(3, int), np.array(grid.shape)
        low[axis], high[axis] = first, high[axis] if last is None else last
        return scan.window(low, high)

    def blanked(part):
        return part.resampled(grid, nearest=True)

    noise = random.random(grid.shape, np.float32)
    yield "noise", scan.with_array(1000 * noise)
    yield "noise", scan.with_array(1000 * gaussian_filter(noise, 2.5 / grid.spacing))
    yield "blank", scan.with_array(np.zeros_like(array))

    yield "no prostate", cut(2, 0, start[2] - 1)
    yield "no prostate", cut(1, stop[1] + 1, None)
    if start[0] > 3:
        yield "no prostate", cut(0, 0, start[0] - 1)
    if grid.shape[0] - stop[0] > 3:
        yield "no prostate", cut(0, stop[0] + 1, None)

    # The gland is replaced by even tissue, as dark as scar or as bright as urine.
    hole = gaussian_filter(mask.array.astype("f4"), 2 / grid.spacing).clip(0, 0.3) / 0.3
    for share in (10, 98):
        filling = np.percentile(array[hole > 0], share) * random.normal(1, 0.08, grid.shape)
        yield (
            "the gland painted out",
            scan.with_array(array + hole * (filling.astype("f4") - array)),
        )

    for axis in range(3):
        halves = cut(axis, 0, middle[axis]), cut(axis, middle[axis], None)
        yield "half a gland", halves[0]
        yield "half a gland", halves[1]
        yield "half a gland, the rest blank", blanked(halves[seed % 2])

    yield "upside down: head and feet", scan.with_array(array[::-1])
    yield "upside down: front and back", scan.with_array(array[:, ::-1])
    yield "upside down: both", scan.with_array(array[::-1, ::-1])

    # Fat is bright in T2 and dark in CT; muscle, gland and urine are alike in CT.
    around = gaussian_filter(array, (0, *(25 / grid.spacing[1:])))
    fat = (gaussian_filter(array, (0, 1, 1)) > around) & ~mask.array
    tissue = gaussian_filter(np.where(fat, -100.0, 40.0), (0, 1, 1))
    yield "CT, simulated", scan.with_array((tissue + random.normal(0, 10, grid.shape)).astype("f4"))
    yield "inverted contrast", scan.with_array(np.percentile(array, 99) - array)
