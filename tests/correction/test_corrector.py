"""The promises of a correction, on ellipsoids whose true surfaces are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import axial_grid, ellipsoid
from scipy import ndimage

from glandfit.correction import BoundaryPoint, Corrector, DrawnSlice, End, Stroke, correct, fill
from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.measures.overlap import dice

GRID = axial_grid((25, 90, 90), (3.0, 0.9, 0.9), tilt=(12, 0, 5))
BALL = ellipsoid(GRID, (20, 20, 20))
CORRECTOR = Corrector(BALL)
UP, BACK, LEFT = GRID.directions.T


def place(index, angle, radius):
    """A point of an axial slice, by its angle and its distance from the ball's axis."""
    return (
        GRID.centre + 3 * (index - 12) * UP + radius * (np.cos(angle) * LEFT + np.sin(angle) * BACK)
    )


def from_outline(mask, point):
    """Millimetres to the nearest side of a pixel on the outline in the point's slice."""
    index, *at = mask.grid.to_indices(point)
    region = mask.array[round(index)]
    sides = [np.argwhere(np.diff(region, axis=axis)) + np.eye(2)[axis] / 2 for axis in (0, 1)]
    return np.linalg.norm((np.concatenate(sides) - at) * mask.grid.spacing[1:], axis=1).min()


def slice_of(mask, index, axis=0):
    return DrawnSlice(axis, index, mask.array.take(index, axis))


def is_one_solid(mask):
    return ndimage.label(mask.array)[1] == 1 == ndimage.label(~mask.array)[1]


def used(mask):
    return np.flatnonzero(mask.array.any((1, 2)))[[0, -1]].tolist()


def test_edits_that_agree_with_the_contour_change_next_to_nothing():
    assert np.array_equal(CORRECTOR.apply([]).array, BALL.array)
    edits = [slice_of(BALL, 8), slice_of(BALL, 40, 2), BoundaryPoint(place(12, 1, 20))]
    assert dice(CORRECTOR.apply(edits).array, BALL.array) > 0.99


@given(st.integers(7, 17), st.floats(0, 6.3), st.floats(-8, 13))
def test_a_click_ends_on_the_boundary_and_the_far_side_stays(index, angle, move):
    point = place(index, angle, np.sqrt(400 - (3 * (index - 12)) ** 2) + move)
    mended = CORRECTOR.apply([BoundaryPoint(point)])
    assert from_outline(mended, point) < 0.7
    assert is_one_solid(mended)
    changed = GRID.to_points(np.argwhere(mended.array != BALL.array))
    assert np.linalg.norm(changed - point, axis=1).max(initial=0) < 22 + abs(move)


def test_the_slices_beside_a_click_follow_it_less_and_less():
    mended = CORRECTOR.apply([BoundaryPoint(place(12, 0, 27))])
    gained = (mended.array & ~BALL.array).sum((1, 2))
    assert gained[12] > gained[13] > gained[14] > gained[15] >= gained[16]
    assert gained[13] > 0.5 * gained[12]
    assert not (BALL.array & ~mended.array).any()


def test_a_click_beyond_the_end_outlines_that_slice():
    point = place(19, 0, 7)
    mended = CORRECTOR.apply([BoundaryPoint(point)])
    assert not BALL.array[19].any()
    assert from_outline(mended, point) < 0.7
    assert mended.sample(place(19, 0, 2)) == 1


@pytest.mark.parametrize(("axis", "indices"), [(0, (7, 16)), (1, (36, 52)), (2, (38, 55))])
def test_slices_are_kept_exactly_and_mend_more_than_themselves(axis, indices):
    truth = ellipsoid(GRID, (24, 23, 22), (1, 0, 1))
    mended = CORRECTOR.apply([slice_of(truth, index, axis) for index in indices])
    pasted = BALL.array.copy()
    for index in indices:
        assert np.array_equal(mended.array.take(index, axis), truth.array.take(index, axis))
        np.moveaxis(pasted, axis, 0)[index] = truth.array.take(index, axis)
    assert dice(mended.array, truth.array) > dice(pasted, truth.array) + 0.03
    assert is_one_solid(mended)


def test_an_empty_slice_takes_away_the_tip_beyond_it():
    assert used(BALL) == [6, 18]
    assert used(CORRECTOR.apply([DrawnSlice(0, 16, np.zeros((90, 90), bool))])) == [6, 15]


@given(st.integers(2, 10), st.integers(14, 22), st.booleans())
def test_the_gland_ends_where_it_is_told_to(apex, base, head_first):
    ends = [End("apex", place(apex, 0, 30)), End("base", place(base, 0, 0))]
    mask = BALL
    if head_first:
        grid = Grid(GRID.shape, GRID.to_points((24, 0, 0)), GRID.steps * (-1, 1, 1))
        mask = Volume(BALL.array[::-1], grid)
    mended = correct(mask, ends).axial()
    assert used(mended) == [apex, base]
    assert ndimage.label(mended.array)[1] == 1
    if apex <= 7 and base >= 17:
        assert dice(mended.array[12], BALL.array[12]) > 0.98


