"""STL, PLY, OBJ, VTK and VTP.

Like 3D Slicer, glandfit says `SPACE=LPS` in a header and obeys `SPACE=RAS`.
"""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Structure, Structures, Surface
from glandfit.io.files import MESH_SUFFIXES, VTK_SUFFIXES, PathLike, existing, stem_of, suffix_of
from glandfit.io.limits import MAX_MESH_BYTES

_HEADER = "glandfit surface in millimetres. SPACE=LPS"
_OBJ_PART = re.compile(
    rb"^[og][ \t]+(?!default\s)(.*)\n(?=(?:(?![ogf][ \t]).*\n)*+f[ \t])", re.MULTILINE
)
"""The name of an object or a group that has faces."""
_STL_PART = re.compile(rb"^\s*solid[ \t]+(.*)\n\s*facet", re.MULTILINE)
_SIZE_MM = (1.0, 1000.0)


def read_mesh(source: PathLike) -> Structures:
    """A closed mesh that faces outward; or, from VTK polydata, its lines or its points."""
    path = existing(source, most_bytes=MAX_MESH_BYTES)
    whole = Structure(stem_of(path), named=False)
    if suffix_of(path) not in VTK_SUFFIXES:
        surface, notes = _closed(*_triangles(path), path)
        return Structures((replace(whole, surface=surface),), str(path), "mesh", notes=notes)
    from glandfit.io.vtk import read_polydata

    found, notes = read_polydata(path), ()
    whole = replace(whole, lines=[found.points[each] for each in found.lines])
    for key, values in found.face_data.items():
        if values.dtype.kind in "iu" and values.ndim == 1 and 1 < len(np.unique(values)) <= 32:
            # Each label is then a closed surface, and not a patch of one.
            part = Surface(found.points, found.faces[values == values[0]])
            if part.is_closed:
                raise _several(path, f"by its array {key}")
    if len(found.faces):
        surface, notes = _closed(found.points, found.faces, path)
        whole = replace(whole, surface=surface)
    elif not whole.lines:
        whole = replace(whole, points=found.points)
    return Structures((whole,), str(path), "mesh" if whole.is_solid else "polydata", notes=notes)


def _triangles(path: Path) -> tuple[Array, Array]:
    import trimesh

    data = path.read_bytes()
    pattern = {".obj": _OBJ_PART, ".stl": _STL_PART}.get(suffix_of(path))
    if pattern and len(names := {each.strip() for each in pattern.findall(data)}) > 1:
        raise _several(path, ", ".join(sorted(each.decode(errors="replace") for each in names)[:9]))
    try:
        with np.errstate(invalid="ignore"):
            loaded = trimesh.load_mesh(
                io.BytesIO(data), file_type=suffix_of(path)[1:], skip_materials=True
            )
            vertices = loaded.vertices.reshape(len(loaded.vertices), 3)
    except Exception as error:  # Its parsers raise whatever NumPy does on damaged text.
        raise InputError(f"{path} is damaged or is not a mesh. Export it again.") from error
    return vertices * (np.array([-1, -1, 1]) if b"SPACE=RAS" in data[:400] else 1), loaded.faces


def _several(path: Path, which: str) -> InputError:
    return InputError(f"{path} holds several objects ({which}). Export each to a file of its own.")


def _closed(vertices: Array, faces: Array, path: Path) -> tuple[Surface, tuple[str, ...]]:
    """With equal vertices joined, and a note if small holes had to be filled."""
    import trimesh

    try:
        with np.errstate(invalid="ignore"):
            mesh = trimesh.Trimesh(vertices, faces)
    except (IndexError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a mesh. Export it again.") from error
    if not (count := len(mesh.faces)):
        raise InputError(f"{path} has no triangles: it may be cut short. Export it again.")
    if not _SIZE_MM[0] < mesh.extents.max() < _SIZE_MM[1]:
        raise InputError(
            f"{path} measures {mesh.extents.max():.3g} across, so it is not an organ in "
            "millimetres. Export it in millimetres."
        )
    if not Surface(mesh.vertices, mesh.faces).is_closed:
        mesh.fill_holes()
        mesh.fix_normals()
    surface = Surface(np.asarray(mesh.vertices), np.asarray(mesh.faces))
    if not surface.is_closed:
        raise InputError(f"{path} is not a closed surface, so it has no inside. Close its holes.")
    added = len(mesh.faces) - count
    return surface.outward(), (f"Closed holes in the mesh with {added} triangles.",) * bool(added)


def encode_surface(surface: Surface, suffix: str = ".stl") -> bytes:
    """Written here because importing trimesh takes longer than segmenting a scan."""
    vertices, faces = surface.vertices, surface.faces
    if suffix in VTK_SUFFIXES:
        from glandfit.io.vtk import Polydata, encode_polydata

        return encode_polydata(Polydata(vertices, faces), suffix)
    if suffix == ".stl":
        facets = np.zeros(len(faces), [("normal", "<f4", 3), ("at", "<f4", (3, 3)), ("", "<u2")])
        vectors = surface.face_vectors
        facets["normal"] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
        facets["at"] = surface.triangles
        return _HEADER.encode().ljust(80) + len(faces).to_bytes(4, "little") + facets.tobytes()
    if suffix == ".ply":
        header = (
            f"ply\nformat binary_little_endian 1.0\ncomment {_HEADER}\n"
            f"element vertex {len(vertices)}\n"
            "property float x\nproperty float y\nproperty float z\n"
            f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
        )
        lists = np.zeros(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
        lists["count"], lists["corners"] = 3, faces
        return header.encode() + vertices.astype("<f4").tobytes() + lists.tobytes()
    if suffix == ".obj":
        lines = [f"# {_HEADER}"]
        lines += [f"v {x:.5f} {y:.5f} {z:.5f}" for x, y, z in vertices.tolist()]
        lines += [f"f {a} {b} {c}" for a, b, c in (faces + 1).tolist()]
        return "\n".join([*lines, ""]).encode()
    raise InputError(f"A mesh cannot be saved as {suffix!r}. Use {', '.join(MESH_SUFFIXES)}.")
