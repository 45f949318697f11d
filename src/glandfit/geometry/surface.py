"""Triangle meshes, and the two ways between a mesh and voxels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.geometry.grid import Array, Grid
from glandfit.geometry.volume import Volume


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """A mesh of triangles in LPS millimetres, anticlockwise when seen from outside.

    Example:
        >>> corners = np.array([[0, 0, 0], [30, 0, 0], [0, 20, 0], [0, 0, 10.0]])
        >>> faces = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
        >>> glandfit.Surface(corners, faces)
        <Surface of 4 triangles, 1.0 ml>
    """

    vertices: Array
    """(n, 3) points."""
    faces: Array
    """(m, 3) indices into `vertices`."""

    def __repr__(self) -> str:
        return f"<Surface of {len(self.faces)} triangles, {self.volume_ml:.1f} ml>"

    @classmethod
    def from_level(cls, field: Volume, level: float = 0.5) -> Surface:
        """The closed surface around the values above `level`, by marching cubes.

        Where they reach the edge of the grid, it closes on the outer faces of the last voxels.
        """
        from skimage.measure import marching_cubes

        height = field.array.astype(np.float32) - np.float32(level)
        # Values at the level itself would give triangles of no area.
        least = np.float32(1e-3) * np.abs(height).max()
        height = np.where(height > 0, np.maximum(height, least), np.minimum(height, -least))
        padded = -np.abs(np.pad(height, 1, mode="edge"))
        padded[1:-1, 1:-1, 1:-1] = height
        indices, faces, _, _ = marching_cubes(padded, 0.0)
        return cls(field.grid.to_points(indices.astype(float) - 1), faces).outward()

    @property
    def triangles(self) -> Array:
        """(m, 3, 3): each face's corners."""
        return self.vertices[self.faces]

    @property
    def face_vectors(self) -> Array:
        """(m, 3): each face's outward normal, as long as its area."""
        a, b, c = self.triangles.transpose(1, 0, 2)
        return np.cross(b - a, c - a) / 2

    @property
    def area_mm2(self) -> float:
        """The area of all its triangles."""
        return float(np.linalg.norm(self.face_vectors, axis=1).sum())

    @property
    def volume_ml(self) -> float:
        """The enclosed volume; negative if the faces look inward."""
        corner = self.vertices[self.faces[:, 0]] - self.vertices.mean(0)
        return float((corner * self.face_vectors).sum()) / 3000

    @property
    def is_closed(self) -> bool:
        """Whether every edge is crossed once in each direction."""
        start = self.faces.ravel().astype(np.int64)
        end = np.roll(self.faces, -1, 1).ravel().astype(np.int64)
        count = len(self.vertices)
        return np.array_equal(np.sort(start * count + end), np.sort(end * count + start))

    def outward(self) -> Surface:
        """The same surface, turned inside out if it encloses a negative volume."""
        return self if self.volume_ml >= 0 else Surface(self.vertices, self.faces[:, ::-1])

    def rasterised(self, grid: Grid) -> Volume:
        """The mask of the voxels whose centres this closed surface encloses."""
        # A ray runs along axis 0 through each column of voxels, and counts signed crossings.
        # The nudge keeps rays off the edges and vertices of meshes that were made on this grid.
        corners = (grid.to_indices(self.vertices) + np.array([1e-6, 1.31e-6, 2.17e-6]))[self.faces]
        low = np.maximum(np.ceil(corners[:, :, 1:].min(1)), 0).astype(int)
        high = np.minimum(np.floor(corners[:, :, 1:].max(1)) + 1, grid.shape[1:]).astype(int)
        size = np.maximum(high - low, 0)
        counts = size.prod(1)
        face = np.repeat(np.arange(len(corners)), counts)
        nth = np.arange(len(face)) - np.repeat(counts.cumsum() - counts, counts)
        ray = low[face] + np.stack(np.divmod(nth, size[face, 1]), 1)

        u, v = (corners[face, :, 1:] - ray[:, None]).transpose(2, 0, 1)
        weights = u[:, [1, 2, 0]] * v[:, [2, 0, 1]] - u[:, [2, 0, 1]] * v[:, [1, 2, 0]]
        hit = (weights > 0).all(1) | (weights < 0).all(1)
        mask = np.zeros(grid.shape, bool)
        if hit.any():
            weights, ray = weights[hit], ray[hit]
            depth = (weights * corners[face[hit], :, 0]).sum(1) / weights.sum(1)
            first = np.clip(np.ceil(depth), 0, grid.shape[0]).astype(int)
            start, stop = ray.min(0), ray.max(0) + 1
            crossings = np.zeros((grid.shape[0] + 1, *(stop - start)), np.int8)
            np.add.at(crossings, (first, *(ray - start).T), np.sign(weights[:, 0]).astype(np.int8))
            winding = crossings[:-1].cumsum(0, dtype=np.int8)
            mask[:, start[0] : stop[0], start[1] : stop[1]] = winding != 0
        return Volume(mask, grid)
