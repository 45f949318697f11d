"""The registration, against motions that are known exactly."""

import numpy as np
import pytest
from fusion_phantoms import INNER, MARGIN, MR_MIDDLE, Probe, mr_gland
from hypothesis import given, settings
from hypothesis import strategies as st

from glandfit.fusion import Boundary, Guides, register
from glandfit.fusion.elasticity import Forces, Modes
from glandfit.geometry import Grid, Surface, Volume


@pytest.fixture(scope="module")
def mr():
    return Boundary.of_mask(mr_gland())


def test_identical_glands_give_the_identity(mr):
    found = register(mr, Boundary.of_mask(mr_gland()))
    for points in (INNER, MARGIN):
        assert np.abs(found.to_us(points) - points).max() < 0.01


@settings(max_examples=8)
@given(st.tuples(st.floats(-25, 25), st.floats(-12, 12), st.floats(-12, 12)), st.floats(-900, 900))
def test_a_rigid_move_is_recovered(mr, turn, away):
    probe, mask = Probe(0, turn, 1, (away, -away, 50)), mr_gland()
    grid = Grid(mask.grid.shape, probe.to_us(mask.grid.origin), probe.rotation @ mask.grid.steps)
    assert probe.error(register(mr, Boundary.of_mask(Volume(mask.array, grid))).to_us) < 0.15


@pytest.mark.parametrize(
    "probe", [Probe(), Probe(8, (-20, 0, 4), 0.96), Probe(-6, (18, -4, 0), 1.05)], ids=str
)
def test_a_push_of_either_sign_is_followed_inside_and_in_the_margin(mr, probe):
    us = Boundary.of_mask(probe.gland())
    elastic, rigid = register(mr, us), register(mr, us, rigid=True)
    assert probe.error(elastic.to_us) < min(0.8, 0.6 * probe.error(rigid.to_us))
    assert probe.error(elastic.to_us, MARGIN) < 1.3
    assert not elastic.match.cut_off
    moved = rigid.to_us(INNER)
    assert np.allclose(*(np.linalg.norm(each - each[0], axis=1) for each in (moved, INNER)))


def test_slices_5_mm_apart_suffice(mr):
    probe = Probe()
    assert probe.error(register(mr, Boundary.of_mask(probe.gland(probe.grid(5)))).to_us) < 1


@pytest.mark.parametrize("how", ["base", "apex", "slanted", "by the grid"])
def test_a_cut_off_gland_is_not_squeezed(mr, how):
    probe = Probe()
    whole = probe.gland()
    normal = {"apex": (0, 0, -1), "slanted": (0, 0.35, 0.94)}.get(how, (0, 0, 1))
    cut = whole.with_array(whole.array & ((whole.grid.points() - probe.middle) @ normal < 9))
    if how == "by the grid":
        cut = cut.window((0, 0, 0), (cut.bounds()[1][0], *cut.grid.shape[1:]))
    found = register(mr, Boundary.of_mask(cut))
    assert list(found.match.cut_off) == ["apex" if how == "apex" else "base"]
    assert probe.error(found.to_us) < (2 if how != "apex" else 1), (
        "The median lobe, which shows the pitch, is at the base."
    )
    moved = Surface(found.to_us(mr.points), mr.surface.faces)
    assert moved.volume_ml == pytest.approx(whole.volume_ml, rel=0.08)


def test_an_mr_gland_that_runs_off_its_scan_is_not_stretched():
    probe, mask = Probe(), mr_gland()
    cut = Boundary.of_mask(mask.window((0, 0, 0), (17, 100, 100)))
    assert probe.error(register(cut, Boundary.of_mask(probe.gland())).to_us) < 1.2


def test_two_outlines_or_a_dozen_points_suffice(mr):
    probe = Probe()
    outlines = np.concatenate(probe.outlines())
    assert probe.error(register(mr, Boundary.of_points(outlines)).to_us) < 1.2
    dozen = register(mr, Boundary.of_points(outlines[3::7]))
    errors = np.linalg.norm(dozen.to_us(INNER) - probe.to_us(INNER), axis=1)
    assert errors.mean() < 5, "So few points cannot show a pitch that is 20 degrees from the usual."
    assert (errors < dozen.error95_mm(INNER)).all()


def test_landmarks_settle_the_pitch_of_a_ball():
    probe = Probe(0, (18, 0, 0), 1)
    mr, us = (
        Boundary.of_mask(Volume(np.linalg.norm(grid.points() - grid.centre, axis=-1) < 20, grid))
        for grid in (Grid.around(MR_MIDDLE, 50, 1), probe.grid())
    )
    urethra = MR_MIDDLE + np.array([[0, -4, 15], [0, 0, 0], [0, -2, -15]])
    guided = register(mr, us, Guides(np.stack([urethra, probe.to_us(urethra)])))
    assert probe.error(guided.to_us) < 0.4 * probe.error(register(mr, us).to_us)


@pytest.mark.parametrize("crossed", [False, True])
def test_nothing_folds_and_the_inverse_undoes_it(mr, crossed):
    """Even with two landmarks that would have to pass through each other."""
    probe = Probe(8)
    ends = np.repeat(MR_MIDDLE + np.array([[-9, 0, 0], [9, 0, 0]]), 20, 0)
    landmarks = np.stack([ends, probe.to_us(ends[::-1] if crossed else ends)])
    found = register(mr, Boundary.of_mask(probe.gland()), Guides(landmarks))
    points = np.random.default_rng(0).uniform(-70, 70, (8000, 3)) + MR_MIDDLE
    assert found.stiffened == crossed
    assert found.to_us.jacobians(points).min() > 0.1
    assert np.linalg.norm(found.to_mr(found.to_us(points)) - points, axis=1).max() < 0.1
    far = MR_MIDDLE + np.array([[0, 200, 0], [300, 0, 0]])
    assert np.allclose(found.to_us(far), found.pose(far))


def test_a_force_obeys_navier_s_equation_away_from_its_place():
    nu, step = 0.3, 0.1
    force = Forces(
        np.array([[0.1, 0.2, -0.1]]), np.array([[[1.0], [2], [-1]]]), 0.02, 1 / (4 - 4 * nu)
    )
    point, axes = np.array([1.0, 0.8, 0.7]), step * np.eye(3)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    second = np.array(
        [
            [
                sum(a * b * force((point + a * i + b * j)[None])[0, :, 0] for a, b in signs)
                for j in axes
            ]
            for i in axes
        ]
    )
    laplacian, gradient_of_divergence = np.einsum("iik->k", second), np.einsum("ikk->i", second)
    balance = laplacian + gradient_of_divergence / (1 - 2 * nu)
    assert np.linalg.norm(balance) < 0.1 * np.linalg.norm(laplacian)
    assert force(force.places)[0, :, 0] == pytest.approx([1, 2, -1], rel=1e-3)


def test_combined_modes_are_the_sum_of_their_parts(mr):
    points = (mr.points[::20] - mr.middle) / mr.radius_mm
    modes = Modes.of(points, points[:2] / 2)
    weights = np.random.default_rng(0).normal(size=modes(points).shape[2])
    assert np.allclose(modes.combined(weights, points), modes(points) @ weights, atol=1e-4)
