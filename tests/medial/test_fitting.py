import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from medial_phantoms import GRID, gland, lumpy, random_figure, random_gland
from phantoms import axial_grid
from scipy.spatial.transform import Rotation

import glandfit
from glandfit.errors import InputError
from glandfit.geometry import Grid, Surface, Volume
from glandfit.measures.overlap import dice
from glandfit.medial import Lattice, Regularisation, Settings, fit, generic, surface_of
from glandfit.medial.bootstrap import bootstrap
from glandfit.medial.boundary import Atoms, basis_of
from glandfit.medial.comparison import is_creased
from glandfit.medial.legality import Barrier
from glandfit.medial.objective import Objective
from glandfit.medial.pointmodel import MESH, wrapped_points
from glandfit.medial.settings import SMOOTH
from glandfit.medial.stages import AtomStage
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import as_target
from glandfit.statistics.procrustes import Similarity


@pytest.fixture(scope="module")
def model():
    return glandfit.load_shape_model()


@pytest.fixture(scope="module")
def fitted(model):
    return fit(gland(), model)


def overlap(found, mask):
    return dice(found.surface.rasterised(mask.grid), mask)


def test_derivatives_agree_with_finite_differences():
    start, random = random_figure(0), np.random.default_rng(0)
    target = as_target(gland(Grid.around(GRID.centre, 36, 2.0)))
    stage = AtomStage(start, SMOOTH, generic().ends)
    barrier = Barrier.around(generic(), (0.8, 1.2), 5)
    objective = Objective(target, stage, basis_of(start.lattice), 20, barrier)
    at, direction = random.normal(0, 0.02, (2, stage.count))
    edges = objective.edges(objective.at(at))
    here, ahead = (objective.residuals(objective.at(p), edges) for p in (at, at + 1e-6 * direction))
    assert len(barrier.residuals(objective.at(at).handles).value) > 20
    assert np.allclose((ahead.value - here.value) / 1e-6, here.slope @ direction, atol=2e-6)


def test_the_image_match_is_one_on_a_perfect_edge_and_falls_as_a_gaussian():
    grid, basis = Grid.around((0, 0, 0), 70, 0.8), basis_of(Lattice())
    target = as_target(Volume(np.linalg.norm(grid.points(), axis=-1) < 20, grid))
    normals = basis.nodes(generic(semi_axes=(1.01, 1.01, 1)))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    for off in (0, 1.5, -3):
        edges = target.edges((20 + off) * normals, normals, basis.normals(normals)[1], 3.0)
        assert edges.match == pytest.approx(np.exp(-(off**2) / 18), abs=0.04)
        assert edges.heights.mean() == pytest.approx(20, abs=0.15)


def test_each_regulariser_answers_to_its_own_fault():
    lattice = Lattice()
    centres = np.column_stack([5.0 * lattice.places, np.zeros(16)])
    outward = np.column_stack([lattice.centred_places, np.zeros(16)])

    def terms(centres, outward=outward):
        spokes = np.stack([outward + side for side in ((0, 0, 1), (0, 0, -1))])
        spokes /= np.linalg.norm(spokes, axis=-1, keepdims=True)
        figure = type(generic())(lattice, centres, np.ones(16), spokes, np.ones(12))
        found = Regularisation(1, 1, 1, 1).residuals(lattice, Atoms.fixed(figure), 34)
        return np.array([(each.value**2).sum() for each in found])

    even = terms(centres)
    assert even == pytest.approx([0, 84 / 16 * (34 / 17 / 5) ** 2, 0, 0], abs=1e-12)
    assert terms(centres / 2) == pytest.approx(4 * even, abs=1e-12)
    assert (terms(centres * (2, 1, 1))[[0, 2]] > 1e-9).tolist() == [True, False]
    assert terms(centres + np.outer(np.arange(16) == 5, (0, 0, 3)))[2] > 0.1
    swirled = terms(centres, outward[:, [1, 0, 2]] * (-1, 1, 1))
    assert swirled[:3] == pytest.approx(even[:3]) and swirled[3] > 1


