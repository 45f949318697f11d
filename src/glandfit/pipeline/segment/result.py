"""The result of segmenting one scan, and its files."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from glandfit.geometry import Surface, Volume
from glandfit.io.files import PathLike
from glandfit.io.images import Scan, encode_image
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder

if TYPE_CHECKING:
    from glandfit.io.dicom.study import Series
    from glandfit.measures.gland import Measures
    from glandfit.measures.margins import Target
    from glandfit.medial import Fit

FORMAT_VERSION = 1
KIND = "segment"


@dataclass(frozen=True, eq=False)
class Result:
    """With the verdict `fail`, everything that describes a gland is None."""

    verdict: Literal["pass", "review", "fail"]
    reasons: tuple[str, ...]
    """Why it did not pass, as sentences."""
    slices_to_check: tuple[int, ...]
    """Axial slices, counted from 0 at the most inferior. Files and sentences count from 1."""
    notes: tuple[str, ...]
    """How the inputs were read and cleaned."""
    scan: Scan = field(repr=False)
    provenance: dict[str, Any] = field(repr=False)
    name: str = "Prostate"
    mask: Volume | None = field(default=None, repr=False)
    """On exactly the scan's grid."""
    surface: Surface | None = field(default=None, repr=False)
    measures: Measures | None = field(default=None, repr=False)
    medial: Fit | None = field(default=None, repr=False)
    targets: tuple[Target, ...] = field(default=(), repr=False)

    @property
    def volume_ml(self) -> float | None:
        return None if self.mask is None else self.mask.volume_ml

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`. It names no patient and no path."""
        series = self.scan.dicom
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "slices_to_check": [int(index) + 1 for index in self.slices_to_check],
            "notes": list(self.notes),
            **(self.measures.to_json() if self.measures else {"volume_ml": None}),
            "targets": [target.to_json() for target in self.targets],
            "series": series
            and {"number": series.number, "description": series.description, "uid": series.uid},
            "provenance": self.provenance,
        }

    def files(self) -> dict[str, bytes]:
        """What `save` writes, by name."""
        files = {"result.json": encode_json(self.to_json()), "report.html": self._report().encode()}
        if self.mask is None or self.surface is None or self.medial is None:
            return files
        from glandfit.pipeline.shape.files import encode_fit

        files["mask.nii.gz"] = encode_image(self.mask)
        files["surface.stl"] = encode_surface(self.surface)
        files["medial.json"] = encode_fit(self.medial)
        files |= {f"targets/{each.name}.nii.gz": encode_image(each.mask) for each in self.targets}
        return files | self._dicom_files(self.mask)

    def save(self, folder: PathLike) -> Path:
        """Write every output, in place of an earlier result's."""
        return save_folder(folder, self.files(), kind=KIND)

    @property
    def _is_supplied(self) -> bool:
        return self.provenance["method"] == "supplied"

    def _dicom_files(self, mask: Volume) -> dict[str, bytes]:
        if (series := self.scan.dicom) is None:
            return {}
        from glandfit.io.dicom.rtstruct import encode_rtstruct
        from glandfit.io.dicom.seg import encode_seg

        structures = {self.name: mask} | {target.name: target.mask for target in self.targets}
        doubt = "REVIEW: " if self.verdict == "review" else ""
        options: dict[str, Any] = {
            "label": "REVIEW glandfit" if doubt else "glandfit",
            "description": doubt + " ".join((*self.reasons, "Research use only.")),
            "automatic": not self._is_supplied,
        }
        return {
            "rtstruct.dcm": encode_rtstruct(series, structures, **options),
            "seg.dcm": encode_seg(series, structures, gland=self.name, **options),
        }

    def _report(self) -> str:
        from glandfit.pipeline.shape.files import shown_fit
        from glandfit.report.segmentation import Gland, segmentation_report

        gland, series = None, self.scan.dicom
        if self.mask and self.surface and self.measures and self.medial:
            parts = (self.mask, self.surface, self.measures, self.targets)
            gland = Gland(*parts, shown_fit(self.medial, self.mask), self.name, self._is_supplied)
        return segmentation_report(
            self.scan.volume,
            gland,
            verdict=self.verdict,
            reasons=self.reasons,
            slices_to_check=self.slices_to_check,
            notes=self.notes,
            subject=_subject(series) if series else None,
            provenance=self.provenance,
        )


def _subject(series: Series) -> dict[str, str]:
    return {
        "Patient": series.patient_name,
        "ID": series.patient_id,
        "Study date": re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", series.study_date),
        "Series": f"{series.number or ''} {series.description}".strip(),
    }
