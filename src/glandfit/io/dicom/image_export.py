"""Writing a volume as a new DICOM series of ultrasound or MR images."""

from __future__ import annotations

import hashlib
import io
import warnings
from typing import Any, Literal

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from glandfit.geometry import Array, Grid, Volume
from glandfit.io.dicom import derived
from glandfit.io.dicom.datasets import text
from glandfit.io.dicom.derived import decimals, item
from glandfit.io.dicom.study import Image, Series
from glandfit.io.dicom.ultrasound_frames import CENTIMETRES
from glandfit.version import __version__

_PATIENT = ("PatientName", "PatientID", "PatientBirthDate", "PatientSex")
_EMPTY = (
    *("StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
    *("PositionReferenceIndicator", "ContentDate", "ContentTime"),
)
_MASK_GREY = 160


def encode_series(
    volume: Volume,
    modality: Literal["US", "MR"] = "US",
    *,
    patient: Dataset | None = None,
    description: str = "",
    **attributes: Any,
) -> tuple[dict[str, bytes], Series]:
    """A volume as axial images in a new study and frame of reference, one file for each slice.

    Ultrasound is written as US Image objects with region calibration, and with the position,
    orientation and spacing that planning systems add to them. Equal input gives equal files.

    Args:
        volume: An image in LPS millimetres, or a mask, which is shown as grey on black. Values
            are scaled to 8 bits for ultrasound and 12 for MR, unless they fit as they are.
        modality: `US`, or `MR` for a T2-weighted spin echo.
        patient: A header from which to copy the patient's name, ID, birth date and sex. Without
            one the ID is made from the voxels, so that no two patients' exports share it.
        description: The series' description.
        attributes: Further DICOM attributes for every image, by keyword.

    Returns:
        The files by name, and the series as the RTSTRUCT and SEG writers take it.

    Example:
        >>> grid = Grid.around((0, 0, 0), (4, 64, 64), (5.0, 0.5, 0.5))
        >>> files, series = encode_series(Volume(np.ones(grid.shape, bool), grid))
        >>> list(files)[-1], series.modality
        ('US0004.dcm', 'US')
    """
    volume = _rectangular(volume.axial())
    grid, pixels = volume.grid, _stored(volume.array, 8 if modality == "US" else 12)
    identity = {key: text(patient or Dataset(), key) for key in _PATIENT}
    words = repr([modality, description, identity, attributes, grid.corners.round(4).tolist()])
    digest = hashlib.sha256(words.encode() + pixels.tobytes()).digest()

    def new_uid(what: object) -> str:
        return derived.derived_uid(digest + str(what).encode())

    if not identity["PatientID"]:
        identity["PatientID"] = f"GLANDFIT-{digest.hex()[:10].upper()}"
    shared: dict[str, Any] = {
        **dict.fromkeys(_EMPTY),
        **identity,
        "PatientName": identity["PatientName"] or identity["PatientID"] + "^",
        "SpecificCharacterSet": "ISO_IR 192",
        "StudyInstanceUID": new_uid("study"),
        "SeriesInstanceUID": new_uid("series"),
        "FrameOfReferenceUID": new_uid("frame"),
        "Modality": modality,
        "StudyID": "1",
        "SeriesNumber": 1,
        "SeriesDescription": derived.line(description or "Converted by glandfit", 64),
        "BodyPartExamined": "PROSTATE",
        "Manufacturer": "glandfit",
        "SoftwareVersions": __version__,
        "ImageOrientationPatient": decimals([*grid.directions[:, 2], *grid.directions[:, 1]]),
        "PixelSpacing": decimals(grid.spacing[1:]),
        "SliceThickness": decimals(grid.spacing)[0],
        "SpacingBetweenSlices": decimals(grid.spacing)[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": 8 * pixels.itemsize,
        "HighBit": 8 * pixels.itemsize - 1,
        "PixelRepresentation": 0,
        **(_ultrasound(grid) if modality == "US" else _SPIN_ECHO),
        **attributes,
    }
    if patient is not None and text(patient, "IssuerOfPatientID"):
        shared["IssuerOfPatientID"] = text(patient, "IssuerOfPatientID")
    files, images = {}, []
    with warnings.catch_warnings(action="ignore"):
        dataset = item(**shared)
        for index, plane in enumerate(pixels):
            position = grid.to_points((index, 0, 0))
            dataset.SOPInstanceUID, dataset.InstanceNumber = new_uid(index), index + 1
            dataset.ImagePositionPatient = decimals(position, 6)
            dataset.SliceLocation = decimals(position @ grid.directions, 6)[0]
            dataset.add_new("PixelData", "OB" if pixels.itemsize == 1 else "OW", plane.tobytes())
            files[f"{modality}{index + 1:04}.dcm"] = _encoded(dataset)
            images.append(Image(dataset.SOPClassUID, dataset.SOPInstanceUID, None))
        header = item(**shared)
    return files, Series(
        volume=Volume(pixels.astype(np.float32), grid),
        notes=[],
        may_be_axial_t2=modality == "MR",
        modality=modality,
        description=text(header, "SeriesDescription"),
        number=int(header.SeriesNumber),
        uid=text(header, "SeriesInstanceUID"),
        frame_of_reference=text(header, "FrameOfReferenceUID"),
        patient_name=text(header, "PatientName"),
        patient_id=text(header, "PatientID"),
        study_date=text(header, "StudyDate"),
        header=header,
        images=images,
    )


_SPIN_ECHO = {
    "SOPClassUID": uid.MRImageStorage,
    "ImageType": ["DERIVED", "SECONDARY", "OTHER"],
    "PatientPosition": "HFS",
    "ScanningSequence": "SE",
    "SequenceVariant": "NONE",
    "ScanOptions": None,
    "MRAcquisitionType": "2D",
    "RepetitionTime": 5000,
    "EchoTime": 100,
    "EchoTrainLength": None,
}


def _ultrasound(grid: Grid) -> dict[str, Any]:
    region = item(
        RegionSpatialFormat=1,  # 2D
        RegionDataType=1,  # Tissue
        RegionFlags=2,  # Scaling protected
        RegionLocationMinX0=0,
        RegionLocationMinY0=0,
        RegionLocationMaxX1=grid.shape[2] - 1,
        RegionLocationMaxY1=grid.shape[1] - 1,
        PhysicalUnitsXDirection=CENTIMETRES,
        PhysicalUnitsYDirection=CENTIMETRES,
        PhysicalDeltaX=float(grid.spacing[2]) / 10,
        PhysicalDeltaY=float(grid.spacing[1]) / 10,
    )
    return {
        "SOPClassUID": uid.UltrasoundImageStorage,
        "ImageType": ["DERIVED", "SECONDARY", "PELVIC", "0001"],
        "PatientOrientation": ["L", "P"],
        "SequenceOfUltrasoundRegions": [region],
    }


def _rectangular(volume: Volume) -> Volume:
    """The volume, resampled only if its axes are not at right angles, as DICOM's must be."""
    grid = volume.grid
    if np.abs(grid.directions.T @ grid.directions - np.eye(3)).max() < 1e-4:
        return volume
    left, _, right = np.linalg.svd(grid.directions)
    square = Grid.covering(grid.corners, grid.spacing, 0, left @ right)
    return volume.resampled(square, nearest=volume.array.dtype == bool)


def _stored(array: Array, bits: int) -> Array:
    kind, most = np.dtype("u1" if bits == 8 else "<u2"), 2**bits - 1
    if array.dtype == bool:
        return array.astype(kind) * kind.type(_MASK_GREY)
    values = array.astype(np.float32)
    low, high = float(values.min()), float(values.max())
    if low < 0 or high > most or high < 16:
        values = (values - low) * (most / ((high - low) or 1))
    return values.round().astype(kind)


def _encoded(dataset: Dataset) -> bytes:
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    return stream.getvalue()
