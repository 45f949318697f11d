"""`shape show` and `shape sample`: what a shape model holds, and new shapes from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Surface
from glandfit.io.files import PathLike
from glandfit.io.images import encode_image
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Figure, ShapeModel, legality_of, surface_of
from glandfit.medial.model import LIMIT
from glandfit.pipeline.shape.files import encode_figure, load_shape_model
from glandfit.version import __version__

FORMAT_VERSION = 1
MAX_SAMPLES = 2000
_DRAWS = 4
"""Illegal shapes are drawn again, up to this many draws for each shape that is wanted."""


def summary_of(model: ShapeModel) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "lattice": str(model.mean.lattice),
        "space": model.space,
        "cases": model.cases,
        "mean_volume_ml": round(surface_of(model.mean).volume_ml, 2),
        "variance_shares": model.shares.round(6).tolist(),
        "history": {key: np.round(curve, 5).tolist() for key, curve in model.history.items()},
    }


def score_columns(scores: Array) -> dict[str, float]:
    return {f"mode_{number}_sd": float(score) for number, score in enumerate(scores, 1)}


@dataclass(frozen=True, eq=False)
class ShapeView:
    model: ShapeModel = field(repr=False)
    modes: int
    deviations: float

    def along(self, mode: int, deviations: float) -> Figure:
        """The figure this far along one mode, counted from 1."""
        if not 1 <= mode <= len(self.model.modes):
            raise InputError(f"The model has the modes 1 to {len(self.model.modes)}, not {mode}.")
        return self.model.figure(deviations * np.eye(mode)[-1])

    def table(self) -> list[dict[str, Any]]:
        shares = self.model.shares
        columns = zip(self.model.deviations.tolist(), shares, shares.cumsum(), strict=True)
        return [
            {"mode": mode, "deviation_mm": size, "share": float(share), "cumulative": float(total)}
            for mode, (size, share, total) in enumerate(columns, 1)
        ]

    def to_json(self) -> dict[str, Any]:
        return summary_of(self.model)

    def save(self, folder: PathLike) -> Path:
        from glandfit.report.shape_model import model_report

        figures = {"mean": self.model.mean} | {
            f"modes/mode{mode}_{side}": self.along(mode, sign * self.deviations)
            for mode in range(1, self.modes + 1)
            for side, sign in (("minus", -1), ("plus", 1))
        }
        files = {
            "report.html": model_report(self.model, self.modes, self.deviations).encode(),
            "modes.csv": encode_table(self.table()),
            "result.json": encode_json(self.to_json()),
        }
        for name, figure in figures.items():
            files[f"{name}.stl"] = encode_surface(surface_of(figure))
            files[f"{name}.json"] = encode_figure(figure, legal=legality_of(figure).legal)
        return save_folder(folder, files, kind="shape show")


def show_shape_model(
    model: PathLike | ShapeModel | None = None, *, modes: int = 5, deviations: float = 2.0
) -> ShapeView:
    """A model's mean, lattice and convergence, and its first modes at ± `deviations`."""
    if not 0 < deviations <= 2 * LIMIT or modes < 0:
        raise InputError(f"Show 0 or more modes, at over 0 and at most {2 * LIMIT:g} deviations.")
    chosen = load_shape_model(model)
    return ShapeView(chosen, min(modes, len(chosen.modes)), deviations)


@dataclass(frozen=True, eq=False)
class ShapeSamples:
    figures: Sequence[Figure] = field(repr=False)
    """All legal, with the mean's position and tilt and about its size."""
    scores: Array = field(repr=False)
    """(samples, modes), in standard deviations."""
    rejected: int
    """How many draws were illegal, and were replaced."""
    seed: int

    @property
    def surfaces(self) -> list[Surface]:
        return [surface_of(figure) for figure in self.figures]

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "samples": len(self.figures),
            "modes": self.scores.shape[1],
            "rejected_as_illegal": self.rejected,
            "seed": self.seed,
        }

    def save(self, folder: PathLike) -> Path:
        files, rows = {"result.json": encode_json(self.to_json())}, []
        for number, (figure, scores) in enumerate(zip(self.figures, self.scores, strict=True), 1):
            name, surface = f"sample_{number:04}", surface_of(figure)
            grid = Grid.covering(surface.vertices, figure.size / 24, figure.size / 6)
            files[f"{name}/mask.nii.gz"] = encode_image(surface.rasterised(grid))
            files[f"{name}/surface.stl"] = encode_surface(surface)
            about = {"legal": True, "scores_sd": scores.round(4).tolist()}
            files[f"{name}/medial.json"] = encode_figure(figure, **about)
            case = {"case": name, "mask": f"{name}/mask.nii.gz", "volume_ml": surface.volume_ml}
            rows.append(case | score_columns(scores))
        return save_folder(folder, files | {"scores.csv": encode_table(rows)}, kind="shape sample")


def sample_shapes(
    model: PathLike | ShapeModel | None = None,
    *,
    count: int = 10,
    modes: int | None = None,
    seed: int = 0,
) -> ShapeSamples:
    """Random legal shapes, each coefficient normal and within three standard deviations."""
    if not 0 < count <= MAX_SAMPLES or seed < 0 or (modes is not None and modes < 1):
        raise InputError(
            f"Ask for 1 to {MAX_SAMPLES} samples, of at least one mode, with a seed of 0 or more."
        )
    chosen, kept = load_shape_model(model), []
    for drawn, scores in enumerate(chosen.random_scores(_DRAWS * count + 20, seed, modes), 1):
        if legality_of(figure := chosen.figure(scores)).legal:
            kept.append((figure, scores))
        if len(kept) == count:
            figures, all_scores = zip(*kept, strict=True)
            return ShapeSamples(figures, np.stack(all_scores), drawn - count, seed)
    raise InputError(
        "Most of this model's shapes are illegal. Use fewer --modes, or build it from one organ."
    )
