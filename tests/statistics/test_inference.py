"""The permutation tests against closed forms and SciPy, and their false positives."""

import itertools

import numpy as np
import pytest
from scipy import stats

from glandfit.statistics.association import associate, coefficients, whole_test
from glandfit.statistics.design import Design
from glandfit.statistics.discriminant import separation
from glandfit.statistics.variance import variance_components


def design(tested, adjusted=None, patients=None, within=False):
    count = len(tested)
    adjusted = np.empty((count, 0)) if adjusted is None else adjusted.reshape(count, -1)
    patients = np.arange(count) if patients is None else patients
    return Design(np.reshape(tested, (count, -1)), adjusted, patients, within)


def grouped(groups, **options):
    return design(np.eye(groups.max() + 1)[groups, 1:], **options)


def p_of(values, model, permutations=3999, seed=0):
    values = values.reshape(len(values), 1, -1)
    return associate(values, model, permutations=permutations, seed=seed).p_values[0]


def test_groups_are_an_analysis_of_variance_that_finds_the_place():
    groups = np.arange(30) % 3
    values = np.random.default_rng(1).normal(size=(30, 40, 1))
    values[:, 7, 0] += 2 * groups
    found = associate(values, grouped(groups), permutations=199, seed=0)
    expected = stats.f_oneway(*(values[groups == group, :, 0] for group in range(3))).statistic
    assert np.allclose(found.explained / (1 - found.explained) * 27 / 2, expected)
    assert np.flatnonzero(found.significant).tolist() == [7]


@pytest.mark.parametrize("seed", range(4))
def test_an_adjusted_slope_and_its_p_are_those_of_least_squares(seed):
    random = np.random.default_rng(seed)
    others = random.normal(size=(40, 2)) * (1e4, 1e-3) + (1e6, 0)
    tested = others[:, 0] / 1e4 + random.normal(size=40)
    values = 0.25 * tested + others[:, 1] * 1e3 + random.normal(size=40)
    columns = np.column_stack([tested, np.ones(40), stats.zscore(others)])
    fitted, (left,), *_ = np.linalg.lstsq(columns, values)
    t = fitted[0] / np.sqrt(left / 36 * np.linalg.inv(columns.T @ columns)[0, 0])
    model = design(tested, others)
    assert model.freedom == 36
    assert coefficients(values[:, None], model)[0, 0] == pytest.approx(fitted[0])
    found = associate(values[:, None, None], model, permutations=3999, seed=0)
    assert found.explained[0] == pytest.approx(t**2 / (t**2 + 36))
    assert found.p_values[0] == pytest.approx(2 * stats.t.sf(abs(t), 36), abs=0.025)


def test_the_whole_test_sees_an_effect_that_the_main_modes_hide():
    random = np.random.default_rng(0)
    ages, values = random.normal(size=30), random.normal(size=(30, 12))
    values = values * np.repeat([9, 1], [3, 9]) + np.outer(ages, np.eye(12)[5] * 3)
    values = values @ stats.ortho_group.rvs(12, random_state=0)
    local = associate(values[..., None], design(ages), permutations=199, seed=0)
    assert whole_test(values, local, design(ages), seed=0)[1] < 0.05 < p_of(values, design(ages))


def test_copies_of_a_patients_scan_add_no_evidence():
    random = np.random.default_rng(0)
    values, ages = random.normal(size=(12, 5)), random.normal(size=12)
    patients = np.repeat(np.arange(12), random.integers(1, 9, 12))
    assert p_of(values[patients], design(ages[patients], patients=patients)) == p_of(
        values, design(ages)
    )


def test_two_scans_of_each_patient_are_a_paired_test():
    random, patients, after = np.random.default_rng(3), np.arange(20) // 2, np.arange(20) % 2
    values = 9 * random.normal(size=10)[patients] + 0.7 * after + random.normal(size=20)
    model, pairs = design(after, patients=patients, within=True), (values[1::2], values[::2])
    exact = stats.permutation_test(pairs, lambda a, b: np.mean(a - b), permutation_type="samples")
    assert p_of(values, model) == pytest.approx(exact.pvalue, abs=0.02)
    assert coefficients(values[:, None], model)[0, 0] == pytest.approx(np.subtract(*pairs).mean())
    assert (model.freedom, model.least_p_value) == (stats.ttest_rel(*pairs).df, 2**-9)


