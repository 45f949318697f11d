"""VTK polydata, as `.vtk` and `.vtp`.

As in 3D Slicer, a file is in LPS unless it says `SPACE=RAS`: in the title of a `.vtk`, or in the
field data of either. The formats are parsed here because VTK's own wheel is as large as all of
glandfit's other libraries together, and the light ones do not read what VTK writes by default.
"""

import lzma
import zlib
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from glandfit.errors import InputError
from glandfit.io.files import VTK_SUFFIXES, PathLike, existing
from glandfit.io.limits import MAX_MESH_BYTES
from glandfit.io.vtk import legacy, xml
from glandfit.io.vtk.polydata import Polydata, UnsupportedError

__all__ = ["VTK_SUFFIXES", "Polydata", "encode_polydata", "is_vtk_image", "read_polydata"]

_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    ParseError,
    zlib.error,
    lzma.LZMAError,
)


def read_polydata(source: PathLike) -> Polydata:
    """Read a mesh, lines or points, with polygons and strips cut into triangles.

    Args:
        source: A `.vtk` or `.vtp` file.

    Returns:
        Its points in LPS, and its arrays of numbers as they are stored.

    Raises:
        InputError: It is damaged, is empty, or holds an image or a solid mesh.

    Example:
        >>> _ = Path("points.vtp").write_bytes(encode_polydata(Polydata(np.eye(3)), ".vtp"))
        >>> read_polydata("points.vtp")
        <Polydata: 3 points, 0 faces, 0 lines>
    """
    path = existing(source, most_bytes=MAX_MESH_BYTES)
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            polydata, said = (legacy if data.startswith(b"#") else xml).parse(data)
    except UnsupportedError as error:
        raise InputError(f"{path} {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not a VTK mesh. Export it again.") from error
    if not len(polydata.points):
        raise InputError(f"{path} has no points. Export it again.")
    # A title is written anew with each save, whereas field data may be left from an earlier one.
    if said.partition("SPACE=")[2].startswith("RAS"):
        return replace(polydata, points=polydata.points * (-1, -1, 1))
    return polydata


def encode_polydata(polydata: Polydata, suffix: str = ".vtk") -> bytes:
    """The bytes of a `.vtk` or `.vtp` file that says `SPACE=LPS`, in single precision.

    Raises:
        InputError: The suffix is neither.

    Example:
        >>> encode_polydata(Polydata(np.eye(3)))[:14]
        b'# vtk DataFile'
    """
    if suffix == ".vtk":
        return legacy.encode(polydata, "glandfit, in millimetres. SPACE=LPS")
    if suffix == ".vtp":
        return xml.encode(polydata, "LPS")
    raise InputError(f"VTK polydata cannot be saved as {suffix!r}. Use .vtk or .vtp.")


def is_vtk_image(path: PathLike) -> bool:
    """Whether a `.vtk` file holds voxels, which ITK reads, rather than a mesh."""
    with Path(path).open("rb") as file:
        return b"DATASET STRUCTURED_POINTS" in file.read(512).upper()
