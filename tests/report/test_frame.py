"""The parts that any report can use, on a page of this file's own."""

import numpy as np
import pytest
from browser import chromium, seen, visit  # noqa: F401
from jinja2 import ChoiceLoader, DictLoader
from phantoms import axial_grid, ellipsoid
from skimage.measure import points_in_poly

from glandfit.geometry import Surface, Volume
from glandfit.report import page as frame
from glandfit.report.scene import Mesh, Points, scene
from glandfit.report.viewer import Holes, Marks, Outline, viewer

# ruff: noqa: F811

RED, BLUE = "#ff0000", "#0000ff"


@pytest.fixture
def page_of(monkeypatch):
    environment = frame._environment()
    source = '{% extends "base.html" %}{% block content %}{{ parts|join }}{% endblock %}'
    loader = ChoiceLoader([DictLoader({"test.html": source}), environment.loader])
    monkeypatch.setattr(environment, "loader", loader)
    return lambda *parts: frame.render("test.html", title="Test", parts=parts)


def ball(radius, offset=(0, 0, 0)):
    grid = axial_grid((40, 40, 40), 1.0, centre=offset)
    return Surface.from_level(ellipsoid(grid, (radius,) * 3))


def coloured(canvas, channel):
    picture = seen(canvas)
    return picture[..., channel] - picture[..., 2 - channel] > 70


def test_the_view_is_not_mirrored_and_near_things_hide_far_ones(visit, page_of):
    # The point is toward the patient's left and head, and behind the ball.
    point = Points("Point", np.array([[7.0, 20, 7]]), BLUE, width_px=20)
    page = visit(page_of(scene([Mesh("Ball", ball(15), RED), point])))
    canvas = page.locator("canvas")
    page.get_by_role("button", name="Front").click()
    assert not coloured(canvas, 0).any()
    centre = np.argwhere(coloured(canvas, 2)).mean(0)
    page.get_by_label("Ball").uncheck()
    down, right = np.argwhere(coloured(canvas, 0)).mean(0) - centre
    assert right == pytest.approx(-down, abs=2) and right > 30


def test_a_slider_steps_through_shapes_and_leaves_other_views_alone(visit, page_of):
    meshes = [Mesh("Ball", ball(radius), RED, step=step) for step, radius in enumerate((8, 16))]
    view = scene(meshes, steps=["small", "large"])
    page = visit(page_of(view, view), height=1400)
    page.get_by_role("slider").first.fill("1")
    assert page.locator("output").all_inner_texts() == ["large", "small"]
    large, small = (coloured(each, 2).sum() for each in page.locator("canvas").all())
    assert large / small == pytest.approx(4, rel=0.1)


