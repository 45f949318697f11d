"""`glandfit train`"""

from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common
from glandfit.cli.training_options import training_options


@click.command()
@click.argument("cohort", type=common.PATH)
@click.option(
    "-o", "--output", type=common.PATH, required=True, metavar="MODEL", help="The file to write."
)
@training_options
@click.option(
    "--from-scratch",
    is_flag=True,
    help="Start the network from a pretrained encoder, fetched from the model hub, in place of "
    "fine-tuning the shipped network.",
)
@click.option("--start", type=common.PATH, metavar="MODEL", help="Fine-tune this model instead.")
@click.option(
    "--calibrate/--no-calibrate",
    default=True,
    help="Learn the expected Dice, given 12 patients or more. It doubles the time.  [default: yes]",
)
def train(cohort: Path, output: Path, **options: Any) -> None:
    """Train a model on your own scans and structures.

    COHORT is a CSV manifest (case,image,mask), an nnU-Net data set, or a folder with names like
    Case01.nii.gz and Case01_segmentation.nii.gz. If the network's training is interrupted, the
    same command resumes it.
    """
    from glandfit.io.output import check_file
    from glandfit.pipeline.train import checkpoints

    check_file(output)
    checkpoint = output.with_name(f".{output.name}.checkpoint")
    with common.progress_bar() as progress:
        models = glandfit.train(cohort, checkpoint=checkpoint, progress=progress, **options)
    models.save(output)
    for each in checkpoints(checkpoint):
        each.unlink(missing_ok=True)
    learnt = ", ".join([*models.structures, *["the zones"] * models.has_zones])
    click.echo(f"Wrote {output}, which outlines: {learnt}. Use it with `glandfit segment --model`.")
