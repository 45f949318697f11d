"""`glandfit segment`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common


@click.command()
@click.argument("scan", type=common.PATH)
@common.output_option
@common.segment_options
@click.option("--psa", type=common.NUMBER, metavar="N", help="PSA in ng/ml, for the PSA density.")
@click.option(
    "--mask",
    type=common.PATH,
    metavar="MASK",
    help="Use this whole contour in place of a search: a mask, mesh, RTSTRUCT or SEG.",
)
@common.structure_option
@click.option(
    "--correct",
    type=common.PATH,
    multiple=True,
    metavar="FILE",
    help="Mend the contour by a few redrawn slices, or by points on its boundary. May be repeated.",
)
@click.option(
    "--add",
    type=common.PATH,
    multiple=True,
    metavar="FILE",
    help="Put your own structures, such as lesions, in every output. May be repeated.",
)
@common.labels_option
@common.us_step_option
@click.option(
    "--us-axes", metavar="LAI", help="The sides toward which an ultrasound series' axes grow."
)
@common.json_option
def segment(scan: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Find the prostate and its zones in an axial T2 scan.

    SCAN is a DICOM series, study or zip, or a NIfTI, NRRD or MetaImage file. Writes mask.nii.gz,
    zones.nii.gz, structures.seg.nrrd, surface.stl, medial.json, result.json and report.html; from
    DICOM also rtstruct.dcm and seg.dcm.
    """
    result = glandfit.segment(scan, **options)
    result.save(output)
    announce(result, output, as_json)


def announce(result: glandfit.Result, output: Path, as_json: bool) -> None:
    """Print the outcome, and exit with its status."""
    if as_json:
        common.print_json(result.to_json())
    failed = result.verdict == "fail"
    if failed or not as_json:
        found = "no credible gland, so no mask" if failed else f"{result.volume_ml:.1f} ml"
        found += f", expected Dice {result.expected_dice:.2f}" if result.expected_dice else ""
        content = result.to_json()
        lines = [*content["notes"], f"{result.verdict.upper()}: {found}"]
        lines += [f"  - {reason}" for reason in result.reasons]
        for row in content["structures"][1:]:
            facts = [f"{row['volume_ml']:.2f} ml" if row["volume_ml"] else "", row.get("sector")]
            lines.append(f"{row['name']}: {', '.join(filter(None, facts)) or 'no volume'}")
        click.echo("\n".join([*lines, f"See {output / 'report.html'}"]), err=failed)
    if failed:
        raise SystemExit(common.NO_GLAND)
