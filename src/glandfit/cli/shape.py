"""`glandfit shape`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import REFUSED, common
from glandfit.cli.batch import scheduler_option
from glandfit.io.output import check_folder

cohort_argument = click.argument("cohort", type=common.PATH)
model_argument = click.argument("model", type=common.PATH, required=False)
lattice_option = click.option(
    "--lattice", metavar="RxC", help="Rows and columns of atoms.  [default: chosen from the shapes]"
)
space_option = click.option(
    "--space",
    type=click.Choice(["symmetric", "lie"], case_sensitive=False),
    default="symmetric",
    show_default=True,
    help="The geometry of the statistics.",
)
seed_option = click.option("--seed", default=0, metavar="N", help="Of random draws.")
structures_option = click.option(
    "--structure",
    multiple=True,
    metavar="NAME",
    help="The name or label number, where mask files hold several structures. Repeat it to take "
    "several organs together, with their relative poses.",
)
patient_option = click.option(
    "--patient",
    metavar="COLUMN",
    help="The column that says which scans are of one patient.  [default: patient, or subject]",
)
test_options = common._together(
    click.option(
        "--adjust",
        multiple=True,
        metavar="COLUMN",
        help="Adjust for this column, or for `volume`. May be repeated.",
    ),
    patient_option,
    click.option(
        "--model", type=common.PATH, metavar="MODEL", help="Fit with this model, and build none."
    ),
    click.option("--permutations", default=999, show_default=True, help="Of the patients."),
    seed_option,
    structures_option,
    common.labels_option,
    common.jobs_option,
    common.json_option,
)


@click.group()
def shape() -> None:
    """Fit, build and study medial shape models (m-reps)."""


@shape.command()
@click.argument("source", type=common.PATH, metavar="MASK")
@common.output_option
@click.option("--model", type=common.PATH, metavar="MODEL", help="A model made by `shape build`.")
@click.option(
    "--lattice",
    metavar="RxC",
    help="Use no model, but the generic figure with this lattice: such as 8x3, or auto.",
)
@click.option(
    "--prior", type=common.PATH, metavar="JSON", help="Start from this medial.json of the gland."
)
@click.option("--like", type=common.PATH, metavar="SCAN", help="Give the mask on this scan's grid.")
@common.structure_option
@common.labels_option
@common.json_option
def fit(source: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Fit an m-rep to a mask, a mesh, a few outlines or points on the boundary.

    Writes medial.json, surface.stl, surface.ply, mask.nii.gz, VTK files and result.json.
    """
    result = glandfit.fit_shape(source, **options)
    result.save(output)
    closeness = (
        f"points {result.distance_mm:.2f} mm from the boundary on average"
        if result.dice is None
        else f"Dice {result.dice:.3f}"
    )
    headline = f"{result.verdict.upper()}: {result.volume_ml:.1f} ml, {closeness}"
    _finish(result.to_json(), as_json, [headline, *result.reasons, *result.notes])


