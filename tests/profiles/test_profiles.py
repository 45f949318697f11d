"""Profile models, trained on made-up images of a modality that is nothing like T2."""

from pathlib import Path

import numpy as np
import pytest
import synthetic
from phantoms import axial_grid, ellipsoid, saved
from scipy import ndimage

import glandfit
from glandfit import profiles
from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.io.archive import encode_archive, read_archive
from glandfit.measures.overlap import dice
from glandfit.profiles.features import PLACES, Spokes

GRID = axial_grid((30, 64, 64), (2.5, 1.3, 1.3), (0, 0, 0))


def case(seed, grid=GRID):
    """A dark organ in speckle, in units like CT's."""
    random = np.random.default_rng(seed)
    mask = ellipsoid(grid, random.uniform(0.9, 1.1, 3) * (23, 16, 19))
    image = ndimage.gaussian_filter(40 - 60.0 * mask.array, 0.7) + random.normal(0, 12, grid.shape)
    return Volume(image.astype(np.float32), grid), mask


def rough(grid=GRID):
    return ellipsoid(grid, (20, 18, 21), (2, -2, 2))


@pytest.fixture(scope="module")
def model():
    return profiles.train(*zip(*map(case, range(4)), strict=True), jobs=1)


@pytest.mark.parametrize("grid", [GRID, axial_grid((76, 64, 64), (1, 1.3, 1.3), tilt=(15, 0, 0))])
def test_a_rough_start_becomes_a_legal_figure_on_the_organ(model, grid):
    scan, truth = case(9, grid)
    found = profiles.segment(scan, model, rough(grid))
    assert dice(rough(grid).array, truth.array) < 0.87
    assert dice(found.mask.array, truth.array) > 0.94
    assert found.fit.legality.legal
    assert np.array_equal(found.mask.array, found.fit.surface.rasterised(grid).array)


def test_the_units_and_the_order_of_the_voxels_make_no_difference(model):
    scan, _ = case(9)
    array = 7 * scan.array.transpose(2, 0, 1) + 1000
    other = Volume(array, Grid(array.shape, GRID.origin, GRID.steps[:, [2, 0, 1]]))
    first, second = (profiles.segment(each, model, rough()).mask.axial() for each in (scan, other))
    assert dice(first.array, second.array) > 0.995


def test_a_stored_model_gives_the_same_result_and_a_later_one_is_refused(model, tmp_path):
    (tmp_path / "own.model").write_bytes(encode_archive({"profiles": model.to_section()}))
    section = read_archive(tmp_path / "own.model").sections["profiles"]
    models = (model, profiles.ProfileModel.from_section(section))
    assert np.array_equal(*(profiles.segment(case(9)[0], m, rough()).mask.array for m in models))
    with pytest.raises(InputError, match="Upgrade"):
        profiles.ProfileModel.from_section({**section, "format_version": 99})


def test_no_start_gives_no_fit_and_a_blank_scan_no_error(model):
    blank = Volume(np.zeros(GRID.shape, np.float32), GRID)
    assert profiles.segment(case(9)[0], model, blank).mask is None
    assert profiles.segment(blank, model, rough()).fit.legality.legal
    with pytest.raises(InputError, match="at least 2"):
        profiles.train([blank], [rough()])


def test_the_target_lies_where_the_odds_cross_zero(model):
    spokes = Spokes.of(model.shape.mean)
    odds = np.broadcast_to(4 * (2.0 - PLACES[:, None]), (len(PLACES), len(spokes.ends)))
    moves = profiles.ProfileTarget.of(spokes, odds).points - spokes.ends
    assert np.allclose(moves, 2 * spokes.step_mm * spokes.directions, atol=0.1)


def test_the_command_writes_the_figure_that_its_mask_came_from(cli, tmp_path):
    scan, truth = synthetic.pair()
    image, out = saved(scan, tmp_path / "scan.nii.gz"), tmp_path / "out"
    assert cli("segment", image, "--method", "medial", "-o", out).exit_code == 0
    mask = glandfit.read_mask(out / "mask.nii.gz", scan.grid)
    assert dice(mask.array, truth.array) > 0.85
    assert (
        cli("convert", out / "medial.json", tmp_path / "m.nii.gz", "--like", image).exit_code == 0
    )
    assert dice(glandfit.read_mask(tmp_path / "m.nii.gz", scan.grid).array, mask.array) > 0.999


def test_profile_models_of_format_1_still_segment():
    section = read_archive(Path(__file__).parents[1] / "formats" / "v2" / "profiles.model")
    stored = profiles.ProfileModel.from_section(section.sections["profiles"])
    scan, truth = case(9)
    assert dice(profiles.segment(scan, stored, rough()).mask.array, truth.array) > 0.94
