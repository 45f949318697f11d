"""Small charts as SVG, for `<img class="plot" src="{{ chart }}">` and for notebooks."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from glandfit.geometry import Array

_COLOURS = ("#1f6fb2", "#d9730d", "#2e8b57", "#8e44ad")
_WIDTH, _HEIGHT = 440, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 424, 34, 254


@dataclass(frozen=True, eq=False)
class Series:
    """One set of values in a chart.

    Attributes:
        name: For the legend. An empty one is not listed.
        x: (n,) values. Those of `bars` are their evenly spaced middles.
        y: (n,) values.
        style: A `line` through marked points, `dots` alone, `bars`, or a plain `rule`.
        colour: `#rrggbb`. By default the next of four.
    """

    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "bars", "rule"] = "line"
    colour: str = ""


def chart(series: Sequence[Series], x_label: str, y_label: str) -> str:
    """A chart whose axes hold all the values, as a `data:` address. All text is escaped.

    Example:
        >>> chart([Series("Dice", [1, 2], [0.9, 0.95])], "Round", "Dice")[:18]
        'data:image/svg+xml'
    """
    x_ticks = _ticks(np.concatenate([np.ravel(each.x) for each in series]))
    y_ticks = _ticks(np.concatenate([np.ravel(each.y) for each in series]))

    def across(values: ArrayLike) -> Array:
        return np.interp(np.asarray(values, float), x_ticks[[0, -1]], (_LEFT, _RIGHT)).round(1)

    def up(values: ArrayLike) -> Array:
        return np.interp(np.asarray(values, float), y_ticks[[0, -1]], (_BOTTOM, _TOP)).round(1)

    parts, legend = [], ""
    for tick, x in zip(x_ticks, across(x_ticks), strict=True):
        parts.append(f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#e3e8ee"/>')
        parts.append(f'<text x="{x}" y="{_BOTTOM + 17}">{tick:g}</text>')
    for tick, y in zip(y_ticks, up(y_ticks), strict=True):
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#e3e8ee"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{tick:g}</text>')
    for index, each in enumerate(series):
        colour = escape(each.colour or _COLOURS[index % len(_COLOURS)])
        parts.append(f'<g fill="{colour}" stroke="{colour}">')
        parts.append(_marks(each.style, across(each.x), up(each.y)) + "</g>")
        if each.name:
            legend += f'<tspan dx="14" fill="{colour}">\N{BLACK CIRCLE}</tspan> {escape(each.name)}'
    middle = (_LEFT + _RIGHT) / 2
    parts.append(f'<text x="{middle}" y="20">{legend}</text>')
    parts.append(f'<text x="{middle}" y="{_HEIGHT - 8}">{escape(x_label)}</text>')
    turned = f"translate(14 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    parts.append(f'<text transform="{turned}">{escape(y_label)}</text>')
    return svg_address(_WIDTH, _HEIGHT, "".join(parts))


def svg_address(width: int, height: int, content: str) -> str:
    """SVG elements on white, as a `data:` address. Text is centred unless it says otherwise."""
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1c2733" '
        f'text-anchor="middle"><rect width="100%" height="100%" fill="#fff"/>{content}</svg>'
    )
    return (
        "data:image/svg+xml;base64," + base64.b64encode(picture.encode(errors="replace")).decode()
    )


def _marks(style: str, xs: Array, ys: Array) -> str:
    places = list(zip(xs.tolist(), ys.tolist(), strict=True))
    if style == "bars":
        bars = "".join(f"M{x} {_BOTTOM}V{y}" for x, y in places)
        return f'<path d="{bars}" stroke-width="{0.9 * np.ptp(xs) / max(len(xs) - 1, 1):.1f}"/>'
    joined = " ".join(f"{x},{y}" for x, y in places)
    line = f'<polyline points="{joined}" fill="none" stroke-width="2"/>' * (style != "dots")
    dots = "".join(f'<circle cx="{x}" cy="{y}" r="2.4"/>' for x, y in places) * (style != "rule")
    return line + dots


def _ticks(values: Array) -> Array:
    """At most eight round numbers that span the values, whole ones if the values all are."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    least = (high - low or abs(high) or 1.0) / 6
    if (values % 1 == 0).all():
        least = max(least, 1.0)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least * (1 - 1e-9)][0]
    first = np.floor(low / step + 1e-9)
    return np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1) * step + 0.0
