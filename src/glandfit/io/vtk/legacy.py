"""VTK's legacy format, `.vtk`: text or big-endian binary, in the layouts before and since 5.0."""

import re
from urllib.parse import quote, unquote

import numpy as np

from glandfit.geometry import Array
from glandfit.io.vtk.polydata import (
    LINES,
    POLYGONS,
    STRIPS,
    VERTICES,
    Polydata,
    UnsupportedError,
    in_rows,
)

_BLOCKS = {"VERTICES": VERTICES, "LINES": LINES, "POLYGONS": POLYGONS, "TRIANGLE_STRIPS": STRIPS}
_CELL_TYPES = {1: VERTICES, 2: VERTICES, 3: LINES, 4: LINES, 6: STRIPS}
_CELL_TYPES |= dict.fromkeys((5, 7, 9), POLYGONS)
_COMPONENTS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "TENSORS6": 6}
_COMPONENTS |= dict.fromkeys(("GLOBAL_IDS", "PEDIGREE_IDS", "EDGE_FLAGS"), 1)
_TYPES = {
    **{"char": "i1", "signed_char": "i1", "unsigned_char": "u1"},
    **{"short": "i2", "unsigned_short": "u2", "int": "i4", "unsigned_int": "u4"},
    **{"long": "i8", "unsigned_long": "u8", "float": "f4", "double": "f8", "vtkidtype": "i4"},
    **{f"vtktypeint{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"vtktypeuint{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
}
_NEXT_LINE = re.compile(rb"\s*([^\n]*)\n?")
_BLANK_LINE = re.compile(rb"\n\r?\n|\Z")


class _Stream:
    """A place in a file in which lines of words alternate with arrays."""

    def __init__(self, data: bytes) -> None:
        version, title, encoding, self.data = data.split(b"\n", 3)
        self.title, self.at = title.decode("latin-1"), 0
        self.binary = encoding.strip().upper() == b"BINARY"
        self.has_offsets = float(version.split()[-1]) >= 5

    def words(self) -> list[str]:
        """The next line that is neither blank nor metadata; nothing at the end of the file."""
        line = _NEXT_LINE.match(self.data, self.at)
        assert line is not None
        self.at = line.end()
        words = line[1].decode("latin-1").split()
        if words == ["METADATA"] and (end := _BLANK_LINE.search(self.data, self.at - 1)):
            self.at = end.end()
            return self.words()
        return words

    def numbers(self, count: int, name: str) -> Array:
        if count < 0 or count > 8 * len(self.data):
            raise ValueError("An array is longer than its file.")
        if name == "bit" and self.binary:
            return np.unpackbits(self.numbers(-(-count // 8), "unsigned_char"), count=count)
        dtype = np.dtype(">" + _TYPES["char" if name == "bit" else name.lower()])
        if self.binary:
            values = np.frombuffer(self.data, dtype, count, self.at)
            self.at += values.nbytes
            return values
        words = self.data[self.at :].split(None, count)
        self.at = len(self.data) - (len(words.pop()) if len(words) > count else 0)
        return np.array(words, float).reshape(count).astype(dtype)

    def text(self) -> str:
        if not self.binary:
            start, self.at = self.at, self.data.index(b"\n", self.at) + 1
            return unquote(self.data[start : self.at].decode("latin-1").strip())
        # The first two bits say whether the length takes 8, 4, 2 or 1 bytes.
        width = 8 >> (self.data[self.at] >> 6)
        start = self.at + width
        self.at = start + int.from_bytes(self.data[self.at : start]) % (1 << (8 * width - 2))
        return self.data[start : self.at].decode("latin-1")

    def cells(self, count: int, size: int) -> tuple[Array, Array]:
        if self.has_offsets:
            offsets = self.numbers(count, self.words()[1])
            return offsets[1:], self.numbers(size, self.words()[1])
        packed = self.numbers(size, "int").astype(int)
        heads, listed, at = [], packed.tolist(), 0
        for _ in range(count):
            heads.append(at)
            at += max(listed[at], 0) + 1
        return packed[heads].cumsum(), np.delete(packed, heads)


def parse(data: bytes) -> tuple[Polydata, str]:
    """What a file holds, in its own axes, and the text in which it may say which those are."""
    stream = _Stream(data)
    said, dataset = stream.title, stream.words()[1].upper()
    if dataset not in ("POLYDATA", "UNSTRUCTURED_GRID"):
        raise UnsupportedError("holds an image or a grid, not a mesh. Save it as NRRD or NIfTI.")
    points, count = np.empty((0, 3)), 0
    cells: dict[int, tuple[Array | int, Array, Array]] = {}
    arrays: dict[str, dict[str, Array]] = {"POINT_DATA": {}, "CELL_DATA": {}}
    section: dict[str, Array] = {}
    while words := stream.words():
        keyword = words[0].upper()
        if keyword == "POINTS":
            points = in_rows(stream.numbers(3 * int(words[1]), words[2]), 3)
        elif keyword in (*_BLOCKS, "CELLS"):
            kind = _BLOCKS.get(keyword, POLYGONS)
            cells[kind] = (kind, *stream.cells(int(words[1]), int(words[2])))
        elif keyword == "CELL_TYPES":
            types = stream.numbers(int(words[1]), "int").tolist()
            if not set(types) <= set(_CELL_TYPES):
                raise UnsupportedError("is a solid mesh. Extract its surface, and save that.")
            cells[POLYGONS] = (np.array([_CELL_TYPES[t] for t in types]), *cells[POLYGONS][1:])
        elif keyword in arrays:
            section, count = arrays[keyword], int(words[1])
        elif keyword == "FIELD":
            for _ in range(int(words[2])):
                said += _field(stream, section)
        else:
            _attribute(stream, words, count, section)
    return Polydata.of_cells(
        points, [cells[kind] for kind in sorted(cells)], *arrays.values()
    ), said


def _field(stream: _Stream, section: dict[str, Array]) -> str:
    """Read one array of a field into `section`, or return it as `NAME=text` if it is text."""
    if (words := stream.words()) == ["NULL_ARRAY"]:
        return ""
    name, components, count = unquote(words[0]), int(words[1]), int(words[1]) * int(words[2])
    if words[3] in ("string", "utf8_string"):
        return f" {name}={' '.join(stream.text() for _ in range(count))}"
    section[name] = in_rows(stream.numbers(count, words[3]), components)
    return ""


def _attribute(stream: _Stream, words: list[str], count: int, section: dict[str, Array]) -> None:
    keyword, colours = words[0].upper(), "unsigned_char" if stream.binary else "float"
    if keyword == "LOOKUP_TABLE":
        stream.numbers(4 * int(words[2]), colours)
        return
    if keyword == "SCALARS":
        components, kind = int(words[3]) if len(words) > 3 else 1, words[2]
        stream.words()
    elif keyword == "COLOR_SCALARS":
        components, kind = int(words[2]), colours
    elif keyword == "TEXTURE_COORDINATES":
        components, kind = int(words[2]), words[3]
    else:
        components, kind = _COMPONENTS[keyword], words[2]
    section[unquote(words[1])] = in_rows(stream.numbers(count * components, kind), components)


def encode(polydata: Polydata, title: str) -> bytes:
    """A binary file of version 4.2, which every release of VTK and ITK reads."""
    count = len(polydata.points)
    parts = [f"# vtk DataFile Version 4.2\n{title}\nBINARY\nDATASET POLYDATA".encode()]
    parts += [f"POINTS {count} float".encode(), polydata.points.astype(">f4").tobytes()]
    for kind, (ends, indices) in polydata.cells().items():
        sizes = np.diff(ends, prepend=0)
        packed = np.insert(indices, ends - sizes, sizes).astype(">i4")
        parts += [f"{list(_BLOCKS)[kind]} {len(ends)} {len(packed)}".encode(), packed.tobytes()]
    if polydata.point_data:
        parts.append(f"POINT_DATA {count}\nFIELD FieldData {len(polydata.point_data)}".encode())
    for name, values in polydata.point_data.items():
        stored = "float" if values.dtype.kind == "f" else "int"
        parts.append(f"{quote(name)} {values.size // count} {count} {stored}".encode())
        parts.append(values.astype(">" + _TYPES[stored]).tobytes())
    return b"\n".join([*parts, b""])
