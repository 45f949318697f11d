"""`glandfit convert`."""

from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common


@click.command()
@click.argument("src", type=common.PATH, nargs=-1, required=True)
@click.argument("dest", type=click.Path(readable=False))
@click.option(
    "--like",
    type=common.PATH,
    metavar="SCAN",
    help="The scan whose grid to use. An RTSTRUCT or SEG needs its DICOM series.",
)
@click.option("--series", metavar="S", help="The scan's number, UID or description in a study.")
@click.option(
    "--structure",
    metavar="NAME",
    multiple=True,
    help="Take this structure, by name or number; 1,2 is their union. May be repeated.",
)
@common.labels_option
@click.option("--name", help="Its name in DEST.  [default: its own, or its file's]")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Put every structure of a structure set in a label map, and not just its prostate.",
)
@click.option(
    "--to",
    metavar="FORMAT",
    help="rtstruct, seg, or an extension such as stl.  [default: DEST's; nii.gz in a folder]",
)
@common.us_step_option
@common.json_option
def convert(src: tuple[Path, ...], dest: str, as_json: bool, **options: Any) -> None:
    """Gather structures into one file, split them into many, or write a scan as an image.

    DEST's extension gives the format: .nii.gz, .nrrd, .mha, .seg.nrrd; .stl, .ply, .obj, .vtk,
    .vtp; .csv, .fcsv, .mrk.json; .dcm for an RTSTRUCT, or .seg.dcm for a SEG. A folder/ gets a
    file for each structure.
    """
    options["structure"] = options["structure"] or None
    done = glandfit.convert(src, dest, **options)
    if as_json:
        common.print_json(vars(done) | {"path": str(done.path)})
        return
    volumes = [
        f"{name} {ml:.{1 if ml > 10 else 2}f} ml" if ml else name
        for name, ml in done.volumes_ml.items()
    ]
    click.echo(
        "\n".join(
            [*done.notes, f"Wrote {done.path} ({done.format}): {', '.join(volumes) or 'the scan'}."]
        )
    )
