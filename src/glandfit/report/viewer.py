"""Three linked planes of a scan, with outlines and marks that switch on and off.

    viewer(scan, [Outline("Gland", mask), Marks("Targets", points)], around=mask)

The page cuts the planes itself, from one block of voxels, so the same script serves the reports and
the editor. The planes are those of the scan's own grid, so a tilt stays. They are shown as
radiologists read them: the patient's right on the left, and in a sagittal picture the front on the
left. Positions are LPS millimetres, colours are "#rrggbb", and layers that share a name share one
check box. A click on any element with `data-goto="x y z"` moves the planes there.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from markupsafe import Markup

from glandfit.geometry import Array, Grid, Surface, Volume
from glandfit.report.packing import packed, packed_grid, packed_mask, packed_points, thinned
from glandfit.report.page import COLOURS, fragment
from glandfit.report.pictures import Window, mosaic
from glandfit.report.scene import Lines

_CONTEXT_MM = 20.0
_LEAST_SIDE_MM = 90.0
_BARE_SPACING_MM = (1.5, 0.5, 0.5)
"""Of the planes where there is no image."""


@dataclass(frozen=True, eq=False)
class Outline:
    """The edge of a mask on any grid, or of a closed surface."""

    name: str
    shape: Volume | Surface
    colour: str = COLOURS[0]
    shown: bool = True
    dashed: bool = False
    labelled: bool = False
    """Whether its name is written beside it."""


@dataclass(frozen=True, eq=False)
class Marks:
    """(n, 3) points, each drawn as a cross on the slices that pass within 1.5 mm of it."""

    name: str
    points: Array
    colour: str = COLOURS[1]
    labels: Sequence[str] = ()
    """What to write beside each."""
    radii_mm: Sequence[float | None] = ()
    """Of a sphere round each, which is drawn dashed on every slice that cuts it."""
    shown: bool = True
    dots: bool = False
    """Whether they are small dots, as suits many."""


@dataclass(frozen=True, eq=False)
class Holes:
    """The holes of a needle template, drawn on every axial slice where their needles cross it."""

    name: str
    points: Array
    """(n, 3): a point on each needle's path."""
    labels: Sequence[str] = ()
    """What to write beside each. Leave most of them empty."""
    colour: str = "#d7e3f0"
    direction: Array | None = None
    """Of the needles, by default straight through the slices."""
    rings: bool = False
    """Whether they are rings and not dots, to pick out a few."""
    shown: bool = True


Layer = Outline | Marks | Holes | Lines


def viewer(
    image: Volume | None,
    layers: Sequence[Layer] = (),
    *,
    around: Volume | Array | None = None,
    centre: Array | None = None,
    flagged: Collection[int] = (),
    printed: Sequence[tuple[str, Array]] = (),
    max_bytes: int = 1_400_000,
) -> Markup:
    """The planes and their controls as HTML.

    Args:
        image: The scan. Without one the layers are drawn on black, and `around` is needed.
        layers: The first is drawn on top.
        around: A mask that isn't empty, or (n, 3) points. The scan is cut to a cube around it.
        centre: The point that the planes pass through at first; by default the cube's middle.
        flagged: Slices to mark for checking, as indices into `image.axial()`.
        printed: Named points, through each of which paper gets an axial and a sagittal picture.
        max_bytes: The scan is made coarser until it takes no more than this.
    """
    if isinstance(around, Volume):
        around = around.grid.window(*around.bounds()).corners
    if image is not None:
        frame = image.grid.axial()
    else:
        assert around is not None
        frame = Grid.covering(around, _BARE_SPACING_MM, 3 * _CONTEXT_MM)
    middle, side_mm = framed(frame, around)
    reach = side_mm / frame.spacing / 2
    start = np.floor(frame.to_indices(middle) - reach + 1).astype(int)
    stop = np.ceil(frame.to_indices(middle) + reach).astype(int)
    start[0], stop[0] = min([start[0], *flagged]), max([stop[0], *(each + 1 for each in flagged)])
    start = np.clip(start, 0, np.subtract(frame.shape, 1))
    stop = np.clip(stop, start + 1, frame.shape)
    content = view_content(frame, around, centre, flagged)
    content["range"] = np.column_stack([start, stop - 1]).tolist()
    content["layers"] = [layer_content(layer, frame) for layer in layers]
    content["printed"] = [{"name": name, "point": _listed(point)} for name, point in printed]
    picture = ""
    if image is not None:
        part = Volume(
            image.axial().array[tuple(map(slice, start, stop))], frame.window(start, stop)
        )
        picture, grid, tile = mosaic(part, max_bytes)
        window = asdict(Window(0.0, 255.0, 1.0))
        content["image"] = {"grid": packed_grid(grid), "tile": tile, "window": window}
    return fragment("viewer.html", content=content, mosaic=picture)


def framed(frame: Grid, around: Array | None) -> tuple[Array, float]:
    """The middle and the side (mm) of the cube that shows some points, or else all the grid."""
    if around is None:
        return frame.centre, float(frame.extent_mm.max())
    indices = frame.to_indices(around)
    side_mm = float((np.ptp(indices, axis=0) * frame.spacing).max()) + 2 * _CONTEXT_MM
    return frame.to_points((indices.min(0) + indices.max(0)) / 2), max(side_mm, _LEAST_SIDE_MM)


def view_content(
    frame: Grid, around: Array | None, centre: Array | None = None, flagged: Collection[int] = ()
) -> dict[str, object]:
    """What the page's script needs to lay out the planes of an axial grid."""
    middle, side_mm = framed(frame, around)
    return {
        "frame": packed_grid(frame),
        "range": [[0, size - 1] for size in frame.shape],
        "middle": middle.tolist(),
        "side": side_mm,
        "centre": _listed(middle if centre is None else centre),
        "flagged": sorted({int(each) for each in flagged}),
    }


def layer_content(layer: Layer, frame: Grid) -> dict[str, object]:
    """A layer as the page's script takes it."""
    about = {"name": layer.name, "colour": layer.colour, "shown": layer.shown}
    if isinstance(layer, Lines):
        return {**about, "kind": "segments", "segments": _listed(layer.segments, (-1, 2, 3))}
    if isinstance(layer, Outline):
        about |= {"kind": "outline", "dashed": layer.dashed, "labelled": layer.labelled}
        if isinstance(layer.shape, Volume):
            return {**about, "mask": packed_mask(layer.shape, frame)}
        light, _ = thinned(layer.shape)
        mesh = {"points": packed_points(light.vertices), "faces": packed(light.faces)}
        return {**about, "mesh": mesh}
    about |= {"points": _listed(layer.points, (-1, 3)), "labels": list(layer.labels)}
    if isinstance(layer, Marks):
        radii = [float(each or 0) for each in layer.radii_mm]
        return {**about, "kind": "marks", "radii": radii, "dots": layer.dots}
    direction = None if layer.direction is None else np.asarray(layer.direction).tolist()
    return {**about, "kind": "holes", "direction": direction, "rings": layer.rings}


def _listed(points: Array, shape: tuple[int, ...] = (3,)) -> list[object]:
    return np.asarray(points, float).reshape(shape).round(3).tolist()
