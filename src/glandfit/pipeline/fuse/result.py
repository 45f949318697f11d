"""The result of a fusion, and its files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from glandfit.errors import InputError
from glandfit.fusion import Registration, Warp
from glandfit.fusion.template import Template
from glandfit.fusion.warp import Spline
from glandfit.geometry import Array, Surface, Volume
from glandfit.io.files import PathLike
from glandfit.io.images import encode_image
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.io.transforms import encode_transform, itk_transform
from glandfit.pipeline.fuse import checks
from glandfit.pipeline.fuse.cargo import read_cargo
from glandfit.pipeline.fuse.carrying import Carried, Route, carry, encode_contours
from glandfit.pipeline.fuse.frames import place
from glandfit.pipeline.fuse.landmarks import Landmarks
from glandfit.pipeline.fuse.sides import Side
from glandfit.pipeline.segment.result import Result
from glandfit.version import __version__

if TYPE_CHECKING:
    import SimpleITK as sitk

    from glandfit.io.images import Scan
    from glandfit.pipeline.fuse.sides import GlandSource

FORMAT_VERSION = 1
KIND = "fuse"
NOT_MEASURED = "not measured"


@dataclass(frozen=True, eq=False)
class Pair:
    """Two registered glands."""

    mr: Side
    us: Side
    registration: Registration
    fitted: Landmarks
    checked: Landmarks
    template: Template | None

    @cached_property
    def forth(self) -> Route:
        return Route(self.mr, self.us, self.registration.to_us, self.registration.to_mr)

    @cached_property
    def back(self) -> Route:
        return Route(self.us, self.mr, self.registration.to_mr, self.registration.to_us)

    @cached_property
    def held_out(self) -> Landmarks:
        return self.checked.apart_from(self.fitted)

    def errors_mm(self, landmarks: Landmarks) -> Array:
        on_mr, on_us = landmarks.points
        return np.linalg.norm(self.registration.to_us(on_mr) - on_us, axis=1)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        about_headers, _ = self.identity
        return (
            *about_headers,
            *self.mr.doubts,
            *checks.doubts(self.mr, self.us, self.registration, guided=len(self.fitted.names) > 1),
            *checks.about_errors(self.errors_mm(self.fitted), "fitted"),
            *checks.about_errors(self.errors_mm(self.held_out), "check"),
        )

    @cached_property
    def identity(self) -> tuple[list[str], dict[str, str]]:
        """The DICOM headers' doubts, and the patients. Without DICOM, pydicom is not imported."""
        mr, us = self.mr.header, self.us.header
        if mr is None and us is None:
            return [], {}
        from glandfit.pipeline.fuse import identity

        return list(identity.doubts(mr, us)), identity.subject(mr, us)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self.mr.notes, *self.us.notes]
        for side, gap in self.registration.match.cut_off.items():
            notes.append(
                f"The ultrasound gland is cut off at the {side}. The MR gland keeps its shape "
                f"there, and goes on for about {gap:.0f} mm."
            )
        if self.us.volume_ml is None:
            count = len(self.us.boundary.points)
            notes.append(f"The MR shape completes the ultrasound gland from {count} points.")
        if twice := len(self.checked.names) - len(self.held_out.names):
            notes.append(f"Check landmarks left out, because they took part in the fit: {twice}.")
        return tuple(notes)


