"""The record of what a result was made from, by which `edit` finds the scan again.

`result.json` names no path, so that it can be shared. This record is a hidden file beside it. Its
paths are relative to the result, so both can move together, and checksums tell whether what lies
there is still the same.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.files import PathLike
from glandfit.io.output import file_checksum

INPUTS = ".inputs.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Inputs:
    """What `inputs_file` recorded.

    Attributes:
        arguments: The call's arguments by name, with each path leading from here to its file.
        scan_checksum: The `scan_checksum` of the scan, or empty.
        lost: A sentence by argument, for each whose file is gone, has changed or never existed.
    """

    arguments: dict[str, Any] = field(default_factory=dict)
    scan_checksum: str = ""
    lost: dict[str, str] = field(default_factory=dict)


def inputs_file(
    folder: PathLike, arguments: Mapping[str, object], scan: Volume | str | None = None
) -> dict[str, bytes]:
    """The record, by its name, to be saved among a result's files.

    Args:
        folder: Where the result is saved.
        arguments: Of the call that made it. A `Path` is a file or folder, while a string is only
            text. Lists are followed. An object in memory is recorded as having no file.
        scan: The scan as it was read, or its `scan_checksum`. This stands in for the checksum of
            the argument `scan`.

    Example:
        >>> from pathlib import Path
        >>> list(inputs_file("out", {"scan": Path("t2.nii.gz"), "series": None}))
        ['.inputs.json']
    """
    start = Path(folder).expanduser().resolve()
    record = {
        "format_version": FORMAT_VERSION,
        "scan_checksum": scan_checksum(scan) if isinstance(scan, Volume) else scan or "",
        "arguments": {
            name: _stored(value, start, checked=name != "scan" or scan is None)
            for name, value in arguments.items()
        },
    }
    return {INPUTS: (json.dumps(record, indent=1) + "\n").encode()}


def read_inputs(folder: Path) -> Inputs:
    """The record in a result's folder. It is empty if there is none, as in release 0.1.0.

    Raises:
        InputError: It is damaged, or from a later release.
    """
    path, lost = folder / INPUTS, dict[str, str]()
    if not path.is_file():
        return Inputs()

    def restored(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [restored(name, each) for each in value]
        if not isinstance(value, dict):
            return value
        if "path" not in value:
            lost[name] = f"Its {name} was given from Python, and not as a file."
            return None
        found = Path(os.path.normpath(folder.resolve() / value["path"]))
        if not found.exists():
            lost[name] = f"{found} is no longer there."
        elif value.get("sha256") and value["sha256"] != file_checksum(found):
            lost[name] = f"{found} has changed since."
        return found

    try:
        record = json.loads(path.read_bytes())
        later = record["format_version"] > FORMAT_VERSION
        arguments = {} if later else {k: restored(k, v) for k, v in record["arguments"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged. Delete it, and name the inputs again.") from error
    if later:
        raise InputError(f"{folder} was written by a later glandfit. Upgrade to edit it.")
    return Inputs(arguments, str(record.get("scan_checksum", "")), lost)


def scan_checksum(scan: Volume) -> str:
    """Tells one scan from another by a sample of its voxels, whatever its file's format."""
    sample = np.ascontiguousarray(scan.axial().array[:, ::5, ::5], "<f4")
    return hashlib.sha256(sample.data).hexdigest()


def _stored(value: object, start: Path, *, checked: bool) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_stored(each, start, checked=checked) for each in value]
    if not isinstance(value, os.PathLike):
        return {}
    path = Path(value).expanduser().resolve()
    # On Windows no relative path leads to another drive.
    relative = Path(os.path.relpath(path, start)) if path.drive == start.drive else path
    return {"path": relative.as_posix(), "sha256": file_checksum(path) if checked else ""}
