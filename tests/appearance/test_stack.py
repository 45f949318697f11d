"""Automatic landmarks and the 3D shape model, against ellipsoids."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from phantoms import axial_grid, ellipsoid

from glandfit.appearance.images import to_patient, upright
from glandfit.appearance.shape import StackModel
from glandfit.appearance.stack import depth_in, ends, mirrored, stack_of, surface_of
from glandfit.geometry import Grid, Volume
from glandfit.measures.overlap import dice

RADII = np.array([24, 17, 21])
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def mask():
    return upright(ellipsoid(axial_grid((45, 80, 72), (1.0, 0.9, 1.0)), RADII))


@pytest.fixture(scope="module")
def shape(mask):
    """A model of glands that lean backward or forward, and differ in nothing else but size."""
    stack = stack_of(mask) - mask.grid.centre
    leans = np.linspace(-0.2, 0.2, 7)
    return StackModel.learn(
        np.stack([(1 + lean) * (stack + lean * stack[..., 2:] * [0, 1, 0]) for lean in leans])
    )


def test_landmarks_lie_on_the_ellipsoid_from_apex_to_base(mask):
    stack = stack_of(mask) - mask.grid.centre
    assert np.linalg.norm(stack / RADII, axis=-1) == pytest.approx(1, abs=0.03)
    assert ends(stack) == pytest.approx((-21, 21), abs=0.51)
    assert stack[5, 0, :2] == pytest.approx((0, 17), abs=0.5)


def test_landmarks_of_a_tilted_scan_return_to_the_patient():
    gland = ellipsoid(axial_grid((30, 80, 72), (2, 0.9, 1), tilt=(15, -5, 8)), RADII, (4, -3, 2))
    points = to_patient(stack_of(upright(gland)), gland.grid) - gland.grid.centre - (4, -3, 2)
    assert np.linalg.norm(points / RADII, axis=-1) == pytest.approx(1, abs=0.04)


def test_a_stack_gives_back_its_mask_and_a_closed_surface(mask):
    stack = stack_of(mask)
    assert dice(depth_in(stack, mask.grid).array > 0, mask) > 0.98
    surface = surface_of(stack)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces)
    assert mesh.is_volume
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * RADII.prod(), rel=0.04)


def test_mirrored_landmarks_are_those_of_the_mirrored_mask(mask):
    array = mask.array.copy()
    array[:, :35, :30] = False
    first, second = (
        stack_of(mask.with_array(each)) - mask.grid.centre for each in (array, array[..., ::-1])
    )
    assert mirrored(first) == pytest.approx(second, abs=0.1)


def test_a_gland_in_one_slice_still_has_thickness(mask):
    array = np.zeros_like(mask.array)
    array[22] = mask.array[22]
    assert np.diff(ends(stack_of(mask.with_array(array)))) == pytest.approx(1.0)


def test_the_first_mode_is_the_lean_and_not_the_size(shape):
    lean = (shape.mean[..., 2:] * [0, 1, 0]).ravel()
    assert abs(shape.modes[0] @ lean) / np.linalg.norm(lean) > 0.99


@given(seeds)
def test_one_move_reaches_any_stack_of_the_model(shape, seed):
    random = np.random.default_rng(seed)
    goal = shape.instance(random.normal(size=1)) + random.uniform(-50, 50, 3)
    assert shape.nearest(shape.mean * random.uniform(0.6, 1.8), goal) == pytest.approx(goal)
    stretched = shape.mean * random.uniform(0.6, 1.8, 3)
    assert shape.nearest(shape.mean, stretched) == pytest.approx(stretched)


@given(seeds)
def test_no_move_leaves_a_size_that_no_gland_has(shape, seed):
    moves = np.random.default_rng(seed).normal(0, 1000, (1, len(shape.basis)))
    stack = shape.moved(shape.mean[None], moves)[0]
    assert np.all((shape.sizes(stack) > 0.39) & (shape.sizes(stack) < 2.51))
    assert np.all(np.diff(stack[:, 0, 2]) > 0)


def test_a_sliver_two_voxels_wide_has_an_outline():
    grid = Grid.around((0, 0, 0), (3, 9, 2), 1.0)
    assert np.isfinite(stack_of(Volume(np.ones(grid.shape, bool), grid))).all()
