"""Whether a series is all there.

DICOM has no mark for the end of a series, and one that lacks its first or last slices has no gap.
So the evidence is weighed: what the scanner wrote of its slices, how the transfer ended, and
whether the gland runs out of the images.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pydicom
from pydicom import Dataset

from glandfit.geometry import Volume
from glandfit.io.dicom.datasets import first_item, frame_count, group, number, text

LEAST_COVERAGE_MM = 45.0
"""A whole prostate series covers 50 to 100 mm."""
CUT_AREA = 1 / 3
"""An end slice that holds this share of the gland's largest section cuts through it."""
TIP_AREA = 0.02
"""With no more than this, it shows the gland's very tip, and nothing lies beyond."""

_PRIVATE_COUNTS = ((0x0021, 0x4F, "GEMS_RELA_01"), (0x2001, 0x18, "Philips Imaging DD 001"))
_SIEMENS_CSA = (0x0029, 0x20, "SIEMENS CSA HEADER")
_SIEMENS_XA = (0x0021, 0x19, "SIEMENS MR SDS 01")
_SIEMENS_XA_SEQUENCE = (0x0021, 0xFE, "SIEMENS MR SDS 01")
"""In an enhanced file, this sequence among the shared functional groups holds `_SIEMENS_XA`."""


@dataclass(frozen=True)
class Evidence:
    """What is known of whether a series is whole."""

    partial: tuple[str, ...] = ()
    """Sentences that say why it is not. With any, no contour is sent."""
    reasons: tuple[str, ...] = ()
    """Sentences that say why it may not be. They delay the contour, and mark it for review."""
    proven: bool = False
    """Whether the headers say that this is the whole series."""

    @classmethod
    def of_series(cls, scan: Volume, headers: Sequence[Dataset], interrupted: bool) -> "Evidence":
        """Weigh the headers of every image in the scan's series, and how the transfer ended."""
        slices, step_mm = scan.grid.shape[0], scan.grid.spacing[0]
        first = headers[0]
        one_file = len(headers) == 1 and frame_count(first) > 1 and "ConcatenationUID" not in first
        if one_file and slices >= _private_count(first):
            return cls(proven=True)
        received, stated = _counts(headers, slices)
        if received < stated:
            return cls((f"{received} of the {stated} images that its headers announce are here.",))

        # Every other slice of an interleaved series makes a regular stack too.
        measures = group(first, 0, "PixelMeasuresSequence")
        pitch_mm = max(
            abs(number(measures, each) or 0) for each in ("SliceThickness", "SpacingBetweenSlices")
        )
        if 0 < 1.9 * pitch_mm < step_mm:
            return cls((f"Its slices lie {step_mm:.1f} mm apart, not {pitch_mm:.1f}.",))
        if received == stated:
            return cls(proven=True)
        if slices * step_mm < LEAST_COVERAGE_MM:
            return cls((f"Its {slices} slices cover only {slices * step_mm:.0f} mm.",))

        reasons = ["Its transfer broke off."] * interrupted
        numbers = {number(each, "InstanceNumber") or 0 for each in headers}
        if len(numbers) == len(headers) and max(numbers) > len(numbers):
            reasons.append(f"Its {len(numbers)} images are numbered up to {max(numbers):.0f}.")
        return cls(reasons=tuple(reasons))

    def with_gland(self, mask: Volume | None) -> "Evidence":
        """Add whether the gland reaches an end slice. `mask` is on the series' own grid."""
        if self.proven or mask is None:
            return self
        areas = mask.array.sum((1, 2))
        share = max(areas[0], areas[-1]) / max(areas.max(), 1)
        if share >= CUT_AREA:
            return Evidence(("Its first or last slice cuts through the gland.", *self.reasons))
        if share > TIP_AREA:
            reaches = "The gland reaches its first or last slice."
            return Evidence((reaches, *self.reasons)) if self.reasons else Evidence((), (reaches,))
        return self


def _counts(headers: Sequence[Dataset], slices: int) -> tuple[int, int]:
    """How many images are here, and how many the scanner says that it made, or else 0."""
    first = headers[0]
    if parts := number(first, "InConcatenationTotalNumber"):
        return len(headers), int(parts)
    # An acquisition can be one pass of a series that was scanned in several.
    passes = {text(each, "AcquisitionNumber") for each in headers}
    images = int(number(first, "ImagesInAcquisition") or 0)
    if images > 1 and len(passes) == 1:
        return sum(map(frame_count, headers)), images
    return slices, _private_count(first)


def _private_count(header: Dataset) -> int:
    """The number of slices by GE's, Philips' or Siemens' own attributes, or else 0."""
    # In 3D, these count slabs, or slices before interpolation.
    if text(header, "MRAcquisitionType") != "2D":
        return 0
    for place in _PRIVATE_COUNTS:
        value = _private(header, *place)
        value = int.from_bytes(value, "little") if isinstance(value, bytes) else value
        if isinstance(value, int) and value > 1:
            return value
    protocols = [_private(header, *_SIEMENS_CSA), _private(header, *_SIEMENS_XA)]
    for parent in (header, first_item(header, "SharedFunctionalGroupsSequence")):
        # With implicit VR the sequence comes unparsed, as bytes that hold the protocol's text.
        nested = _private(parent, *_SIEMENS_XA_SEQUENCE)
        items = nested if isinstance(nested, pydicom.Sequence) else ()
        protocols += [nested, *(_private(each, *_SIEMENS_XA) for each in items)]
    for protocol in protocols:
        if isinstance(protocol, bytes) and (
            found := re.search(rb"sSliceArray\.lSize\s*=\s*(\d{1,9})", protocol)
        ):
            return int(found[1])
    return 0


def _private(header: Dataset, group: int, offset: int, creator: str) -> object:
    with suppress(KeyError):
        return header.get_private_item(group, offset, creator).value
    return None
