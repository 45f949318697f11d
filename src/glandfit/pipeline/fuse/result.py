"""The result of a fusion."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.fusion import Registration, Warp
from glandfit.geometry import Array, Grid, Structure, Structures, Surface, Volume
from glandfit.geometry.grid import PATIENT_AXES
from glandfit.io.files import PathLike, is_path
from glandfit.io.output import encode_json, save_folder
from glandfit.io.transforms import itk_transform
from glandfit.pipeline.fuse import checks
from glandfit.pipeline.fuse.guides import Landmarks, PairSource
from glandfit.pipeline.fuse.originals import Original, check_frame, original, read_carried
from glandfit.pipeline.fuse.outputs import EDITED as EDITED
from glandfit.pipeline.fuse.outputs import encode_warp, files, summary
from glandfit.pipeline.fuse.sides import Side, Source
from glandfit.pipeline.fuse.transfer import Carried, Route
from glandfit.pipeline.inputs import listed
from glandfit.pipeline.sources import inputs_file
from glandfit.pipeline.verdict import Level

if TYPE_CHECKING:
    import SimpleITK as sitk

    from glandfit.fusion.template import Template
    from glandfit.measures.margins import Target
    from glandfit.pipeline.fuse.run import Setup
    from glandfit.pipeline.segment.result import Result

KIND = "fuse"


@dataclass(frozen=True, eq=False)
class Pair:
    """Two registered glands."""

    setup: Setup
    us: Side
    registration: Registration
    fitted: Landmarks
    by_urethra: bool
    edited: bool

    @cached_property
    def forth(self) -> Route:
        """From MR to ultrasound."""
        return Route(self.setup.mr, self.us, self.registration, reverse=False)

    @cached_property
    def back(self) -> Route:
        """From ultrasound to MR."""
        return Route(self.us, self.setup.mr, self.registration, reverse=True)

    @cached_property
    def held_out(self) -> Landmarks:
        """The check landmarks that took no part in the fit."""
        return self.setup.checked.apart_from(self.fitted)

    def errors_mm(self, landmarks: Landmarks) -> Array:
        """How far each carried MR landmark lies from its partner."""
        on_mr, on_us = landmarks.points
        return np.linalg.norm(self.registration.to_us(on_mr) - on_us, axis=1)

    @cached_property
    def axes(self) -> checks.Axes:
        """What the shapes and the landmarks say of the ultrasound's axes."""
        marks = np.concatenate([self.fitted.points, self.held_out.points], 1)
        clinical = self.registration.match.clinical
        return checks.judge_axes(self.setup.mr, self.us, marks, clinical, self.setup.axes_from)

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """To review the registration itself."""
        mr, us, about_headers = self.setup.mr, self.us, list[str]()
        # Without DICOM, pydicom is not imported.
        if mr.dicom or us.dicom:
            from glandfit.pipeline.fuse import identity

            about_headers += identity.reasons(mr.header, us.header)
        guided = len(self.fitted.names) > 1 or self.by_urethra
        return (
            *about_headers,
            *mr.reasons,
            *us.reasons,
            *self.axes.reasons,
            *checks.about_match(mr, us, self.registration, guided=guided),
            *checks.about_errors(self.errors_mm(self.fitted), "fitted"),
            *checks.about_errors(self.errors_mm(self.held_out), "check"),
        )

    @property
    def notes(self) -> list[str]:
        """On how the inputs were read, and on what the fit made of them."""
        setup, us = self.setup, self.us
        notes = [*setup.mr.notes, *us.notes, *self.fitted.notes, *setup.checked.notes]
        for side, gap in self.registration.match.cut_off.items():
            notes.append(
                f"The ultrasound gland is cut off at the {side}. The MR gland keeps its shape "
                f"there, and goes on for about {gap:.0f} mm."
            )
        if us.volume_ml is None:
            count = len(us.boundary.points)
            notes.append(f"The MR shape completes the ultrasound gland from {count} points.")
        if self.by_urethra:
            notes.append("The urethra, as drawn on both sides, guided the fit.")
        elif all(setup.urethra):
            notes.append("Too little of the urethra is drawn within the glands to guide the fit.")
        if twice := len(setup.checked.names) - len(self.held_out.names):
            notes.append(f"Check landmarks left out, because they took part in the fit: {twice}.")
        return [*notes, self.axes.note]