def touched(page, *moments):
    """Each moment has the x of every finger."""
    touch = page.context.new_cdp_session(page)
    for kind, xs in zip(
        ("touchStart", "touchMove", "touchMove", "touchEnd"), (*moments, []), strict=True
    ):
        points = [{"x": x, "y": 300, "id": finger} for finger, x in enumerate(xs)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_a_finger_turns_the_view_and_a_pinch_only_zooms_it(visit, page_of):
    items = [Mesh("Red", ball(10, (-12, 0, 0)), RED), Mesh("Blue", ball(10, (12, 0, 0)), BLUE)]
    page = visit(page_of(scene(items)), has_touch=True)
    page.get_by_role("button", name="Front").tap()
    canvas = page.locator("canvas")
    before = coloured(canvas, 2).sum()
    touched(page, [200, 600], [250, 550], [300, 500])
    for channel in (0, 2):
        assert coloured(canvas, channel).sum() / before == pytest.approx(0.25, rel=0.1)
    touched(page, [400], [310], [220])
    assert coloured(canvas, 2).sum() < 0.02 * coloured(canvas, 0).sum()


def test_a_mesh_can_be_coloured_by_vertex(visit, page_of):
    surface = ball(15)
    colours = np.where(surface.vertices[:, :1] > 0, (255, 0, 0), (0, 0, 255))
    page = visit(page_of(scene([Mesh("Ball", surface, colours=colours)])))
    page.get_by_role("button", name="Front").click()
    red, blue = (np.argwhere(coloured(page.locator("canvas"), each)).mean(0) for each in (2, 0))
    assert red[1] - blue[1] > 100


def loops(page, layer, plane, index):
    """A layer's outline in a slice, in millimetres across and down the picture."""
    script = """([layer, plane, index]) => {
      const { layers, frame } = document.querySelector(".viewer").viewer;
      const level = index * frame.spacing[PLANES[plane].through];
      return layers[layer].loops(PLANES[plane], level).map((loop) => [...loop]);
    }"""
    return [np.array(each) for each in page.evaluate(script, [layer, plane, index])]


def test_an_outline_encloses_exactly_the_centres_of_its_voxels(visit, page_of):
    grid = axial_grid((12, 30, 26), (3.0, 0.7, 0.9), tilt=(12, 5, 0))
    speckled = np.random.default_rng(0).random(grid.shape) < 0.12
    mask = Volume(ellipsoid(grid, (10, 9, 14)).array ^ speckled, grid)
    page = visit(page_of(viewer(mask.with_array(mask.array * 1.0), [Outline("Mask", mask)])))
    for plane, (through, down, across) in enumerate([(0, 1, 2), (2, 0, 1), (1, 0, 2)]):
        for index in (0, 5, 11):
            region = mask.array.transpose(through, down, across)[index]
            scale = grid.spacing[[across, down]] * (1, -1 if down == 0 else 1)
            centres = np.indices(region.shape).reshape(2, -1).T[:, ::-1] * scale
            inside = sum(points_in_poly(centres, each) for each in loops(page, 0, plane, index))
            assert np.array_equal(inside % 2, region.ravel())


def test_a_mask_or_a_mesh_from_another_grid_falls_on_the_right_slices(visit, page_of):
    scan = ellipsoid()
    mask = ellipsoid(axial_grid((40, 40, 40), 1.0, tilt=(20, 0, 0)), (9, 9, 6), (0, 0, 6))
    layers = [Outline("Mask", mask), Outline("Mesh", Surface.from_level(mask))]
    page = visit(page_of(viewer(scan.with_array(scan.array * 1.0), layers)))
    for layer in (0, 1):
        drawn = [index for index in range(20) if loops(page, layer, 0, index)]
        assert [scan.grid.to_points((k, 0, 0))[2] for k in drawn] == [31.5, 34.5, 37.5, 40.5]
        assert np.ptp(loops(page, layer, 0, 11)[0], axis=0) == pytest.approx([17.4] * 2, abs=1.2)


def test_a_mark_shows_near_its_slice_and_a_hole_on_all(visit, page_of):
    layers = [
        Marks("Target", np.zeros((1, 3)), RED, radii_mm=[5]),
        Holes("Holes", [(9, 0, 99)], (), BLUE, rings=True),
    ]
    page = visit(page_of(viewer(None, layers, around=np.zeros((1, 3)))))
    axial, widths = page.locator(".pane.axial .picture"), []
    for _ in range(3):
        assert coloured(axial, 0).any()
        widths.append(np.ptp(columns) if (columns := np.nonzero(coloured(axial, 2))[1]).size else 0)
        for _ in range(2):
            axial.press("ArrowUp")
    assert np.divide(widths, widths[0]) == pytest.approx([1, 0.8, 0], abs=0.05)


def test_the_policy_allows_no_network_and_no_other_script(chromium, page_of):
    page = chromium.new_page(offline=True)
    page.set_content(page_of())
    policy = page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none'; img-src data:;")
    page.evaluate("document.body.append(element('script', {}, 'window.ran = true'))")
    assert page.evaluate("window.ran") is None
    page.close()
