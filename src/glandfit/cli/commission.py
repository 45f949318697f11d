"""`glandfit commission`"""

from pathlib import Path

import click

import glandfit
from glandfit.cli import common

FAILED = 3


@click.command()
@common.output_option
@click.option(
    "--only",
    multiple=True,
    metavar="PART",
    help="Run just volumes, formats, segmentation, fusion, template or refusals. May be repeated.",
)
@common.json_option
def commission(output: Path, only: tuple[str, ...], as_json: bool) -> None:
    """Run phantoms with known answers, and write a dated record.

    Writes report.html, result.json and checks.csv, with a dated copy in records/; and the phantoms
    as DICOM, for a planning system. Exit status 3 if a check is out of tolerance.
    """
    record = glandfit.commission(output, only=only)
    failed = record.verdict == "fail"
    if as_json:
        common.print_json(record.to_json())
    if failed or not as_json:
        lines = [f"{record.verdict.upper()}: {record.headline}"]
        lines += [f"  - {reason}" for reason in record.reasons]
        click.echo("\n".join([*lines, f"See {output / 'report.html'}"]), err=failed)
    if failed:
        raise SystemExit(FAILED)
