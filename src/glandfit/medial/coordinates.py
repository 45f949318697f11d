"""Object coordinates: places in and near a figure, named by its own spokes.

A coordinate is (u, v, t, τ). `u` and `v` run along the lattice, from 0 to the last row and column.
`t` is 1 for a top spoke and -1 for a bottom one; on the lattice's edge it runs between the two,
through the crest at 0. `τ` is 0 on the medial sheet, 1 on the boundary and more outside it.
"""

from __future__ import annotations

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.vectors import dot, length

_BATCH = 2048
_STARTS = 60
"""Only points beside the edge of the sheet, where all crest spokes meet, need more than a few."""
_EXACT_MM = 1e-6


def to_points(figure: Figure, coordinates: Array) -> Array:
    """Where object coordinates lie in the patient.

    Args:
        figure: A legal figure.
        coordinates: (..., 4): u, v, t and τ.

    Returns:
        (..., 3) points in LPS millimetres.

    Example:
        >>> from glandfit import medial
        >>> figure = medial.generic()
        >>> np.allclose(medial.to_points(figure, np.array([0, 0, 1, 0])), figure.centres[0])
        True
    """
    flat = np.reshape(coordinates, (-1, 4))
    points, known = np.full((len(flat), 3), np.nan), np.isfinite(flat).all(1)
    points[known] = _Spokes(figure).at(flat[known])[0]
    return points.reshape(*np.shape(coordinates)[:-1], 3)


def to_coordinates(figure: Figure, points: Array) -> Array:
    """Name points in the patient by the spokes that pass through them.

    Inside a legal figure the answer is unique. Outside a hollow of the boundary, the prolonged
    spokes meet in the end, and a point beyond that gets the coordinates of one of them.

    Args:
        figure: A legal figure.
        points: (..., 3), in LPS millimetres.

    Returns:
        (..., 4): u, v, t and τ, or NaN where no spoke is found.

    Example:
        >>> from glandfit import medial
        >>> figure = medial.generic()
        >>> medial.to_coordinates(figure, figure.ends[6]).round(3)
        array([1., 2., 1., 1.])
    """
    spokes, flat = _Spokes(figure), np.reshape(points, (-1, 3)).astype(float)
    batches = np.split(flat, range(_BATCH, len(flat), _BATCH))
    found = np.concatenate([spokes.through(batch) for batch in batches])
    return found.reshape(*np.shape(points)[:-1], 4)


class _Spokes:
    """The spoke field, bilinear in each cell of the boundary."""

    def __init__(self, figure: Figure) -> None:
        basis = basis_of(figure.lattice)
        self.mesh = basis.fine
        self.starts, ends = basis.spoke_field(figure)
        self.spokes = ends - self.starts
        self.low = np.array([0.0, 0.0, -1.0])
        self.high = np.array([figure.lattice.rows - 1, figure.lattice.columns - 1, 1.0])

    def at(self, coordinates: Array) -> tuple[Array, Array]:
        """The points, and their (n, 3, 3) derivatives by two box coordinates and τ."""
        place, depth = self._onto_box(coordinates[:, :3]), coordinates[:, 3:]
        index = (place - self.low) * self.mesh.cuts
        free, rows = self._free_axes(place), np.arange(len(place))[:, None]
        cell = np.rint(index).astype(int)
        last = np.array(self.mesh.numbers.shape)[free] - 2
        cell[rows, free] = np.clip(index[rows, free].astype(int), 0, last)
        a, b = (index - cell)[rows, free].T[..., None]
        first, second = np.eye(3, dtype=int)[free.T]
        corners = np.stack(
            [self.mesh.at(cell + step) for step in (0, first, second, first + second)]
        )
        spokes = self.spokes[corners]
        p00, p10, p01, p11 = self.starts[corners] + depth * spokes
        weights = np.stack([(1 - a) * (1 - b), a * (1 - b), (1 - a) * b, a * b])
        by_a = ((1 - b) * (p10 - p00) + b * (p11 - p01)) * self.mesh.cuts
        by_b = ((1 - a) * (p01 - p00) + a * (p11 - p10)) * self.mesh.cuts
        points = (weights * np.stack([p00, p10, p01, p11])).sum(0)
        return points, np.stack([by_a, by_b, (weights * spokes).sum(0)], -1)

    def through(self, points: Array) -> Array:
        """Newton's method from the spoke that passes nearest, then from the next nearest."""
        seeds = np.flatnonzero((self.mesh.nodes % 2 == 0).all(1))
        middle = self.starts.mean(0)
        starts, spokes, near = self.starts[seeds] - middle, self.spokes[seeds], points - middle
        squares = dot(spokes, spokes)
        depths = np.maximum(near @ spokes.T - dot(starts, spokes), 0) / squares
        misses = dot(starts, starts) - 2 * near @ starts.T - depths**2 * squares
        found = np.full((len(points), 4), np.nan)
        left = np.flatnonzero(np.isfinite(points).all(1))
        for _ in range(_STARTS):
            if not len(left):
                break
            best = misses[left].argmin(1)
            misses[left, best] = np.inf
            first = np.column_stack([self.mesh.coordinates[seeds[best]], depths[left, best]])
            found[left] = self._solve(points[left], first)
            left = left[np.isnan(found[left, 0])]
        return found

    def _solve(self, points: Array, coordinates: Array) -> Array:
        found, left = np.full_like(coordinates, np.nan), np.arange(len(points))
        for _ in range(30):
            at, slopes = self.at(coordinates)
            errors = points[left] - at
            done = length(errors) < _EXACT_MM
            found[left[done]] = coordinates[done]
            left, coordinates, slopes, errors = (
                x[~done] for x in (left, coordinates, slopes, errors)
            )
            if not len(left):
                break
            across = slopes.transpose(0, 2, 1)
            normal = across @ slopes + 1e-9 * np.eye(3)
            step = np.linalg.solve(normal, across @ errors[..., None])[..., 0]
            step /= np.maximum(1, 3 * np.abs(step).max(1, keepdims=True))
            place = coordinates[:, :3]
            place[np.arange(len(left))[:, None], self._free_axes(place)] += step[:, :2]
            depth = np.maximum(coordinates[:, 3] + step[:, 2], coordinates[:, 3] / 10)
            coordinates = np.column_stack([self._onto_box(place), depth])
        return found

    def _onto_box(self, place: Array) -> Array:
        """Along the ray from the box's middle, so that a step over an edge goes around it."""
        middle, half = (self.high + self.low) / 2, (self.high - self.low) / 2
        reach = np.abs((place - middle) / half).max(1, keepdims=True)
        return middle + (place - middle) / reach

    def _free_axes(self, place: Array) -> Array:
        """(n, 2): the two axes of the box that lie in each place's face."""
        fixed = np.abs((2 * place - self.high - self.low) / (self.high - self.low)).argmax(1)
        return (fixed[:, None] + (1, 2)) % 3
