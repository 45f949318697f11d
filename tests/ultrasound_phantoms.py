"""A stepper's sweep and its structure set as a scanner stores them, written with pydicom alone."""

import numpy as np
from dicom_phantoms import named_uid, save
from pydicom import Dataset, FileMetaDataset, uid

ROWS, COLUMNS, SLICES = 150, 190, 13
PIXEL = np.array([0.5, 0.4])
"""Millimetres between rows, and between columns."""
STEP = 5.0
CORNER, PROBE = np.array([12, 10]), np.array([140, 95])
"""The row and column of the region's first pixel, and of its reference pixel."""
MIDDLE, RADII = np.array([6, 85, 97]), np.array([22.0, 17, 23])
"""The gland's slice, row and column, and its radii along them in millimetres."""
ORIGINS = {"reference pixel": PROBE, "first pixel": np.zeros(2)}


def item(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def region(**changes):
    stated = {
        "RegionSpatialFormat": 1,
        "RegionDataType": 1,
        "RegionFlags": 2,
        "RegionLocationMinY0": int(CORNER[0]),
        "RegionLocationMinX0": int(CORNER[1]),
        "RegionLocationMaxY1": ROWS - 1,
        "RegionLocationMaxX1": COLUMNS - 1,
        "ReferencePixelY0": int(PROBE[0] - CORNER[0]),
        "ReferencePixelX0": int(PROBE[1] - CORNER[1]),
        "PhysicalUnitsXDirection": 3,
        "PhysicalUnitsYDirection": 3,
        "PhysicalDeltaY": PIXEL[0] / 10,
        "PhysicalDeltaX": PIXEL[1] / 10,
    }
    return item(**stated | changes)


def pixels():
    """A gland of 200 in a background that is 10 plus the slice's index, under a banner of 255."""
    at = (np.moveaxis(np.indices((SLICES, ROWS, COLUMNS)), 0, -1) - MIDDLE) * (STEP, *PIXEL)
    array = np.where(((at / RADII) ** 2).sum(-1) < 1, 200, 10 + np.arange(SLICES)[:, None, None])
    array[:, : CORNER[0]] = 255
    return array.astype(np.uint8)


def sweep(multi_frame=False, **attributes):
    """US Image objects, or one US Multi-frame object, with no position or frame of reference."""
    common = _identity("US") | {
        "SOPClassUID": uid.UltrasoundImageStorage,
        "SeriesNumber": 1,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": ROWS,
        "Columns": COLUMNS,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
        "SequenceOfUltrasoundRegions": [region()],
    }
    if multi_frame:
        common |= {"SOPClassUID": uid.UltrasoundMultiFrameImageStorage, "NumberOfFrames": SLICES}
        common |= {"FrameIncrementPointer": 0x00181063, "FrameTime": 100}
    common |= attributes
    return [
        _file(
            **common,
            SOPInstanceUID=named_uid(common["SeriesInstanceUID"], index),
            InstanceNumber=index + 1,
            PixelData=each.tobytes(),
        )
        for index, each in enumerate([pixels()] if multi_frame else pixels())
    ]


def position(indices, zero=PROBE, first_z=0.0, step=-STEP, y_sign=1):
    """The x, y and z that a planning system gives to a slice, row and column."""
    index, row, column = np.moveaxis(np.asarray(indices, float), -1, 0)
    x, y = (column - zero[1]) * PIXEL[1], (row - zero[0]) * PIXEL[0] * y_sign
    return np.stack([x, y, first_z + index * step], -1)


def structure_set(images, refers=True, **placement):
    """The gland's contours, at the coordinates that `position` gives."""
    contours, turn = [], np.linspace(0, 2 * np.pi, 48, endpoint=False)
    for index in range(SLICES):
        if (share := 1 - ((index - MIDDLE[0]) * STEP / RADII[0]) ** 2) > 0:
            ring = (
                np.column_stack([np.sin(turn), np.cos(turn)]) * np.sqrt(share) * RADII[1:] / PIXEL
            )
            points = position(np.insert(ring + MIDDLE[1:], 0, index, axis=1), **placement)
            image = images[index if len(images) > 1 else 0]
            reference = item(
                ReferencedSOPClassUID=image.SOPClassUID,
                ReferencedSOPInstanceUID=image.SOPInstanceUID,
                ReferencedFrameNumber=None if len(images) > 1 else index + 1,
            )
            contours.append(
                item(
                    ContourImageSequence=[reference] if refers else None,
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(points),
                    ContourData=points.round(3).ravel().tolist(),
                )
            )
    frame = named_uid("ultrasound frame")
    return _file(
        **_identity("RTSTRUCT"),
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=named_uid("ultrasound contours"),
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame)],
        StructureSetROISequence=[
            item(ROINumber=1, ROIName="Prostate", ReferencedFrameOfReferenceUID=frame)
        ],
        ROIContourSequence=[item(ReferencedROINumber=1, ContourSequence=contours)],
    )


def write(folder, images, contours=None):
    """Save the images under names that are out of order, and the contours as `rs.dcm`."""
    save([images[at] for at in np.random.default_rng(0).permutation(len(images))], folder)
    if contours is not None:
        contours.save_as(folder / "rs.dcm", enforce_file_format=True)
    return folder


def _identity(modality):
    return {
        "Modality": modality,
        "PatientName": "Phantom^P001",
        "PatientID": "P001",
        "StudyInstanceUID": named_uid("implant"),
        "StudyDate": "20240401",
        "StudyID": "2",
        "SeriesInstanceUID": named_uid("implant", modality),
    }


def _file(**attributes):
    dataset = item(**attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset
