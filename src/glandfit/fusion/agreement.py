"""How well the carried MR gland and the ultrasound's agree, which says little of the inside."""

from collections.abc import Collection

import numpy as np

from glandfit.fusion.boundary import SIDES, Boundary, one_per_cell, squared_distances
from glandfit.geometry import Array, Surface, Volume


def dice(moved: Surface, drawn: Volume) -> float:
    """The overlap of a closed surface and a mask, from 0 to 1."""
    box = drawn.cropped()
    shared = box.with_array(box.array & moved.rasterised(box.grid).array).volume_ml
    return min(1.0, 2 * shared / (moved.volume_ml + box.volume_ml))


def largest_gap(moved: Array, drawn: Boundary, cuts: Collection[str]) -> tuple[float, Array]:
    """The Hausdorff distance in millimetres, and the point at which it is found.

    Args:
        moved: The (n, 3) vertices of the carried MR gland.
        drawn: The ultrasound's. Gaps are measured only from its points if they are loose, or if
            it is cut off.
        cuts: The sides at which it is cut off, which don't count.
    """
    known = drawn.points[~np.isin(drawn.flat, [SIDES.index(each) for each in cuts])]
    first, second = ((each - drawn.middle).astype(np.float32) for each in (known, moved))
    ways = [(first, second)] + [(second, first)] * (drawn.normals is not None and not cuts)
    gaps = []
    for start, end in ways:
        some = start[one_per_cell(start, 0.12 * drawn.radius_mm)]
        # A first look at few of the other's points finds where to look at them all.
        rough = squared_distances(some, end[:: len(end) // 700 + 1]).min(1)
        some = some[np.argsort(rough)[-60:]]
        squares = squared_distances(some, end).min(1).clip(0)
        gaps.append((float(np.sqrt(squares.max())), some[squares.argmax()] + drawn.middle))
    return max(gaps, key=lambda each: each[0])
