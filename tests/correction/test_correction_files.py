"""What the files given to `--correct` and `--mask` are taken to mean."""

import json

import numpy as np
import pytest
import synthetic
from phantoms import axial_grid, ellipsoid, saved

from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Structures, Volume
from glandfit.io.read import read_mask
from glandfit.measures.overlap import dice
from glandfit.pipeline.segment.correction import corrected, refuse_few_slices

GRID = axial_grid((25, 90, 90), (3.0, 0.9, 0.9), (0, 0, 0))
GLAND, TRUTH = ellipsoid(GRID, (20, 20, 20)), ellipsoid(GRID, (23, 23, 23))


def painted(mask, *slices):
    array = np.zeros_like(mask.array)
    for index, axis in slices:
        np.moveaxis(array, axis, 0)[index] = mask.array.take(index, axis)
    return mask.with_array(array)


def circle(height, first=(1, 0, 0), second=(0, 1, 0)):
    """Where a plane cuts the true ball."""
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)[:, None]
    ring = np.cos(angles) * first + np.sin(angles) * second
    return np.sqrt(23**2 - height**2) * ring + height * np.cross(first, second)


def points(**named):
    return Structure("clicks", points=np.array([*named.values()], float), point_names=[*named])


def mended(*structures):
    return corrected(GLAND, [Structures(structures, "the file")])


@pytest.mark.parametrize(
    "slices",
    [[(6, 0)], [(5, 0), (6, 0), (7, 0), (18, 0)], [(40, 2), (41, 2)], [(7, 0), (50, 1), (44, 2)]],
)
def test_painted_slices_are_found_in_any_plane(slices):
    result = mended(Structure("redrawn", painted(TRUTH, *slices)))
    assert result.counts["slices"] == len(slices)
    assert all(np.array_equal(result.mask.array.take(*s), TRUTH.array.take(*s)) for s in slices)
    assert result.mask.volume_ml > GLAND.volume_ml
    assert not result.reasons


def test_two_distant_contours_are_two_slices_and_other_structures_are_named():
    result = mended(
        Structure("Prostate", contours=[circle(-15), circle(12)]),
        Structure("Rectum", contours=[circle(0) / 4 + (0, 30, 0)]),
        Structure("Isocentre", points=np.zeros((1, 3))),
    )
    assert result.counts == {"slices": 2, "lines": 0, "points": 0, "ends": 0}
    assert dice(result.mask.array[[7, 16]], TRUTH.array[[7, 16]]) > 0.995
    assert "'Rectum', 'Isocentre'" in result.notes[1]


def test_an_outline_drawn_on_an_oblique_scan_is_followed():
    turn = axial_grid(tilt=(0, 0, 20)).directions[:, [2, 0, 1]]
    other = ellipsoid(Grid.around((0, 0, 0), (15, 80, 80), (4, 0.8, 0.8), turn), (23, 23, 23))
    ring = circle(0, turn[:, 1], turn[:, 2])
    for drawn in (Structure("Prostate", contours=[ring]), Structure("x", painted(other, (7, 0)))):
        result = mended(drawn)
        assert result.counts["lines"] == 1
        assert (result.mask.sample(ring * 21.5 / 23) > 0.5).all()
        assert (result.mask.sample(ring * 25 / 23) < 0.5).all()


def test_points_are_on_the_boundary_unless_their_names_say_otherwise():
    result = mended(points(P1=(24, 0, 0), Apex=(0, 0, -15), base=(2, 0, 21), Lesion=(5, 5, 0)))
    assert np.flatnonzero(result.mask.array.any((1, 2)))[[0, -1]].tolist() == [7, 19]
    assert result.mask.sample(np.array([[23, 0, 0], [25, 0, 0]])).round().tolist() == [1, 0]
    assert "'Lesion'" in result.notes[1]


@pytest.mark.parametrize(
    ("structures", "words"),
    [
        ([Structure("Rectum", painted(TRUTH, (9, 0)))], "no slice, contour or point of the gland"),
        ([Structure(name, painted(TRUTH, (9, 0))) for name in "AB"], "several structures"),
        ([points(a=(39, 39, 0))], "too far"),
        ([points(a=(90, 0, 0))], "outside the scan"),
        ([points(apex=(0, 0, 12), base=(0, 0, -12))], "contradicts itself"),
        ([points(apex=(0, 0, -9), a=(9, 0, -18))], "contradicts itself"),
        ([Structure("x", points=np.zeros((501, 3)))], "up to 500"),
        ([Structure("Prostate", contours=[circle(0) + np.array([0, 0, 90])])], "outside the scan"),
    ],
)
def test_what_cannot_be_a_correction_is_refused(structures, words):
    with pytest.raises(InputError, match=words):
        mended(*structures)


def test_doubtful_edits_are_reasons_for_review():
    assert "19 mm from the contour" in mended(points(a=(38, 0, 0))).reasons[0].text
    assert "not on the" in mended(points(a=(19, 0, 0), b=(28, 0, 0))).reasons[0].text
    patch = painted(TRUTH, (12, 0)).array & ~GLAND.array & (np.arange(90) > 60)
    assert "whole gland painted" in mended(Structure("x", Volume(patch, GRID))).reasons[-1].text


@pytest.mark.parametrize(
    "slices",
    [[(7, 0), (17, 0)], [(11, 0), (12, 0), (13, 0), (14, 0)], [(6, 0), (7, 0), (17, 0), (18, 0)]],
)
def test_a_few_slices_are_no_whole_gland(slices):
    contours = [circle(3 * (index - 12)) for index, _ in slices]
    for drawn in (Structure("x", painted(TRUTH, *slices)), Structure("x", contours=contours)):
        with pytest.raises(InputError, match="--correct"):
            refuse_few_slices(drawn, "the file")


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_gland_outlined_on_every_few_slices_is_whole(step):
    small = ellipsoid(GRID, (20, 15, 14))
    for mask in (TRUTH, small)[: 1 + (step < 3)]:
        drawn = painted(mask, *((index, 0) for index in range(0, 25, step)))
        assert refuse_few_slices(Structure("x", drawn), "the file") is None


def test_the_command_corrects_by_slices_and_refuses_them_as_a_mask(cli, tmp_path):
    scan, mask = synthetic.pair()
    indices = np.flatnonzero(mask.array.any((1, 2)))[[1, -2]]
    redrawn = saved(painted(mask, *((each, 0) for each in indices)), tmp_path / "redrawn.nii.gz")
    image, out = saved(scan, tmp_path / "scan.nii.gz"), tmp_path / "out"
    refused = cli("segment", image, "--mask", redrawn, "-o", out)
    assert (refused.exit_code, "--correct" in refused.output) == (2, True)
    assert cli("segment", image, "--correct", redrawn, "-o", out).exit_code == 0
    result = read_mask(out / "mask.nii.gz", scan.grid)
    assert np.array_equal(result.array[indices], mask.array[indices])
    assert dice(result.array, mask.array) > 0.85
    assert "Corrected by 2 slices" in json.dumps(json.loads((out / "result.json").read_text()))
