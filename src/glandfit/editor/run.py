"""`edit`."""

from __future__ import annotations

import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glandfit.cohort.discovery import INDEX, SUMMARY, UNFINISHED
from glandfit.editor.folder import KIND, RESULT, checksum, files_in, summary_in
from glandfit.editor.journal import JOURNAL, Journal
from glandfit.editor.server import Editor
from glandfit.editor.worklist import BatchWorklist, Worklist, open_contour
from glandfit.errors import InputError
from glandfit.io.files import PathLike, existing
from glandfit.io.output import save_folder, saved_result
from glandfit.pipeline.inputs import listed
from glandfit.pipeline.sources import INPUTS, inputs_file, read_inputs


def edit(
    source: PathLike,
    output: PathLike | None = None,
    *,
    scan: PathLike | None = None,
    series: str | int | None = None,
    images: Sequence[PathLike] = (),
    us_image: PathLike | None = None,
    port: int = 0,
    browser: bool = True,
    **fusing: Any,
) -> Editor:
    """Start the editor: a page, for this computer only, on which to correct a contour or a fusion.

    Args:
        source: The folder of a result of `segment`, `fuse` or `batch`; or a scan, which is
            segmented first. With `us_image`, the MR side of a new fusion, as for `fuse`.
        output: The folder to save in. A scan and a new fusion need one. A result is edited where
            it lies, unless this is given for a copy.
        scan: The result's scan, or a batch's cohort, if it has moved or was not recorded.
        series: The number, UID or description of the DICOM series to segment.
        images: Further images of the same examination to offer under the contour, such as an ADC.
        us_image: An ultrasound image with no contour, to begin a fusion on.
        port: The port to listen on. The default is any free one.
        browser: Whether to open the page in the default browser.
        fusing: With `us_image`, other options of `fuse`, such as `carry` and `template_origin`.

    Returns:
        The running editor, with its page's `url`. Call its `wait` or `close`.

    Raises:
        InputError: An input is refused, or the scan is not found. The message says what to do.

    Example:
        >>> with glandfit.edit("scan.nii.gz", "corrected", browser=False) as editor:
        ...     editor.url.startswith("http://127.0.0.1:")
        True
    """
    path, folder = existing(source), None if output is None else Path(output).expanduser()
    moved, more = None if scan is None else existing(scan), [existing(each) for each in images]
    picked = None if series is None else str(series)
    fusing = {
        key: value
        for key, value in fusing.items()
        if value is not None and value is not False and listed(value)
    }
    if path.name in (RESULT, "report.html", INDEX, SUMMARY):
        path = path.parent
    if fusing and us_image is None:
        option = "--" + next(iter(fusing)).replace("_", "-")
        raise InputError(f"{option} is for a new fusion, which also needs --us-image.")

    if _is_batch(path) and us_image is None:
        if folder or more:
            raise InputError("A batch is edited where it lies. Leave out -o and --image.")
        worklist: Worklist = BatchWorklist(path, moved)
    elif us_image is not None and not _is_fusion(path):
        from glandfit.editor.fusion_start import begin_fusion

        options = {"us_image": us_image, "series": picked, **fusing}
        folder = _needed(folder, "A new fusion needs a folder to be saved in. Name one with -o.")
        worklist = Worklist(begin_fusion(path, folder, options, moved))
    else:
        if not _is_result(path):
            path, moved = _segmented(path, folder, picked), path
        elif folder is not None and folder.resolve() != path.resolve():
            path = _copied(path, folder)
        if _is_fusion(path):
            from glandfit.editor.fusion_start import open_fusion

            if us_image or moved or more:
                raise InputError(
                    f"{path} is a fusion, which is edited with the images that it was made from. "
                    "Run `fuse` again with --us-image or --mr-image, and edit its result."
                )
            worklist = Worklist(open_fusion(path))
        else:
            worklist = Worklist(open_contour(path, moved, picked, more))
    editor = Editor(worklist, port)
    if browser:
        # A browser for the terminal would not return until it was closed.
        threading.Thread(target=webbrowser.open, args=(editor.launch_url,), daemon=True).start()
    return editor


def _is_batch(path: Path) -> bool:
    return (path / UNFINISHED).is_file() or all(
        (path / each).is_file() for each in (SUMMARY, INDEX)
    )


def _is_result(path: Path) -> bool:
    if not any((path / each).is_file() for each in (RESULT, JOURNAL, INPUTS)):
        return False
    if (summary := summary_in(path)) and not {"verdict", "provenance"} <= summary.keys():
        raise InputError(
            f"{path} holds no result of `segment`, `fuse` or `batch`. Give one of those."
        )
    return True


def _is_fusion(path: Path) -> bool:
    if not path.is_dir():
        return False
    summary = summary_in(path)
    return "mr" in read_inputs(path).arguments or bool(summary and "slices_to_check" not in summary)


def _needed(output: Path | None, refusal: str) -> Path:
    if output is None:
        raise InputError(refusal)
    return output


def _segmented(scan: Path, output: Path | None, series: str | None) -> Path:
    """A folder that holds a result already is taken up again, and must be of this scan."""
    output = _needed(
        output, f"{scan} holds no result. To segment it as a scan, name a folder with -o."
    )
    if not _is_result(output):
        from glandfit.pipeline.segment.run import segment

        segment(scan, series=series).save(output)
    return output


def _copied(source: Path, output: Path) -> Path:
    """A copy that was made earlier is taken up again."""
    if checksum(source) in {checksum(output), Journal.read(output).base} - {"none"}:
        return output
    if _is_result(output):
        raise InputError(f"{output} holds another result. Choose another folder for the copy.")
    files = {name: data for name, data in files_in(source).items() if not name.startswith(".")}
    if (recorded := read_inputs(source)).arguments:
        files |= inputs_file(output, recorded.arguments, recorded.scan_checksum or None)
    kind = saved_result(source)[0]
    return save_folder(output, files, kind=kind if kind in (KIND, "fuse") else "segment")
