"""`segment` on every case of a cohort."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from glandfit.cohort import batch_case
from glandfit.cohort.batch_case import KIND
from glandfit.cohort.batch_export import Export, exported
from glandfit.cohort.batch_summary import Batch, CaseOutcome, record_edit, save_summary
from glandfit.cohort.batch_tasks import as_text, scan_of, task_of, unused_inputs
from glandfit.cohort.case import Case
from glandfit.cohort.discovery import ACCEPTED, INDEX, SUMMARY, UNFINISHED, read_cohort
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.io.output import LEDGER, check_folder, save_folder
from glandfit.io.tables import column_key
from glandfit.measures.margins import Margin
from glandfit.parallel import Progress, silent
from glandfit.pipeline.inputs import listed
from glandfit.pipeline.segment.job import Job, sentence_for

__all__ = ["Batch", "CaseOutcome", "batch", "folder_names", "record_edit"]

_NAME_BYTES = 120
_UNSAFE = re.compile(r'[<>:"/\\|?*]|^[. =+@-]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def batch(
    cohort: PathLike,
    output: PathLike,
    *,
    method: str | None = None,
    model: PathLike | None = None,
    series: str | int | None = None,
    use_masks: bool = False,
    structure: str | int | None = None,
    labels: Labels | None = None,
    add: Sequence[str] | str = (),
    margins: Sequence[str | Margin] | str = (),
    name: str | None = None,
    export: PathLike | None = None,
    layout: str | None = None,
    on: str | int | None = None,
    images: Sequence[str] | str = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Segment each case into `output/<case>/`, and write `summary.csv` and `index.html`.

    A case that fails is a row of the summary, not an exception. A case that an earlier run has
    finished is left alone, unless an input, the model or an option has changed. One that a person
    has corrected in `edit` is always left alone.

    Args:
        cohort: A manifest, an nnU-Net data set or a folder. A manifest may have the columns
            `series`, `psa`, `mask`, `add` and `correct`. All its columns go into the summary.
        output: The folder for the results.
        method, model, series, structure, labels, margins, name: As for `segment`.
        use_masks: Whether to take a case's own mask, where it has one, in place of a search.
        add: Your own structures, to put beside each gland: a manifest's columns that list their
            files, or a word in the names of the files, such as `"lesion"`.
        export: A folder in which to save each scan with its masks, all on one grid.
        layout: Of that folder: `"pyradiomics"`, the default, or `"nnunet"`.
        on: The image whose grid that is, such as `"adc"`: a DICOM series by its number or
            description, or a column or a word as for `add`. The default is the scan's own.
        images: Further images to export, named in the same way.
        jobs: The cores to use. By default, all.
        scheduler: The address of a Dask scheduler, whose workers then do the cases.
        progress: Called with a stage's name, the cases that are done, and their total.

    Returns:
        Each case's verdict and measures.

    Raises:
        InputError: The cohort, an option or an output folder is refused.

    Example:
        >>> _ = Path("one.csv").write_text("case,image,age\\nP1,scan.nii.gz,67")
        >>> done = glandfit.batch("one.csv", "cohort", method="aam", export="radiomics")
        >>> done.rows[0]["age"], Path("radiomics/P1/Prostate.nii.gz").exists()
        ('67', True)
    """
    if structure is not None and not use_masks:
        raise InputError("--structure picks from the cases' masks. Add --use-masks.")
    job = Job.checked(method, model, series, margins, name, structure=structure, labels=labels)
    output = Path(output).expanduser().absolute()
    check_folder(output, kind=KIND, names=(SUMMARY, INDEX, UNFINISHED))
    wanted = Export.checked(export, layout, None if on is None else str(on), listed(images))
    if wanted and output.resolve().is_relative_to(wanted.folder.resolve()):
        raise InputError(f"{wanted.folder} is, or holds, the output. Export into another folder.")
    cases = read_cohort(cohort, "scans")
    for folder in (output, *([wanted.folder] if wanted else [])):
        cases = _outside(cases, Path(cohort).expanduser(), folder)
    shown = [_relative(scan_of(case), Path(cohort).expanduser().absolute()) for case in cases]
    origins = [scan + (case.series or "") for case, scan in zip(cases, shown, strict=True)]
    folders = folder_names([case.name for case in cases], origins)
    tasks = [
        task_of(case, output / folder, use_masks, listed(add))
        for case, folder in zip(cases, folders, strict=True)
    ]
    notes = unused_inputs(cases, tasks, use_masks, listed(add), labels is not None)

    outcomes: dict[int, CaseOutcome] = {}
    with workers(jobs, scheduler, tasks=len(tasks)) as pool:
        notice = b"A batch is running here, or was stopped. Run it again to do what is missing.\n"
        save_folder(output, {UNFINISHED: notice}, kind=KIND)
        progress("Cases", 0, len(tasks))
        for index, found in pool.each(partial(batch_case.run_case, job), tasks):
            case, task = cases[index], tasks[index]
            if isinstance(found, Exception):
                batch_case.withdraw(task)
                found = {"verdict": "error", "reasons": [as_text(sentence_for(found))], "notes": []}
            if case.mask and not use_masks and not found.get("edited"):
                found["notes"].append("Its mask was not used: that needs --use-masks.")
            theirs = {
                h: v for h, v in case.written.items() if column_key(h) not in ("case", "image")
            }
            outcome = CaseOutcome(task.name, shown[index], folders[index], **found)
            outcomes[index] = replace(outcome, columns=theirs)
            progress("Cases", len(outcomes), len(tasks))
        done = Batch(output, [outcomes[index] for index in range(len(tasks))], notes)
        try:
            if wanted:
                done = exported(done, cases, tasks, job, wanted, pool, progress)
        finally:
            save_summary(output, done.rows, [case.thumbnail for case in done.cases])
    return done


def folder_names(names: Sequence[str], scans: Sequence[str]) -> list[str]:
    """A folder for each case, safe and distinct on any file system.

    It is the case's name where that will do. Otherwise a tag is added that comes from the name
    and the scan's path, so that a case keeps its folder when the cohort is reordered or grows.
    """
    plain = Counter(_key(name) for name in [*names, SUMMARY, INDEX, UNFINISHED, ACCEPTED])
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
    kept = [case for case in cases if not scan_of(case).resolve().is_relative_to(output)]
    if output == cohort or not kept or (kept != cases and not (output / LEDGER).exists()):
        raise InputError(f"{output} holds scans of the cohort. Choose another output folder.")
    return kept


def _relative(scan: Path, cohort: Path) -> str:
    root = cohort if cohort.is_dir() else cohort.parent
    return as_text((scan.relative_to(root) if scan.is_relative_to(root) else scan).as_posix())
