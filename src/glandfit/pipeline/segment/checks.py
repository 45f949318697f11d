"""The checks behind a verdict. Each yields a reason for every fault that it finds.

docs/verdict.md says how the thresholds were set.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from glandfit.anatomy import PROSTATE
from glandfit.appearance import AppearanceFit
from glandfit.geometry import Array, Volume
from glandfit.measures.overlap import dice
from glandfit.medial import Fit
from glandfit.pipeline.verdict import Reason

if TYPE_CHECKING:
    from glandfit.network.prediction import Prediction

LEAST_ML = 3.0
THICKEST_MM, WIDEST_PIXEL_MM = 5.5, 1.7
CUT_SHARE = (0.3, 0.08, 0.08)
"""How much of the gland's outline, seen along each axis, may lie against the scan's edge."""
LEAST_TYPICALITY = 0.01
LIKENESS = (0.35, 0.75)
"""Here and below: the gland fails under the first value, and needs review under the second."""
RISE = (-0.3, 0.45)
LEAST_CONFIDENCE = 0.8
FIRM_LOGIT, LEAST_FIRMNESS = 2.0, 0.825
LEAST_STEADINESS = 0.93
LEAST_AGREEMENT = 0.7
SCATTER_MM = 5.0

_SIDES = (("inferior", "superior"), ("anterior", "posterior"), ("right", "left"))
_WHAT_TO_CHECK = "Check that this is an axial T2 series that covers the prostate."


NO_GLAND = Reason(f"Nothing in the scan looks like a prostate. {_WHAT_TO_CHECK}", fatal=True)
OTHER_SERIES = Reason(
    "By its headers this series is not an axial T2, and the models know no other."
)


def about_values(scan: Volume) -> Iterator[Reason]:
    """Whether the voxels could be those of an MR scan at all."""
    if scan.array.min() == scan.array.max():
        yield Reason("The scan is blank: every voxel has the same value. Export it again.", True)
        return
    sample = scan.axial().array[:, ::4, ::4]
    body, fat, soft = (
        np.count_nonzero((low < sample) & (sample < high))
        for low, high in ((-500, 3000), (-140, -50), (10, 80))
    )
    if min(fat, soft) > 0.1 * body and fat + soft > 0.65 * body:
        yield Reason("The values are Hounsfield units, so this is a CT. Give the axial T2.", True)


def about_resolution(scan: Volume) -> Iterator[Reason]:
    step, *pixel = scan.grid.axial().spacing
    if step > THICKEST_MM:
        yield Reason(
            f"The slices are {step:.1f} mm apart, and the method is made for 5 mm at most. "
            "The apex, the base and the volume are rough."
        )
    if max(pixel) > WIDEST_PIXEL_MM:
        yield Reason(
            f"The pixels are {max(pixel):.1f} mm wide, as in a diffusion scan or a localiser. "
            "Use the high-resolution T2 if there is one."
        )


def about_size(gland: Volume, *, drawn: bool = False) -> Iterator[Reason]:
    """A small gland that a person has `drawn` is still a gland."""
    volume, usual = gland.volume_ml, PROSTATE.usual_ml
    if usual and not usual[0] <= volume <= usual[1]:
        yield Reason(
            f"The gland measures {volume:.1f} ml, outside the usual {usual[0]:.0f} to "
            f"{usual[1]:.0f} ml. Check the contour, and the voxel size in the scan's header.",
            fatal=volume < LEAST_ML and not drawn,
        )


def about_coverage(scan: Volume, gland: Volume) -> Iterator[Reason]:
    """Whether the gland runs into the scan's edge, or into blank padding within it."""
    axial = scan.grid.axial()
    reach = np.maximum(np.rint((2.0, 3.0, 3.0) / axial.spacing), 1).astype(int)
    part = gland.axial().cropped((reach + 4) * axial.spacing)
    black = float(scan.array.min())
    missing = _blank(scan.resampled(part.grid, nearest=True, fill=black).array, black)
    first = round(axial.to_indices(part.grid.origin)[0])

    sides, slices = [], set()
    for axis, names in enumerate(_SIDES):
        for name, sign in zip(names, (1, -1), strict=True):
            against = part.array & np.roll(missing, sign * reach[axis], axis)
            if against.any(axis).sum() > CUT_SHARE[axis] * part.array.any(axis).sum():
                sides.append(name)
                slices.update(first + np.flatnonzero(against.any((1, 2))))
    if sides:
        yield Reason(
            f"The gland reaches the scan's {_listed(sides)} edge{'s' * (len(sides) > 1)}, so part "
            "of it may be missing and the volume too low. Use a scan that covers all of it.",
            slices=tuple(map(int, slices)),
        )


