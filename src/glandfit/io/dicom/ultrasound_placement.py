"""Where a stepper's ultrasound pictures lie.

US Image and US Multi-frame objects have no Image Plane module (PS3.3 A.6 and A.7), so the standard
gives them a scale and no position. Some planning systems add one. Otherwise the slices are placed
by the contours that refer to them, or by the stepper's spacing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structures
from glandfit.io.dicom.contour_images import SAME_PLANE_MM, contour_images
from glandfit.io.dicom.datasets import frame_count, number, numbers, text
from glandfit.io.dicom.frames import Frame, MissingSliceError, by_plane, regular_grid
from glandfit.io.dicom.ultrasound_frames import Calibration, Picture

STEP_MM = (0.05, 10.0)
_OPPOSITE = dict(zip("LRPA", "RLAP", strict=True))


@dataclass
class Placement:
    """Pictures in order along the right-handed normal, and their grid."""

    pictures: list[Picture]
    grid: Grid
    states_axes: bool
    notes: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


@dataclass
class Sweep:
    """A series' pictures, and all that may tell where they lie."""

    name: str
    pictures: list[Picture]
    calibration: Calibration
    drawn: Structures | None
    step_mm: float | None
    axes: str | None
    notes: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)

    def placed(self) -> Placement:
        """By the pictures' own positions, else by a mask of their shape, else by calibration.

        Raises:
            InputError: The order or spacing of the slices is unknown, uneven or contradicted.
        """
        if self.step_mm is not None and not STEP_MM[0] <= self.step_mm <= STEP_MM[1]:
            raise InputError(
                f"A step of {self.step_mm:g} mm is no stepper's. Give --us-step the distance "
                f"between slices, from {STEP_MM[0]:g} to {STEP_MM[1]:g} mm."
            )
        grid, states_axes = self._by_positions(), True
        if grid is None:
            grid = self._by_mask() or self._by_calibration()
            states_axes = self._is_rtstruct
        self._check_step(float(grid.spacing[0]))
        # The columns are slice, row and column, so a right-handed stack's determinant is negative.
        if np.linalg.det(grid.steps) > 0:
            self.pictures.reverse()
            last = grid.to_points((grid.shape[0] - 1, 0, 0))
            grid = Grid(grid.shape, last, grid.steps * (-1, 1, 1))
        return Placement(self.pictures, grid, states_axes, self.notes, self.reasons)

    @property
    def _is_rtstruct(self) -> bool:
        return self.drawn is not None and self.drawn.format == "rtstruct"

    @property
    def _shape(self) -> tuple[int, int, int]:
        header = self.pictures[0].header
        return len(self.pictures), int(header.Rows), int(header.Columns)

    @property
    def _position(self) -> Array:
        """The one Image Position (Patient) that a whole sweep may have been given, or zeros."""
        stated = numbers(self.pictures[0].header, "ImagePositionPatient", 3)
        return np.zeros(3) if stated is None else stated

    def _by_positions(self) -> Grid | None:
        """Where a planning system has added Image Position (Patient) to each file."""
        stated = [numbers(each.header, "ImagePositionPatient", 3) for each in self.pictures]
        positions = np.array([each for each in stated if each is not None])
        if len(positions) < len(stated):
            return None
        cosines = numbers(self.pictures[0].header, "ImageOrientationPatient", 6)
        along, down = np.eye(3)[:2] if cosines is None else cosines.reshape(2, 3)
        left, lengths, right = np.linalg.svd(np.stack([np.cross(along, down), down, along], 1))
        if np.abs(lengths - 1).max() > 0.1:
            return None
        directions, spacing = left @ right, np.abs(self.calibration.delta_mm)
        if np.ptp(positions, axis=0).max() < STEP_MM[0]:
            return None
        frames = [
            Frame(each.file, each.header, each.index, at, directions, spacing, self._shape[1:])
            for each, at in zip(self.pictures, positions, strict=True)
        ]
        planes = by_plane(frames)
        if len(planes) < len(frames):
            raise self._repeated()
        pictures = dict(zip(frames, self.pictures, strict=True))
        self.pictures = [pictures[plane[0]] for plane in planes]
        self.notes.append("Its images state their own positions.")
        return regular_grid([plane[0] for plane in planes], self.name)

    def _by_mask(self) -> Grid | None:
        """A mask with one voxel for each pixel was drawn on these pictures, in their order."""
        grid = self.drawn.grid if self.drawn is not None else None
        if grid is None or grid.shape != self._shape:
            return None
        assert self.drawn is not None
        pixel = np.abs(self.calibration.delta_mm)
        if not np.allclose(grid.spacing[1:], pixel, rtol=0.01):
            raise InputError(
                f"{self.drawn.source} has pixels of {grid.spacing[2]:.4g} x {grid.spacing[1]:.4g} "
                f"mm, and {self.name} of {pixel[1]:.4g} x {pixel[0]:.4g} mm. The mask has lost "
                "the ultrasound's scale. Draw it on the output of `glandfit convert`."
            )
        self._check_complete(self._sort())
        located = self._located()
        if located is not None and abs(located[-1] - grid.origin[2]) <= SAME_PLANE_MM:
            self.pictures.reverse()
        elif abs(grid.origin[2] - (0 if located is None else located[0])) > SAME_PLANE_MM:
            self.reasons.append(
                "The ultrasound's images state no position, and its mask does not start at the "
                "first image's z. The mask's first slice was taken to be the first image. Check "
                "that it fits the pictures, and is not upside down along the probe."
            )
        # Converters leave 1 mm where they know no spacing.
        step = self._step(located, 0 if grid.spacing[0] == 1 else float(grid.spacing[0]))
        if abs(abs(step) / grid.spacing[0] - 1) > 0.02:
            raise InputError(
                f"{self.drawn.source} has slices {grid.spacing[0]:.3g} mm apart, and {self.name} "
                f"{abs(step):.3g} mm. Correct the one that is wrong."
            )
        self.notes.append(
            "Its images state no position. They were put on the mask's voxels, in the order of "
            "their acquisition."
        )
        return grid

    def _by_calibration(self) -> Grid:
        cosines = numbers(self.pictures[0].header, "ImageOrientationPatient", 6)
        if cosines is not None and np.abs(cosines[[1, 2, 3, 5]]).max() > 1e-3:
            raise InputError(
                f"{self.name} is not transverse by its header, and its slices state no positions. "
                "Export the transverse sweep."
            )
        places, tied = self._sort(), self._tied()
        known = np.flatnonzero(~np.isnan(tied))
        if len(known) == len(tied):
            order = np.argsort(tied, kind="stable")
            self.pictures, tied = [self.pictures[each] for each in order], tied[order]
        else:
            self._check_complete(places, known)
        if len(known) > 1:
            first, step = self._line(known, tied[known], "the contours that refer to them")
            self.notes.append(
                f"Its images state no position. The contours that refer to them put its slices "
                f"{abs(step):.3g} mm apart."
            )
        else:
            first, step = self._by_step(tied, known)
        origin, deltas = self._in_plane()
        steps = [[0, 0, deltas[1]], [0, deltas[0], 0], [step, 0, 0]]
        return Grid(self._shape, np.array([origin[1], origin[0], first]), np.array(steps))

    def _sort(self) -> Array:
        """Put the pictures in order of acquisition, never of file name; give their numbers."""
        if frame_count(self.pictures[0].header) > 1:
            return np.arange(len(self.pictures))
        for keyword in ("InstanceNumber", "SliceLocation", "AcquisitionTime", "ContentTime"):
            values = np.array([number(each.header, keyword) for each in self.pictures], float)
            if not np.isnan(values).any() and len(set(values)) == len(values):
                self.pictures = [self.pictures[each] for each in values.argsort()]
                if self._located() is not None:
                    return self._sort_by_location()
                return np.sort(values) if keyword == "InstanceNumber" else np.arange(len(values))
        if np.isnan(self._tied()).any():
            raise InputError(
                f"{self.name} does not say in which order its images lie: they have no distinct "
                "instance numbers, slice locations or times. Export it again."
            )
        return np.arange(len(self.pictures))

    def _sort_by_location(self) -> Array:
        """Mend an order in which a slice was taken again, and keep the sweep's direction."""
        located = np.asarray(self._located())
        order = np.argsort(located * np.sign(np.median(np.diff(located))), kind="stable")
        self.pictures = [self.pictures[each] for each in order]
        return np.arange(len(order))

    def _located(self) -> Array | None:
        values = np.array([each.location_mm for each in self.pictures], float)
        return None if np.isnan(values).any() or np.ptp(values) == 0 else values

    def _tied(self) -> Array:
        """The z of the contours on each picture, or NaN."""
        heights = np.full(len(self.pictures), np.nan)
        if self.drawn is None or not self._is_rtstruct:
            return heights
        index: dict[tuple[str, int | None], int]
        index = {picture.key: at for at, picture in enumerate(self.pictures)}
        many, lost = frame_count(self.pictures[0].header) > 1, set()
        for image, (_, _, z), normal in contour_images(self.drawn.header):
            if (image.sop_instance, 1) in index and many and image.frame is None:
                continue
            if (at := index.get((image.sop_instance, image.frame if many else 1))) is None:
                lost.add(image)
            elif abs(normal[2]) < 0.9999:
                continue
            elif abs(heights[at] - z) > SAME_PLANE_MM:
                raise InputError(
                    f"{self.drawn.source} has contours at z = {heights[at]:g} and {z:g} mm on one "
                    f"image of {self.name}. Export the two again, together."
                )
            else:
                heights[at] = z
        if lost and not np.isnan(heights).all():
            raise MissingSliceError(
                f"{self.name} lacks {len(lost)} of the images that {self.drawn.source} has "
                "contours on. Export the whole series again."
            )
        if lost:
            raise InputError(
                f"{self.drawn.source} was drawn on other images than {self.name}. Give the series "
                "that it was drawn on."
            )
        return heights

    def _check_complete(self, places: Array, known: Sequence[int] | Array = ()) -> None:
        """A jump in the instance numbers is a lost slice, unless contours lie on both sides."""
        gaps = np.diff(places)
        for at in np.flatnonzero(gaps > gaps.min()):
            if not (len(known) and known[0] <= at < known[-1]):
                raise MissingSliceError(
                    f"{self.name} is missing a slice: its images are numbered {places[at]:g} and "
                    f"then {places[at + 1]:g}. Export the whole series again."
                )

    def _line(self, indices: Array, heights: Array, source: str) -> tuple[float, float]:
        """The height of the first slice, and the step, if these heights are evenly spaced."""
        step = (heights[-1] - heights[0]) / (indices[-1] - indices[0])
        first = heights[0] - step * indices[0]
        if (np.abs(np.diff(heights)) < STEP_MM[0] / 2).any():
            raise self._repeated()
        stray = np.abs(heights - first - step * indices).max()
        if stray > max(0.1 * abs(step), SAME_PLANE_MM):
            raise MissingSliceError(
                f"{self.name} has a missing slice or uneven steps: by {source}, its slices are up "
                f"to {stray:.1f} mm off a regular stack. Export the whole series again."
            )
        return float(first), float(step)

    def _step(self, located: Array | None, default: float = 0) -> float:
        """Signed by the slices' locations; else the user's; else Spacing Between Slices."""
        if located is not None:
            return self._line(np.arange(len(located)), located, "their slice locations")[1]
        stated = abs(number(self.pictures[0].header, "SpacingBetweenSlices") or default)
        if self.step_mm is None and not STEP_MM[0] <= stated <= STEP_MM[1]:
            raise InputError(
                f"{self.name} has no known scale along the probe: its images don't say how far "
                "apart they are, and no contours refer to them. Give the stepper's spacing in "
                "millimetres with --us-step."
            )
        if self.step_mm and stated and abs(stated / self.step_mm - 1) > 0.02:
            self.notes.append(f"Took --us-step in place of the {stated:g} mm in its headers.")
        return self.step_mm or stated

    def _by_step(self, tied: Array, known: Array) -> tuple[float, float]:
        located = self._located()
        step = self._step(located)
        first = float(self._position[2] if located is None else located[0])
        if not self._is_rtstruct:
            self.notes.append(
                f"Its images state no position. Its slices are {abs(step):.3g} mm apart, the first "
                f"at z = {first:g} mm."
            )
            return first, step
        assert self.drawn is not None
        rings = [ring for each in self.drawn for ring in each.contours]
        planes = np.array([ring[0, 2] for ring in rings if np.ptp(ring[:, 2]) <= SAME_PLANE_MM])
        for sign in (1, -1):
            start = tied[known[0]] - sign * step * known[0] if len(known) else sign * first
            at = (planes - start) / (sign * step)
            on_slices = np.abs(at - at.round().clip(0, len(tied) - 1)) * abs(step) <= SAME_PLANE_MM
            if on_slices.all():
                if located is None or sign < 0:
                    self.reasons.append(
                        "The ultrasound's contours don't say which images they were drawn on. The "
                        f"first image was taken to lie at z = {start + 0:g} mm and the next at "
                        f"{start + sign * step:g}. Check that the contours fit the pictures."
                    )
                return float(start), sign * step
        raise InputError(
            f"{self.drawn.source} does not say which images its contours were drawn on, and its "
            f"planes (z = {planes.min():g} to {planes.max():g} mm) are not those of {self.name} at "
            f"steps of {abs(step):g} mm. Check --us-step, or export the two again, together."
        )

    def _in_plane(self) -> tuple[Array, Array]:
        """The first pixel's y and x, and their change from row to row and column to column.

        The standard does not tie a region's physical coordinates to the patient's. Of the usual
        origins and the two directions of y, the one that puts the contours on the tissue is taken.
        """
        calibration, deltas = self.calibration, self._deltas()
        zeros = {"the reference pixel": calibration.zero, "the first pixel": np.zeros(2)}
        origins = {name: zero for name, zero in zeros.items() if zero is not None}
        if self._position[:2].any():
            origins = {"their Image Position": -self._position[1::-1] / deltas} | origins
        points = self._drawn_points()
        if not len(points):
            name, zero = next(iter(origins.items()))
            self.notes.append(f"x and y are counted from {name}.")
            return -zero * deltas, deltas
        fitting: list[tuple[str, Array, Array]] = []
        for signed in (deltas, deltas * (-1, 1)):
            for name, zero in origins.items():
                pixels = points / signed + zero
                inside = (pixels > calibration.start - 1.5) & (pixels < calibration.stop + 0.5)
                if inside.all(1).mean() > 0.98:
                    fitting.append((name, -zero * signed, signed))
        if not fitting:
            self.reasons.append(
                "The ultrasound's images state no position, and its contours fit none of the usual "
                "origins, so the pictures were centred on the contours. Positions and exported "
                "contours are not affected, but the pictures behind them may be displaced."
            )
            middle = (calibration.start + calibration.stop - 1) / 2
            return (points.min(0) + points.max(0)) / 2 - middle * deltas, deltas
        name, origin, signed = fitting[0]
        self.notes.append(
            f"x and y are counted from {name}, with x growing to the "
            f"{'right' if signed[1] > 0 else 'left'} of the picture and y "
            f"{'down' if signed[0] > 0 else 'up'} it."
        )
        rivals = [each[1] for each in fitting if each[2][0] == signed[0]]
        if name != "their Image Position" and np.ptp(rivals, axis=0).max() > 1:
            self.reasons.append(
                "The ultrasound's images state no position, and its contours could be counted from "
                "the reference pixel or from the first. The former was taken. Positions and "
                "exported contours are not affected; check that they fit the pictures."
            )
        return origin, signed

    def _deltas(self) -> Array:
        """The calibration's steps, unless the header and the axes say that x runs the other way."""
        deltas = self.calibration.delta_mm.copy()
        header = self.pictures[0].header
        toward = text(header, "PatientOrientation")[:1]
        if (cosines := numbers(header, "ImageOrientationPatient", 6)) is not None:
            toward = {1: "L", -1: "R"}.get(round(cosines[0]), toward)
        grows = (self.axes or "L")[0].upper()
        if self._is_rtstruct and toward and toward in (grows, _OPPOSITE.get(grows)):
            deltas[1] = abs(deltas[1]) * (1 if toward == grows else -1)
        return deltas

    def _drawn_points(self) -> Array:
        """(n, 2): y and x of the contours, or of the corners of the masks' boxes."""
        found = [np.empty((0, 3))]
        for each in self.drawn or ():
            if each.mask is not None and each.is_solid:
                found.append(each.mask.cropped().grid.corners)
            elif each.is_solid or not self._is_rtstruct:
                found.append(each.drawn_points())
        return np.concatenate(found)[:, 1::-1]

    def _check_step(self, step: float) -> None:
        if self.step_mm is not None and abs(step / self.step_mm - 1) > 0.02:
            raise InputError(
                f"--us-step is {self.step_mm:g} mm, but the positions or contours of {self.name} "
                f"put its slices {step:.3g} mm apart. Leave it out if they are right; if not, "
                "correct the spacing in the planning system and export again."
            )

    def _repeated(self) -> InputError:
        return InputError(
            f"{self.name} has several images in one plane. Export one image for each step of one "
            "sweep."
        )
