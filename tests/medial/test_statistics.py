from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medial_phantoms import random_figure
from scipy.spatial.transform import Rotation

import glandfit
from glandfit.errors import InputError
from glandfit.medial import ShapeModel, generic, legality_of
from glandfit.medial.model import align, principal_geodesics
from glandfit.medial.spaces import SPACES, intrinsic_mean, stacked
from glandfit.statistics.procrustes import Similarity

seeds, spaces = st.integers(0, 10**6), st.sampled_from(list(SPACES))


def random_pose(seed):
    return Similarity(1.3, Rotation.random(None, seed).as_matrix(), np.array([5, 60, -9]))


@given(spaces, seeds)
def test_exp_undoes_log(name, seed):
    space, base, other = SPACES[name], random_figure(seed), random_figure(seed + 1, 3)
    assert np.allclose(space.exp(base, space.log(base, other)).segments, other.segments)


@given(spaces, seeds)
def test_distance_scales_with_size_and_ignores_pose(name, seed):
    log, pose = SPACES[name].log, random_pose(seed)
    first, second = random_figure(seed), random_figure(seed + 1, 1)
    moved = np.linalg.norm(log(first.moved(pose), second.moved(pose)))
    assert moved == pytest.approx(pose.scale * np.linalg.norm(log(first, second)))


@pytest.fixture(scope="module")
def geomstats():
    with pytest.MonkeyPatch.context() as patch:
        # geomstats 2.8 imports, but does not call, a name that NumPy 2.4 removed.
        patch.setattr(np, "trapz", np.trapezoid, raising=False)
        pytest.importorskip("geomstats")
        import geomstats.geometry.hypersphere
        import geomstats.geometry.special_orthogonal
        import geomstats.learning.frechet_mean
        import geomstats.learning.pca
    return geomstats


@pytest.mark.parametrize("name", SPACES)
def test_log_exp_mean_and_pga_agree_with_geomstats(geomstats, name):
    """On the curved factors of one corner atom. The others are flat, and have closed forms."""
    figures, space = [random_figure(seed, 2) for seed in range(12)], SPACES[name]
    mean = intrinsic_mean(figures, space)
    tangents, radius = space.log(mean, stacked(figures)), mean.radii[0]
    if name == "symmetric":
        manifold = geomstats.geometry.hypersphere.Hypersphere(2)
        points, centre = stacked(figures).directions[:, 0, 0], mean.directions[0, 0]
        ours = tangents[:, 4:7] / radius
    else:
        manifold = geomstats.geometry.special_orthogonal.SpecialOrthogonal(3)
        points, centre = stacked(figures).frames[:, 0], mean.frames[0]
        ours = centre @ np.cross(np.eye(3), tangents[:, None, 4:7] / radius)
        assert mean.angles[0] == pytest.approx(stacked(figures).angles[:, 0].mean())
    assert np.allclose(manifold.metric.log(points, centre), ours, atol=1e-8)
    assert np.allclose(manifold.metric.exp(ours, centre), points, atol=1e-8)
    estimator = geomstats.learning.frechet_mean.FrechetMean(manifold).set(epsilon=1e-14)
    assert np.allclose(estimator.fit(points).estimate_, centre, atol=1e-5)
    assert np.allclose(mean.centres, stacked(figures).centres.mean(0))
    assert np.allclose(np.log(mean.radii), np.log(stacked(figures).radii).mean(0))

    # Figures that differ in that factor alone have its principal geodesics.
    alone = np.zeros_like(tangents)
    alone[:, 4:7] = tangents[:, 4:7]
    model = principal_geodesics([space.exp(mean, each) for each in alone], name)
    if name == "lie":
        # Its PCA reads matrices as symmetric ones, so it is given rotation vectors.
        manifold = geomstats.geometry.special_orthogonal.SpecialOrthogonal(3, point_type="vector")
        points, centre = Rotation.from_matrix(centre.T @ points).as_rotvec(), np.zeros(3)
    theirs = geomstats.learning.pca.TangentPCA(manifold, n_components=2)
    theirs.fit(points, base_point=centre)
    assert np.allclose(model.shares[:2], theirs.explained_variance_ratio_, atol=1e-6)


@pytest.mark.parametrize("name", SPACES)
def test_pga_finds_a_planted_mode_under_random_poses(name):
    space, base = SPACES[name], generic()
    direction = space.log(base, generic(semi_axes=(21, 24, 16)))
    amounts = np.linspace(-2, 2, 9)
    figures = [space.exp(base, a * direction).moved(random_pose(n)) for n, a in enumerate(amounts)]
    model = principal_geodesics(align(figures), name)
    assert model.shares[0] > 0.995
    scores = [model.scores(figure)[0] for figure in figures]
    assert np.allclose(np.abs(scores), np.abs(amounts) / amounts.std(ddof=1), atol=0.06)


def test_the_shipped_model_draws_legal_shapes_and_knows_an_odd_one():
    model = glandfit.load_shape_model()
    scores = model.random_scores(100)
    assert np.abs(scores).max() <= 3
    assert sum(legality_of(model.figure(each)).legal for each in scores) >= 97
    steps = [model.typicality(model.figure(np.full(10, each))) for each in (0, 1.5, 2.5)]
    assert steps[0] > 0.99 > steps[1] > 0.01 > steps[2]
    assert model.typicality(generic(semi_axes=(60, 18, 10))) < 0.002


def test_a_model_survives_its_section_and_a_damaged_one_is_refused():
    model = principal_geodesics(align([random_figure(seed) for seed in range(6)]), "lie")
    section = replace(model, history={"match": [0.9]}).to_section()
    assert np.array_equal(
        ShapeModel.from_section(section).figure(np.ones(3)).ends, model.figure(np.ones(3)).ends
    )
    for change, words in (
        ({"format_version": 3}, "later"),
        ({"modes": np.ones((5, 7))}, "damaged"),
        ({"space": "flat"}, "damaged"),
    ):
        with pytest.raises(InputError, match=words):
            ShapeModel.from_section(section | change)
