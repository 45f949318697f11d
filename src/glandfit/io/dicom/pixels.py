"""Stored pixel values, whatever their transfer syntax."""

import math
import tempfile
import zlib
from copy import copy
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import pixel_array

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.dicom.datasets import cut_short, frame_count, parsing
from glandfit.io.limits import check_size

_FRAME_DEFLATED = "1.2.840.10008.1.2.8.1"
_ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
_PIXEL_MODULE = (
    "SamplesPerPixel",
    "PhotometricInterpretation",
    "PlanarConfiguration",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
    "PixelData",
)


def stored_values(dataset: Dataset, name: str) -> Array:
    """(frames, rows, columns) as stored, before any rescaling. Colour becomes grey."""
    with parsing(name):
        shape = (frame_count(dataset), dataset.Rows, dataset.Columns)
        check_size(shape, name)
        syntax, samples = transfer_syntax(dataset), dataset.get("SamplesPerPixel") or 1
        if syntax in (_FRAME_DEFLATED, _ENCAPSULATED_UNCOMPRESSED):
            values = _unwrapped(dataset)
        elif not is_encapsulated(dataset):
            values = pixel_array(dataset)
        elif syntax in uid.AllTransferSyntaxes:
            values = _decompressed(dataset, name)
        else:
            raise _not_decoded(name, syntax)
        if values.size != math.prod(shape) * samples:
            raise InputError(f"{name} has more or fewer pixels than it says. Export it again.")
        values = values.reshape(*shape, -1)
        return values[..., 0] if values.shape[-1] == 1 else values.mean(-1, dtype=np.float32)


def is_encapsulated(dataset: Dataset) -> bool:
    """Whether the pixels are stored frame by frame, as all compressed ones are."""
    return transfer_syntax(dataset) not in uid.UncompressedTransferSyntaxes


def transfer_syntax(dataset: Dataset) -> uid.UID:
    """The dataset's encoding, which is recorded in it if the file had no header to state it."""
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset.file_meta.TransferSyntaxUID


def _unwrapped(dataset: Dataset) -> Array:
    """Frames of plain pixels, each in a fragment of its own and perhaps deflated."""
    count, bits = frame_count(dataset), dataset.BitsAllocated
    size = (dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * bits + 7) // 8
    plain = _pixels_alone(dataset, uid.ExplicitVRLittleEndian)
    frames = []
    for data in generate_frames(dataset.PixelData, number_of_frames=count):
        if transfer_syntax(dataset) == _FRAME_DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size)
        plain.add_new("PixelData", "OW" if bits > 8 else "OB", data[:size])
        frames.append(pixel_array(plain))
    return np.stack(frames)


def _pixels_alone(dataset: Dataset, syntax: uid.UID) -> Dataset:
    bare = Dataset()
    for keyword in _PIXEL_MODULE:
        if keyword in dataset:
            bare.add(copy(dataset[keyword]))
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    return bare


def _not_decoded(name: str, syntax: uid.UID) -> InputError:
    return InputError(
        f"{name} has pixels that cannot be decoded (transfer syntax {syntax.name}). "
        "Export it uncompressed."
    )


def _decompressed(dataset: Dataset, name: str) -> Array:
    """Decode with the GDCM inside SimpleITK, which reads only from disk.

    It is given the pixels alone: no patient's name reaches the temporary folder, and no rescaling
    or inversion is applied.
    """
    import SimpleITK as sitk

    bare = _pixels_alone(dataset, syntax := transfer_syntax(dataset))
    count = frame_count(dataset)
    if len(list(generate_frames(bare.PixelData, number_of_frames=count))) != count:
        raise cut_short(name)
    if bare.SamplesPerPixel == 1:
        bare.PhotometricInterpretation = "MONOCHROME2"
    bare.NumberOfFrames = count
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = "2.25.1"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, enforce_file_format=True)
        try:
            return sitk.GetArrayFromImage(sitk.ReadImage(path, imageIO="GDCMImageIO"))
        except RuntimeError as error:
            raise _not_decoded(name, syntax) from error
