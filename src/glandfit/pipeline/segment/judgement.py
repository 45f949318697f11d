"""Whether a gland can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from glandfit.geometry import Volume
from glandfit.pipeline.segment import checks
from glandfit.pipeline.segment.methods import Finding
from glandfit.pipeline.verdict import Reason, Verdict

if TYPE_CHECKING:
    from glandfit.io.dicom.study import Series
    from glandfit.medial import Fit

UNSURE_SHARE = 0.12
"""A slice is worth a look if this much of the widest slice's area is in doubt on it."""
UNSURE_SLICES = 4


def judge(
    scan: Volume, finding: Finding, shape: Fit | None, series: Series | None = None
) -> Verdict:
    """The verdict on what was found automatically.

    Args:
        scan: What it was found in.
        finding: What was found.
        shape: The shape model's fit to it. It counts only for a prostate on MR.
        series: The scan's headers, if it is DICOM.
    """
    models, mask = finding.models, finding.mask
    if unfit := list(checks.about_values(scan, models.modality)):
        return Verdict.of(unfit)
    usual = models.modality == "mr" and models.is_prostate
    found = [checks.nothing_found(models)] if mask is None else list(_of_method(finding, usual))
    if usual and series and not series.may_be_axial_t2:
        # Where the headers give a cause, it comes before what the image suggests.
        found.insert(0, checks.other_series(series, fatal=any(each.fatal for each in found)))
    if mask is not None:
        if models.is_prostate:
            found += [*checks.about_size(mask), *checks.about_coverage(scan, mask)]
        else:
            found += checks.about_coverage(scan, mask, models.structures[0].lower())
        found += (
            [*checks.about_resolution(scan), *checks.about_texture(scan, mask)] if usual else ()
        )
        found += checks.about_shape(shape) if usual and shape else ()
    return Verdict.of(found, _unsure_slices(mask and finding.probability, scan))


def judge_supplied(scan: Volume, mask: Volume, shape: Fit | None, modality: str = "mr") -> Verdict:
    """The verdict on a person's contour, which is questioned at most, and never fails.

    `shape` is None unless it is a prostate.
    """
    found = [Reason(each.text) for each in checks.about_values(scan, modality)]
    found += checks.about_size(mask, drawn=True) if shape else ()
    found += checks.about_coverage(scan, mask)
    found += checks.about_shape(shape) if shape and modality == "mr" else ()
    return Verdict.of(found)


def _of_method(finding: Finding, usual: bool) -> Iterator[Reason]:
    if finding.appearance:
        yield from checks.about_appearance(finding.appearance, finding.models)
    if finding.prediction:
        yield from checks.about_anatomy(finding.prediction) if usual else ()
        yield from checks.about_accuracy(finding)


def _unsure_slices(probability: Volume | None, scan: Volume) -> list[int]:
    """The scan's slices on which the largest areas could be either gland or not."""
    if probability is None:
        return []
    chance, axial = probability.array, scan.grid.axial()
    unsure = (np.abs(chance - 0.5) < 0.3).sum((1, 2)) / (chance > 0.5).sum((1, 2)).max()
    worst = [k for k in np.argsort(-unsure)[:UNSURE_SLICES] if unsure[k] > UNSURE_SHARE]
    heights = [axial.to_indices(probability.grid.to_points([k, 0, 0]))[0] for k in worst]
    return [int(np.clip(round(each), 0, axial.shape[0] - 1)) for each in heights]
