"""Reading one file's attributes tolerantly, whether it holds one frame or many."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO, cast

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.io.dicom.files import File

_UNDEFINED = 0xFFFFFFFF
_TEXT_VRS = ("CS", "UI", "LO", "SH", "PN")


@contextmanager
def parsing(name: object) -> Iterator[None]:
    """Make a refusal of whatever a damaged file raises, and keep its values out of warnings.

    pydicom parses a value when it is first used, so this goes around the use of a dataset as well
    as its reading. Its errors have no common class.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise cut_short(name) from error


def cut_short(name: object) -> InputError:
    return InputError(f"{name} is damaged or cut short. Export or copy it again.")


def read_dataset(file: File, *, pixels: bool = False) -> Dataset:
    """A file's header, with its pixels if asked.

    A class or instance UID that has been stripped from it is taken from the file's meta header.
    """
    with parsing(file.name), file.open() as stream:
        dataset = pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)
        dataset.read_as_far_as = stream.tell()
    _check_end(dataset, file)
    with parsing(file.name):
        for keyword in ("SOPClassUID", "SOPInstanceUID"):
            if not text(dataset, keyword):
                setattr(dataset, keyword, text(dataset.file_meta, f"MediaStorage{keyword}"))
    return dataset


def with_pixels(header: Dataset, file: File) -> Dataset:
    """The whole of a file whose header `read_dataset` has read, without parsing that again."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    raw = (each for each in header.values() if isinstance(each, RawDataElement))
    if (sample := next(raw, None)) is None or syntax == DeflatedExplicitVRLittleEndian:
        return read_dataset(file, pixels=True)
    # Some files are not encoded as they say, so this goes by what pydicom found.
    implicit, little = sample.is_implicit_VR, sample.is_little_endian
    with parsing(file.name), file.open() as stream:
        stream.seek(header.read_as_far_as)
        elements = data_element_generator(cast(BinaryIO, stream), implicit, little)
        rest = {each.tag: each for each in elements}
    whole = Dataset(dict(header.items()) | rest)
    whole.file_meta = header.file_meta
    whole.set_original_encoding(implicit, little)
    _check_end(whole, file)
    return whole


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as one line of text, which is empty if the attribute is absent."""
    if (value := _plain(dataset, keyword, _TEXT_VRS) or _value(dataset, keyword)) is None:
        return ""
    line = "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)
    if not line.isprintable():
        line = "".join(each if each.isprintable() else " " for each in line)
    return line.strip()


def numbers(dataset: Dataset, keyword: str, count: int) -> Array | None:
    """An attribute's values, if it holds just so many finite numbers."""
    try:
        plain = _plain(dataset, keyword, ("DS", "IS"))
        values = np.array(plain.split("\\") if plain else _value(dataset, keyword), float).ravel()
    except (TypeError, ValueError):
        return None
    return values if len(values) == count and np.isfinite(values).all() else None


def number(dataset: Dataset, keyword: str) -> float | None:
    values = numbers(dataset, keyword, 1)
    return None if values is None else float(values[0])


def items(dataset: Dataset, keyword: str) -> list[Any]:
    """The items of a sequence, which may be absent."""
    return list(_value(dataset, keyword) or ())


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, or an empty one."""
    return (_value(dataset, keyword) or [Dataset()])[0]


def group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Where a frame keeps the attributes of a functional group.

    That is in its own item or the shared one; in a classic image, in the dataset itself.
    """
    own = _value(dataset, "PerFrameFunctionalGroupsSequence") or ()
    for groups in (*own[frame : frame + 1], *items(dataset, "SharedFunctionalGroupsSequence")):
        if found := _value(groups, keyword):
            return found[0]
    return dataset


def frame_count(dataset: Dataset) -> int:
    return int(number(dataset, "NumberOfFrames") or 1)


def _check_end(dataset: Dataset, file: File) -> None:
    """pydicom takes what there is of a file's last element without complaint."""
    last = next(reversed(list(dataset.values())), None)
    if isinstance(last, RawDataElement) and len(last.value or b"") < last.length < _UNDEFINED:
        raise cut_short(file.name)


def _value(dataset: Dataset, keyword: str) -> Any:
    """`dataset.get`, which is slow to find that an attribute is absent, as most that we ask are."""
    tag = _tag(keyword)
    return dataset[tag].value if tag in dataset.keys() else None  # noqa: SIM118


def _plain(dataset: Dataset, keyword: str, vrs: tuple[str, ...]) -> str:
    """The ASCII of an attribute of such a kind that pydicom has yet to parse, or else `""`."""
    raw = dataset.get_item(tag := _tag(keyword))
    if isinstance(raw, RawDataElement) and raw.value and (raw.VR or dictionary_VR(tag)) in vrs:
        line = raw.value.decode("latin_1").rstrip("\0 ")
        return line if line.isascii() and line.isprintable() else ""
    return ""


@cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(tag_for_keyword(keyword) or 0xFFFFFFFF)
