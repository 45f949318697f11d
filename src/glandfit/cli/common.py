"""What the commands share: options, progress and printing."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import click

from glandfit.parallel import Progress, silent

PATH = click.Path(path_type=Path, readable=False)
"""Unchecked here: the readers say what is wrong with a path, for Python's callers too."""
NO_GLAND = 3


def _number(text: str) -> float:
    return float(str(text).replace(",", "."))


NUMBER = click.types.FuncParamType(_number)
"""With a decimal point or a decimal comma."""

output_option = click.option(
    "-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for the results."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all]"
)
structure_option = click.option(
    "--structure",
    metavar="NAME",
    help="The gland's name or number, where a file holds several structures; 1,2 is their union.",
)
us_step_option = click.option(
    "--us-step",
    type=NUMBER,
    metavar="MM",
    help="The stepper's spacing, for ultrasound DICOM that states none.",
)
labels_option = click.option(
    "--labels",
    metavar="1=PZ,2=TZ",
    help="Names for the labels of a label map that has none; or an nnU-Net dataset.json.",
)
method_option = click.option(
    "--method",
    type=click.Choice(["best", "aam", "medial"], case_sensitive=False),
    help="best: the network. aam: the appearance model. medial: the m-rep's profiles.  "
    "[default: best]",
)


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


segment_options = _together(
    method_option,
    click.option("--model", type=PATH, metavar="MODEL", help="A model made by `train`."),
    click.option(
        "--series",
        metavar="S",
        help="The DICOM series, by number, UID or description.  [default: the axial T2]",
    ),
    click.option(
        "--margin",
        "margins",
        multiple=True,
        metavar="SPEC",
        help="Add a target volume, in mm: 3, or PTV=3,posterior=0, or "
        "Boost=5,of=Lesion,avoid=Urethra+Rectum. May be repeated.",
    ),
    click.option("--name", help="Of the gland in the exports.  [default: Prostate]"),
)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Progress on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
    )
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task, shown = bar.add_task("", total=None), ""

        def show(stage: str, done: int, total: int) -> None:
            nonlocal shown
            if stage != shown:
                bar.reset(task, description=(shown := stage))
            bar.update(task, completed=done, total=total)

        yield show


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=1, allow_nan=False))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Aligned columns that are never cut to the terminal's width."""
    columns = list(rows[0])
    cells = [columns, *([_text(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        others = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        click.echo("  ".join([first.ljust(widths[0]), *others]))


def print_scores(rows: Sequence[tuple[str, Mapping[str, object]]]) -> None:
    headings = {
        "Dice": "dice",
        "HD95 mm": "hd95_mm",
        "mean mm": "mean_distance_mm",
        "surface Dice": "surface_dice",
        "volume %": "volume_difference_percent",
        **{f"{third} Dice": f"{third}_dice" for third in ("apex", "middle", "base")},
    }
    print_table([{"": name} | {h: row[key] for h, key in headings.items()} for name, row in rows])


def _text(value: object) -> str:
    if value != value:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)
