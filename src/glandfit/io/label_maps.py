"""Label maps and probability maps: from voxel values to structures, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Structures, Volume
from glandfit.io.files import stem_of
from glandfit.io.images import encode_image
from glandfit.io.label_names import Names, encode_names, names_beside, with_stored_names
from glandfit.io.limits import MAX_STRUCTURES

_FEW_VALUES = 32
"""With more distinct values than this, a volume is a label map only if they lie in patches."""
_ROUNDING = 0.1
"""Labels that were stored with a scale factor come back this near to whole numbers."""


def has_greys(volume: Volume) -> bool:
    """Whether a volume is a scan. A mask, however blurred, has few values of middling height."""
    values = volume.array.ravel()[:: volume.array.size // 50_000 | 1].astype(np.float32)
    values = values[np.isfinite(values)]
    if len(np.unique(values)) <= _FEW_VALUES or _lies_in_patches(volume.array):
        return False
    low, high = np.quantile(values, [0.001, 0.999])
    share = (values - low) / max(high - low, 1e-30)
    return bool(((share > 0.1) & (share < 0.8)).sum() > 2 * (share >= 0.8).sum())


def structures_of_labels(
    volume: Volume,
    source: str,
    path: Path | None = None,
    names: Names | None = None,
    stored: str = "",
) -> Structures:
    """A structure for each label, or the one that a probability map marks.

    They are named by `names`, or else by what glandfit `stored` in the file's header, or else by
    a `dataset.json` beside it. The result's `header` is the volume with its stored values.
    """
    stem = stem_of(path) if path else "Structure"
    array, notes = _whole_numbers(volume.array, source)
    if array is None:
        array = _thresholded(np.nan_to_num(volume.array, posinf=0, neginf=0), source)
        notes = ["Cut a map of probabilities, or an interpolated mask, at half its height."]
    boxes, counts = label_boxes(volume.with_array(array), source)
    bare = [
        Structure(f"Label {label}" if len(boxes) > 1 else stem, box, named=False, number=label)
        for label, box in boxes.items()
    ]
    own = with_stored_names(bare, counts, stored, stem)
    # `urethra.nii.gz` is not the zone that label 1 stands for in the files beside it.
    stem_tells = len(bare) == 1 and anatomy.kind_of(stem) not in (None, anatomy.PROSTATE)
    if names and not (len(names) > 1 and (stem_tells or (own and len(own) == 1 and own[0].named))):
        members = _named(bare, names, volume.with_array(array))
    elif own:
        members = own
    elif path and not stem_tells and (beside := names_beside(path)):
        members = _named(bare, beside, volume.with_array(array))
    else:
        members = bare or [Structure(stem, volume.with_array(array != 0), named=False, number=1)]
    kind = "labels" if array.dtype != bool or volume.array.dtype == bool else "probabilities"
    return Structures(tuple(members), source, kind, volume.grid, notes=tuple(notes), header=volume)


def label_boxes(labels: Volume, source: str) -> tuple[dict[int, Volume], dict[int, int]]:
    """Each non-zero label's mask on just its own box, and its count of voxels, in one pass."""
    array = np.ascontiguousarray(labels.array)
    changes = np.ones(array.shape, bool)
    np.not_equal(array[..., 1:], array[..., :-1], out=changes[..., 1:])
    starts = np.flatnonzero(changes)
    lengths, values = np.diff(starts, append=array.size), array.ravel()[starts]
    marked = values != 0
    found, run_of = np.unique(values[marked], return_inverse=True)
    if len(found) > MAX_STRUCTURES:
        raise InputError(f"{source} has over {MAX_STRUCTURES:,} labels. Export fewer.")
    first = np.stack(np.unravel_index(starts[marked], array.shape), 1)
    stop = first + 1
    stop[:, 2] += lengths[marked] - 1
    low, high = np.full((len(found), 3), max(array.shape)), np.zeros((len(found), 3), int)
    np.minimum.at(low, run_of, first)
    np.maximum.at(high, run_of, stop)
    counts = np.bincount(run_of, lengths[marked], len(found))
    boxes = {
        int(label): Volume(array[tuple(map(slice, a, b))] == label, labels.grid.window(a, b))
        for label, a, b in zip(found, low, high, strict=True)
    }
    return boxes, dict(zip(boxes, map(int, counts), strict=True))


def boxes_on(structures: Sequence[Structure], grid: Grid) -> list[Volume]:
    """Each structure's box of a grid. One that has no volume gets a single empty voxel."""
    empty = Volume(np.zeros((1, 1, 1), bool), grid.window((0, 0, 0), (1, 1, 1)))
    return [each.box(grid) if each.is_solid else empty for each in structures]


def slices_of(box: Grid, grid: Grid) -> tuple[slice, ...]:
    """Where a box that was cut from a grid lies in an array of that grid's shape."""
    start = np.rint(grid.to_indices(box.origin)).astype(int)
    return tuple(map(slice, start, start + box.shape))


