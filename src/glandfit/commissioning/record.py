"""The record of a commissioning run, and its files."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from glandfit.io.files import PathLike
from glandfit.io.output import encode_json, save_file, save_folder
from glandfit.io.tables import encode_table
from glandfit.pipeline.verdict import Level

FORMAT_VERSION = 1
KIND = "commission"


@dataclass(frozen=True)
class Check:
    """One measured figure beside its true value.

    Attributes:
        test: The test that it belongs to.
        what: What was measured.
        expected: The true value.
        measured: What the program gave.
        tolerance: How far apart the two may be, in words.
        passed: Whether they are.
        unit: Of `expected` and `measured`.
    """

    test: str
    what: str
    expected: float | str
    measured: float | str
    tolerance: str
    passed: bool
    unit: str = ""

    def __str__(self) -> str:
        measured, expected = (
            f"{each} {self.unit}".strip() for each in (self.measured, self.expected)
        )
        return f"{self.test}. {self.what}: {measured}; expected {expected} ({self.tolerance})."


@dataclass(frozen=True, eq=False, repr=False)
class Commissioning:
    """The dated record of running the phantoms through this installation.

    Attributes:
        date: When the run began, with its time zone.
        checks: Every figure, with its true value and tolerance.
        left_out: The parts that were not asked for.
        installation: Versions, and the SHA-256 of the program's code and models.
        phantoms: What each phantom holds, by its folder's name.
        commands: The command lines that repeat each test, from the saved folder.
        data: The phantoms' files and the program's results, by name.

    Example:
        >>> record = glandfit.commission(only="refusals")
        >>> record.verdict, record.checks[0].what
        ('pass', 'A scan with a missing slice')
    """

    date: datetime
    checks: tuple[Check, ...]
    left_out: tuple[str, ...]
    installation: Mapping[str, Any]
    phantoms: Mapping[str, str]
    commands: Mapping[str, list[str]]
    data: Mapping[str, bytes]

    def __repr__(self) -> str:
        return f"<Commissioning {self.verdict}: {self.headline}>"

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html

        facts = {"Date": self.date.isoformat(), "Result": self.headline}
        return notebook_html(f"Commissioning: {self.verdict}", facts, reasons=self.reasons)

    @property
    def verdict(self) -> Level:
        """`pass` if every check is within its tolerance, and otherwise `fail`."""
        return "pass" if self.checks and not self.reasons else "fail"

    @property
    def reasons(self) -> tuple[str, ...]:
        """A sentence for each check that failed."""
        return tuple(str(each) for each in self.checks if not each.passed)

    @property
    def headline(self) -> str:
        """How many checks passed, and whether the run was partial."""
        passed = sum(each.passed for each in self.checks)
        partial = ", in a partial run" * bool(self.left_out)
        return f"{passed} of {len(self.checks)} checks within tolerance{partial}"

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "date": self.date.isoformat(),
            "left_out": list(self.left_out),
            "checks": [asdict(each) for each in self.checks],
            "installation": dict(self.installation),
            "phantoms": dict(self.phantoms),
            "commands": dict(self.commands),
            "checksums_sha256": hashlib.sha256(self._checksums()).hexdigest(),
        }

    def files(self) -> dict[str, bytes]:
        """What `save` writes, by name, apart from the dated copies."""
        from glandfit.report.page import render

        summary, tests = self.to_json(), dict.fromkeys(each.test for each in self.checks)
        page = render(
            "commissioning.html",
            title="Commissioning record",
            case=self.date.isoformat(" ", "minutes"),
            record=summary,
            headline=self.headline,
            tests={test: [each for each in self.checks if each.test == test] for test in tests},
        )
        return {
            **self.data,
            "SHA256SUMS": self._checksums(),
            "checks.csv": encode_table(summary["checks"]),
            "report.html": page.encode(),
            "result.json": encode_json(summary),
        }

    def save(self, folder: PathLike) -> Path:
        """Write the record, the phantoms and the results, in place of the last run's.

        A dated copy of the record goes into `records/`, where later runs leave it.
        """
        files = self.files()
        saved = save_folder(folder, files, kind=KIND)
        stamp = self.date.astimezone(UTC).strftime("%Y-%m-%dT%H%M%SZ")
        for name in ("report.html", "result.json", "SHA256SUMS"):
            save_file(saved / "records" / f"{stamp}-{name}", files[name])
        return saved

    def _checksums(self) -> bytes:
        """In the form that `sha256sum --check` reads."""
        lines = (
            f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in self.data.items()
        )
        return "".join(lines).encode()
