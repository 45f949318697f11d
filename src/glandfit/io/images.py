"""Images: NIfTI, NRRD and MetaImage files, and SimpleITK and nibabel objects."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Volume
from glandfit.io.files import (
    IMAGE_SUFFIXES,
    NIFTI_SUFFIXES,
    PathLike,
    existing,
    is_path,
    name_of,
    suffix_of,
)
from glandfit.io.limits import check_size
from glandfit.io.nifti import decode_nifti, encode_nifti

if TYPE_CHECKING:
    import SimpleITK as sitk
    from nibabel.spatialimages import SpatialImage

    from glandfit.io.dicom.study import Series

ImageSource: TypeAlias = "PathLike | Volume | sitk.Image | SpatialImage"

MAX_SPACING_MM = 25.0
MAX_EXTENT_MM = 2500.0
MIN_SCAN_WIDTH_MM = 45.0
LARGE_SCAN_VOXELS = 1 << 25
"""A larger scan of integers keeps its type, since float32 would take a gigabyte."""
LABELS_KEY = "glandfit_labels"
"""Under which a header holds the names of a label map's labels, as JSON."""
_NRRD_UNITS = {b"m": 1000.0, b"cm": 10.0, b"um": 0.001}
_ITK_FORMATS = {".mha": "MetaImageIO", ".mhd": "MetaImageIO", ".vtk": "VTKImageIO"}


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """An image as it was read.

    Attributes:
        volume: Its voxels, finite and in the file's own order. They are float32, except that a
            file of over 33 million integers keeps their type.
        notes: Sentences on which series was taken, and what was filled.
        dicom: The series' headers, if it came from DICOM.

    Example:
        >>> glandfit.read_scan("scan.nii.gz")
        <Scan 96 x 96 x 24 at 1.25 x 1.25 x 3 mm>
    """

    volume: Volume
    notes: tuple[str, ...] = ()
    dicom: Series | None = None

    def __repr__(self) -> str:
        return f"<Scan {self.volume.grid.describe()}>"

    @property
    def frame_of_reference(self) -> str:
        """The DICOM frame of reference, or empty."""
        return self.dicom.frame_of_reference if self.dicom else ""


def image_scan(volume: Volume, name: str, any_series: bool) -> Scan:
    """The scan in an image file, whose spacing may have been lost on its way from DICOM."""
    if spacing_looks_lost(volume.grid):
        raise lost_spacing(name, volume.grid)
    return checked_scan(Scan(volume), name, any_series)


def checked_scan(scan: Scan, name: str, any_series: bool) -> Scan:
    """As finite float32. Unless it may be `any_series`, it must be wide enough for a pelvis."""
    volume, notes = scan.volume, list(scan.notes)
    if not any_series and volume.grid.extent_mm.max() < MIN_SCAN_WIDTH_MM:
        raise _wrong_units(name, volume.grid)
    if volume.array.dtype.kind in "iu" and volume.array.size > LARGE_SCAN_VOXELS:
        return scan
    with np.errstate(over="ignore"):
        array = volume.array.astype(np.float32, copy=False)
    if volume.array.dtype.kind == "f" and (missing := ~np.isfinite(array)).any():
        array = _filled(array, missing)
        notes.append(f"Filled {missing.sum()} voxels that were not numbers from their neighbours.")
    return replace(scan, volume=volume.with_array(array), notes=tuple(notes))


def read_image(source: ImageSource, role: str = "image") -> Volume:
    """One 3D volume with its stored values, from NIfTI, NRRD, MetaImage or an object."""
    return read_layers(source, role, most=1)[0][0]


def read_layers(
    source: Any, role: str, most: int | None = None
) -> tuple[list[Volume], dict[str, str]]:
    """An image's volumes, of which a layered segmentation has several, and its header's text."""
    name, header = name_of(source, role), dict[str, str]()
    if isinstance(source, Volume):
        layers = [source]
    elif is_path(source):
        layers, header = _read_path(existing(source))
    elif hasattr(source, "GetMetaDataKeys"):
        layers, header = _of_itk(source, name)
    elif hasattr(source, "dataobj"):
        layers = [_from_nibabel(cast("SpatialImage", source), name)]
    else:
        raise InputError(
            f"{name} is a {type(source).__name__}, which says nothing of where its voxels lie. "
            "Give a path, a SimpleITK image or a nibabel image."
        )
    if most and len(layers) > most:
        raise InputError(
            f"{name} holds {len(layers)} volumes. Save the one to use in its own file."
        )
    grid, dtype = layers[0].grid, layers[0].array.dtype
    check_size(grid.shape, name)
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype} values. Save it with real numbers.")
    if grid.spacing.max() > MAX_SPACING_MM or not 5 < grid.extent_mm.max() < MAX_EXTENT_MM:
        raise _wrong_units(name, grid)
    if np.abs(grid.directions.T @ grid.directions - np.eye(3)).max() > 0.15:
        raise InputError(f"{name} has sheared axes. Resample it onto a rectangular grid.")
    return layers, header


