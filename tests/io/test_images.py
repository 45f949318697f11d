import gzip
import struct

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import axial_grid, saved

from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.io.images import encode_image, read_image
from glandfit.io.read import read_scan

GRID = axial_grid((12, 40, 36), (3.5, 1.5, 1.6), tilt=(14, 5, -3))
SCAN = Volume(np.random.default_rng(0).integers(0, 999, GRID.shape).astype(np.float32), GRID)


def ras_affine(grid):
    affine = np.eye(4)
    affine[:3] = np.c_[grid.steps[:, ::-1], grid.origin] * [[-1], [-1], [1]]
    return affine


def nifti(array=SCAN.array.T, affine=None, kind=nib.Nifti1Image):
    return kind(array, ras_affine(GRID) if affine is None else affine)


def written(image, folder):
    nib.save(image, folder / "scan.nii")
    return folder / "scan.nii"


def assert_is_the_scan(source):
    found = read_scan(source).volume
    assert found.grid.matches(GRID)
    assert np.array_equal(found, SCAN)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_formats_under_any_name(tmp_path, suffix, case):
    path = saved(SCAN, tmp_path / "Hôpital Saint Éloi" / f"scan{suffix}")
    assert_is_the_scan(path.rename(path.with_name(f"Zoë 1{case(suffix)}")))


def test_objects_and_unusual_nifti(tmp_path):
    assert_is_the_scan(SCAN.to_itk())
    assert_is_the_scan(nifti())
    for image in (
        nifti(kind=nib.Nifti2Image),
        nifti(SCAN.array.T[..., None]),
        nib.Nifti1Image(SCAN.array.T, ras_affine(GRID), nib.Nifti1Header(endianness=">")),
    ):
        assert_is_the_scan(written(image, tmp_path))
        assert_is_the_scan(image)


def test_a_namesake_does_not_lend_its_voxels(tmp_path):
    saved(SCAN.with_array(SCAN.array * 0), tmp_path / "scan.nii")
    assert_is_the_scan(saved(SCAN, tmp_path / "scan.nii.gz"))


@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_rounded_direction_cosines(tmp_path, decimals):
    rounded = Grid(GRID.shape, GRID.origin, GRID.directions.round(decimals) * GRID.spacing)
    found = read_scan(written(nifti(affine=ras_affine(rounded)), tmp_path)).volume
    assert found.grid.matches(rounded)
    assert np.array_equal(found, SCAN)
    back = nib.Nifti1Image.from_bytes(encode_image(found, ".nii"))
    assert back.affine == pytest.approx(ras_affine(rounded), abs=1e-4)


@pytest.mark.parametrize(("sform_code", "winner"), [(1, "sform"), (2, "qform")])
def test_qform_and_sform_that_disagree_follow_itk(tmp_path, sform_code, winner):
    grids = {"qform": GRID, "sform": Grid(GRID.shape, GRID.origin + 20, GRID.steps)}
    image = nifti()
    image.set_qform(ras_affine(grids["qform"]), 1)
    image.set_sform(ras_affine(grids["sform"]), sform_code)
    path = written(image, tmp_path)
    for source in (path, nib.load(path), sitk.ReadImage(path)):
        assert read_scan(source).volume.grid.matches(grids[winner])


def test_metres_are_converted_when_declared_and_otherwise_refused(tmp_path):
    metres = Grid(GRID.shape, GRID.origin / 1000, GRID.steps / 1000)
    image = nifti(affine=ras_affine(metres))
    nrrd = saved(Volume(SCAN.array, metres), tmp_path / "scan.nrrd")
    for path in (written(image, tmp_path), nrrd):
        with pytest.raises(InputError, match="other units"):
            read_scan(path)
    image.header.set_xyzt_units("meter")
    assert_is_the_scan(written(image, tmp_path))
    nrrd.write_bytes(nrrd.read_bytes().replace(b"kinds:", b'space units: "m" "m" "m"\nkinds:'))
    assert_is_the_scan(nrrd)


def test_lost_spacing_is_refused_but_true_millimetre_cubes_are_read():
    with pytest.raises(InputError, match="probably lost"):
        read_scan(sitk.Image(256, 256, 24, sitk.sitkInt16))
    assert read_scan(sitk.Image(200, 200, 80, sitk.sitkInt16)).volume.grid.shape == (80, 200, 200)


def test_missing_numbers_are_filled_from_their_neighbours():
    array = np.full(GRID.shape, 500.0)
    array[3, 4, 5], array[6, 0, 0], array[0, 0, 0] = np.nan, np.inf, 100
    scan = read_scan(Volume(array, GRID))
    assert scan.volume.array[[3, 6], [4, 0], [5, 0]] == pytest.approx(500)
    assert "2 voxels" in scan.notes[0]


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("share", [0.002, 0.5, 0.999])
def test_truncated_files_are_refused(tmp_path, suffix, share):
    path = saved(SCAN, tmp_path / f"scan{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


def test_an_absurd_size_is_refused_from_the_header(tmp_path):
    data = bytearray(nifti().to_bytes())
    struct.pack_into("<3h", data, 42, 30000, 30000, 30000)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(data))
    mha = saved(SCAN, tmp_path / "a.mha")
    mha.write_bytes(mha.read_bytes().replace(b"DimSize = 36 40 12", b"DimSize = 4000 4000 4000"))
    for path in (tmp_path / "a.nii.gz", mha):
        with pytest.raises(InputError, match="beyond the limit"):
            read_scan(path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (nifti(np.zeros((9, 9, 9, 3), np.float32)), "3 volumes"),
        (sitk.Image([60, 60, 60], sitk.sitkVectorUInt8, 3), "3 volumes"),
        (sitk.Image(64, 64, sitk.sitkInt16), "2D"),
        (sitk.Image(64, 64, 1, sitk.sitkInt16), "2D"),
        (np.zeros((9, 9, 9)), "where its voxels lie"),
        ("nowhere.nii", "does not exist"),
    ],
)
def test_what_is_not_one_volume_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(source)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_written_images_are_repeatable_and_read_back(tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(encode_image(SCAN, suffix))
    assert_is_the_scan(tmp_path / f"a{suffix}")
    assert encode_image(SCAN, suffix) == (tmp_path / f"a{suffix}").read_bytes()


@pytest.mark.parametrize("name", ["anatomical.nii", "reoriented_anat_moved.nii", "standard.nii.gz"])
def test_foreign_nifti_agrees_with_nibabel(data, name):
    path = data / "formats" / "nibabel-nifti" / name
    found, expected = read_image(path), nib.load(path)
    assert ras_affine(found.grid) == pytest.approx(expected.affine, abs=1e-4)
    assert np.array_equal(found.array.T, np.nan_to_num(expected.get_fdata()))
