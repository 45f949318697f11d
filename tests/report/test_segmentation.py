import subprocess
import sys

import cv2
import numpy as np
import pytest
from browser import chromium, printed, seen, visit  # noqa: F401
from phantoms import axial_grid, ellipsoid, reordered

from glandfit.geometry import Structure, Surface, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.read import read_scan
from glandfit.measures.gland import measure
from glandfit.measures.margins import Margin, expanded
from glandfit.report.batch import batch_report
from glandfit.report.segmentation import Medial, segmentation_report

# ruff: noqa: F811

MARKUP = '</script><img src="x" onerror="alert(1)"><b>{{ 7 * 7 }} & Ünï'
GRID = axial_grid((24, 130, 100), (3.0, 0.8, 1.1))
FAILED = {"verdict": "fail", "reasons": ["It is not a pelvis."], "slices_to_check": [], "notes": []}


def report(scan, mask, name="Prostate", others=(), surface=None, options=(), **result):
    surface = surface or smooth_surface(mask)
    measures = measure(mask, surface, psa=6.8)
    x, z = np.meshgrid(np.linspace(-12, 12, 4), np.linspace(-9, 9, 3))
    hubs = measures.centroid + np.stack([x, 0 * x, z], -1)
    spokes = np.stack([hubs, np.add(hubs, (0, 11, 0))], -2).reshape(-1, 2, 3)
    return segmentation_report(
        scan,
        {**FAILED, "verdict": "review", **measures.to_json(), **result},
        [Structure(name, mask, surface=surface, colour=(245, 166, 35)), *others],
        diameters=measures.diameters,
        medial=Medial(hubs, spokes, np.array([1.5, -4.0]), np.array([0.4, 0.2]), 0.95),
        **{"case": "Case 0042", **dict(options)},
    )


@pytest.fixture(scope="module")
def scan():
    """Dark, but for the part of the gland toward the patient's left, front and head."""
    x, y, z = np.moveaxis(GRID.points() - GRID.centre, -1, 0)
    marker = ellipsoid(GRID).array & (x > -1) & (y < 1) & (z > -2)
    return Volume(marker.astype(np.float32), GRID)


@pytest.fixture(scope="module")
def html(scan):
    mask = ellipsoid(GRID)
    target = expanded(mask, Margin.parse("PTV=3,posterior=0"))
    lesion = Structure("Lesion", ellipsoid(GRID, (4, 4, 4), (-8, 6, -13.5)), colour=(0, 0, 255))
    place = {"zone": "peripheral", "level": "apex", "side": "right", "sector": "right apex PZpm"}
    return report(
        scan,
        mask,
        others=[lesion, Structure("PTV", target.mask, colour=(0, 255, 255))],
        options={"index": "../index.html"},
        reasons=["The apex is uncertain."],
        slices_to_check=[6, 7],
        targets=[target.to_json()],
        structures=[{"name": "Lesion", "origin": "manual", "volume_ml": 0.27, **place}],
        peripheral_zone_ml=12.3,
        transition_zone_ml=21.9,
        transition_zone_psa_density=0.3105,
        expected_dice=0.912,
        expected_dice_range=[0.86, 0.94],
    )


def amber(picture):
    return (picture[..., 2] - picture[..., 0] > 90) & (picture[..., 1] > picture[..., 0] + 40)


def blue(picture):
    return (picture[..., 0] > 150) & (picture[..., 1:].max(-1) < 60)


def number(page, plane="axial"):
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return int(page.inner_text(f".pane.{plane} .number").partition("/")[0])


def picture(page, plane="axial"):
    return page.locator(f".pane.{plane} .picture")


def test_it_opens_on_the_case_and_the_verdict_and_gives_the_measures(visit, html):
    page = visit(html)
    assert page.title().startswith("Case 0042") and page.inner_text("h1").startswith("Case 0042")
    assert page.get_attribute("nav a", "href") == "../index.html"
    first = page.locator("main > *").first
    assert first.bounding_box()["y"] < 150
    for wanted in ("REVIEW", "The apex is uncertain.", "check first: 6, 7.", "glandfit edit"):
        assert wanted in first.inner_text()
    text, volume = page.inner_text("body"), ellipsoid(GRID).volume_ml
    measures = [f"{volume:.1f} ml", f"{6.8 / volume:.3f} ng/ml²", "12.3 + 21.9", "0.310", "-4.0"]
    more = ["0.91 (0.86 to 0.94)", "3 mm, posterior 0 mm", "right, apex, peripheral"]
    assert [each for each in (*measures, *more, "not a medical device") if each not in text] == []

    assert not blue(seen(picture(page))).any()
    page.get_by_role("row", name="Lesion").click()
    assert number(page) == 8 and blue(seen(picture(page))).any()


