"""The report of a shape model: its mean, its modes, and the bootstrap that built it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup

from glandfit.geometry import Surface
from glandfit.medial import Figure, surface_of
from glandfit.medial.bootstrap import converged
from glandfit.medial.boundary import basis_of
from glandfit.medial.several import AnyModel, figures_of, means_of, parts_of
from glandfit.medial.variation import PatientVariation
from glandfit.report.chart import Series, chart
from glandfit.report.page import COLOURS, render
from glandfit.report.scene import Item, Lines, Mesh, Points, scene
from glandfit.report.shape_picture import links_of


def model_report(
    model: AnyModel,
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
    held, means, parts = model.shares.cumsum(), means_of(model), parts_of(model).values()
    return render(
        "shape_model.html",
        title="Shape model",
        model=model,
        lattices={name: mean.lattice for name, mean in means.items()},
        volumes_ml={name: surface_of(mean).volume_ml for name, mean in means.items()},
        needed={share: int(np.searchsorted(held, share / 100)) + 1 for share in (90, 98)},
        converged=all(map(converged, parts)),
        rounds=max(len(part.history.get("match", [])) for part in parts),
        mean=scene(figure_items(means)),
        modes=[_mode(model, mode, deviations) for mode in range(len(model.modes[:modes]))],
        curves=_curves(model),
        cases=sorted(cases, key=lambda row: row["dice"]),
        failures=failures or {},
        variation=variation and variation.to_json(),
    )


def figure_items(figures: Mapping[str, Figure], step: int | None = None) -> list[Item]:
    """The boundaries, lattices and spokes of a shape's structures, for a 3D view."""
    items: list[Item] = []
    for (name, figure), colour in zip(figures.items(), cycle(COLOURS)):
        items += [
            Mesh(name or "Boundary", light_surface(figure), colour, opacity=0.45, step=step),
            Lines("Lattice", links_of(figure), width_px=3, step=step),
            Points("Lattice", figure.centres, width_px=8 / len(figures) ** 0.5, step=step),
            Lines("Spokes", figure.segments, "#b3452e", shown=len(figures) == 1, step=step),
        ]
    return items


def light_surface(figure: Figure) -> Surface:
    """A figure's boundary with a quarter of the vertices of `surface_of`."""
    basis = basis_of(figure.lattice)
    return Surface(basis.nodes(figure), basis.mesh.triangles)


def _mode(model: AnyModel, mode: int, deviations: float) -> Markup:
    steps = np.linspace(-deviations, deviations, 5)
    shapes = (figures_of(model, each * np.eye(mode + 1)[mode], raw=True) for each in steps)
    return scene(
        [item for step, shape in enumerate(shapes) for item in figure_items(shape, step)],
        caption=f"Mode {mode + 1}: {model.shares[mode]:.1%} of the variance",
        steps=[f"{each:+g} SD" if each else "mean" for each in steps],
        start=len(steps) - 1,
    )


def _curves(model: AnyModel) -> dict[str, str]:
    charts = {}
    for name, part in parts_of(model).items():
        for key, measure in (("match", "Image match"), ("dice", "Dice")):
            if mean := part.history.get(key):
                rounds, label = np.arange(1, len(mean) + 1), measure + f" of {name}" * bool(name)
                worst = Series("worst case", rounds, part.history[f"worst_{key}"])
                curves = [Series("mean", rounds, mean), worst]
                charts[f"{label} by round"] = chart(curves, "Round", label)
    held = 100 * np.append(0, model.shares.cumsum())
    variance = chart([Series("", np.arange(len(held)), held)], "Modes", "Variance held (%)")
    return charts | {"Variance by number of modes": variance}
