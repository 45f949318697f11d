"""The frames of US Image and US Multi-frame objects, and their scale (PS3.3 C.8.5.5)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.dicom.datasets import frame_count, items, number, numbers, text
from glandfit.io.dicom.files import File

CENTIMETRES = 3
"""The only length among a region's physical units."""
PIXEL_MM = (0.01, 2.0)
"""Wide of any scanner's pixel."""
_NOT_A_SECTION = (2, 3, 4, 5)
"""Region Spatial Formats: M-mode, spectral, waveform and graphics."""
_COLOUR_FLOW = 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """The scale of a picture's tissue region. Pairs are (row, column)."""

    delta_mm: Array
    """The signed change in the physical y and x from one pixel to the next."""
    start: Array
    stop: Array
    """The region's first pixel, and the one after its last."""
    zero: Array | None
    """The pixel at which the physical y and x are 0, if the file has a reference pixel."""

    def matches(self, other: Calibration) -> bool:
        zeros = [each.start if each.zero is None else each.zero for each in (self, other)]
        same_scale = np.allclose(self.delta_mm, other.delta_mm, rtol=1e-3)
        return same_scale and np.allclose(zeros[0], zeros[1], atol=1)


@dataclass(frozen=True, eq=False)
class Picture:
    """One frame of an ultrasound file."""

    file: File
    header: Dataset
    index: int
    """Its place in the file, from 0."""

    @property
    def key(self) -> tuple[str, int]:
        """Its SOP Instance UID, and its frame number from 1."""
        return text(self.header, "SOPInstanceUID"), self.index + 1

    @property
    def location_mm(self) -> float | None:
        """Its place along the sweep, if the file states one."""
        count = frame_count(self.header)
        keywords = ["SliceLocationVector", "GridFrameOffsetVector"] + ["SliceLocation"] * (
            count < 2
        )
        stated = (numbers(self.header, keyword, count) for keyword in keywords)
        return next((float(each[self.index]) for each in stated if each is not None), None)


def calibration_of(header: Dataset, name: str) -> Calibration:
    """A file's scale, from its tissue region or else from Pixel Spacing.

    Raises:
        InputError: It has neither, they disagree, or it shows two sections side by side.
    """
    shape = np.array([header.Rows, header.Columns])
    regions = [each for each in items(header, "SequenceOfUltrasoundRegions") if _is_section(each)]
    # A box of colour flow lies over the tissue, and counts only where there is no other region.
    tissue = [each for each in regions if number(each, "RegionDataType") != _COLOUR_FLOW]
    found = [_calibration(each, shape) for each in tissue or regions]
    spacing = numbers(header, "PixelSpacing", 2)
    if spacing is not None and spacing.min() <= 0:
        spacing = None
    if not found and spacing is None:
        raise InputError(
            f"{name} has no known scale: no ultrasound region is calibrated in centimetres, and "
            "there is no Pixel Spacing. Export the images from the scanner or the planning system "
            "as DICOM with their calibration, not as screen captures."
        )
    first = found[0] if found else Calibration(np.asarray(spacing), shape * 0, shape, None)
    if not all(first.matches(each) for each in found):
        raise InputError(
            f"{name} shows {len(found)} ultrasound sections in one picture. Export the transverse "
            "sweep alone."
        )
    size = np.abs(first.delta_mm)
    # Converters leave 1 mm where they know no spacing.
    if spacing is not None and (spacing != 1).any() and not np.allclose(spacing, size, rtol=0.01):
        raise InputError(
            f"{name} has two scales: {size[1]:.4g} x {size[0]:.4g} mm a pixel by its ultrasound "
            f"region, and {spacing[1]:.4g} x {spacing[0]:.4g} mm by its Pixel Spacing. It may have "
            "been resized. Export it again."
        )
    if size.min() < PIXEL_MM[0] or size.max() > PIXEL_MM[1] or (not found and (size == 1).all()):
        raise InputError(
            f"{name} has no known scale: its pixels measure {size[1]:.4g} x {size[0]:.4g} mm by "
            "its header, which cannot be right. Export it again with its calibration."
        )
    return first


def greys(stored: Array, header: Dataset) -> Array:
    """One frame's brightness, from its stored values."""
    photometric = text(header, "PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        colours = apply_color_lut(stored, header)[..., :3]
        return colours.mean(-1, dtype=np.float32) * (255 / np.iinfo(colours.dtype).max)
    values = stored.astype(np.float32)
    return 2 ** int(header.BitsStored) - 1 - values if photometric == "MONOCHROME1" else values


def _is_section(region: Dataset) -> bool:
    return number(region, "RegionSpatialFormat") not in _NOT_A_SECTION and all(
        number(region, f"PhysicalUnits{axis}Direction") == CENTIMETRES
        and number(region, f"PhysicalDelta{axis}")
        for axis in "XY"
    )


def _calibration(region: Dataset, shape: Array) -> Calibration:
    def pair(keyword: str) -> Array:
        return np.array([number(region, keyword.format(axis)) for axis in "YX"], float)

    delta_cm, start = pair("PhysicalDelta{}"), np.nan_to_num(pair("RegionLocationMin{}0"))
    # The reference pixel is counted from the region's corner, not the picture's.
    reference = start + pair("ReferencePixel{}0")
    zero = reference - np.nan_to_num(pair("ReferencePixelPhysicalValue{}")) / delta_cm
    stop = np.fmin(pair("RegionLocationMax{}1") + 1, shape)
    if (stop <= start + 1).any():
        start, stop = shape * 0, shape
    return Calibration(
        10 * delta_cm, start.astype(int), stop.astype(int), None if np.isnan(zero).any() else zero
    )
