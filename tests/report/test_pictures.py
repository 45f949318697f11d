import base64

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from phantoms import axial_grid, ellipsoid
from skimage.measure import find_contours

from glandfit.geometry import Surface
from glandfit.report.packing import MAX_VERTICES, thinned
from glandfit.report.pictures import Window, outlines, thumbnail


def decoded(address):
    content = np.frombuffer(base64.b64decode(address.partition(",")[2]), np.uint8)
    return cv2.imdecode(content, cv2.IMREAD_COLOR).astype(int)


@given(arrays(bool, (6, 7)))
def test_outlines_pass_through_the_points_of_marching_squares(region):
    drawn = np.zeros((20, 20), np.uint8)
    cv2.polylines(drawn, [loop + 2 for loop in outlines(region)], True, 1)
    for contour in find_contours(np.pad(region, 1).astype(float), 0.5):
        assert drawn[tuple(np.rint(2 * contour).astype(int).T)].all()
    assert not drawn[::2, ::2].any(), "an outline never passes through a pixel's centre"


@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_greys_do_not_depend_on_the_intensity_scale(scale):
    ramp = np.tile(np.linspace(-1, 3, 200, dtype=np.float32) * scale, (4, 1))
    shown = Window.of(ramp).greys(ramp, (200, 4))
    assert shown[0] == pytest.approx(np.linspace(0, 255, 200), abs=3)


def test_the_glare_of_a_coil_leaves_the_rest_visible():
    image = np.random.default_rng(0).uniform(0, 100, (100, 100))
    image[:3], image[3:6] = 1000, 400
    shown = Window.of(image).greys(image, (100, 100))
    assert np.median(shown) > 70
    assert shown[0, 0] - 10 > shown[3, 0] > shown[6:].max() + 10


@pytest.mark.parametrize("value", [0.0, 7.0, -1e9])
def test_a_blank_scan_is_black(value):
    image = np.full((5, 5), value)
    assert not Window.of(image).greys(image, (5, 5)).any()


def test_a_thumbnail_outlines_the_gland_in_true_proportion():
    mask = ellipsoid(axial_grid((20, 200, 100), (3, 0.6, 1.2)), (24, 12, 20), (-15, 10, 6))
    picture = decoded(thumbnail(mask.with_array(mask.array.astype(np.float32)), mask, size_px=240))
    outline, bright = picture[..., 2] - picture[..., 0] > 40, picture.min(-1) > 128
    for region in (outline, bright):
        assert cv2.boundingRect(region.astype(np.uint8)) == pytest.approx((48, 84, 144, 72), abs=5)


def test_a_thumbnail_of_an_empty_mask_is_the_middle_slice():
    mask = ellipsoid()
    scan = mask.with_array(mask.array.astype(np.float32))
    assert thumbnail(scan, mask.with_array(np.zeros_like(mask.array))) == thumbnail(scan)


def test_thinning_keeps_the_shape():
    surface = Surface.from_level(ellipsoid(axial_grid((90, 80, 110), 0.5)))
    light, values = thinned(surface, 2 * surface.vertices)
    assert values == pytest.approx(2 * light.vertices)
    assert MAX_VERTICES / 2 < len(light.vertices) <= MAX_VERTICES < len(surface.vertices)
    assert light.volume_ml == pytest.approx(surface.volume_ml, rel=0.01)
