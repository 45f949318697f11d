"""Opening a saved fusion in the editor, or beginning one from an ultrasound image alone."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from glandfit.editor.folder import KIND, RESULT, Folder, summary_in
from glandfit.editor.fusion import FusionCase
from glandfit.editor.journal import Journal
from glandfit.editor.saved import read_saved
from glandfit.errors import InputError
from glandfit.io.files import is_path
from glandfit.io.output import save_folder
from glandfit.pipeline.fuse.result import EDITED
from glandfit.pipeline.fuse.run import Setup, load_fusion, prepare
from glandfit.pipeline.inputs import listed
from glandfit.pipeline.sources import inputs_file, read_inputs

_PLACING = ("mr", "us_image", "us_axes", "us_step")
"""The arguments that say where a click lies."""


def open_fusion(path: Path) -> FusionCase:
    """A result of `fuse`, or a fusion that was begun in the editor.

    Raises:
        InputError: Its inputs are not recorded, are gone or have changed.
    """
    recorded = read_inputs(path)
    if recorded.lost or "mr" not in recorded.arguments:
        cause = " ".join(recorded.lost.values()) or "It does not record its inputs."
        raise InputError(f"{path} cannot be edited. {cause} Run `fuse` again, and edit its result.")
    folder = Folder.opened(path)
    if (folder.first / EDITED).is_dir():
        pair = load_fusion(folder.first).pair
        return FusionCase(folder, pair.setup, pair.us.gland, pair.fitted)
    setup = _prepared(recorded.arguments)
    return FusionCase(folder, setup, setup.us.gland, setup.fitted)


def begin_fusion(
    mr: Path, output: Path, options: Mapping[str, Any], scan: Path | None = None
) -> FusionCase:
    """A fusion with no ultrasound gland yet. One that was begun in `output` is taken up again.

    Args:
        mr: As for `fuse`, or the folder of a result of `segment`, whose structures are carried.
        output: The folder to save in.
        options: The keyword arguments of `fuse`, with `us_image` among them.
        scan: The scan of that result, if it has moved.

    Raises:
        InputError: An input is refused, or `output` holds other work.
    """
    arguments = {"mr": mr, **options}
    if (mr / RESULT).is_file():
        arguments |= _of_result(mr, scan, options)
    setup = _prepared(arguments)
    given = dict(setup.options)
    given["margins"] = [
        each if isinstance(each, str) else each.spec() for each in listed(given.get("margins"))
    ]
    if is_path(template := given.get("template")) and Path(template).is_file():
        given["template"] = Path(template)
    if (output / RESULT).exists() or Journal.read(output).steps:
        recorded = read_inputs(output)
        same = all(_same(recorded.arguments.get(key), given.get(key)) for key in _PLACING)
        if not same or recorded.arguments.get("us") or recorded.lost.keys() & _PLACING:
            raise InputError(f"{output} holds work on other images. Choose another folder.")
    if not (output / RESULT).exists():
        save_folder(output, inputs_file(output, given), kind=KIND)
    elif not all(
        _same(read_inputs(output).arguments.get(key), each) for key, each in given.items()
    ):
        raise InputError(
            f"{output} was saved with other options. To go on with it, give `edit` only that "
            "folder. To use new options, give `fuse` its us_gland.nii.gz as the ultrasound gland."
        )
    else:
        return open_fusion(output)
    return FusionCase(Folder.opened(output), setup, setup.us.gland, setup.fitted)


def _of_result(folder: Path, scan: Path | None, options: Mapping[str, Any]) -> dict[str, Any]:
    if (summary := summary_in(folder)).get("verdict") == "fail":
        raise InputError(f"{folder} has no gland. Draw one first, with `glandfit edit {folder}`.")
    saved = read_saved(folder, folder, scan)
    files = [row["file"] or "" for row in summary.get("structures", ())]
    own = [
        folder / "structures" / Path(each).name for each in files if each.startswith("structures/")
    ]
    carry = [
        *own,
        *(
            each
            for each in listed(options.get("carry"))
            if not any(_same(Path(each), path) for path in own)
        ),
    ]
    return {"mr": folder / "mask.nii.gz", "mr_image": saved.inputs["scan"], "carry": carry}


def _prepared(arguments: Mapping[str, Any]) -> Setup:
    setup = prepare(**arguments)
    if setup.failure:
        raise InputError(
            f"A scan of this fusion shows no credible gland. {' '.join(setup.failure.reasons)} "
            "Outline it first with `glandfit edit SCAN -o FOLDER`."
        )
    return setup


def _same(first: object, second: object) -> bool:
    if isinstance(first, Path) and isinstance(second, Path):
        return first.resolve() == second.resolve()
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first == second
