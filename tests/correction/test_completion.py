"""Completing a gland from clicks, on ellipsoids."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import axial_grid, ellipsoid
from scipy.spatial import KDTree

from glandfit.correction import complete
from glandfit.errors import InputError
from glandfit.geometry.smoothing import smooth_surface
from glandfit.measures.overlap import dice

GRID = axial_grid((50, 50, 50), (1.5, 1.5, 1.5), (0, 0, 0))
MR = smooth_surface(ellipsoid(GRID, (24, 17, 20)))
RAYS = np.array([*np.eye(3), *-np.eye(3), (0.6, 0.6, 0.529), (-0.6, 0.6, -0.529)])


@pytest.mark.parametrize(("radii", "least"), [((24, 17, 20), 0.97), ((27, 15, 22), 0.93)])
def test_eight_clicks_give_the_whole_gland(radii, least):
    found = complete(MR, RAYS * radii + (3, -2, 4))
    assert found.is_closed
    assert dice(found.rasterised(GRID).array, ellipsoid(GRID, radii, (3, -2, 4)).array) > least


@given(st.lists(st.floats(0.85, 1.15), min_size=8, max_size=8), st.floats(-300, 300))
def test_the_surface_passes_through_the_clicks_wherever_they_are(stretches, shift):
    clicks = RAYS * (24, 17, 20) * np.array(stretches)[:, None] + shift
    assert KDTree(complete(MR, clicks).vertices).query(clicks)[0].max() < 1.2


def test_three_clicks_are_too_few():
    with pytest.raises(InputError, match="four points"):
        complete(MR, RAYS[:3])
