"""`shape sample`: new shapes from a shape model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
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
from glandfit.pipeline.shape.files import encode_figure, load_shape_model
from glandfit.pipeline.shape.show import score_columns
from glandfit.report.notebook import notebook_html
from glandfit.version import __version__

FORMAT_VERSION = 1
MAX_SAMPLES = 2000
_DRAWS = 4
"""Illegal shapes are drawn again, up to this many draws for each shape that is wanted."""


@dataclass(frozen=True, eq=False, repr=False)
class ShapeSamples:
    """Random shapes of a model.

    Attributes:
        figures: All legal, with the mean's position and tilt and about its size.
        scores: (samples, modes), in standard deviations.
        rejected: How many draws were illegal, and were replaced.
        seed: Of the draws.

    Example:
        >>> glandfit.sample_shapes(count=2, modes=3).scores.shape
        (2, 3)
    """

    figures: Sequence[Figure]
    scores: Array
    rejected: int
    seed: int

    def __repr__(self) -> str:
        return f"<ShapeSamples: {len(self.scores)} shapes from {self.scores.shape[1]} modes>"

    def _repr_html_(self) -> str:
        from glandfit.report.shape_picture import figures_picture

        facts = {"Shapes": len(self.scores), "Illegal draws replaced": self.rejected}
        picture = figures_picture(self.figures[:3], lattices=False)
        rows = [score_columns(scores[:5]) for scores in self.scores]
        return notebook_html("Random shapes", facts, rows=rows, picture=picture)

    @property
    def surfaces(self) -> list[Surface]:
        """Each figure's boundary."""
        return [surface_of(figure) for figure in self.figures]

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "samples": len(self.scores),
            "modes": self.scores.shape[1],
            "rejected_as_illegal": self.rejected,
            "seed": self.seed,
        }

    def save(self, folder: PathLike) -> Path:
        """Write a folder for each shape, and `scores.csv`, a manifest. Returns the folder."""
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
    """Draw legal shapes, each coefficient normal and within three standard deviations.

    Args:
        model: One from `build_shape_model`. By default, the shipped prostate model.
        count: How many shapes.
        modes: Use only so many of the first modes. By default all.
        seed: Of the draws.

    Returns:
        The shapes and their coefficients.

    Raises:
        InputError: A number is out of range, or most of the model's shapes are illegal.

    Example:
        >>> glandfit.sample_shapes(count=2, modes=3)
        <ShapeSamples: 2 shapes from 3 modes>
    """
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
