"""The expected Dice, on made-up results whose law is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import axial_grid, ellipsoid
from scipy.stats import norm

from glandfit.network.calibration import GOOD_DICE, RISK, Calibration
from glandfit.network.trials import DEGRADED, degraded_copies

SPREAD = 0.25


def results(count, seed):
    """The error is log-normal around 1.5 times the first feature's share. The second is noise."""
    random = np.random.default_rng(seed)
    features = random.normal(-2.8, 0.35, (count, 2))
    return features, 1 - 1.5 * np.exp(features[:, 0] + random.normal(0, SPREAD, count))


LEARNT = Calibration.learn(*results(900, 0), np.arange(900) // 6)


def test_it_recovers_the_law_and_its_range_holds_nine_in_ten():
    assert LEARNT.weights[1:] == pytest.approx((1, 0), abs=0.07)
    features, dices = results(2000, 1)
    value, low, high = np.array([LEARNT.expected(each) for each in features]).T
    assert np.mean((low <= dices) & (dices <= high)) == pytest.approx(0.9, abs=0.03)
    assert np.mean(dices < value) == pytest.approx(0.5, abs=0.06)


def test_the_range_is_that_of_the_law():
    wanted = 1 - 1.5 * np.exp(-2.8 + SPREAD * norm.ppf([0.5, 0.95, 0.05]))
    assert LEARNT.expected(np.array([-2.8, -2.8])) == pytest.approx(wanted, abs=0.006)


def test_review_starts_where_a_poor_contour_is_as_likely_as_the_risk():
    error = (1 - GOOD_DICE) / np.exp(SPREAD * norm.ppf(1 - RISK))
    assert LEARNT.review_below == pytest.approx(1 - error, abs=0.006)


def test_a_shift_undoes_a_change_in_the_features():
    change, features = np.array([-0.3, 0.1]), np.array([-2.5, -2.9])
    assert LEARNT.shifted(change).expected(features + change) == LEARNT.expected(features)


@given(st.floats(-9, 3), st.floats(-9, 3))
def test_any_estimate_lies_in_its_range_between_0_and_1(first, second):
    value, low, high = LEARNT.expected(np.array([first, second]))
    assert 0 <= low <= value <= high <= 1


def test_degraded_copies_differ_and_are_the_same_on_every_run():
    gland = ellipsoid(axial_grid((12, 48, 48), (4, 1.5, 1.5)))
    scan = gland.with_array(
        np.random.default_rng(0).uniform(50, 90, gland.grid.shape) + 200 * gland.array
    )
    once, again = ([each.array for each in degraded_copies(scan, gland)] for _ in range(2))
    assert np.array_equal(once, again)
    assert np.isfinite(once).all()
    assert len({each.tobytes() for each in once} - {scan.array.tobytes()}) == DEGRADED
