"""The cases that one editor serves: a single one, or those of a batch."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from glandfit.cohort.batch_summary import record_edit
from glandfit.cohort.discovery import SUMMARY, UNFINISHED
from glandfit.editor.case import Case, Content
from glandfit.editor.contour import ContourCase
from glandfit.editor.folder import Folder, summary_in
from glandfit.editor.journal import Journal, locked
from glandfit.editor.saved import read_saved
from glandfit.editor.steps import one_of
from glandfit.errors import InputError
from glandfit.io.output import save_file
from glandfit.io.tables import encode_table, read_table
from glandfit.pipeline.sources import read_inputs

ACCEPTED = "accepted.csv"
_ORDER = ("fail", "review", "pass")
_KEPT_OPEN = 2


class Worklist:
    """One case."""

    def __init__(self, case: Case) -> None:
        self._case = case

    def listing(self) -> Content:
        """The `cases` as the page lists them, and whether they are a batch."""
        return {"cases": [{"name": self._case.layout()["name"]}], "is_batch": False}

    def case(self, number: int) -> Case:
        """One of them, which is opened if need be.

        Raises:
            InputError: There is no such case, or it cannot be opened.
        """
        one_of(number, [0])
        return self._case

    def revision(self, number: int) -> int:
        """That of a case's journal."""
        return self.case(number).journal.revision

    def act(self, number: int, action: str, revision: object, step: object) -> Content:
        """As `Case.act`."""
        return self.case(number).act(action, revision, step)


@dataclass(frozen=True)
class _Entry:
    name: str
    folder: Path
    scan: Path | None
    """Where the user says that it is now."""


class BatchWorklist(Worklist):
    """A batch's cases, the most doubtful first. The accepted ones are listed for `train`.

    Args:
        folder: The output of `batch`.
        cohort: The folder or manifest of its scans, if they are no longer where they were.
    """

    def __init__(self, folder: Path, cohort: Path | None = None) -> None:
        if (folder / UNFINISHED).exists():
            raise InputError(f"The batch in {folder} has not finished. Run it again first.")
        rows = read_table(folder / SUMMARY, ["case", "verdict", "folder"]).rows
        # Only a folder that is really there will do, whatever the table has been changed to say.
        inner = {each.name: each for each in folder.iterdir() if each.is_dir()}
        rows = [row for row in rows if row["verdict"] in _ORDER and row["folder"] in inner]
        if not rows:
            raise InputError(f"No case of the batch in {folder} has a result. See its {SUMMARY}.")
        rows.sort(key=lambda row: (_ORDER.index(row["verdict"]), row.get("expected_dice") or "1"))
        root = cohort and (cohort if cohort.is_dir() else cohort.parent)
        self.folder, self._opening = folder, threading.Lock()
        self._entries = [
            _Entry(row["case"].removeprefix("'"), inner[row["folder"]], root and root / row["scan"])
            for row in rows
        ]
        self._opened = lru_cache(_KEPT_OPEN)(self._open)

    def listing(self) -> Content:
        cases: list[Content] = []
        for entry in self._entries:
            cases.append({"name": entry.name, "verdict": "damaged"})
            with suppress(InputError):
                journal = Journal.read(entry.folder)
                cases[-1] |= {
                    "verdict": summary_in(entry.folder).get("verdict", ""),
                    "accepted": _is_accepted(entry.folder, journal) and not journal.is_unsaved,
                    "unsaved": journal.is_unsaved,
                }
        return {"cases": cases, "is_batch": True}

    def case(self, number: int) -> Case:
        with self._opening:
            return self._opened(self._entry(number))

    def revision(self, number: int) -> int:
        return Journal.read(self._entry(number).folder).revision

    def act(self, number: int, action: str, revision: object, step: object) -> Content:
        state = super().act(number, action, revision, step)
        if action == "accept" or (action == "save" and (self.folder / ACCEPTED).exists()):
            with locked(self.folder):
                save_file(self.folder / ACCEPTED, self._accepted(), command="edit")
        return state

    def _entry(self, number: int) -> _Entry:
        return self._entries[one_of(number, range(len(self._entries)))]

    def _open(self, entry: _Entry) -> Case:
        return open_contour(entry.folder, entry.scan, name=entry.name)

    def _accepted(self) -> bytes:
        """A manifest of the accepted cases, with paths that lead from the batch's folder."""
        start, rows = self.folder.resolve(), []
        for entry in sorted(self._entries, key=lambda entry: entry.name):
            if _is_accepted(entry.folder, Journal.read(entry.folder)):
                summary = summary_in(entry.folder)
                scan = Path(entry.scan or read_inputs(entry.folder).arguments["scan"]).resolve()
                image = Path(os.path.relpath(scan, start)) if scan.drive == start.drive else scan
                rows.append(
                    {
                        "case": entry.name,
                        "image": image.as_posix(),
                        "mask": f"{entry.folder.name}/mask.nii.gz",
                        "series": (summary.get("series") or {}).get("uid"),
                        "add": "|".join(f"{entry.folder.name}/{each}" for each in _drawn(summary)),
                        "edited": "yes" if summary.get("edited") else "no",
                    }
                )
        return encode_table(rows) if rows else b"case,image,mask\r\n"


def open_contour(
    path: Path,
    scan: Path | None,
    series: str | None = None,
    images: Sequence[Path] = (),
    name: str | None = None,
) -> ContourCase:
    """Open a result of `segment`. If it is a case of a batch, saving keeps the summary true."""
    folder, batch = Folder.opened(path), path.resolve().parent
    saved = read_saved(path, folder.first, scan, series)
    if not ((path / ".batch.json").is_file() and (batch / SUMMARY).is_file()):
        return ContourCase(folder, saved, images)
    rows = read_table(batch / SUMMARY, ["case", "folder"]).rows
    own = (row["case"].removeprefix("'") for row in rows if row["folder"] == path.resolve().name)
    case = ContourCase(folder, saved, images, name or next(own, None), "../index.html")
    case.on_saved = partial(record_edit, batch, path.resolve().name)
    return case


def _is_accepted(folder: Path, journal: Journal) -> bool:
    """An acceptance lapses if another command has since replaced the result."""
    return journal.is_accepted and Folder(folder, journal.base).is_current


def _drawn(summary: Content) -> list[str]:
    """The files of the volumes, besides the gland, that a person drew or corrected."""
    made = {row["name"] for row in summary.get("targets", ())}
    rows = [row for row in summary.get("structures", ())[1:] if row["name"] not in made]
    drawn = (row["file"] for row in rows if row["origin"] != "automatic" and row["volume_ml"])
    return list(dict.fromkeys(drawn))
