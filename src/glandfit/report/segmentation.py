"""The report of one segmented scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.geometry.structure import Structure, colours_of
from glandfit.measures import sectors
from glandfit.report.page import hex_colour, render
from glandfit.report.pictures import thumbnail
from glandfit.report.scene import Item, Lines, Mesh, Points, rough_surface, scene
from glandfit.report.viewer import Layer, Marks, Outline, viewer

_HEADLINES = {
    "pass": "The automatic checks found nothing wrong",
    "review": "Check this contour before it is used",
    "fail": "No credible gland was found, so there is no contour",
}
_DIAMETER_COLOUR = "#8fa6c0"
_MODES_SHOWN = 8
_MOST_MESHES = 16
"""Further structures are on the slices, but not in the 3D view."""


@dataclass(frozen=True, eq=False)
class Medial:
    """What a report shows of a medial model that was fitted to the gland."""

    hubs: Array
    """(rows, columns, 3): the lattice of atoms."""
    spokes: Array
    """(n, 2, 3): each from its hub to the boundary."""
    scores: Array
    """Along each of the population's modes, in standard deviations."""
    variance_shares: Array
    """The fraction of the population's variance in each mode."""
    dice: float
    """Of the model against the contour."""


@dataclass(frozen=True, eq=False)
class _Shown:
    structure: Structure
    colour: str
    mask: Volume | None
    """Cut to its box on the scan's grid; None if it has no voxel there."""
    facts: Mapping[str, Any]
    """Its rows of `structures` and `targets` in `result.json`."""

    @property
    def middle(self) -> Array | None:
        """A point on it."""
        if self.mask is None:
            return next(iter(self.structure.drawn_points()), None)
        return self.mask.centroid


def segmentation_report(
    scan: Volume,
    result: Mapping[str, Any],
    structures: Sequence[Structure] = (),
    *,
    case: str = "",
    subject: Mapping[str, str] | None = None,
    diameters: Array | None = None,
    medial: Medial | None = None,
    index: str | None = None,
) -> str:
    """The page, as text to save in UTF-8.

    Args:
        scan: What was segmented.
        result: The content of `result.json`.
        structures: The gland, and then all others. There are none after `fail`.
        case: The case's name, for the heading, the tab and every printed page.
        subject: Labels and text under the heading, such as the patient's name, ID and series.
        diameters: (3, 2, 3): the ends of the gland's three diameters.
        medial: The medial model that was fitted to the gland.
        index: The address of a batch's index page, for a link back to it.
    """
    shown = _shown(structures, scan.grid.axial(), result)
    provenance = result.get("provenance") or {}
    title = "Segmentation"
    if result.get("edited") or provenance.get("method") == "supplied":
        title = "Edited contour" if result.get("edited") else "Supplied contour"
    return render(
        "segmentation.html",
        title=title,
        case=case,
        index=index,
        subject={label: text for label, text in (subject or {}).items() if text},
        result=result,
        headline=_HEADLINES[result["verdict"]],
        shown=shown,
        planes=_planes(scan, shown, result, diameters),
        view=_view(shown, medial, diameters) if shown else None,
        overview=thumbnail(
            scan, *filter(None, [each.mask for each in shown[:1]]), size_px=320, whole=True
        ),
        sectors=sectors,
        thirds=_thirds(result),
        medial=medial,
        modes=_modes(medial) if medial else [],
        scan=_described(scan.grid.axial()),
        provenance=_flattened(provenance),
    )


def _shown(structures: Sequence[Structure], grid: Grid, result: Mapping[str, Any]) -> list[_Shown]:
    rows = [*result.get("targets", ()), *result.get("structures", ())]
    shown = []
    for each, colour in zip(structures, colours_of(structures), strict=True):
        box = each.box(grid) if each.is_solid else None
        facts = {k: v for row in rows if row["name"] == each.name for k, v in row.items()}
        mask = box.cropped() if box is not None and box.array.any() else None
        shown.append(_Shown(each, hex_colour(colour), mask, facts))
    return shown


