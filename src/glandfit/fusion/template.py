"""A needle template placed on the ultrasound: which holes reach what, and at which depths.

Needles are straight, parallel and without width. Nothing here plans a dose.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure
from glandfit.geometry.grid import PATIENT_AXES
from glandfit.io.files import PathLike
from glandfit.io.template import DEFAULT, Layout, layout_of, parse_origin, read_layout

URETHRA_MM = 5.0
"""The default distance within which a needle counts as near the urethra."""
_NEEDLE_MM = 300.0
"""Longer than any needle, so that no gland lies this far from its template."""
_FINE_MM = 0.25
"""The sampling of lines, and of masks whose axes are not the template's."""
_TOUCH_MM = 1e-6


@dataclass(frozen=True, eq=False)
class Template:
    """A template's holes in the ultrasound's coordinates.

    Attributes:
        origin: The layout's origin hole, in the plane from which depth is counted.
        directions: (3, 3) unit columns toward superior, posterior and left. Needles run along
            the first, and depth grows along it.
        layout: Its pitch and labels.

    Example:
        >>> template = Template(np.array([-30.0, 20, 0]), PATIENT_AXES)
        >>> template.holes["D4"].tolist()
        [0.0, -10.0, 0.0]
    """

    origin: Array
    directions: Array
    layout: Layout = DEFAULT

    @cached_property
    def holes(self) -> dict[str, Array]:
        """Each hole's centre at depth 0, by name."""
        return {
            name: self.origin + self.directions @ (0, -up, across)
            for name, (up, across) in self._offsets.items()
        }

    def address(self, point: Array) -> dict[str, str | float | None]:
        """Where a point lies on the template.

        Returns:
            The nearest `hole` and `from_hole_mm`, which are None off the template; and
            `across_mm`, `up_mm` and `depth_mm` from the origin.
        """
        depth, up, across = self._local(point).tolist()
        names, offsets = list(self._offsets), self._lateral
        misses = np.linalg.norm(offsets - (up, across), axis=1)
        nearest, on = int(misses.argmin()), bool(self._covers(np.array([[up, across]]))[0])
        return {
            "hole": names[nearest] if on else None,
            "across_mm": round(across, 2),
            "up_mm": round(up, 2),
            "depth_mm": round(depth, 2),
            "from_hole_mm": round(float(misses[nearest]), 2) if on else None,
        }

    def needles(
        self,
        targets: Sequence[Structure],
        *,
        margins_mm: Mapping[str, float] | None = None,
        urethra: Structure | None = None,
        urethra_mm: float = URETHRA_MM,
        gland: Structure | None = None,
    ) -> list[dict[str, Any]]:
        """Every passage of a needle through a target, through its margin or near the urethra.

        Args:
            targets: Lesions, grown structures or points, in the ultrasound's coordinates.
            margins_mm: By a target's name, how far round it a needle also counts.
            urethra: A volume, a line, or points along one.
            urethra_mm: How near to it a needle must pass in order to be listed.
            gland: The gland, from whose base `retraction_mm` is counted.

        Returns:
            A row for each passage, so two for a needle that leaves a target and enters it again.
            `meets` is `target`, `margin` or `urethra`. `depth_in_mm` is the end toward the apex.
            `from_urethra_mm` is the least distance along the hole's whole line.

        Raises:
            InputError: A distance is negative or not a number.

        Example:
            >>> template = Template(np.array([-30.0, 20, 0]), PATIENT_AXES)
            >>> spot = Structure("Spot", points=np.array([[3.0, -10, 25]]))
            >>> rows = template.needles([spot], margins_mm={"Spot": 5})
            >>> [(row["hole"], row["depth_in_mm"], row["depth_out_mm"]) for row in rows]
            [('D4', 21.0, 29.0), ('d4', 20.42, 29.58)]
        """
        margins_mm = margins_mm or {}
        for distance in (urethra_mm, *margins_mm.values()):
            if not 0 <= distance < _NEEDLE_MM:
                raise InputError(f"{distance} mm is no distance from a needle. Give 0 or more.")
        wanted = []
        for target in targets:
            if not target.is_empty:
                rods = _Rods.of(target, self)
                wanted.append((target.name, "target", rods, 0.0))
                if margin := margins_mm.get(target.name):
                    wanted.append((target.name, "margin", rods, margin))
        clearances = {}
        if urethra is not None and not urethra.is_empty:
            rods = _Rods.of(urethra, self, joined=True)
            wanted.append((urethra.name, "urethra", rods, urethra_mm))
            clearances = {name: rods.gaps(at).min() for name, at in self._offsets.items()}
        base = None if gland is None else self._extent(gland)[:, 0].max()
        rows = []
        for name, meets, rods, reach in wanted:
            for hole, at in self._offsets.items():
                clearance = clearances.get(hole)
                rows += [
                    {
                        "hole": hole,
                        "structure": name,
                        "meets": meets,
                        "depth_in_mm": _mm(enters),
                        "depth_out_mm": _mm(leaves),
                        "length_mm": _mm(leaves - enters),
                        "retraction_mm": None if base is None else _mm(base - leaves),
                        "from_urethra_mm": None if clearance is None else _mm(clearance),
                        "near_urethra": (
                            None if clearance is None else bool(clearance <= urethra_mm + _TOUCH_MM)
                        ),
                    }
                    for enters, leaves in rods.passages(at, reach)
                ]
        return rows

    def notes(self, gland: Structure) -> list[str]:
        """A sentence if some of the gland lies beyond the outermost holes."""
        lateral = self._extent(gland)[:, 1:]
        if self._covers(lateral).all():
            return []
        return [f"The gland reaches beyond the outermost holes: {self._beyond(lateral)}."]

    def to_json(self) -> dict[str, Any]:
        """All that `from_json` needs in order to make it again."""
        layout = asdict(replace(self.layout, origin=tuple(self.origin.tolist())))
        listed = {key: list(each) if type(each) is tuple else each for key, each in layout.items()}
        return listed | {"directions": self.directions.tolist()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Template:
        """The template that `to_json` described."""
        stated = {key: value for key, value in stored.items() if key != "directions"}
        layout = layout_of(stated, "The stored template")
        return cls(np.array(layout.origin), np.array(stored["directions"], float), layout)

    @cached_property
    def _offsets(self) -> dict[str, Array]:
        """Each hole's millimetres up and across from the origin."""
        layout, lattice = self.layout, self.layout.lattice
        first = lattice.get(layout.origin_hole, (0, 0))
        return {
            name: (np.subtract(at, first) * layout.pitch_mm)[::-1]
            for name, at in lattice.items()
            if name not in layout.missing
        }

    @cached_property
    def _lateral(self) -> Array:
        return np.array(list(self._offsets.values()))

    def _local(self, points: Array) -> Array:
        """(..., 3) points as depth, up and across."""
        return (points - self.origin) @ np.linalg.inv(self.directions).T * (1, -1, 1)

    def _covers(self, lateral: Array) -> Array:
        """Whether each (up, across) is within half a pitch of the rectangle of holes."""
        half = np.array(self.layout.pitch_mm[::-1]) / 2
        low, high = self._lateral.min(0) - half, self._lateral.max(0) + half
        return ((lateral >= low) & (lateral <= high)).all(-1)

    def _extent(self, structure: Structure) -> Array:
        """(n, 3) depth, up and across of points that span a structure."""
        if structure.mask is None and not structure.contours:
            return self._local(structure.drawn_points())
        rods = _Rods.of(structure, self)
        return np.concatenate([np.column_stack([end, rods.lateral]) for end in rods.depths.T])

    def _beyond(self, lateral: Array) -> str:
        """How far points reach beyond the holes toward each side, in words."""
        below, above = self._lateral.min(0) - lateral.min(0), lateral.max(0) - self._lateral.max(0)
        sides = ("behind", "to the patient's right", "in front", "to the patient's left")
        gaps = zip(sides, (*below, *above), strict=True)
        return ", ".join(f"{gap:.0f} mm {side}" for side, gap in gaps if gap >= 0.5)


def place_template(
    template: PathLike | Layout | None,
    origin: Sequence[float] | str | None,
    gland: Structure,
    directions: Array = PATIENT_AXES,
) -> Template | None:
    """Put a template on the ultrasound, and check that it faces the gland.

    Args:
        template: A built-in name or a file, as for `read_layout`. By default `A-G`.
        origin: The origin hole in the ultrasound's millimetres, in place of the file's.
        gland: The gland on the ultrasound.
        directions: (3, 3) columns toward superior, posterior and left.

    Returns:
        The template, or None if neither `template` nor `origin` is given.

    Raises:
        InputError: It has no origin, or the gland's middle lies outside its holes.

    Example:
        >>> gland = Structure("Prostate", points=np.array([[-20.0, 0, 10], [20, -20, 40]]))
        >>> place_template("A-M", "-30,20,0", gland).address(np.array([0, -10, 25]))["hole"]
        'G7'
    """
    if template is None and origin is None:
        return None
    layout = DEFAULT if template is None else read_layout(template)
    point = layout.origin if origin is None else parse_origin(origin)
    hole = layout.origin_hole or layout.hole(0, 0)
    remedy = f"Give x, y and z of hole {hole}, in the ultrasound's millimetres"
    if point is None:
        raise InputError(
            f"The template {layout.name} has no origin. {remedy}, with --template-origin."
        )
    placed = Template(np.array(point), directions, layout)
    extent = placed._extent(gland)
    middle = (extent.min(0) + extent.max(0)) / 2
    if abs(middle[0]) > _NEEDLE_MM:
        cause = f"lies {abs(middle[0]):.0f} mm from its plane, further than a needle reaches"
    elif not placed._covers(middle[1:]):
        cause = f"lies beyond its outermost holes, {placed._beyond(middle[None, 1:])}"
    else:
        return placed
    x, y, z = placed.origin + directions @ (middle * (1, -1, 1))
    raise InputError(
        f"The template misses the gland. With its origin at {', '.join(f'{n:g}' for n in point)}, "
        f"the gland's middle ({x:.0f}, {y:.0f}, {z:.0f}) {cause}. {remedy}."
    )


@dataclass(frozen=True, eq=False)
class _Rods:
    """A structure as rectangular rods along the needles. A point is a rod of no size."""

    lateral: Array
    """(n, 2): each rod's axis, up and across."""
    depths: Array
    """(n, 2): its two ends."""
    half_width: Array

    @classmethod
    def of(cls, structure: Structure, template: Template, *, joined: bool = False) -> _Rods:
        """With `joined`, single points are taken to lie along one line, in order of depth."""
        if structure.is_solid:
            return cls._of_mask(structure, template)
        lines = [template._local(line) for line in structure.lines]
        if structure.points is not None:
            points = template._local(structure.points)
            lines += [points[points[:, 0].argsort()]] if joined else list(points[:, None])
        along = np.concatenate([_sampled(line) for line in lines])
        return cls(along[:, 1:], along[:, [0, 0]], np.zeros(2))

    @classmethod
    def _of_mask(cls, structure: Structure, template: Template) -> _Rods:
        mask, directions = structure.voxels().cropped(), template.directions
        cosines = np.abs(directions.T @ mask.grid.directions)
        aligned = cosines.max(1).min() > 1 - 1e-7
        spacing = mask.grid.spacing[cosines.argmax(1)]
        if aligned:
            grid = Grid.covering(mask.grid.corners, spacing, 0, directions)
        else:
            fine = max(_FINE_MM, mask.grid.extent_mm.max() / 128)
            grid = Grid.covering(mask.grid.corners, fine, mask.grid.spacing.max(), directions)
        array = mask.resampled(grid, nearest=True).array
        # Along each column of voxels, changes come in pairs: a run's start and its end.
        changes = np.argwhere(
            np.diff(array, axis=0, prepend=False, append=False).transpose(1, 2, 0)
        )
        ends = template._local(grid.to_points(changes[:, [2, 0, 1]] - (0.5, 0, 0)))
        return cls(ends[::2, 1:], ends[:, 0].reshape(-1, 2), grid.spacing[1:] / 2)

    def gaps(self, at: Array) -> Array:
        """The distance from a needle at (up, across) to each rod."""
        return np.hypot(*(np.abs(self.lateral - at) - self.half_width).clip(0).T)

    def passages(self, at: Array, reach: float) -> list[tuple[float, float]]:
        """The ranges of depth over which that needle is within `reach` of a rod."""
        low, high = self._bounds
        if (at < low - reach).any() or (at > high + reach).any():
            return []
        gaps = self.gaps(at)
        near = gaps <= reach + _TOUCH_MM
        if not near.any():
            return []
        beyond = np.sqrt((reach**2 - gaps[near] ** 2).clip(0))
        spans = self.depths[near] + np.outer(beyond, (-1, 1))
        starts, stops = spans[spans[:, 0].argsort()].T
        stops = np.maximum.accumulate(stops)
        breaks = np.flatnonzero(starts[1:] > stops[:-1] + 1.01 * _FINE_MM)
        return list(zip(starts[np.r_[0, breaks + 1]], stops[np.r_[breaks, -1]], strict=True))

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        beyond = self.half_width + _TOUCH_MM
        return self.lateral.min(0) - beyond, self.lateral.max(0) + beyond


def _sampled(line: Array) -> Array:
    """A polyline's vertices, and points between them at most `_FINE_MM` apart."""
    lengths = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
    at = np.union1d(lengths, np.arange(0, lengths[-1], _FINE_MM))
    return np.column_stack([np.interp(at, lengths, each) for each in line.T])


def _mm(value: float) -> float:
    return round(float(value), 2) + 0.0
