"""The shipped models and the verdict, on a synthetic pelvis and on what must never pass."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import VOXEL_ORDERS, axial_grid, ellipsoid, reordered

import glandfit
from glandfit import appearance, medial
from glandfit.geometry import Grid, Volume
from glandfit.io.read import read_mask, read_scan
from glandfit.measures.overlap import dice
from glandfit.network.calibration import ExpectedDice
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment import checks
from glandfit.pipeline.segment.judgement import judge, judge_supplied
from glandfit.pipeline.segment.methods import find_gland, find_zones

MODELS = load_models()


def judged(scan, method="best"):
    finding = find_gland(scan, MODELS, method)
    shape = finding.mask and medial.fit(finding.mask, MODELS.shape)
    return judge(scan, finding, shape), finding


@pytest.fixture(scope="module")
def pelvis():
    return appearance.synthesise(MODELS.appearance, 0)


@pytest.fixture(scope="module")
def found(pelvis):
    return judged(pelvis[0])[1]


@pytest.mark.parametrize("method", ["best", "aam"])
def test_a_good_gland_passes(pelvis, method):
    verdict, finding = judged(pelvis[0], method)
    assert (verdict.level, verdict.reasons) == ("pass", ())
    assert dice(finding.mask, pelvis[1]) > 0.87


@settings(max_examples=4)
@given(st.sampled_from(VOXEL_ORDERS), st.floats(1e-4, 1e3), st.floats(-500, 500))
def test_voxel_order_and_intensity_scale_change_nothing(pelvis, found, order, scale, offset):
    scan = pelvis[0].with_array((pelvis[0].array + offset) * np.float32(scale))
    other = find_gland(read_scan(reordered(scan, *order)).volume, MODELS, "best").mask
    assert dice(other.resampled(scan.grid, nearest=True), found.mask) > 0.995


@pytest.mark.parametrize("step", [1.5, 5.0])
def test_thin_and_thick_slices_off_centre_in_a_wide_field(pelvis, step):
    scan, truth = pelvis
    grid = Grid.around(
        scan.grid.centre + np.array([70, -50, 0]), (72 / step, 300, 300), (step, 1, 1)
    )
    verdict, finding = judged(scan.resampled(grid))
    assert verdict.level != "fail"
    assert dice(finding.mask, truth.resampled(grid).array > 0.5) > 0.85


def noise(scan, _):
    return scan.with_array(np.random.default_rng(0).rayleigh(100, scan.grid.shape).astype("f4"))


def blank(scan, _):
    return scan.with_array(np.zeros_like(scan.array))


def ct(scan, mask):
    fat = (scan.array > np.median(scan.array)) & ~mask.array
    return scan.with_array(np.where(fat, -100, 40) + noise(scan, mask).array / 10 - 12)


def beside_the_gland(scan, mask):
    return scan.window((0, 0, 0), (*scan.grid.shape[:2], mask.bounds()[0][2] - 2))


def urine_in_its_place(scan, mask):
    urine = np.percentile(scan.array, 97) * (0.9 + noise(scan, mask).array / 1500)
    return scan.with_array(np.where(mask.array, urine, scan.array))


def head_down(scan, _):
    return scan.with_array(scan.array[::-1])


def face_down(scan, _):
    return scan.with_array(scan.array[:, ::-1])


def lower_half(scan, _):
    return scan.window((0, 0, 0), np.array(scan.grid.shape) // (2, 1, 1))


def left_half_blank(scan, _):
    return scan.with_array(scan.array * (np.arange(scan.grid.shape[2]) < scan.grid.shape[2] / 2))


@pytest.mark.parametrize("method", ["best", "aam"])
@pytest.mark.parametrize(
    ("impostor", "levels", "word"),
    [
        (noise, ["fail"], "prostate"),
        (blank, ["fail"], "blank"),
        (ct, ["fail"], "CT"),
        (beside_the_gland, ["review", "fail"], "prostate"),
        (head_down, ["review", "fail"], ""),
        (face_down, ["review", "fail"], ""),
        (lower_half, ["review", "fail"], ""),
        (left_half_blank, ["review", "fail"], ""),
    ],
)
def test_impostors_never_pass(pelvis, method, impostor, levels, word):
    verdict, _ = judged(impostor(*pelvis), method)
    assert verdict.level in levels
    assert word in verdict.reasons[0]


def test_the_verdict_follows_the_expected_dice(pelvis, found):
    value, low, high = found.expected_dice
    assert low < value < high and low < dice(found.mask, pelvis[1])
    verdict = judge(pelvis[0], replace(found, expected_dice=ExpectedDice(0.86, 0.8, 0.9)), None)
    assert verdict.level == "review"
    assert "0.86" in verdict.reasons[0] and "--correct" in verdict.reasons[0]


def test_zones_divide_a_found_or_a_supplied_gland(pelvis, found):
    scan, truth = pelvis
    for zones, gland in ((found.zones, found.mask), (find_zones(scan, truth, MODELS), truth)):
        assert np.array_equal(zones.array > 0, gland.array)
        peripheral, rest = (zones.with_array(zones.array == label) for label in (1, 2))
        assert 0.15 < peripheral.volume_ml / gland.volume_ml < 0.5
        assert peripheral.centroid[1] > rest.centroid[1] + 5
    assert find_zones(ct(scan, truth), truth, MODELS) is None


def test_bright_gel_behind_the_gland_is_left_out(pelvis):
    scan, truth = pelvis
    back = truth.cropped().grid.corners[:, 1].max()
    lens = ellipsoid(
        scan.grid,
        (18, 9, 18),
        (*truth.centroid[:1], back + 2, truth.centroid[2]) - scan.grid.centre,
    )
    gel = lens.array & ~truth.array
    bright = 2 * np.median(scan.array[truth.array]) + noise(scan, None).array / 8
    mask = find_gland(scan.with_array(np.where(gel, bright, scan.array)), MODELS, "best").mask
    assert mask.array[gel].mean() < 0.15 and dice(mask, truth) > 0.88


def test_a_very_small_gland_is_found(pelvis):
    grid = pelvis[0].grid
    small = Grid(grid.shape, grid.origin, grid.steps * (6 / pelvis[1].volume_ml) ** (1 / 3))
    mask = find_gland(Volume(pelvis[0].array, small), MODELS, "best").mask
    assert dice(mask.array, pelvis[1].array) > 0.8


def test_a_bed_full_of_urine_is_no_gland(pelvis, found):
    [reason] = checks.about_texture(urine_in_its_place(*pelvis), found.mask)
    assert "still has a prostate" in reason.text


def test_the_headers_cause_comes_first(data):
    result = glandfit.segment(data / "dicom" / "ProstateX-0000", series="ADC")
    assert result.verdict == "fail"
    assert "By its headers" in result.reasons[0] and "ADC" in result.reasons[0]


def with_scores(prediction, change):
    return replace(prediction, mean=replace(prediction.mean, scores=change(prediction.mean.scores)))


@pytest.mark.parametrize(
    ("change", "fatal", "words"),
    [
        (lambda scores: scores[::-1], True, "upside down"),
        (lambda scores: scores * (1, -1, 1), True, "rectum"),
        (lambda scores: scores * (1, 1, 0) + (0, 0, 5), True, "ADC"),
        (lambda scores: scores * (0, 1, 1), False, "apex to a base"),
    ],
)
def test_each_score_has_its_reason(found, change, fatal, words):
    [reason] = checks.about_anatomy(with_scores(found.prediction, change))
    assert reason.fatal == fatal
    assert words in reason.text


def test_without_a_calibration_a_hesitant_network_asks_for_review(pelvis, found):
    mean = replace(found.prediction.mean, maps=found.prediction.mean.maps / 2.5)
    hesitant = replace(found, prediction=replace(found.prediction, mean=mean), expected_dice=None)
    verdict = judge(pelvis[0], replace(hesitant, probability=mean.probability), None)
    assert verdict.level == "review"
    assert "unsure" in verdict.reasons[0] and "glandfit edit" in verdict.reasons[0]
    assert verdict.slices
    assert all(found.mask.array[max(k - 1, 0) : k + 2].any() for k in verdict.slices)


@pytest.mark.parametrize("order", VOXEL_ORDERS[::19])
@pytest.mark.parametrize(
    ("offset", "side"),
    [
        ((0, 0, -20), "inferior"),
        ((0, 0, 20), "superior"),
        ((0, -28, 0), "anterior"),
        ((0, 28, 0), "posterior"),
        ((-24, 0, 0), "right"),
        ((24, 0, 0), "left"),
    ],
)
def test_the_side_that_is_cut_off_is_named(order, offset, side):
    gland = ellipsoid(offset=offset)
    scan, mask = (
        read_scan(reordered(each, *order)).volume
        for each in (noise(gland, None), gland.with_array(gland.array.astype("f4")))
    )
    [reason] = checks.about_coverage(scan, mask.with_array(mask.array > 0))
    assert f"scan's {side} edge" in reason.text
    if offset[2]:
        assert reason.slices == ((0,) if side == "inferior" else (19,))


def test_a_supplied_contour_is_questioned_but_never_fails(pelvis):
    scan, truth = pelvis

    def verdict(scan, mask):
        return judge_supplied(scan, mask, medial.fit(mask, MODELS.shape))

    assert verdict(scan, truth).level == "pass"
    assert verdict(blank(scan, truth), truth).level == "review"
    assert "ml" in verdict(scan, ellipsoid(scan.grid, (8, 8, 8))).reasons[0]
    assert "shape" in verdict(scan, ellipsoid(scan.grid, (9, 55, 22))).reasons[0]


def test_coarse_voxels_ask_for_review():
    reasons = checks.about_resolution(ellipsoid(axial_grid(spacing=(7, 2, 2))))
    assert [each.text.split(" mm")[0][-3:] for each in reasons] == ["7.0", "2.0"]


def test_a_real_scan_is_outlined_and_its_adc_map_is_not(data):
    study = data / "dicom" / "ProstateX-0000"
    scan = read_scan(study).volume
    verdict, finding = judged(scan)
    assert all("expected Dice" in each for each in verdict.reasons)
    assert finding.expected_dice.low < 0.889 < finding.expected_dice.high
    assert (
        dice(finding.mask, read_mask(study.parent / "masks" / f"{study.name}.nii.gz", scan.grid))
        > 0.83
    )
    adc = read_scan(next(study.glob("*ADC*")), any_series=True).volume
    assert judged(adc)[0].level == "fail"
    assert judged(adc, "aam")[0].level != "pass"
