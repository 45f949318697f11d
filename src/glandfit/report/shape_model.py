"""The report of a shape model: its mean, its modes, and the bootstrap that built it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from glandfit.geometry import Surface
from glandfit.medial import Figure, ShapeModel, surface_of
from glandfit.medial.bootstrap import converged
from glandfit.medial.boundary import skin_of
from glandfit.medial.variation import PatientVariation
from glandfit.report.chart import Series, chart
from glandfit.report.page import render
from glandfit.report.scene import Item, Lines, Mesh, Points, scene
from glandfit.report.shape_picture import links_of


def model_report(
    model: ShapeModel,
    modes: int = 5,
    deviations: float = 2.0,
    *,
    cases: Sequence[Mapping[str, Any]] = (),
    failures: Mapping[str, str] | None = None,
    variation: PatientVariation | None = None,
) -> str:
    """The page of `shape show` and `shape build`.

    Args:
        model: What to show.
        modes: How many of its modes.
        deviations: How far each one's slider goes, in standard deviations.
        cases: The rows of a build's table of scores.
        failures: The cases that it left out, and why.
        variation: That within and between its patients.
    """
    held = model.shares.cumsum()
    return render(
        "shape_model.html",
        title="Shape model",
        model=model,
        volume_ml=surface_of(model.mean).volume_ml,
        needed={share: int(np.searchsorted(held, share / 100)) + 1 for share in (90, 98)},
        converged=converged(model),
        mean=scene(figure_items(model.mean)),
        modes=[_mode(model, mode, deviations) for mode in range(len(model.modes[:modes]))],
        curves=_curves(model),
        cases=sorted(cases, key=lambda row: row["dice"]),
        failures=failures or {},
        variation=variation and variation.to_json(),
    )


def figure_items(figure: Figure, step: int | None = None) -> list[Item]:
    """A figure's boundary, lattice and spokes, for a 3D view."""
    return [
        Mesh("Boundary", light_surface(figure), opacity=0.45, step=step),
        Lines("Lattice", links_of(figure), width_px=3, step=step),
        Points("Lattice", figure.centres, step=step),
        Lines("Spokes", figure.segments, "#b3452e", step=step),
    ]


def light_surface(figure: Figure) -> Surface:
    """A figure's boundary with a quarter of the vertices of `surface_of`."""
    skin = skin_of(figure.lattice)
    return Surface(skin.nodes(figure), skin.mesh.triangles)


def _mode(model: ShapeModel, mode: int, deviations: float) -> Markup:
    steps = np.linspace(-deviations, deviations, 5)
    figures = (model.figure(each * np.eye(mode + 1)[mode]) for each in steps)
    return scene(
        [item for step, figure in enumerate(figures) for item in figure_items(figure, step)],
        caption=f"Mode {mode + 1}: {model.shares[mode]:.1%} of the variance",
        steps=[f"{each:+g} SD" if each else "mean" for each in steps],
        start=len(steps) - 1,
    )


def _curves(model: ShapeModel) -> dict[str, str]:
    charts = {}
    for key, label in (("match", "Image match"), ("dice", "Dice")):
        if mean := model.history.get(key):
            rounds = np.arange(1, len(mean) + 1)
            worst = Series("worst case", rounds, model.history[f"worst_{key}"])
            charts[f"{label} by round"] = chart(
                [Series("mean", rounds, mean), worst], "Round", label
            )
    held = 100 * np.append(0, model.shares.cumsum())
    variance = chart([Series("", np.arange(len(held)), held)], "Modes", "Variance held (%)")
    return charts | {"Variance by number of modes": variance}
