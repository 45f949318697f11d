"""Which image each contour of a structure set was drawn on (PS3.3 C.8.8.6)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from glandfit.geometry import Array
from glandfit.io.dicom.datasets import first_item, items, number, text
from glandfit.io.dicom.read_rtstruct import CONTOUR_DATA
from glandfit.io.dicom.study import Image

SAME_PLANE_MM = 0.11


class ContourImage(NamedTuple):
    """An image, and the plane of a closed contour that refers to it."""

    image: Image
    point: Array
    normal: Array


def contour_images(rtstruct: Dataset) -> list[ContourImage]:
    """One entry for each closed contour that has an area and refers to an image."""
    found = []
    for roi in items(rtstruct, "ROIContourSequence"):
        for contour in items(roi, "ContourSequence"):
            referred = first_item(contour, "ContourImageSequence")
            instance = text(referred, "ReferencedSOPInstanceUID")
            if not instance or text(contour, "ContourGeometricType").startswith(("OPEN", "POINT")):
                continue
            if len(ring := _points(contour)) < 3:
                continue
            arms = ring - ring[0]
            normal = np.cross(arms, np.roll(arms, -1, 0)).sum(0)
            if length := np.linalg.norm(normal):
                frame = int(number(referred, "ReferencedFrameNumber") or 0) or None
                image = Image(text(referred, "ReferencedSOPClassUID"), instance, frame)
                found.append(ContourImage(image, ring.mean(0), normal / length))
    return found


def image_in_plane(known: Sequence[ContourImage], points: Array) -> Image | None:
    """The image in whose plane these (n, 3) points lie, if some contour has shown where it is."""
    for each in known:
        if np.abs((points - each.point) @ each.normal).max() <= SAME_PLANE_MM:
            return each.image
    return None


def _points(contour: Dataset) -> Array:
    """Raw bytes are parsed here, many times faster than by pydicom."""
    value = getattr(contour.get_item(CONTOUR_DATA), "value", None) or b""
    values = value.replace(b"\\", b" ").strip(b"\0").split() if isinstance(value, bytes) else value
    return np.array(values, float).reshape(-1, 3)
