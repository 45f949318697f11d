"""Where voxels lie in the patient, apart from what they hold."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

PATIENT_AXES = np.eye(3)[:, ::-1]
"""Columns superior, posterior, left: the directions of an untilted axial array's three axes."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular lattice of voxel centres.

    Indices, `shape` and `spacing` are always in the order of the array's axes (slice, row,
    column). Points are always (x, y, z) in LPS millimetres: `point = origin + steps @ index`.

    Example:
        >>> grid = glandfit.Grid.around((0, 0, 0), (3, 5, 5), (3.0, 0.5, 0.5))
        >>> grid.to_points((2, 2, 2)).tolist(), grid.voxel_ml
        ([0.0, 0.0, 3.0], 0.00075...)
    """

    shape: tuple[int, int, int]
    origin: Array
    """The centre of voxel (0, 0, 0)."""
    steps: Array
    """(3, 3): column `i` is the move in the patient for one step along array axis `i`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        object.__setattr__(self, "origin", np.array(self.origin, float))
        object.__setattr__(self, "steps", np.array(self.steps, float))
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise ValueError(f"A grid needs three positive sizes, not {self.shape}.")
        finite = np.isfinite(self.origin).all() and np.isfinite(self.steps).all()
        if not finite or np.linalg.det(self.steps) == 0:
            raise ValueError("A grid needs a finite origin and three independent axes.")

    @classmethod
    def around(
        cls,
        centre: ArrayLike,
        shape: ArrayLike,
        spacing: ArrayLike,
        directions: Array = PATIENT_AXES,
    ) -> Grid:
        """The grid of this shape and spacing whose middle is the point `centre`."""
        sizes = np.broadcast_to(shape, 3)
        steps = directions * np.asarray(spacing, float)
        return cls(tuple(sizes), np.asarray(centre) - steps @ ((sizes - 1) / 2), steps)

    @classmethod
    def covering(
        cls,
        points: Array,
        spacing: ArrayLike,
        margin_mm: ArrayLike = 0.0,
        directions: Array = PATIENT_AXES,
    ) -> Grid:
        """The smallest grid along `directions` that holds the (n, 3) points and a margin."""
        along = points @ np.linalg.inv(directions).T
        low, high = along.min(0) - np.asarray(margin_mm), along.max(0) + np.asarray(margin_mm)
        shape = np.ceil((high - low) / np.asarray(spacing) - 1e-3).astype(int) + 1
        return cls.around(directions @ ((low + high) / 2), shape, spacing, directions)

    @property
    def spacing(self) -> Array:
        """The millimetres between voxels along each array axis."""
        return np.linalg.norm(self.steps, axis=0)

    @property
    def directions(self) -> Array:
        """(3, 3): column `i` is the unit vector along array axis `i`."""
        return self.steps / self.spacing

    @property
    def extent_mm(self) -> Array:
        """The field of view along each array axis, from outer face to outer face."""
        return self.spacing * self.shape

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return abs(float(np.linalg.det(self.steps))) / 1000

    @property
    def centre(self) -> Array:
        """The point in the middle of the grid."""
        return self.to_points((np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> Array:
        """(8, 3): the centres of the corner voxels."""
        return self.to_points(list(itertools.product(*((0, size - 1) for size in self.shape))))

    def describe(self) -> str:
        """Such as "384 x 384 x 19 at 0.5 x 0.5 x 3 mm", with the columns first."""
        spacing = " x ".join(f"{each:.3g}" for each in self.spacing[::-1])
        return f"{' x '.join(map(str, self.shape[::-1]))} at {spacing} mm"

    def to_points(self, indices: ArrayLike) -> Array:
        """(..., 3) continuous indices to patient points."""
        return np.asarray(indices) @ self.steps.T + self.origin

    def to_indices(self, points: ArrayLike) -> Array:
        """(..., 3) patient points to continuous indices."""
        return (np.asarray(points) - self.origin) @ np.linalg.inv(self.steps).T

    def points(self) -> Array:
        """(*shape, 3): every voxel's centre."""
        return self.to_points(np.moveaxis(np.indices(self.shape), 0, -1))

    def contains(self, points: ArrayLike) -> Array:
        """Whether each point lies in some voxel."""
        indices = self.to_indices(points)
        return ((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5)).all(-1)

    def meets(self, other: Grid) -> bool:
        """Whether the box of another grid, along this one's axes, reaches any of its voxels."""
        reach = self.to_indices(other.corners)
        return bool(
            (reach.min(0) < np.subtract(self.shape, 0.5)).all() and (reach.max(0) > -0.5).all()
        )

    def window(self, start: ArrayLike, stop: ArrayLike) -> Grid:
        """The voxels from index `start` up to `stop`, which may reach beyond this grid."""
        return Grid(tuple(np.subtract(stop, start)), self.to_points(start), self.steps)

    def matches(self, other: Grid, tolerance_mm: float = 0.01) -> bool:
        """Whether both have the same voxels in the same order."""
        return self.shape == other.shape and bool(
            np.abs(self.corners - other.corners).max() <= tolerance_mm
        )

    def shares_voxels_with(self, other: Grid) -> bool:
        """Whether both are boxes cut from one lattice, in any order of axes."""
        steps = np.linalg.solve(other.steps, self.steps)
        corners = other.to_indices(self.corners)
        is_unit = np.allclose(np.abs(steps.round()).sum(0), 1) and np.allclose(
            steps, steps.round(), atol=1e-3
        )
        return is_unit and bool(np.abs(corners - corners.round()).max() < 0.02)

    def axial_order(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The transposition, and then the axes to flip, that come nearest to `PATIENT_AXES`."""
        cosines = PATIENT_AXES.T @ self.directions
        order = max(
            itertools.permutations(range(3)),
            key=lambda order: float(np.abs(cosines[range(3), order]).sum()),
        )
        return order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0)

    def axial(self) -> Grid:
        """The same voxels, ordered toward superior, posterior and left. A tilt stays."""
        order, flips = self.axial_order()
        shape, steps = np.array(self.shape)[list(order)], self.steps[:, order]
        flipped = np.isin(range(3), flips)
        origin = self.origin + steps @ (flipped * (shape - 1))
        return Grid(tuple(shape), origin, steps * np.where(flipped, -1, 1))
