"""`shape classify`, `regress` and `compare` on generated glands with a planted bump."""

import csv
import json

import numpy as np
import pytest
from browser import chromium, visit  # noqa: F401
from medial_phantoms import GRID, lumpy, random_gland
from phantoms import saved

import glandfit
from glandfit import classify_shapes, regress_shapes
from glandfit.geometry import Grid, Volume
from glandfit.io.tables import encode_table
from glandfit.io.vtk import read_polydata
from glandfit.medial import surface_of
from glandfit.pipeline.shape.files import encode_shape_model

COUNT = 12
BUMPS = 0.3 * (np.arange(COUNT) % 2) + 0.01 * np.arange(COUNT)
"""The height of each gland's bump on its left, in radii of about 23 mm."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    for seed, bump in enumerate(BUMPS):
        saved(random_gland(seed, bump=bump), folder / f"{seed}.nii.gz")
    (folder / "shape.model").write_bytes(encode_shape_model(glandfit.load_shape_model()))
    return folder


def manifest(folder, count=COUNT, masks="{}.nii.gz", **columns):
    rows = (
        {"case": f"c{i}", "mask": masks.format(i), **{k: v[i] for k, v in columns.items()}}
        for i in range(count)
    )
    (folder / "cohort.csv").write_bytes(encode_table(rows))
    return folder / "cohort.csv"


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def quickly(folder):
    return {"model": folder, "permutations": 199, "jobs": 1}


def test_classify_finds_the_bump_with_a_model_of_its_own(cli, folder, tmp_path, visit):  # noqa: F811
    cohort = manifest(folder, Kind=["<i>plain", "bumpy"] * 6)
    run = cli("shape", "classify", cohort, "--group", "KIND", "-o", tmp_path, "-j1", "--json")
    result = json.loads(run.stdout)
    assert result["balanced_accuracy"] > 0.8 and result["p_value"] < 0.05
    assert result["linear_p_value"] < 0.05 and result["verdict"] == "pass"
    assert [(g["name"], g["cases"]) for g in result["groups"]] == [("<i>plain", 6), ("bumpy", 6)]
    fullest = max(table(tmp_path / "boundary.csv"), key=lambda row: float(row["offset_2_mm"]))
    assert float(fullest["x"]) > 20 and abs(float(fullest["z"])) < 8
    surest = min(table(tmp_path / "boundary.csv"), key=lambda row: float(row["p_value"]))
    assert float(surest["p_value"]) < 0.05 and float(surest["x"]) > 10
    text = visit((tmp_path / "report.html").read_text("utf-8")).inner_text("body")
    assert all(each in text for each in ("<i>plain (6)", "Atoms that differ", "Typicality"))


def test_regress_finds_the_bump_and_adjusts_as_least_squares_does(cli, folder, tmp_path):
    ages = [f"{50 + 100 * bump:.1f}".replace(".", ",") for bump in BUMPS]
    follower = BUMPS + np.random.default_rng(0).normal(0, 0.07, COUNT)
    cohort = manifest(folder, **{"Age (years)": ages, "follower": follower.tolist()})
    run = cli("shape", "regress", cohort, "--on", "age", "-o", tmp_path, "--model", folder, "-j1")
    result = json.loads((tmp_path / "result.json").read_text())
    assert run.exit_code == 0 and result["p_value"] < 0.05 and result["explained"] > 0.1
    boundary = read_polydata(tmp_path / "boundary.vtk")
    x, _, z = boundary.points[boundary.point_data["slope_mm"].argmax()]
    assert x > 20 and abs(z) < 8
    rows = table(tmp_path / "cases.csv")
    assert np.corrcoef(BUMPS, [float(row["score_mm"]) for row in rows])[0, 1] > 0.5

    adjusted = regress_shapes(cohort, "follower", adjust="age, volume", **quickly(folder))
    assert adjusted.p_value > 0.05 and "partly confounded with 'age'" in " ".join(adjusted.notes)
    volumes = [case["volume_ml"] for case in adjusted.cases]
    columns = np.column_stack([follower, np.ones(COUNT), BUMPS, np.log(volumes)])
    slopes = np.linalg.lstsq(columns, adjusted.study.shapes.offsets_mm)[0][0]
    assert np.allclose(adjusted.slopes_mm, slopes, atol=1e-3)
    assert len(repr(adjusted)) < 100 and "<img" in adjusted._repr_html_()


def test_a_code_for_a_missing_value_is_pointed_out(folder):
    cohort = manifest(folder, age=[*range(60, 71), 999])
    found = regress_shapes(cohort, "age", **quickly(folder))
    assert found.verdict == "review" and "'c11' alone holds 92%" in found.reasons[0]


def test_repeated_scans_are_tested_by_patient(folder, tmp_path):
    weeks, patients = np.arange(COUNT) % 2, np.arange(COUNT) // 2
    for i in range(COUNT):
        saved(random_gland(patients[i], bump=0.1 * weeks[i]), folder / f"weekly{i}.nii.gz")
    columns = {"PatientID": patients, "week": weeks, "age": 60 + patients + weeks / 52}
    cohort = manifest(folder, masks="weekly{}.nii.gz", **columns)
    found = regress_shapes(cohort, "week", **quickly(folder)).to_json()
    assert (found["compared"], found["patients"]) == ("within patients", 6)
    assert found["explained"] > 0.5 and found["p_value"] == pytest.approx(1 / 32, abs=0.025)
    # A week adds 2.3 mm of bump, of which the alignment takes some for size and position.
    assert 1.0 < found["largest_slope_mm"] < 2.3
    assert found["between_patients"] is None and found["variation"]["boundary"]["icc"] > 0.8
    by_age = regress_shapes(cohort, "age", **quickly(folder))
    assert by_age.to_json()["compared"] == "between patients" and len(by_age.table()) == COUNT
    assert "within a patient" in (by_age.save(tmp_path) / "report.html").read_text("utf-8").lower()
    paired = classify_shapes(cohort, "week", **quickly(folder))
    assert paired.balanced_accuracy == 1 and paired.table()[0]["patients"] == 6


def test_blanks_are_named_and_the_confusion_table_is_whole(folder, tmp_path, visit):  # noqa: F811
    sites = [f"{'University_Hospital_' * 4}{i % 3}" for i in range(10)] + ["NA", "#N/A"]
    cohort = manifest(folder, site=sites, age=["", *range(60, 71)])
    found = classify_shapes(cohort, "site", adjust=["age"], **quickly(folder))
    assert found.unlabelled == ["c10", "c11"] and "Left out for having no age: c0." in found.notes
    assert len(repr(found)) < 100 and "<img" in found._repr_html_()
    predictions = table(found.save(tmp_path) / "predictions.csv")
    page = visit((tmp_path / "report.html").read_text("utf-8"))
    counts = page.locator("#confusion td.num").all_inner_texts()
    assert len(counts) == 9 and sum(map(int, counts)) == len(predictions) == 9
    for width in (1200, 800, 380):
        page.set_viewport_size({"width": width, "height": 800})
        fits = "t => t.scrollWidth <= t.parentElement.clientWidth + 1"
        assert page.locator("#confusion").evaluate(fits)


def test_several_structures_are_tested_shown_and_sampled_together(cli, tmp_path):
    """The second organ keeps its shape, and lies further from the first as the weeks go by."""
    grid = Grid.around(np.add(GRID.centre, (0, 22, 0)), (26, 50, 28), 2.2)
    for i in range(7):
        first = lumpy(grid.points(), taper=0.03 * (3 * i % 7)) < 1
        second = (
            lumpy(grid.points() - (0, 36 + 2.2 * i + 0.3 * (3 * i % 7), 0), radii=(17, 12, 15)) < 1
        )
        saved(Volume((first + 2 * second).astype(np.uint8), grid), tmp_path / f"{i}.nii.gz")
    cohort, labels = manifest(tmp_path, 7, week=range(7)), ("--labels", "1=Prostate,2=Bladder")
    both = ("--structure", "Prostate", "--structure", "Bladder", "--lattice", "3x3", "--rounds", 1)
    for command, *words in (
        ("build", cohort, *labels, *both, "-j1"),
        ("show", tmp_path / "build", "--modes", 1),
        ("sample", tmp_path / "build", "-n", 2),
        ("regress", cohort, *labels, "--on", "week", "--model", tmp_path / "build", "-j1"),
    ):
        run = cli("shape", command, *words, "-o", tmp_path / command)
        assert run.exit_code == 0 and (command != "build" or "of 7 fits need review" in run.stdout)
    result = json.loads((tmp_path / "regress" / "result.json").read_text())
    assert result["structures"] == ["Prostate", "Bladder"] and result["p_value"] < 0.02
    assert {row["structure"] for row in table(tmp_path / "regress" / "atoms.csv")} == {*both[1:4:2]}
    assert (tmp_path / "show" / "modes" / "mode1_plus_Bladder_sheet.vtk").exists()
    sample = tmp_path / "sample" / "sample_0001"
    for name in result["structures"]:
        volume = glandfit.read_mask(sample / "mask.nii.gz", structure=name).volume_ml
        figure = glandfit.read_figure(sample / name / "medial.json")
        assert volume == pytest.approx(surface_of(figure).volume_ml, rel=0.01)
    alone = regress_shapes(cohort, "week", structure="2", model=glandfit.load_shape_model(), jobs=1)
    assert alone.p_value > 0.05


def test_masks_in_other_units_than_the_model_need_review(folder):
    for seed in range(7):
        mask = random_gland(seed)
        grid = Grid(mask.grid.shape, mask.grid.origin, 3 * mask.grid.steps)
        saved(Volume(mask.array, grid), folder / f"large{seed}.nii.gz")
    cohort = manifest(folder, 7, "large{}.nii.gz", site="ABABABA")
    found = classify_shapes(cohort, "site", **quickly(folder))
    assert found.verdict == "review" and "7 of the 7" in found.reasons[0]
    assert "in millimetres" in found.reasons[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("regress --on weight", "no column 'weight'. It has case, mask, age"),
        ("regress --on age --adjust weight", "no column 'weight'"),
        ("regress --on age --patient mrn", "no column 'mrn'"),
        ("regress --on empty", "'empty' is empty"),
        ("regress --on same", "'same' is constant"),
        ("classify --group same", "'same' is constant"),
        ("classify --group site --adjust same", "'same' is constant"),
        ("regress --on site", "Use `shape classify`"),
        ("classify --group age", "use `shape regress`"),
        ("regress --on psa", "'c3', '<0.1' in column psa"),
        ("regress --on age --adjust Age", "'Age' is given twice"),
        ("regress --on age --adjust site,months", "'age' is confounded with 'months',"),
        ("classify --group site --adjust age --adjust scanner", "confounded with 'scanner',"),
        ("classify --group rare", "'x' has 2 of the 3 cases"),
        ("classify --group six", "no result could have a p under 0.1"),
        ("regress --on five", "too small to test 'five' on 5 cases"),
        ("regress --on volume --adjust three", "3 cases have a value"),
        ("regress --on age --adjust case", "adjust for less than 'case'"),
        ("classify --group half --patient triple", "has 2 of the 3 patients"),
        ("regress --on week --patient triple", "these 4 patients in whom it varies"),
        ("classify --group typo --patient triple", "'3' is in the groups 'B' and 'A'"),
        ("compare --patient same", "too small to compare"),
    ],
)
def test_a_test_that_cannot_be_made_is_refused_before_any_fit(cli, tmp_path, arguments, words):
    ages = [61, 55, 70, 68, 59, 73, 66, 52, 64, 71, 57, 62]
    columns = {
        "age": ages,
        "months": [12 * age + i % 3 for i, age in enumerate(ages)],
        "empty": [""] * 12,
        "same": ["3", "3.0"] * 6,
        "site": "AB" * 6,
        "scanner": ["GE", "Philips"] * 6,
        "psa": [4, 5, 6, "<0.1"] * 3,
        "rare": "xx" + "y" * 10,
        "six": "AAABBB------",
        "five": ages[:5] + ["NA"] * 7,
        "three": ages[:3] + [""] * 9,
        "triple": np.arange(12) // 3,
        "week": np.arange(12) % 3,
        "half": "A" * 6 + "B" * 6,
        "typo": "A" * 6 + "B" * 5 + "A",
    }
    command, *options = arguments.split()
    run = cli("shape", command, manifest(tmp_path, **columns), *options, "-o", tmp_path / "out")
    assert run.exit_code == 2 and words in " ".join(run.stderr.split())
    assert not (tmp_path / "out").exists()


def test_compare_measures_both_models_alike(folder, tmp_path, visit):  # noqa: F811
    options = {"samples": 10, "folds": 2, "lattice": "4x4", "jobs": 1}
    found = glandfit.compare_shape_models(manifest(folder, 10), **options)
    rows = table(found.save(tmp_path) / "comparison.csv")
    for name in ("m-rep", "point model"):
        first, *_, last = (row for row in rows if row["model"] == name)
        assert 0.3 < float(first["compactness"]) < float(last["compactness"]) <= 1
        assert 0.88 < float(first["generalisation"]) < float(last["generalisation"]) < 1
        assert 0.93 < float(last["specificity"]) < 1 and float(last["unfolded"]) == 1
        assert (last["legal"] == "") == (name == "point model")
    assert visit((tmp_path / "report.html").read_text("utf-8")).locator("table").count() == 2
    assert len(repr(found)) < 100 and "<img" in found._repr_html_()
