"""The PGA bootstrap: fit the cases, analyse the fits, fit again (Dam et al. 2004, section 5)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.medial.fitting import Fit, fit
from glandfit.medial.model import MIN_CASES, ShapeModel, align, nearest_legal, principal_geodesics
from glandfit.medial.settings import Settings
from glandfit.medial.targets import Target
from glandfit.statistics.procrustes import Similarity

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like the built-in `map`, and in the same order. A pool's or a cluster's gives the same model."""

TOLERANCE = 1e-3
"""The bootstrap has converged when a round raises the mean image match by less than this."""
LEAST_MATCH = 0.4
"""A fit below this is of something else, and stays out of the statistics."""
_MOST_CALIBRATED = 200


@dataclass(frozen=True, eq=False)
class Round:
    model: ShapeModel
    """Made from this round's fits. Its history holds every round so far."""
    fits: dict[str, Fit]
    failures: dict[str, str]
    """Why each of the other cases could not be fitted."""


def converged(model: ShapeModel, tolerance: float = TOLERANCE) -> bool:
    """Whether another round would gain little. A tube's fits owe nothing to the modes: one does."""
    match = model.history.get("match", [])
    if model.is_tube:
        return bool(match)
    return len(match) > 2 and match[-1] - match[-2] < tolerance


def fit_all(
    targets: Mapping[str, Target], model: ShapeModel, settings: Settings, over: Map = map
) -> tuple[dict[str, Fit], dict[str, str]]:
    """The fits by name, and why each of the other targets has none."""
    work = partial(_attempt, model=model.truncated(settings.modes), settings=settings)
    fits, failures = {}, {}
    for name, outcome in zip(targets, over(work, list(targets.values())), strict=True):
        if isinstance(outcome, Fit):
            fits[name] = replace(outcome, model=model)
        else:
            failures[name] = outcome
    return fits, failures


def bootstrap(
    targets: Mapping[str, Target],
    model: ShapeModel,
    *,
    settings: Settings | None = None,
    over: Map = map,
) -> Iterator[Round]:
    """Alternate fitting and PGA for as long as the caller asks, who stops when it has `converged`.

    Start from `starting.generic_model`, or from any round's model to resume.
    """
    settings = replace(settings or Settings(), detailed=None)
    while True:
        fits, failures = fit_all(targets, model, settings, over)
        if len(fits) < MIN_CASES:
            raise InputError(
                f"Only {len(fits)} shapes could be fitted, and statistics need at least "
                f"{MIN_CASES}. Add cases to the cohort."
            )
        found = _analysed(list(fits.values()), model)
        matches = [each.match for each in fits.values()]
        latest = {"match": fmean(matches), "worst_match": min(matches)}
        history = {key: [*model.history.get(key, []), value] for key, value in latest.items()}
        model = replace(found, mean=nearest_legal(found.mean, model.mean), history=history)
        yield Round(model, fits, failures)


def calibrated(
    model: ShapeModel, fits: Mapping[str, Fit], targets: Mapping[str, Target], over: Map = map
) -> ShapeModel:
    """The model with a scale for `typicality`, from cases that are fitted as if they were new.

    Its own fits will not do: modes that a case has helped to make take it further from the mean.
    """
    names, logarithms = list(fits)[:_MOST_CALIBRATED], []
    for fold in range(MIN_CASES):
        new = {name: targets[name] for name in names[fold::MIN_CASES]}
        rest = _analysed([each for name, each in fits.items() if name not in new], model)
        found = {name: fits[name] for name in new}
        if not model.is_tube:
            found, _ = fit_all(new, rest, Settings(detailed=None), over)
        logarithms += [np.log(rest.distance(each.smooth)) for each in found.values()]
    spread = max(float(np.std(logarithms, ddof=1)), 0.05)
    return replace(model, usual_distance=(fmean(logarithms), spread))


def _analysed(fits: Sequence[Fit], model: ShapeModel) -> ShapeModel:
    """The statistics of some fits, in the frame of the model that made them."""
    figures = [each.smooth.moved(Similarity(1.0, each.turn.T, np.zeros(3))) for each in fits]
    found = principal_geodesics(align(figures), model.space, by_boundary=True)
    return replace(found, template=model.template, is_tube=model.is_tube)


def _attempt(target: Target, model: ShapeModel, settings: Settings) -> Fit | str:
    try:
        found = fit(target, model, settings=settings)
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        return f"The fit broke down ({error})."
    if not found.match >= LEAST_MATCH:
        return (
            f"The figure found little of its boundary (image match {found.match:.2f}). Check that "
            "it is the same organ as the others."
        )
    return found
