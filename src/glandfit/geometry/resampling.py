"""Interpolation from one grid to another, behind `Volume.resampled` and `Volume.sample`."""

from typing import Literal

import numpy as np

from glandfit.geometry.grid import Array, Grid

_SAME_VOXEL = 1e-3
"""Positions closer than this, in voxels, are the same: headers round to about a tenth of it."""
_PIECE = 1 << 21
"""A larger array is weighted in pieces, so that it is never copied whole as float32."""


def resample(
    array: Array, source: Grid, target: Grid, nearest: bool, fill: float | Literal["edge"]
) -> Array:
    matrix = np.linalg.solve(source.steps, target.steps)
    offset = source.to_indices(target.origin)
    order = np.abs(matrix).argmax(0)
    drift = np.abs(matrix) * target.shape
    drift[order, range(3)] = 0
    if len(set(order)) < 3 or drift.max() > 10 * _SAME_VOXEL:
        return _oblique(array, matrix, offset, target.shape, nearest, fill)
    positions = [
        offset[along] + matrix[along, axis] * np.arange(target.shape[axis])
        for axis, along in enumerate(order)
    ]
    return _parallel(array.transpose(order), positions, nearest, fill)


def _parallel(
    array: Array, positions: list[Array], nearest: bool, fill: float | Literal["edge"]
) -> Array:
    """One axis at a time, touching only the voxels that both grids share."""
    dtype = array.dtype if nearest else np.float32
    shape = [len(each) for each in positions]
    # Zeros take no memory until they are written, and a mask on a large grid is mostly zeros.
    result = np.zeros(shape, dtype) if fill in (0, "edge") else np.full(shape, fill, dtype)
    box, picks, weights = [], [], []
    for size, at in zip(array.shape, positions, strict=True):
        inside = np.flatnonzero((fill == "edge") | ((at >= -0.5) & (at < size - 0.5)))
        if not inside.size:
            return result
        box.append(slice(inside[0], inside[-1] + 1))
        width = max(1.0, abs(at[1] - at[0])) if len(at) > 1 else 1.0
        at = np.clip(at[inside], 0, size - 1)
        rounded = np.floor(at + 0.5).astype(int)
        if nearest or (width < 1 + _SAME_VOXEL and np.abs(at - rounded).max() < _SAME_VOXEL):
            picks.append(slice(rounded.min(), rounded.max() + 1))
            weights.append(rounded - rounded.min())
        else:
            first, stop = max(0, int(at.min() - width)), min(size, int(at.max() + width) + 1)
            tent = np.maximum(0, width - np.abs(at[:, None] - np.arange(first, stop)))
            picks.append(slice(first, stop))
            weights.append((tent / tent.sum(1, keepdims=True)).astype(np.float32))
    array = array[tuple(picks)]
    for axis in sorted(range(3), key=lambda axis: len(weights[axis]) / array.shape[axis]):
        array = _along(array, weights[axis], axis)
    result[tuple(box)] = array
    return result


def _along(array: Array, weights: Array, axis: int) -> Array:
    """Take indices, or apply a matrix of weights, along one axis."""
    if weights.ndim == 1:
        unchanged = np.array_equal(weights, np.arange(array.shape[axis]))
        return array if unchanged else array.take(weights, axis)
    across = int(axis == 0)
    if array.size > _PIECE and array.shape[across] > 1:
        count = min(array.shape[across], 1 + array.size // _PIECE)
        pieces = np.array_split(array, count, across)
        return np.concatenate([_along(each, weights, axis) for each in pieces], across)
    array = np.ascontiguousarray(array, np.float32)
    if axis == 0:
        return np.tensordot(weights, array, 1)
    return weights @ array if axis == 1 else array @ weights.T


def _oblique(
    array: Array,
    matrix: Array,
    offset: Array,
    shape: tuple[int, int, int],
    nearest: bool,
    fill: float | Literal["edge"],
) -> Array:
    import SimpleITK as sitk

    stored = array.view(np.uint8) if array.dtype == bool else array
    moved = sitk.Resample(
        sitk.GetImageFromArray(stored if nearest else stored.astype(np.float32, copy=False)),
        shape[::-1],
        sitk.AffineTransform(matrix[::-1, ::-1].ravel().tolist(), offset[::-1].tolist()),
        sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
        defaultPixelValue=0.0 if fill == "edge" else float(fill),
        useNearestNeighborExtrapolator=fill == "edge",
    )
    return sitk.GetArrayFromImage(moved).astype(array.dtype if nearest else np.float32, copy=False)


def trilinear(array: Array, indices: Array) -> Array:
    """Values at (..., 3) continuous indices, clamped to the array."""
    last = np.array(array.shape) - 1
    at = np.clip(indices, 0, last)
    low = np.minimum(at.astype(np.intp), np.maximum(last - 1, 0))
    fraction = (at - low).astype(np.float32)
    strides = np.array([array.shape[1] * array.shape[2], array.shape[2], 1])
    corners = np.indices((2, 2, 2)).reshape(3, 8).T @ (strides * (last > 0))
    values = array.ravel()[np.add.outer(corners, low @ strides)].astype(np.float32, copy=False)
    for axis in range(3):
        half = len(values) // 2
        values = values[:half] + (values[half:] - values[:half]) * fraction[..., axis]
    return values[0]
