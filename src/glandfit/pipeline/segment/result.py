"""The result of segmenting one scan, and its files."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glandfit import anatomy
from glandfit.geometry import Structure, Structures, Surface, Volume
from glandfit.io.files import PathLike, file_names, stem_of
from glandfit.io.images import Scan
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.write import can_hold, encode_structures, renamings
from glandfit.measures.zones import lesion_places, zone_measures, zone_structures
from glandfit.pipeline.sources import inputs_file
from glandfit.pipeline.verdict import Level, Reason, Verdict
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.geometry.structure import Origin
    from glandfit.io.dicom.study import Series
    from glandfit.measures.gland import Measures
    from glandfit.measures.margins import Target
    from glandfit.medial import Fit

FORMAT_VERSION = 1
KIND = "segment"
ALL_STRUCTURES = "structures.seg.nrrd"
_GENERIC_STEM = re.compile(
    r"(ax(ial)?|tra|t2w?|mri?|scan|image|img|study|series|dicom"
    r"|mask|gland|prostate|seg(mentation)?|labels?|rtstruct|us|trus|ultrasound|[\W\d_])*",
    re.I,
)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A scan's gland with its zones, measures and other structures, and the verdict on it.

    With the verdict `fail` there is no gland, so `mask` and all that follows it are None or empty.

    Attributes:
        verdict: `pass`, `review` or `fail`.
        reasons: Why it did not pass, as sentences.
        slices_to_check: Axial slices, from 0 at the most inferior. Files count them from 1.
        notes: Sentences on how the inputs were read and cleaned.
        scan: The scan as it was read.
        provenance: The release, the method, the models' checksums and the options.
        name: What the exports call the gland.
        mask: The gland, on exactly the scan's grid.
        surface: Its smooth closed mesh.
        measures: Its volume, diameters and sectors.
        medial: The medial model that was fitted to it, if it is a prostate.
        targets: The volumes that the margins made.
        zones: On the scan's grid, 1 for the peripheral zone and 2 for the rest of the gland; or
            None if the model has no zones.
        others: The model's other structures, and those that were added.
        expected_dice: The Dice that this automatic contour is expected to have against an
            expert's; or None if the model cannot say, or a person drew it.
        expected_dice_range: The range that it is likely to lie in.
        origin: `automatic`; `manual` for a supplied gland; `semiautomatic` for a corrected one.
        zones_origin: The same, of the zones.
        code: The gland's DICOM code.
        inputs: The `scan`, `series` and `model` that were given, by which `edit` finds them again.

    Example:
        >>> result = glandfit.segment("scan.nii.gz")
        >>> result.mask.grid.matches(result.scan.volume.grid), result.save("out").name
        (True, 'out')
    """

    verdict: Level
    reasons: tuple[str, ...]
    slices_to_check: tuple[int, ...]
    notes: tuple[str, ...]
    scan: Scan
    provenance: dict[str, Any]
    name: str = anatomy.PROSTATE.name
    mask: Volume | None = None
    surface: Surface | None = None
    measures: Measures | None = None
    medial: Fit | None = None
    targets: tuple[Target, ...] = ()
    zones: Volume | None = None
    others: tuple[Structure, ...] = ()
    expected_dice: float | None = None
    expected_dice_range: tuple[float, float] | None = None
    origin: Origin = "automatic"
    zones_origin: Origin = "automatic"
    code: anatomy.Code | None = anatomy.PROSTATE.code
    inputs: Mapping[str, object] = field(default_factory=dict)

    def __repr__(self) -> str:
        found = "no gland" if self.mask is None else f"{self.name} {self.volume_ml:.1f} ml"
        return f"<Result {self.verdict}: {found}>"

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html
        from glandfit.report.pictures import thumbnail

        keys = ("name", "origin", "volume_ml", "sector")
        return notebook_html(
            f"Segmentation: {self.verdict}",
            {"Volume (ml)": self.volume_ml, "Expected Dice": self.expected_dice},
            reasons=self.reasons,
            rows=[{key: row.get(key) for key in keys} for row in self._rows],
            picture=thumbnail(self.scan.volume, self.mask) if self.mask else None,
        )

    @property
    def volume_ml(self) -> float | None:
        """The volume of the gland's mask."""
        return None if self.mask is None else self.mask.volume_ml

    @cached_property
    def structures(self) -> Structures:
        """Everything that is exported: the gland, its zones, the others, and the targets."""
        grid, members = self.scan.volume.grid, []
        if self.mask is not None:
            gland = Structure(
                self.name, self.mask.cropped(), surface=self.surface, origin=self.origin
            )
            is_gland = self.code == anatomy.PROSTATE.code
            members = [
                replace(gland, code=self.code, category=anatomy.ANATOMICAL if is_gland else None)
            ]
            added = {each.kind for each in self.others}
            members += [each for each in self._zones if each.kind not in added]
            members += self.others
            members += [replace(each.structure, origin=self.origin) for each in self.targets]
        ours = {"algorithm": f"glandfit {__version__}"}
        members = [each if each in self.others else replace(each, tags=ours) for each in members]
        return Structures(
            tuple(members), "The result", grid=grid, frame_of_reference=self.scan.frame_of_reference
        )

    def with_reasons(self, reasons: Iterable[Reason | str], slices: Iterable[int] = ()) -> Result:
        """The same result with further reasons to review it, and further slices to check."""
        found = Verdict.of([*self.reasons, *reasons], [*self.slices_to_check, *slices])
        return replace(
            self, verdict=found.level, reasons=found.reasons, slices_to_check=found.slices
        )

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`. It names no patient and no path."""
        series, limits = self.scan.dicom, self.expected_dice_range
        measures: dict[str, Any] = {"volume_ml": None}
        if self.measures:
            measures = self.measures.to_json() | zone_measures(
                self.zones, self.measures.psa_ng_per_ml
            )
        renamed = renamings(self.structures.members, "rtstruct") if series else []
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "expected_dice": self.expected_dice and round(self.expected_dice, 3),
            "expected_dice_range": limits and [round(each, 3) for each in limits],
            "edited": self.origin == "semiautomatic",
            "slices_to_check": [int(index) + 1 for index in self.slices_to_check],
            "notes": [*self.notes, *renamed],
            **measures,
            "structures": self._rows,
            "targets": [target.to_json() for target in self.targets],
            "series": series
            and {"number": series.number, "description": series.description, "uid": series.uid},
            "provenance": self.provenance,
        }

    def files(self, case: str | None = None, index: str | None = None) -> dict[str, bytes]:
        """What `save` writes, by name.

        Args:
            case: The case's name in the report. The default is that of the scan's file or folder.
            index: The address of a batch's index page, for a link back to it.
        """
        content, grid = self.to_json(), self.scan.volume.grid
        files = {
            "result.json": encode_json(content),
            "report.html": self._report(content, case, index).encode(),
        }
        if self.surface is None:
            return files

        def encoded(structures: list[Structure], path: str) -> bytes:
            suffix = Path(path).name.removeprefix(stem_of(path))
            return encode_structures(structures, suffix, grid, stem=stem_of(path))

        for each, path in zip(self.structures, self._paths, strict=True):
            if path and path != "zones.nii.gz":
                files[path] = encoded([each], path)
        if self.zones is not None:
            files["zones.nii.gz"] = encoded(self._zones, "zones.nii.gz")
        files[ALL_STRUCTURES] = encoded(self.structures.solids, ALL_STRUCTURES)
        files["surface.stl"] = encode_surface(self.surface)
        if self.medial:
            from glandfit.pipeline.shape.files import encode_fit

            files["medial.json"] = encode_fit(self.medial)
        return files | self._dicom_files()

    def save(self, folder: PathLike, *, case: str | None = None, index: str | None = None) -> Path:
        """Write every output into a folder, in place of an earlier result's, and return its path.

        `case` and `index` are as for `files`.

        Raises:
            InputError: The folder holds a file in the way that glandfit did not write.
        """
        files = self.files(case, index) | inputs_file(folder, self.inputs, self.scan.volume)
        return save_folder(folder, files, kind=KIND)

    @cached_property
    def _zones(self) -> list[Structure]:
        return [] if self.zones is None else zone_structures(self.zones, self.zones_origin)

    @cached_property
    def _paths(self) -> list[str | None]:
        """The file that holds each structure. Open lines are only in the RTSTRUCT."""
        if self.mask is None:
            return []
        paths: list[str | None] = ["mask.nii.gz"]
        paths += ["zones.nii.gz"] * (
            len(self.structures) - 1 - len(self.others) - len(self.targets)
        )
        for each, stem in zip(
            self.others, file_names(each.name for each in self.others), strict=True
        ):
            suffix = next((s for s in (".nii.gz", ".csv") if can_hold(s, each)), None)
            paths.append(suffix and f"structures/{stem}{suffix}")
        return paths + [f"targets/{each.name}.nii.gz" for each in self.targets]

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for each, path in zip(self.structures, self._paths, strict=True):
            kind = each.kind
            row = {"name": each.name, "kind": kind and kind.name, "origin": each.origin or None}
            rows.append(row | {"volume_ml": round(each.volume_ml, 3), "file": path})
            # Whatever a user adds that is of no known kind may be a lesion under its own name.
            is_lesion = kind in (anatomy.LESION, anatomy.GTV, None) and each in self.others
            if is_lesion and each.is_solid and self.mask and self.measures:
                place = lesion_places(each.voxels(), self.mask, self.zones, self.measures.sectors)
                rows[-1] |= place if kind or place["outside_share"] < 0.5 else {}
        return rows

    def _dicom_files(self) -> dict[str, bytes]:
        if (series := self.scan.dicom) is None or self.mask is None:
            return {}
        review = self.verdict == "review"
        label = "REVIEW glandfit" if review else "glandfit"
        if self.origin != "automatic":
            # A planning system's list must tell it from the automatic set, and from other edits.
            box = self.mask.cropped()
            mark = f"{zlib.crc32(box.array.tobytes() + box.grid.origin.tobytes()):08x}"[:4]
            label = f"REVIEW edit {mark}" if review else f"Edited {mark}"
        description = "REVIEW: " * review + " ".join((*self.reasons, "Research use only."))
        return {
            f"{kind}.dcm": encode_structures(
                [each for each in self.structures if can_hold(kind, each)],
                kind,
                series=series,
                label=label,
                description=description,
            )
            for kind in ("rtstruct", "seg")
        }

    def _report(self, content: dict[str, Any], case: str | None, index: str | None) -> str:
        from glandfit.pipeline.shape.files import shown_fit
        from glandfit.report.segmentation import segmentation_report

        series = self.scan.dicom
        return segmentation_report(
            self.scan.volume,
            content,
            self.structures.members,
            case=case_name(self.inputs.get("scan")) if case is None else case,
            subject=subject_of(series) if series else None,
            diameters=self.measures.diameters if self.measures else None,
            medial=shown_fit(self.medial, self.mask) if self.medial and self.mask else None,
            index=index,
        )


def case_name(source: object) -> str:
    """Its file's stem, after its folder's name where the stem could be anyone's."""
    if not isinstance(source, Path):
        return ""
    stem = stem_of(path := source.resolve())
    return f"{path.parent.name}/{stem}" if _GENERIC_STEM.fullmatch(stem[:24]) else stem


def subject_of(series: Series) -> dict[str, str]:
    """What a report says of the patient and the series, under its heading."""
    return {
        "Patient": series.patient_name,
        "ID": series.patient_id,
        "Study date": re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", series.study_date),
        "Series": f"{series.number or ''} {series.description}".strip(),
    }
