"""From a stepper's ultrasound to the planning system, through the command line."""

import csv

import numpy as np
import pydicom
import pytest
from phantoms import saved
from ultrasound_phantoms import MIDDLE, RADII, STEP, position, structure_set, sweep, write

from glandfit import Grid, Volume
from glandfit.commissioning.readback import Roi

LESION = np.array([10.0, 5, 0])
"""From the gland's middle."""


@pytest.fixture
def fuse(tmp_path, cli):
    """Fuses an MR gland that is the ultrasound's, shifted."""
    grid = Grid.around((0.1, 0.2, 0.3), 60, 1.0)
    gland = Volume(np.linalg.norm(grid.points() / RADII[::-1], axis=-1) < 1, grid)
    lesion = Volume(np.linalg.norm(grid.points() - LESION, axis=-1) < 7, grid)
    files = [saved(gland, tmp_path / "mr.nii.gz"), saved(lesion, tmp_path / "spot.nii.gz")]

    def run(us, *options):
        done = cli("fuse", files[0], us, "-o", tmp_path / "out", "--carry", files[1], *options)
        assert done.exit_code == 0, done.output
        return tmp_path / "out"

    return run


@pytest.mark.parametrize(("multi_frame", "given"), [(False, ""), (True, ""), (True, "rs.dcm")])
def test_the_lesion_comes_out_as_a_target_on_the_right_images(fuse, tmp_path, multi_frame, given):
    images = sweep(multi_frame)
    us = write(tmp_path / "us", images, structure_set(images)) / given
    middle = position(MIDDLE)
    origin = ",".join(map(str, middle + np.array([-30, 25, -40])))
    out = fuse(us, "--template", "A-M", "--template-origin", origin)
    lesion = Roi(out / "rtstruct.dcm", "spot", STEP)
    assert lesion.role == "GTV" and lesion.centre == pytest.approx(middle + LESION, abs=1)
    for roi in pydicom.dcmread(out / "rtstruct.dcm").ROIContourSequence:
        for contour in roi.ContourSequence:
            (image,), index = contour.ContourImageSequence, round(contour.ContourData[2] / -STEP)
            assert (
                image.ReferencedSOPInstanceUID == images[index * (not multi_frame)].SOPInstanceUID
            )
            assert image.get("ReferencedFrameNumber") == (index + 1 if multi_frame else None)
    rows = csv.DictReader((out / "needles.csv").read_text("utf-8-sig").splitlines())
    (row,) = (each for each in rows if (each["hole"], each["meets"]) == ("I5", "target"))
    depths = float(row["depth_in_mm"]), float(row["depth_out_mm"])
    assert depths == pytest.approx((33, 47), abs=STEP / 2)


def test_a_nifti_in_other_axes_comes_out_as_dicom_in_the_patients(fuse, tmp_path):
    grid = Grid.around((100, 50, 20), (30, 70, 90), (2.0, 0.6, 0.6))
    gland = Volume(np.linalg.norm((grid.points() - grid.centre) / RADII[::-1], axis=-1) < 1, grid)
    out = fuse(saved(gland, tmp_path / "us.nii.gz"), "--us-axes", "LAI")
    lesion = Roi(out / "rtstruct.dcm", "spot", 2)
    assert lesion.centre == pytest.approx(grid.centre * (1, -1, -1) + LESION, abs=1)
    assert lesion.off_plane_mm(out / "ultrasound") < 0.01
