"""`segment` on every case of a cohort."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from glandfit.cohort import batch_case
from glandfit.cohort.batch_case import FORMAT_VERSION, KIND, MEASURES, Task
from glandfit.cohort.discovery import INDEX, SUMMARY, UNFINISHED, Case, read_cohort
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.output import LEDGER, check_folder, save_folder
from glandfit.io.tables import encode_table
from glandfit.measures.margins import Margin
from glandfit.parallel import Progress, silent
from glandfit.pipeline.segment.job import Job, sentence_for
from glandfit.report.batch import VERDICTS, batch_report

_NAME_BYTES = 120
_UNSAFE = re.compile(r'[<>:"/\\|?*]|^[. =+@-]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class CaseOutcome:
    case: str
    scan: str
    """Its path, from the cohort's folder if it lies there."""
    folder: str
    """The name of its folder in the output."""
    verdict: Literal["pass", "review", "fail", "error"]
    """`error`: the scan was refused, or its worker died. Nothing is written for it."""
    reasons: Sequence[str]
    slices_to_check: Sequence[int] = ()
    """Counted from 1 at the most inferior, as in `result.json`."""
    notes: Sequence[str] = ()
    measures: Mapping[str, float | None] = field(default_factory=lambda: dict.fromkeys(MEASURES))
    reused: bool = False
    """Whether an earlier run had done it."""
    thumbnail: str = field(default="", repr=False)

    @property
    def volume_ml(self) -> float | None:
        return self.measures["volume_ml"]

    def row(self) -> dict[str, Any]:
        """Its row of `summary.csv`."""
        return {
            "case": self.case,
            "verdict": self.verdict,
            **self.measures,
            "slices_to_check": " ".join(map(str, self.slices_to_check)),
            "reasons": _one_line(" ".join(self.reasons)),
            "notes": _one_line(" ".join(self.notes)),
            "folder": "" if self.verdict == "error" else self.folder,
            "scan": self.scan,
        }


@dataclass(frozen=True)
class Batch:
    folder: Path
    cases: list[CaseOutcome] = field(repr=False)
    """In the cohort's order."""

    @property
    def counts(self) -> dict[str, int]:
        """How many cases have each verdict."""
        return {each: sum(case.verdict == each for case in self.cases) for each in VERDICTS}

    @property
    def failed(self) -> list[CaseOutcome]:
        """The cases that have no mask."""
        return [case for case in self.cases if case.verdict in ("fail", "error")]

    def to_json(self) -> dict[str, Any]:
        cases = [case.row() | {"reused": case.reused} for case in self.cases]
        return {"format_version": FORMAT_VERSION, "counts": self.counts, "cases": cases}


def batch(
    cohort: PathLike,
    output: PathLike,
    *,
    method: str | None = None,
    model: PathLike | None = None,
    series: str | int | None = None,
    margins: Sequence[str | Margin] | str = (),
    name: str = "Prostate",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Segment each case into `output/<case>/`, and write `summary.csv` and `index.html`.

    A case that fails is a row of the summary, not an exception. A case that an earlier run has
    finished is left alone, unless its scan, the model or an option has changed.

    Args:
        cohort: A manifest, an nnU-Net data set or a folder. A manifest may have the columns
            `series` and `psa`.
        method, model, series, margins, name: As for `segment`.
        jobs: The cores to use. By default, all.
        scheduler: The address of a Dask scheduler, whose workers then do the cases.

    Raises:
        InputError: The cohort, an option or the output folder is refused.
    """
    job = Job.checked(method, model, series, margins, name)
    output = Path(output).expanduser().absolute()
    check_folder(output, kind=KIND, names=(SUMMARY, INDEX, UNFINISHED))
    cases = _outside(read_cohort(cohort, "scans"), Path(cohort).expanduser(), output)
    scans = [_scan_of(case) for case in cases]
    shown = [_relative(scan, Path(cohort).expanduser().absolute()) for scan in scans]
    origins = [scan + (case.series or "") for case, scan in zip(cases, shown, strict=True)]
    folders = folder_names([case.name for case in cases], origins)
    tasks = [
        Task(scan, output / folder, case.series, case.columns.get("psa", ""))
        for case, scan, folder in zip(cases, scans, folders, strict=True)
    ]

    outcomes: dict[int, CaseOutcome] = {}
    with workers(jobs, scheduler, tasks=len(tasks)) as pool:
        notice = b"A batch is running here, or was stopped. Run it again to do what is missing.\n"
        save_folder(output, {UNFINISHED: notice}, kind=KIND)
        progress("Cases", 0, len(tasks))
        for index, found in pool.each(partial(batch_case.run_case, job), tasks):
            if isinstance(found, Exception):
                batch_case.withdraw(tasks[index])
                found = {"verdict": "error", "reasons": [_text(sentence_for(found))]}
            case = _text(cases[index].name)
            outcomes[index] = CaseOutcome(case, shown[index], folders[index], **found)
            progress("Cases", len(outcomes), len(tasks))

    done = Batch(output, [outcomes[index] for index in range(len(tasks))])
    rows = [case.row() for case in done.cases]
    page = batch_report(rows, [case.thumbnail for case in done.cases])
    save_folder(output, {SUMMARY: encode_table(rows), INDEX: page.encode()}, kind=KIND)
    return done


def folder_names(names: Sequence[str], scans: Sequence[str]) -> list[str]:
    """A folder for each case, safe and distinct on any file system.

    It is the case's name where that will do. Otherwise a tag is added that comes from the name
    and the scan's path, so that a case keeps its folder when the cohort is reordered or grows.
    """
    plain = Counter(_key(name) for name in [*names, SUMMARY, INDEX, UNFINISHED])
    taken, folders = set(plain), []
    for name, scan in zip(names, scans, strict=True):
        safe = "".join(each if each.isprintable() else "_" for each in name)
        safe = _UNSAFE.sub("_", safe.encode()[:_NAME_BYTES].decode(errors="ignore"))
        folder = safe = f"_{safe}" if _DEVICE.fullmatch(safe) or not safe else safe
        if safe != name or plain[_key(name)] > 1:
            tag = hashlib.sha256(ascii((name, scan)).encode())
            while _key(folder := f"{safe}-{tag.hexdigest()[:6]}") in taken:
                tag.update(b"again")
            taken.add(_key(folder))
        folders.append(folder)
    return folders


def _key(name: str) -> str:
    """Equal for names that Windows or macOS would take for one."""
    return unicodedata.normalize("NFKD", name).casefold()


def _outside(cases: list[Case], cohort: Path, output: Path) -> list[Case]:
    """Without the output of an earlier run, which in the cohort's folder looks like a patient."""
    cohort, output = cohort.resolve(), output.resolve()
    if not output.is_relative_to(cohort):
        return cases
    kept = [case for case in cases if not _scan_of(case).resolve().is_relative_to(output)]
    if output == cohort or not kept or (kept != cases and not (output / LEDGER).exists()):
        raise InputError(f"{output} holds scans of the cohort. Choose another output folder.")
    return kept


def _scan_of(case: Case) -> Path:
    assert case.image
    return case.image.absolute()


def _relative(scan: Path, cohort: Path) -> str:
    root = cohort if cohort.is_dir() else cohort.parent
    return _text((scan.relative_to(root) if scan.is_relative_to(root) else scan).as_posix())


def _text(words: str) -> str:
    """A file's name can hold bytes that are not text."""
    return words.encode(errors="replace").decode()


def _one_line(words: str) -> str:
    return " ".join(words.split())
