"""The checks behind a verdict. Each yields a reason for every fault that it finds.

docs/verdict.md says how the thresholds were set.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from glandfit.anatomy import PROSTATE
from glandfit.geometry import Array, Volume
from glandfit.network.calibration import mismatch
from glandfit.network.task import MODALITIES
from glandfit.network.views import close_up_grid, thinned
from glandfit.pipeline.verdict import Reason

if TYPE_CHECKING:
    from glandfit.appearance import AppearanceFit
    from glandfit.io.dicom.study import Series
    from glandfit.medial import Fit
    from glandfit.network.prediction import Prediction
    from glandfit.pipeline.models import Models
    from glandfit.pipeline.segment.methods import Finding

LEAST_ML = 3.0
THICKEST_MM, WIDEST_PIXEL_MM = 5.5, 1.7
CUT_SHARE = (0.3, 0.08, 0.08)
"""How much of the gland's outline, seen along each axis, may lie against the scan's edge."""
LEAST_TYPICALITY = 0.01
LIKENESS = (0.35, 0.75)
"""Here and below: the gland fails under the first value, and needs review under the second."""
RISE = (-0.3, 0.45)
LEAST_CONFIDENCE = 0.8
"""Under this, the network has found no gland."""
ROUGH_CONFIDENCE, ROUGH_MISMATCH = 0.88, 0.08
"""Without a calibration, a network is doubted only beyond these."""
DOUBTFUL_LOGIT, FOREIGN_LOGIT = -1.0, 2.0
"""That slices are turned or not T2: above the first asks for review, and above the second fails."""
LEAST_TEXTURE = 0.035
"""The glands of PROMISE12 have 0.06 or more, and noisy fluid has 0.02."""
SCATTER_MM = 5.0

_SIDES = (("inferior", "superior"), ("anterior", "posterior"), ("right", "left"))
_WHAT_TO_CHECK = "Check that this is an axial T2 series that covers the prostate."
_HOW_TO_CORRECT = "Correct it with `glandfit edit`, or give redrawn slices to --correct."


def nothing_found(models: Models) -> Reason:
    """The reason for a scan in which the first structure was not found."""
    if models.modality == "mr" and models.is_prostate:
        return Reason(f"Nothing in the scan looks like a prostate. {_WHAT_TO_CHECK}", fatal=True)
    return Reason(
        f"Nothing in the scan looks like the model's {models.structures[0]!r}. Check that it "
        f"covers that, and is {MODALITIES[models.modality]} like the model's own scans.",
        fatal=True,
    )


def other_series(series: Series, *, fatal: bool) -> Reason:
    """The reason for a DICOM series that is not an axial T2."""
    named = f" ({series.description})" * bool(series.description)
    return Reason(
        f"By its headers this series{named} is not an axial T2, and the models know no other. "
        "Give the whole study, or choose its axial T2 with --series.",
        fatal,
    )


def has_hounsfield_units(scan: Volume) -> bool:
    """Whether most of the body has the values of fat and of soft tissue in a CT."""
    sample = _sample(scan).astype(np.float32)
    body, fat, soft = (
        np.count_nonzero((low < sample) & (sample < high))
        for low, high in ((-500, 3000), (-140, -50), (10, 80))
    )
    return bool(min(fat, soft) > 0.1 * body and fat + soft > 0.65 * body)


def about_values(scan: Volume, modality: str = "mr") -> Iterator[Reason]:
    """Whether the voxels could be those of such a scan at all."""
    if np.ptp(_sample(scan)) == 0 and np.ptp(scan.array) == 0:
        yield Reason("The scan is blank: every voxel has the same value. Export it again.", True)
    elif modality == "mr" and has_hounsfield_units(scan):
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


def about_coverage(scan: Volume, gland: Volume, name: str = "gland") -> Iterator[Reason]:
    """Whether the gland runs into the scan's edge, or into blank padding within it."""
    axial = scan.grid.axial()
    reach = np.maximum(np.rint((2.0, 3.0, 3.0) / axial.spacing), 1).astype(int)
    part = gland.cropped(5 * gland.grid.spacing + 4).axial()
    black = float(_sample(scan).min())
    missing = _blank(scan.resampled(part.grid, nearest=True, fill=black).array, black)
    first = round(axial.to_indices(part.grid.origin)[0])

    sides, slices = [], set()
    for axis, names in enumerate(_SIDES):
        for side, sign in zip(names, (1, -1), strict=True):
            against = part.array & np.roll(missing, sign * reach[axis], axis)
            if against.any(axis).sum() > CUT_SHARE[axis] * part.array.any(axis).sum():
                sides.append(side)
                slices.update(first + np.flatnonzero(against.any((1, 2))))
    if sides:
        yield Reason(
            f"The {name} reaches the scan's {_listed(sides)} edge{'s' * (len(sides) > 1)}, so part "
            "of it may be missing and the volume too low. Use a scan that covers all of it.",
            slices=tuple(map(int, slices)),
        )


def about_shape(shape: Fit) -> Iterator[Reason]:
    if shape.typicality is not None and shape.typicality < LEAST_TYPICALITY:
        yield Reason(
            f"Fewer than 1 gland in {1 / LEAST_TYPICALITY:.0f} has so unusual a shape. Look for "
            "a leak into the bladder or the seminal vesicles, a missing part, or earlier surgery."
        )


