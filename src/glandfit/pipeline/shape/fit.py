"""`shape fit`: an m-rep of a mask, a mesh, a few outlines or a few points."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit import anatomy, medial
from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Structures, Surface, Volume
from glandfit.io.files import PathLike, name_of
from glandfit.io.images import encode_image
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.read import read_scan, read_structures
from glandfit.medial import Figure, Fit, Lattice, ShapeModel
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget, PointTarget
from glandfit.pipeline.shape.files import (
    described,
    dice_of,
    encode_fit,
    encode_shape_model,
    load_shape_model,
    read_figure,
)
from glandfit.pipeline.shape.inputs import boundary_points, drawn_solid, point_target
from glandfit.pipeline.verdict import Level, Verdict
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource
    from glandfit.io.label_names import Labels
    from glandfit.io.read import StructureSource
    from glandfit.medial.joint import JointModel

FORMAT_VERSION = 1
LEAST_DICE = 0.9
_GOOD_DICE = 0.95
"""A figure without a model that falls short of this is tried the other way: as a tube, or not."""
_CUT_SHARE = 0.08
_LEAST_TYPICALITY = 1e-4
_VOLUME_FACTOR = 12.0
_STRAY_SHARE = 0.15
"""A point further than this many of the shape's radii from the fitted boundary is a stray."""


@dataclass(frozen=True, eq=False, repr=False)
class ShapeFit:
    """An m-rep of one organ, and how well it fits.

    Attributes:
        fit: The figure, with its scores and typicality in the model.
        mask: The inside of the m-rep, on the grid of `like`, or else of the input.
        dice: Against the cleaned input. Points have none.
        distance_mm: The mean distance of the input's points from the boundary. A mask has none.
        reasons: Why the fit needs review.
        notes: What was cleaned or chosen.
        provenance: The release, the model's checksum and the options.

    Example:
        >>> fitted = glandfit.fit_shape("mask.nii.gz")
        >>> fitted.verdict, fitted.dice > 0.95
        ('pass', True)
    """

    fit: Fit
    mask: Volume
    dice: float | None
    distance_mm: float | None
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    provenance: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<ShapeFit {self.verdict}: {self.figure.lattice}, {self.volume_ml:.1f} ml>"

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html
        from glandfit.report.shape_picture import figures_picture

        facts = {
            "Lattice": str(self.figure.lattice),
            "Volume (ml)": self.volume_ml,
            "Dice": self.dice,
            "Distance of the points (mm)": self.distance_mm,
            "Typicality": self.fit.typicality,
        }
        picture, said = figures_picture([self.figure]), (*self.reasons, *self.notes)
        return notebook_html(f"Shape fit: {self.verdict}", facts, reasons=said, picture=picture)

    @property
    def verdict(self) -> Level:
        """`pass`, or `review` if there are `reasons`."""
        return Verdict.of(self.reasons).level

    @property
    def figure(self) -> Figure:
        """The atoms, in LPS millimetres."""
        return self.fit.figure

    @property
    def surface(self) -> Surface:
        """The boundary. Vertex i is the same place in every fit of one model."""
        return self.fit.surface

    @property
    def volume_ml(self) -> float:
        """Of the m-rep's surface, with any part beyond the mask's grid."""
        return self.surface.volume_ml

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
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
        """Write the figure, its mask and meshes and `result.json`, and return the folder."""
        from glandfit.pipeline.shape.exchange import vtk_files

        files = {
            "mask.nii.gz": encode_image(self.mask),
            "surface.stl": encode_surface(self.surface),
            "surface.ply": encode_surface(self.surface, ".ply"),
            "medial.json": encode_fit(self.fit),
            "result.json": encode_json(self.to_json()),
        }
        return save_folder(folder, files | vtk_files(self.figure), kind="shape fit")


