"""`shape fit`: an m-rep of a mask, a mesh, a few outlines or a few points."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from glandfit import medial
from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Surface, Volume
from glandfit.geometry.masks import cleaned
from glandfit.io.files import MESH_SUFFIXES, PathLike, suffix_of
from glandfit.io.images import encode_image, is_path, name_of, read_scan
from glandfit.io.masks import holds_voxels, read_mask
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.points import POINT_SUFFIXES, read_points
from glandfit.medial import Figure, Fit, Lattice, ShapeModel
from glandfit.medial.bootstrap import generic_model
from glandfit.medial.targets import ImageTarget, PointTarget, Target
from glandfit.pipeline.shape.files import (
    described,
    dice_of,
    encode_fit,
    encode_shape_model,
    load_shape_model,
    read_figure,
)
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource
    from glandfit.io.masks import MaskSource

FORMAT_VERSION = 1
LEAST_DICE = 0.9
LEAST_VOXELS = 30
_RADIUS_MM = (2.0, 300.0)
_CUT_SHARE = 0.08
_VOLUME_FACTOR = 12.0
_STRAY_SHARE = 0.15
"""A point further than this many of the shape's radii from the fitted boundary is a stray."""


@dataclass(frozen=True, eq=False)
class ShapeFit:
    fit: Fit = field(repr=False)
    mask: Volume = field(repr=False)
    """The inside of the m-rep, on the grid of `like`, or else of the input."""
    dice: float | None
    """Against the cleaned input. Points have none."""
    distance_mm: float | None
    """The mean distance of the input's points from the boundary. A mask has none."""
    reasons: tuple[str, ...]
    """Why the fit needs review."""
    notes: tuple[str, ...]
    """What was cleaned."""
    provenance: dict[str, Any] = field(repr=False)

    @property
    def verdict(self) -> Literal["pass", "review"]:
        return "review" if self.reasons else "pass"

    @property
    def figure(self) -> Figure:
        return self.fit.figure

    @property
    def surface(self) -> Surface:
        return self.fit.surface

    @property
    def volume_ml(self) -> float:
        """Of the m-rep's surface, with any part beyond the mask's grid."""
        return self.surface.volume_ml

    def to_json(self) -> dict[str, Any]:
        measures = {"volume_ml": self.volume_ml, "dice": self.dice, "distance_mm": self.distance_mm}
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "notes": list(self.notes),
            **{key: value and round(value, 4) for key, value in measures.items()},
            **described(self.fit),
            "provenance": self.provenance,
        }

    def save(self, folder: PathLike) -> Path:
        files = {
            "mask.nii.gz": encode_image(self.mask),
            "surface.stl": encode_surface(self.surface),
            "medial.json": encode_fit(self.fit),
            "result.json": encode_json(self.to_json()),
        }
        return save_folder(folder, files, kind="shape fit")


def fit_shape(
    source: MaskSource | Array,
    *,
    model: PathLike | ShapeModel | None = None,
    structure: str | None = None,
    lattice: str | Lattice | None = None,
    prior: PathLike | Figure | None = None,
    like: ImageSource | None = None,
) -> ShapeFit:
    """Fit an m-rep to a mask, a mesh, a DICOM structure, or points on a boundary.

    Args:
        source: A file or an image; a point table or markups file; or (n, 3) LPS points.
        model: A model from `build_shape_model`. By default, the shipped prostate model.
        structure: The name or label, where the file holds several.
        lattice: Such as `"6x4"`: use no model, but the generic figure with this lattice.
        prior: A `medial.json` of the same gland, to start from in place of the model's mean.
        like: A scan on whose grid to give the mask.

    Raises:
        InputError: An input is refused. The message says why.
    """
    if model is not None and lattice is not None:
        raise InputError("Give --model or --lattice, not both. A model has its own lattice.")
    chosen = load_shape_model(model) if lattice is None else None
    start = prior if prior is None or isinstance(prior, Figure) else read_figure(prior)
    if start is not None and not medial.legality_of(start).legal:
        raise InputError(f"{name_of(prior, 'prior')} is not a legal figure. Fit it again.")
    grid = None if like is None else read_scan(like).volume.grid

    points, mask, notes = _boundary_points(source, structure), None, list[str]()
    if points is None:
        mask, notes = solid_mask(source, structure)
        target: Target = ImageTarget.of(mask)
    else:
        target = _point_target(points, name_of(source, "set of points"))
    chosen = chosen or generic_model([target], lattice_of(lattice))
    found = medial.fit(target, chosen, prior=start)

    grid = grid or (
        mask.grid if mask else Grid.covering(found.surface.vertices, target.size / 32, 2)
    )
    if not (inside := found.surface.rasterised(grid)).array.any():
        raise InputError(
            f"{name_of(source, 'shape')} lies outside {name_of(like, 'scan')}. Check that they "
            "belong together, and that positions are LPS and not RAS."
        )
    dice = distance = None
    if mask is not None:
        dice = dice_of(found, mask)
        reasons = list(mask_doubts(found, mask.grid, dice))
    elif isinstance(target, PointTarget):
        distances = target.distances(found.surface)
        distance, reasons = float(distances.mean()), list(_point_doubts(target, distances))
    if lattice is None:
        reasons += _size_doubts(found)
    provenance = {
        "version": __version__,
        "model_sha256": None if lattice else hashlib.sha256(encode_shape_model(chosen)).hexdigest(),
        "options": {"lattice": str(found.figure.lattice), "prior": start is not None},
    }
    return ShapeFit(found, inside, dice, distance, tuple(reasons), tuple(notes), provenance)


