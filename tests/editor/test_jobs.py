"""Whole jobs, done with the mouse in Chromium and judged by the saved files."""

import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest
import synthetic
from browser import chromium, seen  # noqa: F401
from dicom_phantoms import write_study
from editing import editor, summary, user, voxels  # noqa: F401
from phantoms import saved
from skimage.measure import points_in_poly

import glandfit
from glandfit.cohort.discovery import read_cohort
from glandfit.io.tables import read_table

# ruff: noqa: F811

GRID = synthetic.scan().grid


@pytest.fixture(scope="module")
def segmented(tmp_path_factory):
    root = tmp_path_factory.mktemp("segmented")
    study = write_study(root / "study", synthetic.scan())
    glandfit.segment(study, psa=5, margins="PTV=2").save(root / "out")
    return root


@pytest.fixture
def out(segmented, tmp_path):
    """Moved together with its study."""
    return shutil.copytree(segmented, tmp_path / "moved") / "out"


def ring(index, row, column, radius, turn=(0, 1)):
    """Points round a voxel of an axial slice. `radius` is in voxels."""
    angles = 2 * np.pi * np.linspace(*turn, 16)
    rows, columns = row + radius * np.sin(angles), column + radius * np.cos(angles)
    return GRID.to_points(np.column_stack([np.full(16, index), rows, columns]))


def within(points):
    pixels = np.indices(GRID.shape[1:]).reshape(2, -1).T
    return points_in_poly(pixels, GRID.to_indices(points)[:, 1:]).reshape(GRID.shape[1:])


def test_a_contour_is_corrected_and_a_lesion_drawn(out, editor, user):
    first = voxels(out / "mask.nii.gz")
    before = {path.name: path.read_bytes() for path in out.glob("[!.]*.*")}
    used = np.flatnonzero(first.any((1, 2)))
    k, j, i = np.argwhere(first).mean(0).round().astype(int)
    edge = np.flatnonzero(first[k, j])[-1]
    hand = user((running := editor(out)).launch_url)
    page = hand.page
    assert "P001" in page.inner_text("header") and page.is_disabled("#save")

    hand.slice(k)
    hand.click(GRID.to_points((k, j, i)))
    assert "far from the outline" in page.inner_text("#notice") and page.is_disabled("#undo")
    hand.drag(GRID.to_points([(k, j, edge), (k, j, edge + 2), (k, j, edge + 4.5)]))
    hand.slice(used[2])
    hand.press("d")
    hand.drag(outline := ring(used[2], j, i, 9.3))
    page.mouse.move(*hand.aim(GRID.to_points((used[-2], j, i)), pane=1)[0])
    hand.press("b", "x", "Control+z", "p")
    hand.slice(k)
    hand.click(GRID.to_points((k, j, np.flatnonzero(first[k, j])[0] + 3)))
    hand.press("Delete")

    page.fill("#name", "Lesion")
    hand.press("Enter")
    for index, column in ((k - 1, i + 5), (k + 2, i + 8)):
        hand.slice(index)
        for corner in ring(index, j + 4, column, 3.6)[:-1:3]:
            hand.click(corner)
        hand.press("Enter")
    assert "left" in page.inner_text("#facts") and page.inner_text("#saved") == "Not saved yet"

    page.reload()
    hand.wait()
    volume = page.inner_text(".structure.chosen output")
    assert (out / "mask.nii.gz").read_bytes() == before["mask.nii.gz"]
    hand.press("Control+s")

    mask, result = voxels(out / "mask.nii.gz"), summary(out)
    assert np.flatnonzero(mask[k, j])[-1] == edge + 4
    assert np.count_nonzero(mask[used[2]] != within(outline)) <= 3
    assert np.flatnonzero(mask.any((1, 2)))[-1] == used[-2]
    assert np.array_equal(mask[k, :, : i - 12], first[k, :, : i - 12])
    lesion = voxels(out / "structures" / "Lesion.nii.gz")
    assert np.flatnonzero(lesion.any((1, 2))).tolist() == [*range(k - 1, k + 3)]
    assert result["edited"] and f"{result['volume_ml']:.1f} ml" == volume
    assert result["psa_density_ng_per_ml2"] == pytest.approx(5 / result["volume_ml"], rel=1e-3)
    assert voxels(out / "targets" / "PTV.nii.gz")[k, j, edge + 5]
    structure_set = pydicom.dcmread(out / "rtstruct.dcm")
    assert "edit" in structure_set.StructureSetLabel.lower()
    assert {"Prostate", "Lesion", "PTV"} <= {
        r.ROIName for r in structure_set.StructureSetROISequence
    }
    assert {name: (out / "automatic" / name).read_bytes() for name in before} == before
    with page.context.expect_page() as opened:
        page.click("#report")
    assert "Edited" in opened.value.inner_text("h1")
    opened.value.wait_for_selector(".pane")
    page.click("#quit")
    running.wait()


