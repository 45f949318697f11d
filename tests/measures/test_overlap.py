import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from phantoms import VOXEL_ORDERS, axial_grid, ellipsoid, reordered

from glandfit.geometry import Volume
from glandfit.io.read import read_mask
from glandfit.measures.overlap import score

FINE = axial_grid((90, 90, 90), (0.5, 0.5, 0.5))
offsets = st.tuples(*[st.floats(-6, 6)] * 3)


def test_concentric_balls():
    found = score(ellipsoid(FINE, 16), ellipsoid(FINE, 20)).whole
    assert found.dice == pytest.approx(2 * 16**3 / (16**3 + 20**3), abs=0.002)
    assert found.volume_difference_percent == pytest.approx(100 * (0.8**3 - 1), abs=0.3)
    assert (found.hd95_mm, found.mean_distance_mm) == pytest.approx((4, 4), abs=0.25)
    assert found.surface_dice == 0


def test_shifted_balls():
    # Between equal balls a distance d apart, surface distances are uniform from 0 to d.
    found = score(ellipsoid(FINE, 15, (5, 0, 0)), ellipsoid(FINE, 15)).whole
    assert found.dice == pytest.approx(1 - 3 * 5 / (4 * 15) + 5**3 / (16 * 15**3), abs=0.002)
    assert (found.hd95_mm, found.mean_distance_mm) == pytest.approx((4.75, 2.5), abs=0.2)
    assert found.surface_dice == pytest.approx(2 / 5, abs=0.05)


@given(offsets)
def test_agrees_with_itk(offset):
    masks = ellipsoid(radii=(20, 19, 15), offset=offset), ellipsoid()
    images = [mask.to_itk() for mask in masks]
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(*images)
    edges = [sitk.BinaryContour(image, fullyConnected=False) for image in images]
    maps = [
        sitk.SignedMaurerDistanceMap(e, squaredDistance=False, useImageSpacing=True) for e in edges
    ]
    directed = [
        np.abs(sitk.GetArrayFromImage(far))[sitk.GetArrayFromImage(edge) > 0]
        for far, edge in zip(maps, edges[::-1], strict=True)
    ]
    found = score(*masks).whole
    assert found.dice == pytest.approx(overlap.GetDiceCoefficient())
    assert found.hd95_mm == pytest.approx(max(np.percentile(d, 95) for d in directed), abs=1e-4)
    assert found.mean_distance_mm == pytest.approx(np.concatenate(directed).mean(), abs=1e-4)


@given(offsets, st.sampled_from(VOXEL_ORDERS))
def test_voxel_order_does_not_matter(offset, order):
    masks = ellipsoid(offset=offset), ellipsoid()
    others = [read_mask(reordered(mask, *order)) for mask in masks]
    assert score(*others).row() == pytest.approx(score(*masks).row())


def test_a_fault_at_the_inferior_end_counts_against_the_apex_alone():
    reference = Volume(np.zeros((20, 80, 72), bool), axial_grid())
    reference.array[6:15, 20:60, 20:50] = True
    prediction = reference.with_array(reference.array.copy())
    prediction.array[3:6, 20:60, 20:50] = True
    found = score(prediction, reference)
    assert (found.apex.dice, found.middle.dice, found.base.dice) == pytest.approx((2 / 3, 1, 1))
    assert found.apex.hd95_mm == pytest.approx(9)


def test_an_empty_prediction_scores_zero():
    found = score(ellipsoid(offset=(500, 0, 0)), ellipsoid()).whole
    assert (found.dice, found.hd95_mm, found.volume_difference_percent) == (0, math.inf, -100)
