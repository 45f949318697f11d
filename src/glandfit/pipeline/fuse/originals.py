"""What is to be carried, as it was read, and whether it can be in the frame that it comes from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.fusion.resampling import (
    sample_of,
)
from glandfit.geometry import Array, Structure, Structures, Volume
from glandfit.geometry.masks import parts_of
from glandfit.io.files import is_path, name_of, stem_of, suffix_of
from glandfit.io.images import Scan
from glandfit.io.label_maps import label_boxes
from glandfit.io.points import Points
from glandfit.io.read import format_of, read_scan, read_structures
from glandfit.pipeline.fuse.guides import NEAR_MM
from glandfit.pipeline.fuse.sides import MR, Side, Source, read_source

MAX_POINT_TARGETS = 200
_SPECK_ML, _MOST_PARTS = 0.02, 50
"""A smaller part of a structure, or a further one, is no target of its own."""
_SUFFIXES = {".mhd": ".mha", ".nhdr": ".nrrd", ".vtk": ".mha"}
"""An image's header and its data file become one file."""


class Part(NamedTuple):
    """A point, or one connected part of a structure: a row of `targets.csv`."""

    name: str
    structure: int
    """Its index in its file."""
    points: Array
    """(n, 3), spread evenly through it."""
    volume_ml: float | None


@dataclass(frozen=True, eq=False)
class Original:
    """A file or object to be carried, as it was read.

    Attributes:
        name: Of the file that it will be written as.
        source: As it was given.
        structures: Each solid one has a mask. An image has none.
        image: The values of an image or a probability map.
        back: Whether it goes from the ultrasound to the MR.
    """

    name: str
    source: Source = field(repr=False)
    structures: Structures
    image: Volume | None
    back: bool

    @cached_property
    def samples(self) -> list[Array]:
        """(n, 3) points all over each structure."""
        return [
            sample_of(each.mask) if each.mask and each.is_solid else each.drawn_points()
            for each in self.structures
        ]

    @cached_property
    def parts(self) -> list[Part]:
        """Each single point, and each separate part of each solid, the largest first."""
        parts, marks = [], []
        for index, each in enumerate(self.structures):
            if each.mask and each.is_solid:
                box = each.mask.cropped()
                labels, sizes = parts_of(box.array)
                order = np.argsort(-sizes, kind="stable")[:_MOST_PARTS]
                kept = order[: max(1, (sizes[order] * box.grid.voxel_ml >= _SPECK_ML).sum())]
                for number, label in enumerate(kept, 1):
                    part = box.with_array(labels == label + 1)
                    name = f"{each.name} ({number})" if len(kept) > 1 else each.name
                    parts.append(Part(name, index, sample_of(part), float(part.volume_ml)))
            if each.points is not None:
                named = zip(each.point_names, each.points, strict=True)
                marks += [Part(name, index, point[None], None) for name, point in named]
        return parts + marks * (len(marks) <= MAX_POINT_TARGETS)


def read_carried(source: Source) -> Scan | Structures:
    """What a file holds. Voxels that are neither scan nor mask, such as a dose, are an image."""
    try:
        return read_source(source, "carried object")
    except InputError:
        if isinstance(source, Volume) or (is_path(source) and format_of(source) == "image"):
            return read_scan(source, any_series=True)
        raise


def original(
    source: Source, found: Scan | Structures, number: int, start: Side, *, back: bool
) -> Original:
    """Make a file ready to carry. `number` goes into the name of what comes from no file."""
    image: Volume | None = None
    if isinstance(found, Scan):
        image = found.volume
        where = name_of(source, "carried image")
        found = Structures((), where, "image", found.volume.grid, found.frame_of_reference)
        if 0 <= image.array.min() <= np.median(image.array) < 0.05 and image.array.max() <= 1:
            # Probabilities, though their long tails look like greys.
            likely = Structure("", image.with_array(image.array > 0.5), named=False)
            found = replace(found, members=(likely,), format="probabilities")
    elif found.format == "seg" and start.grid:
        # Only the scan tells how far apart the frames of a sparse SEG lie.
        found = read_structures(source, like=start.grid)
    elif found.format == "probabilities":
        image = found.header.with_array(np.nan_to_num(found.header.array, posinf=0, neginf=0))
    if image is None and all(each.is_empty for each in found):
        raise InputError(f"{found.source} is empty: nothing is drawn in it. Check its export.")
    name = _file_name(source, found, number)
    members = [_prepared(each, found, stem_of(name), start) for each in found]
    if found.format == "labels" and any(each.number is None for each in members):
        # Labels that are named only as parts of a union must still reach the carried map.
        boxes, taken = label_boxes(found.header, found.source)[0], {e.number for e in members}
        members += [
            Structure(f"{stem_of(name)} {label}", box, named=False, number=label)
            for label, box in boxes.items()
            if label not in taken
        ]
    return Original(name, source, replace(found, members=tuple(members)), image, back)