def about_appearance(fit: AppearanceFit, models: Models) -> Iterator[Reason]:
    """For a gland that the appearance model has found."""
    quality = fit.quality
    kind = "an axial T2" if models.modality == "mr" else MODALITIES[models.modality]
    if quality.likeness < LIKENESS[0]:
        yield nothing_found(models)
    elif quality.likeness < LIKENESS[1]:
        yield Reason(
            "The gland and its surroundings are unlike those that the model was trained on. Check "
            f"that this is {kind}, the right way up, and check every slice. {_HOW_TO_CORRECT}"
        )
    if quality.scatter_mm > SCATTER_MM:
        yield Reason(
            f"Fits from different starts ended {quality.scatter_mm:.1f} mm apart. Check the "
            f"contour on every slice. {_HOW_TO_CORRECT}"
        )


def about_anatomy(prediction: Prediction) -> Iterator[Reason]:
    """Whether the slices through the gland look like T2, the right way up and in order."""
    view = prediction.mean
    levels, turned, foreign = view.scores[view.gland.array.any((1, 2))].T
    rise = level_rise(levels)
    if foreign.mean() > DOUBTFUL_LOGIT:
        yield Reason(
            "The contrast is not that of a T2 scan. It may be an ADC map, a T1 or a CT. "
            f"{_WHAT_TO_CHECK}",
            fatal=foreign.mean() > FOREIGN_LOGIT,
        )
    elif turned.mean() > DOUBTFUL_LOGIT:
        yield Reason(
            "The rectum does not seem to lie behind the gland, so the header may have the slices "
            "turned or upside down. Correct the scan's orientation, or export it again.",
            fatal=turned.mean() > FOREIGN_LOGIT,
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


def about_texture(scan: Volume, mask: Volume) -> Iterator[Reason]:
    """Whether the contour holds the nodules and zones of a gland, and not fluid or scar."""
    part = mask.cropped().axial()
    gland = part.resampled(close_up_grid(scan.grid.axial(), part), nearest=True)
    if gland.array.any() and _texture(scan, gland) < LEAST_TEXTURE:
        yield Reason(
            "What is outlined is as even as fluid or scar. Check that the patient still has a "
            "prostate, and that this is not the bladder."
        )


def _texture(scan: Volume, gland: Volume) -> float:
    """How much the signal varies from nodule to nodule, inside the widest slices of a close-up."""
    areas = gland.array.sum((1, 2))
    wide = np.flatnonzero(areas > 0.8 * areas.max())
    part = gland.window((wide[0], 0, 0), (wide[-1] + 1, *gland.grid.shape[1:]))
    image = thinned(scan.axial(), part.grid.spacing / 2).resampled(part.grid, fill="edge").array
    image = np.maximum(image - np.percentile(_sample(scan), 2), 0)
    contrasts = []
    for values, region in zip(image, part.array, strict=True):
        core = cv2.erode(region.astype(np.uint8), np.ones((11, 11), np.uint8)).astype(np.float32)
        fine, coarse = (
            cv2.GaussianBlur(values * core, (0, 0), s) / (cv2.GaussianBlur(core, (0, 0), s) + 1e-9)
            for s in (1.5, 6)
        )
        contrasts.append((np.abs(fine - coarse) / (coarse + 1e-20))[core > 0])
    found = np.concatenate(contrasts)
    return float(found.mean()) if found.size else np.inf


def about_accuracy(finding: Finding) -> Iterator[Reason]:
    """Whether the network's contour is likely to be good, and every structure was found."""
    prediction, expected, models = finding.prediction, finding.expected_dice, finding.models
    assert prediction
    confidence = prediction.mean.confidence
    if confidence < LEAST_CONFIDENCE and models.modality == "mr" and models.is_prostate:
        yield nothing_found(models)
    elif expected and (learnt := models.network.calibration):
        if expected.value < learnt.review_below:
            yield Reason(
                f"The contour's expected Dice is {expected.value:.2f}, and may be as low as "
                f"{expected.low:.2f}. Start with the slices listed. {_HOW_TO_CORRECT}"
            )
    elif (
        confidence < ROUGH_CONFIDENCE
        or mismatch(*(each.maps[0] > 0 for each in prediction.close_ups)) > ROUGH_MISMATCH
    ):
        yield Reason(
            "The network is unsure of the boundary. Start with the slices listed. "
            + _HOW_TO_CORRECT
        )
    if prediction.rivals:
        yield Reason(
            f"A second place in the scan looks like the {models.structures[0].lower()}. Check "
            "that the right one is drawn."
        )
    found = [each.name for each in finding.others]
    if missing := [repr(name) for name in models.structures[1:] if name not in found]:
        yield Reason(
            f"The model found no {_listed(missing)}. Check that the scan covers it, or draw it "
            "with `glandfit edit`."
        )


def is_foreign(scores: Array) -> bool:
    """Whether the slices of a close-up are plainly not T2."""
    return bool(scores[:, 2].mean() > FOREIGN_LOGIT)


def level_rise(levels: Array) -> float:
    """The slope of the levels that slices seem to have against their own: 1 for a whole gland."""
    own = np.linspace(-1, 1, len(levels))
    return float(own @ levels / (own @ own)) if len(levels) > 1 else 0.0


def _sample(scan: Volume) -> Array:
    return thinned(scan, np.maximum(scan.grid.extent_mm / 64, 1)).array


def _blank(slices: Array, black: float) -> Array:
    """Patches that hold nothing but zero or the lowest value. Noise leaves none in real data."""
    empty = ((slices == 0) | (slices == black)).astype(np.uint8)
    patch = np.ones((7, 7), np.uint8)
    return np.stack([cv2.morphologyEx(each, cv2.MORPH_OPEN, patch) for each in empty]) > 0


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
