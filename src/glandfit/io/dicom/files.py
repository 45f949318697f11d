"""Finding the files of a study, in folders or in a zip, whatever they are called."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from glandfit.errors import InputError
from glandfit.io.files import PathLike

MAX_FILES = 200_000
MAX_FILE_BYTES = 2 << 30
_PREAMBLE = 128
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


class File(NamedTuple):
    """A file on disk or in a zip."""

    name: str
    open: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: PathLike) -> "File":
        return cls(str(path), lambda: open(path, "rb"))  # noqa: PTH123

    def start(self, size: int = _PREAMBLE + 4) -> bytes:
        """The first bytes."""
        try:
            with self.open() as stream:
                return stream.read(size)
        except (OSError, *_DAMAGED_ZIP) as error:
            raise InputError(f"{self.name} cannot be read ({error}). Copy it again.") from error


def starts_like_dicom(start: bytes) -> bool:
    """Whether a file has DICOM's mark, or opens on one of the first tags, as old exports do."""
    bare = len(start) > 8 and start[0] in (2, 8) and start[1] == start[3] == 0 and start[2] <= 0x16
    return start[_PREAMBLE : _PREAMBLE + 4] == b"DICM" or bare


def is_dicom(source: PathLike) -> bool:
    """Whether this is a DICOM file, or a folder or zip that holds one."""
    with suppress(InputError), files_in(Path(source)) as files:
        return any(starts_like_dicom(file.start()) for file in files)
    return False


@contextmanager
def files_in(path: Path) -> Iterator[Iterator[File]]:
    """Every file under a folder or in a zip, in a fixed order; or the one file named."""
    if path.is_dir():
        yield _limited(_walk(str(path), set()), path)
    elif File.at(path).start().startswith(b"PK\x03\x04"):
        try:
            archive = zipfile.ZipFile(path)
        except _DAMAGED_ZIP as error:
            raise InputError(f"{path} is a damaged or incomplete zip. Copy it again.") from error
        with archive:
            yield _limited(_members(archive, path), path)
    else:
        yield iter([File.at(path)])


def files_beside(path: Path) -> Iterator[File]:
    """The files in the same folder as this one, itself included."""
    return _limited(
        (File.at(each) for each in sorted(path.parent.iterdir()) if each.is_file()), path
    )


def _walk(folder: str, visited: set[str]) -> Iterator[File]:
    """A folder's files and then its folders', through links, but into no folder twice."""
    if (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        files = [entry.path for entry in entries if entry.is_file()]
        below = [entry.path for entry in entries if entry.is_dir()]
    except OSError:
        return  # As `lost+found` on a disk, or a link that leads round in a circle.
    yield from map(File.at, files)
    for each in below:
        yield from _walk(each, visited)


def _members(archive: zipfile.ZipFile, path: Path) -> Iterator[File]:
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        if member.flag_bits & 1:
            raise InputError(f"{path} needs a password. Unpack it, and name the folder.")
        if member.file_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} holds a file over the limit of {MAX_FILE_BYTES >> 30} GB. "
                "Unpack it, and name the folder of the series."
            )
        if not member.is_dir():
            yield File(f"{path}/{member.filename}", partial(archive.open, member))


def _limited(files: Iterator[File], path: Path) -> Iterator[File]:
    yield from islice(files, MAX_FILES)
    if next(files, None):
        raise InputError(f"{path} holds over {MAX_FILES:,} files. Name the folder of one study.")
