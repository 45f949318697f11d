import json

import numpy as np
import pytest
from medial_phantoms import random_figure
from scipy.spatial.transform import Rotation

import glandfit
from glandfit.geometry import Surface
from glandfit.io.vtk import read_polydata
from glandfit.medial import Lattice, surface_of, to_points
from glandfit.pipeline.shape.exchange import shapeworks_files, vtk_files
from glandfit.pipeline.shape.files import encode_figure
from glandfit.statistics.procrustes import Similarity

POSE = Similarity(1.3, Rotation.random(None, 0).as_matrix(), np.array([5, 60, -9]))


def test_the_boundary_the_sheet_and_the_spokes_agree_with_their_scalars(tmp_path):
    figure = random_figure(0, lattice=Lattice(5, 3)).moved(POSE)
    for name, data in vtk_files(figure).items():
        (tmp_path / name).write_bytes(data)
    boundary, sheet, spokes = (
        read_polydata(tmp_path / f"{name}.vtk") for name in ("boundary", "sheet", "spokes")
    )
    volume = Surface(boundary.points, boundary.faces).volume_ml
    assert volume == pytest.approx(surface_of(figure).volume_ml)
    places = np.column_stack([boundary.point_data[name] for name in "uvt"])
    hubs, ends = (to_points(figure, np.insert(places, 3, depth, 1)) for depth in (0, 1))
    assert np.allclose(ends, boundary.points, atol=1e-4)
    assert np.allclose(np.linalg.norm(ends - hubs, axis=1), boundary.point_data["spoke_mm"])

    assert len(sheet.faces) == 2 * 4 * 2 and np.ptp(sheet.point_data["row"][sheet.faces], 1).all()
    first, last = np.transpose(spokes.lines)
    atoms, sides = (spokes.point_data[name][first] for name in ("atom", "side"))
    assert np.allclose(spokes.points[first], sheet.points[atoms])
    lengths = np.linalg.norm(spokes.points[last] - spokes.points[first], axis=1)
    assert np.allclose(lengths, spokes.point_data["length_mm"][last])
    assert np.allclose(lengths[sides == 1], sheet.point_data["radius_mm"])


def test_world_particles_lose_the_pose_and_keep_a_structures_place_beside_another():
    beside = Similarity(0.5, np.eye(3), np.array([0, 50, 0]))
    first = {"Prostate": random_figure(0), "Séminal/vesicles": random_figure(1).moved(beside)}
    figures = {"a": first, "b": {name: each.moved(POSE) for name, each in first.items()}}
    folders = {case: {name: f"{case}/{i}" for i, name in enumerate(first)} for case in figures}
    files = shapeworks_files(figures, folders)
    a, b = json.loads(files["shapeworks.swproj"])["data"]

    def points(subject, frame):
        names = [path for key, path in subject.items() if key.startswith(f"{frame}_particles_")]
        return np.stack([np.loadtxt(files[name].decode().splitlines()) for name in names])

    assert points(a, "local").shape == (2, 674, 3) and b["shape_1_Prostate"] == "b/0/surface.ply"
    assert np.allclose(POSE(points(a, "local")), points(b, "local"), atol=1e-3)
    assert np.allclose(points(a, "world"), points(b, "world"), atol=1e-3)
    assert np.linalg.norm(np.subtract(*points(a, "world").mean(1))) == pytest.approx(57.5, abs=1)


@pytest.mark.parametrize("suffix", [".vtk", ".vtp", ".stl", ".ply", ".obj", ".nii.gz", ".seg.nrrd"])
def test_a_figure_converts_to_any_mesh_or_mask(tmp_path, suffix):
    figure = random_figure(0).moved(POSE)
    (tmp_path / "medial.json").write_bytes(encode_figure(figure))
    glandfit.convert(tmp_path / "medial.json", tmp_path / f"gland{suffix}")
    mask, surface = glandfit.read_mask(tmp_path / f"gland{suffix}"), surface_of(figure)
    assert mask.volume_ml == pytest.approx(surface.volume_ml, rel=0.01)
    assert np.allclose(mask.centroid, POSE.translation, atol=1.5)


def test_a_models_view_and_samples_show_themselves():
    for result in (glandfit.show_shape_model(), glandfit.sample_shapes(count=2)):
        assert len(repr(result)) < 100
        assert "<img" in result._repr_html_() and "<table" in result._repr_html_()
