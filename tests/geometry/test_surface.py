import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from phantoms import VOXEL_ORDERS, axial_grid, ellipsoid, reordered

from glandfit.geometry import Surface, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.read import read_mask
from glandfit.measures.overlap import dice

RADII = np.array([24, 17, 20])


@given(st.integers(0, 1000))
def test_any_mask_has_a_closed_surface_that_gives_it_back(seed):
    grid = axial_grid((5, 6, 7), tilt=(10, 20, 30))
    field = Volume(np.random.default_rng(seed).random(grid.shape), grid)
    surface = Surface.from_level(field, 0.6)
    assert surface.is_closed
    assert np.array_equal(surface.rasterised(grid), field.array > 0.6)


def test_rasterising_a_sphere_gives_the_closed_form():
    grid = axial_grid(tilt=(15, -5, 8))
    ball = trimesh.creation.icosphere(4)
    surface = Surface(ball.vertices * RADII + grid.centre, ball.faces)
    assert dice(surface.rasterised(grid), ellipsoid(grid)) > 0.998
    mesh = trimesh.Trimesh(surface.vertices, surface.faces)
    assert (surface.volume_ml, surface.area_mm2) == pytest.approx((mesh.volume / 1000, mesh.area))
    assert not Surface(surface.vertices, surface.faces[1:]).is_closed


@given(st.floats(1.5, 5), st.floats(-20, 20), st.sampled_from(VOXEL_ORDERS))
def test_the_smooth_surface_recovers_the_shape_between_slices(thickness, tilt, order):
    grid = axial_grid((40, 64, 64), (thickness, 1, 1), tilt=(tilt, 0, 0))
    mask = read_mask(reordered(ellipsoid(grid), *order))
    surface = smooth_surface(mask)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2
    assert mesh.volume / 1000 == pytest.approx(mask.volume_ml, rel=0.01)
    scaled = (surface.vertices - grid.centre) / RADII
    assert np.abs(np.linalg.norm(scaled, axis=1) - 1).mean() * 20 < 0.3
    # On a staircase, normals are tens of degrees from the true ones.
    true = scaled / RADII / np.linalg.norm(scaled / RADII, axis=1, keepdims=True)
    assert np.degrees(np.arccos((true * mesh.vertex_normals).sum(1).clip(-1, 1))).mean() < 7


def test_a_gland_cut_by_the_edge_is_closed_there():
    mask = ellipsoid(offset=(0, 0, 22))
    surface = smooth_surface(mask)
    assert surface.is_closed
    assert surface.volume_ml == pytest.approx(mask.volume_ml, rel=0.02)
    assert surface.vertices[:, 2].max() == pytest.approx(mask.grid.centre[2] + 30, abs=0.01)
