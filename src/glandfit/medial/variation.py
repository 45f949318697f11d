"""How much shape varies within a patient, apart from how much it varies between patients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.aligned import AlignedShapes
from glandfit.statistics.pca import principal_components
from glandfit.statistics.variance import variance_components

_MODES = 10


@dataclass(frozen=True, eq=False)
class PatientVariation:
    """Variance components of repeated scans. That within a patient includes contouring error.

    Attributes:
        patients: How many there are.
        repeated: How many of them have several scans.
        boundary: (2, nodes): the variance of the offset along the normal in mm², within patients
            and between them.
        modes: (2, modes): the same of the coefficients of the cohort's first principal geodesics.
        log_volume: (2,): the same of the logarithm of the volume.
    """

    patients: int
    repeated: int
    boundary: Array
    modes: Array
    log_volume: Array

    @classmethod
    def of(cls, shapes: AlignedShapes, patients: Array) -> PatientVariation | None:
        """From each case's patient, numbered from 0. None if no patient repeats, or only one is."""
        counts = np.bincount(patients)
        if len(counts) < 2 or counts.max() < 2:
            return None
        scores = principal_components(shapes.features, most=_MODES).scores(shapes.features)
        measures = (shapes.offsets_mm, scores, np.log(shapes.volumes_ml.sum(1)))
        parts = (np.array(variance_components(values, patients)) for values in measures)
        return cls(len(counts), int((counts > 1).sum()), *parts)

    @property
    def boundary_mm(self) -> Array:
        """(2, nodes): the standard deviations at each node, within and between patients."""
        return np.sqrt(self.boundary.clip(0))

    def to_json(self) -> dict[str, Any]:
        """Standard deviations within and between patients, and the intraclass correlations."""
        return {
            "patients": self.patients,
            "patients_with_several_scans": self.repeated,
            "boundary": _described(self.boundary.mean(1), "mm"),
            "volume": _described(1e4 * self.log_volume, "percent"),
            "modes": [_described(each, "mm") for each in self.modes.T],
        }


def _described(variances: Array, unit: str) -> dict[str, float]:
    within, between = variances.clip(0).tolist()
    return {
        f"within_sd_{unit}": round(within**0.5, 4),
        f"between_sd_{unit}": round(between**0.5, 4),
        "icc": round(between / (within + between or 1), 4),
    }
