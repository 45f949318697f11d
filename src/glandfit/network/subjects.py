"""Training scans, resampled once so that slabs can be cut from them quickly."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from glandfit.geometry.grid import Array, Grid
from glandfit.geometry.volume import Volume
from glandfit.network import views
from glandfit.network.shading import blurred
from glandfit.network.task import PERIPHERAL, Labelled, Task

IMAGE, ZONED = "/image", "/zoned"
"""The layers that hold the scan, and how well each voxel's zone is known."""
MOST_ROWS = 400
"""OpenCV samples a slab as one tall image, which must stay under 32,767 rows."""
ZONES_REACH_MM = 2.0
"""The zones are continued a little beyond the gland, since another outline may lie there."""


@dataclass(frozen=True, eq=False)
class Focus:
    """Where a structure is, in millimetres along the scan's axes from its outer corner."""

    centre_mm: Array
    ends_mm: Array
    """Of its lowest and its highest slice."""
    pixel_mm: float
    """The scale at which it is seen."""
    points_mm: Array
    """(n, 3): some of its voxels."""

    @classmethod
    def of(cls, mask: Volume, pixel_mm: float) -> Focus:
        spacing = mask.grid.spacing
        voxels = np.argwhere(mask.array)
        points = (voxels + 0.5) * spacing
        ends = np.array([voxels[:, 0].min(), voxels[:, 0].max() + 1]) * spacing[0]
        return cls(points.mean(0), ends, pixel_mm, points[:: len(points) // 2000 + 1].copy())


@dataclass(frozen=True, eq=False)
class Subject:
    """A scan and its labels, as named layers at the close-up's and the survey's resolution.

    The image is float32, and the other layers are bytes in which 255 means certain.
    """

    fine: dict[str, Array]
    coarse: dict[str, Array]
    extent_mm: Array
    gland: Focus | None
    others: tuple[Focus, ...]
    back_mm: Array | None
    """(slices, columns) of `fine`: how far back the gland reaches, continued beyond its sides."""
    weight: float
    slice_mm: float | None
    """The spacing of its close-ups, unless they are on its own slices."""

    @classmethod
    def of(cls, case: Labelled, task: Task) -> Subject:
        scan = views.levelled(case.scan, task.modality)
        grid = scan.grid
        layers = {name: mask.resampled(grid) for name, mask in case.masks.items()}
        solids = {name: each.with_array(each.array > 0.5) for name, each in layers.items()}
        first = solids.pop(task.structures[0], None)
        pixel = views.pixel_mm(first, task.modality) if first else 0.85
        others = [
            Focus.of(each, views.wide_pixel_mm(each.cropped().grid.extent_mm[1:].max(), pixel))
            for each in solids.values()
            if each.array.any()
        ]

        def at(step: float, pixel: float) -> Grid:
            wanted = np.ceil(grid.extent_mm / (step, pixel, pixel))
            shape = np.minimum(np.minimum(wanted, MOST_ROWS), grid.shape).astype(int)
            return Grid.around(grid.centre, shape, grid.extent_mm / shape, grid.directions)

        finest = 3.0 if task.modality == "us" else views.OWN_SLICES_MM[0]
        grids = at(finest, 0.8 * pixel), at(3.5, 1.9)
        fine, coarse = (
            {IMAGE: np.ascontiguousarray(scan.resampled(each).array)}
            | {name: _bytes(layer.resampled(each).array) for name, layer in layers.items()}
            for each in grids
        )
        if case.zones and task.zones:
            fine |= _zone_layers(*(each.resampled(grids[0]) for each in case.zones))
        back = _back(fine[task.structures[0]] > 127, grids[0].spacing) if first else None
        gland = Focus.of(first, pixel) if first else None
        step = views.slice_mm(grid, task.modality)
        other = None if step == grid.spacing[0] else step
        return cls(fine, coarse, grid.extent_mm, gland, tuple(others), back, case.weight, other)

    def sample(self, points: Array, *, coarse: bool) -> dict[str, Array]:
        """Each layer as float32, at (3, slices, rows, columns) positions in millimetres."""
        layers = self.coarse if coarse else self.fine
        shape = layers[IMAGE].shape
        height, row, column = (
            np.clip(each * np.float32(size / extent) - 0.5, 0, size - 1).reshape(-1, each.shape[2])
            for each, size, extent in zip(points, shape, self.extent_mm, strict=True)
        )
        below = np.floor(height + 1e-3)
        above = np.maximum(height - below, 0)
        low, high = int(below.min()), int(below.max()) + 2
        row += (below - low) * shape[1]
        between = above.max() > 2e-3

        def sampled(layer: Array) -> Array:
            tall = layer[low:high].reshape(-1, shape[2])
            values = _remapped(tall, column, row)
            if between:
                values += above * (_remapped(tall, column, row + shape[1]) - values)
            return values.reshape(points.shape[1:]) / (255 if layer.dtype == np.uint8 else 1)

        return {name: sampled(layer) for name, layer in layers.items()}

    def behind_gland(self, points: Array) -> Array:
        """How many millimetres each position lies behind the gland's posterior surface."""
        assert self.back_mm is not None
        height, column = (
            points[axis].reshape(-1, points.shape[3]) * np.float32(size / self.extent_mm[axis])
            - 0.5
            for axis, size in zip((0, 2), self.back_mm.shape, strict=True)
        )
        return points[1] - _remapped(self.back_mm, column, height).reshape(points.shape[1:])


def _remapped(image: Array, columns: Array, rows: Array) -> Array:
    values = cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.astype(np.float32, copy=False)


def _bytes(chance: Array) -> Array:
    return np.ascontiguousarray(np.rint(np.clip(chance, 0, 1) * 255), np.uint8)


def _zone_layers(peripheral: Volume, rest: Volume) -> dict[str, Array]:
    gland = np.minimum(peripheral.array + rest.array, 1)
    sigma = ZONES_REACH_MM / peripheral.grid.spacing[1]
    near, near_gland = blurred(peripheral.array, sigma), blurred(gland, sigma)
    share = peripheral.array + (1 - gland) * near / (near_gland + 1e-6)
    return {PERIPHERAL: _bytes(share), ZONED: _bytes(np.maximum(gland, near_gland))}


def _back(gland: Array, spacing: Array) -> Array:
    """The posterior surface as a height map. Beside the gland, it continues smoothly."""
    there = gland.any(1).astype(np.float32)
    back = ((gland.shape[1] - gland[:, ::-1].argmax(1)) * spacing[1]).astype(np.float32)
    total, weight = np.full_like(back, 1e-12 * back[there > 0].mean()), np.full_like(back, 1e-12)
    for sigma, share in ((0.7, 1.0), (3.0, 1e-2), (12.0, 1e-5)):
        across, up = sigma / spacing[2], sigma / spacing[0]
        total += share * cv2.GaussianBlur(back * there, (0, 0), across, sigmaY=up)
        weight += share * cv2.GaussianBlur(there, (0, 0), across, sigmaY=up)
    return total / weight
