"""A mask or a probability map as a target: the image match L of Dam et al. 2004, section 3.1."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.resampling import trilinear
from glandfit.medial.solid import Solid
from glandfit.medial.targets.protocol import Edges, Target
from glandfit.medial.vectors import dot

_VOXELS_PER_RADIUS = 16
_SHRINKAGE = 0.003
"""Of its radius, by which the blur draws a round organ's edge in."""
_CUT_SHARE = 0.06
"""Of an organ's surface. A mask that merely reaches its last slice stays below it."""
_PROFILE = np.linspace(-2.7, 2.7, 10)
"""Where the image is read along each normal, in widths of the kernel."""


@dataclass(frozen=True, eq=False)
class MaskTarget(Target):
    """A mask or a probability map, cropped and slightly blurred. Make one with `of`.

    Attributes:
        image: From 0 to 255, on cubic voxels.
        view: The original's field of view. Nothing is known of the boundary beyond it.
        centre: The centroid.
        size: The radius of the ball of the same volume, in millimetres.
        is_cut: Whether the edge of the view cuts off enough of the organ to falsify its moments.
        frame: (3, 3): its `axes`. They are the grid's own, so no header can change a fit.
        stride: The image is read at every so many nodes of a boundary.
    """

    image: Volume
    view: Grid
    centre: Array
    size: float
    is_cut: bool
    frame: Array
    stride: int = 1

    @classmethod
    def of(cls, volume: Volume) -> MaskTarget:
        """The target of a mask or a probability map.

        Raises:
            InputError: It is empty.
        """
        volume = volume.axial()
        inside = volume if volume.array.dtype == bool else volume.with_array(volume.array > 0.5)
        if not inside.array.any():
            raise InputError("The mask is empty, so there is no shape to fit.")
        part = inside.cropped()
        size = float(np.cbrt(part.volume_ml * 750 / np.pi))
        extent = part.grid.extent_mm + 0.6 * size
        spacing = max(size / _VOXELS_PER_RADIUS, extent.max() / 128)
        shape = 2 * np.ceil(extent / spacing / 2 - 1e-3).astype(int)
        grid = Grid.around(part.grid.centre, shape, spacing, part.grid.directions)
        values = np.clip(volume.resampled(grid, fill="edge").array, 0, 1)
        image = Volume((255 * values + 0.5).astype(np.uint8), grid)
        is_cut = _edge_area(inside) > _CUT_SHARE * 4 * np.pi * size**2
        return cls(image, volume.grid, part.centroid, size, is_cut, _frame(volume.grid))

    @property
    def axes(self) -> Array:
        return self.frame

    @property
    def solid(self) -> Solid | None:
        return None if self.is_cut else self.inside

    @property
    def inside(self) -> Solid:
        """As much of the organ as the view holds."""
        sums, grid = self.image.array.astype(np.uint16), self.image.grid
        for _ in range(3):
            sums = np.moveaxis(sums[::2] + sums[1::2], 0, 2)
        marked = sums > 0.02 * 8 * 255
        points = grid.to_points(2 * np.argwhere(marked) + 0.5)
        seen = self.view.contains(points)
        return Solid(points[seen], sums[marked][seen] * (1000 * grid.voxel_ml / 255))

    @property
    def ellipsoid(self) -> Array:
        return 5 * self.inside.covariance

    def thinned(self, stride: int) -> Target:
        return replace(self, stride=stride)

    def boundary_points(self) -> Array:
        """(n, 3): where the image crosses a half, on every other line of voxels in the view."""
        found = []
        for axis in range(3):
            lines = np.moveaxis(self.image.array, axis, 0)[:, ::2, ::2] - np.float32(127.5)
            at = np.argwhere(lines[:-1] * lines[1:] < 0)
            before, after = lines[:-1][tuple(at.T)], lines[1:][tuple(at.T)]
            found.append(np.insert(2.0 * at[:, 1:], axis, at[:, 0] + before / (before - after), 1))
        points = self.image.grid.to_points(np.concatenate(found))
        return points[self.view.contains(points)]

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        """Correlate the image along each normal with the derivative of a Gaussian.

        By parts, that is the Gaussian's sum over the image's falls. A node's edge lies at their
        weighted mean, and moving the node there raises its match.
        """
        nodes = np.arange(0, len(boundary), self.stride)
        boundary, normals, areas = (
            boundary[nodes],
            normals[nodes],
            areas[nodes] / areas[nodes].sum(),
        )
        grid, along = self.image.grid, width * _PROFILE
        start = grid.to_indices(boundary)
        heading = normals @ np.linalg.inv(grid.steps).T
        profiles = trilinear(self.image.array, start + along[:, None, None] * heading)
        middles = (along[:-1] + along[1:]) / 2
        # A perfect edge is as soft as the blur and the sampling made it, and must still score 1.
        softness = 1 + (grid.spacing[0] ** 2 / 3 + (along[1] - along[0]) ** 2 / 12) / width**2
        kernel = np.exp(-0.5 * (middles / width) ** 2) * np.sqrt(softness) / 255
        falls = kernel[:, None] * (profiles[:-1] - profiles[1:])
        strengths = np.maximum(falls, 0).sum(0)
        offsets = softness * (middles @ np.maximum(falls, 0)) / (strengths + 1e-9)

        seen = areas * self.view.contains(boundary + offsets[:, None] * normals)
        # A far edge keeps much of its pull, since a mask has no false ones.
        weights = seen * strengths**0.3 / (2 * softness * width**2)
        match = min(float(seen @ falls.sum(0) / (seen.sum() + 1e-12)), 1.0)
        heights = dot(normals, boundary) + offsets + _SHRINKAGE * self.size
        return Edges(nodes, normals, heights, weights, match)


def _edge_area(mask: Volume) -> float:
    """The square millimetres in which a mask meets the faces of its grid."""
    counts = [np.count_nonzero(np.moveaxis(mask.array, axis, 0)[[0, -1]]) for axis in range(3)]
    return float(counts @ (1000 * mask.grid.voxel_ml / mask.grid.spacing))


def _frame(grid: Grid) -> Array:
    """The rotation of an axial grid. Thick slices count as axial ones up to a tilt of 55°."""
    left, _, right = np.linalg.svd(grid.directions[:, ::-1])
    frame = left @ right
    if grid.spacing[1] > 1.5 * grid.spacing[0] and abs(frame[2, 1]) > np.cos(np.radians(55)):
        side = np.sign(frame[2, 1])
        return np.column_stack([frame[:, 0], -side * frame[:, 2], side * frame[:, 1]])
    return frame