def test_a_mask_is_fitted_closely_and_legally(fitted):
    assert overlap(fitted, gland()) > 0.98
    assert np.abs(lumpy(fitted.surface.vertices) - 1).max() < 0.06
    assert fitted.legality.legal and fitted.surface.is_closed and fitted.match > 0.97


def test_a_probability_map_a_mesh_and_another_grid_give_the_same_figure(model, fitted):
    field = Volume((1 / (1 + np.exp(20 * (lumpy(GRID.points()) - 1)))).astype(np.float32), GRID)
    tilted = gland(axial_grid((24, 70, 70), (3, 1, 1), GRID.centre, (15, 5, 0)))
    for target in (field, Surface.from_level(field), tilted):
        assert (
            np.linalg.norm(fit(target, model).figure.ends - fitted.figure.ends, axis=1).mean() < 0.8
        )


def test_voxel_order_changes_nothing(model, fitted):
    mask = gland()
    grid = Grid(GRID.shape[::-1], GRID.to_points((0, 0, 51)), GRID.steps[:, ::-1] * (-1, 1, 1))
    again = fit(Volume(mask.array.transpose()[::-1], grid), model)
    assert np.allclose(again.figure.segments, fitted.figure.segments, atol=1e-3)


@pytest.fixture(scope="module")
def prostate(model):
    """The boundary of a shape with a real gland's features, which tell how it is turned."""
    return surface_of(model.figure(np.array([0.8, -0.6, 0.5])))


def apart(first, second):
    return np.linalg.norm(first - second, axis=1).mean()


@settings(max_examples=5)
@given(st.integers(0, 10**6), st.floats(0, 25))
def test_the_same_voxels_in_another_frame_give_the_same_figure_moved(model, fitted, seed, degrees):
    way = Rotation.random(None, seed).apply([np.radians(degrees), 0, 0])
    pose = Similarity(1.0, Rotation.from_rotvec(way).as_matrix(), np.array([30, -8, 100]))
    grid = Grid(GRID.shape, pose(GRID.origin), pose.rotation @ GRID.steps)
    again = fit(Volume(gland().array, grid), model)
    assert apart(again.figure.ends, pose(fitted.figure.ends)) < 0.02
    assert np.allclose(again.scores[:10], fitted.scores[:10], atol=0.01)


@pytest.mark.parametrize("axis", "xyz")
def test_a_gland_that_is_turned_in_its_grid_is_followed(model, prostate, axis):
    turn = Rotation.from_euler(axis, 25, degrees=True)
    before = fit(prostate, model).figure
    after = fit(Surface(turn.apply(prostate.vertices), prostate.faces), model).figure
    assert apart(after.ends, turn.apply(before.ends)) < 0.3


def test_a_stretch_shear_and_bend_move_each_spoke_end_where_they_should(model, prostate):
    def warp(points):
        x, y, z = points.T
        return np.column_stack([1.15 * x, 0.9 * y + 0.08 * z + x**2 / 600, 0.92 * z + 0.08 * y])

    before = fit(prostate, model).figure.ends
    after = fit(Surface(warp(prostate.vertices), prostate.faces), model).figure.ends
    assert apart(after, warp(before)) < 0.6 * apart(before, warp(before))
    nearest = np.linalg.norm(after[:, None] - warp(before), axis=-1).argmin(1)
    assert np.array_equal(nearest, np.arange(len(after)))


def test_a_gland_cut_off_by_the_grid_is_completed_and_not_flattened(model):
    cut = gland(GRID.window((11, 0, 0), GRID.shape))
    found = fit(cut, model)
    assert cut.volume_ml < 0.85 * gland().volume_ml
    assert overlap(found, cut) > 0.97
    assert overlap(found, gland()) > 0.95


