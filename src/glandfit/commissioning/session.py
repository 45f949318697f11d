"""One commissioning run: a working folder, the commands that ran in it, and their checks."""

from __future__ import annotations

import importlib
import json
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from glandfit.commissioning.phantoms import Phantom
from glandfit.commissioning.record import Check
from glandfit.errors import InputError

_TIMEOUT_S = 300
_FLAGS = {"margins": "margin"}


@dataclass
class Session:
    """Collects checks. Phantoms lie in `folder / "phantoms"`, and results in `folder / "runs"`."""

    folder: Path
    checks: list[Check] = field(default_factory=list)
    phantoms: dict[str, Phantom] = field(default_factory=dict)
    commands: dict[str, list[str]] = field(default_factory=dict)
    """The command lines behind each test."""
    _test: str = ""

    def add(self, phantom: Phantom) -> Path:
        """Write a phantom that goes into the record, and give its folder."""
        self.phantoms[phantom.name] = phantom
        return self.write(f"phantoms/{phantom.name}", phantom.files)

    def write(self, folder: str, files: Mapping[str, bytes]) -> Path:
        """Write files into a folder of this session."""
        for name, data in files.items():
            (path := self.folder / folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return self.folder / folder

    @contextmanager
    def test(self, title: str) -> Iterator[None]:
        """Group some checks. If anything raises, that is a failed check and the run goes on."""
        self._test = title
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".replace(str(self.folder), ".")
            self.checks.append(Check(title, "Runs to its end", "yes", cause, "exact", False))

    def run(self, command: str, name: str, *inputs: Path, **options: Any) -> Path:
        """Run a command through its public function, and give the folder of its result."""
        output = self.folder / "runs" / name
        self._record(command, [*inputs, "-o", output], options)
        _function(command)(*inputs, **options).save(output)
        return output

    def convert(self, source: Path, name: str, **options: Any) -> Path:
        """Run `convert`, and give the file that it wrote."""
        output = self.folder / "runs" / "convert" / name
        self._record("convert", [source, output], options)
        _function("convert")(source, output, **options)
        return output

    def run_program(self, command: str, *inputs: Path) -> Any:
        """Run a command as a program of its own, and give what it prints with `--json`."""
        self._record(command, [*inputs, "--json"], {})
        words = [sys.executable, "-m", "glandfit", command, *map(str, inputs), "--json"]
        done = subprocess.run(words, capture_output=True, timeout=_TIMEOUT_S, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr.decode(errors="replace").strip()[-300:])
        return json.loads(done.stdout)

    def near(self, what: str, measured: float, expected: float, within: float, unit: str) -> None:
        """Check a figure against its true value. A `unit` of `%` is a share of a volume in ml."""
        allowed, shown = (expected * within / 100, "ml") if unit == "%" else (within, unit)
        passed = abs(measured - expected) <= allowed
        self._add(what, expected, measured, f"±{within:g} {unit}".strip(), passed, shown)

    def at_most(self, what: str, measured: float, limit: float, unit: str = "mm") -> None:
        """Check an error, whose true value is 0."""
        self._add(what, 0.0, measured, f"at most {limit:g} {unit}".strip(), measured <= limit, unit)

    def at_least(self, what: str, measured: float, limit: float, ideal: float = 1.0) -> None:
        """Check a score that has no unit."""
        self._add(what, ideal, measured, f"at least {limit:g}", measured >= limit, "")

    def equal(self, what: str, measured: str, expected: str) -> None:
        """Check a word."""
        self.checks.append(
            Check(self._test, what, expected, measured, "exact", measured == expected)
        )

    def refused(self, what: str, cause: str, attempt: Callable[[], object]) -> None:
        """Check that bad input is refused with a message that holds `cause`."""
        try:
            attempt()
        except InputError as error:
            outcome = "refused" if cause in str(error) else "refused, but for another cause"
        else:
            outcome = "accepted"
        self.equal(what, outcome, "refused")

    def _add(
        self, what: str, expected: float, measured: float, tolerance: str, passed: Any, unit: str
    ) -> None:
        value = round(float(measured), 3) + 0.0 if np.isfinite(measured) else str(measured)
        true = round(float(expected), 3)
        self.checks.append(Check(self._test, what, true, value, tolerance, bool(passed), unit))

    def _record(self, command: str, words: list[Any], options: Mapping[str, Any]) -> None:
        """Note the command line that does the same as a call of the command's function."""
        for key, value in options.items():
            flag = "--" + _FLAGS.get(key, key).replace("_", "-")
            for each in value if isinstance(value, list) else [value]:
                words += [flag] if each is True else [flag, each]
        shown = (self._shown(each) if isinstance(each, Path) else str(each) for each in words)
        self.commands.setdefault(self._test, []).append(shlex.join(["glandfit", command, *shown]))

    def _shown(self, path: Path) -> str:
        """A path for a command line. A repeat writes beside the recorded results, not over them."""
        first, *rest = path.relative_to(self.folder).parts
        return "/".join(["repeat" if first == "runs" else first, *rest])


def _function(command: str) -> Any:
    """The package's public function, looked up as a user's program would."""
    return getattr(importlib.import_module("glandfit"), command)
