import csv
import json

import numpy as np
import pytest
from browser import chromium, visit  # noqa: F401
from medial_phantoms import GRID, random_gland
from phantoms import saved

import glandfit
from glandfit.geometry import Volume
from glandfit.io.tables import encode_table
from glandfit.pipeline.shape.files import encode_shape_model

ODD_NAME = "../<b>odd</b>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve masks, every other one with a bump on its left, and an empty one."""
    folder = tmp_path_factory.mktemp("masks")
    for seed in range(12):
        saved(random_gland(seed, bump=0.3 * (seed % 2)), folder / f"{seed}.nii.gz")
    saved(Volume(np.zeros(GRID.shape, bool), GRID), folder / "empty.nii.gz")
    return folder


def manifest(folder, stems):
    rows = [
        {
            "case": ODD_NAME if stem == 0 else f"case {stem}",
            "mask": f"{stem}.nii.gz",
            "Kind": "bumpy" if stem in range(1, 12, 2) else "<i>plain",
        }
        for stem in stems
    ]
    path = folder / f"cohort{len(rows)}.csv"
    path.write_bytes(encode_table(rows))
    return path


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_build_names_a_bad_case_and_keeps_the_rest(cli, folder, tmp_path, visit):  # noqa: F811
    run = cli(
        "shape", "build", manifest(folder, [*range(5), "empty"]), "-o", tmp_path / "out", "-j1"
    )
    out = tmp_path / "out"
    assert run.exit_code == 2 and "'case empty'" in run.stderr and "is empty" in run.stderr
    result, rows = json.loads((out / "result.json").read_text()), table(out / "scores.csv")
    assert result["converged"] and result["cases"] == 5 and result["worst_dice"] > 0.97
    assert [row["status"] for row in rows] == ["pass"] * 5 + ["error"]
    assert len(list((out / "cases").glob("*/medial.json"))) == 5
    assert not list(out.glob("unfinished*"))
    assert glandfit.fit_shape(random_gland(40), model=out).dice > 0.97
    page = visit((out / "report.html").read_text("utf-8"))
    assert ODD_NAME in page.inner_text("table") and page.locator("canvas").count() == 5


def test_an_interrupted_build_resumes_to_the_same_model_on_any_number_of_cores(folder, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Round 2":
            raise KeyboardInterrupt

    cohort, options = manifest(folder, range(5)), {"rounds": 2, "space": "lie", "lattice": "3x3"}
    with pytest.raises(KeyboardInterrupt):
        glandfit.build_shape_model(
            cohort, resume_in=tmp_path, jobs=1, progress=interrupt, **options
        )
    resumed = glandfit.build_shape_model(cohort, resume_in=tmp_path, jobs=1, **options)
    whole = glandfit.build_shape_model(cohort, jobs=2, **options)
    assert (resumed.resumed_after, whole.resumed_after) == (1, 0)
    assert encode_shape_model(resumed.model) == encode_shape_model(whole.model)
    other = glandfit.build_shape_model(cohort, resume_in=tmp_path, jobs=1, rounds=1, lattice="2x2")
    assert other.resumed_after == 0


def test_cohorts_that_cannot_be_analysed_are_refused(cli, folder, tmp_path):
    for words, arguments in (
        ("at least 5", ["build", manifest(folder, range(3))]),
        (
            "Only 4 of 5",
            ["build", manifest(folder, [1, 2, 3, 4, "empty"]).rename(folder / "a.csv")],
        ),
        ("no column 'site'", ["classify", manifest(folder, range(6)), "--group", "site"]),
        ("has 2 of the 3", ["classify", manifest(folder, range(5)), "--group", "kind"]),
    ):
        run = cli("shape", *arguments, "-o", tmp_path / "out")
        assert run.exit_code == 2 and words in run.stderr
        assert not (tmp_path / "out").exists()


def test_classify_finds_a_planted_bump(cli, folder, tmp_path, visit):  # noqa: F811
    cohort, out = manifest(folder, range(12)), tmp_path / "out"
    run = cli("shape", "classify", cohort, "--group", "KIND", "-o", out, "-j1", "--json")
    result = json.loads(run.stdout)
    assert result["balanced_accuracy"] > 0.9 and result["p_value"] < 0.05
    assert [group["name"] for group in result["groups"]] == ["<i>plain", "bumpy"]
    fullest = max(table(out / "boundary.csv"), key=lambda row: float(row["offset_2_mm"]))
    assert float(fullest["x"]) > 20 and abs(float(fullest["z"])) < 8
    surest = min(table(out / "boundary.csv"), key=lambda row: float(row["p_value"]))
    assert float(surest["p_value"]) < 0.05 and float(surest["x"]) > 10
    assert "<i>plain" in visit((out / "report.html").read_text("utf-8")).inner_text("table")


def test_classify_leaves_out_missing_values_and_refuses_a_patient_twice(folder):
    kinds = ["a", "b"] * 3 + ["NA", "#N/A"]
    rows = [{"mask": f"{i}.nii.gz", "kind": kind, "patient": i} for i, kind in enumerate(kinds)]
    (cohort := folder / "missing.csv").write_bytes(encode_table(rows))
    options = {"model": glandfit.load_shape_model(), "permutations": 19, "jobs": 1}
    found = glandfit.classify_shapes(cohort, "kind", **options)
    assert (found.names, found.unlabelled) == (["a", "b"], ["6", "7"])
    assert "too small" in found.notes[0]
    cohort.write_bytes(encode_table(row | {"patient": row["patient"] // 2} for row in rows))
    with pytest.raises(glandfit.InputError, match="'0' has several cases"):
        glandfit.classify_shapes(cohort, "kind", **options)


def test_compare_measures_both_models_alike(cli, folder, tmp_path, visit):  # noqa: F811
    cohort, out = manifest(folder, range(7)), tmp_path / "out"
    assert cli("shape", "compare", cohort, "-o", out, "--samples", 10, "-j1").exit_code == 0
    rows = table(out / "comparison.csv")
    for name in ("m-rep", "point model"):
        first, *_, last = (row for row in rows if row["model"] == name)
        assert 0.3 < float(first["compactness"]) < float(last["compactness"]) <= 1
        assert 0.93 < float(first["generalisation"]) < float(last["generalisation"]) < 1
        assert 0.93 < float(last["specificity"]) < 1 and float(last["unfolded"]) == 1
        assert (last["legal"] == "") == (name == "point model")
    assert visit((out / "report.html").read_text("utf-8")).locator("table").count() == 2
