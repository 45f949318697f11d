"""What marks the same places on MR and on ultrasound: pairs of landmarks, and the urethra."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.fusion.resampling import sample_of
from glandfit.geometry import Array, Structure, Structures
from glandfit.io.files import is_path
from glandfit.pipeline.fuse.sides import MR, ULTRASOUND, Side, Source, read_source

PairSource: TypeAlias = "Sequence[Source]"

MAX_PAIRS = 1000
NEAR_MM = 25.0
"""Things further outside a gland than this are not taken to belong with it."""
_SAME_MM = 2.0
_SHORTEST_URETHRA_MM = 10


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Pairs of points.

    Attributes:
        points: (2, n, 3): on MR, and on ultrasound.
        names: Of each pair.
        notes: Sentences on how they were paired, and on those left without a partner.
    """

    points: Array = field(default_factory=lambda: np.zeros((2, 0, 3)))
    names: Sequence[str] = ()
    notes: tuple[str, ...] = ()

    def apart_from(self, others: Landmarks) -> Landmarks:
        """Those that are not at, or next to, any of the others."""
        gaps = np.linalg.norm(self.points[0][:, None] - others.points[0], axis=2)
        keep = np.flatnonzero((gaps > _SAME_MM).all(1))
        return Landmarks(self.points[:, keep], [self.names[index] for index in keep.tolist()])


def read_landmarks(sources: PairSource | Landmarks | None) -> Landmarks:
    """Pair two lists of points by name, or by order if they have no name in common."""
    if sources is None or isinstance(sources, Landmarks):
        return sources or Landmarks()
    first, second = _read_pair(sources, "landmarks")
    (on_mr, names), (on_us, others) = _named_points(first), _named_points(second)
    notes = [*first.notes, *second.notes]
    keys, other_keys = _keys(names), _keys(others)
    counts, other_counts = (Counter(name for name, _ in each) for each in (keys, other_keys))
    if shared := counts.keys() & other_counts.keys() - {""}:
        if uneven := sorted(name for name in shared if counts[name] != other_counts[name]):
            raise InputError(
                f"{first.source} and {second.source} have different numbers of points called "
                f"{uneven[0]!r}. Give each a name of its own; a line goes with --urethra."
            )
        paired = [index for index, key in enumerate(keys) if key[0] in shared]
        on_mr, on_us = on_mr[paired], on_us[[other_keys.index(keys[index]) for index in paired]]
        if alone := [
            n or "no name" for n in (*names, *others) if n.strip().casefold() not in shared
        ]:
            notes.append(f"Landmarks left out, since only one side has them: {', '.join(alone)}.")
        names = [names[index] for index in paired]
    elif len(on_mr) != len(on_us) or any("not placed" in each for each in notes):
        raise InputError(
            f"{first.source} has {len(on_mr)} placed landmarks and {second.source} has "
            f"{len(on_us)}, with no name in common. Give the same places in both, under the same "
            "names or in the same order."
        )
    elif any(names) and any(others):
        notes.append("The landmarks have no name in common, so they were paired by their order.")
    names = [name or str(number) for number, name in enumerate(names, 1)]
    return Landmarks(np.stack([on_mr, on_us]), names, tuple(notes))


def read_urethra(sources: PairSource | None, mr: Side, us: Side) -> list[Structure | None]:
    """On each side: the one in these two files, or else the one that lies beside the gland."""
    if sources is None:
        found = [side.drawn.of_kind(anatomy.URETHRA) if side.drawn else [] for side in (mr, us)]
        return [each[0] if len(each) == 1 else None for each in found]
    files = _read_pair(sources, "urethra")
    try:
        return [each[0] if len(each) == 1 else each.choose("Urethra") for each in files]
    except InputError as error:
        cause = str(error).partition(" Choose")[0]
        raise InputError(f"{cause} Give --urethra files with one, or with it alone.") from error


def centre_line(urethra: Structure, side: Side) -> Array:
    """(n, 3) points in patient axes, 1 mm apart in height, from the gland's apex to its base."""
    solid = urethra.mask is not None or urethra.surface is not None
    points = sample_of(urethra.voxels()) if solid and urethra.is_solid else urethra.drawn_points()
    points = points @ side.axes.T
    _, level = np.unique(np.floor(points[:, 2] / 3), return_inverse=True)
    middles = np.array([np.bincount(level, each) for each in points.T]) / np.bincount(level)
    gland = side.boundary.points[:, 2]
    low, high = middles[2].min(initial=np.inf), middles[2].max(initial=-np.inf)
    low, high = max(low, gland.min() - 3), min(high, gland.max() + 3)
    if high - low >= _SHORTEST_URETHRA_MM:
        heights = np.arange(low, high)
        line = np.column_stack([np.interp(heights, middles[2], each) for each in middles])
        if np.median(side.boundary.beyond_mm(line)) < 3:
            return line
    raise InputError(
        f"The {side.modality}'s urethra, {urethra.name!r}, runs through its gland for under "
        f"{_SHORTEST_URETHRA_MM} mm from apex to base. Give the MR's first, and check its axes."
    )


def check_near(landmarks: Landmarks, mr: Side, us: Side) -> None:
    """Refuse landmarks that cannot be in their side's frame."""
    for points, side in zip(landmarks.points, (mr, us), strict=True):
        if (far := side.beyond_mm(points).max(initial=0)) > NEAR_MM:
            raise InputError(
                f"A landmark lies {far:.0f} mm outside the {side.modality} gland. Give the MR's "
                "points first and the ultrasound's second, each in its gland's coordinates."
            )


def _read_pair(sources: PairSource, what: str) -> list[Structures]:
    if is_path(sources) or len(sources) != 2:
        raise InputError(f"Give the {what} as a pair: on MR, then on ultrasound.")
    files = []
    for source, modality in zip(sources, (MR, ULTRASOUND), strict=True):
        given = np.asarray(source, float) if isinstance(source, list | tuple) else source
        found = read_source(given, f"{modality}'s list of {what}", drawn=True)
        if not isinstance(found, Structures):
            raise InputError(f"{source} is a scan. Give the {what} as drawn on it.")
        files.append(found)
    return files


def _named_points(found: Structures) -> tuple[Array, list[str]]:
    """A structure set keeps a point's name as that of its structure."""
    marked = [(each, each.points) for each in found if each.points is not None]
    names = [
        name
        for each, points in marked
        for name in each.point_names or [each.name * each.named] * len(points)
    ]
    if not 0 < len(names) <= MAX_PAIRS:
        raise InputError(
            f"{found.source} has {len(names)} points. Give 1 to {MAX_PAIRS} landmarks."
        )
    return np.concatenate([points for _, points in marked]), names


def _keys(names: Sequence[str]) -> list[tuple[str, int]]:
    """Each name in one letter case, and how many times it has come before."""
    plain = [name.strip().casefold() for name in names]
    return [(name, plain[:index].count(name)) for index, name in enumerate(plain)]