def check_frame(item: Original, start: Side, end: Side) -> None:
    """Refuse what cannot be in the frame that it is said to come from."""
    found = item.structures
    frames = {found.frame_of_reference, *(each.frame_of_reference for each in found)} - {""}
    if len(frames) > 1:
        raise InputError(f"{found.source} mixes several frames of reference. Export those of one.")
    own = "".join(frames)
    stated = own and start.frame_of_reference
    if own == start.frame_of_reference if stated else same_grid(found, start):
        return
    gap, other_gap = _gap_mm(item, start), _gap_mm(item, end)
    if stated or (own and own == end.frame_of_reference):
        cause = f"is in a frame of reference ({own}) that is not the {start.modality}'s"
        is_others = own == end.frame_of_reference
    elif gap > NEAR_MM:
        cause = f"is not in the {start.modality}'s frame: it lies {gap:.0f} mm from that gland"
        is_others = other_gap <= NEAR_MM
    else:
        return
    remedy = "Check that it is this patient's, and in LPS millimetres"
    if is_others:
        remedy = (
            f"It seems to be the {end.modality}'s: give it with {option_from(end)}, or check that "
        )
        remedy += "the MR is the first input"
    raise InputError(f"{found.source} {cause}. {remedy}.")


def _prepared(structure: Structure, found: Structures, stem: str, start: Side) -> Structure:
    """With a mask if it is solid, and with a name for itself and for each of its points."""
    if not structure.named:
        name = f"{stem} {structure.number}" if len(found) > 1 else stem
        structure = replace(structure, name=name)
    if structure.contours and structure.planes is None:
        structure = replace(structure, contours=(), lines=[*structure.lines, *structure.contours])
    if structure.is_solid:
        # A lone mask is carried in order to be aimed at, unless its name says what else it is.
        lone = not structure.named and len(found) == 1
        aimed_at = lone or "target" in structure.name.casefold()
        if aimed_at and not structure.role and not anatomy.kinds_named_in(structure.name):
            structure = replace(structure, role="GTV")
        # One or two contours don't tell how thick they are, but the slices under them do.
        slices, planes = start.grid or getattr(start.gland, "grid", None), structure.planes
        if slices and planes and len(planes.heights) < 3 and not structure.slab_mm:
            slab = float(np.abs(planes.normal @ slices.steps).max())
            structure = replace(structure, slab_mm=slab)
        structure = replace(structure, mask=structure.voxels())
    if structure.points is None:
        return structure
    count = len(structure.points)
    given = structure.point_names or [structure.name * (count == 1 and structure.named)] * count
    names = [name or f"{structure.name} {number}" for number, name in enumerate(given, 1)]
    return replace(structure, point_names=names)


def _file_name(source: Source, found: Structures, number: int) -> str:
    if not is_path(source):
        if any(each.surface for each in found) and len(found) == 1:
            return f"mesh-{number}.stl"
        kinds = {
            "points": "points-{}.csv",
            "image": "image-{}.nii.gz",
            "seg.nrrd": "segments-{}.seg.nrrd",
        }
        kinds |= dict.fromkeys(("labels", "probabilities"), "volume-{}.nii.gz")
        return kinds.get(found.format, "structures-{}.dcm").format(number)
    path = Path(source).expanduser().absolute()
    if format_of(path) == "dicom" and (
        found.format == "image" or suffix_of(path) == ".zip" or path.is_dir()
    ):
        return stem_of(path) + (".nii.gz" if found.format == "image" else ".dcm")
    if isinstance(found.header, Points) and found.header.suffix != suffix_of(path):
        return path.stem + found.header.suffix
    whole = _SUFFIXES.get(suffix_of(path)) if found.grid else None
    return stem_of(path) + whole if whole else path.name


def _gap_mm(item: Original, side: Side) -> float:
    """From the gland to the nearest structure's nearer points, or to an image's field of view."""
    if some := [each for each in item.samples if len(each)]:
        return min(float(np.quantile(side.beyond_mm(each), 0.25)) for each in some)
    grid = item.structures.grid
    assert grid
    at = grid.to_indices(side.boundary.middle @ side.axes)
    outside = (at - at.clip(0, np.subtract(grid.shape, 1))) * grid.spacing
    # An image that does not hold the gland's middle is not an image of it.
    return float(np.linalg.norm(outside)) + NEAR_MM * bool(outside.any())


def same_grid(found: Structures, side: Side) -> bool:
    """Whether a file has just the voxels of a side, in any order."""
    return bool(found.grid and side.grid and found.grid.axial().matches(side.grid.axial(), 0.05))


def option_from(start: Side) -> str:
    """The option that carries a file from this side."""
    return "--carry" if start.modality == MR else "--carry-back"
