"""A structure's name, code and colour, as RTSTRUCT and SEG both store them."""

import numpy as np
from pydicom import Dataset

from glandfit.anatomy import Code, Colour
from glandfit.geometry import Array
from glandfit.io.dicom.datasets import first_item, text

NAME_BYTES = 64
"""The longest name that DICOM holds."""

_TO_XYZ = np.array(
    [
        [0.4124564, 0.3575761, 0.1804375],
        [0.2126729, 0.7151522, 0.072175],
        [0.0193339, 0.119192, 0.9503041],
    ]
)
_TO_XYZ /= _TO_XYZ.sum(1, keepdims=True)
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_LAB_SCALE, _LAB_SHIFT = np.array([655.35, 257, 257]), np.array([-16, 128, 128])


def is_ours(dataset: Dataset) -> bool:
    """Whether glandfit wrote this file."""
    return text(dataset, "Manufacturer") == "glandfit"


def full_name(dataset: Dataset, entry: Dataset, name: str, description: str) -> str:
    """A name that DICOM cannot hold is kept whole in the description of glandfit's own files."""
    return (is_ours(dataset) and text(entry, description)) or text(entry, name)


def code_in(dataset: Dataset, keyword: str) -> Code | None:
    """The concept in a code sequence."""
    found = first_item(dataset, keyword)
    value = text(found, "CodeValue") or text(found, "LongCodeValue")
    scheme, meaning = text(found, "CodingSchemeDesignator"), text(found, "CodeMeaning")
    return Code(value, scheme, meaning) if value else None


def to_lab(colour: Colour) -> list[int]:
    """sRGB as DICOM's scaled CIELab."""
    rgb = np.divide(colour, 255)
    xyz = _TO_XYZ @ np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    roots = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * 841 / 108 + 4 / 29)
    return np.rint((_TO_LAB @ roots + _LAB_SHIFT) * _LAB_SCALE).clip(0, 65535).astype(int).tolist()


def from_lab(lab: Array) -> Colour:
    """The reverse of `to_lab`."""
    roots = np.linalg.solve(_TO_LAB, lab / _LAB_SCALE - _LAB_SHIFT)
    xyz = np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841)
    linear = np.linalg.solve(_TO_XYZ, xyz).clip(0, 1)
    rgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    red, green, blue = np.rint(255 * rgb).astype(int).tolist()
    return red, green, blue
