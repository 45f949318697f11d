"""`shape show`: what a shape model holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.files import PathLike, file_names
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Figure, legality_of, surface_of
from glandfit.medial.model import LIMIT
from glandfit.medial.several import AnyModel, figures_of, means_of
from glandfit.pipeline.shape.exchange import vtk_files
from glandfit.pipeline.shape.files import encode_figure, load_any_model
from glandfit.report.notebook import notebook_html
from glandfit.version import __version__

FORMAT_VERSION = 1


def summary_of(model: AnyModel) -> dict[str, Any]:
    """The keys of `result.json` that describe a model."""
    means = means_of(model)
    volumes = {name: round(surface_of(mean).volume_ml, 2) for name, mean in means.items()}
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "lattice": ", ".join(str(mean.lattice) for mean in means.values()),
        "space": model.space,
        "cases": model.cases,
        "mean_volume_ml": round(sum(volumes.values()), 2),
        "structures": [
            {"name": name, "mean_volume_ml": ml} for name, ml in volumes.items() if name
        ],
        "variance_shares": model.shares.round(6).tolist(),
        "history": {key: np.round(curve, 5).tolist() for key, curve in model.history.items()},
    }


def score_columns(scores: Array) -> dict[str, float]:
    """(modes,) coefficients in standard deviations, as columns of `scores.csv`."""
    return {f"mode_{number}_sd": float(score) for number, score in enumerate(scores, 1)}


def endings_of(figures: Mapping[str, Figure], separator: str = "_") -> list[str]:
    """What each structure adds to the name of a file: nothing, unless there are several."""
    return [(separator + name) * (len(figures) > 1) for name in file_names(list(figures))]


@dataclass(frozen=True, eq=False, repr=False)
class ShapeView:
    """A shape model's mean and first modes.

    Attributes:
        model: The model.
        modes: How many of its modes are shown.
        deviations: At how many standard deviations on either side of the mean.

    Example:
        >>> glandfit.show_shape_model().along(1, -2.0).lattice
        Lattice(rows=4, columns=4)
    """

    model: AnyModel
    modes: int
    deviations: float

    def __repr__(self) -> str:
        return (
            f"<ShapeView of a model of {self.model.cases} cases and {len(self.model.modes)} modes>"
        )

    def _repr_html_(self) -> str:
        from glandfit.report.shape_picture import figures_picture

        about = self.to_json()
        facts = {"Cases": about["cases"], "Lattice": about["lattice"]}
        return notebook_html(
            "Shape model",
            facts | {"Mean shape (ml)": about["mean_volume_ml"]},
            rows=self.table()[: self.modes],
            picture=figures_picture(list(means_of(self.model).values())),
        )

    def along(self, mode: int, deviations: float, structure: str = "") -> Figure:
        """The figure so many standard deviations along one mode, counted from 1.

        Of a model of several structures, `structure` names one.

        Raises:
            InputError: The model has no such mode or structure.
        """
        if not 1 <= mode <= len(self.model.modes):
            raise InputError(f"The model has the modes 1 to {len(self.model.modes)}, not {mode}.")
        if structure not in (figures := figures_of(self.model, deviations * np.eye(mode)[-1])):
            raise InputError(
                f"Name one of the model's structures: {', '.join(map(repr, figures))}."
            )
        return figures[structure]

    def table(self) -> list[dict[str, Any]]:
        """The rows of `modes.csv`: each mode's standard deviation and share of the variance."""
        shares = self.model.shares
        columns = zip(self.model.deviations.tolist(), shares, shares.cumsum(), strict=True)
        return [
            {"mode": mode, "deviation_mm": size, "share": float(share), "cumulative": float(total)}
            for mode, (size, share, total) in enumerate(columns, 1)
        ]

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return summary_of(self.model)

    def save(self, folder: PathLike) -> Path:
        """Write the report, and each figure as STL, VTK and `medial.json`. Returns the folder."""
        from glandfit.report.shape_model import model_report

        shapes = {"mean": means_of(self.model)} | {
            f"modes/mode{mode}_{side}": figures_of(
                self.model, sign * self.deviations * np.eye(mode)[-1]
            )
            for mode in range(1, self.modes + 1)
            for side, sign in (("minus", -1), ("plus", 1))
        }
        files = {
            "report.html": model_report(self.model, self.modes, self.deviations).encode(),
            "modes.csv": encode_table(self.table()),
            "result.json": encode_json(self.to_json()),
        }
        for name, figures in shapes.items():
            for ending, figure in zip(endings_of(figures), figures.values(), strict=True):
                files[f"{name}{ending}.stl"] = encode_surface(surface_of(figure))
                files[f"{name}{ending}.json"] = encode_figure(
                    figure, legal=legality_of(figure).legal
                )
                files |= vtk_files(figure, f"{name}{ending}_")
        return save_folder(folder, files, kind="shape show")


def show_shape_model(
    model: PathLike | AnyModel | None = None, *, modes: int = 5, deviations: float = 2.0
) -> ShapeView:
    """Look into a shape model: its mean, lattice, convergence and first modes.

    Args:
        model: One from `build_shape_model`. By default, the shipped prostate model.
        modes: How many modes to show.
        deviations: At how many standard deviations on either side of the mean.

    Returns:
        The view, which `save` writes as a report and meshes.

    Raises:
        InputError: The file is no shape model, or a number is out of range.

    Example:
        >>> glandfit.show_shape_model(modes=3).modes
        3
    """
    if not 0 < deviations <= 2 * LIMIT or modes < 0:
        raise InputError(f"Show 0 or more modes, at over 0 and at most {2 * LIMIT:g} deviations.")
    chosen = load_any_model(model)
    return ShapeView(chosen, min(modes, len(chosen.modes)), deviations)
