"""The editor's server and its folders, through the page's own requests."""

import json
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
import synthetic
from editing import Requests, editor, summary, voxels  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from phantoms import ellipsoid, reordered, saved
from skimage.measure import points_in_poly

import glandfit
from glandfit import InputError, Structure
from glandfit.editor.steps import enclosed

# ruff: noqa: F811

SCAN, MASK = synthetic.pair()
K, J, I = np.argwhere(MASK.array).mean(0).round().astype(int).tolist()  # noqa: E741
SQUARE = (np.array([J, I]) + 4.5 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])).tolist()
SLICE = {"do": "slice", "axis": 0, "index": K, "mode": "replace", "loops": [SQUARE]}


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    """Its scan's voxels are stored in another order than the editor's."""
    root = tmp_path_factory.mktemp("segmented")
    scan = saved(reordered(SCAN, (1, 0, 2), (True, False, True)), root / "scan.nii.gz")
    inner = ellipsoid(MASK.grid, (12, 9, 12), MASK.centroid - MASK.grid.centre)
    zones = MASK.with_array(MASK.array * (1 + inner.array).astype(np.uint8))
    added = [
        Structure("Lesion", ellipsoid(MASK.grid, (5, 5, 5)), colour=(1, 2, 3)),
        Structure("Seeds", points=MASK.centroid[None], point_names=["One"]),
    ]
    options = {"labels": "1=PZ,2=TZ", "add": added, "margins": "Boost=3,of=Lesion"}
    glandfit.segment(scan, mask=saved(zones, root / "zones.nii.gz"), **options).save(root / "out")
    return root


@pytest.fixture
def out(segmented, tmp_path):
    return shutil.copytree(segmented, tmp_path / "moved") / "out"


def axial(path):
    return glandfit.read_scan(path, any_series=True).volume.axial().array


def test_all_that_was_not_edited_is_saved_as_it_was(out, editor):
    page = Requests(editor(out).url)
    page.do("step", do="new", name="Lesion")
    key = page.state["structures"][-1]["key"]
    assert "no outline" in page.post("save").text
    page.do("step", **SLICE, structure=key)
    page.do("save")
    for name in ("mask", "zones", "structures/Lesion", "targets/Boost"):
        assert np.array_equal(
            *(voxels(each / f"{name}.nii.gz") for each in (out, out / "automatic"))
        )
    seeds = [(each / "structures" / "Seeds.csv").read_text() for each in (out, out / "automatic")]
    assert seeds[0] == seeds[1]
    assert glandfit.read(out / "structures.seg.nrrd")["Lesion"].colour == (1, 2, 3)
    drawn = np.argwhere(axial(out / "structures" / "Lesion 2.nii.gz"))
    assert (drawn.min(0).tolist(), drawn.max(0).tolist()) == ([K, J - 4, I - 4], [K, J + 4, I + 4])
    assert "Boost needs Lesion" in page.post("step", do="remove", structure="given 0").text


def test_a_doubt_about_the_gland_stands_until_the_gland_is_edited(out, editor):
    result = glandfit.segment(out.parent / "scan.nii.gz", mask=MASK)
    result.with_reasons(["The apex is uncertain."]).save(out)
    page = Requests(editor(out).url)
    page.do("step", do="new", name="Lesion")
    page.do("step", **SLICE, structure="drawn 0")
    assert page.do("save")["verdict"] == "review"
    assert "The apex is uncertain." in page.details()["reasons"]
    page.do("step", do="end", side="apex", index=K - 5)
    page.do("save")
    assert "The apex is uncertain." not in summary(out)["reasons"]


def test_a_gland_that_is_erased_or_a_mere_speck_is_shown_but_not_saved(out, editor):
    page = Requests(editor(out).url)
    for side in ("apex", "base"):
        page.do("step", do="end", side=side, index=K)
    for loops in ([(np.array(SQUARE) / 9 + 40).tolist()], []):
        page.do("step", **SLICE | {"loops": loops})
        assert page.details()["revision"] == page.state["revision"]
        if page.state["structures"][0]["volume_ml"] < 1:
            assert page.post("save").status_code == 400
    assert not summary(out)["edited"]


