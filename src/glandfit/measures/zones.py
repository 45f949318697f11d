"""The zones of a gland, and where a lesion lies among them, in the words of PI-RADS."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from glandfit.anatomy import ZONES
from glandfit.geometry import Array, Structure, Volume
from glandfit.geometry.masks import outline_distance, parts_of
from glandfit.geometry.structure import Origin
from glandfit.measures.sectors import LEVELS, Sectors

PERIPHERAL, TRANSITION = 1, 2
"""The labels of a map of zones. The second is all the rest of the gland."""

_MIDLINE_SHARE = 1 / 3
"""A lesion with more than this on each side is on the midline."""
_LEAST_FOCUS = 0.05
"""A separate part of a lesion that is a smaller share of it is a speck, and no focus."""


@dataclass(frozen=True)
class Place:
    """Where most of one focus of a lesion lies.

    Attributes:
        zone: `peripheral`, `transition` or `outside` the gland; None if the gland has no zones.
        level: `base`, `middle` or `apex`.
        side: The patient's `left` or `right`, or `midline`.
        sector: Such as `left apex PZpl`. The central zone and the anterior stroma count as `TZ`.
        peripheral_share: Of the focus' part within the gland.
        outside_share: Of the whole focus, beyond the gland.
        volume_ml: Of the focus.
    """

    zone: str | None
    level: str
    side: str
    sector: str
    peripheral_share: float | None
    outside_share: float
    volume_ml: float


def zone_structures(zones: Volume, origin: Origin) -> list[Structure]:
    """The two zones of a map, under their names."""
    zones = zones.cropped()
    return [
        Structure(kind.name, zones.with_array(zones.array == label), number=label, origin=origin)
        for label, kind in enumerate(ZONES, PERIPHERAL)
    ]


def zones_within(gland: Volume, zones: Volume) -> Volume:
    """The zones of a gland that has since been changed. A new voxel joins the nearest zone."""
    box = gland.cropped()
    old = zones.resampled(box.grid, nearest=True).array
    labels = np.where(old, old, TRANSITION).astype(np.uint8)
    drawn = np.flatnonzero(old.any((1, 2)))
    for index in np.flatnonzero((box.array & (old == 0)).any((1, 2))) if drawn.size else ():
        nearest = old[drawn[np.abs(drawn - index).argmin()]]
        peripheral, transition = (
            outline_distance(nearest == each) for each in (PERIPHERAL, TRANSITION)
        )
        labels[index] = np.where(peripheral > transition, PERIPHERAL, TRANSITION)
    return box.with_array(labels * box.array).resampled(gland.grid, nearest=True)


def zone_measures(zones: Volume | None, psa: float | None) -> dict[str, float | None]:
    """Their volumes, and the PSA over the transition zone's, in ng/ml per ml; or else Nones."""
    zones = zones and zones.cropped()
    peripheral, transition = (
        None if zones is None else np.count_nonzero(zones.array == label) * zones.grid.voxel_ml
        for label in (PERIPHERAL, TRANSITION)
    )
    return {
        "peripheral_zone_ml": peripheral and round(peripheral, 3),
        "transition_zone_ml": transition and round(transition, 3),
        "transition_zone_psa_density": round(psa / transition, 5)
        if psa is not None and transition
        else None,
    }


def lesion_places(
    lesion: Volume, gland: Volume, zones: Volume | None, sectors: Sectors
) -> dict[str, Any]:
    """The `Place` of a lesion's largest focus as plain values, and `foci` if it has several."""
    box = lesion.cropped()
    labels, sizes = parts_of(box.array)
    codes = (gland if zones is None else zones).resampled(box.grid, nearest=True).array
    whole = gland.cropped()
    inside = whole.grid.to_points(np.argwhere(whole.array)[::7])
    places = [
        asdict(
            _place(
                box.grid.to_points(np.argwhere(labels == part + 1)),
                codes[labels == part + 1],
                inside,
                sectors,
                sizes[part] * box.grid.voxel_ml,
            )
        )
        for part in np.argsort(-sizes, kind="stable")
        if sizes[part] >= min(_LEAST_FOCUS * sizes.sum(), sizes.max())
    ]
    first = {key: value for key, value in places[0].items() if key != "volume_ml"}
    return first | ({"foci": places} if len(places) > 1 else {})


def _place(points: Array, codes: Array, gland: Array, sectors: Sectors, volume_ml: float) -> Place:
    """`codes` are the map's values at the points: the zones, or just bool for the gland."""
    levels = (points[:, 2:] < sectors.cuts_z).sum(1)
    level = int(np.bincount(levels).argmax())
    offsets = points[:, :2] - sectors.centres[levels]
    left = float((offsets[:, 0] > 0).mean())
    side = "midline" if min(left, 1 - left) > _MIDLINE_SHARE else "left" if left > 0.5 else "right"
    anterior, within = (offsets[:, 1] < 0).mean() > 0.5, codes[codes != 0]
    share = float((within == PERIPHERAL).mean()) if within.size and codes.dtype != bool else None
    if not within.size:
        zone, region = "outside", "outside the gland"
    elif share is None:
        zone, region = None, "anterior" if anterior else "posterior"
    elif share < 0.5:
        zone, region = "transition", "TZa" if anterior else "TZp"
    else:
        here = gland[(gland[:, 2:] < sectors.cuts_z).sum(1) == level, 0]
        half_width = np.ptp(here) / 2 if here.size else 0.0
        lateral = np.median(np.abs(offsets[:, 0])) > half_width / 2
        zone, region = "peripheral", "PZa" if anterior else "PZpl" if lateral else "PZpm"
    return Place(
        zone,
        LEVELS[level],
        side,
        f"{side} {LEVELS[level].replace('middle', 'mid')} {region}",
        None if share is None else round(share, 3),
        round(1 - within.size / codes.size, 3),
        round(float(volume_ml), 3),
    )
