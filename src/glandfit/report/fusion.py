"""The report of a fusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.fusion.resampling import turned, turned_volume
from glandfit.geometry import Array, Structure, Surface, Volume
from glandfit.geometry.structure import colours_of
from glandfit.report.page import COLOURS, hex_colour, render
from glandfit.report.scene import Item, Lines, Mesh, Points, rough_surface, scene
from glandfit.report.viewer import Holes, Layer, Marks, Outline, viewer

_HEADLINES = {
    "pass": "No check found a reason for review. Look at the slices before use.",
    "review": "Check this registration before use.",
}
_MOVED, _DRAWN = "MR gland, carried", "Ultrasound gland, as drawn"
_MOST_STRUCTURES, _MOST_PRINTED, _MOST_DOTS = 40, 12, 2000


@dataclass(frozen=True, eq=False)
class Shown:
    """What the pictures show, in the ultrasound's own coordinates.

    Attributes:
        axes: (3, 3), from those to patient axes, in which the pictures are drawn.
        moved: The carried MR gland.
        drawn: The ultrasound gland or (n, 3) points on it, already in patient axes.
        structures: All that was carried or grown.
        owners: For each row of the targets, its index in `structures`.
        checked: (n, 2, 3): each check landmark as carried, and as placed on the ultrasound.
        fitted: The same for those that guided the fit.
        template: A point of each hole by name, and the direction of the needles.
        image: The backdrop.
        image_is_mr: Whether that is a carried image, for want of the ultrasound's.
    """

    axes: Array
    moved: Surface
    drawn: Surface | Array
    structures: Sequence[Structure]
    owners: Sequence[int]
    checked: Array
    fitted: Array
    template: tuple[Mapping[str, Array], Array] | None
    image: Volume | None
    image_is_mr: bool


def fusion_report(
    summary: Mapping[str, Any], shown: Shown, subject: Mapping[str, str], case: str = ""
) -> str:
    """The page for the content of a `result.json`. `subject` names the patients."""
    axes, rows = shown.axes, summary["targets"]
    moved = Surface(shown.moved.vertices @ axes.T, shown.moved.faces).outward()
    colours = _colours(shown.structures)
    places = np.reshape([[row[axis] for axis in "xyz"] for row in rows], (-1, 3)) @ axes.T
    layers: list[Layer] = []
    items: list[Item] = []
    for index, each in enumerate(shown.structures[:_MOST_STRUCTURES]):
        own = [row for row, owner in enumerate(shown.owners) if owner == index]
        marks = Marks(
            each.name,
            places[own],
            colours[index],
            [rows[row]["name"] for row in own],
            [rows[row]["error95_mm"] for row in own],
        )
        _add_structure(turned(each, axes), marks, layers, items)
    kinds = (
        ("check_landmarks", shown.checked, COLOURS[6]),
        ("fitted_landmarks", shown.fitted, COLOURS[7]),
    )
    for key, pairs, colour in kinds:
        if len(pairs := pairs @ axes.T):
            name, labels = key.replace("_", " ").capitalize(), [row["name"] for row in summary[key]]
            lines = Lines(name, pairs, colour, 2.5)
            layers += [Marks(name, pairs[:, 1], colour, labels), lines]
            layers.append(Marks(name, pairs[:, 0], colour, dots=True))
            items += [Points(name, pairs[:, 1], colour, labels=labels), lines]
    layers.append(Outline(_MOVED, moved))
    items.append(Mesh(_MOVED, moved, opacity=0.3))
    if isinstance(shown.drawn, Surface):
        layers.append(Outline(_DRAWN, shown.drawn, COLOURS[1], dashed=True))
        items.append(Mesh(_DRAWN, shown.drawn, COLOURS[1], opacity=0.2))
    else:
        dots = shown.drawn[:: len(shown.drawn) // _MOST_DOTS + 1]
        layers.append(Marks(_DRAWN, dots, COLOURS[1], dots=True))
        items.append(Points(_DRAWN, dots, COLOURS[1], 4))
    if shown.template:
        layers += _holes(*shown.template, summary, axes)

    aimed_at = [
        row for row, owner in enumerate(shown.owners) if _is_aimed_at(shown.structures[owner])
    ]
    printed = [(rows[row]["name"], places[row]) for row in aimed_at[:_MOST_PRINTED]]
    planes = viewer(
        shown.image and turned_volume(shown.image, axes),
        layers,
        around=moved.vertices,
        centre=printed[0][1] if printed else None,
        printed=printed,
    )
    backdrop = "the carried MR image" if shown.image_is_mr else "the ultrasound image"
    return render(
        "fusion.html",
        title="MR to ultrasound",
        case=case,
        subject=subject,
        result=summary,
        headline=_HEADLINES[summary["verdict"]],
        planes=planes,
        backdrop=backdrop if shown.image else None,
        view=scene(items),
        colours=[colours[owner] for owner in shown.owners],
        goto={
            "targets": _places(places),
            "check_landmarks": _places(shown.checked[:, 1] @ axes.T),
            "fitted_landmarks": _places(shown.fitted[:, 1] @ axes.T),
            "gap": _places([summary["largest_gap_at"] @ axes.T])[0],
        },
        holes=_by_hole(summary["needles"]),
        unshown=max(0, len(shown.structures) - _MOST_STRUCTURES),
    )


def _add_structure(each: Structure, marks: Marks, layers: list[Layer], items: list[Item]) -> None:
    """`marks` are its rows of the targets, which carry its name and its error."""
    name, colour = each.name, marks.colour
    marked = len(marks.points) > 0 and (_is_aimed_at(each) or not each.is_solid)
    if marked:
        layers.append(marks)
        items.append(Points(name, marks.points, colour, 7, labels=marks.labels))
    elif each.points is not None:
        layers.append(Marks(name, each.points[:_MOST_DOTS], colour, dots=True))
        items.append(Points(name, each.points[:_MOST_DOTS], colour, 4))
    if each.mask and each.is_solid:
        layers.append(Outline(name, each.mask, colour, labelled=not marked))
        shown = each.kind not in (anatomy.PROSTATE, anatomy.BODY, *anatomy.ZONES)
        opacity = 0.85 if marked else 0.4
        mesh = rough_surface(each.mask)
        items.append(Mesh(name, mesh, colour, opacity, shown, labelled=not marked))
    if segments := [np.stack([line[:-1], line[1:]], 1) for line in each.lines if len(line) > 1]:
        lines = Lines(name, np.concatenate(segments), colour, 2)
        layers.append(lines)
        items.append(lines)


def _is_aimed_at(structure: Structure) -> bool:
    return structure.kind is None or structure.kind in anatomy.TARGETS


def _colours(structures: Sequence[Structure]) -> list[str]:
    """Each one's own, unless an earlier one has it. None is given a gland's or the urethra's."""
    taken = [Structure("", colour=each) for each in (anatomy.PROSTATE.colour, *anatomy.PALETTE[:2])]
    own = [each.colour for each in structures]
    distinct = [
        replace(each, colour=None if each.colour in own[:index] else each.colour)
        for index, each in enumerate(structures)
    ]
    return [hex_colour(each) for each in colours_of([*taken, *distinct])[len(taken) :]]


