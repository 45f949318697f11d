"""ITK transform files, which SimpleITK and 3D Slicer read."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from glandfit.geometry import Array, Grid
from glandfit.statistics.procrustes import Similarity

if TYPE_CHECKING:
    import SimpleITK as sitk


def encode_transform(steps: Sequence[Similarity | tuple[Grid, Array]]) -> bytes:
    """A `.tfm` file. Importing ITK to write it would take longer than a whole registration.

    Args:
        steps: What points go through, in order: motions, and cubic B-splines as their knots and
            (*shape, 3) coefficients in millimetres, of which four decimals are kept.
    """
    # ITK applies the last transform of a list first.
    parts = [_affine(s) if isinstance(s, Similarity) else _spline(*s) for s in reversed(steps)]
    parts = ["CompositeTransform_double_3_3"] * (len(parts) > 1) + parts
    listed = "".join(f"#Transform {n}\nTransform: {part}\n" for n, part in enumerate(parts))
    return f"#Insight Transform File V1.0\n{listed}".encode()


def itk_transform(content: bytes) -> sitk.Transform:
    """What SimpleITK reads from a `.tfm` file."""
    import SimpleITK as sitk

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "transform.tfm")).write_bytes(content)
        return sitk.ReadTransform(str(path)).Downcast()


def _affine(motion: Similarity) -> str:
    parameters = _exact(np.r_[motion.scale * motion.rotation.ravel(), motion.translation])
    return f"AffineTransform_double_3_3\nParameters: {parameters}\nFixedParameters: 0 0 0"


def _spline(knots: Grid, coefficients: Array) -> str:
    directions = knots.directions[:, ::-1].ravel()
    fixed = _exact(np.r_[knots.shape[::-1], knots.origin, knots.spacing[::-1], directions])
    # Few of the values differ, so each is formatted once.
    units = np.rint(1e4 * np.moveaxis(coefficients, -1, 0).ravel()).astype(int)
    values, places = np.unique(units, return_inverse=True)
    words = np.array([f"{each:.7g}" for each in (values / 1e4).tolist()], object)
    parameters = " ".join(words[places].tolist())
    return f"BSplineTransform_double_3_3\nParameters: {parameters}\nFixedParameters: {fixed}"


def _exact(values: Array) -> str:
    return " ".join(f"{each:.17g}" for each in (values + 0.0).tolist())
