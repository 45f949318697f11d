"""Reading any vendor's SEG as structures: binary, fractional or a label map."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from pydicom import Dataset

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Structures, Volume
from glandfit.geometry.structure import origin_of
from glandfit.io.dicom.concepts import code_in, from_lab, full_name
from glandfit.io.dicom.datasets import cut_short, first_item, items, number, numbers, text
from glandfit.io.dicom.files import File
from glandfit.io.dicom.frames import Frame, by_plane, frame_grid, frames_of
from glandfit.io.dicom.pixels import is_encapsulated, stored_values
from glandfit.io.label_maps import label_boxes
from glandfit.io.limits import check_size

_BACKGROUND_CODE = "125040"


def structures_of_seg(dataset: Dataset, file: File, like: Grid | None = None) -> Structures:
    """Every segment. `like` is its scan's grid, which tells how far apart sparse frames lie."""
    frames = frames_of(file, dataset)
    if "PixelData" not in dataset:
        raise cut_short(file.name)
    if not frames or not all(frame.stacks_with(frames[0]) for frame in frames):
        raise InputError(f"{file.name} does not place its frames in parallel planes of a patient.")
    entries = {int(each.SegmentNumber): each for each in items(dataset, "SegmentSequence")}
    if len(entries) < len(items(dataset, "SegmentSequence")):
        raise InputError(
            f"{file.name} gives two segments the same number, so there is no telling which "
            "frames are whose. Export it again."
        )
    grid, notes = _grid(frames, like, file.name)
    heights = np.rint(grid.to_indices([frame.position for frame in frames])[:, 0]).astype(int)
    pixels = _pixel_reader(dataset, file.name, frames)
    if text(dataset, "SegmentationType") == "LABELMAP":
        masks = _of_label_map(dataset, entries, heights, pixels, grid, file.name)
    else:
        masks = _of_frames(dataset, entries, frames, heights, pixels, grid)
    members = [
        _segment(dataset, label, entries.get(label, Dataset()), masks.get(label))
        for label in dict.fromkeys([*entries, *masks])
    ]
    return Structures(
        tuple(members),
        file.name,
        "seg",
        grid,
        frame_of_reference=text(dataset, "FrameOfReferenceUID"),
        series_uid=text(first_item(dataset, "ReferencedSeriesSequence"), "SeriesInstanceUID"),
        notes=tuple(notes),
        header=dataset,
    )


def _segment(dataset: Dataset, label: int, entry: Dataset, mask: Volume | None) -> Structure:
    name = full_name(dataset, entry, "SegmentLabel", "SegmentDescription")
    lab = numbers(entry, "RecommendedDisplayCIELabValue", 3)
    algorithm = text(entry, "SegmentAlgorithmName")
    return Structure(
        name or f"Segment {label}",
        mask,
        named=bool(name),
        number=label,
        code=code_in(entry, "SegmentedPropertyTypeCodeSequence"),
        category=code_in(entry, "SegmentedPropertyCategoryCodeSequence"),
        colour=None if lab is None else from_lab(lab),
        origin=origin_of(text(entry, "SegmentAlgorithmType").lower()),
        tags={"algorithm": algorithm} if algorithm else {},
        frame_of_reference=text(dataset, "FrameOfReferenceUID"),
    )


def _of_label_map(
    dataset: Dataset,
    entries: dict[int, Dataset],
    heights: Array,
    pixels: Callable[[int], Array],
    grid: Grid,
    source: str,
) -> dict[int, Volume]:
    """A label map lists its background as a segment, which is taken out of `entries`."""
    background = {int(number(dataset, "PixelPaddingValue") or 0)}
    for label, entry in entries.items():
        code = code_in(entry, "SegmentedPropertyTypeCodeSequence")
        background |= {label} if code and code.value == _BACKGROUND_CODE else set()
    labels = np.zeros(grid.shape, np.int32 if pixels(0).itemsize > 1 else np.int16)
    for index, height in enumerate(heights):
        plane = pixels(index)
        labels[height] = np.where(np.isin(plane, list(background)), 0, plane.astype(int) + 1)
    for label in background:
        entries.pop(label, None)
    boxes, _ = label_boxes(Volume(labels, grid), source)
    return {label - 1: box for label, box in boxes.items()}