@pytest.mark.parametrize("labels", ["000111", "0001111", "001122", "0001122", "000001"])
def test_the_least_p_value_is_what_counting_gives(labels):
    def partition(order):
        return frozenset(frozenset(np.flatnonzero(np.array(order) == each)) for each in set(order))

    ways = len({partition(order) for order in set(itertools.permutations(labels))})
    assert grouped(np.array([*map(int, labels)])).least_p_value == pytest.approx(1 / ways)


def test_variance_components_are_the_textbooks_and_unbiased_for_unequal_numbers():
    random = np.random.default_rng(0)
    table = random.normal(size=(6, 4)) + 2 * random.normal(size=(6, 1))
    within, between = variance_components(table.ravel(), np.arange(24) // 4)
    assert within == pytest.approx(table.var(1, ddof=1).mean())
    assert 1 + 4 * between / within == pytest.approx(stats.f_oneway(*table).statistic)
    patients = np.repeat(np.arange(6), [1, 1, 2, 3, 8, 8])
    values = 2 * random.normal(size=(6, 20_000))[patients] + random.normal(size=(23, 20_000))
    assert np.mean(variance_components(values, patients), 1) == pytest.approx([1, 4], rel=0.02)


def test_groups_that_differ_are_told_apart():
    random, groups = np.random.default_rng(0), np.repeat([0, 1], [24, 8])
    features = random.normal(size=(32, 20))
    features[:, 3] += 6 * groups
    for adjusted in (None, random.normal(size=32)):
        model = grouped(groups, adjusted=adjusted)
        found = separation(features, groups, model, permutations=199, seed=0)
        assert found.balanced_accuracy > 0.9 and found.p_value == 1 / 200
        assert found.shuffled.mean() == pytest.approx(0.5, abs=0.04)


def test_small_groups_reach_the_p_value_that_counting_gives():
    groups = np.repeat([0, 1], 4)
    features = np.random.default_rng(0).normal(size=(8, 20)) + 9 * groups[:, None]
    found = separation(features, groups, grouped(groups), permutations=999, seed=0)
    assert found.balanced_accuracy == 1
    assert found.p_value == pytest.approx(2 / 70, abs=0.015)


def test_a_change_within_patients_is_found_under_large_differences_between_them():
    random, patients, after = np.random.default_rng(0), np.arange(24) // 2, np.arange(24) % 2
    features = 20 * random.normal(size=(12, 9))[patients] + random.normal(size=(24, 9))
    features[:, 0] += 5 * after
    model = grouped(after, patients=patients, within=True)
    assert separation(features, after, model, permutations=199, seed=0).p_value < 0.02


@pytest.mark.parametrize("trap", ["confounder", "repeats"])
def test_false_positives_stay_near_one_in_twenty(trap):
    """Ignoring the trap gives many, which shows that the simulation sets it."""
    found = []
    for seed in range(100):
        random = np.random.default_rng([seed, 1])
        patients = np.repeat(np.arange(16), 1 if trap == "confounder" else 4)
        groups = patients % 2
        size = (groups + 0.6 * random.normal(size=len(groups))) * (trap == "confounder")
        values = random.normal(size=(16, 6))[patients] + 2 * size[:, None]
        model = grouped(groups, adjusted=size, patients=patients)
        classifier = separation(values, groups, model, permutations=19, seed=seed).p_value
        local = associate(values[..., None], model, permutations=19, seed=seed)
        whole = whole_test(values, local, model, seed=seed)[1]
        found.append([classifier, whole, p_of(values, grouped(groups), 19, seed)])
    classified, regressed, naive = (np.array(found) <= 0.05).mean(0)
    assert max(classified, regressed) <= 0.1 and naive > 0.4
