"""What the editor shows of a fusion, in patient axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.editor.case import Content
from glandfit.fusion.resampling import turned_volume
from glandfit.geometry import Array, Structure, Surface, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.geometry.structure import colours_of
from glandfit.pipeline.fuse.guides import Landmarks
from glandfit.pipeline.fuse.result import Fusion
from glandfit.pipeline.fuse.run import Setup
from glandfit.report.packing import thinned
from glandfit.report.page import COLOURS, hex_colour
from glandfit.report.scene import Item, Mesh, Points, framing, item_content
from glandfit.report.viewer import Holes, Layer, Marks, Outline

US_GLAND, MR_GLAND = "Ultrasound gland", "MR gland"
MR_COLOUR, US_COLOUR, _, _LANDMARK_COLOUR = COLOURS[:4]
_HOLE_COLOUR = "#d7e3f0"
_MOST_SHOWN = 24
_LIVE_VERTICES = 2000
"""Of a carried structure's mesh, which is moved at every click."""


@dataclass(frozen=True, eq=False)
class Moving:
    """A structure on the MR that is carried to the ultrasound."""

    structure: Structure
    colour: str
    surface: Surface | None
    rows: list[int]
    """Its rows among the fusion's targets."""

    @property
    def is_target(self) -> bool:
        """Whether needles are aimed at it."""
        return self.structure.kind in (None, *anatomy.TARGETS)


@dataclass(frozen=True)
class Shown:
    """Layers on the ultrasound, their rows in the list of structures, and tables."""

    layers: list[Layer] = field(default_factory=list)
    structures: list[Content] = field(default_factory=list)
    tables: list[Content] = field(default_factory=list)


def carried_solids(setup: Setup) -> list[Moving]:
    """All that goes to the ultrasound, with a light mesh of each volume."""
    structures, owners = list[Structure](), list[int]()
    for file in (each for each in setup.originals if not each.back):
        owners += [len(structures) + part.structure for part in file.parts]
        structures += file.structures
    glands = [Structure("", colour=each) for each in (anatomy.PROSTATE.colour, anatomy.PALETTE[0])]
    return [
        Moving(
            each,
            hex_colour(colour),
            thinned(smooth_surface(each.mask), most=_LIVE_VERTICES)[0]
            if each.mask and each.is_solid
            else None,
            [row for row, owner in enumerate(owners) if owner == index],
        )
        for index, (each, colour) in enumerate(
            zip(structures[:_MOST_SHOWN], colours_of([*glands, *structures])[2:], strict=False)
        )
        if not each.is_empty and each.kind not in (anatomy.PROSTATE, anatomy.BODY)
    ]


def upright(surface: Surface | None, axes: Array) -> Surface:
    """A surface in the ultrasound's own coordinates, in patient axes."""
    assert surface
    return Surface(surface.vertices @ axes.T, surface.faces).outward()


def patients(setup: Setup) -> Mapping[str, str]:
    """Whose the two scans are, where their headers say."""
    from glandfit.pipeline.fuse.identity import subject

    return subject(setup.mr.header, setup.us.header) if setup.mr.dicom or setup.us.dicom else {}


def targets(fusion: Fusion, carried: Sequence[Moving]) -> Shown:
    """The carried structures, each target's error, and the template's holes."""
    axes, rows, shown, table = fusion.pair.us.axes, fusion.targets, Shown(), []
    places = np.reshape([[row[axis] for axis in "xyz"] for row in rows], (-1, 3)) @ axes.T
    for each in carried:
        name, own = each.structure.name, each.rows if each.is_target else []
        about: Content = {"name": name, "colour": each.colour}
        if each.surface:
            shown.layers.append(Outline(name, _moved(each.surface, fusion), each.colour))
            about["volume_ml"] = sum(rows[row]["volume_ml"] or 0 for row in each.rows)
        elif not own:
            points = fusion.to_us(each.structure.drawn_points()[:500]) @ axes.T
            shown.layers.append(Marks(name, points, each.colour, dots=True))
        labels, radii = ([rows[row][key] for row in own] for key in ("name", "error95_mm"))
        shown.layers.append(Marks(name, places[own], each.colour, labels, radii))
        shown.structures.append(about)
        table += [{"cells": _cells(rows[row]), "points": [places[row].tolist()]} for row in own]
    shown.layers.append(Outline(MR_GLAND, upright(fusion.surface, axes), MR_COLOUR, dashed=True))
    shown.structures.append(
        {"name": MR_GLAND, "colour": MR_COLOUR, "volume_ml": fusion.surface.volume_ml}
    )
    if template := fusion.template:
        holes, along = template.holes, axes @ template.directions[:, 0]
        aimed = [rows[row]["hole"] for each in carried if each.is_target for row in each.rows]
        used = list(dict.fromkeys(filter(None, aimed)))
        for names, rings in ((used, True), (list(holes), False)):
            points = np.reshape([holes[name] for name in names], (-1, 3)) @ axes.T
            shown.layers.append(
                Holes("Template", points, names * rings, _HOLE_COLOUR, along, rings)
            )
        shown.structures.append({"name": "Template", "colour": _HOLE_COLOUR})
    if table:
        headings = ["", "95% within", *(["Hole", "Depth"] if template else [])]
        shown.tables.append({"title": "Targets", "headings": headings, "rows": table})
    return shown


