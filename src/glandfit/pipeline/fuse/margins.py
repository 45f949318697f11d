"""Target volumes on the ultrasound, grown from what was carried there or drawn there."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.fusion.resampling import turned, turned_volume
from glandfit.geometry import Array, Grid, Structure, Structures, Volume
from glandfit.measures.margins import Margin, Target, parse_margins, targets_of

_ERROR95 = re.compile(r"(?<![^=,])\s*error95(_mm)?\s*(?![^,])", re.IGNORECASE)


def grown(
    margins: Sequence[str | Margin],
    gland: Structure,
    carried: Sequence[Structure],
    drawn: Sequence[Structure],
    errors_mm: Mapping[str, float],
    grid: Grid,
    axes: Array,
) -> list[Target]:
    """The margins' targets on a grid, in the ultrasound's own coordinates.

    Args:
        margins: As the user gave them. The size `error95` is that of the structure to grow.
        gland: The ultrasound's, which a margin grows from unless it names another.
        carried: What came from the MR.
        drawn: The ultrasound's other structures. Where both have an organ, this one is meant.
        errors_mm: Each carried structure's error, by name.
        grid: For the results.
        axes: From the ultrasound's coordinates to patient axes, in which margins are given.
    """
    organs = {each.kind for each in (gland, *drawn)} - {None, *anatomy.TARGETS}
    carried = [each for each in carried if each.kind not in organs]
    names = {each.name.casefold() for each in carried}
    known = [*carried, *(each for each in drawn if each.name.casefold() not in names)]
    sized = [_with_error(each, carried, errors_mm) for each in margins]
    upright = turned_volume(Volume(np.broadcast_to(False, grid.shape), grid), axes).grid
    default, *others = (turned(each, axes) for each in (gland, *known))
    targets = targets_of(parse_margins(sized, gland.name), default, others, upright)
    return [replace(each, mask=turned_volume(each.mask.cropped(), axes.T)) for each in targets]


def _with_error(
    margin: str | Margin, carried: Sequence[Structure], errors_mm: Mapping[str, float]
) -> str | Margin:
    if not isinstance(margin, str) or not _ERROR95.search(margin):
        return margin
    solids = Structures(tuple(replace(each, number=None) for each in carried if each.is_solid))
    if not solids.has(wanted := Margin.parse(_ERROR95.sub("0", margin)).of):
        raise InputError(
            f"The margin {margin!r} takes its size from a carried structure's error. Name one with "
            f"of=, from: {', '.join(map(repr, solids.names)) or 'none: no volume is carried'}."
        )
    return _ERROR95.sub(str(max(errors_mm[each.name] for each in solids.select(wanted))), margin)
