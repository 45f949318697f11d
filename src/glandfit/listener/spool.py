"""What the service keeps on disk, so that it can be killed at any moment.

    DIR/spool/<study>/<series>/<image>.dcm     as received
    DIR/<study>/status.json                    beside that study's results

Every name is a checksum of a UID, never the UID itself.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from glandfit.errors import InputError
from glandfit.io.output import encode_json

FORMAT_VERSION = 2
STATUS = "status.json"
_BLOCK = 4096

State = Literal["receiving", "waiting", "held", "error", "sending", "finished", "expired"]


def key_of(uid: str) -> str:
    """The file or folder name that stands for a UID."""
    return hashlib.sha256(uid.encode(errors="replace")).hexdigest()[:20]


@dataclass
class Status:
    """The content of `status.json`. `docs/listener.md` explains the states."""

    study_uid: str = ""
    state: State = "receiving"
    message: str = ""
    interrupted: bool = True
    """Whether a transfer is under way, or the last one broke off."""
    finished: list[Version] = field(default_factory=list)
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Version:
    """One result of a study. A better series, or more slices, give the study another."""

    fingerprint: str
    """A checksum of the images and options that it was made from."""
    series_uid: str
    slices: int
    verdict: str
    sent_at: float | None = None
    """When it was delivered, in seconds since 1970."""
    series_number: int | None = None
    warning: str = ""
    """What the destination warned of when it took it."""


class Spool:
    """The received images and each study's status. Not thread-safe: `Studies` holds the lock."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.folder, self.limit_bytes = folder, limit_bytes
        self._root = folder / "spool"
        self._lock = FileLock(self._root / "lock", thread_local=False)
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            _sync(folder)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another listener is using {folder}. Give each its own.") from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {folder}: {error.strerror}. Choose another output."
            ) from error
        for abandoned in self._root.glob("*/*/*.part"):
            abandoned.unlink()
        self._sizes = {
            study.name: sum(_blocks(image.stat().st_size) for image in study.glob("*/*.dcm"))
            for study in self._root.glob("[0-9a-f]" * len(key_of("")))
        }

    def close(self) -> None:
        self._lock.release()

    @property
    def keys(self) -> list[str]:
        """The keys of the studies that have images here."""
        return list(self._sizes)

    def images(self, key: str) -> Path:
        return self._root / key

    def results(self, key: str) -> Path:
        return self.folder / key

    def age_s(self, key: str) -> float:
        """Seconds since a study's last image came."""
        stamps = [series.stat().st_mtime for series in self.images(key).glob("*")]
        return time.time() - max(stamps, default=0)

    def path_of(self, key: str, series_uid: str, image_uid: str) -> Path:
        return self.images(key) / key_of(series_uid) / f"{key_of(image_uid)}.dcm"

    def has_room(self, path: Path, size: int) -> bool:
        return sum(self._sizes.values()) + _growth(path, size) <= self.limit_bytes

    def add(self, key: str, path: Path, image: bytes) -> None:
        growth = _growth(path, len(image))
        _write_durably(path, image)
        self._sizes[key] = self._sizes.get(key, 0) + growth

    def remove(self, key: str) -> None:
        """Delete a study's images. Its results stay."""
        shutil.rmtree(self.images(key), ignore_errors=True)
        self._sizes.pop(key, None)

    def read_status(self, key: str) -> Status:
        """A study's status, in today's format. A missing or damaged one counts as interrupted."""
        path = self.results(key) / STATUS
        with suppress(OSError, KeyError, TypeError, json.JSONDecodeError, UnicodeError):
            fields = json.loads(path.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a later glandfit. Upgrade to use it.")
            finished = [Version(**each) for each in fields["finished"]]
            return Status(**fields | {"finished": finished, "format_version": FORMAT_VERSION})
        return Status()

    def write_status(self, key: str, status: Status) -> None:
        _write_durably(self.results(key) / STATUS, encode_json(asdict(status)))


def _blocks(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _growth(path: Path, size: int) -> int:
    return _blocks(size) - (_blocks(path.stat().st_size) if path.exists() else 0)


def _write_durably(path: Path, content: bytes) -> None:
    """Once this returns, the whole file outlasts a power cut."""
    created = [folder for folder in path.parents[:2] if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_suffix(".part")
    try:
        with part.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
    for entry in (path, *created):
        _sync(entry.parent)


def _sync(folder: Path) -> None:
    """Flush a folder's entries to disk. Windows cannot, and journals them by itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