def test_the_zones_can_be_redrawn_and_always_make_up_the_gland(out, editor):
    page = Requests(editor(out).url)
    page.do("step", **SLICE, structure="zone")
    page.do("step", do="end", side="base", index=K + 2)
    shown = {row["name"]: row["volume_ml"] for row in page.details()["structures"]}
    page.do("save")
    zones = axial(out / "zones.nii.gz")
    assert np.array_equal(zones > 0, axial(out / "mask.nii.gz") > 0) and not zones[K + 3].any()
    assert np.count_nonzero(zones[K] == 2) == 81
    assert summary(out)["transition_zone_ml"] == pytest.approx(shown["Transition zone"], abs=1e-3)


def test_a_second_click_on_a_place_takes_over_from_the_first(out, editor):
    page, edge = Requests(editor(out).url), np.flatnonzero(MASK.array[K, J])[-1]
    for beyond in (6.5, 2.5):
        page.do("step", do="point", point=MASK.grid.to_points((K, J, edge + beyond)).tolist())
    [handle] = page.state["structures"][0]["handles"]
    page.do("save")
    assert np.flatnonzero(axial(out / "mask.nii.gz")[K, J])[-1] == edge + 2
    erased = page.do("step", do="erase", step=handle["step"])
    assert erased["structures"][0]["volume_ml"] == pytest.approx(MASK.volume_ml)


def test_the_first_result_outlasts_every_save_and_comes_back_when_all_is_undone(out, editor):
    def files(folder):
        return {p.name: p.read_bytes() for p in folder.glob("[!.]*.*")}

    first = files(out)
    for index in (K + 3, K + 2):
        page = Requests(editor(out).url)
        page.do("step", do="end", side="base", index=index)
        page.do("save")
        assert files(out / "automatic") == first != files(out)
    with pytest.raises(InputError, match="corrected in `edit`"):
        glandfit.segment(SCAN, mask=MASK).save(out)
    for action in ("undo", "undo", "save"):
        page.do(action)
    assert files(out) == first


def test_steps_are_never_put_on_another_result(out, editor):
    page = Requests(editor(out).url)
    page.do("step", **SLICE)
    scan, mask = synthetic.pair(1)
    glandfit.segment(saved(scan, out.parent / "other.nii.gz"), mask=mask).save(out)
    assert "has replaced the result" in page.post("save").text
    again = Requests(editor(out).url)
    assert "set aside" in again.opening["notice"] and not again.state["can_undo"]
    assert json.loads((out / ".edits.json.~1~").read_text())["steps"]
    assert page.post("undo").status_code == 400


def test_a_scan_that_has_moved_is_asked_for_and_another_refused(out, editor, cli):
    moved = (out.parent / "scan.nii.gz").rename(out.parent / "elsewhere.nii.gz")
    refused = cli("edit", out)
    assert (
        refused.exit_code == 2
        and "no longer there" in refused.output
        and "--scan" in refused.output
    )
    with pytest.raises(InputError, match="is not the scan"):
        editor(out, scan=saved(synthetic.scan(1), out.parent / "other.nii.gz"))
    page = Requests(editor(out, scan=moved).url)
    page.do("step", **SLICE)
    page.do("save")
    assert Requests(editor(out).url).state["edited"]
    assert str(out.parent) not in (out / ".inputs.json").read_text()


def test_a_shared_folder_without_its_hidden_files_is_edited_as_a_copy(out, editor):
    for path in out.glob(".*"):
        path.unlink()
    scan, copy = out.parent / "scan.nii.gz", out.parent / "copy"
    with pytest.raises(InputError, match="give -o"):
        editor(out, scan=scan)
    Requests(editor(out, copy, scan=scan).url).do("step", **SLICE)
    Requests(editor(out, copy, scan=scan).url).do("save")
    assert summary(copy)["edited"] and not summary(out)["edited"]


def test_a_scan_is_segmented_first(tmp_path, editor):
    scan = saved(SCAN, tmp_path / "P7.nii.gz")
    with pytest.raises(InputError, match="-o"):
        editor(scan)
    adc = saved(SCAN, tmp_path / "adc.nii.gz")
    opening = Requests(editor(scan, tmp_path / "out", images=[adc]).url).opening
    assert (opening["name"], opening["views"][0]["choices"][1]["name"]) == ("P7", "adc")
    assert summary(tmp_path / "out")["volume_ml"] == pytest.approx(MASK.volume_ml, rel=0.3)
    with pytest.raises(InputError, match="is not the scan"):
        editor(saved(synthetic.scan(1), tmp_path / "P8.nii.gz"), tmp_path / "out")


