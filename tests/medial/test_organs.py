from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from medial_phantoms import bent_tube, gland, random_figure
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

import glandfit
from glandfit.geometry import Grid, Structure, Volume
from glandfit.medial import Lattice, ShapeModel, fit, generic, legality_of, surface_of
from glandfit.medial.contact import overlapping, separated
from glandfit.medial.joint import joint_model
from glandfit.medial.orientation import _basis, harmonics
from glandfit.medial.solid import Solid
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget
from glandfit.medial.tubes import Tube
from glandfit.statistics.procrustes import Similarity

GRID = Grid.around((0, 12, 0), (66, 44, 30), 1.5)
RECTUM = Volume(bent_tube(GRID.points()), GRID)


def shifted(figure, *step):
    return figure.moved(Similarity(1.0, np.eye(3), np.array(step)))


def test_a_figures_moments_are_those_of_its_ellipsoid():
    solid = Solid.of(shifted(generic(), 5, 6, 7))
    assert solid.centre == pytest.approx([5, 6, 7], abs=0.01)
    assert np.sqrt(5) * solid.spread == pytest.approx(np.diag([24, 15, 21]), abs=0.2)
    assert solid.weights.sum() == pytest.approx(4 / 3 * np.pi * 24 * 15 * 21, rel=0.02)


def test_the_harmonics_are_scipys_and_the_finer_ones_ignore_a_stretch():
    x, y, z = direction = np.array([2, -3, 6]) / 7
    values = [
        (order, sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x)) * (-1) ** order)
        for degree in range(2, 7)
        for order in range(-degree, degree + 1)
    ]
    expected = [np.sqrt(1 + (m != 0)) * (each.imag if m < 0 else each.real) for m, each in values]
    assert _basis(direction[None])[0] == pytest.approx(expected)
    solid = MaskTarget.of(gland(bump=0.3)).inside
    sheared = Solid(solid.points @ [[1.3, 0.2, 0], [0, 0.8, 0.3], [0, 0, 1]], solid.weights)
    before, after = (np.linalg.norm(harmonics(each)[5:]) for each in (solid, sheared))
    assert after == pytest.approx(before) and before > 0.01


def test_a_tubes_curve_runs_through_its_middle():
    tube = Tube.of(MaskTarget.of(RECTUM).inside, np.eye(3)[[2, 0, 1]])
    x, y, z = tube.centres[5:-5].T
    assert np.abs(x).max() < 1 and np.abs(y - 25 * (1 - (z / 45) ** 2)).max() < 2.5
    assert (np.diff(z) > 0).all() and tube.slenderness > 3


def test_a_finer_lattice_fits_a_bent_tube_better():
    fits = [glandfit.fit_shape(RECTUM, lattice=each) for each in ("3x2", "3x5", "8x3")]
    assert [each.dice for each in fits] == sorted(each.dice for each in fits)
    assert fits[-1].dice > 0.96 and all(each.fit.legality.legal for each in fits)
    assert fits[-1].volume_ml == pytest.approx(RECTUM.volume_ml, rel=0.03)


def test_the_lattice_suits_the_organ():
    ball, long, tube = (
        generic_model([MaskTarget.of(each)])
        for each in (gland(), gland(radii=(15, 12, 25)), RECTUM)
    )
    assert (ball.mean.lattice, ball.is_tube) == (Lattice(4, 4), False)
    assert long.mean.lattice.rows > 4
    assert tube.is_tube and tube.mean.lattice.rows >= 8


def test_a_tube_in_another_frame_is_the_same_figure_moved():
    turn = Rotation.from_rotvec([0.3, -0.2, 0.25]).as_matrix()
    turned = Volume(RECTUM.array, Grid(GRID.shape, turn @ GRID.origin, turn @ GRID.steps))
    model = generic_model([MaskTarget.of(RECTUM)], Lattice(6, 2))
    before, after = (fit(each, model).figure.ends for each in (RECTUM, turned))
    assert np.abs(after - before @ turn.T).max() < 0.05


def test_another_organ_is_not_forced_into_the_prostate_model():
    nameless, named = RECTUM, Structure("Bladder", gland())
    for result in map(glandfit.fit_shape, (nameless, named)):
        assert result.dice > 0.96 and result.verdict == "pass" and not len(result.fit.scores)
        assert "without one" in result.notes[-1] and result.provenance["model_sha256"] is None
    assert glandfit.fit_shape(Structure("Prostate", RECTUM)).verdict == "review"


@settings(max_examples=4)
@given(st.integers(0, 10**6), st.floats(10, 38))
def test_separated_figures_are_legal_and_share_no_voxel(seed, distance):
    way = Rotation.random(None, seed).apply([distance, 0, 0])
    figures = {"a": generic(Lattice(3, 3)), "b": shifted(generic(Lattice(3, 3)), *way)}
    apart = separated(figures)
    grid = Grid.around(way / 2, 60, 1.5)
    masks = [surface_of(each).rasterised(grid).array for each in apart.values()]
    assert not overlapping(apart) and all(legality_of(each).legal for each in apart.values())
    assert not any((a & b).any() for a, b in combinations(masks, 2))


def test_organs_that_press_on_each_other_dent_and_stay_where_they_are():
    figures = {
        "a": generic(),
        "b": shifted(generic(), 0, 27, 0),
        "far": shifted(generic(), 0, 0, 60),
    }
    apart = separated(figures)
    assert overlapping(figures) and apart["far"] is figures["far"]
    moves = np.linalg.norm(apart["a"].ends - figures["a"].ends, axis=1)
    assert moves[figures["a"].ends[:, 1] < -5].max() < 0.8 < moves.max() < 3


def test_a_joint_model_finds_a_planted_relative_move_under_random_poses():
    gaps, cases = np.linspace(-4, 4, 8), []
    for seed, gap in enumerate(gaps):
        pose = Similarity(1 + seed / 20, Rotation.random(None, seed).as_matrix(), np.full(3, seed))
        figures = random_figure(seed, 0.05), shifted(random_figure(seed + 9, 0.05), 0, 40 + gap, 0)
        cases.append({name: each.moved(pose) for name, each in zip("ab", figures, strict=True)})
    model = joint_model(dict.fromkeys("ab", ShapeModel.without_modes(generic())), cases)
    first = [model.scores(case)[0] for case in cases]
    assert model.shares[0] > 0.95 and abs(np.corrcoef(first, gaps)[0, 1]) > 0.99
    assert model.scores(model.raw_figures(np.array([1.5])))[0] == pytest.approx(1.5, abs=0.05)


def test_real_rectums(data):
    phantom = data / "formats" / "eclipse-phantom" / "rtstruct.dcm"
    assert glandfit.fit_shape(phantom, structure="rectum", lattice="8x3").dice > 0.93
    assert glandfit.fit_shape(data / "pelvis-weekly" / "p005w0.nii.gz", structure="4").dice > 0.93