def spacing_looks_lost(grid: Grid) -> bool:
    """Whether 1 mm cubes are a default left by a tool: such a stack would be a thin, wide slab.

    A tool that drops the spacing seldom keeps a tilt, so a tilted stack need only be thick enough
    to hold a gland.
    """
    thin, wide = min(grid.shape), max(grid.shape)
    slab = wide > 2 * thin if thin < 64 else wide > max(4 * thin, 500)
    tilted = np.abs(grid.directions).max(0).min() < 0.99999
    return slab and not (tilted and thin >= 40) and np.allclose(grid.spacing, 1, atol=1e-5)


def lost_spacing(name: str, grid: Grid) -> InputError:
    """The refusal of an image for which `spacing_looks_lost`."""
    size = " x ".join(map(str, grid.shape[::-1]))
    return InputError(
        f"{name} has a spacing of 1 x 1 x 1 mm on {size} voxels, so its true spacing was probably "
        "lost and every size would be wrong. Convert it again from the original DICOM. If 1 mm is "
        "right, confirm that by saving it with a spacing of 1.0001."
    )


def encode_image(volume: Volume, suffix: str = ".nii.gz", labels: str = "") -> bytes:
    """The bytes of an image file. `labels` is text for its header, under `LABELS_KEY`."""
    if suffix in NIFTI_SUFFIXES:
        from isal import igzip

        data = encode_nifti(volume, labels.encode())
        return data if suffix == ".nii" else igzip.compress(data, compresslevel=1, mtime=0)
    if suffix not in (".nrrd", ".seg.nrrd", ".mha"):
        raise InputError(f"An image cannot be saved as {suffix!r}. Use .nii.gz, .nrrd or .mha.")
    from glandfit.io.itk import encode_itk

    # MetaImage holds only short values.
    pieces = {
        f"{LABELS_KEY}_{n:04}": labels[at : at + 200]
        for n, at in enumerate(range(0, len(labels), 200))
    }
    return encode_itk(
        volume, suffix, compress=True, header={k: f"[{v}]" for k, v in pieces.items()}
    )


def _read_path(path: Path) -> tuple[list[Volume], dict[str, str]]:
    suffix = suffix_of(path)
    if path.is_dir() or suffix not in (*IMAGE_SUFFIXES, ".vtk"):
        raise InputError(
            f"{path} is not in a format that glandfit reads. Give NIfTI (.nii, .nii.gz), NRRD, "
            "MetaImage (.mha, .mhd) or DICOM."
        )
    with path.open("rb") as file:
        if suffix in NIFTI_SUFFIXES:
            volume, comment = decode_nifti(file, path)
            text = comment.decode(errors="replace")
            return [volume], {LABELS_KEY: text} if LABELS_KEY in text else {}
        # ITK ignores the units that an NRRD declares.
        declared = re.search(rb'^space units: *"(\w+)"', file.read(4096), re.MULTILINE)
    from glandfit.io.itk import read_itk

    layers, header = _of_itk(read_itk(path, _ITK_FORMATS.get(suffix, "NrrdImageIO"), path), path)
    grid, scale = layers[0].grid, _NRRD_UNITS.get(declared[1], 1.0) if declared else 1.0
    grid = Grid(grid.shape, grid.origin * scale, grid.steps * scale)
    return [Volume(each.array, grid) for each in layers], header


def _of_itk(image: sitk.Image, name: object) -> tuple[list[Volume], dict[str, str]]:
    from glandfit.io.itk import layers_of

    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.isascii()}
    if pieces := [header[key][1:-1] for key in sorted(header) if key.startswith(LABELS_KEY)]:
        header[LABELS_KEY] = "".join(pieces)
    return layers_of(image, name), header


def _from_nibabel(image: SpatialImage, name: str) -> Volume:
    """By way of a NIfTI file, so that an image and its file are read by the same rules."""
    from nibabel.nifti1 import Nifti1Image

    check_size(image.shape[:3], name)
    try:
        copy = Nifti1Image(np.asarray(image.dataobj, np.float32), image.affine, image.header)
    except (EOFError, OSError) as error:
        raise InputError(f"{name} is truncated or damaged. Copy its file again.") from error
    copy.set_data_dtype(np.float32)
    return decode_nifti(io.BytesIO(copy.to_bytes()), name)[0]


def _filled(array: Array, missing: Array) -> Array:
    """Missing voxels take the mean of their neighbours, or else the darkest value."""
    import cv2

    darkest = 0.0 if missing.all() else array[~missing].min()
    filled = np.where(missing, np.float32(0), array)
    for index in np.flatnonzero(missing.any((1, 2))):
        known = cv2.blur((~missing[index]).astype(np.float32), (3, 3))
        mean = cv2.blur(filled[index], (3, 3)) / np.maximum(known, 0.01)
        filled[index][missing[index]] = np.where(known > 0.01, mean, darkest)[missing[index]]
    return filled


def _wrong_units(name: str, grid: Grid) -> InputError:
    extent = " x ".join(f"{each:.3g}" for each in grid.extent_mm[::-1])
    return InputError(
        f"{name} measures {extent} mm by its header, which cannot be right: its spacing is "
        "probably in other units. Save it with the spacing in millimetres."
    )
