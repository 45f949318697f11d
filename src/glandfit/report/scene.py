"""A 3D view of meshes, lines and points that turns with mouse, touch or keys.

    scene([Mesh("Gland", surface, opacity=0.4), Lines("Spokes", segments), Points("Atoms", hubs)])

Positions are LPS millimetres, and colours are "#rrggbb". Items that share a name share one check
box. The page draws the view itself, without WebGL, so it also works over a remote desktop and in
print, and a page can hold any number of views.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from glandfit.geometry import Array, Grid, Surface, Volume
from glandfit.report.packing import packed, packed_points, thinned
from glandfit.report.page import COLOURS, fragment


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface, which is see-through if its `opacity` is under 1."""

    name: str
    surface: Surface
    colour: str = COLOURS[0]
    opacity: float = 1.0
    shown: bool = True
    step: int | None = None
    """The one position of the view's slider at which it is drawn; `None` for all."""
    colours: Array | None = None
    """(n, 3): red, green and blue from 0 to 255 for each vertex, in place of `colour`."""
    labelled: bool = False
    """Whether its name is written on it."""


@dataclass(frozen=True, eq=False)
class Lines:
    """Straight lines, in 3D or on slices."""

    name: str
    segments: Array
    """(n, 2, 3): the two ends of each."""
    colour: str = "#27496d"
    width_px: float = 1.5
    shown: bool = True
    step: int | None = None


@dataclass(frozen=True, eq=False)
class Points:
    """Small balls."""

    name: str
    points: Array
    """(n, 3)."""
    colour: str = "#27496d"
    width_px: float = 8.0
    shown: bool = True
    step: int | None = None
    labels: Sequence[str] = ()
    """What to write beside each."""


Item = Mesh | Lines | Points


def scene(
    items: Sequence[Item], *, caption: str = "", steps: Sequence[str] = (), start: int = 0
) -> Markup:
    """The view as HTML.

    `steps` labels the positions of a slider, such as "-2 SD" to "+2 SD" along a mode, and `start`
    is where it stands at first and in print. Each item's `step` ties it to one position.
    """
    content = {**framing(items), "steps": list(steps), "start": start}
    content["items"] = [item_content(item) for item in items]
    return fragment("scene.html", content=content, caption=caption)


def rough_surface(mask: Volume) -> Surface:
    """A light mesh of a mask that isn't empty, quick to make and good enough to look at."""
    size_mm = float(np.cbrt(1000 * mask.volume_ml)) / 18
    part = mask.cropped(np.maximum(2 * size_mm, mask.grid.spacing))
    spacing = np.maximum(part.grid.spacing, size_mm)
    shape = np.ceil(part.grid.extent_mm / spacing)
    field = part.resampled(Grid.around(part.grid.centre, shape, spacing, part.grid.directions))
    return Surface.from_level(field, 0.5 * field.array.max())


def framing(items: Sequence[Item]) -> dict[str, object]:
    """The `centre` and `radius` of a ball that holds the items, which the view is filled with."""
    everything = np.concatenate([_points(item) for item in items])
    centre = (everything.min(0) + everything.max(0)) / 2
    radius = max(float(np.linalg.norm(everything - centre, axis=1).max()), 1.0)
    return {"centre": centre.tolist(), "radius": radius}


def item_content(item: Item) -> dict[str, object]:
    """An item as the page's script takes it."""
    about = {"name": item.name, "colour": item.colour, "shown": item.shown, "step": item.step}
    if not isinstance(item, Mesh):
        form = {"joined": True} if isinstance(item, Lines) else {"labels": list(item.labels)}
        return {**about, **form, "points": packed_points(_points(item)), "width": item.width_px}
    light, tints = thinned(item.surface, item.colours)
    return {
        **about,
        "points": packed_points(light.vertices),
        "faces": packed(light.faces),
        "opacity": item.opacity,
        "tints": None if tints is None else packed(tints),
        "labels": [item.name] * item.labelled,
    }


def _points(item: Item) -> Array:
    if isinstance(item, Mesh):
        return item.surface.vertices
    return np.reshape(item.segments if isinstance(item, Lines) else item.points, (-1, 3))
