"""VTK 9.7 wrote the samples: a sphere of radius 20 at (10, 20, 30) in RAS, with two arrays."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from glandfit.errors import InputError
from glandfit.geometry import Surface
from glandfit.io.vtk import Polydata, encode_polydata, is_vtk_image, read_polydata

FOLDER = Path(__file__).parent / "vtk_samples"
SAMPLES = sorted(each for each in FOLDER.glob("*.vt?") if each.stem != "lz4")
TETRAHEDRON = (
    "# vtk DataFile Version 2.0\n\nASCII\nDATASET UNSTRUCTURED_GRID\n"
    "POINTS 4 double\n0 0 0 9 0 0 0 9 0 0 0 9\n"
)


def random_polydata(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(5, 40))
    faces = np.array([rng.permutation(count)[:3] for _ in range(seed % 4 * 3)], int).reshape(-1, 3)
    lines = [rng.permutation(count)[: rng.integers(2, 5)] for _ in range(seed % 3)]
    values = {"r <mm> & é": rng.random(count), "v": rng.random((count, 3)), "i": np.arange(count)}
    return Polydata(rng.normal(0, 50, (count, 3)), faces, lines, values)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_reads_what_vtk_writes(path):
    mesh = read_polydata(path)
    assert np.allclose(np.linalg.norm(mesh.points - (-10, -20, 30), axis=1), 20, atol=1e-3)
    surface = Surface(mesh.points, mesh.faces)
    assert surface.is_closed and len(mesh.faces) == 36
    assert surface.volume_ml == pytest.approx(23.65, abs=0.01)
    assert mesh.point_data["my radius"].tolist() == mesh.point_data["ids"].tolist() == [*range(20)]


@pytest.mark.parametrize("suffix", [".vtk", ".vtp"])
@pytest.mark.parametrize("seed", range(12))
def test_reading_undoes_writing(tmp_path, seed, suffix):
    given, path = random_polydata(seed), tmp_path / f"mesh{suffix}"
    path.write_bytes(encode_polydata(given, suffix))
    found = read_polydata(path)
    assert np.allclose(found.points, given.points) and np.array_equal(found.faces, given.faces)
    assert [each.tolist() for each in found.lines] == [each.tolist() for each in given.lines]
    assert all(np.allclose(found.point_data[k], v) for k, v in given.point_data.items())


def test_vtk_reads_what_is_written(tmp_path):
    vtk = pytest.importorskip("vtk")
    given = random_polydata(5)
    for suffix, reader in ((".vtk", vtk.vtkPolyDataReader()), (".vtp", vtk.vtkXMLPolyDataReader())):
        (path := tmp_path / f"mesh{suffix}").write_bytes(encode_polydata(given, suffix))
        reader.SetFileName(str(path))
        reader.Update()
        found = reader.GetOutput()
        assert (found.GetNumberOfPolys(), found.GetNumberOfLines()) == (3, 2)
        assert np.allclose(found.GetPoint(4), given.points[4])
        assert np.allclose(found.GetPointData().GetArray("v").GetTuple(4), given.point_data["v"][4])


def test_a_grid_of_triangles_is_a_mesh_with_values_on_its_faces(tmp_path):
    cells = "CELLS 4 16\n3 0 2 1\n3 0 1 3\n3 0 3 2\n3 1 2 3\nCELL_TYPES 4\n5 5 5 5\n"
    labels = "CELL_DATA 4\nSCALARS label int 1\nLOOKUP_TABLE default\n1 1 2 2"
    (path := tmp_path / "mesh.vtk").write_text(TETRAHEDRON + cells + labels, newline="\r\n")
    mesh = read_polydata(path)
    assert Surface(mesh.points, mesh.faces).volume_ml == pytest.approx(9**3 / 6000)
    assert mesh.face_data["label"].tolist() == [1, 1, 2, 2]


def test_what_is_not_polydata_is_refused_with_its_cause(tmp_path):
    (solid := tmp_path / "solid.vtk").write_text(
        TETRAHEDRON + "CELLS 1 5\n4 0 1 2 3\nCELL_TYPES 1\n10"
    )
    sitk.WriteImage(sitk.Image(3, 3, 3, sitk.sitkUInt8), image := tmp_path / "image.vtk")
    assert is_vtk_image(image) and not is_vtk_image(solid)
    for path, cause in ((solid, "solid mesh"), (image, "an image"), (FOLDER / "lz4.vtp", "LZ4")):
        with pytest.raises(InputError, match=cause):
            read_polydata(path)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_damage_is_refused_or_harmless(tmp_path, path):
    data, rng, broken = path.read_bytes(), np.random.default_rng(0), tmp_path / path.name
    broken.write_bytes(data[: data.upper().index(b"POINTS") + 60])
    with pytest.raises(InputError):
        read_polydata(broken)
    for at in rng.integers(len(data), size=60):
        broken.write_bytes(data[:at] + bytes([rng.integers(256)]) + data[at + 1 :])
        with contextlib.suppress(InputError):
            mesh = read_polydata(broken)
            assert np.isfinite(mesh.points[mesh.faces]).all()
