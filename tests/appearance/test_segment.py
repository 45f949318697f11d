"""The whole method: the shipped model on synthetic scans, and training on phantoms."""

import csv

import numpy as np
import pytest
from phantoms import axial_grid, ellipsoid
from scipy.spatial.transform import Rotation

from glandfit import load_models
from glandfit.appearance import AppearanceModel, segment, synthesise, train
from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.io.archive import encode_archive, read_archive
from glandfit.io.read import read_mask, read_scan
from glandfit.measures.overlap import dice


@pytest.fixture(scope="module")
def model():
    return load_models().appearance


@pytest.fixture(scope="module")
def pair(model):
    return synthesise(model, 1)


@pytest.fixture(scope="module")
def fit(model, pair):
    return segment(pair[0], model)


def gland(fit, grid):
    return fit.probability.resampled(grid).array > 0.5


def test_a_synthetic_gland_is_found(pair, fit):
    mask = pair[1]
    assert dice(gland(fit, mask.grid), mask) > 0.87
    assert fit.surface.is_closed
    assert dice(fit.surface.rasterised(mask.grid), mask) > 0.87
    assert fit.probability.array.dtype == np.float32
    assert fit.quality.likeness > 0.7


def test_a_seed_fixes_the_synthetic_scan(model, pair):
    assert np.array_equal(synthesise(model, 1)[0].array, pair[0].array)
    assert dice(synthesise(model, 2)[1], pair[1]) < 0.97


def test_voxel_order_tilt_and_intensity_scale_change_nothing(model, pair, fit):
    scan = pair[0]
    turn = Rotation.from_euler("xz", (18, -6), degrees=True).as_matrix()
    tilted = Grid(scan.grid.shape, scan.grid.origin + 100, turn @ scan.grid.steps)
    last = np.array([tilted.shape[0] - 1, 0, 0])
    stored = Grid(tilted.shape[::-1], tilted.to_points(last), tilted.steps[:, ::-1] * [1, 1, -1])
    other = segment(Volume((scan.array[::-1].T - 5000) * 1e-6, stored), model)
    assert dice(gland(other, tilted), gland(fit, scan.grid)) > 0.995


@pytest.mark.parametrize(
    ("shift", "shape", "spacing"),
    [
        ((70, -60, 30), (50, 200, 200), (3, 1.6, 1.6)),
        ((0, 0, 0), (70, 128, 128), (1, 1, 1)),
        ((0, 0, 0), (13, 320, 256), (5, 0.35, 0.45)),
    ],
    ids=["far off centre", "thin slices", "thick slices"],
)
def test_the_gland_is_found_on_any_grid(model, pair, shift, shape, spacing):
    scan, mask = pair
    other = scan.resampled(Grid.around(mask.centroid + shift, shape, spacing))
    assert dice(gland(segment(other, model), mask.grid), mask) > 0.84


@pytest.mark.parametrize("zoom", [0.68, 1.6])
def test_small_and_large_glands_are_found(model, pair, zoom):
    scan, mask = pair
    grid = Grid(scan.grid.shape, scan.grid.origin, zoom * scan.grid.steps)
    assert dice(gland(segment(Volume(scan.array, grid), model), grid), mask) > 0.84


def test_nothing_is_drawn_beyond_the_last_slice(model, pair):
    scan, mask = pair
    part = scan.window((0, 0, 0), (mask.bounds()[1][0] - 2, *scan.grid.shape[1:]))
    fit = segment(part, model)
    assert part.grid.contains(fit.probability.grid.corners).all()
    assert dice(gland(fit, part.grid), mask.resampled(part.grid, nearest=True)) > 0.84


WRONG = {
    "blank": np.zeros_like,
    "noise": lambda array: np.random.default_rng(0).random(array.shape, np.float32),
    "one bright voxel": lambda array: (array == array.max()).astype(np.float32),
    "back to front": lambda array: array[:, ::-1],
    "head to foot": lambda array: array[::-1],
    "inverted": np.negative,
    "a few voxels": lambda array: array[:2, :3, :3],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRONG)
def test_what_is_no_pelvis_gets_a_fit_of_low_likeness(model, pair, name):
    array = WRONG[name](pair[0].array)
    fit = segment(Volume(array, pair[0].grid.window((0, 0, 0), array.shape)), model)
    assert fit.quality.likeness < 0.6
    assert np.isfinite(fit.probability.array).all()


def phantom(seed):
    """A bright gland in front of a dark tube."""
    random = np.random.default_rng(seed)
    grid = axial_grid((16, 64, 64), (4, 1.6, 1.6))
    offset, radii = random.uniform(-8, 8, 3), random.uniform([19, 14, 16], [26, 20, 22])
    mask = ellipsoid(grid, radii, offset)
    tube = ellipsoid(grid, (10, 10, 900), offset + np.array([0, radii[1] + 12, 0]))
    array = 100 + 120 * mask.array - 70 * tube.array + random.normal(0, 12, grid.shape)
    return mask.with_array(array.astype(np.float32)), mask


@pytest.fixture(scope="module")
def own():
    return train(*zip(*map(phantom, range(3)), strict=True), jobs=1)


def test_three_phantoms_teach_a_fourth(own):
    scan, mask = phantom(9)
    fit = segment(scan, own)
    assert dice(gland(fit, mask.grid), mask) > 0.9
    assert fit.quality.likeness > 0.6


def test_training_gives_the_same_file_on_any_number_of_threads(own):
    steps = []
    pairs = zip(*map(phantom, range(3)), strict=True)
    again = train(*pairs, jobs=2, progress=lambda _, done, total: steps.append(done / total))
    assert encode_archive({"a": again.to_section()}) == encode_archive({"a": own.to_section()})
    assert steps == sorted(steps)
    assert steps[-1] == 1


def test_a_stored_model_segments_as_before(own, tmp_path):
    (tmp_path / "own.model").write_bytes(encode_archive({"appearance": own.to_section()}))
    read = AppearanceModel.from_section(read_archive(tmp_path / "own.model").sections["appearance"])
    first, second = (segment(phantom(9)[0], each).probability.array for each in (own, read))
    assert first == pytest.approx(second, abs=1e-4)


def test_later_incomplete_and_too_small_are_refused(own):
    section = own.to_section()
    with pytest.raises(InputError, match="Upgrade"):
        AppearanceModel.from_section(section | {"format_version": 99})
    del section["detector.weights"]
    with pytest.raises(InputError, match="lacks"):
        AppearanceModel.from_section(section)
    with pytest.raises(InputError, match="at least"):
        train(*zip(phantom(0)))


def test_the_shipped_model_fits_a_scan_from_each_site(model, data):
    """It was trained on these, so this guards the model file and measures no accuracy."""
    with (data / "promise12" / "cases.csv").open() as table:
        rows = {row["site"]: row for row in csv.DictReader(table)}
    for row in rows.values():
        scan = read_scan(data / "promise12" / row["image"]).volume
        mask = read_mask(data / "promise12" / row["mask"], scan.grid)
        assert dice(gland(segment(scan, model), scan.grid), mask) > 0.85