def _planes(
    scan: Volume, shown: list[_Shown], result: Mapping[str, Any], diameters: Array | None
) -> str:
    layers: list[Layer] = []
    for each in shown:
        structure, colour = each.structure, each.colour
        if each.mask is not None:
            lesion = structure.kind is anatomy.LESION
            layers.append(Outline(structure.name, each.mask, colour, labelled=lesion))
        if structure.points is not None:
            layers.append(Marks(structure.name, structure.points, colour, structure.point_names))
        layers += _lines(each)
    if diameters is not None:
        layers.append(Lines("Diameters", diameters, _DIAMETER_COLOUR, shown=False))
    # The cube holds the gland and its targets. A bladder or a body outline would dwarf them.
    framed = [each.mask for each in shown if each is shown[0] or "margin_mm" in each.facts]
    corners = [mask.grid.corners for mask in framed if mask is not None]
    return viewer(
        scan,
        layers,
        around=np.concatenate(corners) if corners else None,
        centre=result.get("centroid_lps_mm"),
        flagged=[number - 1 for number in result["slices_to_check"]],
    )


def _view(shown: list[_Shown], medial: Medial | None, diameters: Array | None) -> str:
    items: list[Item] = []
    for each in shown[:_MOST_MESHES]:
        structure, kind = each.structure, each.structure.kind
        if structure.points is not None:
            items.append(Points(structure.name, structure.points, each.colour))
        items += _lines(each)
        if each.mask is None or kind is anatomy.BODY:
            continue
        inner = kind in (anatomy.LESION, anatomy.GTV, anatomy.URETHRA)
        surface = structure.surface or (smooth_surface if inner else rough_surface)(each.mask)
        opacity = (
            1.0
            if inner
            else 0.38
            if each is shown[0]
            else 0.15
            if "margin_mm" in each.facts
            else 0.6
        )
        items.append(Mesh(structure.name, surface, each.colour, opacity, inner or each is shown[0]))
    if medial:
        hubs, alone = medial.hubs, sum(item.shown for item in items) == 1
        edges = [np.stack([each[:-1], each[1:]], -2) for each in (hubs, hubs.swapaxes(0, 1))]
        lattice = np.concatenate([each.reshape(-1, 2, 3) for each in edges])
        items += [
            Lines("Medial lattice", lattice, width_px=3, shown=alone),
            Points("Medial lattice", hubs, shown=alone),
            Lines("Spokes", medial.spokes, "#b3452e", shown=alone),
        ]
    if diameters is not None:
        items.append(Lines("Diameters", diameters, _DIAMETER_COLOUR, 3, shown=False))
    return scene(items)


def _lines(shown: _Shown) -> list[Lines]:
    """A structure's open contours, such as needles."""
    pairs = [np.stack([line[:-1], line[1:]], 1) for line in shown.structure.lines]
    return [Lines(shown.structure.name, np.concatenate(pairs), shown.colour)] if pairs else []


def _thirds(result: Mapping[str, Any]) -> list[tuple[str, Array]]:
    volumes = list(result.get("sector_volumes_ml", {}).values())
    return list(zip(sectors.LEVELS, np.reshape(volumes, (-1, 4)), strict=False))


def _modes(medial: Medial) -> list[tuple[float, float, tuple[float, ...]]]:
    """Each mode's score, its share of the variance, and its bar's ends in percent of 6 SD."""
    return [
        (score, share, tuple(sorted([50.0, 50 + 50 * np.clip(score / 3, -1, 1)])))
        for score, share in zip(medial.scores[:_MODES_SHOWN], medial.variance_shares, strict=False)
    ]


def _described(grid: Grid) -> dict[str, str]:
    normal = np.cross(grid.directions[:, 2], grid.directions[:, 1])
    tilt = np.degrees(np.arccos(min(abs(normal[2]), 1.0)))
    return {
        "Voxels": "\u202f\u00d7\u202f".join(map(str, grid.shape[::-1])),
        "Spacing": "\u202f\u00d7\u202f".join(f"{size:.3g}" for size in grid.spacing[::-1]) + " mm",
        "Tilt from axial": f"{tilt:.1f}°",
    }


def _flattened(values: Mapping[str, object]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        label = (key[:1].upper() + key[1:]).replace("_", " ")
        if isinstance(value, Mapping):
            flat |= {f"{label}: {k.replace('_', ' ')}": _in_a_line(v) for k, v in value.items()}
        else:
            flat[label] = _in_a_line(value)
    return {label: text for label, text in flat.items() if text}


def _in_a_line(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{key} {_in_a_line(each)}" for key, each in value.items() if _in_a_line(each)
        )
    if isinstance(value, list | tuple):
        return "; ".join(map(_in_a_line, value))
    return "" if value is None else str(value)
