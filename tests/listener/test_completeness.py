import gzip
import io
from pathlib import Path

import nibabel
import pydicom
import pytest
from dicom_phantoms import ellipsoid, enhanced, noise, series_datasets, tilted_grid

from glandfit.listener.completeness import Evidence

SCAN = noise(tilted_grid((24, 8, 8), (3.0, 8.0, 8.0)))
GLAND = ellipsoid(tilted_grid((24, 64, 64), (3.0, 1.0, 1.0)), (24, 18, 20), (0, 0, 0))
"""In slices 5 to 18."""


def part(volume, start, stop):
    return volume.window((start, 0, 0), (stop, *volume.grid.shape[1:]))


def weighed(start, stop, *, interrupted=False, mark=lambda header: None, **attributes):
    headers = series_datasets(SCAN, **attributes)[start:stop]
    mark(headers[0])
    evidence = Evidence.of_series(part(SCAN, start, stop), headers, interrupted)
    return evidence.with_gland(part(GLAND, start, stop))


def test_a_whole_series_raises_no_doubt():
    assert weighed(0, 24) == Evidence()


@pytest.mark.parametrize("stop", range(2, 20))
def test_no_series_that_ends_in_the_gland_goes_out_unremarked(stop):
    evidence = weighed(0, stop)
    assert evidence.partial or evidence.reasons
    if part(GLAND, 0, stop).volume_ml < 0.97 * GLAND.volume_ml:
        assert evidence.partial
    assert weighed(24 - stop, 24).partial


def test_one_doubt_delays_and_a_doubt_at_the_glands_edge_forbids():
    assert weighed(0, 24, interrupted=True) == Evidence(reasons=("Its transfer broke off.",))
    assert weighed(2, 24) == Evidence(reasons=("Its 22 images are numbered up to 24.",))
    assert not weighed(0, 19).partial and weighed(0, 19, interrupted=True).partial


def private(group, creator, offset, vr, value):
    def mark(header):
        header.private_block(group, creator, create=True).add_new(offset, vr, value)

    return {"mark": mark}


@pytest.mark.parametrize(
    "count",
    [
        {"ImagesInAcquisition": 24},
        private(0x0021, "GEMS_RELA_01", 0x4F, "SS", 24),
        private(0x2001, "Philips Imaging DD 001", 0x18, "SL", 24),
        private(0x2001, "Philips Imaging DD 001", 0x18, "UN", b"\x18\0\0\0"),
        private(0x0029, "SIEMENS CSA HEADER", 0x20, "OB", b"\nsSliceArray.lSize\t = \t24\n"),
        private(0x0021, "SIEMENS MR SDS 01", 0x19, "OB", b"\nsSliceArray.lSize\t = \t24\n"),
    ],
)
def test_the_scanners_own_count_settles_it(count):
    assert "23 of the 24" in weighed(0, 23, **count).partial[0]
    assert weighed(0, 24, interrupted=True, **count) == Evidence(proven=True)


def test_the_count_in_a_real_siemens_header():
    path = Path(nibabel.__file__).parent / "nicom" / "tests" / "data" / "siemens_dwi_0.dcm.gz"
    if not path.exists():
        pytest.skip("needs nibabel's test data")
    header = pydicom.dcmread(io.BytesIO(gzip.decompress(path.read_bytes())))
    assert "24 of the 48" in Evidence.of_series(SCAN, [header] * 24, False).partial[0]


def test_a_count_that_is_not_of_the_series_proves_nothing():
    slab = private(0x0021, "GEMS_RELA_01", 0x4F, "SS", 12)
    assert weighed(0, 12, MRAcquisitionType="3D", **slab).partial
    assert weighed(0, 24, ImagesInAcquisition=12) == Evidence()


@pytest.mark.parametrize("count", [None, 12])
def test_one_pass_of_an_interleaved_series_is_partial(count):
    half = noise(tilted_grid((12, 8, 8), (6.0, 8.0, 8.0)))
    headers = series_datasets(half, SliceThickness=3, ImagesInAcquisition=count)
    assert "6.0 mm apart" in Evidence.of_series(half, headers, False).partial[0]
    gapped = series_datasets(half, SliceThickness=3, SpacingBetweenSlices=6)
    assert not Evidence.of_series(half, gapped, False).partial


def test_a_multi_frame_file_is_whole_unless_it_is_one_of_several():
    file = enhanced(series_datasets(SCAN))
    assert Evidence.of_series(SCAN, [file], True).proven
    file.ConcatenationUID, file.InConcatenationTotalNumber = "1.2", 2
    assert Evidence.of_series(SCAN, [file], False).partial


def test_the_very_tip_of_a_gland_on_an_end_slice_is_no_doubt():
    tip = GLAND.with_array(GLAND.array.copy())
    tip.array[-1, 10, 10] = True
    assert Evidence().with_gland(tip) == Evidence()


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("frames_a_file", [1, 23])
def test_siemens_xa_keeps_its_count_in_an_enhanced_files_shared_groups(implicit, frames_a_file):
    images, headers = series_datasets(SCAN)[:23], []
    for start in range(0, 23, frames_a_file):
        file, inner = enhanced(images[start : start + frames_a_file]), pydicom.Dataset()
        private(0x0021, "SIEMENS MR SDS 01", 0x19, "OB", b"sSliceArray.lSize = 24")["mark"](inner)
        shared = file.SharedFunctionalGroupsSequence[0]
        private(0x0021, "SIEMENS MR SDS 01", 0xFE, "SQ", [inner])["mark"](shared)
        if implicit:
            file.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        file.save_as(stream := io.BytesIO(), enforce_file_format=True)
        headers.append(pydicom.dcmread(io.BytesIO(stream.getvalue())))
    assert "23 of the 24" in Evidence.of_series(part(SCAN, 0, 23), headers, False).partial[0]
