"""The trained profile models, and their section of a model file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glandfit.appearance.boosting import Trees
from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.medial import ShapeModel
from glandfit.profiles.features import PLACES, Channels, Spokes, features

FORMAT_VERSION = 1
"""Rises whenever a change to the features would make the stored trees mean less."""
PRIOR = (-0.8 * PLACES[:, None]).astype(np.float32)
"""The log odds that each place on a spoke is inside, before the image is read."""


@dataclass(frozen=True, eq=False)
class ProfileModel:
    """What the image looks like across an organ's boundary, and the organ's shapes.

    Attributes:
        shape: The m-rep model of the same training masks.
        trees: From the profiles around a place on a spoke to the log odds that it is inside.
        cases: How many scans it was trained on.
    """

    shape: ShapeModel
    trees: Trees
    cases: int

    def odds(self, channels: Channels, spokes: Spokes) -> Array:
        """(places, spokes): the log odds that each place is inside the organ."""
        found = features(channels, spokes)
        return PRIOR + self.trees(found.reshape(len(found), -1)).reshape(found.shape[1:])

    def to_section(self) -> dict[str, Any]:
        """Its arrays and values, for a model file."""
        return {
            "format_version": FORMAT_VERSION,
            "cases": self.cases,
            "features": self.trees.features,
            "thresholds": self.trees.thresholds,
            "leaves": self.trees.leaves,
            **{f"shape.{name}": part for name, part in self.shape.to_section().items()},
        }

    @classmethod
    def from_section(cls, section: Mapping[str, Any]) -> ProfileModel:
        """The model that `to_section` stored.

        Raises:
            InputError: A later glandfit wrote it.
        """
        if section["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"The profile models are of a later format ({section['format_version']}). "
                "Upgrade glandfit to use them."
            )
        shape = {name[6:]: part for name, part in section.items() if name.startswith("shape.")}
        trees = Trees(section["features"], section["thresholds"], section["leaves"])
        return cls(ShapeModel.from_section(shape), trees, int(section["cases"]))