def test_the_slice_controls_work(visit, html):
    page = visit(html)
    axial, start = picture(page), number(page)
    axial.press("ArrowUp")
    assert number(page) == start + 1
    axial.hover()
    page.mouse.wheel(0, 100)
    page.wait_for_selector(f".pane.axial .number:text('{start}/')")
    page.locator(".pane.axial").get_by_role("slider").fill("2")
    assert number(page) == 2
    for wanted in (6, 7, 6):
        page.get_by_role("button", name="Next to check").click()
        assert number(page) == wanted
    page.get_by_role("button", name="All slices").click()
    assert page.locator(".picture:visible").count() == 24
    page.locator(".picture:visible").nth(13).click()
    assert number(page) == 14

    assert amber(seen(axial)).any()
    page.locator(".viewer").get_by_label("Prostate").uncheck()
    assert not amber(seen(page.locator(".panes"))).any()
    white = seen(axial).min(-1) > 200
    page.get_by_role("slider", name="Brightness").fill("-10")
    assert np.median(seen(axial)[white]) == pytest.approx(128, abs=10)

    per_mm = page.evaluate("document.querySelector('.viewer').viewer.panes[0].scale")
    axial.click(position={"x": 200, "y": 400})
    sagittal, coronal = number(page, "sagittal"), number(page, "coronal")
    axial.click(position={"x": 200 + 30 * per_mm, "y": 400 - 20 * per_mm})
    assert (number(page, "sagittal") - sagittal) * 1.1 == pytest.approx(30, abs=1.2)
    assert (number(page, "coronal") - coronal) * 0.8 == pytest.approx(-20, abs=1.2)


def test_any_plane_can_be_enlarged_zoomed_and_panned(visit, html):
    page = visit(html)

    def outline():
        return np.array(cv2.boundingRect(amber(seen(picture(page, "sagittal"))).astype(np.uint8)))

    small = outline()
    page.get_by_role("button", name="Enlarge the sagittal").click()
    large = outline()
    assert large[2] / small[2] == pytest.approx(2.17, rel=0.05)
    picture(page, "sagittal").press("+")
    zoomed = outline()
    assert zoomed[2] / large[2] == pytest.approx(1.3, rel=0.03)
    box = picture(page, "sagittal").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 140, box["y"] + 130)
    page.mouse.up()
    assert outline() - zoomed == pytest.approx([40, 30, 0, 0], abs=1)


def test_pictures_are_radiological_and_true_to_scale(visit, html):
    page = visit(html)
    page.locator(".pane.sagittal").get_by_role("slider").fill("58")
    page.add_style_tag(content=".sides { opacity: 0 }")
    for plane, sides, toward in (
        ("axial", "APRL", (1, -1)),
        ("sagittal", "SIAP", (-1, -1)),
        ("coronal", "SIRL", (1, -1)),
    ):
        shown = seen(picture(page, plane))[45:-45, 45:-45]
        assert "".join(page.locator(f".pane.{plane} i").all_inner_texts()) == sides
        marker = np.argwhere(shown.min(-1) > 220).mean(0)[::-1] / len(shown) - 0.5
        assert (marker * toward > 0.03).all(), plane
    axial = seen(picture(page))
    left, top, width, height = cv2.boundingRect(amber(axial).astype(np.uint8))
    per_mm = (axial[-12:-6].min(-1) > 200).sum(1).max() / 10
    assert (width / per_mm, height / per_mm) == pytest.approx((48, 34), abs=1.2)
    # The marker fills the gland up to its edge, so picture and outline must meet there.
    marker = cv2.boundingRect((axial[80:-80, 80:-80].min(-1) > 128).astype(np.uint8))
    assert 80 + marker[0] + marker[2] == pytest.approx(left + width, abs=0.8 * per_mm)
    assert 80 + marker[1] == pytest.approx(top, abs=0.8 * per_mm)


def test_the_check_boxes_agree_with_the_picture_after_back(visit, html):
    page = visit(html)
    page.locator(".viewer").get_by_label("Prostate").uncheck()
    page.locator(".scene").get_by_label("Prostate").uncheck()
    page.goto("about:blank")
    page.go_back()
    for part, shown in ((".viewer", picture(page)), (".scene", page.locator(".scene canvas"))):
        assert page.locator(part).get_by_label("Prostate").is_checked() == amber(seen(shown)).any()


