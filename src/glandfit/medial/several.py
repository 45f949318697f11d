"""A model of one structure or of several, read alike: as figures by the structures' names."""

from __future__ import annotations

from glandfit.geometry import Array
from glandfit.medial.figure import Figure
from glandfit.medial.joint import JointModel
from glandfit.medial.model import ShapeModel

AnyModel = ShapeModel | JointModel


def parts_of(model: AnyModel) -> dict[str, ShapeModel]:
    """Each structure's own model. That of a model of one has an empty name."""
    return {"": model} if isinstance(model, ShapeModel) else model.parts


def means_of(model: AnyModel) -> dict[str, Figure]:
    """Each structure's mean figure."""
    return {"": model.mean} if isinstance(model, ShapeModel) else model.mean


def figures_of(model: AnyModel, scores: Array, *, raw: bool = False) -> dict[str, Figure]:
    """Each structure's figure at (j,) standard deviations along the first j modes.

    Unless `raw`, several structures are made legal and pushed apart, which is slow.
    """
    if isinstance(model, ShapeModel):
        return {"": model.figure(scores)}
    return model.raw_figures(scores) if raw else model.figures(scores)
