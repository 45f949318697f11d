"""A mask or a probability map as a target: the image match L of Dam et al. 2004, section 3.1."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.resampling import trilinear
from glandfit.medial.targets.protocol import Edges, Target
from glandfit.medial.vectors import dot

_VOXELS_PER_RADIUS = 16
_PROFILE = np.linspace(-2.7, 2.7, 10)
"""Where the image is read along each normal, in widths of the kernel."""


@dataclass(frozen=True, eq=False)
class MaskTarget(Target):
    """A mask or a probability map, cropped and slightly blurred."""

    image: Volume
    """From 0 to 255, on cubic voxels."""
    view: Grid
    """The original's field of view. Nothing is known of the boundary beyond it."""
    centre: Array
    size: float
    """The radius of the ball of the same volume."""

    @classmethod
    def of(cls, volume: Volume) -> MaskTarget:
        volume = volume.axial()
        inside = volume if volume.array.dtype == bool else volume.with_array(volume.array > 0.5)
        if not inside.array.any():
            raise InputError("The mask is empty, so there is no shape to fit.")
        part = inside.cropped()
        size = _ball_radius(part.volume_ml)
        extent = part.grid.extent_mm + 0.6 * size
        spacing = max(size / _VOXELS_PER_RADIUS, extent.max() / 128)
        shape = np.ceil(extent / spacing - 1e-3).astype(int)
        grid = Grid.around(part.grid.centre, shape, spacing, part.grid.directions)
        image = np.clip(volume.resampled(grid, fill="edge").array, 0, 1)
        return cls(
            Volume((255 * image + 0.5).astype(np.uint8), grid), volume.grid, part.centroid, size
        )

    @property
    def ellipsoid(self) -> Array:
        """(3, 3): the squared semi-axes of the ellipsoid with the same moments, as a matrix."""
        inside = self.image.grid.to_points(
            np.argwhere(self.image.array > self.image.array.max() / 2)
        )
        return 5 * np.cov(inside.T, bias=True)

    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        """Correlate the image along each normal with the derivative of a Gaussian.

        By parts, that is the Gaussian's sum over the image's falls. A node's edge lies at their
        weighted mean, and moving the node there raises its match.
        """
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
        weights = seen * strengths / (2 * softness * width**2)
        match = min(float(seen @ falls.sum(0) / (seen.sum() + 1e-12)), 1.0)
        return Edges(
            np.arange(len(boundary)), normals, dot(normals, boundary) + offsets, weights, match
        )


def _ball_radius(volume_ml: float) -> float:
    return float(np.cbrt(volume_ml * 750 / np.pi))
