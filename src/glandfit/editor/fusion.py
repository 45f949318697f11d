"""A fusion in the editor: the ultrasound gland and landmarks, with the targets following.

The page works in patient axes, whichever way the ultrasound's own coordinates run.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.editor import fusion_view
from glandfit.editor.backdrops import Backdrop
from glandfit.editor.case import Case, Content
from glandfit.editor.folder import Folder
from glandfit.editor.journal import Step
from glandfit.editor.shaped import Shape, Shaper
from glandfit.editor.steps import Shaping, numbers, one_of, point_on
from glandfit.errors import InputError
from glandfit.fusion.resampling import turned_volume
from glandfit.geometry import Array, Grid, Structure, Volume
from glandfit.pipeline.fuse.guides import Landmarks
from glandfit.pipeline.fuse.result import Fusion
from glandfit.pipeline.fuse.run import Setup
from glandfit.pipeline.segment.result import case_name
from glandfit.report.viewer import Marks, Outline, layer_content, view_content

GLAND = "gland"
ENOUGH_CLICKS = 8
_OVERRULED_MM = 5.0
"""A click takes the place of the points of a given outline that lie this near."""
_WHERE_TO_CLICK = (
    "Click the gland's edge: left, right, front and back on a middle axial slice, then the apex, "
    "the base and two more in the sagittal picture. Click only edges that you can see."
)


@dataclass(frozen=True, eq=False)
class _Fit:
    """What some steps come to. Without a `fusion`, `trouble` says why there is none."""

    shaping: Shaping
    shape: Shape | None
    """The ultrasound gland, if it was given whole."""
    given: Array
    """Otherwise, the given boundary points that still stand."""
    landmarks: Landmarks
    handles: list[str]
    """Of the landmarks."""
    fusion: Fusion | None
    trouble: str


class FusionCase(Case):
    """A fusion to correct, or to begin from an image alone.

    Args:
        folder: Where it is saved.
        setup: Its inputs.
        gland: The ultrasound's to start from, in its own coordinates: a mask, points or None.
        landmarks: Those to start from.
    """

    def __init__(
        self, folder: Folder, setup: Setup, gland: Volume | Array | None, landmarks: Landmarks
    ) -> None:
        self.setup, self.axes, self._landmarks = setup, setup.us.axes, landmarks
        us = setup.us.scan and turned_volume(setup.us.scan.volume, self.axes)
        mr = setup.mr.scan and setup.mr.scan.volume
        self._images = [us, mr]
        images = [(name, each) for name, each in (("Ultrasound", us), ("MR", mr)) if each]
        super().__init__(folder, [Backdrop.of(*each) for each in images])
        self._shaper, self._given = None, np.empty((0, 3))
        if isinstance(gland, Volume):
            mask = turned_volume(gland, self.axes)
            self._around = mask.cropped().grid.corners
            self.grid = _holding((us or mask).grid.axial(), self._around)
            self._shaper = Shaper(Structure("", mask).voxels(self.grid))
            self._shaper.prepare()
        else:
            self._around = self._given = self._given if gland is None else gland @ self.axes.T
            self.grid = us.grid.axial() if us else Grid.covering(self._given, 0.5, 30)
        assert isinstance(setup.mr.gland, Volume)
        self._mr_grid = (mr or setup.mr.gland).grid.axial()
        self._first = gland
        self._carried = fusion_view.carried_solids(setup)
        self._cached = lru_cache(3)(self._fitted)

    def layout(self) -> Content:
        counter, views = iter(range(2)), []
        around = (self._around if len(self._around) else None, self.setup.mr.boundary.points)
        for name, image, grid, points in zip(
            ("Ultrasound", "MR"), self._images, (self.grid, self._mr_grid), around, strict=True
        ):
            views.append(
                {**view_content(grid, points), "name": name, "image": image and next(counter)}
            )
        given = [
            self.setup.options.get(key)
            for key in ("mr", "us" if self._first is not None else "us_image")
        ]
        return {
            "name": " on ".join(case_name(each) for each in given if isinstance(each, Path)),
            "subject": fusion_view.patients(self.setup),
            "views": views,
            "tools": ["pull", "draw", "landmark", "move"],
            "commands": ["base", "apex", "keep", "clear"] if self._shaper else [],
            "adds": False,
            "hidden": [],
        }

    def next_step(self, asked: Mapping[str, Any], steps: Sequence[Step]) -> Step:
        fit = self._fit(steps)
        if asked.get("do") == "erase" and asked.get("step") in fit.handles:
            return {"do": "erase", "structure": "landmarks", "drops": [asked["step"]]}
        if asked.get("do") == "landmark":
            us, mr = point_on(asked.get("us"), self.grid), point_on(asked.get("mr"), self._mr_grid)
            step = {"do": "landmark", "structure": "landmarks", "us": us, "mr": mr}
            if fit.fusion and (trouble := self._fit([*steps, step]).trouble):
                raise InputError(f"That landmark was not added. {trouble}")
            return step
        one_of(asked.get("structure"), [GLAND])
        if fit.shape:
            return fit.shaping.next_step(asked, fit.shape.mask, fit.shape.middle)
        points = [*fit.given, *fit.shaping.points.values()] or [self.grid.centre]
        if fit.fusion:
            points = list(fit.fusion.surface.vertices[::20] @ self.axes.T)
        return fit.shaping.next_step(asked, None, np.mean(points, 0))

    def picture(self, steps: Sequence[Step]) -> Content:
        fit, about = (
            self._fit(steps),
            {"name": fusion_view.US_GLAND, "colour": fusion_view.US_COLOUR},
        )
        row: Content = {**about, **fit.shaping.marks(), "key": GLAND, "editable": True}
        content = (
            fusion_view.targets(fit.fusion, self._carried) if fit.fusion else fusion_view.Shown()
        )
        on_mr, on_us = fit.landmarks.points[0], fit.landmarks.points[1] @ self.axes.T
        layers = [*content.layers, Marks(about["name"], fit.given, about["colour"], dots=True)]
        marks = [fusion_view.landmark_marks(each, fit.landmarks.names) for each in (on_us, on_mr)]
        own: list[Content] = []
        if fit.shape:
            own.append({**about, "kind": "outline", "mask": fit.shape.packed})
            row["volume_ml"] = fit.shape.volume_ml
        elif fit.fusion:
            surface = fusion_view.upright(fit.fusion.us_gland.surface, self.axes)
            own.append(layer_content(Outline(about["name"], surface, about["colour"]), self.grid))
            row["volume_ml"] = surface.volume_ml
        tables = content.tables
        if fit.handles:
            tables = [
                *tables,
                fusion_view.landmark_table(fit.fusion, fit.landmarks, fit.handles, self.axes),
            ]
        return {
            "structures": [row, *content.structures],
            "layers": [
                [*own, *(layer_content(each, self.grid) for each in (marks[0], *layers))],
                [layer_content(marks[1], self._mr_grid)],
            ],
            "tables": tables,
            "hint": self._hint(fit),
        }

    def details(self, steps: Sequence[Step]) -> Content:
        fit = self._fit(steps)
        on_mr = fusion_view.mr_layers(self.setup, self._carried)
        content: Content = {"items": [], "reasons": [fit.trouble] * (not self._needs_clicks(fit))}
        later = fusion_view.Shown()
        if fit.fusion:
            later, content = fusion_view.details(fit.fusion, self._carried)
        return content | {
            "structures": later.structures,
            "layers": [
                [layer_content(each, self.grid) for each in later.layers],
                [layer_content(each, self._mr_grid) for each in on_mr],
            ],
        }

    def result(self, steps: Sequence[Step]) -> tuple[Fusion, dict[str, bytes]]:
        if (fit := self._fit(steps)).fusion is None:
            raise InputError(f"There is no fusion to save yet. {self._hint(fit)}")
        return fit.fusion, fit.fusion.files(self.folder.path)

    def across(self, view: int, point: object) -> list[float] | None:
        fusion, place = self._fit(self.journal.steps).fusion, numbers(point, (1, 3))
        if fusion is None:
            return None
        moved = fusion.to_us(place) @ self.axes.T if view else fusion.to_mr(place @ self.axes)
        return list(moved[0].tolist())

    def _fit(self, steps: Sequence[Step]) -> _Fit:
        with self._working:
            return self._cached(json.dumps(steps))

    def _fitted(self, text: str) -> _Fit:
        steps = json.loads(text)
        shaping, given = Shaping.of(GLAND, steps, self.grid), self._given
        shape, gland = self._shaper.shape(shaping) if self._shaper else None, self._first
        if shape and shaping.edits:
            gland = turned_volume(shape.mask, self.axes.T)
        elif clicks := list(shaping.points.values()):
            given = given[(np.linalg.norm(given[:, None] - clicks, axis=2) > _OVERRULED_MM).all(1)]
            gland = np.concatenate([given, clicks]) @ self.axes
        landmarks, handles = self._landmarks_after(steps)
        fusion, trouble = None, ""
        try:
            if shape and shape.box is None:
                raise InputError("Nothing is left of the ultrasound gland. Undo the last step.")
            fusion = self.setup.fit(gland, landmarks, edited=bool(steps))
        except InputError as error:
            trouble = str(error)
        return _Fit(shaping, shape, given, landmarks, handles, fusion, trouble)

    def _landmarks_after(self, steps: Sequence[Step]) -> tuple[Landmarks, list[str]]:
        first = self._landmarks
        pairs = {f"given {n}": (name, first.points[:, n]) for n, name in enumerate(first.names)}
        for place, step in enumerate(steps):
            if step["do"] == "landmark":
                taken = {name for name, _ in pairs.values()}
                name = next(f"L{n}" for n in range(1, len(taken) + 2) if f"L{n}" not in taken)
                pairs[f"drawn {place}"] = name, np.array([step["mr"], step["us"] @ self.axes])
            elif step["structure"] == "landmarks":
                del pairs[step["drops"][0]]
        points = np.reshape([pair for _, pair in pairs.values()], (-1, 2, 3)).swapaxes(0, 1)
        return Landmarks(points, [name for name, _ in pairs.values()], first.notes), list(pairs)

    def _needs_clicks(self, fit: _Fit) -> bool:
        points = np.reshape([*fit.given, *fit.shaping.points.values()], (-1, 3))
        if fit.shape or len(points) < ENOUGH_CLICKS:
            return not fit.shape
        return fit.fusion is None and "one plane" in fit.trouble

    def _hint(self, fit: _Fit) -> str:
        if self._needs_clicks(fit):
            return f"{_WHERE_TO_CLICK} Points so far: {len(fit.shaping.points)}."
        if fit.trouble or fit.shape:
            return fit.trouble
        return (
            "Click or draw wherever the outline misses the edge. Drag a point to move it; "
            "Delete removes it. Landmarks make the inside more certain."
        )


def _holding(grid: Grid, points: Array) -> Grid:
    """The grid, made larger where a contour reaches beyond it."""
    indices = np.rint(grid.to_indices(points)).astype(int)
    return grid.window(np.minimum(indices.min(0), 0), np.maximum(indices.max(0) + 1, grid.shape))