@shape.command()
@cohort_argument
@common.output_option
@lattice_option
@space_option
@click.option("--rounds", default=30, show_default=True, help="The most rounds of the bootstrap.")
@structures_option
@common.labels_option
@common.jobs_option
@scheduler_option
@common.json_option
def build(cohort: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Build a shape model from a cohort of masks or meshes.

    Writes shape.model, each case's fit, scores.csv and report.html. If it is interrupted, the same
    command goes on from the last round.

    Exit status: 2 if any case had to be left out. The model of the others is still written.
    """
    with common.progress_bar() as progress:
        built = glandfit.build_shape_model(cohort, resume_in=output, progress=progress, **options)
    built.save(output)
    summary = built.to_json()
    ending = "converged" if built.converged else "not converged"
    resumed = f", resumed after round {built.resumed_after}" if built.resumed_after else ""
    lines = [
        f"{summary['cases']} cases, {ending} at round {summary['rounds']}{resumed}, "
        f"Dice {summary['mean_dice']:.3f} (worst {summary['worst_dice']:.3f})",
        f"{summary['review']} of {len(built.rows)} fits need review",
        *_variation(summary),
        f"See {output / 'report.html'}",
    ]
    _finish(summary, as_json, lines)


@shape.command()
@model_argument
@click.option("-o", "--output", type=common.PATH, metavar="DIR", help="For a report and meshes.")
@click.option("--modes", default=5, show_default=True, help="How many modes to show.")
@click.option(
    "-k",
    "--deviations",
    type=common.NUMBER,
    default="2",
    metavar="K",
    show_default=True,
    help="Show each mode at plus and minus this many standard deviations.",
)
@common.json_option
def show(model: Path | None, output: Path | None, as_json: bool, **options: Any) -> None:
    """Show a model's mean, lattice, modes and convergence. By default, the shipped model's."""
    view = glandfit.show_shape_model(model, **options)
    if output:
        view.save(output)
    if view.modes and not as_json:
        common.print_table(view.table()[: view.modes])
    advice = f"See {output / 'report.html'}" if output else "Add -o DIR for a report and meshes."
    _finish(view.to_json(), as_json, [advice])


@shape.command()
@model_argument
@common.output_option
@click.option("-n", "--count", default=10, show_default=True, help="How many shapes.")
@click.option("--modes", type=int, metavar="N", help="Use only the first modes.  [default: all]")
@seed_option
@common.json_option
def sample(model: Path | None, output: Path, as_json: bool, **options: Any) -> None:
    """Draw new legal shapes from a model. By default, from the shipped one."""
    drawn = glandfit.sample_shapes(model, **options)
    drawn.save(output)
    line = f"Shapes in {output}: {len(drawn.scores)}. Illegal draws replaced: {drawn.rejected}."
    mended = f" Made legal or pushed apart: {drawn.mended}." * bool(drawn.mended)
    _finish(drawn.to_json(), as_json, [line + mended])


@shape.command()
@cohort_argument
@common.output_option
@lattice_option
@space_option
@click.option("--samples", default=100, show_default=True, help="For each number of modes.")
@click.option("--folds", default=5, show_default=True, help="Each builds both models anew.")
@patient_option
@seed_option
@common.structure_option
@common.labels_option
@common.jobs_option
@common.json_option
def compare(cohort: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Set the m-rep against a point distribution model of the same cohort.

    The points' correspondence is optimised by entropy. Measures compactness, generalisation,
    specificity and legality.
    """
    check_folder(output, kind="shape compare")
    with common.progress_bar() as progress:
        compared = glandfit.compare_shape_models(cohort, progress=progress, **options)
    compared.save(output)
    if not as_json:
        common.print_table(compared.table())
    _finish(compared.to_json(), as_json, [f"See {output / 'report.html'}"])


@shape.command()
@cohort_argument
@common.output_option
@click.option("--group", required=True, metavar="COLUMN", help="The manifest's column of groups.")
@test_options
def classify(cohort: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Test whether the groups of a cohort differ in shape, and show where."""
    check_folder(output, kind="shape classify")
    with common.progress_bar() as progress:
        found = glandfit.classify_shapes(cohort, progress=progress, **options)
    found.save(output)
    summary = found.to_json()
    groups = ", ".join(f"{each['name']} ({each['cases']})" for each in summary["groups"])
    lines = [
        f"Groups: {groups}" + f"; no group ({len(found.unlabelled)})" * bool(found.unlabelled),
        f"Balanced accuracy {found.balanced_accuracy:.2f} (chance {summary['chance']:.2f}), "
        f"p = {found.p_value:.3g}; {summary['boundary_share_that_differs']:.0%} of the boundary "
        "differs",
    ]
    _finish(summary, as_json, [*lines, *_about_test(summary, output)])


@shape.command()
@cohort_argument
@common.output_option
@click.option(
    "--on", required=True, metavar="COLUMN", help="The manifest's column of numbers, or `volume`."
)
@test_options
def regress(cohort: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Test whether shape follows a continuous covariate, such as age, and show where."""
    check_folder(output, kind="shape regress")
    with common.progress_bar() as progress:
        found = glandfit.regress_shapes(cohort, progress=progress, **options)
    found.save(output)
    summary = found.to_json()
    line = (
        f"{found.column} explains {found.explained:.1%} of the variance of shape in "
        f"{summary['cases']} cases, p = {found.p_value:.3g}; "
        f"{summary['boundary_share_that_differs']:.0%} of the boundary changes with it"
    )
    _finish(summary, as_json, [line, *_about_test(summary, output)])


def _about_test(summary: Mapping[str, Any], output: Path) -> list[str]:
    adjusted = [
        each["name"] + (f" ({len(each['categories'])} categories)" if each["categories"] else "")
        for each in summary["adjusted_for"]
    ]
    return [
        *[f"Adjusted for {', '.join(adjusted)}"] * bool(adjusted),
        *(f"REVIEW: {reason}" for reason in summary["reasons"]),
        *summary["notes"],
        *_variation(summary),
        f"See {output / 'report.html'}",
    ]


def _variation(summary: Mapping[str, Any]) -> list[str]:
    if not (variation := summary.get("variation")):
        return []
    boundary = variation["boundary"]
    return [
        f"The boundary varies by {boundary['within_sd_mm']:.2f} mm (SD) within a patient, and by "
        f"{boundary['between_sd_mm']:.2f} mm between patients"
    ]


def _finish(summary: Mapping[str, Any], as_json: bool, lines: list[str]) -> None:
    failures = summary.get("failures", {})
    for name, why in failures.items():
        click.echo(f"LEFT OUT {name!r}: {why}", err=True)
    if as_json:
        common.print_json(summary)
    else:
        click.echo("\n".join(lines))
    if failures:
        raise SystemExit(REFUSED)
