"""The two sides of a fusion, each read from whatever holds its gland."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glandfit.errors import InputError
from glandfit.fusion import Boundary
from glandfit.fusion.outlines import crossing_outlines
from glandfit.geometry import Array, Grid, Surface, Volume
from glandfit.geometry.masks import cleaned
from glandfit.io.files import IMAGE_SUFFIXES, MESH_SUFFIXES, existing, suffix_of
from glandfit.io.images import Scan, is_path, name_of, read_image, read_scan
from glandfit.io.masks import holds_voxels, read_mask
from glandfit.io.points import POINT_SUFFIXES, read_points
from glandfit.pipeline.segment.result import Result

if TYPE_CHECKING:
    from pydicom import Dataset

    from glandfit.io.dicom.outlines import StructureSet
    from glandfit.io.images import ImageSource
    from glandfit.io.masks import MaskSource

GlandSource: TypeAlias = "MaskSource | Array"

GLAND_ML = (2.0, 1000.0)
"""Beyond any prostate, either way."""
MIN_POINTS = 8
_ORDER = "The MR comes first, and then the contour of the ultrasound gland."
_FEWEST_PLANES = 5
"""Fewer contours than this are outlines here and there, not the gland from end to end."""


@dataclass(frozen=True, eq=False)
class Side:
    modality: str
    """`MR` or `ultrasound`."""
    name: str
    """For messages."""
    gland: Volume | Array
    """A mask, or (n, 3) points on the boundary."""
    grid: Grid | None = None
    """Of the user's own voxels, if there are any."""
    scan: Scan | None = None
    structure_set: StructureSet | None = None
    frame_of_reference: str = ""
    header: Dataset | None = field(default=None, repr=False)
    """Of its DICOM images, or else of its RTSTRUCT or SEG."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    provenance: dict[str, Any] | None = field(default=None, repr=False)
    """Of the segmentation, if glandfit made it."""

    @cached_property
    def boundary(self) -> Boundary:
        if isinstance(self.gland, Volume):
            return Boundary.of_mask(self.gland)
        return Boundary.of_points(self.gland)

    @property
    def volume_ml(self) -> float | None:
        return self.gland.volume_ml if isinstance(self.gland, Volume) else None


def segmented(source: object, series: str | int | None, structure: str | None) -> Result | None:
    """The result of `segment` if the source is a scan, or is such a result already."""
    if isinstance(source, Result):
        return source
    if isinstance(source, Scan) or (structure is None and holds_scan(source)):
        from glandfit.pipeline.segment.run import segment

        return segment(source, series=series)
    return None


def side_of_result(result: Result) -> Side:
    assert result.mask is not None
    series = result.scan.dicom
    return Side(
        "MR",
        "The MR scan",
        result.mask,
        result.mask.grid,
        result.scan,
        frame_of_reference=series.frame_of_reference if series else "",
        header=series.header if series else None,
        notes=tuple(f"MR: {note}" for note in result.notes),
        doubts=tuple(f"MR gland: {reason}" for reason in result.reasons),
        provenance=result.provenance,
    )


def read_side(
    modality: str, source: GlandSource, structure: str | None, image: ImageSource | None = None
) -> Side:
    """A drawn gland, with the image that it was drawn on if that is given or lies beside it."""
    try:
        side = _as_drawn(modality, source, structure)
    except InputError as error:
        option = "--mr-structure" if modality == "MR" else "--us-structure"
        raise InputError(str(error).replace("--structure", option)) from error
    side = _solid(side, side.gland) if isinstance(side.gland, Volume) else side
    if not isinstance(side.gland, Volume):
        _check_spread(side, side.gland)
    return side if image is None else _with_image(side, image)


def is_dicom(path: Any) -> bool:
    """By elimination: DICOM files have any extension or none."""
    known = (*IMAGE_SUFFIXES, *MESH_SUFFIXES, *POINT_SUFFIXES)
    return Path(path).is_dir() or suffix_of(path) not in known


def holds_scan(source: Any) -> bool:
    """Whether it has greys, as against labels, probabilities, contours or points."""
    if isinstance(source, Surface | np.ndarray):
        return False
    if is_path(source) and is_dicom(source):
        from glandfit.io.dicom.study import image_series

        return bool(image_series(source))
    if is_path(source) and suffix_of(source) not in set(IMAGE_SUFFIXES) - {".seg.nrrd"}:
        return False
    return has_greys(read_image(source, "MR gland"))


def has_greys(volume: Volume) -> bool:
    """A mask, however blurred or noisy, has few voxels between its lowest and highest values."""
    values = volume.array.ravel()[:: volume.array.size // 50_000 | 1].astype(np.float32)
    values = values[np.isfinite(values)]
    if len(np.unique(values)) < 40:
        return False
    low, high = np.quantile(values, [0.001, 0.999])
    share = (values - low) / max(high - low, 1e-30)
    return bool(((share > 0.1) & (share < 0.8)).sum() > 2 * (share >= 0.8).sum())


def checked_points(points: Array, name: str) -> Array:
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all() or not len(points):
        raise InputError(
            f"{name} is an array of shape {points.shape}. Give (n, 3) finite points in LPS "
            "millimetres, or an image that knows where its voxels lie."
        )
    return points.astype(float)


def plane_grid(found: StructureSet, index: int) -> Grid | None:
    """A grid with one slice in each plane of a structure's contours."""
    planes = found.structures[index].planes
    if planes is None or planes.spacing is None or len(planes.heights) < 3:
        return None
    own, gaps = planes.own_grid(planes.spacing), round(np.ptp(planes.heights) / planes.spacing)
    step = planes.normal * np.ptp(planes.heights) / gaps
    origin = own.origin + planes.normal * (planes.heights[0] - own.origin @ planes.normal) - step
    return Grid((gaps + 3, *own.shape[1:]), origin, np.column_stack([step, own.steps[:, 1:]]))


