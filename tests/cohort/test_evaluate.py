import csv
import json

import numpy as np
import pytest
from dicom_phantoms import write_series
from phantoms import VOXEL_ORDERS, axial_grid, ellipsoid, reordered, saved

import glandfit
from glandfit.geometry.smoothing import smooth_surface

LARGE, SMALL = ellipsoid(radii=20), ellipsoid(radii=16)
NESTED_DICE = 2 * 16**3 / (16**3 + 20**3)


def dice_of(prediction, reference):
    return glandfit.evaluate(prediction, reference).cases[0]["dice"]


def test_grids_and_kinds_of_mask_do_not_matter():
    assert dice_of(reordered(LARGE, *VOXEL_ORDERS[29]), LARGE) == 1
    fine = ellipsoid(axial_grid((50, 50, 50), (0.8, 0.8, 0.8), tilt=(10, 0, 5)), 16)
    for prediction in (SMALL, fine, smooth_surface(SMALL)):
        assert dice_of(prediction, LARGE) == pytest.approx(NESTED_DICE, abs=0.01)
    assert dice_of(SMALL, smooth_surface(LARGE)) == pytest.approx(NESTED_DICE, abs=0.01)


def test_a_prediction_beyond_a_cropped_reference_still_counts():
    tiny = ellipsoid(radii=8)
    assert dice_of(LARGE, tiny.cropped()) == dice_of(LARGE, tiny)


def test_a_wrong_place_scores_zero_but_another_frame_is_refused():
    left, right = (ellipsoid(radii=10, offset=(x, 0, 0)) for x in (-20, 20))
    assert dice_of(reordered(left, *VOXEL_ORDERS[5]), right) == 0
    with pytest.raises(glandfit.InputError, match="do not overlap"):
        dice_of(ellipsoid(axial_grid(centre=(900, 0, 0))), LARGE)


def test_missing_and_empty_predictions_stay_in_the_mean(tmp_path, cli):
    for name in "abcd":
        saved(LARGE, tmp_path / "references" / f"{name}_segmentation.nii.gz")
    saved(LARGE, tmp_path / "found" / "a.nrrd")
    saved(SMALL, tmp_path / "found" / "b" / "mask.nii.gz")
    saved(SMALL.with_array(SMALL.array & False), tmp_path / "found" / "c.nii")
    folders = (tmp_path / "found", tmp_path / "references")

    run = cli("evaluate", *folders, "--json", "-o", tmp_path / "scores.csv")
    summary = json.loads(run.stdout)["summary"]
    assert summary["mean"]["dice"] == pytest.approx((1 + NESTED_DICE) / 4, abs=0.003)
    assert (summary["worst"]["dice"], summary["mean"]["hd95_mm"]) == (0, None)
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [(row["case"], row["dice"][:3]) for row in rows] == [
        ("a", "1.0"),
        ("b", "0.6"),
        ("c", "0.0"),
        ("d", "0.0"),
    ]
    saved(LARGE, tmp_path / "found" / "e.nrrd")
    assert cli("evaluate", *folders).stdout.endswith("Dice 0: d\nNo reference, so not scored: e\n")


INNER, OUTER = ellipsoid(radii=(10, 10, 10)), ellipsoid()
ZONES = OUTER.with_array(OUTER.array * np.uint8(1) + INNER.array)


def dice_by_name(*sides, **options):
    return {row["structure"]: row["dice"] for row in glandfit.evaluate(*sides, **options).cases}


@pytest.mark.parametrize("structure", [1, "2", "1,2"])
def test_a_file_agrees_with_itself(structure):
    assert list(dice_by_name(ZONES, ZONES, structure=structure).values()) == [1]


def test_structures_are_paired_by_name_and_not_by_number():
    with pytest.raises(glandfit.InputError, match="have no names"):
        glandfit.evaluate(ZONES, ZONES)
    ours = glandfit.read(ZONES, labels="1=PZ,2=TZ")
    theirs = glandfit.read(ZONES, labels="1=transition_zone,2=Peripheral zone")
    assert dice_by_name(ours, theirs) == {"Prostate": 1, "Transition zone": 0, "Peripheral zone": 0}
    assert dice_by_name(OUTER, theirs) == {"Prostate": 1}
    assert dice_by_name(ours, glandfit.Structure("TZ", INNER)) == {"Transition zone": 1}


def test_no_case_drops_out_of_a_summary(tmp_path):
    gland, rectum = glandfit.Structure("Prostate", OUTER), glandfit.Structure("Rectum", INNER)
    cases = {"a": ([gland, rectum],) * 2, "b": ([gland], [gland, rectum]), "c": (INNER, OUTER)}
    for case, sides in cases.items():
        for folder, drawn in zip(("ours", "theirs"), sides, strict=True):
            glandfit.convert(drawn, tmp_path / folder / f"{case}.seg.nrrd")
    scores = glandfit.evaluate(tmp_path / "ours", tmp_path / "theirs")
    assert scores.structures["Rectum"]["mean"]["dice"] == 0.5
    assert scores.summary["worst"]["dice"] < 0.3


def test_the_thirds_that_a_thin_structure_lacks_are_not_scored():
    thin = OUTER.with_array(OUTER.array & np.isin(range(20), (9, 10))[:, None, None])
    scores = glandfit.evaluate(thin, thin).to_json()
    assert [scores["cases"][0][f"{each}dice"] for each in ("", "apex_", "base_")] == [1, None, None]


def scored(folder, cases, **options):
    for case, sides in cases.items():
        for side, volume in zip(("ours", "theirs"), sides, strict=True):
            saved(volume.with_array(volume.array.astype("u1")), folder / side / f"{case}.nii.gz")
    rows = glandfit.evaluate(folder / "ours", folder / "theirs", **options).cases
    return {(row["case"], row["structure"]): row["dice"] for row in rows}


def test_a_plain_mask_is_not_the_first_named_label(tmp_path):
    assert scored(tmp_path, {"a": (OUTER, ZONES)}, labels="1=PZ,2=TZ") == {("a", "Prostate"): 1}


def test_a_map_that_lacks_a_label_is_still_a_map(tmp_path):
    cases = {"a": (ZONES, ZONES), "b": (OUTER, ZONES), "c": (OUTER, OUTER)}
    found = scored(tmp_path, cases, labels="1=PZ,2=TZ")
    assert [found[case, "Prostate"] for case in "abc"] == [1, 1, 1]
    assert (found["b", "Transition zone"], found["c", "Peripheral zone"]) == (0, 1)
    assert set(scored(tmp_path, cases, structure="1,2").values()) == {1}
    del cases["c"]
    assert list(scored(tmp_path / "two", cases, structure=2).values()) == [1, 0]


def test_folders_of_structure_sets_whose_lesions_miss_each_other(tmp_path):
    scan = write_series(tmp_path / "scan", OUTER.with_array(OUTER.array * 9.0))
    for side, x in ("ours", 15), ("theirs", -15):
        lesion = glandfit.Structure("Lesion", ellipsoid(radii=(4, 4, 4), offset=(x, 0, 0)))
        drawn = [glandfit.Structure("Prostate", OUTER), lesion]
        glandfit.convert(drawn, tmp_path / side / "a.dcm", like=scan)
    assert dice_by_name(tmp_path / "ours", tmp_path / "theirs") == {"Prostate": 1, "Lesion": 0}
