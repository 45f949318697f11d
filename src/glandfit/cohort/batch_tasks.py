"""Which of a case's files and columns a batch uses, and what it says of the others."""

import re
from collections.abc import Sequence
from pathlib import Path

from glandfit.cohort.batch_case import Task
from glandfit.cohort.case import Case, holds_structures, is_add_column
from glandfit.errors import InputError
from glandfit.io.tables import column_key

_PSA = re.compile(r"(serum_|total_|t)?psa(_\(?(total|level|value)\)?)?")


def task_of(case: Case, folder: Path, use_masks: bool, add: Sequence[str]) -> Task:
    """What a worker is to do for a case. `add` are the words of `--add`."""
    files = {key: paths for key, paths in case.others.items() if is_add_column(key)}
    for word in add:
        key = column_key(word)
        if key == "mask" and case.mask:
            files["add_mask"] = (case.mask,)
        # A column is meant by its whole heading, if there is one.
        files |= (
            {key: case.others[key]}
            if key in case.columns.keys() & case.others
            else case.others_for(word)
        )
    named = {
        path.absolute(): "" if key == "add_mask" or is_add_column(key) else _name_for(case, key)
        for key, paths in files.items()
        for path in paths
    }
    psa = _psa_column(case)
    return Task(
        scan_of(case),
        folder,
        case.series,
        case.written[case.heading(psa)] if psa else "",
        case.heading(psa),
        as_text(case.name),
        case.mask.absolute() if case.mask and use_masks else None,
        tuple(named.items()),
        tuple(path.absolute() for path in case.others.get("correct", ())),
    )


def _name_for(case: Case, key: str) -> str:
    """What to call a nameless mask: its column's heading, or its file's name less its case's."""
    heading = case.heading(key).removeprefix(f"{column_key(case.name)}_")
    return re.sub(r"(?i)(?<=\w)[ _-](mask|seg|file|path)s?$", "", as_text(heading))


def _psa_column(case: Case) -> str:
    """The key of the one column that plainly holds the total PSA, or `""`."""
    found = [key for key in case.columns if _PSA.fullmatch(key)]
    return "psa" if "psa" in found else found[0] if len(found) == 1 else ""


def unused_inputs(
    cases: Sequence[Case], tasks: Sequence[Task], use_masks: bool, add: Sequence[str], labels: bool
) -> list[str]:
    """A sentence for each input that will not be used. An option that finds nothing is refused."""
    masks = sum(case.mask is not None for case in cases)
    if use_masks and not masks:
        raise InputError("No case has a mask to use. List them in a manifest's column `mask`.")
    for word in add:
        if not any(case.others_for(word) or (case.mask and word == "mask") for case in cases):
            offered = sorted({key for case in cases for key in case.others})[:20]
            raise InputError(
                f"--add {word}: no column of the manifest lists such files, and no case's file is "
                f"so named. The cohort has: {', '.join(offered) or 'no further files'}."
            )
    if labels and not any(task.mask or task.add or task.correct for task in tasks):
        raise InputError("--labels names the labels of the cases' files. Add --use-masks or --add.")
    notes = []
    if masks and not use_masks:
        notes.append(
            f"The cohort's masks ({masks}) were not used: every gland was found afresh. Add "
            "--use-masks to take them in place of a search."
        )
    elif use_masks and masks < len(cases):
        notes.append(f"Cases with no mask, whose gland was searched for: {len(cases) - masks}.")
    idle = {
        _name_for(case, key)
        for case, task in zip(cases, tasks, strict=True)
        for key, paths in case.others.items()
        if holds_structures(key) and {path.absolute() for path in paths} - dict(task.add).keys()
    }
    if idle:
        names = sorted(idle)[:8]
        notes.append(
            f"Not used: the files of {', '.join(names)}. Take them with --add {names[0]!r}."
        )
    like_psa = [cases[0].heading(key) for key in cases[0].columns if "psa" in key]
    if like_psa and not _psa_column(cases[0]):
        notes.append(
            f"There is no PSA density, since no column is plainly the PSA: {', '.join(like_psa)}. "
            "Head the one to use `PSA`."
        )
    return notes


def scan_of(case: Case) -> Path:
    """The absolute path of its scan."""
    assert case.image
    return case.image.absolute()


def as_text(words: str) -> str:
    """A file's name can hold bytes that are not text."""
    return words.encode(errors="replace").decode()