def encode_label_map(structures: Sequence[Structure], grid: Grid, suffix: str, stem: str) -> bytes:
    """One image, 0/1 for one structure, whose header has each label's name, colour and code.

    Several structures keep their numbers if they all have different ones, and are otherwise
    counted from 1. `stem` is that of the file that this will be saved as.

    Raises:
        InputError: Two structures overlap.
    """
    numbers = [each.number or 0 for each in structures]
    if len(set(numbers)) < max(len(numbers), 2) or not 0 < min(numbers) <= max(numbers) < 1 << 16:
        numbers = list(range(1, len(structures) + 1))
    array, counts = np.zeros(grid.shape, np.uint8 if max(numbers) < 256 else np.uint16), []
    for number, structure in zip(numbers, structures, strict=True):
        if not structure.is_solid:
            counts.append(0)
            continue
        box = structure.box(grid)
        part = array[slices_of(box.grid, grid)]
        if taken := part[box.array].max(initial=0):
            raise InputError(
                f"{structure.name!r} overlaps {structures[numbers.index(taken)].name!r}, and a "
                "label map has one label a voxel. Write a .seg.nrrd, an RTSTRUCT, a SEG or a "
                "folder of files, or choose among them with --structure."
            )
        part[box.array] = number
        counts.append(int(np.count_nonzero(box.array)))
    numbered = [replace(each, number=n) for each, n in zip(structures, numbers, strict=True)]
    return encode_image(Volume(array, grid), suffix, encode_names(numbered, counts, stem))


def _named(bare: list[Structure], names: Names, labels: Volume) -> list[Structure]:
    drawn, members = {each.number: each for each in bare}, []
    for name, numbers in names.items():
        if len(numbers) == 1:
            found = drawn.get(numbers[0], Structure(name, number=numbers[0]))
            members.append(replace(found, name=name, named=True))
        else:
            members.append(Structure(name, labels.with_array(np.isin(labels.array, numbers))))
    used = {number for numbers in names.values() for number in numbers}
    return members + [each for each in bare if each.number not in used]


def _whole_numbers(array: Array, source: str) -> tuple[Array | None, list[str]]:
    """The labels as integers, or None if the values are not labels; and a note if rounded."""
    if array.dtype == bool:
        return array, []
    if array.dtype.kind == "f":
        array = np.nan_to_num(array, posinf=0, neginf=0)
    marked = array[array != 0]
    if not marked.size:
        return np.zeros(array.shape, np.uint8), []
    low, high = float(marked.min()), float(marked.max())
    if low == high and not (low.is_integer() and 0 < low < 2**31):
        return (array != 0).view(np.uint8), []
    if low < 1 - _ROUNDING or high >= 2**31:
        return None, []
    values = np.unique(marked) if array.dtype.kind == "f" or high - low >= _FEW_VALUES else ()
    if len(values) > _FEW_VALUES and not _lies_in_patches(array):
        return None, []
    if array.dtype.kind != "f":
        return array, []
    error = np.abs(values - np.rint(values)).max()
    if error > _ROUNDING:
        return None, []
    note = "Rounded labels that were stored a little off whole numbers."
    return np.rint(array).astype(np.min_scalar_type(round(high))), [note] * bool(error > 1e-4)


def _lies_in_patches(array: Array) -> bool:
    """Whether the usual value repeats from one voxel to the next, as labels do and greys don't."""
    part = np.nan_to_num(array[:: max(1, array.size // 4_000_000)], posinf=0, neginf=0)
    here, beside = part[:, :-1, :-1], (part[:, 1:, :-1], part[:, :-1, 1:])
    marked = here != 0
    same = ((here == beside[0]) & (here == beside[1]))[marked]
    if same.mean() < 0.3 if same.size else True:
        return False
    _, index, counts = np.unique(here[marked], return_inverse=True, return_counts=True)
    return len(counts) <= MAX_STRUCTURES and bool(
        np.median(np.bincount(index, same) / counts) > 0.3
    )


def _thresholded(array: Array, source: str) -> Array:
    """A probability map, or one mask that was interpolated, at half its height."""
    top = max(float(array.max()), 1.0)
    between = (array > 0.1 * top) & (array < 0.8 * top)
    full = np.count_nonzero(array >= 0.8 * float(array.max()))
    # Between two labels that were interpolated, the lower one is left as a plateau.
    here = array[:-1, :-1, :-1]
    flat = (here > 0.02 * top) & (here < 0.9 * top)
    for beside in (array[1:, :-1, :-1], array[:-1, 1:, :-1], array[:-1, :-1, 1:]):
        flat &= np.abs(here.astype(np.float32) - beside) < 1e-5 * top
    if np.count_nonzero(flat) > (0.002 if 1.3 < top <= 64 else 0.1) * full:
        raise InputError(
            f"{source} has several levels that are not whole labels, as when a label map is "
            "resampled linearly, so its structures cannot be told apart. Resample the original "
            "again, by nearest neighbour."
        )
    if array.min() < -0.5 * top or np.count_nonzero(between) > 10 * full:
        raise InputError(f"{source} looks like a scan, not a mask. Check the order of the inputs.")
    return array > (0.5 if top < 1.3 else top / 2)
