import csv
import json

import numpy as np
import pytest
from browser import chromium, visit  # noqa: F401
from medial_phantoms import GRID, pelvis, random_gland
from phantoms import saved

import glandfit
from glandfit.geometry import Grid, Volume
from glandfit.io.tables import encode_table
from glandfit.medial import surface_of
from glandfit.pipeline.shape.files import encode_shape_model, load_any_model

ODD_NAME = "../<b>odd</b>"
LABELS = "1=Bladder,2=Rectum,3=Prostate"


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
    ):
        run = cli("shape", *arguments, "-o", tmp_path / "out")
        assert run.exit_code == 2 and words in run.stderr
        assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def pelves(tmp_path_factory):
    """Six label maps of three organs, of which the last has no rectum."""
    folder = tmp_path_factory.mktemp("pelves")
    for seed in range(6):
        labels = pelvis(seed)
        labels.array[labels.array == 2] = 2 * (seed < 5)
        saved(labels, folder / f"{seed}.nii.gz")
    return folder


def test_several_structures_give_one_model_whose_samples_stay_apart(cli, pelves, tmp_path):
    out, names = tmp_path / "out", ["Bladder", "Rectum", "Prostate"]
    chosen = [word for label in "123" for word in ("--structure", label)]
    options = ("--labels", LABELS, "--lattice", "4x3", "--rounds", 1, "-j1")
    run = cli("shape", "build", pelves, "-o", out, *chosen, *options)
    assert run.exit_code == 2 and "LEFT OUT '5'" in run.stderr and "of 5 fits need" in run.stdout
    rows, model = table(out / "scores.csv"), load_any_model(out)
    assert list(model.names) == names and model.cases == 5 and not list(out.glob("unfinished*"))
    assert all(float(row[f"{name}_dice"]) > 0.88 for row in rows[:5] for name in names)
    assert len(list(out.glob("cases/*/Rectum/surface.ply"))) == 5
    for scores in model.random_scores(2):
        surfaces = [surface_of(each) for each in model.figures(scores).values()]
        grid = Grid.covering(np.concatenate([each.vertices for each in surfaces]), 1.0)
        assert sum(each.rasterised(grid).array.astype(int) for each in surfaces).max() == 1
    one = glandfit.fit_shape(pelves / "5.nii.gz", model=out, structure="bladder", labels=LABELS)
    assert one.dice > 0.93 and one.fit.model.cases == 5
    with pytest.raises(glandfit.InputError, match="Bladder, Rectum, Prostate"):
        glandfit.load_shape_model(out)


def test_structures_that_cannot_share_a_model_are_refused(pelves):
    for structures, words in ((["1", "1,3"], "lies inside"), (["1", "Bladder"], "twice")):
        with pytest.raises(glandfit.InputError, match=words):
            glandfit.build_shape_model(pelves, structure=structures, labels=LABELS, jobs=1)
