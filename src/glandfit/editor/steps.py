"""From what the page sends to the steps that a journal keeps, and from those to a mask.

Every step has `do`, its kind. Those that shape a structure name it by its key, in `structure`, and
say which slice they were made on, in `axis` and `index` of the axial grid.

| `do` | Holds |
| --- | --- |
| `points` | `points` on the boundary, and in `drops` the handles of those that they replace |
| `slice` | `runs` of pixels that are outside and inside in turn |
| `end` | `side`, which is `apex` or `base` |
| `erase` | `drops` |
| `new`, `rename`, `remove` | `name` |
| `landmark` | A point in `us` and one in `mr` |

A point's handle is its step's place in the journal and its own in the step, such as `4.0`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glandfit.correction import BoundaryPoint, DrawnSlice, Edit, End
from glandfit.correction.edits import standing
from glandfit.editor.journal import Step
from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Volume

_LINE_STEP_MM = 4.0
_RIVAL_ALONG_MM, _RIVAL_OUTWARD_MM = 2.5, 15.0
"""Two points on a slice that lie within these of each other cannot both be on the boundary."""


class MalformedError(InputError):
    """The page sent what it never should."""

    def __init__(self) -> None:
        super().__init__("That step was not understood. Reload the page.")


def numbers(value: object, shape: tuple[int, ...]) -> Array:
    """Finite numbers from the page, in this shape."""
    try:
        found = np.array(value, float).reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise MalformedError from error
    if not (np.abs(found) < 1e6).all():
        raise MalformedError
    return found


def one_of(value: object, allowed: Sequence[Any]) -> Any:
    """A value from the page, which must be among these."""
    if isinstance(value, bool | float) or value not in allowed:
        raise MalformedError
    return value


def point_on(value: object, grid: Grid) -> list[float]:
    """A point from the page, which must lie in the scan."""
    if not grid.contains(point := numbers(value, (3,))):
        raise InputError("That is outside the scan.")
    return point.round(3).tolist()


@dataclass(frozen=True, eq=False)
class Shaping:
    """The steps that shape one structure.

    Attributes:
        grid: The axial grid that they were made on.
        steps: Each by its place in the journal.
    """

    grid: Grid
    steps: Mapping[int, Step]

    @classmethod
    def of(cls, structure: str, steps: Sequence[Step], grid: Grid) -> Shaping:
        """Those of one structure, from among all."""
        kinds = ("points", "slice", "end", "erase")
        own = {
            n: s for n, s in enumerate(steps) if s["do"] in kinds and s["structure"] == structure
        }
        return cls(grid, own)

    @cached_property
    def edits(self) -> dict[str, Edit]:
        """What they ask of the mask, in order and by handle."""
        dropped = {handle for step in self.steps.values() for handle in step.get("drops", ())}
        every = {
            f"{place}.{n}": edit
            for place, step in self.steps.items()
            for n, edit in enumerate(self._edits_of(step))
        }
        return {handle: edit for handle, edit in every.items() if handle not in dropped}

    @cached_property
    def in_force(self) -> dict[str, Edit]:
        """Those of `edits` that no later one overrules."""
        kept = set(standing(list(self.edits.values()), self.grid))
        return {handle: edit for handle, edit in self.edits.items() if edit in kept}

    @property
    def points(self) -> dict[str, Array]:
        """The boundary points in force, by handle."""
        found = self.in_force.items()
        return {h: np.asarray(each.point) for h, each in found if isinstance(each, BoundaryPoint)}

    def marks(self) -> dict[str, object]:
        """What the page shows of them: the points that can be moved, and the drawn slices."""
        slices = [each for each in self.in_force.values() if isinstance(each, DrawnSlice)]
        return {
            "handles": [{"step": h, "point": point.tolist()} for h, point in self.points.items()],
            "drawn": [(each.axis, each.index) for each in slices],
        }

    def next_step(self, asked: Mapping[str, Any], mask: Volume | None, middle: Array) -> Step:
        """The step that the page asks for, made to stand on its own.

        Args:
            asked: As the page sent it.
            mask: The structure as it now is, on `grid`, or None if it has only points.
            middle: A point well inside the structure.

        Raises:
            InputError: It is off the scan, or encloses nothing.
        """
        kind = one_of(asked.get("do"), ("point", "line", "erase", *("slice", "end") * bool(mask)))
        step: Step = {"do": kind, "structure": asked["structure"]}
        if kind == "erase":
            return step | {"drops": [one_of(asked.get("step"), list(self.points))]}
        axis = one_of(asked.get("axis", 0), range(3))
        if kind in ("point", "line"):
            return step | self._points(asked, axis, middle)
        assert mask is not None
        index = one_of(asked.get("index"), range(self.grid.shape[axis]))
        step |= {"axis": axis, "index": index}
        if kind == "end":
            return step | {"side": one_of(asked.get("side"), ("apex", "base"))}
        before = np.moveaxis(mask.array, axis, 0)[index]
        if not isinstance(loops := asked.get("loops"), list):
            raise MalformedError
        drawn = enclosed([numbers(loop, (-1, 2)) for loop in loops], before.shape)
        if loops and not drawn.any():
            raise InputError("That line encloses nothing of the scan. Draw round the structure.")
        mode = one_of(asked.get("mode"), ("replace", "add", "cut"))
        region = (
            drawn if mode == "replace" else before | drawn if mode == "add" else before & ~drawn
        )
        changes = np.flatnonzero(np.diff(region.ravel(), prepend=False))
        return step | {"runs": np.diff(changes, prepend=0, append=region.size).tolist()}

    def _points(self, asked: Mapping[str, Any], axis: int, middle: Array) -> Step:
        if asked["do"] == "point":
            points = np.array([point_on(asked.get("point"), self.grid)])
        else:
            line = numbers(asked.get("points"), (-1, 3))
            points = _spaced(line[self.grid.contains(line)])
        index = round(self.grid.to_indices(points[0])[axis])
        drops = (
            [] if asked.get("instead") is None else [one_of(asked["instead"], list(self.points))]
        )
        # A second click further in or out takes the first one's place.
        across = [each for each in range(3) if each != axis]
        new, centre = (self.grid.to_indices(each) * self.grid.spacing for each in (points, middle))
        outward = (new - centre)[:, across]
        outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-9
        for handle, point in self.points.items():
            apart = self.grid.to_indices(point) * self.grid.spacing - new
            out = np.abs((apart[:, across] * outward).sum(1))
            along = np.abs((apart[:, across[::-1]] * outward) @ (1, -1))
            same_side = (apart + new - centre)[:, across] @ outward.T
            rivals = (
                (along < _RIVAL_ALONG_MM) & (out < _RIVAL_OUTWARD_MM) & (same_side.diagonal() > 0)
            )
            if abs(apart[0, axis]) <= max(self.grid.spacing[axis] / 2, 0.75) and rivals.any():
                drops.append(handle)
        listed = points.round(3).tolist()
        return {"do": "points", "axis": axis, "index": index, "points": listed, "drops": drops}

    def _edits_of(self, step: Step) -> Iterator[Edit]:
        if step["do"] == "points":
            yield from map(BoundaryPoint, step["points"])
        elif step["do"] == "end":
            _, row, column = np.array(self.grid.shape) // 2
            yield End(step["side"], self.grid.to_points((step["index"], row, column)))
        elif step["do"] == "slice":
            region = np.repeat(np.arange(len(step["runs"])) % 2 == 1, step["runs"])
            shape = np.delete(self.grid.shape, step["axis"])
            yield DrawnSlice(step["axis"], step["index"], region.reshape(shape))


def enclosed(loops: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The pixels whose centres lie within an odd number of loops of (n, 2) rows and columns.

    A loop that runs on past its start still encloses what it has gone round twice.

    Example:
        >>> square = np.array([[0.5, 0.5], [0.5, 3.5], [2.5, 3.5], [2.5, 0.5]])
        >>> int(enclosed([square], (5, 5)).sum())
        6
    """
    region = np.zeros(shape, bool)
    for start in loops:
        end = np.roll(start, -1, 0)
        first, last = (np.ceil(each[:, 0]).clip(0, shape[0]).astype(int) for each in (start, end))
        counts = np.abs(last - first)
        side = np.repeat(np.arange(len(start)), counts)
        nth = np.arange(len(side)) - np.repeat(counts.cumsum() - counts, counts)
        row = np.minimum(first, last)[side] + nth
        rise, run = (end - start)[side].T
        column = np.ceil(start[side, 1] + (row - start[side, 0]) / rise * run).clip(0, shape[1])
        turns = np.zeros((shape[0], shape[1] + 1), np.int32)
        np.add.at(turns, (row, column.astype(int)), np.sign(rise).astype(np.int32))
        region ^= turns.cumsum(1)[:, :-1] != 0
    return region


def _spaced(line: Array) -> Array:
    if not len(line):
        raise InputError("That is outside the scan.")
    along = np.linalg.norm(np.diff(line, axis=0, prepend=line[:1]), axis=1).cumsum()
    at = np.linspace(0, along[-1], min(round(along[-1] / _LINE_STEP_MM) + 1, 100))
    return np.stack([np.interp(at, along, each) for each in line.T], 1)
