"""What a batch found: its result in Python, `summary.csv` and `index.html`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from glandfit.cohort.batch_case import KIND, MEASURES, stored_summary, summary_of
from glandfit.cohort.discovery import INDEX, SUMMARY, UNFINISHED
from glandfit.io.output import save_file, save_folder
from glandfit.io.tables import encode_table, plain_heading, read_table
from glandfit.report.batch import VERDICTS, batch_report

if TYPE_CHECKING:
    from glandfit.pipeline.segment.result import Result

FORMAT_VERSION = 1
_AFTER_MEASURES = ("origin", "edited", "slices_to_check", "reasons", "notes", "folder", "scan")
_THUMBNAIL = ".thumbnail"
"""In a corrected case's folder: its picture for the index, as a `data:` address."""


@dataclass(frozen=True)
class CaseOutcome:
    """What became of one case of a batch.

    Attributes:
        case: Its name.
        scan: Its scan's path, from the cohort's folder if it lies there.
        folder: The name of its folder in the output.
        verdict: As for `segment`; or `error` if an input was refused or its worker died, and then
            nothing is written for it.
        reasons: Why it did not pass, as sentences.
        slices_to_check: Counted from 1 at the most inferior, as in `result.json`.
        notes: Sentences on how its inputs were read, and on its export.
        measures: By their columns in `summary.csv`, which name their units.
        reused: Whether an earlier run had done it.
        thumbnail: A picture of it, as a `data:` address.
        origin: Of its gland: `automatic`, `manual` or `semiautomatic`.
        edited: Whether a person has corrected it in `edit`.
        columns: Its row of the manifest by heading, but for `case` and `image`.
        export_error: Why it has a contour and is not in the export, or `""`.

    Example:
        >>> case = glandfit.CaseOutcome("1", "1.nii", "1", "pass", [], measures={"volume_ml": 41})
        >>> case.row()["volume_ml"]
        41
    """

    case: str
    scan: str
    folder: str
    verdict: Literal["pass", "review", "fail", "error"]
    reasons: Sequence[str]
    slices_to_check: Sequence[int] = ()
    notes: Sequence[str] = ()
    measures: Mapping[str, Any] = field(default_factory=lambda: dict.fromkeys(MEASURES))
    reused: bool = False
    thumbnail: str = field(default="", repr=False)
    origin: str = ""
    edited: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    export_error: str = ""

    @property
    def volume_ml(self) -> float | None:
        """The volume of its gland, if it has one."""
        return self.measures["volume_ml"]

    def row(self) -> dict[str, Any]:
        """Its own columns of `summary.csv`. `Batch.rows` adds the manifest's."""
        return {
            "case": self.case,
            "verdict": self.verdict,
            **self.measures,
            "origin": self.origin,
            "edited": "yes" * self.edited,
            "slices_to_check": " ".join(map(str, self.slices_to_check)),
            "reasons": _one_line(self.reasons),
            "notes": _one_line([*self.notes, self.export_error]),
            "folder": "" if self.verdict == "error" else self.folder,
            "scan": self.scan,
        }


