"""`shape sample`: new shapes from a shape model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Surface
from glandfit.io.files import PathLike
from glandfit.io.images import encode_image
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.io.write import encode_structures
from glandfit.medial import Figure, legality_of, surface_of
from glandfit.medial.joint import overlapping
from glandfit.medial.several import AnyModel, figures_of
from glandfit.pipeline.shape.files import encode_figure, load_any_model
from glandfit.pipeline.shape.show import endings_of, score_columns
from glandfit.report.notebook import notebook_html
from glandfit.version import __version__

FORMAT_VERSION = 1
MAX_SAMPLES = 2000
_MOST_VOXELS_ACROSS = 192
_DRAWS = 4
"""Illegal shapes are drawn again, up to this many draws for each shape that is wanted."""


@dataclass(frozen=True, eq=False, repr=False)
class ShapeSamples:
    """Random shapes of a model.

    Attributes:
        shapes: Each one's figures by structure, which in a model of one has an empty name. All are
            legal, none passes through another, and they have about the mean's pose and size.
        scores: (samples, modes), in standard deviations.
        rejected: How many draws were illegal or overlapped, and were replaced.
        seed: Of the draws.
        mended: How many shapes of several structures had to be made legal or pushed apart.

    Example:
        >>> glandfit.sample_shapes(count=2, modes=3).scores.shape
        (2, 3)
    """

    shapes: Sequence[Mapping[str, Figure]]
    scores: Array
    rejected: int
    seed: int
    mended: int = 0

    def __repr__(self) -> str:
        return f"<ShapeSamples: {len(self.scores)} shapes from {self.scores.shape[1]} modes>"

    def _repr_html_(self) -> str:
        from glandfit.report.shape_picture import figures_picture

        facts = {"Shapes": len(self.scores), "Illegal draws replaced": self.rejected}
        picture = figures_picture(self.figures[: max(3, len(self.shapes[0]))], lattices=False)
        rows = [score_columns(scores[:5]) for scores in self.scores]
        return notebook_html("Random shapes", facts, rows=rows, picture=picture)

    @property
    def figures(self) -> list[Figure]:
        """Every shape's figure, or all its structures' in turn."""
        return [figure for shape in self.shapes for figure in shape.values()]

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
            "mended": self.mended,
            "seed": self.seed,
        }

    def save(self, folder: PathLike) -> Path:
        """Write a folder for each shape, and `scores.csv`, a manifest. Returns the folder."""
        files, rows = {"result.json": encode_json(self.to_json())}, []
        for number, (shape, scores) in enumerate(zip(self.shapes, self.scores, strict=True), 1):
            name, surfaces = f"sample_{number:04}", {k: surface_of(v) for k, v in shape.items()}
            about = {"legal": True, "scores_sd": scores.round(4).tolist()}
            for below, structure in zip(endings_of(shape, "/"), shape, strict=True):
                files[f"{name}{below}/surface.stl"] = encode_surface(surfaces[structure])
                files[f"{name}{below}/medial.json"] = encode_figure(shape[structure], **about)
            files[f"{name}/mask.nii.gz"] = _mask(
                surfaces, min(each.size for each in shape.values())
            )
            volume = sum(surface.volume_ml for surface in surfaces.values())
            case = {"case": name, "mask": f"{name}/mask.nii.gz", "volume_ml": volume}
            rows.append(case | score_columns(scores))
        return save_folder(folder, files | {"scores.csv": encode_table(rows)}, kind="shape sample")


def _is_sound(shape: Mapping[str, Figure]) -> bool:
    legal = all(legality_of(figure).legal for figure in shape.values())
    return legal and (len(shape) == 1 or not overlapping(shape))


def _mask(surfaces: Mapping[str, Surface], size: float) -> bytes:
    """A NIfTI file of one surface, or a label map of several with their names."""
    vertices = np.vstack([surface.vertices for surface in surfaces.values()])
    spacing = max(size / 24, np.ptp(vertices, axis=0).max() / _MOST_VOXELS_ACROSS)
    grid = Grid.covering(vertices, spacing, size / 6)
    if "" in surfaces:
        return encode_image(surfaces[""].rasterised(grid))
    structures = [Structure(name, surface=surface) for name, surface in surfaces.items()]
    return encode_structures(structures, ".nii.gz", grid, stem="mask")


def sample_shapes(
    model: PathLike | AnyModel | None = None,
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
    chosen, kept, mended = load_any_model(model), [], 0
    for drawn, scores in enumerate(chosen.random_scores(_DRAWS * count + 20, seed, modes), 1):
        if _is_sound(shape := figures_of(chosen, scores, raw=True)):
            kept.append((shape, scores))
        elif len(shape) > 1 and _is_sound(shape := figures_of(chosen, scores)):
            kept.append((shape, scores))
            mended += 1
        if len(kept) == count:
            shapes, all_scores = zip(*kept, strict=True)
            return ShapeSamples(shapes, np.stack(all_scores), drawn - count, seed, mended)
    raise InputError(
        "Most of this model's shapes are illegal. Use fewer --modes, or build it from one organ."
    )
