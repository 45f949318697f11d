"""Voxels on a grid: a scan, a mask or a probability map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from glandfit.geometry import resampling
from glandfit.geometry.grid import Array, Grid

if TYPE_CHECKING:
    import SimpleITK as sitk


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """A 3D array and the grid that places it in the patient.

    Attributes:
        array: Indexed [slice, row, column] as in SimpleITK, the reverse of nibabel. A mask is bool.
        grid: Where its voxels lie, in LPS millimetres.

    Example:
        >>> cube = Volume(np.ones((10, 10, 10), bool), Grid.around((0, 0, 0), 10, 2))
        >>> round(cube.volume_ml, 3), cube.to_itk().GetSpacing()
        (8.0, (2.0, 2.0, 2.0))
    """

    array: Array
    grid: Grid

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise ValueError(f"An array of {self.array.shape} is not on a {self.grid.shape} grid.")

    def __repr__(self) -> str:
        return f"<Volume of {self.array.dtype}, {self.grid.describe()}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def to_itk(self) -> sitk.Image:
        """A copy as a SimpleITK image. A mask becomes 0/1 bytes."""
        import SimpleITK as sitk

        array = self.array.view(np.uint8) if self.array.dtype == bool else self.array
        image = sitk.GetImageFromArray(array)
        image.SetOrigin(self.grid.origin.tolist())
        image.SetSpacing(self.grid.spacing[::-1].tolist())
        image.SetDirection(self.grid.directions[:, ::-1].ravel().tolist())
        return image

    def with_array(self, array: Array) -> Volume:
        """Other values on the same grid."""
        return Volume(array, self.grid)

    def axial(self) -> Volume:
        """A view of the same voxels, ordered toward superior, posterior and left."""
        order, flips = self.grid.axial_order()
        return Volume(np.flip(self.array.transpose(order), flips), self.grid.axial())

    def resampled(
        self, grid: Grid, *, nearest: bool = False, fill: float | Literal["edge"] = 0.0
    ) -> Volume:
        """This volume on another grid, with `fill` outside its own field of view.

        Linear interpolation gives float32; `nearest` keeps the type. Between grids whose axes are
        parallel, in any order, it is many times faster and averages over voxels when it shrinks.
        """
        return Volume(resampling.resample(self.array, self.grid, grid, nearest, fill), grid)

    def sample(self, points: Array) -> Array:
        """Trilinear values at (..., 3) patient points; beyond the edge, the edge's value."""
        return resampling.trilinear(self.array, self.grid.to_indices(points))

    def bounds(self) -> tuple[Array, Array]:
        """The start and stop indices of the non-zero voxels. There must be some."""
        slices = np.asarray(self.array.any((1, 2)))
        plane = np.asarray(self.array[slices.argmax() : len(slices) - slices[::-1].argmax()].any(0))
        along = (slices, plane.any(1), plane.any(0))
        first, last = np.array([np.flatnonzero(used)[[0, -1]] for used in along]).T
        return first, last + 1

    def window(self, start: ArrayLike, stop: ArrayLike) -> Volume:
        """A copy of the voxels from `start` up to `stop`, with zeros beyond the edge."""
        return self.resampled(self.grid.window(start, stop), nearest=True)

    def cropped(self, margin_mm: ArrayLike = 0.0) -> Volume:
        """The box of the non-zero voxels and a margin, which may reach beyond the edge."""
        start, stop = self.bounds()
        margin = np.ceil(np.asarray(margin_mm) / self.grid.spacing - 1e-3).astype(int)
        return self.window(start - margin, stop + margin)

    @property
    def volume_ml(self) -> float:
        """The volume of a mask."""
        return int(np.count_nonzero(self.array)) * self.grid.voxel_ml

    @property
    def centroid(self) -> Array:
        """The centre of mass of a mask or a probability map, as a patient point."""
        plane = self.array.sum(0, dtype=float)
        along = (self.array.sum((1, 2), dtype=float), plane.sum(1), plane.sum(0))
        return self.grid.to_points([mass @ np.arange(len(mass)) / mass.sum() for mass in along])
