"""The options that `train` and `crossvalidate` share."""

from collections.abc import Callable
from typing import Any

import click

from glandfit.cli import common

_OPTIONS = (
    click.option(
        "--method",
        type=click.Choice(["best", "aam", "medial"], case_sensitive=False),
        default="best",
        show_default=True,
        help="best: a network too, which needs the `train` extra. aam, medial: only the "
        "appearance and profile models of the first structure, in a minute or two.",
    ),
    click.option(
        "--modality",
        type=click.Choice(["mr", "us", "ct"], case_sensitive=False),
        default="mr",
        show_default=True,
        help="Of the scans. The model then refuses any other.",
    ),
    click.option(
        "--structure",
        multiple=True,
        metavar="NAME",
        help="A structure to learn, by name or number; 1,2 is a union, and Prostate=CTV renames "
        "one. May be repeated: the first becomes mask.nii.gz.  [default: every named one]",
    ),
    common.labels_option,
    click.option("--steps", type=click.IntRange(1), metavar="N", help="Of the network's training."),
    click.option(
        "--encoder",
        type=common.PATH,
        metavar="DIR",
        help="Train from scratch, with the pretrained encoder from this folder, not the hub.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Of random draws."),
    common.jobs_option,
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command those options."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
