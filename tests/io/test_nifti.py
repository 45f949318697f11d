import io

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import axial_grid

from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.io.nifti import decode_nifti, encode_nifti

GRID = axial_grid((5, 8, 7), (3.0, 0.5, 0.6), tilt=(18, 3, -2))
ARRAY = np.random.default_rng(0).integers(0, 99, GRID.shape).astype(np.int16)
AFFINE = np.r_[np.c_[GRID.steps[:, ::-1], GRID.origin] * [[-1], [-1], [1]], [[0, 0, 0, 1]]]


def decoded(header):
    """Written by hand, since saving an image would mend its header."""
    header.set_data_shape(ARRAY.T.shape)
    header.set_data_dtype(np.int16)
    file = io.BytesIO()
    header.write_to(file)
    file.write(ARRAY.astype(header.get_data_dtype()).tobytes())
    return decode_nifti(io.BytesIO(file.getvalue()), "It")


def header_with(qform, sform, *, pixdim=None, **options):
    header = nib.Nifti1Header(**options)
    header.set_data_shape(ARRAY.T.shape)
    header.set_qform(*qform)
    header.set_sform(*sform)
    if pixdim:
        header["pixdim"][1:4] = pixdim
    return header


@pytest.mark.parametrize(("qform_code", "sform_code"), [(0, 1), (0, 2), (1, 1)])
@pytest.mark.parametrize("pixdim", [(0.6, 0.5, 3.6), (1, 1, 1), (0, 0, 0)])
def test_a_stale_pixdim_gives_way_to_the_sform(qform_code, sform_code, pixdim):
    header = header_with((AFFINE, qform_code), (AFFINE, sform_code), pixdim=pixdim)
    assert decoded(header)[0].grid.matches(GRID)


@pytest.mark.parametrize(("qform_code", "sform"), [(1, (AFFINE, 2)), (0, (np.eye(4), 2))])
def test_two_voxel_sizes_are_refused_if_either_may_be_the_true_one(qform_code, sform):
    with pytest.raises(InputError, match=r"two voxel sizes: 0.6 x 0.5 x 3.6 in its pixdim"):
        decoded(header_with((AFFINE, qform_code), sform, pixdim=(0.6, 0.5, 3.6)))


@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_a_rounded_sform_of_code_1_wins_over_another_qform(decimals):
    elsewhere = AFFINE + np.outer([10, 0, 0, 0], [0, 0, 0, 1])
    grid = decoded(header_with((elsewhere, 1), (AFFINE.round(decimals), 1)))[0].grid
    assert grid.corners == pytest.approx(GRID.corners, abs=0.1)


@pytest.mark.parametrize("order", "<>")
def test_scaled_voxels_and_a_comment_in_either_byte_order(order):
    header = header_with((AFFINE, 1), (None, 0), endianness=order)
    header.set_slope_inter(0.5, -3)
    header.extensions += [nib.nifti1.Nifti1Extension(*each) for each in [(4, b"<a/>"), (6, b"PZ")]]
    volume, comment = decoded(header)
    assert np.array_equal(volume.array, ARRAY / 2 - 3)
    assert volume.grid.matches(GRID)
    assert comment == b"PZ"


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.int32, np.float32, ">f8"])
@pytest.mark.parametrize("flip", [1, -1])
def test_itk_reads_what_is_written(tmp_path, dtype, flip):
    volume = Volume(ARRAY.astype(dtype), Grid(GRID.shape, GRID.origin, GRID.steps * [flip, 1, 1]))
    (tmp_path / "a.nii").write_bytes(encode_nifti(volume, "Läsion".encode()))
    image = sitk.ReadImage(tmp_path / "a.nii")
    assert np.array_equal(sitk.GetArrayFromImage(image), volume.array)
    corner = image.TransformIndexToPhysicalPoint((6, 7, 4))
    assert corner == pytest.approx(volume.grid.corners[-1], abs=1e-3)
    assert nib.load(tmp_path / "a.nii").header.extensions[0].content == "Läsion".encode()
