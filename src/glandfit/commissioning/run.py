"""`commission`: run the phantoms, and describe the installation that ran them."""

from __future__ import annotations

import hashlib
import platform
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from glandfit.commissioning import contours, registration
from glandfit.commissioning.record import KIND, Commissioning
from glandfit.commissioning.session import Session
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.output import check_folder
from glandfit.version import __version__

PARTS = {
    "volumes": contours.volumes,
    "formats": contours.formats,
    "segmentation": contours.segmentation,
    "fusion": registration.fusion,
    "template": registration.template,
    "refusals": registration.refusals,
}
_KEPT = ("rtstruct.dcm", "report.html", "targets.csv", "needles.csv")
"""Of each run's results: what a physicist can look at, or import beside the phantoms."""


def commission(output: PathLike | None = None, *, only: Sequence[str] | str = ()) -> Commissioning:
    """Run digital phantoms with known answers through this installation.

    Args:
        output: A folder in which to save the record, the phantoms as DICOM and their results.
        only: Some of `volumes`, `formats`, `segmentation`, `fusion`, `template` and `refusals`.
            By default all. The record says which were left out.

    Returns:
        The record. Its verdict is `fail` if any figure is out of tolerance or any run broke off.

    Raises:
        InputError: A part is unknown, or the folder holds someone else's files.

    Example:
        >>> glandfit.commission(only="refusals")
        <Commissioning pass: 4 of 4 checks within tolerance, in a partial run>
    """
    named = re.findall(r"[^\s,]+", only if isinstance(only, str) else ",".join(only))
    if unknown := [each for each in named if each not in PARTS]:
        raise InputError(f"There is no part {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
    if output is not None:
        check_folder(output, kind=KIND, names=("result.json", "report.html", "checks.csv"))
    date = datetime.now().astimezone().replace(microsecond=0)
    left_out = tuple(each for each in PARTS if named and each not in named)
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(folder := Path(scratch))
        for name, part in PARTS.items():
            if name not in left_out:
                part(session)
        kept = [
            *folder.glob("phantoms/**/*.*"),
            *(p for n in _KEPT for p in folder.glob(f"runs/*/{n}")),
        ]
        data = {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(kept)}
    phantoms = {name: each.description for name, each in session.phantoms.items()}
    record = Commissioning(
        date, tuple(session.checks), left_out, _installation(), phantoms, session.commands, data
    )
    if output is not None:
        record.save(output)
    return record


def _installation() -> dict[str, Any]:
    package, code = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*"), key=Path.as_posix):
        if path.suffix in (".py", ".html", ".js", ".css"):
            code.update(path.relative_to(package).as_posix().encode() + b"\0" + path.read_bytes())
    models = {
        path.stem: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(package.glob("models/*.model"))
    }
    return {
        "version": __version__,
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "system": platform.platform(),
        "computer": platform.node(),
        "code_sha256": code.hexdigest(),
        "model_sha256": models,
        "libraries": _libraries(),
    }


def _libraries() -> dict[str, str]:
    """The installed version of each library that glandfit requires."""
    found = {}
    with suppress(metadata.PackageNotFoundError):
        for requirement in metadata.requires("glandfit") or ():
            if "extra" not in requirement:
                name = re.split(r"[^\w.-]", requirement)[0]
                with suppress(metadata.PackageNotFoundError):
                    found[name] = metadata.version(name)
    return found