def lattice_of(size: str | Lattice | None) -> Lattice:
    if size is None or isinstance(size, Lattice):
        return size or Lattice()
    if not (match := re.fullmatch(r"[\s(]*(\d{1,4})\s*[xX\u00d7,]\s*(\d{1,4})[\s)]*", str(size))):
        raise InputError(f"{size!r} is not a lattice. Give rows and columns, as in 4x4.")
    return Lattice(int(match[1]), int(match[2]))


def solid_mask(source: MaskSource, structure: str | None) -> tuple[Volume, list[str]]:
    """One solid part that is large enough to have a shape, and what was cleaned to get it."""
    mask, notes = cleaned(read_mask(source, structure=structure))
    start, stop = mask.bounds()
    if np.count_nonzero(mask.array) < LEAST_VOXELS or (stop - start).min() < 2:
        raise InputError(
            f"{name_of(source, 'mask')} marks a single slice or only a few voxels, too little to "
            "have a shape. Check that it is the right structure."
        )
    return mask, notes


def mask_doubts(fit: Fit, view: Grid, dice: float) -> Iterator[str]:
    if dice < LEAST_DICE:
        yield (
            f"The m-rep misses part of the shape (Dice {dice:.2f}). Check that it is one compact "
            "organ; for another than the model's, use --lattice."
        )
    if (beyond := 1 - view.contains(fit.surface.vertices).mean()) > _CUT_SHARE:
        yield (
            f"The shape is cut off by the edge of its image: {beyond:.0%} of the m-rep's boundary "
            "lies beyond it, and is the model's guess."
        )


def _size_doubts(fit: Fit) -> Iterator[str]:
    """The fit takes out size, so a file in other units would fit as well as any."""
    volume, usual = fit.surface.volume_ml, medial.surface_of(fit.model.mean).volume_ml
    if not 1 / _VOLUME_FACTOR < volume / usual < _VOLUME_FACTOR:
        yield (
            f"The shape encloses {volume:,.2f} ml, and the model's mean {usual:.1f} ml. Check that "
            "it is the same organ, in millimetres."
        )


def _point_doubts(target: PointTarget, distances: Array) -> Iterator[str]:
    if strays := int((distances > _STRAY_SHARE * target.size).sum()):
        yield (
            f"{strays} of the points lie up to {distances.max():.1f} mm from the fitted boundary. "
            "Check that every point is on the boundary."
        )
    if target.is_flat:
        yield (
            "The points lie close to one plane, so the extent across it is the model's guess. Add "
            "an outline in another plane."
        )
    if len(target.points) < 10:
        yield f"{len(target.points)} points leave most of the shape to the model. Give a dozen."


def _boundary_points(source: MaskSource | Array, structure: str | None) -> Array | None:
    """None for anything that encloses a volume by itself."""
    if isinstance(source, np.ndarray):
        return source
    if not is_path(source) or holds_voxels(source) or suffix_of(source) in MESH_SUFFIXES:
        return None
    if suffix_of(source) in POINT_SUFFIXES:
        return read_points(source).positions
    from glandfit.io.dicom.outlines import StructureSet
    from glandfit.io.dicom.structures import read_structures

    found = read_structures(source)
    if not isinstance(found, StructureSet):
        return None
    outline = found.structures[found.choose(structure)]
    drawn = outline.closed + outline.lines + outline.points
    return np.concatenate(drawn) if drawn and outline.planes is None else None


def _point_target(points: Array, name: str) -> PointTarget:
    try:
        target = PointTarget.of(points)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if not _RADIUS_MM[0] < target.size < _RADIUS_MM[1]:
        raise InputError(
            f"{name} measures about {2 * target.size:.3g} across, so it is not an organ in "
            "millimetres. Give the points in millimetres."
        )
    return target
