from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from medial_phantoms import random_figure
from scipy.spatial.transform import Rotation

from glandfit.errors import InputError
from glandfit.medial import (
    Figure,
    Lattice,
    generic,
    legality_of,
    surface_of,
    to_coordinates,
    to_points,
)
from glandfit.medial.boundary import basis_of
from glandfit.medial.model import nearest_legal
from glandfit.medial.subdivision import box_mesh
from glandfit.statistics.procrustes import Similarity

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize(("rows", "columns", "error"), [(4, 4, 0.006), (3, 5, 0.01), (2, 2, 0.07)])
def test_the_generic_figure_is_its_ellipsoid(rows, columns, error):
    figure = generic(Lattice(rows, columns), (21, 24, 15))
    surface = surface_of(figure)
    assert surface.is_closed
    assert np.abs(np.linalg.norm(surface.vertices / (24, 15, 21), axis=1) - 1).max() < error
    assert surface.volume_ml == pytest.approx(4 / 3 * np.pi * 21 * 24 * 15 / 1000, rel=error)
    assert legality_of(figure).legal


@pytest.mark.parametrize("size", [(1, 4), (13, 12)])
def test_impossible_lattices_are_refused(size):
    with pytest.raises(InputError, match="lattice"):
        Lattice(*size)


@given(seeds)
def test_spokes_follow_the_papers_formula(seed):
    figure = random_figure(seed)
    b, n, theta = figure.frames[..., 0], figure.frames[..., 2], figure.angles[:, None]
    r, rim = figure.radii[:, None], figure.lattice.rim
    along, across = r * np.cos(theta) * b, r * np.sin(theta) * n
    crest = figure.crests[:, None] * (r * b)[rim]
    assert np.allclose(figure.spokes, np.vstack([along + across, along - across, crest]))
    assert np.allclose(np.linalg.det(figure.frames), 1)


def test_opposed_spokes_still_have_a_frame():
    figure = generic(Lattice(3, 3))
    assert figure.angles[4] == pytest.approx(np.pi / 2)
    parts = (figure.centres, figure.radii, figure.frames, figure.angles, figure.crests)
    assert np.allclose(Figure.from_frames(figure.lattice, *parts).spokes, figure.spokes)
    assert np.allclose(np.linalg.det(figure.frames), 1)


def test_the_boundary_passes_through_the_spoke_ends_at_right_angles():
    """Subdivided on and on, the mesh itself must show it, whatever the tangent masks claim."""
    from glandfit.medial.boundary import Atoms

    figure = random_figure(1, 1.0)
    lattice, basis = figure.lattice, basis_of(figure.lattice)
    points, mesh = basis.controls @ basis.handles(Atoms.fixed(figure)).value, basis.mesh
    for cuts in (8, 16, 32):
        points, mesh = mesh.refinement(box_mesh(lattice, cuts))(points), box_mesh(lattice, cuts)
    nodes = mesh.at(
        32 * np.column_stack([lattice.places[lattice.spoke_atoms], lattice.spoke_sides + 1])
    )
    assert np.abs(points[nodes] - figure.ends).max() < 0.01
    a, b, c, d = points[mesh.quads.T]
    facing = np.cross(c - a, d - b)
    for node, spoke in zip(nodes, figure.spokes, strict=True):
        normal = facing[(mesh.quads == node).any(1)].sum(0)
        assert normal @ spoke / np.linalg.norm(normal) / np.linalg.norm(spoke) > np.cos(0.01)


@given(seeds)
def test_the_boundary_moves_with_its_figure(seed):
    figure = random_figure(seed)
    pose = Similarity(1.7, Rotation.random(None, seed).as_matrix(), np.array([30, -200, 9]))
    assert np.allclose(surface_of(figure.moved(pose)).vertices, pose(surface_of(figure).vertices))


@given(seeds)
def test_object_coordinates_go_there_and_back(seed):
    figure, random = random_figure(seed), np.random.default_rng(seed)
    points = random.uniform(-30, 30, (100, 3))
    assert np.abs(to_points(figure, to_coordinates(figure, points)) - points).max() < 1e-5


def test_object_coordinates_mean_what_they_say():
    figure = generic()
    assert np.allclose(to_points(figure, [1, 2, 1, 0]), figure.centres[6])
    assert np.allclose(to_coordinates(figure, figure.ends[16 + 6]), [1, 2, -1, 1], atol=1e-5)
    assert np.allclose(to_coordinates(figure, figure.ends[32 + 1]), [0, 1, 0, 1], atol=1e-5)
    points = np.random.default_rng(0).uniform(-26, 26, (3000, 3))
    level, depth = (
        np.linalg.norm(points / (24, 15, 21), axis=1),
        to_coordinates(figure, points)[:, 3],
    )
    clear = np.abs(level - 1) > 0.01
    assert np.array_equal(depth[clear] < 1, level[clear] < 1)
    assert np.isnan(to_coordinates(figure, np.full((1, 3), np.nan))).all()


def test_swapped_atoms_make_spokes_cross_and_swapped_spokes_fold_the_boundary():
    figure = generic()
    order = np.arange(16)
    order[[5, 6]] = 6, 5
    # The ends stay where they are, but their spokes start from each other's centres.
    tops = figure.ends[:16] - figure.centres[order]
    radii = np.linalg.norm(tops, axis=1)
    directions = np.stack([tops, tops * (1, -1, 1)]) / radii[:, None]
    crossed = replace(figure, centres=figure.centres[order], radii=radii, directions=directions)
    assert legality_of(crossed).crossings > 0
    folded = replace(figure, directions=figure.directions[:, np.arange(16) ^ 3])
    assert legality_of(folded).folds > 0
    assert legality_of(nearest_legal(folded, figure)).legal
