"""A first figure for a long organ such as the rectum, laid along its own centre line."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.figure import Figure
from glandfit.medial.lattice import Lattice
from glandfit.medial.solid import Solid
from glandfit.medial.vectors import cross, distances, dot, length, unit

_STATIONS = 48
_SMOOTHING = 0.8
"""Of the curve, in radii."""
_SHARPEST = 0.65
"""The most curvature, times the radius."""
_LANDMARKS = 400
_FLATTEST = 0.85
"""A section is taken as no thicker than this share of its width, so that it has a sheet."""


@dataclass(frozen=True, eq=False)
class Tube:
    """Elliptical sections, evenly spaced along a curve from one end of an organ to the other.

    Attributes:
        centres: (stations, 3)
        frames: (stations, 3, 3): rows along the curve, across it, and toward the top.
        widths: (stations, 2): the semi-axes across and toward the top, in millimetres.
    """

    centres: Array
    frames: Array
    widths: Array

    @classmethod
    def of(cls, solid: Solid, axes: Array) -> Tube:
        """The curve through the middles of a solid's sections.

        Args:
            solid: The organ.
            axes: (3, 3): rows roughly along the organ, across it and toward its top. They say
                which end is the first, and which side is the top.
        """
        points, weights = solid.points, solid.weights
        along = _way_along(solid, axes[0])
        radius = np.sqrt(weights.sum() / np.pi / np.ptp(along))
        first, last = np.quantile(along, (0.003, 0.997), weights=weights, method="inverted_cdf")
        offsets = along - np.linspace(first, last, _STATIONS)[:, None]
        # Were it smoothed over less than its own radius, the curve would wind in a wide part.
        areas = np.exp(-0.5 * (offsets / radius) ** 2) @ weights / (np.sqrt(2 * np.pi) * radius)
        reaches = _SMOOTHING * np.maximum(np.sqrt(areas / np.pi), 0.8 * radius)
        kernel = weights * np.exp(-0.5 * (offsets / reaches[:, None]) ** 2) + 1e-12
        kernel /= kernel.sum(1, keepdims=True)
        # Local lines, since local means would draw the curve's ends in.
        shift = (kernel * offsets).sum(1, keepdims=True)
        lever = kernel * (offsets - shift)
        slopes = lever @ points / (lever * offsets).sum(1, keepdims=True)
        centres = _eased(kernel @ points - shift * slopes, reaches / _SMOOTHING)
        tangents = unit(np.gradient(centres, axis=0))
        arcs = np.append(0, length(np.diff(centres, axis=0)).cumsum())
        nearest = (dot(centres, centres) - 2 * points @ centres.T).argmin(1)
        outward = points - centres[nearest]
        across = _transported(tangents, axes[1])
        frames = np.stack([tangents, across, cross(tangents, across)], 1)
        squares = dot(frames[nearest, 1:], outward[:, None]) ** 2
        near = kernel * np.exp(-2 * (offsets / reaches[:, None]) ** 2) + 1e-15
        widths = 2 * np.sqrt(near @ squares / near.sum(1, keepdims=True))
        even = np.linspace(0, arcs[-1], _STATIONS)
        return cls(centres, frames, np.maximum(widths, 0.2 * radius))._at(arcs, even)

    @property
    def length_mm(self) -> float:
        """Along the curve."""
        return float(length(np.diff(self.centres, axis=0)).sum())

    @property
    def slenderness(self) -> float:
        """Its length in diameters."""
        return self.length_mm / 2 / float(np.sqrt(self.widths.prod(1).mean()))

    def straightened(self) -> Tube:
        """The same sections on a straight line, which is how the middle one lies."""
        frame, half = self.frames[_STATIONS // 2], self.length_mm / 2
        line = np.linspace(-half, half, _STATIONS)[:, None] * frame[0]
        frames = np.broadcast_to(frame, self.frames.shape)
        return Tube(self.centres.mean(0) + line, frames, self.widths)

    def rounded(self, share: float) -> Tube:
        """The same curve with round sections, each a share of the largest that fits in its own."""
        radii = share * self.widths.min(1, keepdims=True)
        return replace(self, widths=radii.repeat(2, 1))

    def figure(self, lattice: Lattice) -> Figure:
        """A row of atoms in each of some evenly spaced sections. A sharp bend makes it illegal."""
        total = self.length_mm
        count, across = max(lattice.rows, lattice.columns), min(lattice.rows, lattice.columns)
        first, last = np.minimum(self.widths[[0, -1]].min(1), 1.2 * total / (count + 1))
        rows = self._at(np.linspace(0, total, _STATIONS), np.linspace(first, total - last, count))
        row, column = lattice.places[:, 0], lattice.centred_places[:, 1]
        if lattice.columns > lattice.rows:
            row, column = lattice.places[:, 1], -lattice.centred_places[:, 0]
        wide, thick = rows.widths[row].T
        angles = column * (across - 1) / (across + 1) * np.pi / 2
        sheet = (wide - np.minimum(thick, _FLATTEST * wide) ** 2 / wide) * np.sin(angles)
        ends = np.select([row == 0, row == count - 1], [-first, last], 0.0)
        top = np.column_stack([0.8 * ends, wide * np.sin(angles) - sheet, thick * np.cos(angles)])
        top[ends != 0, 1:] *= 0.8
        radii = length(top)
        side = wide - np.abs(sheet)
        crests = np.where(ends != 0, np.hypot(ends, 0.8 * side * column), side) / radii
        frames = rows.frames[row]
        directions = unit(np.einsum("sai,aij->saj", [top, top * (1, 1, -1)], frames))
        centres = rows.centres[row] + sheet[:, None] * frames[:, 1]
        return Figure(lattice, centres, radii, directions, crests[lattice.rim])

    def _at(self, arcs: Array, wanted: Array) -> Tube:
        mix = np.stack([np.interp(wanted, arcs, each) for each in np.eye(len(arcs))], 1)
        return Tube(mix @ self.centres, unit(np.tensordot(mix, self.frames, 1)), mix @ self.widths)


def _way_along(solid: Solid, toward: Array) -> Array:
    """How far along a solid each of its points lies, in millimetres, round whatever bends.

    The slowest way in which heat evens out in a solid runs from one of its ends to the other.
    """
    points, weights = solid.points, solid.weights
    every = slice(None, None, 2 * (len(points) // _LANDMARKS // 2) + 1)
    reach = np.cbrt(weights.sum() / len(points[every]))
    near = np.exp(-0.5 * (distances(points, points[every]) / reach) ** 2) * weights[every] + 1e-9
    links = near[every] * weights[every, None]
    scales = links.sum(1) ** -0.5
    slowest = scales * np.linalg.eigh(links * scales * scales[:, None])[1][:, -2]
    heat = near @ slowest / near.sum(1)
    heat *= np.sign((weights * heat) @ (points - solid.centre) @ toward) or 1
    # The heat levels off at the ends, so it only orders the sections. Their middles give lengths.
    parts = np.array_split(np.argsort(heat), 8)
    middles = np.array([weights[each] @ points[each] / weights[each].sum() for each in parts])
    arcs = np.append(0, length(np.diff(middles, axis=0)).cumsum())
    tangents, along = unit(np.gradient(middles, axis=0)), np.empty(len(points))
    for index, each in enumerate(parts):
        along[each] = arcs[index] + (points[each] - middles[index]) @ tangents[index]
    return along


def _eased(curve: Array, radii: Array) -> Array:
    """A curve, smoothed wherever it bends so sharply that sections of these radii would meet."""
    curve = curve.copy()
    for _ in range(300):
        steps = np.diff(curve, axis=0)
        sharpness = length(np.diff(unit(steps), axis=0)) / length(steps)[1:] * radii[1:-1]
        if sharpness.max() < _SHARPEST:
            break
        sharp = np.convolve(sharpness > 0.9 * _SHARPEST, np.ones(7), "same") > 0
        curve[1:-1] += 0.4 * sharp[:, None] * np.diff(steps, axis=0)
    return curve


def _transported(tangents: Array, across: Array) -> Array:
    """Unit vectors at right angles to a curve that don't twist about it, nearest to `across`."""
    found = [unit(cross(cross(tangents[0], across), tangents[0]))]
    for tangent in tangents[1:]:
        found.append(unit(found[-1] - (found[-1] @ tangent) * tangent))
    first = np.stack(found)
    second = cross(tangents, first)
    return unit(first * (first @ across).sum() + second * (second @ across).sum())
