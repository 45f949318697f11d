"""What the network looks at, in training and in use.

One network serves two views. The survey shows the whole field of view coarsely, to find the
gland. The close-up is centred on the gland and, on MR, magnified so that every gland is the
same size.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from glandfit.geometry.grid import Array, Grid
from glandfit.geometry.volume import Volume
from glandfit.network.task import Modality

SURVEY_MM = (6.0, 2.4, 2.4)
SIDE = 96
"""Pixels along each side of a close-up."""
GLAND_SIDE = 48
"""The gland's widest slice covers the square of this many pixels in a close-up."""
STRIDE = 16
"""Rows and columns must be multiples of this."""
OWN_SLICES_MM = (1.95, 5.05)
"""Slices this far apart are used as they are, and others are resampled to `USUAL_SLICES_MM`."""
USUAL_SLICES_MM = 3.0
ULTRASOUND_SLICES_MM = 5.0
"""Its apex and base are faint, and are told from the whole gland, which a slab then spans."""
BEYOND_MM = 14.0
"""How far a close-up reaches beyond the apex and the base."""
FIXED_PIXEL_MM = 1.0
"""Of a close-up of ultrasound or CT, unless the gland is too large for it."""
WIDE_PIXEL_MM = 1.6
"""Another structure is seen at the gland's scale, or at up to this pixel size if it is large."""
NORMALISATION = {
    "mr": "local log ratios",
    "us": "brightness and its ridges",
    "ct": "Hounsfield windows",
}

_WINDOWS_HU = ((40.0, 60.0), (0.0, 400.0))
"""The centre and the half-width of each channel of a CT."""
_NEIGHBOURHOODS = (18.0, 5.0)
CHANNELS = len(_NEIGHBOURHOODS)


@dataclass(frozen=True)
class Levels:
    """Maps a scan's values so that black is 0. White is 1, or for a CT, water is."""

    black: float
    white: float
    limits: tuple[float, float] = (0, 2)

    @classmethod
    def of(cls, axial: Volume, modality: Modality) -> Levels:
        if modality == "ct":
            return cls(-1000.0, 0.0, (1e-3, 3))
        stride = max(1, round((axial.array.size / 1e5) ** 0.5))
        return cls(*np.percentile(axial.array[:, ::stride, ::stride], [2, 99.9]))

    def applied(self, values: Array) -> Array:
        array = np.subtract(values, self.black, dtype=np.float32, order="C")
        array /= np.float32(self.white - self.black or 1)
        return np.clip(array, *self.limits, out=array)


def levelled(scan: Volume, modality: Modality = "mr") -> Volume:
    """The scan in axial order with black at 0, whatever its offset and scale were."""
    axial = scan.axial()
    return axial.with_array(Levels.of(axial, modality).applied(axial.array))


def thinned(scan: Volume, spacing: ArrayLike) -> Volume:
    """A view of every n-th voxel along each axis, no further apart than `spacing`."""
    strides = np.maximum(np.abs(spacing) / scan.grid.spacing, 1).astype(int)
    first = (np.subtract(scan.grid.shape, 1) % strides) // 2
    array = scan.array[tuple(slice(at, None, by) for at, by in zip(first, strides, strict=True))]
    return Volume(array, Grid(array.shape, scan.grid.to_points(first), scan.grid.steps * strides))


def survey_grid(scan: Grid, spacing: ArrayLike = SURVEY_MM) -> Grid:
    """The coarse grid over a whole axial scan."""
    slices, *plane = scan.extent_mm / np.asarray(spacing)
    sides = np.maximum(np.ceil(np.divide(plane, STRIDE) - 0.25), 2).astype(int) * STRIDE
    return Grid.around(scan.centre, (max(1, round(slices)), *sides), spacing, scan.directions)


def pixel_mm(gland: Volume, modality: Modality = "mr") -> float:
    """The close-up's pixel size for an axial mask or probability map."""
    widest = gland.array.sum((1, 2)).max() * gland.grid.spacing[1:].prod()
    pixel = float(np.clip(np.sqrt(widest) / GLAND_SIDE, 0.45, 2.2))
    # Where edges are faint, a network would copy the size that the framing gave away in training.
    return pixel if modality == "mr" else max(FIXED_PIXEL_MM, 0.75 * pixel)


