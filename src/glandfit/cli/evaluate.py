"""`glandfit evaluate`"""

from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common


@click.command()
@click.argument("prediction", type=common.PATH)
@click.argument("reference", type=common.PATH)
@click.option("-o", "--output", type=common.PATH, metavar="FILE", help="Save as .csv or .json.")
@click.option(
    "--structure",
    metavar="NAME",
    help="Score only this one, by name or number; 1,2 is their union.",
)
@common.labels_option
@common.json_option
def evaluate(
    prediction: Path, reference: Path, output: Path | None, as_json: bool, **options: Any
) -> None:
    """Score structures against a reference's, or a folder against a folder.

    Cases and structures are paired by name. A missing or empty prediction scores Dice 0 and stays
    in the mean. HD95 is the larger of the two directed 95th percentiles.
    """
    with common.progress_bar() as progress:
        scores = glandfit.evaluate(prediction, reference, progress=progress, **options)
    if output:
        scores.save(output)
    if as_json:
        common.print_json(scores.to_json())
    else:
        rows, several = [], len(scores.structures) > 1
        for name, summary in scores.structures.items():
            own = [(row["case"], row) for row in scores.cases if row["structure"] == name]
            own += list(summary.items()) * (len(own) > 1)
            rows += [(f"{name}: {case}" if several else case, row) for case, row in own]
        common.print_scores(rows)
        for note in scores.notes:
            click.echo(note)
        for words, names in (
            ("No prediction, so Dice 0", scores.without_prediction),
            ("No reference, so not scored", scores.without_reference),
        ):
            if names:
                click.echo(f"{words}: {', '.join(names)}")
