"""`glandfit edit`"""

from pathlib import Path
from typing import Any

import click

from glandfit.cli.common import PATH
from glandfit.cli.fuse import fuse_options


@click.command()
@click.argument("folder", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="DIR",
    help="Where to save, for a scan or a new fusion. For a result, edit a copy there.",
)
@click.option(
    "--scan",
    type=PATH,
    metavar="SCAN",
    help="The result's scan, or a batch's cohort, if it has moved.",
)
@click.option(
    "--image",
    "images",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Another image to offer under the contour, such as an ADC map. May be repeated.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@fuse_options
def edit(folder: Path, output: Path | None, no_browser: bool, **options: Any) -> None:
    """Correct a contour or a fusion in the browser.

    FOLDER is a result of segment, fuse or batch, or else a scan. With --us-image it is the MR side
    of a new fusion. Saving writes every output again, marked as edited, and keeps the first result
    in automatic/. The page is served to this computer only.
    """
    from glandfit.editor.run import edit as start

    editor = start(folder, output, browser=not no_browser, **options)
    click.echo(f"Editing at {editor.url}\nTo stop, press Quit there or Ctrl+C here.")
    editor.wait()