def test_two_outlines_are_enough_and_a_prior_is_kept_where_points_agree(model, fitted):
    vertices = fitted.surface.vertices
    outlines = vertices[(np.abs(vertices - GRID.centre)[:, [0, 2]] < 0.5).any(1)]
    assert overlap(fit(outlines, model), gland()) > 0.92
    dozen = vertices[::230]
    held = fit(dozen + np.array([2, 0, 1]), model, prior=fitted.figure)
    assert np.abs(held.figure.ends - (2, 0, 1) - fitted.figure.ends).max() < 0.5
    assert held.legality.legal


def test_pose_and_modes_alone_stay_in_the_model(model):
    scores = np.array([1.0, -1.0, 0.5])
    mask = glandfit.medial.surface_of(model.figure(scores)).rasterised(
        Grid.around((0, 0, 0), 70, 1)
    )
    found = fit(mask, model, settings=Settings(modes=3, elongation=0, smooth=None, detailed=None))
    assert np.allclose(found.scores[:3], scores, atol=0.25)


@pytest.mark.parametrize("seed", range(4))
def test_even_a_ragged_blob_gets_a_legal_figure(model, seed):
    coarse = Grid.around(GRID.centre, 8, 10.0)
    noise = Volume(np.random.default_rng(seed).normal(0, 0.6, coarse.shape), coarse).resampled(GRID)
    found = fit(Volume(lumpy(GRID.points()) + noise.array < 0.9, GRID), model)
    assert found.legality.legal and found.surface.volume_ml > 0


def test_a_long_organ_is_fitted_from_the_generic_figure_across_its_own_thin_axis():
    mask = gland(radii=(11, 29, 17))
    start = generic_model([as_target(mask)], Lattice(5, 3))
    assert np.ptp(start.mean.centres, axis=0).argsort().tolist() == [0, 2, 1]
    assert overlap(fit(mask, start), mask) > 0.96


def test_what_has_no_shape_is_refused(model):
    for target, words in (
        (Volume(np.zeros(GRID.shape, bool), GRID), "empty"),
        (np.eye(3), "four"),
        (np.outer(range(9), (1, 2, 3)), "one line"),
    ):
        with pytest.raises(InputError, match=words):
            fit(target, model)


def test_the_bootstrap_improves_on_the_generic_figure_and_leaves_out_what_it_cannot_fit():
    targets = {f"case {seed}": as_target(random_gland(seed)) for seed in range(5)}
    start = generic_model(targets.values(), Lattice())
    dust = Volume(np.random.default_rng(0).random(GRID.shape) < 0.6, GRID)
    rounds = bootstrap(targets | {"dust": as_target(dust)}, start)
    first, second = next(rounds), next(rounds)
    assert list(second.failures) == ["dust"] and second.model.cases == 5
    assert second.model.history["match"][1] > first.model.history["match"][0]


def test_the_point_model_has_a_sound_correspondence_of_its_own():
    masks = [gland(), gland(radii=(27, 15, 21))]
    first, second = wrapped_points([as_target(mask) for mask in masks])
    assert np.abs(lumpy(first) - 1).mean() < 0.015
    stretched = (first - GRID.centre) * (27 / 24, 15 / 17, 1) + GRID.centre
    assert np.linalg.norm(second - stretched, axis=1).mean() < 0.6
    mesh = basis_of(MESH).mesh
    assert not is_creased(first, mesh)
    first[[100, 101]] = first[[101, 100]]
    assert is_creased(first, mesh)


def test_the_fit_imports_nothing_heavy():
    code = "import sys, glandfit.pipeline.shape.files\n"
    code += "print({'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_masks_that_the_model_never_saw(data, model):
    for name in ("prostate_04", "prostate_37", "prostate_44"):
        mask = glandfit.read_mask(data / "decathlon-masks" / f"{name}.nii.gz", structure="1,2")
        assert overlap(fit(mask, model), mask) > 0.94