def fit_shape(
    source: StructureSource | Array,
    *,
    model: PathLike | ShapeModel | JointModel | None = None,
    structure: str | None = None,
    labels: Labels | None = None,
    lattice: str | Lattice | None = None,
    prior: PathLike | Figure | None = None,
    like: ImageSource | None = None,
) -> ShapeFit:
    """Fit an m-rep to a mask, a mesh, a DICOM structure, or points on a boundary.

    Args:
        source: A file or an image; a point table or markups file; or (n, 3) LPS points.
        model: A model from `build_shape_model`. By default the shipped prostate, or no model for
            a structure that is named as another organ, or is nameless and doesn't fit that.
        structure: The name or label, where the file holds several.
        labels: Names for the labels of a label map, as in `"3=Bladder,4=Rectum"`.
        lattice: Use no model, but the generic figure with a lattice such as `"6x4"`, or with
            `"auto"` one that suits the shape.
        prior: A `medial.json` of the same organ, to start from in place of the model's mean. It is
            kept where points or a few redrawn slices say nothing.
        like: A scan on whose grid to give the mask.

    Returns:
        The fit. Its `save` writes it.

    Raises:
        InputError: An input is refused. The message says why.

    Example:
        >>> glandfit.fit_shape("mask.nii.gz", lattice="3x4").figure.radii.shape
        (12,)
    """
    if model is not None and lattice is not None:
        raise InputError("Give --model or --lattice, not both. A model has its own lattice.")
    size = lattice_of(lattice)
    start = prior if prior is None or isinstance(prior, Figure) else read_figure(prior)
    if start is not None and not medial.legality_of(start).legal:
        raise InputError(f"{name_of(prior, 'prior')} is not a legal figure. Fit it again.")
    grid = None if like is None else read_scan(like, any_series=True).volume.grid
    points: Array | None
    if isinstance(source, np.ndarray):
        found = Structures((Structure("", points=source, named=False),), "The set of points")
        chosen, points = found[0], source
    else:
        found = read_structures(source, labels, like=grid)
        chosen = found.choose(structure)
        points = boundary_points(found, chosen, medial.surface_of(start) if start else None)

    notes = list(found.notes)
    used = _model_for(chosen, structure, model, start) if lattice is None else None
    size = size or (start.lattice if start else None)
    dice = distance = None
    if points is None:
        solid = drawn_solid(found, structure)
        open_choice = model is None and start is None and chosen.kind is None
        fitted, dice = _fit_mask(solid.mask, used, size, start, open_choice=open_choice)
        notes, grid = list(solid.notes), grid or solid.mask.grid
        reasons = [*solid.reasons, *mask_reasons(fitted, solid.mask.grid, dice)]
    else:
        target = point_target(points, found.source)
        fitted = medial.fit(target, used or generic_model([target], size), prior=start)
        distances = target.distances(fitted.surface)
        distance = float(distances.mean())
        reasons = list(_point_reasons(target, distances, guessed=start is None))
        notes += ["Its few slices were taken as outlines on the prior."] * (
            chosen.is_solid and (chosen.mask is not None or chosen.planes is not None)
        )
        vertices = fitted.surface.vertices
        grid = grid or found.grid or Grid.covering(vertices, fitted.figure.size / 32, 2)

    if not (inside := fitted.surface.rasterised(grid)).array.any():
        raise InputError(
            f"{found.source} lies outside {name_of(like, 'scan')}. Check that they belong "
            "together, and that positions are LPS and not RAS."
        )
    checksum = None
    if fitted.model is used:
        reasons += size_reasons(fitted)
        checksum = hashlib.sha256(encode_shape_model(used)).hexdigest()
    elif lattice is None:
        notes.append(
            f"The shipped model is of the prostate and does not suit this, so it was fitted "
            f"without one, on a lattice of {fitted.figure.lattice}. It has no scores."
        )
    options = {"lattice": str(fitted.figure.lattice), "prior": start is not None}
    provenance = {"version": __version__, "model_sha256": checksum, "options": options}
    return ShapeFit(fitted, inside, dice, distance, tuple(reasons), tuple(notes), provenance)


