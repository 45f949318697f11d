"""A result of `segment` in the editor: its gland, zones and other structures."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.editor.backdrops import backdrops_of, choices
from glandfit.editor.case import Case, Content
from glandfit.editor.folder import Folder, summary_in
from glandfit.editor.journal import Step
from glandfit.editor.saved import Saved, doubts_in
from glandfit.editor.shaped import Shape, Shaper
from glandfit.editor.steps import Shaping, one_of
from glandfit.errors import InputError
from glandfit.geometry import Structure, Volume
from glandfit.geometry.structure import Origin, colours_of
from glandfit.measures.gland import measure
from glandfit.measures.margins import targets_of
from glandfit.measures.zones import (
    PERIPHERAL,
    TRANSITION,
    lesion_places,
    zone_structures,
    zones_within,
)
from glandfit.pipeline.segment.result import Result, case_name, subject_of
from glandfit.pipeline.segment.run import check_options, edited
from glandfit.pipeline.sources import inputs_file
from glandfit.report.page import hex_colour
from glandfit.report.scene import Item, Mesh, framing, item_content
from glandfit.report.viewer import Layer, Marks, Outline, layer_content, view_content

GLAND, ZONE = "gland", "zone"
"""The keys of the gland and the transition zone. Others are such as `given 0` and `drawn 7`."""
MOST_STRUCTURES = 60
_DRAW_FIRST = "Draw round it on its first and last slices and a few between: the rest is filled in."


@dataclass(frozen=True, eq=False)
class _Part:
    """A structure that can be edited, as some steps leave it."""

    key: str
    structure: Structure
    """Its name and identity. Its mask is out of date."""
    shaping: Shaping
    shape: Shape

    def current(self) -> Structure:
        if not self.shaping.edits:
            return self.structure
        origin: Origin = "semiautomatic" if "automatic" in self.structure.origin else "manual"
        return replace(self.structure.with_mask(self.shape.box or self.shape.mask), origin=origin)


class ContourCase(Case):
    """A segmentation to correct.

    Args:
        folder: Where it is saved.
        saved: Its first result.
        images: Further images to offer under the contour.
        name: The case's, by default that of the scan's file.
        index: The address of its batch's index page, for its report.
    """

    def __init__(
        self,
        folder: Folder,
        saved: Saved,
        images: Sequence[Path] = (),
        name: str | None = None,
        index: str | None = None,
    ) -> None:
        super().__init__(folder, backdrops_of(saved.scan, saved.inputs["scan"], images))
        self.saved, self.index, self.grid = saved, index, saved.scan.volume.grid.axial()
        self.name = name or case_name(saved.inputs["scan"])
        self._given = {GLAND: Structure(saved.name, saved.gland, origin="automatic")}
        # A zone that was added as a structure is edited as one, and the other follows on saving.
        if saved.zones is not None and not any(each.kind in anatomy.ZONES for each in saved.others):
            self._given[ZONE] = zone_structures(saved.zones, saved.zones_origin)[1]
        self._given |= {f"given {n}": s for n, s in enumerate(saved.others) if s.is_solid}
        self._shapers = {
            GLAND: Shaper(saved.gland.resampled(self.grid, nearest=True), saved.probability)
        }
        self._zones = lru_cache(2)(self._fitted_zones)
        # While the page loads, so that the first click is as quick as the next.
        threading.Thread(target=self._shapers[GLAND].prepare).start()

    def layout(self) -> Content:
        gland, series = self._shaper(GLAND).first, self.saved.scan.dicom
        _, flagged = doubts_in(self.saved.summary)
        view = view_content(
            self.grid, gland.box.grid.corners if gland.box else None, gland.middle, flagged
        )
        return {
            "name": self.name,
            "subject": subject_of(series) if series else {},
            "views": [{**view, "name": "Scan", "image": 0, "choices": choices(self.backdrops)}],
            "tools": ["pull", "draw", "disc", "move"],
            "commands": ["base", "apex", "keep", "clear"],
            "adds": True,
            "hidden": [kind.name for kind in anatomy.ZONES if ZONE in self._given],
        }

    def next_step(self, asked: Mapping[str, Any], steps: Sequence[Step]) -> Step:
        parts = self._parts(steps)
        if asked.get("do") == "new":
            if len(parts) >= MOST_STRUCTURES:
                raise InputError(f"A case takes at most {MOST_STRUCTURES} structures.")
            name = self._new_name(asked.get("name"), parts)
            return {"do": "new", "structure": f"drawn {len(steps)}", "name": name}
        part = parts[one_of(asked.get("structure"), list(parts))]
        if asked.get("do") in ("rename", "remove"):
            one_of(part.key, [key for key in parts if key not in (GLAND, ZONE)])
            self._check_no_margin_needs(part.structure)
            if asked["do"] == "remove":
                return {"do": "remove", "structure": part.key}
            del parts[part.key]
            name = self._new_name(asked.get("name"), parts)
            return {"do": "rename", "structure": part.key, "name": name}
        shape = self._shown(part, parts)
        if shape.box is None and asked.get("do") != "slice":
            raise InputError(f"{part.structure.name} has no outline yet. Draw a slice of it first.")
        return part.shaping.next_step(asked, shape.mask, shape.middle)

    def picture(self, steps: Sequence[Step]) -> Content:
        parts, rows, layers = self._parts(steps), [], []
        colours = colours_of([part.structure for part in parts.values()])
        for part, colour in zip(parts.values(), map(hex_colour, colours), strict=True):
            about = {"name": part.structure.name, "colour": colour}
            rows.append({**about, **part.shaping.marks(), "key": part.key, "editable": True})
            # Fitting the zones to the gland can wait for the details, unless they are being edited.
            if part.key != ZONE or (steps and steps[-1]["structure"] == ZONE):
                shape = self._shown(part, parts)
                layers.append({**about, "kind": "outline", "mask": shape.packed})
                rows[-1] |= {"volume_ml": shape.volume_ml, "empty": shape.box is None}
                rows[-1] |= (
                    {"middle": shape.middle.tolist()} if shape.box else {"hint": _DRAW_FIRST}
                )
                rows[-1]["removable"] = part.key not in (GLAND, ZONE)
        return {"structures": rows, "layers": [layers]}

    def details(self, steps: Sequence[Step]) -> Content:
        parts = self._parts(steps)
        gland, saved = parts[GLAND].shape, self.saved
        reasons, _ = doubts_in(summary_in(self.folder.path))
        if gland.box is None:
            return {"items": [], "reasons": reasons}
        zones, others = self._zones_of(parts), self._others(parts)
        first = Structure(saved.name, gland.mask)
        follow = zone_structures(zones, "automatic") if zones else []
        try:
            targets = targets_of(saved.margins, first, [*follow, *others], self.grid)
        except InputError as error:
            targets, reasons = [], [*reasons, str(error)]
        follow += [each.structure for each in targets]
        reasons += [each.warning for each in targets if each.warning]
        every = [*(part.structure for part in parts.values()), *follow, *self._fixed]
        colour = {
            s.name: hex_colour(c)
            for s, c in reversed([*zip(every, colours_of(every), strict=True)])
        }
        layers: list[Layer] = [
            Outline(each.name, each.voxels(), colour[each.name]) for each in follow
        ]
        layers += [
            Marks(each.name, each.drawn_points(), colour[each.name], each.point_names)
            for each in self._fixed
        ]
        inner = [each for each in others if each.is_solid and each.kind is not anatomy.BODY]
        items: list[Item] = [
            Mesh(saved.name, gland.surface, colour[saved.name], 0.45 if inner else 1)
        ]
        framed = framing(items)
        items += [
            Mesh(part.structure.name, part.shape.surface, colour[part.structure.name])
            for part in parts.values()
            if part.shape.box and any(each.name == part.structure.name for each in inner)
        ]
        return {
            "structures": [
                {"name": each.name, "colour": colour[each.name], "volume_ml": each.volume_ml}
                for each in (*follow, *self._fixed)
            ],
            "layers": [[layer_content(each, self.grid) for each in layers]],
            "items": [item_content(each) for each in items],
            "framing": framed,
            "facts": self._facts(gland, zones, inner, changed=bool(parts[GLAND].shaping.edits)),
            "reasons": reasons,
        }

    def result(self, steps: Sequence[Step]) -> tuple[Result, dict[str, bytes]]:
        parts, saved = self._parts(steps), self.saved
        if empty := [part.structure.name for part in parts.values() if part.shape.box is None]:
            raise InputError(
                f"{empty[0]} has no outline, so nothing was saved. Draw it, or remove it."
            )
        grid, zones = saved.scan.volume.grid, self._zones_of(parts)
        result = edited(
            saved.scan,
            parts[GLAND].shape.mask.resampled(grid, nearest=True),
            self._others(parts),
            zones=zones and zones.resampled(grid, nearest=True),
            psa=saved.options.get("psa"),
            margins=saved.margins,
            name=saved.name,
            earlier=saved.summary,
            model=saved.inputs.get("model"),
        )
        if ZONE in parts:
            result = replace(result, zones_origin=parts[ZONE].current().origin)
        if not parts[GLAND].shaping.edits:
            # Drawing a lesion answers no doubt about the gland.
            result = result.with_reasons(*doubts_in(saved.summary))
        record = inputs_file(self.folder.path, saved.inputs, saved.scan.volume)
        return result, result.files(self.name, self.index) | record

    @property
    def _fixed(self) -> list[Structure]:
        """Points and lines, which are shown and saved but not edited."""
        return [each for each in self.saved.others if not each.is_solid]

    def _parts(self, steps: Sequence[Step]) -> dict[str, _Part]:
        structures = dict(self._given)
        for step in steps:
            key = step["structure"]
            if step["do"] == "new":
                structures[key] = Structure(step["name"], origin="manual")
            elif step["do"] == "rename":
                structures[key] = structures[key].renamed(step["name"])
            elif step["do"] == "remove":
                del structures[key]
        shapings = {key: Shaping.of(key, steps, self.grid) for key in structures}
        return {
            key: _Part(key, structure, shapings[key], self._shaper(key).shape(shapings[key]))
            for key, structure in structures.items()
        }

    def _shaper(self, key: str) -> Shaper:
        if key not in self._shapers:
            given, first = self._given.get(key), Volume(np.zeros(self.grid.shape, bool), self.grid)
            self._shapers[key] = Shaper(
                given.voxels(self.grid) if given and given.is_solid else first
            )
        return self._shapers[key]

    def _others(self, parts: Mapping[str, _Part]) -> list[Structure]:
        return [
            *(p.current() for key, p in parts.items() if key not in (GLAND, ZONE)),
            *self._fixed,
        ]

    def _shown(self, part: _Part, parts: Mapping[str, _Part]) -> Shape:
        """The transition zone is cut to the gland, and grows with it."""
        zones = self._zones_of(parts) if part.key == ZONE else None
        return Shape(zones.with_array(zones.array == TRANSITION)) if zones else part.shape

    def _zones_of(self, parts: Mapping[str, _Part]) -> Volume | None:
        if ZONE not in parts or parts[GLAND].shape.box is None:
            return None
        return self._zones(parts[GLAND].shape, parts[ZONE].shape)

    def _fitted_zones(self, gland: Shape, transition: Shape) -> Volume:
        zones = self._shaper(GLAND).first.mask.array * np.uint8(PERIPHERAL)
        zones[transition.mask.array] = TRANSITION
        return zones_within(gland.mask, Volume(zones, self.grid))

    def _new_name(self, asked: object, parts: Mapping[str, _Part]) -> str:
        name = asked.strip() if isinstance(asked, str) else ""
        check_options(psa=None, margins=(), name=name)
        if anatomy.kind_of(name) in (anatomy.PROSTATE, *anatomy.ZONES * (ZONE in parts)):
            raise InputError(f"{name} is there already: choose it in the list, and edit it.")
        taken = [*(part.structure for part in parts.values()), *self._fixed]
        names = {each.name.casefold() for each in taken}
        names |= {each.name.casefold() for each in self.saved.margins}
        offers = (name, *(f"{name[:13]} {number}" for number in range(2, len(names) + 3)))
        return next(offer for offer in offers if offer.casefold() not in names)

    def _check_no_margin_needs(self, own: Structure) -> None:
        for margin in self.saved.margins:
            words = f"{margin.of}+{margin.avoid}".casefold().split("+")
            if any(
                word == own.name.casefold() or (own.kind and own.kind is anatomy.kind_of(word))
                for word in words
            ):
                raise InputError(f"The margin {margin.name} needs {own.name}, so it must stay.")

    def _facts(
        self, gland: Shape, zones: Volume | None, others: Sequence[Structure], *, changed: bool
    ) -> list[tuple[str, str]]:
        summary, psa = self.saved.summary, self.saved.options.get("psa")
        measures = measure(gland.mask, gland.surface, psa=psa)
        volume = f"{measures.volume_ml:.1f} ml"
        if changed and (before := summary["volume_ml"]):
            volume += f" ({measures.volume_ml - before:+.1f})"
        diameters = " \N{MULTIPLICATION SIGN} ".join(f"{mm:.0f}" for mm in measures.dimensions_mm)
        facts = [("Volume", volume), ("Diameters", f"{diameters} mm")]
        if measures.psa_density is not None:
            facts.append(("PSA density", f"{measures.psa_density:.3f} ng/ml²"))
        if not changed and summary.get("expected_dice"):
            facts.append(("Expected Dice", f"{summary['expected_dice']:.2f}"))
        for each in others:
            if each.kind in (anatomy.LESION, anatomy.GTV):
                place = lesion_places(each.voxels(), gland.mask, zones, measures.sectors)
                facts.append((each.name, place["sector"]))
        return facts