def details(fusion: Fusion, carried: Sequence[Moving]) -> tuple[Shown, Content]:
    """The margins' targets; and the 3D view, the figures and the reasons for review."""
    pair, shown = fusion.pair, Shown()
    axes, grown = pair.us.axes, [each.structure for each in fusion.margins]
    for target, colour in zip(grown, map(hex_colour, colours_of(grown)), strict=True):
        name, mask = target.name, turned_volume(target.voxels(), axes)
        shown.layers.append(Outline(name, mask, colour))
        shown.structures.append({"name": name, "colour": colour, "volume_ml": target.volume_ml})
    items: list[Item] = [Mesh(MR_GLAND, upright(fusion.surface, axes), MR_COLOUR, 0.4)]
    framed = framing(items)
    for each in carried:
        if each.surface and each.structure.kind not in anatomy.ZONES:
            items.append(Mesh(each.structure.name, _moved(each.surface, fusion), each.colour))
    if not isinstance(pair.us.gland, Volume):
        items.append(Points(US_GLAND, pair.us.boundary.points[:500], US_COLOUR, 6))
    items.append(Points("Landmarks", pair.fitted.points[1] @ axes.T, _LANDMARK_COLOUR))
    middle = fusion.error95_mm(fusion.setup.mr.boundary.middle)[0]
    facts = [
        ("MR gland, before", f"{fusion.setup.mr.volume_ml:.1f} ml"),
        ("Error at its middle, 95%", f"{middle:.1f} mm"),
    ]
    if (errors := fusion.target_errors_mm) is not None:
        facts.append((f"Error at {len(errors)} check landmarks", f"{errors.mean():.1f} mm"))
    facts.append(("Ultrasound axes", pair.axes.code))
    content = {"items": [item_content(each) for each in items], "framing": framed, "facts": facts}
    return shown, content | {"reasons": list(fusion.reasons)}


def mr_layers(setup: Setup, carried: Sequence[Moving]) -> list[Layer]:
    """The gland and all that is carried, where they were drawn."""
    assert isinstance(setup.mr.gland, Volume)
    layers: list[Layer] = [Outline(MR_GLAND, setup.mr.gland, MR_COLOUR)]
    for each in carried:
        structure = each.structure
        if structure.mask and each.surface:
            layers.append(Outline(structure.name, structure.mask, each.colour))
        elif structure.points is not None:
            layers.append(
                Marks(structure.name, structure.points, each.colour, structure.point_names)
            )
    return layers


def landmark_marks(points: Array, names: Sequence[str]) -> Marks:
    """The landmarks of one side."""
    return Marks("Landmarks", points, _LANDMARK_COLOUR, names)


def landmark_table(
    fusion: Fusion | None, landmarks: Landmarks, handles: Sequence[str], axes: Array
) -> Content:
    """Each landmark, and how far apart the fit leaves its two points."""
    apart = [f"{mm:.1f} mm" for mm in fusion.pair.errors_mm(landmarks)] if fusion else []
    rows = [
        {
            "cells": [name, *apart[n : n + 1]],
            "points": [(axes @ us).tolist(), mr.tolist()],
            "step": handle,
        }
        for n, (name, mr, us, handle) in enumerate(
            zip(landmarks.names, *landmarks.points, handles, strict=True)
        )
    ]
    return {"title": "Landmarks", "headings": ["", *["Residual"] * bool(apart), ""], "rows": rows}


def _moved(surface: Surface, fusion: Fusion) -> Surface:
    return upright(Surface(fusion.to_us(surface.vertices), surface.faces), fusion.pair.us.axes)


def _cells(row: Mapping[str, Any]) -> list[str]:
    place = [row["hole"] or "none", f"{row['depth_mm']:.1f} mm"] if "hole" in row else []
    return [row["name"], f"{row['error95_mm']:.1f} mm", *place]
