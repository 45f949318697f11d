"""The model that a bootstrap starts from, and the lattice that suits an organ."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.figure import generic
from glandfit.medial.lattice import Lattice
from glandfit.medial.model import MIN_CASES, ShapeModel
from glandfit.medial.orientation import Template
from glandfit.medial.spaces import SpaceName
from glandfit.medial.targets import MaskTarget, Target
from glandfit.medial.tubes import Tube

_SLENDER = 2.3
"""An organ that is more diameters long than this is fitted as a tube."""
_MOST_MEASURED = 20


def generic_model(
    targets: Iterable[Target],
    lattice: Lattice | None = None,
    space: SpaceName = "symmetric",
    *,
    tube: bool | None = None,
) -> ShapeModel:
    """A model without modes, whose mean is the generic figure in the proportions of some organs.

    Args:
        targets: One organ, or a cohort of one kind.
        lattice: By default 4 x 4, with more rows for a long organ, and 3 columns for a tube.
        space: The geometry of the statistics that will follow.
        tube: Whether to fit masks along their centre lines. By default, if they are slender.
    """
    targets = list(targets)
    slenderness, axes = _as_tubes(targets)
    if tube or (tube is None and slenderness > _SLENDER):
        lattice = lattice or Lattice(int(np.clip(round(5 + 1.7 * slenderness), 8, 16)), 3)
        radius = float(np.median([each.size for each in targets])) / np.cbrt(slenderness)
        semi = radius * np.array([slenderness, 1.1, 0.8])
        if lattice.columns > lattice.rows:
            semi, axes = semi[[1, 0, 2]], axes[[1, 0, 2]] * [[-1], [1], [1]]
        return replace(ShapeModel.without_modes(generic(lattice, semi, axes), space), is_tube=True)

    solids = [each.solid for each in targets]
    whole = [(s, each.axes) for s, each in zip(solids, targets, strict=True) if s is not None]
    template = None
    if len(whole) >= MIN_CASES:
        template = Template.of([solid for solid, _ in whole], [axes for _, axes in whole])
    turns = [
        template.turn(solid, each.axes) if template and solid else each.axes
        for solid, each in zip(solids, targets, strict=True)
    ]
    ellipsoid = _mean_ellipsoid(targets, turns)
    _, middle, longest = np.sqrt(np.abs(np.linalg.eigvalsh(ellipsoid)))
    lattice = lattice or Lattice(int(np.clip(3.6 * longest / middle, 4, 8)), 4)
    axes = _sheet_axes(ellipsoid, lattice)
    semi = np.sqrt(np.maximum(np.diag(axes @ ellipsoid @ axes.T), 0.01 * ellipsoid.trace()))
    semi[2] = min(semi[2], 0.72 * semi[:2].min())
    return replace(ShapeModel.without_modes(generic(lattice, semi, axes), space), template=template)


def _mean_ellipsoid(targets: Sequence[Target], turns: Sequence[Array]) -> Array:
    return np.mean([t.T @ each.ellipsoid @ t for t, each in zip(turns, targets, strict=True)], 0)


def _sheet_axes(ellipsoid: Array, lattice: Lattice) -> Array:
    """(3, 3): rows along the lattice's rows, its columns and its top, flat where the organ is.

    Axes of like length are no guide, so they stay near the frame's, and a ball lies coronally.
    """
    ranks = np.argsort(np.argsort(ellipsoid.diagonal() * (1, 0.8, 1), kind="stable"))
    top, short, long = _principal_axes(ellipsoid + np.diag(0.08 * ranks * ellipsoid.trace()))
    if lattice.rows == lattice.columns:
        along = max(short, long, key=lambda axis: abs(axis[2]))
    else:
        along = long if lattice.rows > lattice.columns else short
    return np.stack([along, np.cross(top, along), top])


def _as_tubes(targets: Sequence[Target]) -> tuple[float, Array]:
    """The organs' usual length in diameters, and axes along them, across and toward their top.

    A round tube's sheet could lie any way, so it lies from right to left where it can.
    """
    masks = [each for each in targets if isinstance(each, MaskTarget)]
    masks = masks[:: len(masks) // _MOST_MEASURED + 1]
    if not masks:
        return 1.0, np.eye(3)
    along = _principal_axes(_mean_ellipsoid(masks, [each.axes for each in masks]))[2]
    top = np.cross(along, np.eye(3)[0 if abs(along[0]) < 0.8 else 2])
    top /= np.linalg.norm(top)
    axes = np.stack([along, np.cross(top, along), top])
    tubes = [Tube.of(each.inside, axes @ each.axes.T) for each in masks]
    wide, thick = np.median([tube.widths.mean(0) for tube in tubes], 0)
    if thick > 1.4 * wide:
        axes = axes[[0, 2, 1]] * [[1], [1], [-1]]
    return float(np.median([tube.slenderness for tube in tubes])), axes


def _principal_axes(ellipsoid: Array) -> Array:
    """Rows from the shortest to the longest, each toward the positive side of its nearest axis."""
    axes = np.linalg.eigh(ellipsoid)[1].T
    return axes * np.sign(axes[range(3), np.abs(axes).argmax(1)])[:, None]
