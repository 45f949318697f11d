"""The one writer: structures in any format that can hold them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Surface, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.files import MESH_SUFFIXES
from glandfit.io.label_maps import encode_label_map
from glandfit.io.meshes import encode_surface
from glandfit.io.points import encode_points
from glandfit.io.seg_nrrd import encode_seg_nrrd

if TYPE_CHECKING:
    from glandfit.io.dicom.study import Series

LABEL_MAPS = (".nii.gz", ".nii", ".nrrd", ".mha")
POINT_FILES = (".csv", ".fcsv", ".mrk.json")
DICOM_KINDS = ("rtstruct", "seg")
FORMATS = (*LABEL_MAPS, ".seg.nrrd", *MESH_SUFFIXES, *POINT_FILES, *DICOM_KINDS)


def can_hold(format: str, structure: Structure) -> bool:
    """Whether a format has a place for a structure. One that is empty fits a named list."""
    if format in POINT_FILES:
        return structure.points is not None
    if format in MESH_SUFFIXES:
        return structure.is_solid
    return format == "rtstruct" or structure.is_solid or structure.is_empty


def encode_structures(
    structures: Sequence[Structure],
    format: str,
    grid: Grid | None = None,
    *,
    series: Series | None = None,
    stem: str = "",
    label: str = "glandfit",
    description: str = "",
) -> bytes:
    """The bytes of a file that holds these structures, with their names, codes and colours.

    Args:
        structures: What `can_hold` allows. A mesh holds one, and a label map no overlap.
        format: One of `FORMATS`: an extension, `rtstruct` or `seg`.
        grid: Of a label map or a `.seg.nrrd`. The default is the series'.
        series: The images that an RTSTRUCT or a SEG refers to.
        stem: Of the file that a label map will be saved as. One of a single structure keeps its
            name for as long as the file keeps this stem.
        label: What a planning system lists an RTSTRUCT or a SEG as, in 16 characters.
        description: A paragraph for those two.

    Raises:
        InputError: The format cannot hold them.
    """
    grid = grid or (series.volume.grid if series else None)
    if format == "rtstruct" and series:
        from glandfit.io.dicom.write_rtstruct import encode_rtstruct

        return encode_rtstruct(series, structures, label=label, description=description)
    if format == "seg" and series:
        from glandfit.io.dicom.write_seg import encode_seg

        return encode_seg(series, structures, label=label, description=description)
    if format in LABEL_MAPS and grid:
        return encode_label_map(structures, grid, format, stem)
    if format == ".seg.nrrd" and grid:
        return encode_seg_nrrd(structures, grid)
    if format in POINT_FILES:
        return encode_points(*_named_points(structures), format)
    if format not in MESH_SUFFIXES:
        raise ValueError(f"{format!r} is no format, or needs a grid or a series.")
    if len(structures) > 1:
        raise InputError(
            f"A mesh holds one structure, and there are {len(structures)}. Name a folder to get a "
            "file for each, or choose with --structure."
        )
    (only,) = structures
    return encode_surface(only.surface or _surface(_with_room(only, grid)), format)


def renamings(structures: Sequence[Structure], format: str) -> list[str]:
    """A sentence for each name that a format cannot keep as it is."""
    if format not in DICOM_KINDS:
        return []
    from glandfit.io.dicom.derived import names_of

    return [
        f"{each.name!r} is called {name!r} in DICOM, whose names are distinct, short and plain."
        for each, name in zip(structures, names_of(structures), strict=True)
        if name != each.name
    ]


def _surface(mask: Volume) -> Surface:
    """Smooth, unless that would lose a structure that is only a voxel or so thick."""
    smooth = smooth_surface(mask)
    kept = np.count_nonzero(smooth.rasterised(mask.grid).array & mask.array)
    return smooth if kept > 0.9 * np.count_nonzero(mask.array) else Surface.from_level(mask)


def _with_room(structure: Structure, grid: Grid | None) -> Volume:
    """A mesh is domed where its mask has room, and flat where the scan ends."""
    mask = structure.box(grid) if grid else structure.voxels()
    if grid is None:
        return mask.cropped(3 + 2 * mask.grid.spacing)
    start = np.rint(grid.to_indices(mask.grid.origin)).astype(int)
    room = np.ceil(3 / grid.spacing).astype(int) + 1
    stop = np.minimum(start + mask.grid.shape + room, grid.shape)
    return mask.resampled(grid.window(np.maximum(start - room, 0), stop), nearest=True)


def _named_points(structures: Sequence[Structure]) -> tuple[Array, list[str]]:
    positions, names = [], list[str]()
    for each in structures:
        if each.points is not None:
            count = len(each.points)
            numbered = [f"{each.name} {n + 1}" * each.named for n in range(count)]
            names += each.point_names or ([each.name] if count == 1 and each.named else numbered)
            positions.append(each.points)
    return np.concatenate(positions), names
