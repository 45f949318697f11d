"""Writing results: whole or not at all, and never over someone else's work.

Each folder that glandfit writes in has a ledger, `.glandfit.json`, with the checksum of every file
that it put there. A file that isn't in the ledger, or no longer matches it, is never touched. One
command at a time saves in a folder; others wait for its lock.
"""

import hashlib
import json
import logging
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from glandfit.errors import InputError
from glandfit.io.files import PathLike

LEDGER = ".glandfit.json"
LEDGER_VERSION = 2
_LOCK = ".glandfit.lock"
_STAGING = ".glandfit-staging-"


@dataclass
class _Ledger:
    format_version: int = LEDGER_VERSION
    kind: str | None = None
    """The command whose result the folder holds."""
    whole: bool = False
    result: dict[str, list[str]] = field(default_factory=dict)
    """That result's files. Each has two checksums while one run is replacing another."""
    single: dict[str, list[str]] = field(default_factory=dict)
    """Files saved on their own, which stay when the result is replaced."""
    commands: dict[str, str] = field(default_factory=dict)
    """For some of those, the checksum of the command that made them. Version 1 has none."""

    @classmethod
    def read(cls, folder: Path) -> "_Ledger":
        """A missing or damaged ledger vouches for no file."""
        with suppress(OSError, ValueError, TypeError):
            ledger = cls(**json.loads((folder / LEDGER).read_bytes()))
            files = {**ledger.result, **ledger.single}
            sound = all(_stays_inside(name) and isinstance(files[name], list) for name in files)
            if sound and isinstance(ledger.commands, dict):
                return replace(ledger, format_version=LEDGER_VERSION)
        return cls()

    def write(self, folder: Path, staging: Path) -> None:
        (staging / LEDGER).write_bytes(encode_json(asdict(self)))
        (staging / LEDGER).replace(folder / LEDGER)

    def check(self, folder: Path, names: Iterable[str]) -> None:
        for name in names:
            path, known = folder / name, self.result.get(name, []) + self.single.get(name, [])
            if path.is_symlink() or (path.exists() and file_checksum(path) not in known):
                cause = "has been edited since glandfit wrote it" if known else "already exists"
                raise InputError(f"{path} {cause}. Move it away, or choose another output.")


def encode_json(value: Any) -> bytes:
    """Indented JSON in UTF-8. NaN is refused, since JSON has no word for it."""
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def check_folder(
    folder: PathLike, *, kind: str, names: Iterable[str] = (), replaces: Collection[str] = ()
) -> None:
    """Refuse now, before a long job, a folder that `save_folder` would refuse after it."""
    folder, names = Path(folder), set(names)
    with _refusing(folder):
        _check_way_to(folder)
        ledger = _Ledger.read(folder)
        foreign = ledger.kind not in (None, kind, *replaces)
        if foreign and any((folder / each).exists() for each in ledger.result):
            cause = "corrected in `edit`" if ledger.kind == "edit" else f"of `{ledger.kind}`"
            raise InputError(
                f"{folder} holds a result {cause}, which `{kind}` would replace. "
                "Choose another folder."
            )
        ledger.check(folder, {*names, *ledger.result})
        for name in (names & ledger.single.keys()) - ledger.result.keys():
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name} is another command's output, which `{kind}` would replace. "
                    "Move it away, or choose another folder."
                )


def check_file(path: PathLike) -> None:
    """Refuse now, before a long job, a file that `save_file` would refuse after it."""
    path = Path(path)
    with _refusing(path):
        _check_way_to(path.parent, path.name)
        ledger = _Ledger.read(path.parent)
        if path.name in ledger.result and path.exists():
            raise InputError(
                f"{path} is part of a result of `{ledger.kind}`, and would be lost. "
                "Choose another name."
            )
        ledger.check(path.parent, [path.name])


def holds_whole_result(folder: PathLike) -> bool:
    """Whether a run finished saving here, and all its files are still there."""
    ledger = _Ledger.read(Path(folder))
    return ledger.whole and all((Path(folder) / name).is_file() for name in ledger.result)


def saved_result(folder: PathLike) -> tuple[str | None, list[str]]:
    """The command whose result a folder holds, or None, and the names of that result's files."""
    ledger = _Ledger.read(Path(folder))
    return ledger.kind, list(ledger.result)


