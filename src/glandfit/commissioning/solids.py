"""Solids and motions in closed form. They are the truth that every check is held against."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from glandfit.geometry import Array, Grid

_RAYS = 120
"""A regular polygon of so many sides has 99.95% of its circle's area."""


@dataclass(frozen=True)
class Motion:
    """A map of (..., 3) points, and its inverse."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]

    def then(self, other: Motion) -> Motion:
        """This motion, followed by another."""
        return Motion(
            lambda points: other.forward(self.forward(points)),
            lambda points: self.backward(other.backward(points)),
        )


def rotation(degrees: ArrayLike) -> Array:
    """The matrix of right-handed turns about x, then y, then z."""
    matrix = np.eye(3)
    for axis, angle in enumerate(np.radians(degrees)):
        turn, (first, second) = np.eye(3), ((axis + 1) % 3, (axis + 2) % 3)
        turn[first, first] = turn[second, second] = np.cos(angle)
        turn[second, first], turn[first, second] = np.sin(angle), -np.sin(angle)
        matrix = turn @ matrix
    return matrix


def rigid(shift_mm: ArrayLike, degrees: ArrayLike = (0, 0, 0)) -> Motion:
    """A turn about the origin, and then a shift."""
    matrix, shift = rotation(degrees), np.asarray(shift_mm, float)
    return Motion(
        lambda points: points @ matrix.T + shift, lambda points: (points - shift) @ matrix
    )


def probe_pressure(push_mm: float, front_mm: float, back_mm: float, spread: float) -> Motion:
    """A push forward that is `push_mm` at the back wall's midline and nothing at the front.

    It falls off sideways as a Gaussian of 15 mm, and everything widens by the factor `spread`.
    """

    def squeeze(x: Array) -> Array:
        return 1 - push_mm / (back_mm - front_mm) * np.exp(-0.5 * (x / 15) ** 2)

    def forward(points: Array) -> Array:
        x, y, z = np.moveaxis(points, -1, 0)
        return np.stack([x * spread, front_mm + (y - front_mm) * squeeze(x), z], -1)

    def backward(points: Array) -> Array:
        x, y, z = np.moveaxis(points, -1, 0)
        return np.stack([x / spread, front_mm + (y - front_mm) / squeeze(x / spread), z], -1)

    return Motion(forward, backward)


def pear(taper_per_mm: float, bend_per_mm: float) -> Motion:
    """Widen and deepen toward the base, and curl the sides backward, as a prostate is shaped.

    The section grows linearly with z, so a solid that is symmetric about z = 0 keeps its volume.
    """

    def scale(z: Array) -> Array:
        return np.sqrt((1 + taper_per_mm * z).clip(0.01))

    def forward(points: Array) -> Array:
        x, y, z = np.moveaxis(points, -1, 0)
        return np.stack([x * scale(z), y * scale(z) + bend_per_mm * (x * scale(z)) ** 2, z], -1)

    def backward(points: Array) -> Array:
        x, y, z = np.moveaxis(points, -1, 0)
        return np.stack([x / scale(z), (y - bend_per_mm * x**2) / scale(z), z], -1)

    return Motion(forward, backward)


@dataclass(frozen=True)
class Solid:
    """An ellipsoid with its axes along x, y and z, which a motion may have moved or bent."""

    centre: tuple[float, float, float]
    radii: tuple[float, float, float]
    motion: Motion | None = None

    @property
    def volume_ml(self) -> float:
        """The ellipsoid's volume, before any motion."""
        return ball_ml(float(np.prod(self.radii) ** (1 / 3)))

    def moved(self, motion: Motion) -> Solid:
        """The solid after a further motion."""
        return replace(self, motion=self.motion.then(motion) if self.motion else motion)

    def level(self, points: Array) -> Array:
        """Below 1 inside the solid, and above 1 outside."""
        before = self.motion.backward(points) if self.motion else points
        return np.linalg.norm((before - self.centre) / self.radii, axis=-1)

    def contours(self, grid: Grid, levels: Array) -> list[Array]:
        """Its exact outline on each slice, by bisection along rays. `levels` are of the voxels."""
        angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
        rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ grid.directions[:, 1:].T
        rings = []
        for index in np.flatnonzero(levels.min((1, 2)) < 1):
            middle = grid.to_points([index, *np.argwhere(levels[index] < 1).mean(0)])
            inside, step = np.zeros((_RAYS, 1)), 64.0
            while (step := step / 2) > 1e-4:
                inside += step * (self.level(middle + (inside + step) * rays) < 1)[:, None]
            rings.append(middle + inside * rays)
        return rings


def ball_ml(radius_mm: float) -> float:
    """The volume of a sphere."""
    return 4 / 3 * np.pi * radius_mm**3 / 1000
