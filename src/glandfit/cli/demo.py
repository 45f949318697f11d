"""`glandfit demo`"""

from pathlib import Path

import click

import glandfit
from glandfit.cli import common
from glandfit.cli.segment import announce


@click.command()
@common.output_option
@common.method_option
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Another scan.")
@common.json_option
def demo(output: Path, method: str | None, seed: int, as_json: bool) -> None:
    """Segment a synthetic scan, with no download.

    Writes what `segment` does, and the scan as scan.nii.gz.
    """
    from glandfit.pipeline.segment.demo import save_demo

    result = glandfit.demo(seed=seed, method=method)
    save_demo(result, output)
    announce(result, output, as_json)