def save_folder(
    folder: PathLike,
    files: Mapping[str, bytes | Path],
    *,
    kind: str,
    replaces: Collection[str] = (),
) -> Path:
    """Put one run's files in a folder, in place of the last run's.

    `result.json` goes first and comes last, so that it is only ever seen beside all of its own
    files.

    Args:
        folder: Where. It is made if need be.
        files: By name, which may hold `/`: the bytes, or a scratch file to move into place.
        kind: The command. One command never replaces another's result, which may be its input.
        replaces: The exceptions: other commands whose result this one takes over.

    Returns:
        The folder.

    Raises:
        InputError: A file there would be lost, or the folder cannot be written. Nothing changes.
    """
    folder = Path(folder)
    if outside := [name for name in files if not _stays_inside(name)]:
        raise InputError(f"{outside[0]!r} cannot be the name of a file in {folder}. Rename it.")
    with _staged(folder, folder) as staging:
        check_folder(folder, kind=kind, names=files, replaces=replaces)
        new = {}
        for name, data in files.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(data, Path):
                shutil.move(data, staging / name)
                new[name] = [file_checksum(staging / name)]
            else:
                (staging / name).write_bytes(data)
                new[name] = [_checksum(data)]
        ledger = _Ledger.read(folder)
        old = ledger.result
        ledger.kind, ledger.whole = kind, False
        ledger.result = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        ledger.single = {name: each for name, each in ledger.single.items() if name not in new}
        ledger.write(folder, staging)
        for name in sorted(old, key=lambda name: name != "result.json"):
            (folder / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (folder / parent).rmdir()
        for name in sorted(new, key=lambda name: name == "result.json"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
        ledger.result, ledger.whole = new, True
        ledger.write(folder, staging)
    return folder


def save_file(path: PathLike, data: bytes, *, command: str = "") -> Path:
    """Write one file that stands on its own, such as a model or a converted mask.

    A different file that glandfit saved there earlier is kept as `NAME.~1~`, and a warning is
    logged, unless it came from the same command.

    Args:
        path: Where. Its folder is made if need be.
        data: The file's bytes.
        command: Any text that is the same for a rerun and differs otherwise, such as the inputs'
            paths and the options. Only its checksum is stored.

    Returns:
        The path.

    Raises:
        InputError: The file there is not glandfit's, has been edited, or is part of a command's
            result; or it cannot be written. Nothing changes.
    """
    path = Path(path)
    new, made_by = _checksum(data), command and _checksum(command.encode(errors="replace"))
    with _staged(path.parent, path) as staging:
        check_file(path)
        (staging / path.name).write_bytes(data)
        ledger = _Ledger.read(path.parent)
        last = [file_checksum(path)] if path.exists() else []
        if last not in ([], [new]) and not (made_by and ledger.commands.get(path.name) == made_by):
            _keep_copy(path)
        ledger.result.pop(path.name, None)
        ledger.single[path.name], ledger.commands[path.name] = [*last, new], made_by
        ledger.write(path.parent, staging)
        (staging / path.name).replace(path)
    return path


def _keep_copy(path: Path) -> None:
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    copy = next(each for each in names if not (each.exists() or each.is_symlink()))
    shutil.copy2(path, copy)
    logging.getLogger("glandfit").warning(
        "%s held a different output, which is kept as %s.", path, copy.name
    )


@contextmanager
def _staged(folder: Path, output: Path) -> Iterator[Path]:
    """The folder's lock, and a scratch folder in it, from which a file moves atomically."""
    from filelock import FileLock

    with _refusing(output):
        staging, created = folder / f"{_STAGING}{uuid.uuid4().hex}", not folder.exists()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / _LOCK):
                try:
                    staging.mkdir()
                    yield staging
                finally:
                    # With those of commands that were killed while they saved.
                    for each in folder.glob(f"{_STAGING}*"):
                        shutil.rmtree(each, ignore_errors=True)
                    with suppress(OSError):
                        (folder / _LOCK).unlink()
        except BaseException:
            if created:
                with suppress(OSError):
                    folder.rmdir()
            raise


@contextmanager
def _refusing(output: Path) -> Iterator[None]:
    """Make a refusal of what the system will not do: a name too long, a full disk, no rights."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {output}: {error.strerror or error}. Choose another output."
        ) from error


def _check_way_to(folder: Path, name: str = "") -> None:
    """Refuse a folder that cannot be made, or a name that no file can have."""
    if any(each.is_file() for each in (folder, *folder.parents)):
        raise InputError(
            f"Cannot write in {folder}, which is a file, or lies under one. Name a folder for the "
            "output."
        )
    # Under a folder that is yet to be made, the system would not get as far as a long name.
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.is_dir())
    for part in (*folder.parts, name):
        (nearest / part).exists()


def _stays_inside(name: str) -> bool:
    path = Path(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_checksum(path: Path) -> str:
    """A file's SHA-256, or nothing if there is no file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
