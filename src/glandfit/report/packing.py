"""Grids, masks and meshes in the compact forms that a page's script unpacks."""

import base64

import numpy as np

from glandfit.geometry import Array, Grid, Surface, Volume

MAX_VERTICES = 8000
"""Finer meshes are thinned for display, to 200 kB or less each."""

_LEVELS = 2**16 - 1


def packed(numbers: Array) -> str:
    """Whole numbers under 65,536 as text."""
    return base64.b64encode(numbers.astype("<u2").tobytes()).decode()


def packed_points(points: Array) -> dict[str, object]:
    """(n, 3) points, each to one part in 65,535 of their extent."""
    low = points.min(0) if len(points) else np.zeros(3)
    step = float((points - low).max(initial=1.0)) / _LEVELS
    return {"low": low.tolist(), "step": step, "levels": packed(np.rint((points - low) / step))}


def packed_grid(grid: Grid) -> dict[str, object]:
    """Its shape, origin and steps."""
    return {"shape": grid.shape, "origin": grid.origin.tolist(), "steps": grid.steps.tolist()}


def packed_mask(mask: Volume, frame: Grid) -> dict[str, object]:
    """A mask on any grid, as runs of voxels in a box of `frame` that may pass its edge."""
    if not mask.array.any():
        return {"start": [0, 0, 0], "shape": [1, 1, 1], "runs": []}
    same = mask.grid.shares_voxels_with(frame)
    part = mask.cropped(0 if same else mask.grid.spacing)
    corners = frame.to_indices(part.grid.corners)
    start, stop = np.rint(corners.min(0)).astype(int), np.rint(corners.max(0)).astype(int) + 1
    inside = part.resampled(frame.window(start, stop), nearest=same).array >= 0.5
    changes = np.flatnonzero(np.diff(inside.ravel(), prepend=False, append=False))
    runs = np.diff(changes, prepend=0).tolist()
    return {"start": start.tolist(), "shape": inside.shape, "runs": runs}


def thinned(
    surface: Surface, values: Array | None = None, most: int = MAX_VERTICES
) -> tuple[Surface, Array | None]:
    """The surface with at most `most` vertices, by merging those that share a cubic cell.

    `values`, (n, 3) for its vertices, are merged likewise.
    """
    vertices = surface.vertices
    if len(vertices) <= most:
        return surface, values
    low, extent = vertices.min(0), np.ptp(vertices, axis=0)
    # A round surface meets about five cells for each one in a side of its box.
    size = extent.mean() * np.sqrt(5 / most)
    while True:
        cells = ((vertices - low) / size).astype(np.int64)
        keys = np.ravel_multi_index(tuple(cells.T), (extent / size).astype(np.int64) + 1)
        _, merged, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if len(counts) <= most:
            break
        size *= 1.05 * np.sqrt(len(counts) / most)

    def means(rows: Array) -> Array:
        return np.stack([np.bincount(merged, axis) for axis in rows.T], 1) / counts[:, None]

    a, b, c = faces = merged[surface.faces.T]
    light = Surface(means(vertices), faces[:, (a != b) & (b != c) & (c != a)].T)
    return light, None if values is None else means(values)
