"""`glandfit crossvalidate`"""

from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common
from glandfit.cli.batch import scheduler_option
from glandfit.cli.training_options import training_options


@click.command()
@click.argument("cohort", type=common.PATH)
@common.output_option
@click.option(
    "--folds",
    type=click.IntRange(2),
    metavar="K",
    help="Draw K folds at random.  [default: the manifest's column `fold`, or else 5]",
)
@click.option(
    "--by",
    metavar="COLUMN",
    help="Leave out each value of a manifest's column in turn: `site` for leave-one-site-out, "
    "`case` for leave-one-out.",
)
@training_options
@click.option(
    "--fine-tune",
    is_flag=True,
    help="Start each fold from the shipped network, not from scratch. Unfair on PROMISE12, which "
    "that network has seen.",
)
@click.option(
    "--calibrate",
    is_flag=True,
    help="Also test the expected Dice and its verdict, as `train` learns them. Twice the time.",
)
@scheduler_option
@common.json_option
def crossvalidate(cohort: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Train and test on each fold of a cohort.

    Writes cases.csv, summary.json and scores.png.
    """
    from glandfit.cohort.crossvalidate import FILES, KIND
    from glandfit.io.output import check_folder

    check_folder(output, kind=KIND, names=FILES)
    with common.progress_bar() as progress:
        result = glandfit.crossvalidate(cohort, progress=progress, **options)
    result.save(output)
    if as_json:
        common.print_json(result.to_json())
        return
    sites = [(f"{site} (mean)", scores["mean"]) for site, scores in result.sites.items()]
    common.print_scores([*sites, *result.summary.items()])
    click.echo(
        f"{len(result.cases)} cases in {result.options['folds']} folds. A fixed ellipsoid has a "
        f"mean Dice of {result.summary['mean']['baseline_dice']:.3f}.\nSee {output / FILES[0]}"
    )
