"""Writing a binary Segmentation."""

import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np
from pydicom import Dataset, uid

from glandfit import anatomy
from glandfit.anatomy import Code, Colour
from glandfit.geometry import Grid, Structure, Volume
from glandfit.geometry.structure import colours_of
from glandfit.io.dicom import derived
from glandfit.io.dicom.concepts import to_lab
from glandfit.io.dicom.datasets import text
from glandfit.io.dicom.derived import coded, decimals, item
from glandfit.io.dicom.study import Series
from glandfit.io.label_maps import boxes_on, slices_of

_SEGMENTATION = Code("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_DIMENSIONS = (
    ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
    ("ImagePositionPatient", "PlanePositionSequence"),
)
_MOST_FRAMES = 200
"""Beyond this, the empty slices above and below each segment get no frame."""


def encode_seg(
    series: Series,
    structures: Sequence[Structure],
    *,
    label: str = "glandfit",
    description: str = "",
) -> bytes:
    """Structures on a series' grid, which may overlap. The options are `encode_rtstruct`'s."""
    grid = series.volume.grid
    boxes = boxes_on(structures, grid)
    whole = len(boxes) * grid.shape[0] <= _MOST_FRAMES
    frames = [
        (number, index)
        for number, box in enumerate(boxes, 1)
        for index in range(grid.shape[0])[slice(None) if whole else slices_of(box.grid, grid)[0]]
    ]
    with warnings.catch_warnings(action="ignore"):
        dataset = derived.dataset_for(
            series.header, uid.SegmentationStorage, "SEG", label, description, structures
        )
        dataset.ContentDate, dataset.ContentTime = derived.source_time(series.header)
        lossy = text(series.header, "LossyImageCompression") == "01"
        dataset.update(
            item(
                ImageType=["DERIVED", "PRIMARY"],
                DeviceSerialNumber="0",
                ContentLabel="SEGMENTATION",
                ContentDescription=derived.line(description, 64),
                ContentCreatorName=None,
                SegmentationType="BINARY",
                SegmentsOverlap="YES" if _overlap(boxes, grid) else "NO",
                LossyImageCompression="01" if lossy else "00",
                SamplesPerPixel=1,
                PhotometricInterpretation="MONOCHROME2",
                NumberOfFrames=len(frames),
                Rows=grid.shape[1],
                Columns=grid.shape[2],
                BitsAllocated=1,
                BitsStored=1,
                HighBit=0,
                PixelRepresentation=0,
            )
        )
        parts = zip(structures, derived.names_of(structures), colours_of(structures), strict=True)
        dataset.SegmentSequence = [_segment(number, *each) for number, each in enumerate(parts, 1)]
        instances = dict.fromkeys(image._replace(frame=None) for image in series.images)
        dataset.ReferencedSeriesSequence = [
            item(
                SeriesInstanceUID=series.uid,
                ReferencedInstanceSequence=[derived.reference(image) for image in instances],
            )
        ]
        _add_dimensions(dataset, series)
        dataset.SharedFunctionalGroupsSequence = [_shared_groups(grid)]
        dataset.PerFrameFunctionalGroupsSequence = _frame_groups(series, frames)
        dataset.add_new("PixelData", "OB", _packed(boxes, frames, grid))
        return derived.encode(dataset, uid.ExplicitVRLittleEndian)


def _segment(number: int, structure: Structure, name: str, colour: Colour) -> Dataset:
    category, code = structure.codes
    segment = item(
        SegmentNumber=number,
        SegmentLabel=name,
        SegmentAlgorithmType=structure.origin.upper() or "MANUAL",
        SegmentedPropertyCategoryCodeSequence=coded(category or anatomy.TISSUE),
        SegmentedPropertyTypeCodeSequence=coded(code or anatomy.TISSUE),
        RecommendedDisplayCIELabValue=to_lab(colour),
    )
    if name != structure.name:
        segment.SegmentDescription = derived.paragraph(structure.name)
    if segment.SegmentAlgorithmType != "MANUAL":
        segment.SegmentAlgorithmName = derived.line(structure.tags.get("algorithm", "Unknown"), 64)
    return segment


def _overlap(boxes: Sequence[Volume], grid: Grid) -> bool:
    taken = np.zeros(grid.shape, bool)
    for box in boxes:
        part = taken[slices_of(box.grid, grid)]
        if (part & box.array).any():
            return True
        part |= box.array
    return False


def _packed(boxes: Sequence[Volume], frames: Sequence[tuple[int, int]], grid: Grid) -> bytes:
    """Eight frames at a time, since those always end on a whole byte."""
    places, chunks = [slices_of(box.grid, grid) for box in boxes], []
    for start in range(0, len(frames), 8):
        batch = frames[start : start + 8]
        planes = np.zeros((len(batch), *grid.shape[1:]), bool)
        for plane, (number, index) in zip(planes, batch, strict=True):
            span, rows, columns = places[number - 1]
            if span.start <= index < span.stop:
                plane[rows, columns] = boxes[number - 1].array[index - span.start]
        chunks.append(np.packbits(planes, bitorder="little").tobytes())
    return b"".join(chunks)


def _add_dimensions(dataset: Dataset, series: Series) -> None:
    organisation = derived.derived_uid(f"dimensions {series.uid}".encode())
    dataset.DimensionOrganizationSequence = [item(DimensionOrganizationUID=organisation)]
    dataset.DimensionIndexSequence = [
        item(
            DimensionOrganizationUID=organisation,
            DimensionIndexPointer=attribute,
            FunctionalGroupPointer=group,
            DimensionDescriptionLabel=attribute,
        )
        for attribute, group in _DIMENSIONS
    ]


def _shared_groups(grid: Grid) -> Dataset:
    down, along = grid.directions.T[1:]
    (step,) = decimals([float(np.cross(along, down) @ grid.steps[:, 0])], 6)
    measures = item(
        PixelSpacing=decimals(grid.spacing[1:]), SliceThickness=step, SpacingBetweenSlices=step
    )
    return item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=decimals([*along, *down]))],
        PixelMeasuresSequence=[measures],
    )


def _frame_groups(series: Series, frames: Sequence[tuple[int, int]]) -> list[Dataset]:
    @cache
    def of_slice(index: int) -> dict[str, list[Dataset]]:
        source = derived.reference(series.images[index])
        source.PurposeOfReferenceCodeSequence = coded(_SOURCE_IMAGE)
        source.SpatialLocationsPreserved = "YES"
        derivation = item(SourceImageSequence=[source], DerivationCodeSequence=coded(_SEGMENTATION))
        position = item(ImagePositionPatient=decimals(series.volume.grid.to_points([index, 0, 0])))
        return {"DerivationImageSequence": [derivation], "PlanePositionSequence": [position]}

    ranks = {index: rank for rank, index in enumerate(sorted({each[1] for each in frames}), 1)}
    return [
        item(
            FrameContentSequence=[item(DimensionIndexValues=[number, ranks[index]])],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
            **of_slice(index),
        )
        for number, index in frames
    ]
