"""Figures and shape models on their way to and from files and reports."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from glandfit.anatomy import kind_of
from glandfit.errors import InputError
from glandfit.geometry import Structure, Volume
from glandfit.io.archive import encode_archive, read_archive
from glandfit.io.files import PathLike, existing, is_path
from glandfit.io.medial import StoredFigure, encode_medial, read_medial
from glandfit.medial import Figure, Fit, Lattice, ShapeModel
from glandfit.pipeline.models import load_models

if TYPE_CHECKING:
    from glandfit.medial.joint import JointModel
    from glandfit.report.segmentation import Medial

MODEL_FILE = "shape.model"


def load_shape_model(
    source: PathLike | ShapeModel | JointModel | None = None, structure: str | None = None
) -> ShapeModel:
    """Read the shape model of one organ.

    Args:
        source: A model file, or a folder from `shape build`. By default, the shipped prostate.
        structure: Which organ's, if the model is of several.

    Returns:
        The model.

    Raises:
        InputError: The file has no shape model or is damaged, or `structure` is not one of its.

    Example:
        >>> glandfit.load_shape_model().mean.lattice
        Lattice(rows=4, columns=4)
    """
    model = load_any_model(source)
    if isinstance(model, ShapeModel):
        return model
    wanted = (structure or "").strip().casefold()
    for matches in (
        [name for name in model.names if name.casefold() == wanted],
        [name for name in model.names if kind_of(wanted) and kind_of(name) is kind_of(wanted)],
    ):
        if len(matches) == 1:
            return model.parts[matches[0]]
    raise InputError(
        f"The model is of several structures: {', '.join(model.names)}. Choose one of them with "
        "--structure."
    )


def load_any_model(
    source: PathLike | ShapeModel | JointModel | None = None,
) -> ShapeModel | JointModel:
    """The shipped shape model, or that of one organ or several in a file or a build's folder."""
    if source is None:
        return load_models().shape
    if not is_path(source):
        return cast("ShapeModel | JointModel", source)
    path = existing(source)
    path = existing(path / MODEL_FILE) if path.is_dir() else path
    sections = read_archive(path).sections
    try:
        if "shape" in sections:
            return ShapeModel.from_section(sections["shape"])
        if "joint" in sections:
            from glandfit.medial.joint import JointModel

            return JointModel.from_sections(sections)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    raise InputError(f"{path} has no shape model. Make one with `glandfit shape build`.")


def encode_shape_model(model: ShapeModel | JointModel) -> bytes:
    """The content of `shape.model`."""
    if isinstance(model, ShapeModel):
        return encode_archive({"shape": model.to_section()})
    return encode_archive(model.to_sections())


def read_figure(source: PathLike) -> Figure:
    """Read the m-rep in a `medial.json`.

    Args:
        source: The file, as `segment`, `shape fit` or `shape build` wrote it.

    Returns:
        The figure, in LPS millimetres.

    Raises:
        InputError: It is damaged, or of a later format.

    Example:
        >>> folder = glandfit.fit_shape("mask.nii.gz").save("figure")
        >>> glandfit.read_figure(folder / "medial.json").spokes.shape
        (44, 3)
    """
    stored = read_medial(source)
    lattice = Lattice(stored.rows, stored.columns)
    return Figure(lattice, stored.centres, stored.radii, stored.directions, stored.crests)


def encode_figure(figure: Figure, **about: Any) -> bytes:
    """A `medial.json` of a figure, with plain values `about` it."""
    parts = (figure.centres, figure.radii, figure.directions, figure.crests)
    stored = StoredFigure(figure.lattice.rows, figure.lattice.columns, *parts)
    return encode_medial(stored, figure.frames, figure.angles, **about)


def described(fit: Fit) -> dict[str, Any]:
    """What `result.json` and `medial.json` say of a fit."""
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
    fitted = Structure("", surface=fit.surface).box(mask.grid)
    shared = np.count_nonzero(fitted.array & mask.resampled(fitted.grid, nearest=True).array)
    return float(2 * shared / (np.count_nonzero(fitted.array) + np.count_nonzero(mask.array)))


def shown_fit(fit: Fit, mask: Volume) -> Medial:
    """What a segmentation's report shows of a fit."""
    from glandfit.report.segmentation import Medial

    figure, lattice = fit.figure, fit.figure.lattice
    hubs = figure.centres.reshape(lattice.rows, lattice.columns, 3)
    return Medial(hubs, figure.segments, fit.scores, fit.model.shares, dice_of(fit, mask))