class Fusion:
    """A registration, and all that has been carried by it.

    With the verdict `fail` there is no registration, and asking for one raises `InputError`.
    """

    def __init__(self, outcome: Pair | Result) -> None:
        self._outcome = outcome
        self._sources: dict[str, Path | None] = {}
        self.carried: list[Carried] = []

    def __repr__(self) -> str:
        return f"Fusion(verdict={self.verdict!r}, reasons={self.reasons}, carried={self.carried})"

    @property
    def _pair(self) -> Pair:
        if isinstance(self._outcome, Result):
            raise InputError(f"The MR scan shows no credible gland. {' '.join(self.reasons)}")
        return self._outcome

    @property
    def verdict(self) -> Literal["pass", "review", "fail"]:
        if isinstance(self._outcome, Result):
            return "fail"
        return "review" if self.reasons else "pass"

    @property
    def reasons(self) -> tuple[str, ...]:
        if isinstance(self._outcome, Result):
            return self._outcome.reasons
        return (*self._outcome.doubts, *(doubt for each in self.carried for doubt in each.doubts))

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self._outcome.notes, *(note for each in self.carried for note in each.notes)]
        targets = self.targets if self.carried else []
        if off := [each["name"] for each in targets if each.get("hole", "") is None]:
            notes.append(f"No hole of the template reaches {', '.join(off)}.")
        return tuple(notes)

    @property
    def to_us(self) -> Warp:
        """Takes (..., 3) MR points to the ultrasound."""
        return self._pair.registration.to_us

    @property
    def to_mr(self) -> Warp:
        """Takes (..., 3) ultrasound points to the MR."""
        return self._pair.registration.to_mr

    @property
    def mr_to_us(self) -> sitk.Transform:
        """`to_us` for SimpleITK. It resamples an ultrasound image onto the MR."""
        return _for_itk(self.to_us)

    @property
    def us_to_mr(self) -> sitk.Transform:
        """`to_mr` for SimpleITK. It resamples an MR image onto the ultrasound."""
        return _for_itk(self.to_mr)

    @cached_property
    def surface(self) -> Surface:
        """The whole MR gland, on ultrasound."""
        gland = self._pair.mr.boundary.surface
        assert gland
        return Surface(self.to_us(gland.vertices), gland.faces)

    @cached_property
    def mask(self) -> Volume:
        """The same on the ultrasound's grid."""
        return self.surface.rasterised(self._pair.forth.grid)

    @property
    def target_errors_mm(self) -> Array | None:
        """At each check landmark that took no part in the fit. None if there is none."""
        errors = self._pair.errors_mm(self._pair.held_out)
        return errors if len(errors) else None

    @property
    def targets(self) -> list[dict[str, Any]]:
        """Each point and lesion on ultrasound, with its place on the template if there is one."""
        template = self._pair.template
        return [
            {"name": target.name}
            | dict(zip("xyz", target.position.round(2).tolist(), strict=True))
            | {"volume_ml": target.volume_ml and round(target.volume_ml, 3)}
            | (template.address(target.position) if template else {})
            for each in self._on_us
            for target in each.targets
        ]

    @property
    def _on_us(self) -> list[Carried]:
        return [each for each in self.carried if each.to == "ultrasound"]

    def carry(self, source: GlandSource | Scan, *, back: bool = False) -> Carried:
        """Move a mask, image, mesh, point table, markups file, RTSTRUCT or SEG. `save` writes it.

        It goes from MR to ultrasound, unless it is plainly the ultrasound's or `back` says so.
        """
        pair = self._pair
        grids = [getattr(side.gland, "grid", None) for side in (pair.mr, pair.us)]
        cargo = read_cargo(source, len(self.carried) + 1, [grid for grid in grids if grid])
        key, path = cargo.file_name.casefold(), Path(cargo.clues.name).expanduser().resolve()
        if self._sources.get(key, path) != path:
            raise InputError(
                f"{cargo.clues.name} has the same name as another carried file. Rename one."
            )
        placement = place(cargo.clues, cargo.file_name, pair.mr, pair.us, said_us=back)
        carried = carry(cargo, pair.forth if placement.on_mr else pair.back, placement, pair.doubts)
        self._sources[key] = path
        self.carried = [*(each for each in self.carried if each.name != carried.name), carried]
        return carried

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        head = {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "reasons": list(self.reasons),
            "notes": list(self.notes),
        }
        if isinstance(self._outcome, Result):
            return head | {"volume_ml": None, "provenance": self._outcome.provenance}
        pair, registration = self._pair, self._pair.registration
        errors, template = self.target_errors_mm, pair.template
        return head | {
            "volume_ml": round(self.surface.volume_ml, 2),
            "mr_volume_ml": _rounded(pair.mr.volume_ml),
            "us_volume_ml": _rounded(pair.us.volume_ml),
            "target_error_mm": NOT_MEASURED if errors is None else _rounded(errors.mean()),
            "check_landmarks": _listed(pair, pair.held_out, "error_mm"),
            "fitted_landmarks": _listed(pair, pair.fitted, "residual_mm"),
            "rotation_degrees": checks.turn_degrees(registration).round(1).tolist(),
            "jacobian_min": _rounded(registration.jacobians.min()),
            "jacobian_max": _rounded(registration.jacobians.max()),
            "round_trip_mm": round(registration.round_trip_mm, 3),
            "contour_misfit_mm": _rounded(registration.match.misfit_mm),
            "cut_off_mm": {side: _rounded(gap) for side, gap in registration.match.cut_off.items()},
            "transforms": {
                "mr_to_us.tfm": "Takes MR points to ultrasound points.",
                "us_to_mr.tfm": "Takes ultrasound points to MR points.",
            },
            "carried": [{"files": list(each.files), "to": each.to} for each in self.carried],
            "targets": self.targets,
            "provenance": {
                "version": __version__,
                "segmentation": pair.mr.provenance,
                "options": {
                    "rigid": registration.spline is None,
                    "template_origin": template and template.origin.tolist(),
                },
            },
        }

    def files(self) -> dict[str, bytes]:
        """What `save` writes, by name."""
        summary = self.to_json()
        files = {"result.json": encode_json(summary)}
        if isinstance(self._outcome, Result):
            return self._outcome.files() | files
        files |= {
            "report.html": self._report(summary).encode(),
            "mr_to_us.tfm": encode_transform(self.mr_to_us),
            "us_to_mr.tfm": encode_transform(self.us_to_mr),
            "gland.nii.gz": encode_image(self.mask),
            "gland.stl": encode_surface(self.surface),
        }
        if summary["targets"]:
            files["targets.csv"] = encode_table(summary["targets"])
        for each in self.carried:
            files |= {f"carried/{name}": data for name, data in each.files.items()}
        if grid := self._pair.forth.dicom_grid:
            from glandfit.io.dicom.rtstruct import outline_of

            outlines = [outline for each in self._on_us for outline in each.outlines]
            outlines.append(outline_of("MR gland", self.surface.rasterised(grid)))
            files["rtstruct.dcm"] = encode_contours(self._pair.us, outlines, self.reasons)
        return files

    def save(self, folder: PathLike) -> Path:
        """Write every output, in place of an earlier fusion's."""
        return save_folder(folder, self.files(), kind=KIND)

    def _report(self, summary: dict[str, Any]) -> str:
        from glandfit.report.fusion import Shown, fusion_report

        us = self._pair.us
        images = [each.volume for each in self._on_us if each.volume and not each.masks]
        shown = Shown(
            moved=self.surface,
            drawn=us.boundary.surface or us.boundary.points,
            structures=[mask for each in self._on_us for mask in each.masks],
            image=us.scan.volume if us.scan else next(iter(images), None),
            image_is_mr=us.scan is None,
        )
        _, patients = self._pair.identity
        return fusion_report(summary, shown, patients)


def _for_itk(warp: Warp) -> sitk.Transform:
    return itk_transform(
        [
            (step.knots, step.coefficients) if isinstance(step, Spline) else step
            for step in warp.steps
        ]
    )


def _listed(pair: Pair, landmarks: Landmarks, key: str) -> list[dict[str, Any]]:
    errors = zip(landmarks.names, pair.errors_mm(landmarks), strict=True)
    return [{"name": name, key: _rounded(error)} for name, error in errors]


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 2)
