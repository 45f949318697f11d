"""The checks that come before any format's reader."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeGuard

from glandfit.errors import InputError

PathLike = str | os.PathLike[str]

NIFTI_SUFFIXES = (".nii.gz", ".nii")
IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
VTK_SUFFIXES = (".vtk", ".vtp")
MESH_SUFFIXES = (".stl", ".ply", ".obj", *VTK_SUFFIXES)
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
"""Names that Windows keeps for devices."""


def is_path(source: object) -> TypeGuard[PathLike]:
    """Whether an input is a path, as against an object in memory."""
    return isinstance(source, str | os.PathLike)


def is_same(one: object, other: object) -> bool:
    """Whether two inputs are one file, or one object."""
    if is_path(one) and is_path(other):
        return Path(one).expanduser().resolve() == Path(other).expanduser().resolve()
    return one is other


def name_of(source: object, role: str) -> str:
    """What to call an input at the start of a message."""
    return str(source) if is_path(source) else f"The {role}"


def suffix_of(path: PathLike) -> str:
    """The extension in lower case, both parts of `.nii.gz` and its like included."""
    name = Path(path).name.lower()
    compound = (".nii.gz", ".seg.nrrd", ".mrk.json")
    return next((each for each in compound if name.endswith(each)), Path(name).suffix)


def stem_of(path: PathLike) -> str:
    """The name without the extension of a format that glandfit reads."""
    name, suffix = Path(path).name, suffix_of(path)
    known = suffix in (
        *IMAGE_SUFFIXES,
        *MESH_SUFFIXES,
        ".dcm",
        ".zip",
        ".mrk.json",
        ".fcsv",
        ".csv",
    )
    stem = name[: -len(suffix)] if known else name
    return stem[:-4] if suffix == ".dcm" and stem.lower().endswith(".seg") else stem


def file_names(names: Iterable[str]) -> list[str]:
    """Users' names as stems that every file system takes, and that differ whatever their case."""
    made: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[^\w +.,()=-]", "_", name).encode()[:100].decode(errors="ignore")
        stem = first = plain.strip(" .") or "structure"
        count = 1
        while stem.casefold() in made or _RESERVED.fullmatch(stem):
            count += 1
            stem = f"{first.replace('.', '_')}_{count}"
        made[stem.casefold()] = stem
    return list(made.values())


def existing(source: PathLike, *, most_bytes: int | None = None) -> Path:
    """The path of a folder, or of a file that can be read and isn't empty or too large."""
    path = Path(source).expanduser()
    try:
        if path.is_dir() and most_bytes is None:
            return path
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Name the file itself.")
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    if size == 0:
        raise InputError(f"{path} is an empty file. Copy or export it again.")
    if most_bytes is not None and size > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes >> 20} MB for its kind of file.")
    return path
