"""The smooth surface that a stack of thick slices stands for."""

import cv2
import numpy as np

from glandfit.geometry.grid import Array, Grid
from glandfit.geometry.masks import outline_distance
from glandfit.geometry.surface import Surface
from glandfit.geometry.volume import Volume

_CELLS_ACROSS = 32
"""The fineness of the mesh: cells along the side of a cube of the mask's volume."""


def smooth_surface(mask: Volume) -> Surface:
    """A closed surface without stair steps that encloses the volume of a mask that isn't empty.

    Each slice's outline becomes a distance map, and these are interpolated between the slices.
    The ends are domed, except where the mask reaches the edge of its grid and is cut off flat.
    """
    part = _with_thick_axis_first(mask)
    grid = part.grid
    cell = (mask.volume_ml * 1000) ** (1 / 3) / _CELLS_ACROSS
    cell = max(cell, grid.extent_mm.prod() ** (1 / 3) / (5 * _CELLS_ACROSS))
    part = _no_finer_than(part, cell / 2.5)
    grid = part.grid
    counts = np.ceil(grid.extent_mm / cell).astype(int)
    fine = Grid.around(grid.centre, counts, grid.extent_mm / counts, grid.directions)
    deviations = np.maximum(grid.spacing * (0.4, 0.7, 0.7), 0.7 * cell) / fine.spacing

    def smoothed(distances: Array) -> Array:
        field = part.with_array(distances).resampled(fine, fill="edge").array
        field = np.stack([_blurred(each, deviations[2], deviations[1]) for each in field])
        return _blurred(field.reshape(len(field), -1), 1e-3, deviations[0]).reshape(field.shape)

    # Smoothing pulls the surface off the outlines, so what it took away is given back.
    wanted = _distances(part)
    lost = wanted - Volume(smoothed(wanted), fine).resampled(grid, fill="edge").array
    field = smoothed(wanted + lost)

    outside = max(0, field.size - max(1, round(mask.volume_ml / fine.voxel_ml)))
    level = np.partition(field.ravel(), outside)[outside] - 1e-4
    return Surface.from_level(Volume(field, fine), float(level))


def _with_thick_axis_first(mask: Volume) -> Volume:
    """The mask's box with a margin, within its own grid."""
    mask = mask.axial()
    grid = mask.grid
    start, stop = mask.bounds()
    margin = np.ceil(3 / grid.spacing).astype(int) + 1
    part = mask.window(np.maximum(start - margin, 0), np.minimum(stop + margin, grid.shape))
    order = np.roll(range(3), -np.argmax(grid.spacing * (1.2, 1, 1)))
    array = part.array.transpose(order)
    return Volume(array, Grid(array.shape, part.grid.origin, grid.steps[:, order]))


def _no_finer_than(mask: Volume, spacing_mm: float) -> Volume:
    """With larger voxels where its own are much finer than needed, unless a thin part would go."""
    grid = mask.grid
    shape = np.where(
        grid.spacing < 0.7 * spacing_mm, np.ceil(grid.extent_mm / spacing_mm), grid.shape
    )
    if shape.prod() == np.prod(grid.shape):
        return mask
    coarse = mask.resampled(
        Grid.around(grid.centre, shape, grid.extent_mm / shape, grid.directions)
    )
    coarse = coarse.with_array(coarse.array > 0.5)
    return coarse if abs(coarse.volume_ml / mask.volume_ml - 1) < 0.01 else mask


def _distances(mask: Volume) -> Array:
    """In each slice, the distance from its outline. Empty slices sink from the nearest one."""
    widest = max(mask.grid.shape)
    areas = np.pad(mask.array.sum((1, 2)), (0, 1))
    used = np.flatnonzero(areas)
    drawn = {index: outline_distance(mask.array[index]).clip(max=widest) for index in used}
    slices = []
    for index in range(len(mask.array)):
        nearest = used[np.abs(used - index).argmin()]
        # Near a rounded end the area falls linearly, which says how soon the gland stops.
        inner = areas[nearest - np.sign(index - nearest)]
        fall = np.clip(inner / areas[nearest] - 1, 1.4, 5) * drawn[nearest].max()
        slices.append(drawn[nearest] - abs(index - nearest) * fall)
    return np.stack(slices).astype(np.float32)


def _blurred(image: Array, across: float, down: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), across, sigmaY=down, borderType=cv2.BORDER_REPLICATE)