def _model_for(
    chosen: Structure,
    asked: str | None,
    model: PathLike | ShapeModel | JointModel | None,
    prior: Figure | None,
) -> ShapeModel | None:
    """The user's model, or the shipped one unless the name or the prior is another organ's."""
    if model is not None:
        return load_shape_model(model, chosen.name if chosen.named or not asked else asked)
    shipped = load_shape_model()
    is_other = chosen.kind not in (None, anatomy.PROSTATE, anatomy.CTV)
    return None if is_other or (prior and prior.lattice != shipped.mean.lattice) else shipped


def _fit_mask(
    mask: Volume,
    model: ShapeModel | None,
    lattice: Lattice | None,
    prior: Figure | None,
    *,
    open_choice: bool,
) -> tuple[Fit, float]:
    """The fit and its Dice. With an `open_choice`, a model that fits poorly is given up."""
    target = MaskTarget.of(mask)

    def tried(start: ShapeModel) -> tuple[Fit, float]:
        fitted = medial.fit(target, start, prior=prior)
        return fitted, dice_of(fitted, mask)

    fits = [tried(model)] if model else []
    if fits and (not open_choice or fits[0][1] >= _GOOD_DICE):
        return fits[0]
    generic = generic_model([target], lattice)
    if fits and not generic.is_tube and fits[0][1] >= LEAST_DICE:
        return fits[0]
    fits.append(tried(generic))
    if fits[-1][1] < _GOOD_DICE and prior is None:
        fits.append(tried(generic_model([target], lattice, tube=not generic.is_tube)))
    return max(fits, key=lambda each: each[1])


def lattice_of(size: str | Lattice | None) -> Lattice | None:
    """The lattice of an option such as `"6x4"`, or None to have one chosen."""
    if size is None or isinstance(size, Lattice):
        return size
    if str(size).strip().casefold() == "auto":
        return None
    if not (match := re.fullmatch(r"[\s(]*(\d{1,4})\s*[xX\u00d7,]\s*(\d{1,4})[\s)]*", str(size))):
        raise InputError(f"{size!r} is not a lattice. Give rows and columns, as in 4x4, or auto.")
    return Lattice(int(match[1]), int(match[2]))


def mask_reasons(fit: Fit, view: Grid, dice: float) -> Iterator[str]:
    """Why a fit to a mask with this field of view needs review."""
    if dice < LEAST_DICE:
        yield (
            f"The m-rep misses part of the shape (Dice {dice:.2f}). Check that it is one compact "
            "organ; for another than the model's, use --lattice auto."
        )
    if (beyond := 1 - view.contains(fit.surface.vertices).mean()) > _CUT_SHARE:
        yield (
            f"The shape is cut off by the edge of its image: {beyond:.0%} of the m-rep's boundary "
            "lies beyond it, and is the model's guess."
        )


def size_reasons(fit: Fit) -> Iterator[str]:
    """Why a fit may be of something else than its model's organ, however close it is."""
    if fit.typicality is not None and fit.typicality < _LEAST_TYPICALITY:
        yield (
            "Fewer than 1 in 10,000 of the model's shapes are as unusual as this. Check that it is "
            "the same organ; for another, use --lattice auto."
        )
    # The fit takes out size, so a file in other units would fit as well as any.
    volume, usual = fit.surface.volume_ml, medial.surface_of(fit.model.mean).volume_ml
    if not 1 / _VOLUME_FACTOR < volume / usual < _VOLUME_FACTOR:
        yield (
            f"The shape encloses {volume:,.2f} ml, and the model's mean {usual:.1f} ml. Check that "
            "it is the same organ, in millimetres."
        )


def _point_reasons(target: PointTarget, distances: Array, *, guessed: bool) -> Iterator[str]:
    if strays := int((distances > _STRAY_SHARE * target.size).sum()):
        yield (
            f"{strays} of the points lie up to {distances.max():.1f} mm from the fitted boundary. "
            "Check that every point is on the boundary."
        )
    if guessed and target.is_flat:
        yield (
            "The points lie close to one plane, so the extent across it is the model's guess. Add "
            "an outline in another plane."
        )
    if guessed and len(target.points) < 10:
        yield f"{len(target.points)} points leave most of the shape to the model. Give a dozen."
