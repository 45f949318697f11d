"""Writing an RT Structure Set."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydicom import Dataset, uid

from glandfit.anatomy import Colour
from glandfit.geometry import Array, Grid, Structure, Structures
from glandfit.geometry.contours import trace
from glandfit.geometry.structure import colours_of
from glandfit.io.dicom import derived
from glandfit.io.dicom.contour_images import ContourImage, contour_images, image_in_plane
from glandfit.io.dicom.datasets import first_item, items
from glandfit.io.dicom.derived import item
from glandfit.io.dicom.read_rtstruct import CONTOUR_DATA, SLAB
from glandfit.io.dicom.study import Series

_MOST_POINTS = 65_534 // (3 * len("-1234.5678\\"))
"""What fits in an element when an archive rewrites the file with explicit VR."""
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def encode_rtstruct(
    beside: Series | Structures,
    structures: Sequence[Structure],
    *,
    label: str = "glandfit",
    description: str = "",
    grid: Grid | None = None,
) -> bytes:
    """Structures on a series' images, or on those that another structure set refers to.

    Contours, lines and points are written as they are. A mask or a mesh becomes contours that
    enclose exactly its voxels' centres, in the slices of `grid`, or else of the series, or else
    its own. `label` (16 characters) is what a planning system shows in its lists, and
    `description` may be a paragraph. Every structure is unapproved.
    """
    grid = grid or (beside.volume.grid if isinstance(beside, Series) else None)
    structures = [_traced(part, grid) for each in structures for part in _by_named_point(each)]
    with warnings.catch_warnings(action="ignore"):
        source, label = beside.header, derived.line(label, 16) or "glandfit"
        dataset = derived.dataset_for(
            source, uid.RTStructureSetStorage, "RTSTRUCT", label, description, structures
        )
        if isinstance(beside, Series):
            studies = [_study(beside, dataset.StudyInstanceUID)]
        else:
            frame = first_item(source, "ReferencedFrameOfReferenceSequence")
            studies = items(frame, "RTReferencedStudySequence")
            dataset.FrameOfReferenceUID = beside.frame_of_reference or dataset.FrameOfReferenceUID
        frame = item(FrameOfReferenceUID=dataset.FrameOfReferenceUID)
        if studies:
            frame.RTReferencedStudySequence = studies
        dataset.ReferencedFrameOfReferenceSequence = [frame]
        dataset.StructureSetLabel = dataset.StructureSetName = label
        if description:
            dataset.StructureSetDescription = derived.line(description, 1024)
        dataset.StructureSetDate, dataset.StructureSetTime = derived.source_time(source)
        dataset.OperatorsName = None
        dataset.ApprovalStatus = "UNAPPROVED"
        dataset.StructureSetROISequence = []
        dataset.ROIContourSequence = []
        dataset.RTROIObservationsSequence = []
        series = beside if isinstance(beside, Series) else contour_images(source)
        parts = zip(structures, derived.names_of(structures), colours_of(structures), strict=True)
        for number, (structure, name, colour) in enumerate(parts, 1):
            roi = item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
                ROIName=name,
                ROIGenerationAlgorithm=structure.origin.upper(),
            )
            if structure.contours and structure.slab_mm:
                roi.ROIGenerationDescription = f"{SLAB}{structure.slab_mm:.6g} mm"
            if name != structure.name:
                roi.ROIDescription = derived.paragraph(structure.name)
            dataset.StructureSetROISequence.append(roi)
            dataset.ROIContourSequence.append(_roi_contour(structure, number, colour, series))
            dataset.RTROIObservationsSequence.append(_observation(structure, number))
        return derived.encode(dataset, uid.ImplicitVRLittleEndian)


def _traced(structure: Structure, grid: Grid | None) -> Structure:
    if structure.contours or not structure.is_solid:
        return structure
    mask = structure.box(grid) if grid else structure.voxels()
    contours = [each for plane in trace(mask, _MOST_POINTS).values() for each in plane]
    slab = mask.grid.voxel_ml * 1000 / np.linalg.norm(np.cross(*mask.grid.steps.T[1:]))
    return replace(structure, contours=contours, slab_mm=float(slab), exclusive=False)


def _by_named_point(structure: Structure) -> list[Structure]:
    """A planning system knows a point by the name of its ROI."""
    names = structure.point_names
    if structure.points is None or structure.is_solid or not (names and all(names)):
        return [structure]
    points = zip(names, structure.points, strict=True)
    return [replace(structure, name=name, points=at[None], point_names=()) for name, at in points]


def _observation(structure: Structure, number: int) -> Dataset:
    kind = structure.kind
    usual = kind.role if kind else "MARKER" * (structure.points is not None)
    observation = item(
        ObservationNumber=number,
        ReferencedROINumber=number,
        RTROIInterpretedType=derived.code_string(structure.role or usual),
        ROIInterpreter=None,
    )
    category, code = structure.codes
    if code:
        observation.RTROIIdentificationCodeSequence = derived.coded(code)
    if code and category:
        observation.SegmentedPropertyCategoryCodeSequence = derived.coded(category)
    return observation


def _study(series: Series, study_uid: str) -> Dataset:
    images = [derived.reference(image) for image in series.images]
    return item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=study_uid,
        RTReferencedSeriesSequence=[
            item(SeriesInstanceUID=series.uid, ContourImageSequence=images)
        ],
    )


def _roi_contour(
    structure: Structure, number: int, colour: Colour, series: Series | list[ContourImage]
) -> Dataset:
    roi = item(ROIDisplayColor=list(colour), ReferencedROINumber=number)
    points = () if structure.points is None else structure.points
    kind = "CLOSEDPLANAR_XOR" if structure.exclusive else "CLOSED_PLANAR"
    contours = [
        *(_contour(kind, each, series) for each in structure.contours),
        *(_contour("OPEN_NONPLANAR", each, series) for each in structure.lines),
        *(_contour("POINT", each[None], series) for each in points),
    ]
    if contours:
        roi.ContourSequence = contours
    return roi


def _contour(kind: str, points: Array, series: Series | list[ContourImage]) -> Dataset:
    contour = item(ContourGeometricType=kind, NumberOfContourPoints=len(points))
    values = (points.round(4) + 0.0).ravel().tolist()
    contour.add(derived.preformatted(CONTOUR_DATA, "\\".join(map("{:.4f}".format, values))))
    if isinstance(series, Series):
        heights = series.volume.grid.to_indices(points)[:, 0]
        index = round(heights[0])
        if 0 <= index < len(series.images) and np.abs(heights - index).max() < 0.1:
            contour.ContourImageSequence = [derived.reference(series.images[index])]
    elif image := image_in_plane(series, points):
        contour.ContourImageSequence = [derived.reference(image)]
    return contour