def _holes(
    holes: Mapping[str, Array], direction: Array, summary: Mapping[str, Any], axes: Array
) -> list[Layer]:
    """All of them as dots; and as named rings, those that meet a target or lie nearest to one."""
    used = [row["hole"] for row in summary["needles"] if row["meets"] == "target"]
    used = list(dict.fromkeys([*used, *filter(None, (row["hole"] for row in summary["targets"]))]))
    points, chosen = (np.reshape([holes[n] for n in names], (-1, 3)) for names in (holes, used))
    along, name = axes @ direction, "Template"
    labels = (
        used
        if len(used) <= 12
        else [n * (n in {r["hole"] for r in summary["targets"]}) for n in used]
    )
    return [
        Holes(name, chosen @ axes.T, labels, direction=along, rings=True),
        Holes(name, points @ axes.T, direction=along),
    ]


def _by_hole(needles: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """One row for each hole and structure, with its passages by what they meet."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for each in needles:
        row = rows.setdefault((each["structure"], each["hole"]), {**each, "depths": {}})
        depths = f"{each['depth_in_mm']:.1f} to {each['depth_out_mm']:.1f}"
        row["depths"].setdefault(each["meets"], []).append(depths)
    return list(rows.values())


def _places(points: Any) -> list[str]:
    return [" ".join(f"{value:.2f}" for value in point) for point in points]
