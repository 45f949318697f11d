"""Images, masks and structures moved by a warp, or turned into other axes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glandfit.fusion.warp import Warp
from glandfit.geometry import Array, Grid, Structure, Surface, Volume

_FIELD_MM = 2.0
"""The warp is worked out this far apart, and is linear in between."""
_MOST_FIELD_POINTS = 400_000
_SAMPLES = 4000


def moved_image(image: Volume, back: Warp, grid: Grid) -> Volume:
    """Float32 values on `grid`, which `back` takes to the image. Outside it they are zero."""
    import SimpleITK as sitk

    spacing = max(_FIELD_MM, np.cbrt(grid.extent_mm.prod() / _MOST_FIELD_POINTS))
    coarse = Grid.covering(grid.corners, spacing, spacing / 2, grid.directions)
    points = coarse.points()
    field = sitk.GetImageFromArray(back(points) - points, isVector=True)
    field.CopyInformation(Volume(np.zeros(coarse.shape, bool), coarse).to_itk())
    moved = sitk.Resample(
        image.with_array(image.array.astype(np.float32, copy=False)).to_itk(),
        Volume(np.zeros(grid.shape, bool), grid).to_itk(),
        sitk.DisplacementFieldTransform(field),
    )
    return Volume(sitk.GetArrayFromImage(moved), grid)


def moved_mask(mask: Volume, forth: Warp, back: Warp, within: Grid) -> Volume:
    """A mask that isn't empty, on the box of `within` that it lands in.

    Its outline is interpolated, at the level that keeps its volume: the half level would shrink
    a small lesion, and could lose it.
    """
    part = mask.cropped(mask.grid.spacing)
    sides = (np.linspace(0, size - 1, 6) for size in part.grid.shape)
    landed = within.to_indices(forth(part.grid.to_points(np.stack(np.meshgrid(*sides), -1))))
    last = np.array(within.shape) - 1
    start = np.floor(landed.min((0, 1, 2))).clip(0, last).astype(int)
    stop = np.ceil(landed.max((0, 1, 2))).clip(0, last).astype(int) + 1
    soft = moved_image(part, back, within.window(start, stop)).array
    values = np.sort(soft[soft > 0.1])
    count = max(round(float(soft.sum(dtype=float))), 1)
    level = min(values[-count], 0.75) if count < len(values) else 0.1
    return Volume(soft >= level, within.window(start, stop))


def sample_of(mask: Volume) -> Array:
    """(n, 3): the centres of a few thousand of a mask's voxels, drawn evenly."""
    part = mask.cropped()
    marked = np.flatnonzero(part.array)
    if len(marked) > _SAMPLES:
        marked = marked[np.linspace(0, len(marked) - 1, _SAMPLES).astype(int)]
    return part.grid.to_points(np.column_stack(np.unravel_index(marked, part.grid.shape)))


def enlarged(grid: Grid, points: Array) -> Grid:
    """The same lattice, with whatever more voxels it needs to hold the points."""
    at = np.rint(grid.to_indices(points)).astype(int)
    return grid.window(np.minimum(at.min(0), 0), np.maximum(at.max(0) + 1, grid.shape))


def with_moved_points(structure: Structure, move: Callable[[Array], Array]) -> Structure:
    """A structure whose points, lines, contours and mesh are moved. Its mask is not."""
    surface = structure.surface
    return replace(
        structure,
        points=None if structure.points is None else move(structure.points),
        lines=[move(each) for each in structure.lines],
        contours=[move(each) for each in structure.contours],
        surface=surface and Surface(move(surface.vertices), surface.faces).outward(),
    )


def turned_volume(volume: Volume, matrix: Array) -> Volume:
    """The same voxels in other axes, which a (3, 3) matrix gives."""
    grid = volume.grid
    return Volume(volume.array, Grid(grid.shape, matrix @ grid.origin, matrix @ grid.steps))


def turned(structure: Structure, matrix: Array) -> Structure:
    """The same structure in other axes, which a (3, 3) matrix gives."""
    mask = structure.mask and turned_volume(structure.mask, matrix)
    return with_moved_points(replace(structure, mask=mask), lambda points: points @ matrix.T)
