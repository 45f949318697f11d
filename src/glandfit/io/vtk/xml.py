"""VTK's XML format for polydata, `.vtp`: text, inline or appended, plain or compressed."""

import base64
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from glandfit.geometry import Array
from glandfit.io.limits import MAX_MESH_BYTES
from glandfit.io.vtk.polydata import Polydata, UnsupportedError, in_rows

_BLOCKS = ("Verts", "Lines", "Polys", "Strips")
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_APPENDED = re.compile(rb"(<AppendedData[^>]*>)\s*_")


class _Document:
    """The elements of a file, and the bytes after them, which need not be XML."""

    def __init__(self, data: bytes) -> None:
        self.appended = b""
        if found := _APPENDED.search(data):
            self.appended = data[found.end() :]
            data = data[: found.end(1)] + b"</AppendedData></VTKFile>"
        self.root = ElementTree.fromstring(data)
        self.raw = self.root.find("AppendedData[@encoding='raw']") is not None
        self.big_endian = self.root.get("byte_order") == "BigEndian"
        self.header = self.dtype(self.root.get("header_type", "UInt32"))
        self.compressor = self.root.get("compressor")
        self.left = MAX_MESH_BYTES

    def dtype(self, name: str) -> np.dtype:
        dtype = np.dtype("u1" if name == "String" else name.lower())
        return dtype.newbyteorder(">" if self.big_endian else "<")

    def array(self, element: Element) -> Array:
        dtype = self.dtype(element.attrib["type"])
        text = " ".join([element.text or "", *(child.tail or "" for child in element)])
        if element.get("format", "ascii") == "ascii":
            values = np.array(text.split(), float).astype(dtype)
        elif element.get("format") == "binary":
            values = np.frombuffer(self._bytes(_base64("".join(text.split()).encode(), 0)), dtype)
        else:
            start = int(element.attrib["offset"])
            take = (_raw if self.raw else _base64)(self.appended, start)
            values = np.frombuffer(self._bytes(take), dtype)
        return in_rows(values, int(element.get("NumberOfComponents", 1)))

    def arrays(self, piece: Element, tag: str) -> dict[str, Array]:
        """The arrays of numbers under a tag, by name."""
        return {
            each.get("Name", ""): self.array(each)
            for each in piece.iterfind(f"{tag}/DataArray")
            if each.get("type") not in ("String", "Bit")
        }

    def _bytes(self, take: Callable[[int], bytes]) -> bytes:
        def numbers(count: int) -> list[int]:
            return np.frombuffer(take(count * self.header.itemsize), self.header, count).tolist()

        if not self.compressor:
            return take(numbers(1)[0])
        if self.compressor not in _DECOMPRESSORS:
            raise UnsupportedError(
                f"is compressed by {self.compressor}. Save it with ZLib, LZMA or no compression."
            )
        blocks = []
        for size in numbers(numbers(3)[0]):
            decompressor = _DECOMPRESSORS[self.compressor]()
            blocks.append(decompressor.decompress(take(size), self.left))
            self.left -= len(blocks[-1])
            if self.left <= 0:
                raise UnsupportedError(f"unpacks to over {MAX_MESH_BYTES >> 20} MB. Decimate it.")
        return b"".join(blocks)


def _raw(data: bytes, at: int) -> Callable[[int], bytes]:
    def take(count: int) -> bytes:
        nonlocal at
        at += count
        if at > len(data):
            raise ValueError("The file is cut short.")
        return data[at - count : at]

    return take


def _base64(data: bytes, at: int) -> Callable[[int], bytes]:
    """Decode on demand, because a header may or may not be padded apart from its values."""
    take_text, held = _raw(data, at), b""

    def take(count: int) -> bytes:
        nonlocal held
        while len(held) < count:
            held += base64.b64decode(take_text(4 * -((len(held) - count) // 3)), validate=True)
        taken, held = held[:count], held[count:]
        return taken

    return take


def parse(data: bytes) -> tuple[Polydata, str]:
    """What a file holds, in its own axes, and the text in which it may say which those are."""
    document = _Document(data)
    if (kind := document.root.attrib["type"]) != "PolyData":
        raise UnsupportedError(f"holds VTK's {kind}, not PolyData. Save its surface as .vtp.")
    pieces = []
    for piece in document.root.iterfind("PolyData/Piece"):
        (points,) = document.arrays(piece, "Points").values()
        if len(points) != int(piece.attrib["NumberOfPoints"]):
            raise ValueError("Points are missing.")
        cells = []
        for index, tag in enumerate(_BLOCKS):
            if count := int(piece.get(f"NumberOf{tag}", 0)):
                block = document.arrays(piece, tag)
                cells.append((index, block["offsets"].reshape(count), block["connectivity"]))
        values = (document.arrays(piece, tag) for tag in ("PointData", "CellData"))
        pieces.append(Polydata.of_cells(points, cells, *values))
    spaces = document.root.iterfind("PolyData/FieldData/*[@Name='SPACE']")
    said = " ".join(f"SPACE={document.array(each).tobytes().decode()}" for each in spaces)
    return Polydata.joined(pieces), said


def encode(polydata: Polydata, space: str) -> bytes:
    """A file that is well-formed XML, with each array compressed inline."""
    root = Element("VTKFile", type="PolyData", version="0.1", byte_order="LittleEndian")
    root.set("compressor", "vtkZLibDataCompressor")
    body = SubElement(root, "PolyData")
    said = SubElement(SubElement(body, "FieldData"), "Array", type="String", Name="SPACE")
    said.attrib |= {"NumberOfTuples": "1", "format": "ascii"}
    said.text = " ".join(map(str, [*space.encode(), 0]))
    piece = SubElement(body, "Piece", NumberOfPoints=str(len(polydata.points)))
    values = SubElement(piece, "PointData")
    for name, array in polydata.point_data.items():
        _add(values, name, array)
    _add(SubElement(piece, "Points"), "Points", polydata.points.astype(float))
    for kind, (ends, indices) in polydata.cells().items():
        piece.set(f"NumberOf{_BLOCKS[kind]}", str(len(ends)))
        block = SubElement(piece, _BLOCKS[kind])
        _add(block, "connectivity", indices)
        _add(block, "offsets", ends)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _add(parent: Element, name: str, values: Array) -> None:
    kind, dtype = ("Float32", "<f4") if values.dtype.kind == "f" else ("Int32", "<i4")
    plain = values.astype(dtype).tobytes()
    packed = zlib.compress(plain, 1)
    header = np.array([1, len(plain), len(plain), len(packed)], "<u4").tobytes()
    element = SubElement(parent, "DataArray", type=kind, Name=name, format="binary")
    element.set("NumberOfComponents", str(values[0].size))
    element.text = (base64.b64encode(header) + base64.b64encode(packed)).decode()