def _as_drawn(modality: str, source: GlandSource, structure: str | None) -> Side:
    name = name_of(source, f"{modality} gland")
    if isinstance(source, np.ndarray):
        return Side(modality, name, checked_points(source, name))
    if is_path(source) and suffix_of(source) in POINT_SUFFIXES:
        return Side(modality, name, read_points(source).positions)
    if is_path(source) and is_dicom(source):
        return _of_dicom(modality, existing(source), structure)
    if structure is None and modality != "MR" and holds_scan(source):
        raise InputError(
            f"{name} looks like a scan, and glandfit does not segment ultrasound. {_ORDER}"
        )
    mask = read_mask(source, structure=structure)
    return Side(modality, name, mask, mask.grid if holds_voxels(source) else None)


def _of_dicom(modality: str, path: Path, structure: str | None) -> Side:
    from glandfit.io.dicom.outlines import StructureSet
    from glandfit.io.dicom.structures import read_structures
    from glandfit.io.dicom.study import image_series

    try:
        found = read_structures(path)
    except InputError as error:
        if modality != "MR" and holds_scan(path):
            raise InputError(f"{error} {_ORDER}") from error
        raise
    index = found.choose(structure)
    frame = found.structures[index].frame_of_reference
    if isinstance(found, StructureSet):
        outline, grid = found.structures[index], plane_grid(found, index)
        drawn = [*outline.closed, *outline.lines, *outline.points]
        whole = grid is not None and (modality == "MR" or grid.shape[0] >= _FEWEST_PLANES + 2)
        gland = found.mask(index, grid) if whole or not drawn else np.concatenate(drawn)
        side = Side(modality, found.name, gland, structure_set=found)
    else:
        side = Side(modality, found.name, found.mask(index))
    side = replace(side, frame_of_reference=frame, header=found.header)
    frames = image_series(path)
    beside = [uid for uid in frames if uid == found.series_uid]
    beside = beside or [uid for uid in frames if frame and frames[uid] == frame]
    return _with_image(side, path, beside[0]) if len(beside) == 1 else side


def _with_image(side: Side, image: ImageSource, series: str | None = None) -> Side:
    drawn_on = side.structure_set.series_uid if side.structure_set else ""
    scan = read_scan(image, series, any_series=True, drawn_on=drawn_on)
    name = name_of(image, f"{side.modality} image")
    frame = scan.dicom.frame_of_reference if scan.dicom else ""
    if frame and side.frame_of_reference and frame != side.frame_of_reference:
        raise InputError(
            f"{name} is in another frame of reference than {side.name}. Give the series that the "
            "gland was drawn on."
        )
    if scan.volume.grid.contains(side.boundary.points).mean() < 0.5:
        raise InputError(
            f"{name} does not show the {side.modality} gland, which lies outside it. Give the "
            "image that the gland was drawn on."
        )
    frame = frame or side.frame_of_reference
    header = scan.dicom.header if scan.dicom else side.header
    return replace(side, scan=scan, grid=scan.volume.grid, frame_of_reference=frame, header=header)


def _solid(side: Side, mask: Volume) -> Side:
    """With one solid gland of a credible size, or else the outlines of a few crossing slices."""
    if (points := crossing_outlines(mask)) is not None:
        return replace(side, gland=points)
    mask, notes = cleaned(mask)
    if not GLAND_ML[0] < mask.volume_ml < GLAND_ML[1]:
        raise InputError(
            f"{side.name} encloses {mask.volume_ml:.3g} ml, which no prostate does. Check that it "
            "is the whole gland, and that its units are millimetres."
        )
    return replace(side, gland=mask, notes=tuple(f"{side.modality} gland: {n}" for n in notes))


def _check_spread(side: Side, points: Array) -> None:
    if side.modality == "MR":
        raise InputError(
            f"{side.name} has only points or a few outlines, and the MR gland must be whole. Check "
            "the order of the inputs: MR, then ultrasound."
        )
    if (count := len(np.unique(points, axis=0))) < MIN_POINTS:
        raise InputError(
            f"{side.name} has {count} points, too few to place a gland. Give at least "
            f"{MIN_POINTS}, spread over the whole boundary."
        )
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2]
    extents = np.ptp(points @ axes.T, axis=0)
    if extents.min() < 0.25 * extents.max():
        raise InputError(
            f"{side.name} lies in one plane, or nearly, so it says nothing of the gland's pitch "
            "and length. Give one axial and one sagittal outline."
        )
