"""`glandfit batch`"""

from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import REFUSED, common

_MOST_LISTED = 20

scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on the workers of this Dask scheduler, such as tcp://HOST:8786. They must see the "
    "files at the same paths.",
)


@click.command()
@click.argument("cohort", type=common.PATH)
@common.output_option
@common.segment_options
@click.option(
    "--use-masks",
    is_flag=True,
    help="Take a case's own mask, where it has one, in place of a search.",
)
@common.structure_option
@common.labels_option
@click.option(
    "--add",
    multiple=True,
    metavar="COLUMN",
    help="Put your own structures beside each gland: a column that lists their files, or a word in "
    "the files' names, such as lesion. May be repeated.",
)
@click.option(
    "--export", type=common.PATH, metavar="DIR", help="Also save each scan with its masks here."
)
@click.option(
    "--layout", metavar="pyradiomics|nnunet", help="Of the export.  [default: pyradiomics]"
)
@click.option(
    "--on",
    metavar="IMAGE",
    help="Export on the grid of this DICOM series, column or file, such as adc.  [default: the T2]",
)
@click.option(
    "--image",
    "images",
    multiple=True,
    metavar="IMAGE",
    help="Export this image too, named as for --on. May be repeated.",
)
@common.jobs_option
@scheduler_option
@common.json_option
def batch(cohort: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Segment every scan of a cohort.

    COHORT is a manifest in CSV or Excel, a folder of scans or of patients' folders, or an nnU-Net
    data set. Writes a folder for each case, summary.csv and index.html. Run again, it does only
    what is missing or has changed.

    Exit status: 2 if any case could not be read, finished or exported, else 3 if any has no
    credible gland.
    """
    with common.progress_bar() as progress:
        done = glandfit.batch(cohort, output, progress=progress, **options)
    for case in done.failed[:_MOST_LISTED]:
        click.echo(f"{case.verdict.upper()} {case.case!r}: {' '.join(case.reasons)}", err=True)
    left_out = [case for case in done.cases if case.export_error]
    for case in left_out[:_MOST_LISTED]:
        click.echo(f"ERROR {case.case!r}: {case.export_error}", err=True)
    for note in done.notes:
        click.echo(note, err=as_json)
    if as_json:
        common.print_json(done.to_json())
    else:
        reused = sum(case.reused for case in done.cases)
        earlier = f" ({reused} kept from an earlier run)" if reused else ""
        click.echo(f"{done.tally}{earlier}\nSee {output / 'index.html'}")
    if done.failed or left_out:
        raise SystemExit(REFUSED if done.counts["error"] or left_out else common.NO_GLAND)
