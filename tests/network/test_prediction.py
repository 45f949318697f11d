"""The search, with a stand-in for the network that takes bright tissue for gland."""

import numpy as np
import pytest
from phantoms import axial_grid, ellipsoid
from scipy.ndimage import gaussian_filter

from glandfit.measures.overlap import dice
from glandfit.network import prediction, views
from glandfit.network.prediction import Viewer, predict
from glandfit.network.task import Task


class Bright:
    task, outputs, survey_mm = Task(), ("Prostate",), views.SURVEY_MM

    def run(self, slices):
        contrast = gaussian_filter(slices[:, 0], (0.3, 0.5, 0.5))
        return 20 * (contrast[None] + 0.4), np.zeros((len(slices), 3), np.float32)


def scan_of(*glands):
    return glands[0].with_array(sum(each.array for each in glands).astype(np.float32))


WIDE = axial_grid((40, 200, 220), (4.0, 1.6, 1.6), tilt=(10, 0, 0))


@pytest.mark.parametrize(("radius", "offset"), [(14, (-110, 70, 40)), (30, (90, -40, -30))])
def test_the_gland_is_found_anywhere_in_a_wide_scan(radius, offset):
    gland = ellipsoid(WIDE, [radius] * 3, offset)
    found = predict(scan_of(gland), Bright())
    assert dice(found.mean.gland.resampled(WIDE).array > 0.5, gland) > 0.9
    assert found.rivals == 0


def test_a_second_gland_is_a_rival():
    twins = [ellipsoid(WIDE, offset=(x, 0, 0)) for x in (-90, 90)]
    assert predict(scan_of(*twins), Bright()).rivals == 1


def test_a_blank_scan_has_no_gland():
    assert predict(ellipsoid().with_array(np.zeros(axial_grid().shape)), Bright()) is None


def test_a_survey_in_slabs_equals_one_made_at_once(monkeypatch):
    viewer = Viewer(scan_of(ellipsoid(WIDE)), Bright())
    surveys = []
    for pixels in (1, 10**9):
        monkeypatch.setattr(prediction, "SURVEY_PIXELS", pixels)
        surveys.append(viewer.view(views.survey_grid(WIDE)).probability.array)
    assert np.allclose(*surveys, atol=1e-5)
