"""Points, lines and triangles with values on them, as both of VTK's formats hold them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from glandfit.geometry import Array

VERTICES, LINES, POLYGONS, STRIPS = range(4)
"""The kinds of cell, in the order in which polydata stores them."""


class UnsupportedError(ValueError):
    """A sound file that holds something other than polydata. The text completes "FILE ..."."""


@dataclass(frozen=True, eq=False, repr=False)
class Polydata:
    """A mesh, lines or loose points.

    Attributes:
        points: (n, 3) in LPS millimetres.
        faces: (m, 3) indices into `points`.
        lines: For each line, the indices of its points in order.
        point_data: By name, one number or one row of numbers for each point.
        face_data: By name, one number or one row of numbers for each face. Read, but not written.

    Example:
        >>> Polydata(np.eye(3), np.array([[0, 1, 2]]))
        <Polydata: 3 points, 1 faces, 0 lines>
    """

    points: Array
    faces: Array = field(default_factory=lambda: np.empty((0, 3), int))
    lines: Sequence[Array] = ()
    point_data: Mapping[str, Array] = field(default_factory=dict)
    face_data: Mapping[str, Array] = field(default_factory=dict)

    def __repr__(self) -> str:
        counts = f"{len(self.points)} points, {len(self.faces)} faces, {len(self.lines)} lines"
        return f"<Polydata: {counts}>"

    @classmethod
    def joined(cls, parts: Sequence[Polydata]) -> Polydata:
        """Several as one, with the values that all of them have."""
        starts = np.cumsum([0, *(len(part.points) for part in parts[:-1])])
        placed = list(zip(parts, starts, strict=True))
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.faces + start for part, start in placed]),
            [line + start for part, start in placed for line in part.lines],
            _shared([part.point_data for part in parts]),
            _shared([part.face_data for part in parts]),
        )

    @classmethod
    def of_cells(
        cls,
        points: Array,
        cells: Sequence[tuple[Array | int, Array, Array]],
        point_data: Mapping[str, Array],
        cell_data: Mapping[str, Array],
    ) -> Polydata:
        """From blocks of cells, each (kinds, ends, indices), with polygons and strips cut up.

        Raises:
            ValueError: The counts disagree, or an index is of no point.
        """
        none = np.empty(0, int)
        kinds = np.concatenate([none, *(np.broadcast_to(k, len(ends)) for k, ends, _ in cells)])
        sizes = np.concatenate([none, *(np.diff(e.astype(int), prepend=0) for _, e, _ in cells)])
        indices = np.concatenate([none, *(each.astype(int) for _, _, each in cells)])
        if (sizes < 0).any() or sizes.sum() != len(indices):
            raise ValueError("The cells' sizes do not add up.")
        if ((indices < 0) | (indices >= len(points))).any() or not np.isfinite(points).all():
            raise ValueError("A cell's point is missing.")
        starts = sizes.cumsum() - sizes
        counts = np.where(kinds >= POLYGONS, np.maximum(sizes - 2, 0), 0)
        cell = np.repeat(np.arange(len(sizes)), counts)
        nth = np.arange(len(cell)) - np.repeat(counts.cumsum() - counts, counts)
        fan = np.stack([0 * nth, nth + 1, nth + 2], 1)
        # Every second triangle of a strip runs the other way round.
        strip = np.stack([nth + nth % 2, nth + 1 - nth % 2, nth + 2], 1)
        faces = indices[starts[cell, None] + np.where(kinds[cell, None] == STRIPS, strip, fan)]
        sound = (faces != np.roll(faces, 1, 1)).all(1)
        return cls(
            points.astype(float).reshape(len(points), 3),
            faces[sound],
            [indices[starts[at] : starts[at] + sizes[at]] for at in np.flatnonzero(kinds == LINES)],
            {name: each for name, each in point_data.items() if len(each) == len(points)},
            {
                name: each[cell[sound]]
                for name, each in cell_data.items()
                if len(each) == len(sizes)
            },
        )

    def cells(self) -> dict[int, tuple[Array, Array]]:
        """By kind, the cells to write as (ends, indices). Viewers draw only points in a cell."""
        lines = np.concatenate([np.empty(0, int), *self.lines])
        loose = np.setdiff1d(np.arange(len(self.points)), np.append(self.faces, lines))
        blocks = {
            VERTICES: (np.arange(1, len(loose) + 1), loose),
            LINES: (np.cumsum([len(line) for line in self.lines], dtype=int), lines),
            POLYGONS: (3 * np.arange(1, len(self.faces) + 1), self.faces.ravel()),
        }
        return {kind: block for kind, block in blocks.items() if len(block[0])}


def in_rows(values: Array, components: int) -> Array:
    """A flat array as one row for each tuple, in this machine's byte order."""
    values = values.astype(values.dtype.newbyteorder("="))
    return values if components == 1 else values.reshape(-1, components)


def _shared(tables: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    names = [name for name in tables[0] if all(name in table for table in tables)]
    return {name: np.concatenate([table[name] for table in tables]) for name in names}
