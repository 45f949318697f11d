"""The two sides of a fusion: each one's gland, its image and which way its axes run."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glandfit.errors import InputError
from glandfit.fusion import Boundary
from glandfit.fusion.outlines import crossing_outlines
from glandfit.fusion.resampling import turned_volume
from glandfit.geometry import Array, Grid, Structure, Structures, Volume
from glandfit.io.axes import states_axes
from glandfit.io.files import is_path, name_of
from glandfit.io.images import Scan
from glandfit.io.read import format_of, read, read_scan, read_structures
from glandfit.pipeline.inputs import drawn_gland

if TYPE_CHECKING:
    from pydicom import Dataset

    from glandfit.io.dicom.study import Series
    from glandfit.io.images import ImageSource
    from glandfit.io.read import StructureSource
    from glandfit.pipeline.segment.result import Result

Source: TypeAlias = "StructureSource | Scan | Array"

MR, ULTRASOUND = "MR", "ultrasound"
GLAND_ML = (2.0, 1000.0)
"""Beyond any prostate, either way."""
ORDER = "The MR comes first, and then the contour of the ultrasound gland."
_FEWEST_PLANES = 5
"""Fewer contours than this are outlines here and there, not the gland from end to end."""


@dataclass(frozen=True, eq=False)
class Side:
    """The MR or the ultrasound, in its own coordinates.

    Attributes:
        modality: `MR` or `ultrasound`.
        name: What messages call its gland.
        gland: A mask, or (n, 3) points on the boundary, or None until there is either.
        drawn: All that the gland's file holds.
        scan: Its image.
        axes: (3, 3), from its coordinates to patient axes.
        notes: Sentences on how it was read.
        reasons: Sentences on why it needs review.
        provenance: Of the segmentation, if glandfit made it.
    """

    modality: str
    name: str
    gland: Volume | Array | None = None
    drawn: Structures | None = None
    scan: Scan | None = None
    axes: Array = field(default_factory=lambda: np.eye(3))
    notes: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    provenance: dict[str, Any] | None = field(default=None, repr=False)

    @cached_property
    def boundary(self) -> Boundary:
        """In patient axes."""
        if isinstance(self.gland, Volume):
            return Boundary.of_mask(turned_volume(self.gland, self.axes))
        assert self.gland is not None
        return Boundary.of_points(self.gland @ self.axes.T)

    @property
    def volume_ml(self) -> float | None:
        """Of a gland that was drawn whole."""
        return float(self.gland.volume_ml) if isinstance(self.gland, Volume) else None

    @property
    def grid(self) -> Grid | None:
        """Of the user's own voxels, if there are any."""
        return self.scan.volume.grid if self.scan else self.drawn.grid if self.drawn else None

    @property
    def dicom(self) -> Series | Structures | None:
        """Its DICOM images, or else its RTSTRUCT or SEG."""
        if self.scan and self.scan.dicom:
            return self.scan.dicom
        return self.drawn if self.drawn and self.drawn.format in ("rtstruct", "seg") else None

    @property
    def header(self) -> Dataset | None:
        """Of those."""
        return self.dicom.header if self.dicom else None

    @property
    def frame_of_reference(self) -> str:
        """Its DICOM frame of reference, or empty."""
        return self.dicom.frame_of_reference if self.dicom else ""

    def beyond_mm(self, points: Array) -> Array:
        """Roughly how far (n, 3) points lie outside its gland."""
        return self.boundary.beyond_mm(points @ self.axes.T)


def read_source(source: Source, role: str, *, drawn: bool = False) -> Scan | Structures:
    """What a file or object holds. With `drawn`, a DICOM folder means its RTSTRUCT or SEG."""
    if isinstance(source, np.ndarray):
        if source.shape[1:] != (3,) or not len(source) or not np.isfinite(source).all():
            raise InputError(
                f"The {role} is an array of shape {source.shape}. Give (n, 3) finite points in "
                "LPS millimetres, or an image that knows where its voxels lie."
            )
        points = Structure("points", points=source.astype(float), named=False)
        return Structures((points,), f"The {role}", "points")
    if drawn and is_path(source) and format_of(source) == "dicom":
        return read_structures(source)
    found = read(source)
    if isinstance(found, Structures) and not is_path(source) and found is not source:
        return replace(found, source=f"The {role}")
    return found


def segmented_side(side: Side, result: Result) -> Side:
    """A side with the gland that `segment` has found on its scan, turned into patient axes."""
    assert result.mask is not None
    return replace(
        side,
        gland=turned_volume(result.mask, side.axes.T),
        scan=side.scan or result.scan,
        notes=tuple(dict.fromkeys((*side.notes, *_about(side, result.notes)))),
        reasons=(*side.reasons, *(f"{side.modality} gland: {each}" for each in result.reasons)),
        provenance=result.provenance,
    )


