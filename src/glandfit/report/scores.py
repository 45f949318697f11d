"""Plots of a cross-validation."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from glandfit.geometry import Array
from glandfit.measures.overlap import THIRDS
from glandfit.report.drawing import GREY, Panel, png

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_HEIGHT, _MARGINS = 440, (50, 50, 15, 35)
_DICE = {value / 10: f"{value / 10:g}" for value in range(0, 11, 2)}
_MOST_NAMED = 12


def score_plots(cases: Sequence[Mapping[str, Any]]) -> bytes:
    """A PNG: each case's Dice beside the baseline, Dice by third, and volume against volume."""
    rows = sorted(cases, key=lambda row: row["dice"])

    def column(key: str) -> Array:
        return np.array([row.get(key) for row in rows], float)

    rank, volumes = np.arange(1, len(rows) + 1), np.c_[column("reference_ml"), column("volume_ml")]
    ranked = Panel((680, _HEIGHT), (0, len(rows) + 1), (0, 1), _MARGINS)
    numbers = rank[:: len(rows) // 10 + 1].tolist()
    ranked.axes("Cases, worst first", "Dice", {each: str(each) for each in numbers}, _DICE)
    step = 10 * np.ceil(np.nanmax(volumes, initial=1) / 50)
    ticks = {step * each: f"{step * each:g}" for each in range(6)}
    paired = Panel((420, _HEIGHT), (0, 5 * step), (0, 5 * step), _MARGINS)
    paired.axes("Reference (ml)", "Found (ml)", ticks, ticks)
    paired.line([(0, 0), (5 * step, 5 * step)], GREY, thin=True)

    ranked.dots(_known(np.c_[rank, column("baseline_dice")]), GREY, 2)
    legend, sites = (
        {"Fixed ellipsoid": GREY},
        np.array([row.get("site") or "glandfit" for row in rows]),
    )
    for site, colour in zip(np.unique(sites).tolist(), cycle(_COLOURS)):
        ranked.dots(np.c_[rank, column("dice")][sites == site], colour, 4)
        paired.dots(_known(volumes[sites == site]), colour)
        legend[site] = colour
    for line, (name, colour) in enumerate(list(legend.items())[:_MOST_NAMED]):
        ranked.text(name, (len(rows) + 1, 0), (-5, -12 - 18 * line), 1, colour)

    thirds = Panel((330, _HEIGHT), (-0.5, len(THIRDS) - 0.5), (0, 1), _MARGINS)
    thirds.axes("Quartiles, and every case", "Dice", dict(enumerate(THIRDS)), _DICE)
    for x, third in enumerate(THIRDS):
        if len(scores := _known(np.c_[np.full(len(rows), x), column(f"{third}_dice")])):
            low, median, high = np.quantile(scores[:, 1], [0.25, 0.5, 0.75])
            thirds.dots(scores, GREY, 2)
            box = [(x - 0.25, low), (x + 0.25, low), (x + 0.25, high), (x - 0.25, high)]
            thirds.line(box, closed=True)
            thirds.line([(x - 0.25, median), (x + 0.25, median)], _COLOURS[1])
    return png([[ranked, thirds, paired]])


def _known(points: Array) -> Array:
    return points[np.isfinite(points).all(1)]
