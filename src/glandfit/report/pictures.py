"""From a scan to JPEG pictures: all its slices for the viewer, or one as a thumbnail."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from glandfit.geometry import Array, Grid, Volume
from glandfit.report.page import COLOURS, data_uri

_QUALITY = 85
_SAMPLES = 30_000
_BRIGHT_GREY = 0.52
_MOST_VOXELS = 6_000_000
_MOST_SLICES = 160
_BLOCK = 8
"""JPEG's. Tiles of whole blocks don't bleed into each other."""


@dataclass(frozen=True)
class Window:
    """How intensities become greys."""

    black: float
    white: float
    lift: float
    """The slope at black, 1 for a straight ramp. More bends the ramp, without clipping sooner."""

    @classmethod
    def of(cls, values: Array) -> Window:
        """From percentiles of a 2D or 3D array."""
        stride = int(np.ceil(np.sqrt(values.size / _SAMPLES)))
        sample = np.sort(values[..., ::stride, ::stride], axis=None)
        black, bright, white = sample[(np.array([0.005, 0.85, 0.998]) * len(sample)).astype(int)]
        if white <= black:
            return cls(float(black), float(black + max(1, abs(black))), 1.0)
        # Beside an endorectal coil a straight ramp leaves the front of the gland black, or else
        # its back wall white. This one puts the 85th percentile no darker than `_BRIGHT_GREY`.
        level = max((bright - black) / (white - black), 0.02)
        lift = _BRIGHT_GREY / (1 - _BRIGHT_GREY) * (1 - level) / level
        return cls(float(black), float(white), float(max(lift, 1)))

    def greys(self, image: Array, size: tuple[int, int]) -> Array:
        """A 2D array as 8-bit greys, at `size` (width, height)."""
        shrinks = size[0] <= image.shape[1] and size[1] <= image.shape[0]
        resized = cv2.resize(
            np.ascontiguousarray(image, np.float32),
            size,
            interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC,
        )
        level = np.clip((resized - self.black) / (self.white - self.black), 0, 1)
        return cv2.convertScaleAbs(level / (1 + (self.lift - 1) * level), alpha=255 * self.lift)


def jpeg(picture: Array) -> str:
    """8-bit greys or BGR colours as a `data:` address."""
    _, encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])
    return data_uri(encoded.tobytes(), "image/jpeg")


def mosaic(scan: Volume, max_bytes: int) -> tuple[str, Grid, tuple[int, int]]:
    """A scan's slices side by side in one JPEG, at full resolution if that fits in `max_bytes`.

    Returns:
        The picture as a `data:` address, the grid of its voxels, and the width and height of the
        tile that each slice lies in.
    """
    window, step = Window.of(scan.array), -(-scan.grid.shape[0] // _MOST_SLICES)
    slices = scan.array[::step]
    kept = Grid(slices.shape, scan.grid.origin, scan.grid.steps * (step, 1, 1))
    across = int(np.ceil(np.sqrt(len(slices))))
    scale = min(1.0, float(np.sqrt(_MOST_VOXELS / slices.size)))
    while True:
        rows, columns = (max(1, round(scale * size)) for size in slices.shape[1:])
        greys = np.stack([window.greys(each, (columns, rows)) for each in slices])
        spare = [
            (0, -size % whole)
            for size, whole in zip(greys.shape, (across, _BLOCK, _BLOCK), strict=True)
        ]
        tiles = np.pad(greys, spare, mode="edge")
        _, height, width = tiles.shape
        sheet = tiles.reshape(-1, across, height, width).swapaxes(1, 2).reshape(-1, across * width)
        picture = jpeg(sheet)
        if len(picture) <= max_bytes or max(rows, columns) <= _BLOCK:
            spacing = kept.extent_mm / greys.shape
            return (
                picture,
                Grid.around(kept.centre, greys.shape, spacing, kept.directions),
                (width, height),
            )
        scale *= 0.95 * np.sqrt(max_bytes / len(picture))


def outlines(region: Array) -> list[Array]:
    """The half-level of a 2D bool array: (n, 2) loops of (column, row) in whole half-pixels."""
    left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
    if not width:
        return []
    # Interpolated to half-pixel steps, the region's last points lie exactly on its half-level.
    fine = np.zeros((2 * height + 3, 2 * width + 3), np.uint8)
    fine[2:-2:2, 2:-2:2] = region[top : top + height, left : left + width]
    tent = np.array([1, 2, 1], np.float32)
    inside = cv2.sepFilter2D(fine, -1, tent, tent, borderType=cv2.BORDER_CONSTANT) >= 2
    loops, _ = cv2.findContours(
        inside.view(np.uint8),
        cv2.RETR_LIST,
        cv2.CHAIN_APPROX_SIMPLE,
        offset=(2 * left - 2, 2 * top - 2),
    )
    return [loop[:, 0] for loop in loops]


def thumbnail(scan: Volume, *masks: Volume, size_px: int = 192, whole: bool = False) -> str:
    """A square axial picture of about 10 kB, as the `src` of an `<img>`.

    It goes through the middle of the first mask that isn't empty, and outlines the masks in the
    order of `COLOURS`. It is cut to the gland unless `whole`. With no such mask it shows the whole
    middle slice.
    """
    scan = scan.axial()
    grid = scan.grid
    centre, side_mm = grid.to_indices(grid.centre), grid.extent_mm[1:].max()
    if gland := next((mask.cropped() for mask in masks if mask.array.any()), None):
        middle = grid.to_indices(gland.centroid)
        if whole:
            centre[0] = middle[0]
        else:
            centre, side_mm = middle, max(1.5 * gland.grid.extent_mm.max(), 80.0)
    shape = np.ceil([1, *(side_mm / grid.spacing[1:])])
    start = np.rint(centre - (shape - 1) / 2)
    part = scan.window(start, start + shape)
    image = Window.of(part.array[0]).greys(part.array[0], (size_px, size_px))
    picture = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    for mask, colour in zip(masks, COLOURS, strict=False):
        loops = outlines(mask.resampled(part.grid, nearest=True).array[0])
        pixels = [(loop + 1) / 2 * size_px / shape[:0:-1] - 0.5 for loop in loops]
        sixteenths = [np.rint(16 * loop).astype(np.int32) for loop in pixels]
        bgr = tuple(bytes.fromhex(colour[1:])[::-1])
        cv2.polylines(picture, sixteenths, True, bgr, 1, cv2.LINE_AA, shift=4)
    return jpeg(picture)