def drawn_side(side: Side, found: Structures, structure: str | None) -> Side:
    """A side with the gland in a file: one solid of a credible size, or points on its boundary."""
    option = "--mr-structure" if side.modality == MR else "--us-structure"
    try:
        gland, notes, reasons = _gland(found, structure, whole=side.modality == MR)
    except InputError as error:
        raise InputError(str(error).replace("--structure", option)) from error
    if side.modality == MR and not isinstance(gland, Volume):
        raise InputError(
            f"{found.source} has only points or a few outlines, and the MR gland must be whole. "
            f"{ORDER}"
        )
    about = f"{side.modality} gland: {{}}".format
    return replace(
        side,
        name=found.source,
        gland=gland,
        drawn=found,
        notes=tuple(map(about, notes)),
        reasons=tuple(about(each.replace("--structure", option)) for each in reasons),
    )


def with_image(
    side: Side, image: ImageSource | Scan, step_mm: float | None = None, axes: str | None = None
) -> Side:
    """A side with the image that its gland was drawn on."""
    scan = read_scan(image, any_series=True, drawn=side.drawn, step_mm=step_mm, axes=axes)
    name, frames = name_of(image, f"{side.modality} image"), {scan.frame_of_reference}
    if len((frames | {side.frame_of_reference}) - {""}) > 1:
        raise InputError(
            f"{name} is in another frame of reference than {side.name}. Give the series that the "
            "gland was drawn on."
        )
    grid = scan.volume.grid
    if side.gland is not None and grid.contains(side.boundary.points @ side.axes).mean() < 0.5:
        raise InputError(
            f"{name} does not show the {side.modality} gland, which lies outside it. Give the "
            "image that the gland was drawn on."
        )
    reasons = getattr(scan.dicom, "reasons", ())
    notes = _about(side, tuple(each for each in scan.notes if each not in reasons))
    return replace(side, scan=scan, notes=(*side.notes, *notes), reasons=(*side.reasons, *reasons))


def images_beside(source: object) -> bool:
    """Whether a gland's DICOM folder or zip holds images too."""
    if not is_path(source) or format_of(source) != "dicom":
        return False
    from glandfit.io.dicom.study import image_series

    return bool(image_series(source))


def without_axes(side: Side, *sources: object) -> str | None:
    """The name of the first of a side's image files that doesn't say how it lies in the patient."""
    paths = [Path(each).expanduser() for each in sources if is_path(each)]
    if side.scan and not getattr(side.scan.dicom, "states_axes", True):
        return str(paths[-1]) if paths else "The ultrasound"
    silent = (path for path in paths if format_of(path) == "image" and not states_axes(path))
    return next(map(str, silent), None)


def check_spread(side: Side, fewest: int) -> None:
    """Refuse boundary points that are too few, or lie in one plane."""
    if not isinstance(points := side.gland, np.ndarray):
        return
    if (count := len(np.unique(points, axis=0))) < fewest:
        raise InputError(
            f"{side.name} has {count} points, too few to place a gland. Give at least {fewest}, "
            "spread over the whole boundary."
        )
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2]
    extents = np.ptp(points @ axes.T, axis=0)
    if extents.min() < 0.25 * extents.max():
        raise InputError(
            f"{side.name} lies in one plane, or nearly, so it says nothing of the gland's pitch "
            "and length. Give one axial and one sagittal outline."
        )


def plane_grid(structure: Structure) -> Grid | None:
    """A grid with one slice in each plane of a structure's contours, and one beyond each end."""
    planes = structure.planes
    if planes is None or planes.spacing is None or len(planes.heights) < 3:
        return None
    own, gaps = planes.own_grid(planes.spacing), round(np.ptp(planes.heights) / planes.spacing)
    step = planes.normal * np.ptp(planes.heights) / gaps
    origin = own.origin + planes.normal * (planes.heights[0] - own.origin @ planes.normal) - step
    return Grid((gaps + 3, *own.shape[1:]), origin, np.column_stack([step, own.steps[:, 1:]]))


def _gland(
    found: Structures, structure: str | None, *, whole: bool
) -> tuple[Volume | Array, tuple[str, ...], list[str]]:
    chosen = found.choose(structure)
    grid = plane_grid(chosen)
    few = grid is None or (not whole and grid.shape[0] < _FEWEST_PLANES + 2)
    if chosen.mask is not None and chosen.is_solid:
        if (points := crossing_outlines(chosen.mask)) is not None:
            return points, found.notes, []
    elif few and chosen.surface is None and not chosen.is_empty:
        return chosen.drawn_points(), found.notes, []
    if chosen.is_solid and not GLAND_ML[0] < (volume := chosen.volume_ml) < GLAND_ML[1]:
        raise InputError(
            f"{found.source} encloses {volume:.3g} ml, which no prostate does. Check that it is "
            "the whole gland, and that its units are millimetres."
        )
    gland = drawn_gland(found, structure, grid)
    reasons = [each.text for each in gland.reasons]
    if found.needs_review:
        reasons.append("This contour is labelled REVIEW by `segment`. Check it, and save it anew.")
    return gland.mask, gland.notes, reasons


def _about(side: Side, sentences: tuple[str, ...]) -> list[str]:
    return [f"{side.modality}: {each}" for each in sentences]