def test_a_later_edit_overrules_an_earlier_one():
    small, first, second = ellipsoid(GRID, (15, 15, 15)), place(12, 0, 27), place(12, 0, 23)
    for earlier, later in [
        (BoundaryPoint(first), BoundaryPoint(second)),
        (BoundaryPoint(first), slice_of(small, 12)),
        (Stroke([first, place(12, 0.3, 27)]), slice_of(small, 12)),
        (slice_of(BALL, 12), slice_of(small, 12)),
        (End("base", place(14, 0, 0)), slice_of(BALL, 17)),
        (slice_of(BALL, 17), End("base", place(14, 0, 0))),
        (DrawnSlice(0, 12, np.zeros((90, 90), bool)), BoundaryPoint(second)),
    ]:
        both, alone = CORRECTOR.apply([earlier, later]), CORRECTOR.apply([later])
        assert dice(both.array, alone.array) > 0.999


@pytest.mark.parametrize(("axis", "index"), [(0, 12), (1, 44)])
def test_a_click_on_a_redrawn_slice_moves_only_the_outline_near_it(axis, index):
    small = ellipsoid(GRID, (16, 16, 16))
    point = place(12, 0, 20)
    mended = CORRECTOR.apply([slice_of(small, index, axis), BoundaryPoint(point)])
    assert from_outline(mended, point) < 0.7
    after, drawn = (each.array.take(index, axis)[:, :40] for each in (mended, small))
    assert np.array_equal(after, drawn)


def test_a_stroke_becomes_the_boundary():
    line = np.array([place(12, angle, 20 + 5 * np.sin(angle * 2)) for angle in np.linspace(0, 1.5)])
    mended = CORRECTOR.apply([Stroke(line)])
    assert max(from_outline(mended, point) for point in line) < 1


def test_a_correction_runs_further_where_the_model_was_unsure():
    offsets = GRID.points() - GRID.centre
    slope = np.where(offsets @ BACK > 0, 0.3, 2.0)
    odds = slope * (20 - np.linalg.norm(offsets, axis=-1))
    chance = Volume((1 / (1 + np.exp(-odds))).astype(np.float32), GRID)
    gained = correct(BALL, [BoundaryPoint(place(12, -0.1, 24))], chance).array & ~BALL.array
    assert gained[:, 45:].sum() > 1.3 * gained[:, :45].sum()


def test_the_order_of_the_axes_and_earlier_calls_make_no_difference():
    edits = [BoundaryPoint(place(10, 2, 24)), End("base", place(20, 0, 0))]
    first = CORRECTOR.apply(edits)
    CORRECTOR.apply([BoundaryPoint(place(12, 0, 38))])
    assert np.array_equal(CORRECTOR.apply(edits).array, first.array)
    array = BALL.array.transpose(2, 0, 1)
    turned = Volume(array, Grid(array.shape, GRID.origin, GRID.steps[:, [2, 0, 1]]))
    assert dice(correct(turned, edits).axial().array, first.array) > 0.995


def test_a_second_part_of_a_structure_survives():
    pair = (
        ellipsoid(GRID, (7, 7, 7), (-20, 0, 0)).array | ellipsoid(GRID, (4, 4, 4), (25, 0, 0)).array
    )
    mended = correct(Volume(pair, GRID), [BoundaryPoint(GRID.centre - (30, 0, 0))])
    assert np.array_equal(mended.array[..., 45:], pair[..., 45:])
    assert mended.array.sum() > pair.sum()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (BoundaryPoint((500, 0, 0)), "outside the scan"),
        (BoundaryPoint((np.nan, 0, 0)), "outside the scan"),
        (Stroke([(500, 0, 0), (501, 0, 0)]), "outside the scan"),
        (DrawnSlice(0, 25, BALL.array[0]), "no slice 25"),
        (DrawnSlice(1, 5, BALL.array[0]), "drawn slice is"),
        (End("top", GRID.centre), "apex or the base"),
    ],
)
def test_an_edit_off_the_scan_is_refused(edit, words):
    with pytest.raises(InputError, match=words):
        CORRECTOR.apply([edit])


def test_a_thin_slanting_tube_is_filled_in_although_its_slices_do_not_overlap():
    z, y, x = np.indices(GRID.shape)
    tube = Volume((np.hypot(y - 20 - 2 * z, x - 45 - 6 * np.sin(z / 7)) < 3.5) & (z <= 21), GRID)
    assert not (tube.array[0] & tube.array[7]).any()
    filled = fill([slice_of(tube, index) for index in (14, 0, 21, 7)], GRID)
    assert used(filled) == [0, 21]
    assert dice(filled.array, tube.array) > 0.88


@pytest.mark.parametrize(
    "slices", [[(6, 0), (9, 0), (15, 0), (18, 0)], [(12, 0), (45, 1), (45, 2)]]
)
def test_a_ball_is_filled_in_from_parallel_or_crossing_slices(slices):
    filled = fill([slice_of(BALL, *each) for each in slices], GRID)
    assert all(np.array_equal(filled.array.take(*each), BALL.array.take(*each)) for each in slices)
    assert dice(filled.array, BALL.array) > 0.95


def test_filling_stops_at_the_drawn_slices_and_an_empty_one_parts_it():
    empty = np.zeros((90, 90), bool)
    assert not fill([BoundaryPoint(GRID.centre)], GRID).array.any()
    assert used(fill([slice_of(BALL, 9)], GRID)) == [9, 9]
    parted = fill([slice_of(BALL, 7), DrawnSlice(0, 12, empty), slice_of(BALL, 17)], GRID)
    assert ndimage.label(parted.array)[1] == 2