def test_a_result_of_release_0_1_0_opens_and_so_do_stored_steps(tmp_path, editor):
    formats = Path(__file__).parents[1] / "formats"
    folder = tmp_path / "copy"
    shutil.copytree(formats / "v1" / "case", tmp_path / "case")
    mask = glandfit.read_scan(tmp_path / "case" / "mask.nii.gz", any_series=True).volume
    scan = saved(SCAN.resampled(mask.grid), tmp_path / "scan.nii.gz")
    page = Requests(editor(tmp_path / "case", folder, scan=scan).url)
    assert page.state["structures"][0]["volume_ml"] == pytest.approx(mask.volume_ml)
    shutil.copy(formats / "v2" / "edits.json", folder / ".edits.json")
    page = Requests(editor(folder, scan=scan).url)
    assert [row["name"] for row in page.do("save")["structures"]] == ["Prostate", "Urethra"]
    assert 0 < summary(folder)["volume_ml"] < mask.volume_ml


def test_only_its_own_page_is_answered(out, editor):
    running = editor(out)
    root, secret = running.url.rstrip("/").rsplit("/", 1)
    image = f"{running.url}cases/0/images/0"
    with httpx.Client(trust_env=False) as http:
        answer = http.get(image)
        assert len(answer.content) == 2 * SCAN.array.size
        assert answer.headers["cache-control"] == "no-store"
        assert "default-src 'none'" in http.get(running.url).headers["content-security-policy"]
        for address in (f"{root}/", f"{root}/cases/0", image.replace(secret, secret[:-1] + "é")):
            assert http.get(address).status_code == 403
        for headers in (
            {"Host": "example.org"},
            {"Host": "127.0.0.1:80@example.org"},
            {"Origin": "http://example.org"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        ):
            assert http.get(image, headers=headers).status_code == 403, headers
            assert http.post(f"{running.url}quit", json={}, headers=headers).status_code == 403
        for path in ("..%2fscan.nii.gz", "result.json", "cases/0/..%2f..%2f.edits.json", "cases/1"):
            assert http.get(running.url + path).status_code in (400, 404, 405)
        assert [http.get(running.launch_url).status_code for _ in range(2)] == [307, 403]
        assert http.post(f"{running.url}cases/0/step", content=bytes(2_100_000)).status_code == 413
    assert editor(out).url.split("/")[3] != secret
    assert root.startswith("http://127.0.0.1:")


def test_a_step_that_makes_no_sense_is_refused_and_changes_nothing(out, editor):
    page = Requests(editor(out).url)
    before = (out / ".edits.json").read_bytes()
    for step in (
        {},
        {"do": "point", "point": [0, 0]},
        {"do": "point", "point": [900, 0, 0]},
        {"do": "point", "point": ["nan", 0, 0]},
        {"do": "line", "points": []},
        {"do": "erase", "step": "7.0"},
        {"do": "remove"},
        {"do": "new", "name": "Far too long for a planning system"},
        {"do": "new", "name": "prostate"},
        {"do": "new"},
        SLICE | {"structure": ["gland"]},
        SLICE | {"index": 24},
        SLICE | {"loops": [[[1, 1], [2, 2]]]},
        SLICE | {"loops": [[]]},
        SLICE | {"loops": "square"},
    ):
        assert page.post("step", **step).status_code == 400, step
    page.do("try", **SLICE)
    assert (out / ".edits.json").read_bytes() == before


@given(st.integers(0, 1000))
def test_a_loop_encloses_the_pixels_that_scikit_image_says(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 12)) * rng.choice([-1, 1])
    loop = 8 + rng.uniform(1, 14, (12, 1)) * np.column_stack([np.sin(angles), np.cos(angles)])
    wanted = points_in_poly(np.indices((15, 18)).reshape(2, -1).T, loop).reshape(15, 18)
    assert np.array_equal(enclosed([loop], (15, 18)), wanted)
    assert np.array_equal(enclosed([np.tile(loop, (2, 1))], (15, 18)), wanted)