def about_shape(shape: Fit) -> Iterator[Reason]:
    if shape.typicality is not None and shape.typicality < LEAST_TYPICALITY:
        yield Reason(
            f"Fewer than 1 gland in {1 / LEAST_TYPICALITY:.0f} has so unusual a shape. Look for "
            "a leak into the bladder or the seminal vesicles, a missing part, or earlier surgery."
        )


def about_appearance(fit: AppearanceFit) -> Iterator[Reason]:
    """For a gland that the appearance model alone has found."""
    quality = fit.quality
    if quality.likeness < LIKENESS[0]:
        yield NO_GLAND
    elif quality.likeness < LIKENESS[1]:
        yield Reason(
            "The gland and its surroundings are unlike those that the model was trained on. "
            "Check the contour on every slice, and that this is an axial T2 the right way up."
        )
    if quality.scatter_mm > SCATTER_MM:
        yield Reason(
            f"Fits from different starts ended {quality.scatter_mm:.1f} mm apart. Check the "
            "contour on every slice."
        )


def about_anatomy(prediction: Prediction) -> Iterator[Reason]:
    """Whether the slices through the gland look like T2, the right way up and in order."""
    look = prediction.mean
    levels, turned, foreign = look.signs[look.gland.array.any((1, 2))].T
    rise = level_rise(levels)
    if foreign.mean() > -2:
        yield Reason(
            "The contrast is not that of a T2 scan. It may be an ADC map, a T1 or a CT. "
            f"{_WHAT_TO_CHECK}",
            fatal=foreign.mean() > 2,
        )
    elif turned.mean() > -2:
        yield Reason(
            "The rectum does not seem to lie behind the gland, so the header may have the slices "
            "turned or upside down. Correct the scan's orientation, or export it again.",
            fatal=turned.mean() > 2,
        )
    elif rise < RISE[0]:
        yield Reason(
            "The bladder lies below the gland, so the header has the scan upside down. Correct "
            "the order of its slices, or export it again.",
            fatal=True,
        )
    elif rise < RISE[1]:
        yield Reason(
            f"The slices through the gland do not run from an apex to a base. {_WHAT_TO_CHECK}"
        )
    if prediction.rivals:
        yield Reason("A second structure looks like a prostate. Check that the right one is drawn.")


def about_certainty(prediction: Prediction, fit: AppearanceFit) -> Iterator[Reason]:
    """Whether the network is sure of its outline, and the appearance model finds the same."""
    shared = agreement(prediction, fit)
    if confidence(prediction) < LEAST_CONFIDENCE and shared < LEAST_AGREEMENT:
        yield NO_GLAND
    elif firmness(prediction) < LEAST_FIRMNESS or steadiness(prediction) < LEAST_STEADINESS:
        yield Reason("The network is unsure of the boundary. Start with the slices listed.")
    if shared < LEAST_AGREEMENT:
        yield Reason(
            f"The network and the appearance model disagree: their glands have Dice {shared:.2f}. "
            "Check the contour on every slice."
        )


def level_rise(levels: Array) -> float:
    """The slope of the levels that slices seem to have against their own: 1 for a whole gland."""
    own = np.linspace(-1, 1, len(levels))
    return float(own @ levels / (own @ own)) if len(levels) > 1 else 0.0


def confidence(prediction: Prediction) -> float:
    """The Dice that the network's probabilities expect of its own gland."""
    chance, gland = prediction.probability.array, prediction.mean.gland.array
    return float(2 * chance[gland].sum() / (chance.sum() + gland.sum()))


def firmness(prediction: Prediction) -> float:
    """The share of its gland of which the network is sure."""
    return float((prediction.logits.array[prediction.mean.gland.array] > FIRM_LOGIT).mean())


def steadiness(prediction: Prediction) -> float:
    """The Dice between the network's two looks."""
    first, second = (each.logits.array > 0 for each in prediction.looks)
    return dice(first, second)


def agreement(prediction: Prediction, fit: AppearanceFit) -> float:
    """The Dice between the two methods' glands."""
    gland = prediction.mean.gland
    return dice(gland, fit.probability.resampled(gland.grid).array > 0.5)


def _blank(slices: Array, black: float) -> Array:
    """Patches that hold nothing but zero or the lowest value. Noise leaves none in real data."""
    empty = ((slices == 0) | (slices == black)).astype(np.uint8)
    patch = np.ones((7, 7), np.uint8)
    return np.stack([cv2.morphologyEx(each, cv2.MORPH_OPEN, patch) for each in empty]) > 0


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
