"""Masks: making one solid gland of them, and filling the space between their slices."""

import itertools

import cv2
import numpy as np

from glandfit.geometry.grid import Array
from glandfit.geometry.volume import Volume

MAX_SKIPPED_MM = 12.0
"""Outlined slices further apart than this belong to different things, not to one with a gap."""


def parts_of(mask: Array) -> tuple[Array, Array]:
    """The face-connected parts of a 3D bool array: their labels from 1, and their sizes."""
    # Parts are found slice by slice, and then joined wherever two overlap.
    labels, count = np.zeros(mask.shape, np.int32), 0
    for index in np.flatnonzero(mask.any((1, 2))):
        found, plane = cv2.connectedComponents(
            np.ascontiguousarray(mask[index], np.uint8), connectivity=4
        )
        labels[index] = np.where(plane, plane + count, 0)
        count += found - 1
    both = mask[1:] & mask[:-1]
    below, above = np.divmod(
        np.unique(labels[:-1][both] * np.int64(count + 1) + labels[1:][both]), count + 1
    )
    root = np.arange(count + 1)
    while (root[below] != root[above]).any():
        lower = np.minimum(root[below], root[above])
        np.minimum.at(root, np.concatenate([root[below], root[above]]), np.tile(lower, 2))
        while (root != root[root]).any():
            root = root[root]
    labels = np.unique(root, return_inverse=True)[1].astype(np.int32)[labels]
    return labels, np.bincount(labels.ravel())[1:]


def largest_part(mask: Array) -> tuple[Array, int]:
    """The largest face-connected part of a 3D bool array, and how many parts there were."""
    labels, sizes = parts_of(mask)
    return (labels == sizes.argmax() + 1 if sizes.size else mask), len(sizes)


def outline_distance(region: Array) -> Array:
    """Pixels from the outline of a 2D bool array's region, positive inside."""
    inside, outside = (
        cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE).clip(
            max=sum(region.shape)
        )
        for side in (region, ~region)
    )
    # OpenCV's last digits vary from call to call, but a squared distance is a whole number.
    distance = np.sqrt(np.square(inside + outside).round()) - 0.5
    return np.where(region, distance, -distance)


def cleaned(mask: Volume, *, least_part: float = 1.0) -> tuple[Volume, list[str]]:
    """One solid gland from a mask that isn't empty, and a sentence for each thing changed.

    Skipped slices are interpolated first, so that they don't cut the gland into islands. An island
    that is over the share `least_part` of the whole is kept.
    """
    part = mask.axial().cropped(mask.grid.axial().spacing)
    array, spacing, notes = part.array, part.grid.spacing, []

    # One gap parts two things, unless it lies between the thick slices that people draw on.
    thickest = int(np.argmax(spacing * (1.2, 1, 1)))
    skipped = sum(
        _bridge(np.moveaxis(array, axis, 0), MAX_SKIPPED_MM / spacing[axis], 1 + (axis != thickest))
        for axis in np.roll(range(3), -thickest).tolist()
    )
    if skipped:
        notes.append(f"Interpolated {counted(skipped, 'skipped slice')}.")

    labels, sizes = parts_of(array)
    kept = (sizes > least_part * sizes.sum()) | (np.arange(len(sizes)) == sizes.argmax())
    gland = np.concatenate([[False], kept])[labels]
    if not kept.all():
        removed = sizes[~kept].sum() * mask.grid.voxel_ml
        notes.append(f"Removed {counted(int((~kept).sum()), 'island')} ({_ml(removed)}).")

    # Slice by slice, since the hole left for a urethra is open at both ends.
    solid = np.stack([_without_holes(each) for each in gland])
    if filled := solid.sum() - gland.sum():
        notes.append(f"Filled holes ({_ml(filled * mask.grid.voxel_ml)}).")
    return (part.with_array(solid).resampled(mask.grid, nearest=True) if notes else mask), notes


def _bridge(slices: Array, widest: float, fewest: int) -> int:
    """Fill, in place, the empty slices between two that outline the same thing; count them.

    Nothing is filled unless there are at least the `fewest` gaps.
    """
    areas = slices.sum((1, 2))
    if np.count_nonzero(np.diff(np.flatnonzero(areas)) > 1) < fewest:
        return 0
    filled = 0
    for below, above in itertools.pairwise(np.flatnonzero(areas)):
        if not 1 < above - below <= max(2, widest):
            continue
        # A speck beyond the gland's end is an island, and no reason to lengthen the gland.
        if (slices[below] & slices[above]).sum() < 0.15 * max(areas[below], areas[above]):
            continue
        first, last = outline_distance(slices[below]), outline_distance(slices[above])
        for index in range(below + 1, above):
            slices[index] = first * (above - index) + last * (index - below) > 0
            filled += 1
    return filled


def _without_holes(region: Array) -> Array:
    """A 2D region whose border pixels are empty, with everything that it surrounds."""
    _, labels = cv2.connectedComponents((~region).astype(np.uint8), connectivity=8)
    return labels != labels[0, 0]


def _ml(volume: float) -> str:
    return f"{volume:.2f} ml" if volume >= 0.01 else "under 0.01 ml"


def counted(number: int, thing: str) -> str:
    """Such as "1 slice" or "2 slices"."""
    return f"{number} {thing}{'s' * (number != 1)}"