def slice_mm(scan: Grid, modality: Modality) -> float:
    """How far apart the slices of an axial scan's close-ups are."""
    if modality == "us":
        return ULTRASOUND_SLICES_MM
    own = float(scan.spacing[0])
    return own if OWN_SLICES_MM[0] <= own <= OWN_SLICES_MM[1] else USUAL_SLICES_MM


def wide_pixel_mm(width_mm: float, least: float) -> float:
    """The pixel size at which a structure is seen that is not the gland."""
    return float(max(least, min(width_mm / (0.75 * SIDE), WIDE_PIXEL_MM)))


def close_up_grid(scan: Grid, gland: Volume, modality: Modality = "mr") -> Grid:
    """The grid around a rough gland, whose axes are parallel to the axial scan's."""
    ends = gland.grid.to_points(np.subtract(gland.with_array(gland.array > 0.5).bounds(), 0.5))
    return _around(scan, ends, gland.centroid, (SIDE, SIDE), pixel_mm(gland, modality), modality)


def wide_grid(scan: Grid, points: Array, least: float, modality: Modality) -> Grid:
    """The grid around the (n, 3) outermost points of another structure."""
    indices = scan.to_indices(points)
    box = np.array([indices.min(0), indices.max(0)])
    widths = (np.ptp(box, axis=0) * scan.spacing)[1:]
    pixel = wide_pixel_mm(widths.max(), least)
    sides = np.maximum(np.ceil((widths + 2 * BEYOND_MM) / pixel / STRIDE) * STRIDE, SIDE)
    return _around(
        scan, scan.to_points(box), scan.to_points(box.mean(0)), tuple(sides), pixel, modality
    )


def _around(
    scan: Grid, ends: Array, middle: Array, sides: tuple[int, ...], pixel: float, modality: Modality
) -> Grid:
    """Slices that reach beyond a lowest and a highest point: the scan's own, if they suit."""
    reach = np.array([-BEYOND_MM, BEYOND_MM]) / scan.spacing[0]
    first, last = np.clip(np.rint(scan.to_indices(ends)[:, 0] + reach), 0, scan.shape[0] - 1)
    step = slice_mm(scan, modality)
    slices = round((last - first) * scan.spacing[0] / step) + 1
    centre = scan.to_points([(first + last) / 2, *scan.to_indices(middle)[1:]])
    return Grid.around(centre, (slices, *sides), (step, pixel, pixel), scan.directions)


def channels(slices: Array, modality: Modality = "mr") -> Array:
    """(n, rows, columns) intensities to the network's (n, CHANNELS, rows, columns) input.

    Each channel is the logarithm of a pixel over the mean of its neighbourhood. That cancels a
    coil's shading, and makes a gland look the same wherever it lies in the field of view. A CT's
    channels are two windows on its Hounsfield units. Those of ultrasound are its brightness, and
    how far that differs from its neighbourhood's.
    """
    if modality == "ct":
        units = (slices - 1) * 1000
        return np.stack([2 * np.tanh((units - mid) / (2 * half)) for mid, half in _WINDOWS_HU], 1)
    seen = (slices > 0).astype(np.float32)
    if modality == "us":
        down, across = (_gaussian(size, _NEIGHBOURHOODS[1]) for size in slices.shape[1:])
        mean = (down @ slices @ across) / (down @ seen @ across + 1e-3)
        ridges = 2 * np.tanh(4 * np.log((slices + 0.15) / (mean + 0.15))) * seen
        return np.stack([4 * slices - 1.5, ridges], 1)
    floor = 0.03 * slices.sum() / max(seen.sum(), 1) + 1e-12
    result = np.empty((len(slices), CHANNELS, *slices.shape[1:]), np.float32)
    for channel, sigma in enumerate(_NEIGHBOURHOODS):
        down, across = (_gaussian(size, sigma) for size in slices.shape[1:])
        mean = (down @ slices @ across) / (down @ seen @ across + 1e-3)
        result[:, channel] = 2 * np.log(slices / (mean + floor) + 0.3)
    return result


@cache
def _gaussian(size: int, sigma: float) -> Array:
    """The symmetric matrix that blurs along one axis, short of a constant factor."""
    apart = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    return np.where(np.abs(apart) < 4, np.exp(-0.5 * apart**2), 0).astype(np.float32)
