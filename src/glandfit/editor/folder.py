"""A result's folder under editing: the corrected result on top, and the first one kept within."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from glandfit.editor.journal import JOURNAL, Journal, locked
from glandfit.errors import InputError
from glandfit.io.output import check_folder, save_folder, saved_result
from glandfit.pipeline.sources import inputs_file, read_inputs

KIND = "edit"
RESULT = "result.json"
AUTOMATIC, EARLIER = "automatic", "earlier"
"""Where the first result is kept: the second if that was itself edited, and its steps are lost."""
_REPLACES = ("segment", "batch", "fuse")


def summary_in(folder: Path) -> dict[str, Any]:
    """The content of a folder's `result.json`, which is empty if it has none."""
    try:
        summary = json.loads((folder / RESULT).read_bytes())
        return dict(summary.items())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{folder / RESULT} is damaged. Make the result again.") from error


def checksum(folder: Path) -> str:
    """Tells one result from another. A folder without one, as for a new fusion, gives `none`."""
    paths = [folder / name for name in (RESULT, "mask.nii.gz")]
    parts = [path.read_bytes() for path in paths if path.is_file()]
    return hashlib.sha256(b"".join(parts)).hexdigest() if paths[0].is_file() else "none"


def files_in(folder: Path) -> dict[str, bytes]:
    """A result's files by name, whether or not its ledger has come with it."""
    names = saved_result(folder)[1] or [
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if not re.match(rf"\.|({AUTOMATIC}|{EARLIER})/", path.relative_to(folder).as_posix())
    ]
    return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}


@dataclass(frozen=True)
class Folder:
    """An open result.

    Attributes:
        path: The folder.
        base: The `checksum` of the result that the steps start from.
        notice: What the user must be told on opening it, if anything.
    """

    path: Path
    base: str
    notice: str = ""

    @classmethod
    def opened(cls, path: Path) -> Folder:
        """Take up a folder's journal, or begin one.

        Raises:
            InputError: Saving there would be refused.
        """
        try:
            check_folder(path, kind=KIND, names=[RESULT], replaces=_REPLACES)
        except InputError as error:
            raise InputError(f"{error} To edit a copy, give -o.") from error
        with locked(path):
            journal, notice = Journal.read(path), ""
            if journal.base and cls(path, journal.base).is_current:
                return cls(path, journal.base)
            if journal.steps:
                spare = next(p for n in count(1) if not (p := path / f"{JOURNAL}.~{n}~").exists())
                (path / JOURNAL).replace(spare)
                notice = (
                    "The result that earlier steps started from has been replaced or removed, so "
                    f"they were set aside as {spare.name}. This is the result as it was last saved."
                )
            Journal(checksum(path), journal.revision + 1).write(path)
        return cls(path, checksum(path), notice)

    @property
    def is_current(self) -> bool:
        """Whether the folder still holds the first result, or one that was edited from it."""
        return self._first() is not None

    @property
    def first(self) -> Path:
        """Where the result lies that the steps start from.

        Raises:
            InputError: Another command has replaced it.
        """
        if (found := self._first()) is None or Journal.read(self.path).base != self.base:
            raise InputError(
                f"Another command has replaced the result in {self.path}, so nothing was saved. "
                "Start the editor again."
            )
        return found

    def save(self, files: Mapping[str, bytes]) -> None:
        """Put an edited result on top. The first stays whole, and other commands' records too."""
        first, kind = self.first, saved_result(self.path)[0]
        before = files_in(self.path)
        if first == self.path and RESULT in before:
            kept = {name: data for name, data in before.items() if not name.startswith(".")}
            if "report.html" in kept:
                kept["report.html"] = kept["report.html"].replace(
                    b'<a href="../', b'<a href="../../'
                )
            place = self.path / (EARLIER if kind == KIND else AUTOMATIC)
            if (recorded := read_inputs(self.path)).arguments:
                kept |= inputs_file(place, recorded.arguments, recorded.scan_checksum or None)
            save_folder(place, kept, kind=kind or KIND, replaces=_REPLACES)
        records = {name: data for name, data in before.items() if name.startswith(".")}
        save_folder(self.path, {**records, **files}, kind=KIND, replaces=_REPLACES)

    def restore(self) -> None:
        """Put the first result back on top, since every step has been undone."""
        if (first := self.first) == self.path:
            return
        files = files_in(first)
        if "report.html" in files:
            files["report.html"] = files["report.html"].replace(b'<a href="../../', b'<a href="../')
        records = {k: v for k, v in files_in(self.path).items() if k.startswith(".")}
        kind = saved_result(first)[0] or KIND
        save_folder(self.path, {**files, **records}, kind=kind, replaces=(KIND,))

    def _first(self) -> Path | None:
        if checksum(self.path) == self.base:
            return self.path
        if saved_result(self.path)[0] != KIND:
            return None
        kept = (self.path / name for name in (AUTOMATIC, EARLIER))
        return next((each for each in kept if checksum(each) == self.base), None)
