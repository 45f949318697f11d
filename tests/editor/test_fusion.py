"""A fusion in the editor, judged against a motion that is known exactly."""

import numpy as np
import pytest
import ultrasound_phantoms as stepper
from browser import chromium  # noqa: F401
from editing import Requests, editor, summary, user, voxels  # noqa: F401
from fusion_phantoms import LESION, MR_MIDDLE, Probe, ball, mr_gland
from phantoms import saved

import glandfit
from glandfit import Grid, InputError, Structure, Volume
from glandfit.io.tables import read_table
from glandfit.measures.overlap import dice
from glandfit.pipeline.fuse.run import load_fusion

# ruff: noqa: F811

PROBE = Probe()
GRID = Grid.around(PROBE.middle, (71, 71, 77), (1.0, 0.9, 0.9))
TRUTH = PROBE.gland(GRID)
ORIGIN = np.add(PROBE.middle, (-30, 28, -30)).tolist()
AXIAL = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]
SAGITTAL = [(0, 0, 1), (0, 0, -1), (0, -0.7, 0.7), (0, 0.7, -0.7)]


def picture(mask):
    noise = np.random.default_rng(0).uniform(0, 40, mask.grid.shape)
    return mask.with_array((100 * mask.array + noise).astype(np.float32))


def target(folder):
    [row] = read_table(folder / "targets.csv", ["name"]).rows
    return row, np.array([float(row[axis]) for axis in "xyz"])


def test_the_mr_gland_completes_a_few_clicks_and_the_lesion_follows(tmp_path, editor, user):
    scan, out = saved(picture(mr_gland()), tmp_path / "mr.nii.gz"), tmp_path / "fused"
    glandfit.segment(scan, mask=mr_gland(), add=Structure("Lesion", ball())).save(tmp_path / "mr")
    image = saved(picture(TRUTH), tmp_path / "us.nii.gz")
    hand = user(editor(tmp_path / "mr", out, us_image=image, template_origin=ORIGIN).url)
    page = hand.page
    for pane, directions in enumerate((AXIAL, SAGITTAL)):
        assert page.locator("#tables tbody tr").count() == 0
        for point in PROBE.boundary(np.array(directions)):
            hand.click(point, pane)
    before = page.inner_text("#tables")
    assert "Lesion" in before

    hand.press("l")
    mark = MR_MIDDLE + np.array([7.0, 3, 4.5])
    page.evaluate("(point) => editor.viewers[0].goTo(point)", PROBE.to_us(mark).tolist())
    with page.expect_response("**/across"):
        hand.click(PROBE.to_us(mark))
    page.wait_for_function("() => Math.abs(editor.viewers[1].at[0] - 14) <= 1")
    page.evaluate("(point) => editor.viewers[1].goTo(point)", mark.tolist())
    hand.click(mark, view=1)
    shown = page.locator("#tables tbody tr").first.inner_text().split("\t")
    hand.press("Control+s")

    result, (row, place) = summary(out), target(out)
    assert result["edited"] and [each["name"] for each in result["fitted_landmarks"]] == ["L1"]
    assert np.linalg.norm(place - PROBE.to_us(LESION)) < min(2.5, float(row["error95_mm"]))
    assert shown[:3] == ["Lesion", f"{float(row['error95_mm']):.1f} mm", row["hole"]]
    assert dice(Volume(voxels(out / "us_gland.nii.gz") > 0, GRID), TRUTH) > 0.88
    assert (out / "rtstruct.dcm").exists() and (out / "needles.csv").exists()
    assert load_fusion(out).targets[0]["x"] == pytest.approx(place[0], abs=0.02)
    assert Requests(editor(out).url).state["tables"][0]["rows"][0]["cells"] == shown
    with pytest.raises(InputError, match="other images"):
        editor(tmp_path / "mr", out, us_image=scan)


def test_a_saved_fusion_is_corrected_in_patient_axes_whatever_its_own(tmp_path, editor):
    flip = np.array([1, -1, -1])
    own = Grid(GRID.shape, GRID.origin * flip, GRID.steps * flip[:, None])
    inputs = {"mr": mr_gland(), "us": Volume(TRUTH.array, own), "carry": ball()}
    inputs = {key: saved(each, tmp_path / f"{key}.nii.gz") for key, each in inputs.items()}
    out = glandfit.fuse(**inputs, us_axes="LAI").save(tmp_path / "out")
    first = target(out)[1]
    page = Requests(editor(out).url)
    assert page.state["tables"][0]["rows"][0]["points"][0] == pytest.approx(first * flip)

    back = PROBE.boundary(np.array([(0.4, 0.9, 0)]))[0] + (0, 4, 0)
    page.do("step", do="point", point=back.tolist())
    far = {"do": "landmark", "us": PROBE.middle, "mr": (MR_MIDDLE + 37).tolist()}
    assert "not added" in page.post("step", **far).text
    page.do("step", do="landmark", us=PROBE.to_us(LESION).tolist(), mr=LESION.tolist())
    page.do("save")
    gland = glandfit.read_mask(out / "us_gland.nii.gz")
    assert gland.sample((back + np.array([[0, -1.5, 0], [0, 1.5, 0]])) * flip).round().tolist() == [
        1,
        0,
    ]
    assert np.linalg.norm(target(out)[1] * flip - PROBE.to_us(LESION)) < 2
    assert np.array_equal(target(out / "automatic")[1], first)
    page.do("step", do="erase", step=page.state["tables"][1]["rows"][0]["step"])
    page.do("save")
    assert summary(out)["fitted_landmarks"] == []


def test_clicks_that_give_no_fusion_yet_are_kept_and_nothing_is_saved(tmp_path, editor):
    mr, image = (
        saved(mr_gland(), tmp_path / "mr.nii.gz"),
        saved(picture(TRUTH), tmp_path / "us.nii.gz"),
    )
    page = Requests(editor(mr, tmp_path / "out", us_image=image).url)
    page.do("step", do="line", points=PROBE.outlines()[0].tolist())
    assert "sagittal" in page.post("save").text and not (tmp_path / "out" / "result.json").exists()
    page = Requests(editor(tmp_path / "out").url)
    page.do("step", do="line", axis=2, points=PROBE.outlines()[1].tolist())
    page.do("save")
    assert summary(tmp_path / "out")["volume_ml"] == pytest.approx(TRUTH.volume_ml, rel=0.1)


def test_a_stepper_series_gets_a_structure_set_of_its_own(tmp_path, editor):
    mr, series = (
        saved(mr_gland(), tmp_path / "mr.nii.gz"),
        stepper.write(tmp_path / "us", stepper.sweep()),
    )
    options = {"us_image": series, "us_step": stepper.STEP, "us_axes": "LAI"}
    page = Requests(editor(mr, tmp_path / "out", **options).url)
    grid = Grid(**page.opening["views"][0]["frame"])
    levels = np.frombuffer(page.http.get("cases/0/images/0").content, "<u2").reshape(grid.shape)
    gland = Volume(levels == levels.max(), grid)
    for way in (*AXIAL, *SAGITTAL):
        ray = gland.centroid + np.arange(0, 30, 0.2)[:, None] * way
        page.do("step", do="point", point=ray[(gland.sample(ray) > 0.5).sum()].tolist())
    page.do("save")
    drawn = glandfit.read_scan(
        series,
        any_series=True,
        drawn=(found := glandfit.read_structures(tmp_path / "out" / "rtstruct.dcm")),
    )
    inside = drawn.volume.array[found["Ultrasound gland"].voxels(drawn.volume.grid).array]
    assert (inside == 200).mean() > 0.8