def test_the_3d_view_turns_and_shows_the_lattice_without_webgl(visit, html):
    page = visit(html)
    assert page.evaluate("document.createElement('canvas').getContext('webgl')") is None
    view = page.locator(".scene")
    canvas = view.locator("canvas")

    def turned(action):
        action()
        page.evaluate("() => new Promise(requestAnimationFrame)")
        page.wait_for_function("() => document.querySelector('.scene canvas').width > 1000")
        shown = seen(canvas)
        return cv2.boundingRect((shown[..., 2] - shown[..., 0] > 20).astype(np.uint8))[2]

    without = seen(canvas)
    view.get_by_label("Medial lattice").check()
    assert (np.abs(without - seen(canvas)).max(-1) > 40).sum() > 500
    front = turned(view.get_by_role("button", name="Front").click)
    side = turned(lambda: [canvas.press("ArrowLeft") for _ in range(6)])
    assert side / front == pytest.approx(17 / 24, abs=0.03)
    assert turned(lambda: canvas.press("-")) == pytest.approx(side / 1.2, abs=3)


def test_markup_in_any_text_stays_text(visit, scan):
    html = report(
        scan,
        ellipsoid(GRID),
        MARKUP,
        [Structure(MARKUP + "!", points=GRID.centre[None], point_names=[MARKUP])],
        options={"case": MARKUP, "subject": {"Patient": MARKUP}},
        reasons=[MARKUP],
        notes=[MARKUP, "caf\udce9.nii"],
        provenance={"options": {"series": MARKUP}},
    )
    page = visit(html)
    for place in ("h1", ".verdict", "ul.note", ".viewer .legend", ".scene .legend", "#structures"):
        assert MARKUP in page.inner_text(place)
    assert MARKUP in page.title() and page.locator("img[src=x]").count() == 0


def test_a_failure_shows_the_scan_and_no_result(visit, scan):
    page = visit(segmentation_report(scan, FAILED))
    assert "It is not a pelvis." in page.inner_text(".verdict.fail")
    assert page.locator(".pane.axial").get_by_role("slider").get_attribute("max") == "24"
    assert page.locator("[type=checkbox], .scene, table, .tile").count() == 0


def test_it_fits_a_phone(visit, html):
    page = visit(html, width=360, height=700)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert picture(page).bounding_box()["width"] > 300


def test_it_prints_every_outlined_slice_and_the_case_on_every_page(visit, html):
    page = visit(html)
    sheets = printed(page)
    assert len(sheets) in (2, 3) and all("Case 0042" in text for text in sheets)
    page.emulate_media(media="print")
    pictures = page.locator(".paper .axial canvas").all()
    outlined = ellipsoid(GRID).array.any((1, 2)).sum()
    assert sum(amber(seen(each)).any() for each in pictures) == outlined
    assert page.locator("button:visible, [type=range]:visible").count() == 0


def test_it_reads_without_javascript(visit, html):
    page = visit(html, java_script_enabled=False)
    assert amber(seen(page.locator(".beside img"))).any() and "ml" in page.inner_text(".tiles")


def test_voxel_order_changes_no_picture(scan):
    other = read_scan(reordered(scan, (2, 0, 1), (True, False, True))).volume
    pages = [segmentation_report(each, FAILED) for each in (scan, other)]
    first, second = (page.partition('class="mosaic"')[2].partition(">")[0] for page in pages)
    assert first == second and "data:image" in first


def test_a_huge_noisy_scan_stays_under_3_mb():
    grid = axial_grid((120, 1024, 1024), (0.8, 0.2, 0.2))
    noise = np.random.default_rng(0).random((1024, 1024), np.float32)
    small = ellipsoid(axial_grid((60, 60, 60), 1.5), (35, 30, 38))
    box = grid.window((0, 300, 300), (120, 724, 724))
    mask = Volume(small.resampled(box).array > 0.5, box).resampled(grid, nearest=True)
    surface = Surface.from_level(small.resampled(axial_grid((120, 120, 120), 0.7)))
    scan = Volume(np.broadcast_to(noise, grid.shape), grid)
    for html in (report(scan, mask, surface=surface), segmentation_report(scan, FAILED)):
        assert len(html.encode()) < 2_500_000


def test_a_batch_index_gives_each_doubtful_case_its_reasons(visit):
    row = {"case": "P1", "folder": "P1", "volume_ml": 40.0, "verdict": "review", "scan": "P1.nii"}
    rows = [row | {"reasons": "PTV is cut off."}, row | {"verdict": "pass", "edited": "yes"}]
    page = visit(batch_report(rows, ["data:,"] * 2))
    assert "PTV is cut off." in page.inner_text("#review") and "edited" in page.inner_text("#pass")


def test_it_imports_nothing_slow():
    code = "import sys, glandfit.report.segmentation; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"scipy", b"matplotlib", b"trimesh"} & set(loaded.split())
