"""Transfer syntaxes and stripped headers, and the quick header reader against pydicom."""

import io
import zlib

import numpy as np
import pydicom
import pytest
from dicom_phantoms import enhanced, noise, save, series_datasets, tilted_grid
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from glandfit.errors import InputError
from glandfit.io.dicom.datasets import numbers, text
from glandfit.io.dicom.pixels import stored_values
from glandfit.io.dicom.skim import skim
from glandfit.io.dicom.study import read_series

SCAN = noise(tilted_grid((3, 5, 7)))
FRAME_DEFLATED = "1.2.840.10008.1.2.8.1"
WANTED = ("ImageType", "SeriesDescription", "PatientName", "SeriesInstanceUID")
TAGS = {int(pydicom.tag.Tag(each)) for each in (*WANTED, "ImageOrientationPatient")}


def encapsulated(dataset, frames, syntax):
    """The bytes of a file in a transfer syntax that pydicom need not know."""
    stand_in = uid.JPEGLSLossless
    dataset.PixelData = encapsulate(frames)
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = stand_in
    return encoded(dataset).replace(stand_in.encode(), syntax.encode().ljust(len(stand_in), b"\0"))


def encoded(dataset):
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def deflated(data):
    return zlib.compress(data, wbits=-15)


def test_a_deflated_series(tmp_path):
    datasets = series_datasets(SCAN)
    for each in datasets:
        each.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert np.array_equal(read_series(save(datasets, tmp_path)).volume, SCAN)


@pytest.mark.parametrize(
    ("syntax", "pack"), [(FRAME_DEFLATED, deflated), ("1.2.840.10008.1.2.1.98", bytes)]
)
def test_frames_that_are_deflated_or_only_wrapped(tmp_path, syntax, pack):
    frames = [pack(each.PixelData) for each in series_datasets(SCAN)]
    (tmp_path / "a").write_bytes(encapsulated(enhanced(series_datasets(SCAN)), frames, syntax))
    assert np.array_equal(read_series(tmp_path).volume, SCAN)


def test_deflated_frames_of_one_bit_each_start_on_a_byte():
    bits, dataset = SCAN.array > 2000, enhanced(series_datasets(SCAN))
    dataset.update({"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0, "PixelRepresentation": 0})
    frames = [deflated(np.packbits(each, bitorder="little").tobytes()) for each in bits]
    read = pydicom.dcmread(io.BytesIO(encapsulated(dataset, frames, FRAME_DEFLATED)))
    assert np.array_equal(stored_values(read, "It"), bits)


def test_an_unknown_syntax_is_named(tmp_path):
    whole = enhanced(series_datasets(SCAN))
    (tmp_path / "a").write_bytes(encapsulated(whole, [b"ab"] * 3, "1.2.840.113619.5.99"))
    with pytest.raises(InputError, match=r"transfer syntax 1.2.840.113619.5.99"):
        read_series(tmp_path)


@pytest.mark.parametrize("meta", [True, False])
def test_images_without_a_sop_class_are_referred_to_as_what_they_are(tmp_path, meta):
    for path in save(series_datasets(SCAN), tmp_path).iterdir():
        image = pydicom.dcmread(path)
        del image.SOPClassUID, image.SOPInstanceUID
        if not meta:
            del image.file_meta.MediaStorageSOPClassUID
        image.save_as(path)
    expected = [(uid.MRImageStorage, each.SOPInstanceUID, None) for each in series_datasets(SCAN)]
    assert read_series(tmp_path).images == expected


def nested(random, depth):
    """Sequences of either kind of length, whose items hold the very tags that are wanted."""
    items = [Dataset() for _ in range(random.randint(0, 2))]
    for each in items:
        each.SeriesInstanceUID, each.SeriesDescription = "1.2.3", "x" * random.randint(0, 9)
        each.is_undefined_length_sequence_item = random.random() < 0.5
        if depth:
            each.add(nested(random, depth - 1))
    element = pydicom.DataElement("ReferencedSeriesSequence", "SQ", items)
    element.is_undefined_length = random.random() < 0.5
    return element


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=False), st.booleans(), st.sampled_from(["Müller", "Doe^J", ""]))
def test_skimming_agrees_with_pydicom_or_gives_up(random, implicit, name):
    dataset = series_datasets(SCAN, PatientName=name)[0]
    dataset.add(nested(random, 2))
    if implicit:
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    data = encoded(dataset)
    cut = skim(data[: random.randrange(len(data))], TAGS)
    for found in [skim(data, TAGS)] + [cut] * bool(cut):
        assert text(found, "PatientName") == name
        assert text(found, "ImageType") == "\\".join(dataset.ImageType)
        assert text(found, "SeriesInstanceUID") == dataset.SeriesInstanceUID
        assert text(found, "SeriesDescription") == dataset.SeriesDescription
        assert list(numbers(found, "ImageOrientationPatient", 6)) == dataset.ImageOrientationPatient
    at = random.randrange(132, len(data))
    damaged = skim(data[:at] + random.randbytes(3) + data[at + random.randint(0, 4) :], TAGS)
    assert damaged is None or set(damaged.keys()) <= {*TAGS, 0x00080005}
