"""Taking out the holes and the islands that a correction leaves behind."""

from __future__ import annotations

import cv2
import numpy as np

from glandfit.geometry import Array
from glandfit.geometry.masks import parts_of


def fill_new_holes(after: Array, before: Array) -> None:
    """Fill, in place, the holes in each slice (axis 0) of a mask that had none in that slice."""
    for new, old in zip(after, before, strict=True):
        if (holes := _holes(new)) and not _holes(old):
            new[cv2.fillPoly(np.zeros(new.shape, np.uint8), holes, (1,)) > 0] = True


def drop_islands(after: Array, before: Array, drawn: Array) -> None:
    """Remove, in place, the parts that carry on no part of `before` and hold nothing `drawn`."""
    if not after.any() or _is_plainly_whole(after):
        return
    left, top, width, height = cv2.boundingRect((after | before).any(0).astype(np.uint8))
    box = np.s_[:, top : top + height, left : left + width]
    after, before, drawn = after[box], before[box], drawn[box]
    labels, sizes = parts_of(after)
    if len(sizes) == 1:
        return
    kept = np.zeros(len(sizes) + 1, bool)
    kept[labels[drawn]] = kept[sizes.argmax() + 1] = True
    if not _is_plainly_whole(before):
        earlier, both = parts_of(before)[0], after & before
        overlaps = np.zeros((earlier.max() + 1, len(kept)), int)
        np.add.at(overlaps, (earlier[both], labels[both]), 1)
        kept[overlaps.argmax(1)] = True
    after &= kept[labels]


def _is_plainly_whole(mask: Array) -> bool:
    """A quick test for one part: every slice has one outline, and overlaps the next."""
    first, last = np.flatnonzero(mask.any((1, 2)))[[0, -1]]
    used = mask[first : last + 1]
    joined = (used[1:] & used[:-1]).any((1, 2)).all()
    return bool(joined and all(len(_rings(each)[0]) == 1 for each in used))


def _rings(region: Array) -> tuple[list[Array], list[bool]]:
    """A slice's outlines, and whether each is a hole's."""
    image = np.ascontiguousarray(region).view(np.uint8)
    rings, tree = cv2.findContours(image, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    return list(rings), [] if tree is None else (tree[0, :, 3] >= 0).tolist()


def _holes(region: Array) -> list[Array]:
    return [ring for ring, is_hole in zip(*_rings(region), strict=True) if is_hole]