class Fusion:
    """A registration of MR to ultrasound, and all that has been carried by it.

    Positions on ultrasound are in its own coordinates, in millimetres. With the verdict `fail`
    there is no registration, and asking for one raises `InputError`.

    Attributes:
        setup: The inputs as they were read.
        carried: Each file or object that has been carried.

    Example:
        >>> fusion = glandfit.fuse("mask.nii.gz", "ultrasound_rtstruct.dcm")
        >>> fusion.to_us([0, 0, 0]).round(-1).tolist()
        [200.0, 200.0, 200.0]
    """

    def __init__(self, setup: Setup, outcome: Pair | Result) -> None:
        self.setup, self._outcome = setup, outcome
        self.carried: list[Carried] = []
        self._margins: tuple[list[Carried], list[Target]] | None = None
        self.template: Template | None = None
        """The needle template, if one was given."""
        if not isinstance(outcome, Pair):
            return
        layout, origin = (setup.options.get(key) for key in ("template", "template_origin"))
        if layout is not None or origin is not None:
            from glandfit.fusion.template import place_template

            gland = Structure("Prostate", surface=self.surface)
            self.template = place_template(layout, origin, gland, _needle_directions(outcome.us))
        for each in setup.originals:
            self._add(each)

    def __repr__(self) -> str:
        return f"<Fusion {self.verdict}: {len(self.carried)} carried>"

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html

        rows = self.targets if self.carried else []
        return notebook_html(f"Fusion: {self.verdict}", reasons=self.reasons, rows=rows)

    @property
    def pair(self) -> Pair:
        """The two sides and their registration."""
        if not isinstance(self._outcome, Pair):
            raise InputError(f"The scan shows no credible gland. {' '.join(self.reasons)}")
        return self._outcome

    @property
    def verdict(self) -> Level:
        """`pass` if there is no reason for review, `fail` if a scan shows no gland, or `review`."""
        return "fail" if self.setup.failure else "review" if self.reasons else "pass"

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why it did not pass, as sentences."""
        if self.setup.failure:
            return self._outcome.reasons
        reasons = [*self.pair.reasons, *(text for each in self.carried for text in each.reasons)]
        for each in self.margins:
            if self.pair.us.dicom and each.structure.outside_ml(self.pair.forth.planes):
                reasons.append(
                    f"Part of {each.name} lies where the ultrasound has no slice, so the structure "
                    "set lacks it."
                )
            reasons += filter(None, [each.warning])
        return tuple(reasons)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how the inputs were read, and on what became of them."""
        notes = [*self._outcome.notes, *(note for each in self.carried for note in each.notes)]
        if self.template:
            notes += self.template.notes(Structure("Prostate", surface=self.surface))
            if off := [each["name"] for each in self.targets if each["hole"] is None]:
                notes.append(f"No hole of the template reaches {', '.join(off)}.")
        return tuple(notes)

    @property
    def to_us(self) -> Warp:
        """Takes (..., 3) MR points to the ultrasound."""
        return self.pair.registration.to_us

    @property
    def to_mr(self) -> Warp:
        """Takes (..., 3) ultrasound points to the MR."""
        return self.pair.registration.to_mr

    @property
    def mr_to_us(self) -> sitk.Transform:
        """`to_us` for SimpleITK. It resamples an ultrasound image onto the MR."""
        return itk_transform(encode_warp(self.to_us))

    @property
    def us_to_mr(self) -> sitk.Transform:
        """`to_mr` for SimpleITK. It resamples an MR image onto the ultrasound."""
        return itk_transform(encode_warp(self.to_mr))

    def error95_mm(self, points: Array) -> Array:
        """For (n, 3) MR points, the radius that holds the true place 19 times in 20."""
        return self.pair.registration.error95_mm(np.reshape(points, (-1, 3)))

    @cached_property
    def surface(self) -> Surface:
        """The whole MR gland, on ultrasound."""
        gland = self.setup.mr.boundary.surface
        assert gland
        return Surface(self.to_us(gland.vertices), gland.faces).outward()

    @cached_property
    def mask(self) -> Volume:
        """The same on the ultrasound's grid."""
        return self.surface.rasterised(self.pair.forth.grid)

    @cached_property
    def us_gland(self) -> Structure:
        """The ultrasound's gland: as drawn, or else the MR's bent through the given points."""
        if isinstance(gland := self.pair.us.gland, Volume):
            return Structure("Prostate", gland)
        return Structure("Prostate", surface=self.pair.registration.completed)

    @property
    def target_errors_mm(self) -> Array | None:
        """At each check landmark that took no part in the fit. None if there is none."""
        errors = self.pair.errors_mm(self.pair.held_out)
        return errors if len(errors) else None

    @property
    def on_us(self) -> list[Carried]:
        """What was carried to the ultrasound."""
        return [each for each in self.carried if not each.original.back]

    @property
    def structures(self) -> Structures:
        """Every structure that was carried to the ultrasound, and then the margins' targets."""
        carried = (each for file in self.on_us for each in file.structures)
        members = (*carried, *(each.structure for each in self.margins))
        return Structures(members, "The fusion", grid=self.pair.forth.grid)

    @property
    def targets(self) -> list[dict[str, Any]]:
        """The rows of `targets.csv`: each point and lesion on ultrasound, with its error."""
        return [
            row
            | (self.template.address(np.array([row[k] for k in "xyz"])) if self.template else {})
            for each in self.on_us
            for row in each.targets
        ]

    @property
    def margins(self) -> list[Target]:
        """The target volumes that `margins` asked for, on the ultrasound's grid."""
        wanted, pair = listed(self.setup.options.get("margins")), self.pair
        if wanted and (self._margins is None or self._margins[0] is not self.carried):
            from glandfit.pipeline.fuse.margins import grown

            carried = [each for file in self.on_us for each in file.structures]
            drawn = [each for each in pair.us.drawn or () if each.named and each.is_solid]
            drawn += [replace(each, name="Urethra") for each in self.setup.urethra[1:] if each]
            drawn = list({each.kind or each: each for each in drawn if each.is_solid}.values())
            drawn = [each for each in drawn if each.kind is not anatomy.PROSTATE]
            grid, errors = pair.forth.reach, self._errors_by_structure()
            targets = grown(wanted, self.us_gland, carried, drawn, errors, grid, pair.us.axes)
            self._margins = self.carried, targets
        return self._margins[1] if self._margins else []

    @property
    def needles(self) -> list[dict[str, Any]]:
        """The rows of `needles.csv`: where each needle meets a target or nears the urethra."""
        if not self.template:
            return []
        from glandfit.fusion.template import URETHRA_MM

        structures = self.structures
        aimed_at = []
        for each in structures:
            if each.is_solid and (each.kind in anatomy.TARGETS or each.kind is None):
                aimed_at.append(each)
            elif each.points is not None and each.kind is not anatomy.URETHRA:
                marks = zip(each.point_names, each.points, strict=True)
                aimed_at += [Structure(name, points=point[None]) for name, point in marks]
        errors = {row["name"]: row["error95_mm"] for row in self.targets}
        distance = self.setup.options.get("urethra_distance")
        return self.template.needles(
            [each for each in aimed_at if each.is_solid or each.name in errors],
            margins_mm=errors | self._errors_by_structure(),
            urethra=self.setup.urethra[1] or next(iter(structures.of_kind(anatomy.URETHRA)), None),
            urethra_mm=URETHRA_MM if distance is None else distance,
            gland=self.us_gland,
        )

    def carry(self, source: Source, *, back: bool = False) -> Carried:
        """Move a mask, image, mesh, point table, markups file, RTSTRUCT or SEG. `save` writes it.

        Args:
            source: A file or object on the MR.
            back: Whether it is on the ultrasound instead, and goes to the MR.

        Returns:
            It on the other side.

        Raises:
            InputError: It cannot be in that side's frame, or another carried file has its name.
        """
        start = self.pair.us if back else self.setup.mr
        return self._add(
            original(source, read_carried(source), len(self.carried) + 1, start, back=back)
        )

    def refit(
        self,
        us: Volume | Array | None = None,
        landmarks: PairSource | Landmarks | None = None,
        *,
        edited: bool = False,
    ) -> Fusion:
        """The same fusion with another ultrasound gland or other landmarks, as for `Setup.fit`."""
        pair = self.pair
        setup = replace(self.setup, originals=[each.original for each in self.carried])
        own = None if pair.us is setup.us else pair.us.gland
        landmarks = pair.fitted if landmarks is None else landmarks
        return setup.fit(own if us is None else us, landmarks, edited=edited or pair.edited)

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`. It names no patient and no folder."""
        return summary(self)

    def files(self, folder: PathLike | None = None) -> dict[str, bytes]:
        """What `save` writes, by name. With the `folder`, also the record of its inputs."""
        if failure := self.setup.failure:
            return failure.files() | {"result.json": encode_json(self.to_json())}
        return files(self) | ({} if folder is None else inputs_file(folder, self._arguments()))

    def save(self, folder: PathLike) -> Path:
        """Write every output, in place of an earlier fusion's, and return the folder."""
        return save_folder(folder, self.files(folder), kind=KIND)

    def _add(self, item: Original) -> Carried:
        route = self.pair.back if item.back else self.pair.forth
        others = [each for each in self.carried if each.name.casefold() != item.name.casefold()]
        if any(_path(e.original) != _path(item) for e in self.carried if e not in others):
            raise InputError(
                f"{item.source} has the same name as another carried file. Rename one."
            )
        check_frame(item, route.start, route.end)
        self.carried = [*others, Carried(item, route, lambda: self.pair.reasons)]
        return self.carried[-1]

    def _errors_by_structure(self) -> dict[str, float]:
        """For each carried volume, the largest error of its parts."""
        errors: dict[str, float] = {}
        for file in self.on_us:
            for part, row in zip(file.original.parts, file.targets, strict=True):
                if part.volume_ml:
                    name = file.original.structures[part.structure].name
                    errors[name] = max(errors.get(name, 0), row["error95_mm"])
        return errors

    def _arguments(self) -> dict[str, Any]:
        arguments = dict(self.setup.options)
        for key, back in (("carry", False), ("carry_back", True)):
            items = [each.original for each in self.carried if each.original.back == back]
            arguments[key] = [_path(each) or each.source for each in items]
        arguments["margins"] = [
            each if isinstance(each, str) else each.spec()
            for each in listed(arguments.get("margins"))
        ]
        if isinstance(labels := arguments.get("labels"), dict):
            arguments["labels"] = ",".join(f"{key}={name}" for key, name in labels.items())
        if (origin := arguments.get("template_origin")) is not None and not isinstance(origin, str):
            arguments["template_origin"] = [float(each) for each in origin]
        for key in ("template", "labels"):
            if is_path(value := arguments.get(key)) and Path(value).suffix in (".json", ".toml"):
                arguments[key] = Path(value).absolute()
        return arguments


def _needle_directions(us: Side) -> Array:
    """Columns toward superior, posterior and left, along the ultrasound's own voxels or planes."""
    if (grid := us.grid or getattr(us.gland, "grid", None)) is None:
        return us.axes.T @ PATIENT_AXES
    return us.axes.T @ Grid(grid.shape, grid.origin, us.axes @ grid.steps).axial().directions


def _path(item: Original) -> Path | None:
    return Path(item.source).expanduser().resolve() if is_path(item.source) else None
