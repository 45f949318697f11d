"""Grey-level profiles along an m-rep's spokes, and what the trees may ask of a place on one.

Nothing here depends on the scan's units, or tells left from right.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.resampling import trilinear
from glandfit.medial import Figure
from glandfit.medial.boundary import basis_of

PLACES = np.arange(-6, 7)
"""Where the boundary is looked for on each spoke, in steps outward from the spoke's end."""
_CONTEXT = 5
"""How many steps further a profile is read, so that every place has surroundings."""
_STEP_MM, _USUAL_RADIUS_MM = 1.5, 21.0
_PIXEL_MM, _THINNEST_MM, _MARGIN_MM = 1.0, 2.0, 32.0
_SHADING_MM = 12.0


@dataclass(frozen=True, eq=False)
class Spokes:
    """The outer ends of a figure's spokes, interpolated to the nodes of its boundary.

    Attributes:
        ends: (n, 3) patient points.
        directions: (n, 3) unit vectors. A spoke meets the boundary at a right angle.
        areas: (n,): each one's share of the boundary.
    """

    ends: Array
    directions: Array
    areas: Array

    @classmethod
    def of(cls, figure: Figure) -> Spokes:
        """Those of a figure."""
        basis = basis_of(figure.lattice)
        ends = basis.nodes(figure)
        return cls(ends, *basis.normals(ends))

    @cached_property
    def centre(self) -> Array:
        """The middle of the boundary."""
        return np.asarray(self.areas @ self.ends)

    @cached_property
    def radius(self) -> float:
        """The boundary's mean distance from its middle, in millimetres."""
        return float(self.areas @ np.linalg.norm(self.ends - self.centre, axis=1))

    @property
    def step_mm(self) -> float:
        """The distance between places. Errors grow with a gland, but more slowly than its size."""
        return float(_STEP_MM * np.sqrt(self.radius / _USUAL_RADIUS_MM))

    def points(self, steps: Array) -> Array:
        """(len(steps), n, 3): the points so many steps outward along each spoke."""
        return self.ends + (self.step_mm * steps)[:, None, None] * self.directions

    def averaging(self, reach: float) -> Array:
        """(n, n): weights that average over the boundary, within a deviation of `reach` radii."""
        places = ((self.ends - self.centre) / (reach * self.radius)).astype(np.float32)
        halves = np.square(places).sum(1) / 2
        exponent = np.maximum(places @ places.T - halves - halves[:, None], -30)
        weights = np.exp(exponent) * self.areas.astype(np.float32)
        return np.asarray(weights / weights.sum(1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Channels:
    """Filtered copies of the part of a scan around a gland, in units of the gland's own spread.

    Attributes:
        planes: By name, those that are read along the spokes.
        regional: Smoother ones, which are read beside the spokes.
        grid: The scan's slices, with pixels of a millimetre.
    """

    planes: dict[str, Array]
    regional: tuple[Array, ...]
    grid: Grid

    @classmethod
    def of(cls, scan: Volume, spokes: Spokes) -> Channels:
        """The channels around a boundary, which need only be about right."""
        axial = scan.grid.axial()
        thickness = axial.spacing[0] * np.ceil(_THINNEST_MM / axial.spacing[0] - 0.01)
        spacing = np.array([thickness, _PIXEL_MM, _PIXEL_MM])
        box = Grid.covering(spokes.ends, spacing, (18, _MARGIN_MM, _MARGIN_MM), axial.directions)
        level = axial.to_indices(box.origin)[0]
        grid = Grid(box.shape, box.origin + axial.steps[:, 0] * (round(level) - level), box.steps)
        image = scan.resampled(grid, fill="edge").array
        low, high = np.percentile(image[:, ::2, ::2], [0.5, 99.5]).astype(np.float32)
        image = ((image - low) / (high - low or np.float32(1))).clip(0, 2)
        inner = spokes.centre + np.multiply.outer([0.4, 0.6, 0.8], spokes.ends - spokes.centre)
        core = grid.to_indices(inner)

        def standardised(array: Array) -> Array:
            below, middle, above = np.percentile(trilinear(array, core), [16, 50, 84]).tolist()
            return (array - middle) / ((above - below) / 2 + 0.02)

        around = _blurred(image, _SHADING_MM) + 0.02
        contrast = _blurred((image - around) / (image + around), 0.7)
        fine = standardised(contrast)
        smooth = _blurred(fine, 1.8)
        down, along = np.gradient(fine, axis=(1, 2))
        energy = _blurred(down * down + along * along, 1.6) + 0.01
        planes = {
            "fine": fine,
            "smooth": smooth,
            "level": standardised(np.log(_blurred(image, 1.5) + 0.03)),
            "ridge": fine - smooth,
            "rough": np.log(energy),
            "rise": _blurred(np.abs(np.gradient(fine, axis=0)), 2.0),
            "straight": _blurred(along * along - down * down, 1.6) / energy,
            "diagonal": _blurred(2 * down * along, 1.6) / energy,
        }
        regional = (_blurred(planes[name], 2.5) for name in ("level", "rough", "straight"))
        return cls(planes, tuple(regional), grid)


def features(channels: Channels, spokes: Spokes, picked: Array | slice = slice(None)) -> Array:
    """(features, len(PLACES), spokes): a description of each place on the `picked` spokes."""
    steps = np.arange(PLACES[0] - _CONTEXT, PLACES[-1] + _CONTEXT + 1)
    grid = channels.grid
    at = grid.to_indices(spokes.points(steps))
    read = {name: trilinear(plane, at) for name, plane in channels.planes.items()}
    up, back, left = (spokes.directions @ grid.directions).T.astype(np.float32)
    straight, diagonal = read.pop("straight"), read.pop("diagonal")
    read["round"] = straight * (left * left - back * back) + diagonal * 2 * left * back
    read["edge"] = np.gradient(read["fine"], axis=0)
    read["strength"] = np.abs(read["edge"])

    own = np.stack(list(read.values()))
    # The same profiles averaged over the neighbouring spokes show edges too faint for one.
    near, wide = (own @ spokes.averaging(reach)[picked].T for reach in (0.16, 0.4))
    found = []
    for profiles, shifts in ((own[..., picked], (-2, 2)), (near, (-3, -1, 1, 3)), (wide, (-2, 2))):
        moved = [profiles[:, first : first + len(PLACES)] for first in range(2 * _CONTEXT + 1)]
        here = moved[_CONTEXT]
        found += [here, *(moved[_CONTEXT + shift] - here for shift in shifts)]
        inner, outer = np.array(moved[:_CONTEXT]), np.array(moved[_CONTEXT + 1 :])
        found += [inner.mean(0), outer.mean(0) - inner.mean(0)]
        if profiles is near:
            found += [outer.min(0) - inner.min(0), outer.max(0) - inner.max(0)]

    found += _surroundings(channels, at[_CONTEXT:-_CONTEXT, picked], spokes.step_mm)

    offsets = (spokes.ends - spokes.centre) @ grid.directions
    height, depth, side = ((offsets - offsets.min(0)) / np.ptp(offsets, axis=0) - 0.5).T
    lengths = np.ptp(offsets, axis=0) / spokes.radius
    place = [up, back, np.abs(left), height, depth, np.abs(side)]
    place += [np.linalg.norm(offsets, axis=1) / spokes.radius, up * lengths[0], back * lengths[1]]
    known = [*(each[picked] for each in place), PLACES[:, None], np.array(spokes.radius)]
    # Each tree tries a few features at random, and these must be among them often.
    where = np.array([np.broadcast_to(each, found[0].shape[1:]) for each in known] * 3, np.float32)
    return np.concatenate([*found, where])


def _surroundings(channels: Channels, at: Array, step_mm: float) -> list[Array]:
    """The image around places within their own slices, which tells the apex and the base apart.

    A spoke there runs across the slices, where a scan has little detail.
    """
    shape = np.array(channels.grid.shape)
    stacked = np.stack([each.ravel() for each in channels.regional])

    def read(up: float, back: float, left: float) -> Array:
        move = np.array([up, back, left]) * step_mm / channels.grid.spacing
        index = np.rint(at + move).astype(np.intp).clip(0, shape - 1)
        return stacked.take(index @ np.array([shape[1] * shape[2], shape[2], 1]), 1)

    here = read(0, 0, 0)
    found = [read(0, back, 0) - here for back in (-10, -5, 5, 10)]
    for back, left in ((0, 5), (0, 10), (0, 15), (-7, 7), (7, 7)):
        found.append((read(0, back, left) + read(0, back, -left)) / 2 - here)
    return found


def _blurred(slices: Array, deviation_mm: float) -> Array:
    return np.stack([cv2.GaussianBlur(each, (0, 0), deviation_mm / _PIXEL_MM) for each in slices])
