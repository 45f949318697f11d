"""Arguments in, messages out. Each command is a thin call of one function of the package."""

import importlib
import io
import sys
from typing import Any

import click

from glandfit.errors import InputError
from glandfit.version import __version__

REFUSED = 2

# Each command lives in the module of its name, which imports the methods only once it runs.
COMMANDS = (
    "demo",
    "segment",
    "edit",
    "train",
    "evaluate",
    "crossvalidate",
    "shape",
    "convert",
    "fuse",
    "batch",
    "listen",
    "commission",
)
_LISTS = ("structure", "mr_structure", "us_structure", "labels", "adjust")


class Refusal(click.ClickException):
    exit_code = REFUSED


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"glandfit.cli.{cmd_name}"), cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _refuse_repeats(command, rest, click.Context(command, ctx, name))
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the console has no letters for must not end a finished job.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise Refusal(str(error)) from error


def _refuse_repeats(command: click.Command, args: list[str], ctx: click.Context) -> None:
    """Of an option that is given twice, Click would take the last without a word."""
    _, rest, given = command.make_parser(ctx).parse_args(list(args))
    for option in given:
        once = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if once and given.count(option) > 1:
            hint = " For several, put commas between them." * (option.name in _LISTS)
            raise Refusal(f"{option.opts[-1]} is given more than once. Give it once.{hint}")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        _refuse_repeats(inner, rest[1:], click.Context(inner, ctx, rest[0]))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="glandfit")
def main() -> None:
    """A 3D model of the prostate from an MR scan. Research software, not a medical device.

    Exit status: 0 done (a `review` verdict included), 2 input refused, 3 no credible gland,
    or a commissioning check failed.
    """
