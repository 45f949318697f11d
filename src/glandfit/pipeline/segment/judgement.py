"""Whether a gland can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from glandfit.geometry import Volume
from glandfit.medial import Fit
from glandfit.pipeline.segment import checks
from glandfit.pipeline.segment.methods import Finding
from glandfit.pipeline.verdict import Reason, Verdict

if TYPE_CHECKING:
    from glandfit.io.dicom.study import Series

UNSURE_SHARE = 0.12
"""A slice is worth a look if this much of the widest slice's area is in doubt on it."""
UNSURE_SLICES = 4


def judge(
    scan: Volume, finding: Finding, shape: Fit | None, series: Series | None = None
) -> Verdict:
    """The verdict on a gland that was found automatically."""
    if unfit := list(checks.about_values(scan)):
        return Verdict.of(unfit)
    if finding.mask is None or shape is None:
        return Verdict.of([checks.NO_GLAND])
    found = [] if series is None or series.may_be_axial_t2 else [checks.OTHER_SERIES]
    found += [*_of_method(finding), *checks.about_size(finding.mask)]
    found += checks.about_coverage(scan, finding.mask)
    found += [*checks.about_resolution(scan), *checks.about_shape(shape)]
    return Verdict.of(found, _unsure_slices(finding.probability, scan))


def judge_supplied(scan: Volume, mask: Volume, shape: Fit) -> Verdict:
    """The verdict on a person's contour, which is questioned at most, and never fails."""
    found = [Reason(each.text) for each in checks.about_values(scan)]
    found += [*checks.about_size(mask, drawn=True), *checks.about_coverage(scan, mask)]
    return Verdict.of([*found, *checks.about_shape(shape)])


def _of_method(finding: Finding) -> Iterator[Reason]:
    if finding.prediction is None:
        yield from checks.about_appearance(finding.appearance)
    else:
        yield from checks.about_anatomy(finding.prediction)
        yield from checks.about_certainty(finding.prediction, finding.appearance)


def _unsure_slices(probability: Volume | None, scan: Volume) -> list[int]:
    """The scan's slices on which the largest areas could be either gland or not."""
    if probability is None:
        return []
    chance, axial = probability.array, scan.grid.axial()
    unsure = (np.abs(chance - 0.5) < 0.3).sum((1, 2)) / (chance > 0.5).sum((1, 2)).max()
    worst = [k for k in np.argsort(-unsure)[:UNSURE_SLICES] if unsure[k] > UNSURE_SHARE]
    heights = [axial.to_indices(probability.grid.to_points([k, 0, 0]))[0] for k in worst]
    return [int(np.clip(round(each), 0, axial.shape[0] - 1)) for each in heights]
