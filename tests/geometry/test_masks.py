import numpy as np
import pytest
from phantoms import VOXEL_ORDERS, ellipsoid, reordered

from glandfit.geometry.masks import cleaned
from glandfit.io.read import read_mask
from glandfit.measures.overlap import dice


def test_a_clean_mask_is_left_alone():
    mask, notes = cleaned(ellipsoid())
    assert notes == []
    assert np.array_equal(mask, ellipsoid())


@pytest.mark.parametrize("order", VOXEL_ORDERS[::7])
def test_islands_holes_and_skipped_slices_are_mended_and_reported(order):
    flawed = ellipsoid()
    flawed.array[:, 38:42, 34:38] = False
    flawed.array[8] = False
    flawed.array[10, 2:5, 2:5] = True
    mask, notes = cleaned(read_mask(reordered(flawed, *order)))
    assert dice(mask.axial(), ellipsoid()) > 0.995
    assert [note.split()[0] for note in notes] == ["Interpolated", "Removed", "Filled"]


def test_a_speck_beyond_the_end_does_not_lengthen_the_gland():
    flawed = ellipsoid()
    flawed.array[18, 39:41, 35:37] = True
    mask, notes = cleaned(flawed)
    assert np.array_equal(mask, ellipsoid())
    assert notes == ["Removed 1 island (0.01 ml)."]
