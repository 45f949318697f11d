"""Pictures of what an appearance model has learnt, as PNG files."""

from collections.abc import Sequence

import numpy as np

from glandfit.appearance import AppearanceModel
from glandfit.appearance.level import FEATURES
from glandfit.appearance.stack import LANDMARKS, surface_of
from glandfit.report.drawing import GREY, INK, Panel, caption, png

MODES = 3
DEVIATIONS = (-2, 0, 2)
_COLOURS = ("#0072b2", INK, "#d55e00")
_SIDE, _NAME_WIDTH, _LINE = 130, 70, 24
_VIEW = np.array([[0.5, 0.866, 0], [-0.18, 0.104, 0.978], [0.847, -0.489, 0.208]])
"""Rows: the picture's right, its up and the way to the viewer, in the patient."""


def shape_modes(model: AppearanceModel) -> bytes:
    """For five levels: the triangulated mean shape, and the contour along each first mode."""
    reach = max(np.abs(level.mean).max() for level in model.levels) * 1.05
    rows = _by_level(model, 1 + MODES, reach)
    for index, (first, *others) in rows.items():
        level = model.levels[index]
        for triangle in level.mean[level.textures[0].warp.triangles]:
            first.line(triangle, GREY, closed=True, thin=True)
        first.line(level.mean[:LANDMARKS], closed=True)
        for panel, mode, variance in zip(others, level.modes, level.variances, strict=False):
            for steps, colour in zip(DEVIATIONS, _COLOURS, strict=True):
                shape = level.mean + steps * np.sqrt(variance) * mode.reshape(-1, 2)
                panel.line(shape[:LANDMARKS], colour, closed=True)
    titles = ["Mean and mesh", *(f"Mode {number + 1}" for number in range(MODES))]
    return _sheet("Shape: -2 SD in blue, +2 SD in orange", titles, rows)


def texture_modes(model: AppearanceModel) -> bytes:
    """For five levels: the contrast of the mean texture, and two deviations along each mode."""
    rows = _by_level(model, 1 + 2 * MODES)
    for index, row in rows.items():
        texture = model.levels[index].textures[-1]
        steps = 2 * np.sqrt(texture.variances[:MODES, None]) * texture.modes[:MODES]
        offsets = [0, *(sign * step for step in steps for sign in (-1, 1))]
        limit = 2.5 / np.sqrt(texture.mean.size)  # A texture has unit length.
        for panel, offset in zip(row, offsets, strict=False):
            patch = texture.warp.patch((texture.mean + offset).reshape(FEATURES, -1)[0], np.nan)
            panel.greys(0.5 + patch / limit / 2)
    titles = ["Mean", *(f"Mode {n + 1}, {sign}2 SD" for n in range(MODES) for sign in "-+")]
    return _sheet("Texture", titles, rows)


def surface_modes(model: AppearanceModel) -> bytes:
    """The 3D surface along each first mode, seen from the patient's left and a little in front."""
    count = min(MODES, len(model.shape.deviations))
    reach = np.abs(model.shape.mean).max() * 1.35
    rows = [
        [Panel((220, 220), (-reach, reach), (-reach, reach)) for _ in DEVIATIONS]
        for _ in range(max(count, 1))
    ]
    for mode, row in enumerate(rows[:count]):
        for panel, steps in zip(row, DEVIATIONS, strict=True):
            surface = surface_of(model.shape.instance(steps * np.eye(count)[mode]))
            triangles, normals = surface.triangles @ _VIEW.T, surface.face_vectors @ _VIEW.T
            lights = np.abs(normals @ (-0.3, 0.4, 0.866)) / (
                np.linalg.norm(normals, axis=1) + 1e-12
            )
            for face in np.argsort(triangles[..., 2].mean(1)):
                panel.fill(triangles[face, :, :2], "#e8b08a", 0.4 + 0.6 * lights[face])
            panel.text(f"Mode {mode + 1}, {steps:+} SD" if steps else "Mean", (0, reach), (0, 12))
    return png(rows)


def _by_level(model: AppearanceModel, columns: int, reach: float = 1) -> dict[int, list[Panel]]:
    """A row of bare panels for each of five levels, with the base first."""
    chosen = np.linspace(len(model.levels) - 1, 0, 5).round().astype(int).tolist()
    sides = ((_SIDE, _SIDE), (-reach, reach), (reach, -reach))
    return {index: [Panel(*sides) for _ in range(columns)] for index in chosen}


def _sheet(heading: str, titles: Sequence[str], rows: dict[int, list[Panel]]) -> bytes:
    names = {max(rows): "Base", min(rows): "Apex"}
    return png(
        [
            [caption(heading, (_NAME_WIDTH + _SIDE * len(titles), _LINE))],
            [Panel((_NAME_WIDTH, _LINE)), *(caption(each, (_SIDE, _LINE)) for each in titles)],
            *(
                [caption(names.get(index, f"Level {index + 1}"), (_NAME_WIDTH, _SIDE)), *row]
                for index, row in rows.items()
            ),
        ]
    )