def test_a_line_replaces_a_stretch_of_the_edge_and_other_series_lie_under_it(out, editor, user):
    first = voxels(out / "mask.nii.gz")
    k, j, i = np.argwhere(first).mean(0).round().astype(int)
    hand = user(editor(out).url)
    page, sagittal = hand.page, hand.page.locator(".pane.sagittal .picture")
    offered = page.get_by_label("Image").locator("option").all_inner_texts()
    assert offered == [
        "The scan",
        "Each plane's own T2",
        "Sagittal T2 (3)",
        "Coronal T2 (5)",
        "ADC (7)",
    ]
    hand.press("i")
    page.wait_for_selector(".pane.sagittal b:text('Sagittal T2 (3)')")
    assert (seen(sagittal).max(-1) == 0).mean() > 0.4  # That series is far smaller.

    cut = np.flatnonzero(first[k].any(1))[0] + 4
    left, right = np.flatnonzero(first[k, cut])[[0, -1]]
    hand.slice(k)
    hand.press("d")
    hand.drag(GRID.to_points([(k, cut - 0.5, each) for each in np.linspace(left, right, 6)]))
    page.keyboard.down("Alt")
    hand.drag(ring(k, j, i, 2.2))
    page.keyboard.up("Alt")
    hand.press("Control+s")
    wanted = first[k] & ~within(ring(k, j, i, 2.2))
    wanted[:cut] = 0
    assert np.count_nonzero(voxels(out / "mask.nii.gz")[k] != wanted) <= 2

    page.set_viewport_size({"width": 380, "height": 760})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert (
        min(page.locator(".main .picture").bounding_box()[side] for side in ("width", "height"))
        > 340
    )


def test_work_survives_a_killed_server_and_two_tabs_see_each_other(out, editor, user):
    command = [sys.executable, "-m", "glandfit", "edit", out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            one, two = user(url), user(url)
            two.page.evaluate(
                "void (editor.link.look = () => {})"
            )  # As a tab does in the background.
            one.press("b")
            two.press("a")
            assert "another tab" in two.page.inner_text("#notice")
            volume = one.page.inner_text(".structure.chosen output")
            assert two.page.inner_text(".structure.chosen output") == volume
            two.press("Control+z")
            one.page.wait_for_selector("#notice:text('another tab')")
            one.press("Control+y")
        finally:
            server.kill()
    one.page.wait_for_selector("#notice:text('has stopped')")
    page = user(editor(out).url).page
    assert page.inner_text(".structure.chosen output") == volume
    assert page.is_enabled("#undo") and page.inner_text("#saved") == "Not saved yet"


def test_a_batch_is_gone_through_and_what_is_accepted_can_be_trained_on(tmp_path, editor, user):
    scan = synthetic.scan()
    saved(scan, tmp_path / "scans" / "a good one.nii.gz")
    saved(scan.with_array(np.ones_like(scan.array)), tmp_path / "scans" / "blank.nii.gz")
    out = glandfit.batch(tmp_path / "scans", tmp_path / "out", jobs=1).folder
    hand = user(editor(out).url)
    page = hand.page
    assert page.inner_text("h1") == "blank" and page.inner_text("#verdict") == "FAIL"
    hand.press("Control+Enter")
    assert "no contour to accept" in page.inner_text("#notice")
    for index, radius in ((7, 8), (12, 16), (17, 9)):
        hand.slice(index)
        hand.drag(ring(index, 48, 48, radius))
    with page.expect_navigation():
        page.click("#accept")
    hand.wait()
    assert page.inner_text("h1") == "a good one"
    page.click("#accept")
    page.wait_for_selector("#notice:text('Every case is accepted')")

    cases = {case.name: case for case in read_cohort(out / "accepted.csv")}
    assert np.flatnonzero(voxels(cases["blank"].mask).any((1, 2))).tolist() == [*range(7, 18)]
    assert np.array_equal(voxels(cases["a good one"].image), scan.array)
    assert not summary(out / "a good one")["edited"]
    glandfit.batch(tmp_path / "scans", out, jobs=1)
    row = read_table(out / "summary.csv", ["case"]).rows[1]
    assert (row["edited"], float(row["volume_ml"])) == ("yes", summary(out / "blank")["volume_ml"])
