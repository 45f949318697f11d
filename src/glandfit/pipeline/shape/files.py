"""Figures and shape models on their way to and from files and reports."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.archive import encode_archive, read_archive
from glandfit.io.files import PathLike, existing
from glandfit.io.medial import StoredFigure, encode_medial, read_medial
from glandfit.measures.overlap import dice
from glandfit.medial import Figure, Fit, Lattice, ShapeModel
from glandfit.pipeline.models import load_models

if TYPE_CHECKING:
    from glandfit.report.segmentation import Medial

MODEL_FILE = "shape.model"


def load_shape_model(source: PathLike | ShapeModel | None = None) -> ShapeModel:
    """The shipped shape model, or the one in a file or in a folder from `shape build`."""
    if source is None:
        return load_models().shape
    if isinstance(source, ShapeModel):
        return source
    path = existing(source)
    path = existing(path / MODEL_FILE) if path.is_dir() else path
    sections = read_archive(path).sections
    if "shape" not in sections:
        raise InputError(f"{path} has no shape model. Make one with `glandfit shape build`.")
    try:
        return ShapeModel.from_section(sections["shape"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def encode_shape_model(model: ShapeModel) -> bytes:
    return encode_archive({"shape": model.to_section()})


def read_figure(source: PathLike) -> Figure:
    """The figure in a `medial.json`."""
    stored = read_medial(source)
    lattice = Lattice(stored.rows, stored.columns)
    return Figure(lattice, stored.centres, stored.radii, stored.directions, stored.crests)


def encode_figure(figure: Figure, **about: Any) -> bytes:
    parts = (figure.centres, figure.radii, figure.directions, figure.crests)
    stored = StoredFigure(figure.lattice.rows, figure.lattice.columns, *parts)
    return encode_medial(stored, figure.frames, figure.angles, **about)


def described(fit: Fit) -> dict[str, Any]:
    return {
        "legal": fit.legality.legal,
        "image_match": round(fit.match, 5),
        "typicality": None if fit.typicality is None else float(f"{fit.typicality:.4g}"),
        "scores_sd": fit.scores.round(4).tolist(),
    }


def encode_fit(fit: Fit) -> bytes:
    """The content of `medial.json`."""
    return encode_figure(fit.figure, **described(fit))


def dice_of(fit: Fit, mask: Volume) -> float:
    """Of the m-rep's own surface, rasterised on the mask's grid."""
    return dice(fit.surface.rasterised(mask.grid), mask)


def shown_fit(fit: Fit, mask: Volume) -> Medial:
    from glandfit.report.segmentation import Medial

    figure, lattice = fit.figure, fit.figure.lattice
    hubs = figure.centres.reshape(lattice.rows, lattice.columns, 3)
    return Medial(hubs, figure.segments, fit.scores, fit.model.shares, dice_of(fit, mask))
