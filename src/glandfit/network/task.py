"""What a network is for, and the scans that it learns it from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from glandfit import anatomy
from glandfit.geometry.volume import Volume

Modality = Literal["mr", "us", "ct"]
MODALITIES: dict[str, str] = {"mr": "MR", "us": "ultrasound", "ct": "CT"}
"""What messages call each."""

PERIPHERAL = "/peripheral"
"""The output that says whether a voxel is peripheral zone, given that it is in the gland."""
GEL = "/gel"
"""The output that marks a rectal spacer. It is learnt from painted ones, and never exported."""


@dataclass(frozen=True)
class Task:
    """The kind of scan that a network takes, and what it outlines.

    Attributes:
        modality: `mr`, `us` or `ct`.
        structures: Their names. The first is the gland, or whatever stands in its place.
        zones: Whether it also divides the first into the peripheral zone and the rest.
    """

    modality: Modality = "mr"
    structures: tuple[str, ...] = (anatomy.PROSTATE.name,)
    zones: bool = False

    @property
    def is_prostate(self) -> bool:
        """Whether the first structure is the prostate."""
        return anatomy.kind_of(self.structures[0]) is anatomy.PROSTATE

    @property
    def is_prostate_mr(self) -> bool:
        """Whether what is known of the prostate's look on T2 applies."""
        return self.modality == "mr" and self.is_prostate

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the network's maps, in order."""
        return (*self.structures, *[PERIPHERAL] * self.zones, *[GEL] * self.is_prostate_mr)


@dataclass(frozen=True, eq=False)
class Labelled:
    """A scan and what is known of it.

    Attributes:
        scan: The image.
        masks: A mask or a probability map for each structure that was outlined. Nothing is learnt
            from this scan about any other.
        zones: The same for the peripheral zone and for the rest of the gland, if known.
        weight: How often it is shown in training, relative to the others.
        patient: Scans of one patient are never split between training and testing.
    """

    scan: Volume
    masks: Mapping[str, Volume]
    zones: tuple[Volume, Volume] | None = None
    weight: float = 1.0
    patient: str = ""
