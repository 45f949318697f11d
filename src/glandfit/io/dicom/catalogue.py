"""Sorting a study's files into series, at the cost of part of one header a series."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from pydicom import Dataset
from pydicom.tag import Tag

from glandfit.errors import InputError
from glandfit.io.dicom.acquisition import BRIEF_KEYWORDS, rules_out_t2
from glandfit.io.dicom.datasets import number, parsing, read_dataset, text
from glandfit.io.dicom.files import File, starts_like_dicom
from glandfit.io.dicom.skim import skim

_PEEK_BYTES = (6 << 10, 48 << 10, 2 << 20)
"""The series' UID is within the first, unless long references or private data come before it."""
_DICOMDIR_CLASS = b"1.2.840.10008.1.3.10"
_SERIES_UID = re.compile(rb"\x20\x00\x0e\x00(?:UI.\0|.\0\0\0)([0-9.]{1,64})[\0 ]?(\x20\0..)", re.S)
"""With the next tag. A UID that a file only refers to mostly closes its sequence item instead."""
_OWN_KEYWORDS = ("SeriesInstanceUID", "SeriesNumber", "FrameOfReferenceUID")
_BRIEF_TAGS = {
    int(Tag(keyword)) for keyword in (*BRIEF_KEYWORDS, *_OWN_KEYWORDS, "PatientID", "PatientName")
}

_Mark = tuple[tuple[bytes, bytes, int], ...]


@dataclass(eq=False)
class Entry:
    """The files of one series. Its headers are parsed only as they are asked for."""

    uid: str
    brief: Dataset
    """A few attributes of the first file: the series' names, its patient and its technique."""
    files: list[File] = field(default_factory=list)
    _headers: dict[File, Dataset] = field(default_factory=dict, repr=False)

    def header_of(self, file: File) -> Dataset:
        """The header of one of its files, parsed once. A damaged one raises `InputError`."""
        if file not in self._headers:
            self._headers[file] = read_dataset(file)
        return self._headers[file]

    @cached_property
    def first(self) -> Dataset:
        """The first file's header, or `brief` if the rest of it is damaged."""
        return self._sound(0) or self.brief

    @cached_property
    def samples(self) -> list[Dataset]:
        """Image headers from the start, middle and end: a scout picture may lead a series."""
        headers = [self.first]
        for index in sorted({len(self.files) // 2, len(self.files) - 1} - {0}):
            if header := self._sound(index):
                headers.append(header)
        return [each for each in headers if "Rows" in each and not _is_derived_object(each)]

    @property
    def is_images(self) -> bool:
        """Whether the series is a scan, and not a report, a structure set or the like."""
        return rules_out_t2(self.brief) or bool(self.samples)

    @property
    def header(self) -> Dataset:
        return (self.samples or [self.first])[0]

    @cached_property
    def number(self) -> int | None:
        value = number(self.brief, "SeriesNumber")
        return None if value is None else int(value)

    @property
    def description(self) -> str:
        return text(self.brief, "SeriesDescription") or text(self.brief, "ProtocolName")

    def _sound(self, index: int) -> Dataset | None:
        try:
            return self.header_of(self.files[index])
        except InputError:
            return None

    def __str__(self) -> str:
        name = f"series {self.uid if self.number is None else self.number}"
        return f'{name} "{self.description}"' if self.description else name


def catalogue(files: Iterable[File]) -> tuple[list[Entry], list[File]]:
    """The series in order of number, and the DICOM files too damaged to belong to one.

    A file joins an earlier one's series without being parsed if it shows the same series UIDs at
    about the same places.
    """
    entries: dict[str, Entry] = {}
    seen: dict[_Mark, Entry] = {}
    damaged = []
    for file in files:
        start = file.start(_PEEK_BYTES[0])
        if not starts_like_dicom(start):
            continue
        if (mark := _mark(start)) not in seen:
            mark = _mark(start := file.start(_PEEK_BYTES[1]))
        if (entry := seen.get(mark)) is None:
            uid, brief = _brief(file, start)
            if not uid:
                if b"DICM" in start[:132] and _DICOMDIR_CLASS not in start[:512]:
                    damaged.append(file)
                continue
            entry = entries.setdefault(uid, Entry(uid, brief))
            for mark in (_mark(start[: _PEEK_BYTES[0]]), _mark(start)):
                if any(each[0] == uid.encode() for each in mark):
                    seen[mark] = entry
        entry.files.append(file)
    return sorted(entries.values(), key=lambda entry: (entry.number or 0, entry.uid)), damaged


def _mark(start: bytes) -> _Mark:
    return tuple((each[1], each[2], each.start() >> 8) for each in _SERIES_UID.finditer(start))


def _brief(file: File, start: bytes) -> tuple[str, Dataset]:
    """The UID of a file's series, which is empty if it cannot be read, and `Entry.brief`."""
    try:
        with parsing(file.name):
            brief = (
                skim(start, _BRIEF_TAGS)
                or skim(file.start(_PEEK_BYTES[2]), _BRIEF_TAGS)
                or read_dataset(file)
            )
            return text(brief, "SeriesInstanceUID"), brief
    except InputError:
        return "", Dataset()


def _is_derived_object(header: Dataset) -> bool:
    """Some objects have pixels and are no scan."""
    return text(header, "Modality") in ("SEG", "RTDOSE")