@dataclass(frozen=True, repr=False)
class Batch:
    """The result of `batch`.

    Attributes:
        folder: Its output.
        cases: In the cohort's order.
        notes: Sentences on the cohort as a whole, such as a column that was not used.

    Example:
        >>> lost = glandfit.CaseOutcome("P2", "p2.nii", "P2", "error", ["It is damaged."])
        >>> done = glandfit.Batch(Path("out"), [lost])
        >>> done.tally, done.failed[0].case
        ('1 error', 'P2')
    """

    folder: Path
    cases: list[CaseOutcome]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"<Batch: {self.tally}>"

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html

        shown = ("case", "verdict", "volume_ml", "expected_dice", "reasons")
        rows = [{key: row.get(key) for key in shown} for row in self.rows]
        return notebook_html(f"Batch: {self.tally}", reasons=self.notes, rows=rows)

    @property
    def counts(self) -> dict[str, int]:
        """How many cases have each verdict."""
        return {each: sum(case.verdict == each for case in self.cases) for each in VERDICTS}

    @property
    def tally(self) -> str:
        """Those counts in words, as in `38 pass, 2 review`."""
        return ", ".join(f"{n} {verdict}" for verdict, n in reversed(self.counts.items()) if n)

    @property
    def failed(self) -> list[CaseOutcome]:
        """The cases that have no mask."""
        return [case for case in self.cases if case.verdict in ("fail", "error")]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `summary.csv`, as `pandas.DataFrame` takes them."""
        return _aligned([case.row() for case in self.cases], [case.columns for case in self.cases])

    def to_json(self) -> dict[str, Any]:
        """What `batch --json` prints."""
        cases = [row | {"reused": c.reused} for row, c in zip(self.rows, self.cases, strict=True)]
        return {
            "format_version": FORMAT_VERSION,
            "counts": self.counts,
            "notes": list(self.notes),
            "cases": cases,
        }


def save_summary(folder: Path, rows: Sequence[Mapping[str, Any]], pictures: Sequence[str]) -> None:
    """Write `summary.csv` and `index.html`, which marks a batch as finished."""
    page = batch_report(rows, pictures)
    save_folder(folder, {SUMMARY: encode_table(rows), INDEX: page.encode()}, kind=KIND)


def record_edit(batch_folder: Path, folder_name: str, result: Result | None) -> None:
    """Bring a batch's summary and index up to date with a correction that was saved in a case.

    Args:
        batch_folder: The output of `batch`. While that is unfinished, its next run does this.
        folder_name: The case's folder in it.
        result: The corrected result, or None if the batch's own is back in its place.

    Raises:
        InputError: A person has changed the summary, which is then left alone.
    """
    if (batch_folder / UNFINISHED).exists():
        return
    folder = batch_folder / folder_name
    if result is None:
        found = stored_summary(folder)
    else:
        found = summary_of(result.to_json(), result.scan, result.mask) | {"edited": True}
        save_file(folder / _THUMBNAIL, found["thumbnail"].encode(), command=KIND)
    table = read_table(batch_folder / SUMMARY, ["case", "verdict", "folder", "scan"])
    headings = list(table.headings.values())
    count = headings.index("scan") + 1
    own: list[dict[str, Any]] = []
    columns, pictures = [], []
    for row in table.rows:
        cells = list(zip(headings, row.values(), strict=True))
        columns.append(dict(cells[count:]))
        own.append({k: (float(v) if v else None) if k in MEASURES else v for k, v in cells[:count]})
        if row["folder"] == folder_name and found:
            own[-1] = CaseOutcome(row["case"], row["scan"], folder_name, **found).row()
        pictures.append(_picture(batch_folder / row["folder"], bool(own[-1].get("edited"))))
    save_summary(batch_folder, _aligned(own, columns), pictures)


def _picture(folder: Path, edited: bool) -> str:
    if edited and (folder / _THUMBNAIL).is_file():
        return (folder / _THUMBNAIL).read_text("ascii")
    return str(stored_summary(folder).get("thumbnail", ""))


def _aligned(
    own: Sequence[Mapping[str, Any]], columns: Sequence[Mapping[str, str]]
) -> list[dict[str, Any]]:
    """Rows with the same headings, of which no two differ only in letter case or spaces.

    The manifest's come last. One that glandfit also has gets the prefix `manifest_`.
    """
    spellings: dict[str, str] = {}
    measured = (key for row in own for key in row if key not in _AFTER_MEASURES)
    for key in ("case", "verdict", *MEASURES, *measured, *_AFTER_MEASURES):
        spellings.setdefault(plain_heading(key), key)
    renamed = {}
    for heading in dict.fromkeys(heading for row in columns for heading in row):
        new = heading
        while plain_heading(new) in (*spellings, "reused"):
            new = f"manifest_{new}"
        renamed[heading] = spellings[plain_heading(new)] = new
    return [
        dict.fromkeys(spellings.values())
        | {spellings[plain_heading(key)]: value for key, value in row.items()}
        | {renamed[heading]: cell for heading, cell in theirs.items()}
        for row, theirs in zip(own, columns, strict=True)
    ]


def _one_line(sentences: Sequence[str]) -> str:
    return " ".join(" ".join(sentences).split())
