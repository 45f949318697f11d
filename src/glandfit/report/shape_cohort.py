"""The reports of `shape compare`, `shape classify` and `shape regress`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup

from glandfit.geometry import Array
from glandfit.medial import Figure
from glandfit.medial.aligned import AlignedShapes
from glandfit.medial.comparison import Quality
from glandfit.medial.effects import ShapeEffect
from glandfit.medial.groups import GroupAnalysis
from glandfit.report.chart import Series, chart
from glandfit.report.page import COLOURS, render
from glandfit.report.scene import Item, Mesh, Points, scene
from glandfit.report.shape_model import light_surface

_MEASURES = {
    "generalisation": "Generalisation (Dice)",
    "specificity": "Specificity (Dice)",
    "compactness": "Compactness (share of variance)",
    "unfolded": "Legality (share without a crease)",
}
_INWARD_TO_OUTWARD = np.array([[33, 102, 172], [236, 236, 236], [190, 40, 40]])


def comparison_report(
    qualities: Mapping[str, Sequence[Quality]], summary: Mapping[str, Any]
) -> str:
    """The page of `shape compare`, from each model's curve and the content of `result.json`."""
    return render(
        "shape_comparison.html",
        title="M-rep against point model",
        qualities=qualities,
        summary=summary,
        failures=summary["failures"],
        curves={label: quality_chart(qualities, key) for key, label in _MEASURES.items()},
    )


def quality_chart(qualities: Mapping[str, Sequence[Quality]], measure: str) -> str:
    """One field of `Quality` against the number of modes, for each model."""
    curves = [
        Series(name, [each.modes for each in curve], [getattr(each, measure) for each in curve])
        for name, curve in qualities.items()
    ]
    if measure == "unfolded":
        curves.append(Series("", [0], [0], "rule"))
    return chart(curves, "Modes", _MEASURES[measure])


def groups_report(
    shapes: AlignedShapes,
    found: GroupAnalysis,
    summary: Mapping[str, Any],
    cases: Sequence[Mapping[str, Any]],
) -> str:
    """The page of `shape classify`. `summary` is its `result.json`, and `cases` rate its fits."""
    names = [group["name"] for group in summary["groups"]]
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (found.separation.groups, found.separation.predicted), 1)
    means = [
        Mesh(name, light_surface(figure), colour, 0.4)
        for name, figures, colour in zip(names, found.group_means, COLOURS, strict=False)
        for figure in figures.values()
    ]
    outermost = np.where(found.effect.boundary.significant, found.offsets_mm.argmax(0), -1)
    marks = {f"{name} is fuller": outermost == group for group, name in enumerate(names)}
    return render(
        "shape_groups.html",
        title="Shape by group",
        summary=summary,
        cases=cases,
        confusion=confusion.tolist(),
        histogram=shuffles_chart(found),
        places=_places(shapes, found.effect, marks, COLOURS),
        means=scene(means),
        failures=summary["failures"],
    )


def shuffles_chart(found: GroupAnalysis) -> str:
    """The classifier's score among those of the shuffles."""
    counts, edges = np.histogram(found.separation.shuffled, 40, (0, 1))
    score = found.separation.balanced_accuracy
    bars = Series("Shuffled", (edges[1:] + edges[:-1]) / 2, counts, "bars", "#a9b3bf")
    mark = Series("True groups", [score, score], [0, counts.max()], "rule", "#b3452e")
    return chart([bars, mark], "Balanced accuracy", "Permutations")


def regression_report(
    shapes: AlignedShapes,
    effect: ShapeEffect,
    summary: Mapping[str, Any],
    cases: Sequence[Mapping[str, Any]],
    steps: Mapping[float, Mapping[str, Figure]],
    scatter: str,
) -> str:
    """The page of `shape regress`.

    Args:
        shapes: The cohort.
        effect: Its regression.
        summary: The content of `result.json`.
        cases: The quality of each fit.
        steps: The expected figures at some values of the covariate, rising.
        scatter: The chart of the cases.
    """
    slopes, significant = effect.offsets_mm[0], effect.boundary.significant
    limit = np.abs(slopes).max() + 1e-12
    colours = np.stack([np.interp(slopes, (-limit, 0, limit), c) for c in _INWARD_TO_OUTWARD.T], 1)
    marks = {"Moves out": significant & (slopes > 0), "Moves in": significant & (slopes < 0)}
    along = [
        Mesh(name or "Expected shape", light_surface(figure), colour, step=step)
        for step, figures in enumerate(steps.values())
        for (name, figure), colour in zip(figures.items(), cycle(COLOURS))
    ]
    return render(
        "shape_regression.html",
        title="Shape against a covariate",
        summary=summary,
        slopes=scene([Mesh("Slope", shapes.surface, "#c9ced6", colours=colours.astype(np.uint8))]),
        places=_places(shapes, effect, marks, ("#be2828", "#2166ac")),
        along=scene(along, steps=[f"{value:.4g}" for value in steps], start=len(steps) - 1),
        cases=cases,
        scatter=scatter,
        failures=summary["failures"],
    )


def _places(
    shapes: AlignedShapes, effect: ShapeEffect, marks: Mapping[str, Array], colours: Sequence[str]
) -> Markup:
    """The mean, with the nodes that each mark selects and the atoms that differ."""
    points = [
        Points(name, shapes.surface.vertices[chosen], colour)
        for (name, chosen), colour in zip(marks.items(), colours, strict=False)
    ]
    points.append(
        Points("Atoms that differ", shapes.centres[effect.atoms.significant], width_px=12)
    )
    mean: Item = Mesh("Mean", shapes.surface, "#c9ced6", 0.6)
    return scene([mean, *(each for each in points if len(each.points))])
