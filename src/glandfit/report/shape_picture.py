"""A still picture of figures from three sides, for notebooks, which run no script."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glandfit.geometry import Array
from glandfit.medial import Figure
from glandfit.medial.boundary import basis_of
from glandfit.report.chart import svg_address
from glandfit.report.page import COLOURS

_SIDE = 220
_VIEWS = {
    "From below": [[1, 0, 0], [0, 1, 0]],
    "From the front": [[1, 0, 0], [0, 0, -1]],
    "From the left": [[0, 1, 0], [0, 0, -1]],
}
"""The patient's directions toward the right of each view, and toward its bottom."""


def figures_picture(figures: Sequence[Figure], *, lattices: bool = True) -> str:
    """The figures' outlines and lattices to one scale, as a `data:` address.

    Example:
        >>> figures_picture([glandfit.medial.generic()])[:18]
        'data:image/svg+xml'
    """
    boundaries = [basis_of(figure.lattice).nodes(figure) for figure in figures]
    everything = np.concatenate(boundaries)
    centre = (everything.min(0) + everything.max(0)) / 2
    scale, parts = 0.9 * _SIDE / np.ptp(everything, axis=0).max(), []
    for view, (name, axes) in enumerate(_VIEWS.items()):
        onto, middle = scale * np.transpose(axes), np.array([view + 0.5, 0.5]) * _SIDE
        for index, (figure, boundary) in enumerate(zip(figures, boundaries, strict=True)):
            cells = ((boundary - centre) @ onto + middle)[basis_of(figure.lattice).mesh.quads]
            (a, b), (c, d) = (cells[:, 2] - cells[:, 0]).T, (cells[:, 3] - cells[:, 1]).T
            outline, colour = _path(cells[a * d > b * c]), COLOURS[index % len(COLOURS)]
            parts.append(f'<path d="{outline}" fill="{colour}" opacity="0.45"/>')
            if lattices:
                for segments, ink in ((figure.segments, "#b3452e"), (links_of(figure), "#27496d")):
                    lines = _path((segments - centre) @ onto + middle)
                    parts.append(f'<path d="{lines}" stroke="{ink}" stroke-opacity="0.7"/>')
        parts.append(f'<text x="{middle[0]}" y="{_SIDE + 14}">{name}</text>')
    return svg_address(len(_VIEWS) * _SIDE, _SIDE + 22, "".join(parts))


def links_of(figure: Figure) -> Array:
    """(links, 2, 3): the lines between neighbouring atoms along the rows and the columns."""
    lattice = figure.lattice
    straight = np.abs(np.diff(lattice.places[lattice.links], axis=1)).sum((1, 2)) == 1
    return figure.centres[lattice.links[straight]]


def _path(shapes: Array) -> str:
    return "".join("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in each) for each in shapes.tolist())