def _of_frames(
    dataset: Dataset,
    entries: dict[int, Dataset],
    frames: list[Frame],
    heights: Array,
    pixels: Callable[[int], Array],
    grid: Grid,
) -> dict[int, Volume]:
    fractional = text(dataset, "SegmentationType") == "FRACTIONAL"
    half = ((fractional and number(dataset, "MaximumFractionalValue")) or 1) / 2
    owned = defaultdict(list)
    for frame in frames:
        owner = number(frame.group("SegmentIdentificationSequence"), "ReferencedSegmentNumber")
        if owner is None and len(entries) != 1:
            raise InputError(
                f"{frame.file.name} does not say which segment each frame is of. Export it again."
            )
        owned[next(iter(entries)) if owner is None else int(owner)].append(frame.index)
    masks = {}
    for label, indices in owned.items():
        low, high = heights[indices].min(), heights[indices].max() + 1
        slab = np.zeros((high - low, *grid.shape[1:]), bool)
        for index in indices:
            slab[heights[index] - low] |= pixels(index) >= np.uint16(np.ceil(half))
        if slab.any():
            window = grid.window((low, 0, 0), (high, *grid.shape[1:]))
            masks[label] = Volume(slab, window).cropped()
    return masks


def _pixel_reader(dataset: Dataset, source: str, frames: list[Frame]) -> Callable[[int], Array]:
    """One frame at a time: unpacked whole, a binary file of many segments takes gigabytes."""
    if dataset.BitsAllocated != 1 or is_encapsulated(dataset):
        return stored_values(dataset, source).__getitem__
    shape, data = frames[0].shape, dataset.PixelData
    size = shape[0] * shape[1]
    # By the standard a frame may start in the middle of a byte. Some programs pad each frame
    # to a whole byte or word, which the length gives away.
    strides = [size, -(-size // 8) * 8, -(-size // 16) * 16]
    stride = next((s for s in strides if 0 <= len(data) - -(-s * len(frames) // 8) < 2), None)
    if stride is None and len(data) * 8 < size * len(frames):
        raise cut_short(source)
    if stride is None:
        raise InputError(
            f"{source} has more pixel data than its frames hold, so there is no telling where "
            "each starts. Export it again."
        )

    def pixels(index: int) -> Array:
        start, skip = divmod(index * stride, 8)
        packed = np.frombuffer(data, np.uint8, (skip + size + 7) // 8, start)
        return np.unpackbits(packed, bitorder="little")[skip : skip + size].reshape(shape)

    return pixels


def _grid(frames: list[Frame], like: Grid | None, source: str) -> tuple[Grid, list[str]]:
    """Of all the frames, and of the empty ones that were left out between them.

    So the gaps between frames need not be the spacing. That is the stated one, or else that of the
    scan whose slices the frames lie on, or else their thickness.
    """
    slices = [plane[0] for plane in by_plane(frames)]
    first, positions = slices[0], np.array([frame.position for frame in slices])
    heights = (positions - first.position) @ first.normal
    measures = first.group("PixelMeasuresSequence")
    stated, thickness = (
        abs(number(measures, keyword) or 0)
        for keyword in ("SpacingBetweenSlices", "SliceThickness")
    )
    scans = _step_of_scan(like, positions, first.normal)
    scans *= thickness < 1.25 * scans
    if len(slices) == 1:
        check_size(first.shape, source)
        return frame_grid(first, 1, first.normal * (stated or scans or thickness or 1)), []
    gaps = np.diff(heights)
    least = float(gaps.min())
    # A run of evenly spaced frames is a whole stack, whatever thickness it claims.
    sparse = len(gaps) < 3 or gaps.max() > 1.5 * least
    steps = [least] * (abs(thickness - least) < 0.02 * least)
    for step in (*steps, stated, scans, thickness * sparse, least, thickness):
        if count := _steps_across(heights, step):
            check_size((count + 1, *first.shape), source)
            grid = frame_grid(first, count + 1, (positions[-1] - positions[0]) / count)
            if np.abs(grid.to_indices([frame.position for frame in frames])[:, 1:]).max() < 0.5:
                told = any(abs(step - each) < 0.02 * step for each in (stated, scans, thickness))
                note = f"The SEG states no spacing. Took its frames' nearest gap, {step:.3g} mm."
                return grid, [note] * (not told)
    raise InputError(f"{source} has unevenly placed frames. Export it on a regular grid.")


def _step_of_scan(like: Grid | None, positions: Array, normal: Array) -> float:
    """The spacing of a scan, if these frames lie on its slices; otherwise 0."""
    if like is None:
        return 0.0
    across = normal @ like.steps
    axis = int(np.abs(across / like.spacing).argmax())
    at = like.to_indices(positions)[:, axis]
    parallel = np.abs(np.delete(across / like.spacing, axis)).max() < 0.01
    return abs(float(across[axis])) * bool(parallel and np.abs(at - at.round()).max() < 0.1)


def _steps_across(heights: Array, step: float) -> int:
    """How many such steps span these heights, if each gap is a whole number of them; else 0."""
    if not step:
        return 0
    gaps = np.diff(heights) / step
    fits = np.abs(gaps - gaps.round()) < 0.05 + 0.002 * gaps
    return int(gaps.round().sum()) if fits.all() and gaps.min() > 0.5 else 0
