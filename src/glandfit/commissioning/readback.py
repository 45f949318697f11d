"""Measuring the program's output files with pydicom, SimpleITK and NumPy alone.

None of glandfit's readers is used, so that a fault in one cannot hide the same fault in a writer.
"""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk

from glandfit.geometry import Array


def summary(folder: Path) -> dict[str, Any]:
    """A result's `result.json`."""
    return json.loads((folder / "result.json").read_bytes())


def table(path: Path) -> list[dict[str, str]]:
    """The rows of a CSV file."""
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


class Mask:
    """The marked voxels of an image file, as points."""

    def __init__(self, path: Path) -> None:
        image = sitk.ReadImage(path)
        steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        indices = np.argwhere(sitk.GetArrayFromImage(image))[:, ::-1]
        self.points: Array = indices @ steps.T + image.GetOrigin()
        self.voxel_ml = abs(float(np.linalg.det(steps))) / 1000
        self.volume_ml = len(self.points) * self.voxel_ml


class Roi:
    """One structure of an RTSTRUCT, each of whose contours stands for a slab of `slab_mm`."""

    def __init__(self, path: Path, name: str, slab_mm: float) -> None:
        dataset = pydicom.dcmread(path)
        (number,) = (e.ROINumber for e in dataset.StructureSetROISequence if e.ROIName == name)
        drawn, observed = (
            next(each for each in sequence if each.ReferencedROINumber == number)
            for sequence in (dataset.ROIContourSequence, dataset.RTROIObservationsSequence)
        )
        self.role = str(observed.RTROIInterpretedType)
        self._contours = drawn.ContourSequence
        self._rings = [np.array(each.ContourData, float).reshape(-1, 3) for each in self._contours]
        areas, moments = [], []
        for ring in self._rings:
            following = np.roll(ring, -1, 0)
            triangles = np.cross(ring - ring[0], following - ring[0]) / 2
            signed = triangles @ triangles.sum(0) / np.linalg.norm(triangles.sum(0))
            areas.append(signed.sum())
            moments.append(signed @ (ring[0] + ring + following) / 3)
        self.volume_ml = float(sum(areas)) * slab_mm / 1000
        self.centre: Array = np.sum(moments, 0) / sum(areas)

    def off_plane_mm(self, images: Path) -> float:
        """The furthest that a contour lies from the plane of the image that it refers to."""
        headers = (pydicom.dcmread(each, stop_before_pixels=True) for each in images.glob("*.dcm"))
        by_uid, gaps = {each.SOPInstanceUID: each for each in headers}, []
        for contour, ring in zip(self._contours, self._rings, strict=True):
            image = by_uid[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
            normal = np.cross(*np.array(image.ImageOrientationPatient, float).reshape(2, 3))
            gaps.append(np.abs((ring - np.array(image.ImagePositionPatient, float)) @ normal).max())
        return float(max(gaps))


def segment_ml(path: Path, name: str) -> float:
    """The volume of one segment of a DICOM SEG."""
    dataset = pydicom.dcmread(path)
    (number,) = (
        each.SegmentNumber for each in dataset.SegmentSequence if each.SegmentLabel == name
    )
    own = [
        frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number
        for frame in dataset.PerFrameFunctionalGroupsSequence
    ]
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    voxel = np.prod(np.array([*measures.PixelSpacing, measures.SpacingBetweenSlices], float))
    return float(np.count_nonzero(dataset.pixel_array[own]) * voxel / 1000)


def mesh_ml(path: Path) -> float:
    """The volume of a binary STL file."""
    face = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    corners = np.frombuffer(path.read_bytes(), face, offset=84)["corners"].astype(float)
    return float(np.linalg.det(corners).sum()) / 6000


def transformed(path: Path, points: Array) -> Array:
    """(n, 3) points, moved by an ITK transform file."""
    transform = sitk.ReadTransform(path)
    return np.array([transform.TransformPoint(point) for point in points.tolist()])
