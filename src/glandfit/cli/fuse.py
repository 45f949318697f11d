"""`glandfit fuse`"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common
from glandfit.cli.common import PATH


def _file(name: str, metavar: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(name, type=PATH, metavar=metavar, help=text, **settings)


_OPTIONS = (
    _file(
        "--carry",
        "FILE",
        "Move this mask, mesh, point table, markups file, RTSTRUCT, SEG or image from the MR to "
        "the ultrasound. May be repeated.",
        multiple=True,
    ),
    _file(
        "--carry-back",
        "FILE",
        "Move this from the ultrasound to the MR. May be repeated.",
        multiple=True,
    ),
    click.option(
        "--margin",
        "margins",
        multiple=True,
        metavar="SPEC",
        help="Grow a target on the ultrasound, in mm: Boost=5,of=Lesion,avoid=Urethra+Rectum. The "
        "size error95 is the lesion's own error. May be repeated.",
    ),
    _file(
        "--landmarks",
        "MR US",
        "Matching points that guide the fit, such as apex and base.",
        nargs=2,
    ),
    _file("--urethra", "MR US", "The urethra on each side, which guides the fit.", nargs=2),
    _file(
        "--check",
        "MR US",
        "Matching points that stay out of the fit, and measure its error.",
        nargs=2,
    ),
    click.option("--rigid", is_flag=True, help="Turn and shift only."),
    click.option(
        "--us-axes",
        metavar="LPS",
        help="The patient's sides toward which the ultrasound's x, y and z grow, such as LAI.",
    ),
    _file("--us-image", "SCAN", "The image that US was drawn on: the results' grid and backdrop."),
    click.option(
        "--us-step",
        type=common.NUMBER,
        metavar="MM",
        help="Distance between the ultrasound's slices, where its DICOM images don't state it.",
    ),
    _file("--us-model", "MODEL", "Find the gland in the image US, by a model from `train`."),
    _file("--mr-image", "SCAN", "The image under an MR that is no scan."),
    click.option("--mr-structure", metavar="NAME", help="The gland's name or number in MR."),
    click.option("--us-structure", metavar="NAME", help="The gland's name or number in US."),
    common.labels_option,
    click.option(
        "--series", metavar="S", help="The DICOM series to segment.  [default: the axial T2]"
    ),
    click.option(
        "--template",
        metavar="NAME|FILE",
        help="The needle template: A-G, A-M, A-M0, or a TOML or JSON file.  [default: A-G]",
    ),
    click.option(
        "--template-origin",
        metavar="X,Y,Z",
        help="The template's origin hole (A1 by default), in the ultrasound's millimetres.",
    ),
    click.option(
        "--urethra-distance",
        type=common.NUMBER,
        metavar="MM",
        help="List the needles that pass this near to the urethra.  [default: 5]",
    ),
)


def fuse_options(command: Any) -> Any:
    """The options that are the keyword arguments of `glandfit.fuse`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("mr", type=PATH)
@click.argument("us", type=PATH)
@common.output_option
@fuse_options
@common.json_option
def fuse(mr: Path, us: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Carry the MR gland and its lesions onto ultrasound.

    MR is a scan, which is segmented, or a mask, mesh, RTSTRUCT or SEG. US is the ultrasound gland
    in one of those four forms, or points on its boundary such as two outlines. Writes
    mr_to_us.tfm, us_to_mr.tfm, carried/, targets.csv, rtstruct.dcm, result.json and report.html.
    """
    fusion = glandfit.fuse(mr, us, **options)
    fusion.save(output)
    if as_json:
        common.print_json(fusion.to_json())
    failed = fusion.verdict == "fail"
    if failed or not as_json:
        lines = [*fusion.notes, f"{fusion.verdict.upper()}: {_outcome(fusion)}"]
        lines += [f"  - {reason}" for reason in fusion.reasons]
        lines += [f"Carried {each.name} to the {each.to}." for each in fusion.carried]
        lines += [
            f"  {each['name']}: expected within {each['error95_mm']} mm, 19 times in 20"
            for each in fusion.targets[:10]
        ]
        click.echo("\n".join([*lines, f"See {output / 'report.html'}"]), err=failed)
    if failed:
        raise SystemExit(common.NO_GLAND)


def _outcome(fusion: "glandfit.Fusion") -> str:
    if fusion.verdict == "fail":
        return "no credible gland in the scan, so no registration"
    errors = fusion.target_errors_mm
    return f"target error {'not measured' if errors is None else f'{errors.mean():.1f} mm'}"
