"""Fitting the structures that a test is of, with the user's model or with one made for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glandfit.cohort.discovery import Case
from glandfit.cohort.shapes.build import MOST_STRUCTURES, bootstrapped, final_fits
from glandfit.cohort.shapes.built import joint_row
from glandfit.cohort.shapes.subjects import fit_rows, read_subjects, shown_map
from glandfit.cohort.workers import Workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.label_names import Labels
from glandfit.medial import Fit, ShapeModel
from glandfit.medial.several import AnyModel
from glandfit.medial.starting import generic_model
from glandfit.parallel import Progress
from glandfit.pipeline.inputs import listed
from glandfit.pipeline.shape.files import load_any_model, load_shape_model


@dataclass(frozen=True, eq=False)
class Fitted:
    """The cases in which every structure could be fitted.

    Attributes:
        fits: By case, and then by structure.
        rows: The quality of each case's fits.
        failures: Why each of the other cases was left out.
    """

    fits: Mapping[str, Mapping[str, Fit]]
    rows: Sequence[Mapping[str, Any]]
    failures: Mapping[str, str]


def models_for(
    structure: str | Sequence[str] | None, model: PathLike | AnyModel | None
) -> dict[str, ShapeModel | None]:
    """The model of each structure that is wanted, or None to build it. An empty name is the gland.

    Raises:
        InputError: The model has no such structure, or a structure is given twice.
    """
    names = [str(each) for each in listed(structure)]
    if len({name.casefold() for name in names}) < len(names) or len(names) > MOST_STRUCTURES:
        raise InputError(f"Give each structure once, and {MOST_STRUCTURES} of them at most.")
    if model is None:
        return dict.fromkeys(names or [""])
    if not isinstance(chosen := load_any_model(model), ShapeModel):
        return {name: load_shape_model(chosen, name) for name in names or chosen.names}
    if len(names) > 1:
        raise InputError("The model is of one structure. Give one --structure, or no --model.")
    return dict.fromkeys(names or [""], chosen)


def fitted(
    cases: Sequence[Case],
    models: Mapping[str, ShapeModel | None],
    labels: Labels | None,
    pool: Workers,
    progress: Progress,
) -> Fitted:
    """Fit each structure of `models_for` in each case."""
    fits, rows, failures, several = {}, {}, dict[str, str](), len(models) > 1
    read = {name: read_subjects(cases, name or None, pool, progress, labels) for name in models}
    for name, (subjects, unread) in read.items():
        if (model := models[name]) is None:
            start = generic_model(each.target for each in subjects.values())
            model = bootstrapped(subjects, start, pool, progress)
        fits[name], unfitted = final_fits(subjects, model, pool, progress)
        rated = fit_rows(subjects, fits[name], shown_map(pool, progress, "Scoring"))
        rows[name] = {row["case"]: row for row in rated}
        failures |= {case: f"{name}: " * several + why for case, why in (unread | unfitted).items()}
    whole = [case.name for case in cases if case.name not in failures]
    own = [{name: rows[name][case] for name in models} for case in whole]
    return Fitted(
        {case: {name * several: fits[name][case] for name in models} for case in whole},
        [joint_row(each) if several else next(iter(each.values())) for each in own],
        failures,
    )
