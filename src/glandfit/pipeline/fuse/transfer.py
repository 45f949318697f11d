"""Moving a file's content to the other side, and writing it in the format that it came in."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.fusion import Registration, Warp
from glandfit.fusion.resampling import (
    enlarged,
    moved_image,
    moved_mask,
    with_moved_points,
)
from glandfit.geometry import Array, Grid, Structure, Structures, Surface, Volume
from glandfit.io.files import PathLike, stem_of, suffix_of
from glandfit.io.images import encode_image
from glandfit.io.label_maps import slices_of
from glandfit.io.label_names import encode_names
from glandfit.io.output import save_file
from glandfit.io.points import Points, encode_points
from glandfit.io.write import DICOM_KINDS, encode_structures
from glandfit.pipeline.fuse.guides import NEAR_MM
from glandfit.pipeline.fuse.originals import MAX_POINT_TARGETS, Original, option_from, same_grid
from glandfit.pipeline.fuse.sides import Side, plane_grid

REACH_MM = 30.0
"""Masks are kept this far round the gland, even beyond the field of view."""
_VOXEL_MM = 0.75


@dataclass(frozen=True, eq=False)
class Route:
    """From one side to the other."""

    start: Side
    end: Side
    registration: Registration
    reverse: bool

    @property
    def forth(self) -> Warp:
        """Takes points to the far end."""
        return self.registration.to_mr if self.reverse else self.registration.to_us

    @property
    def back(self) -> Warp:
        """Brings them back."""
        return self.registration.to_us if self.reverse else self.registration.to_mr

    @cached_property
    def _around(self) -> Grid:
        gland = self.start.boundary.points[:: len(self.start.boundary.points) // 1000 + 1]
        return Grid.covering(self.forth(gland @ self.start.axes), _VOXEL_MM, REACH_MM)

    @property
    def grid(self) -> Grid:
        """The user's voxels at the far end, or else fine ones round the gland."""
        return self.end.grid or self._around

    @cached_property
    def reach(self) -> Grid:
        """The same lattice, with room all round the gland."""
        return enlarged(self.grid, self._around.corners)

    @cached_property
    def planes(self) -> Grid:
        """The slices in which DICOM contours must lie at the far end."""
        if self.end.grid or not self.end.drawn:
            return self.grid
        solids = self.end.drawn.of_kind(anatomy.PROSTATE) + self.end.drawn.solids
        drawn_on = next(filter(None, map(plane_grid, solids)), None)
        return enlarged(drawn_on, self._around.corners) if drawn_on else self._around


@dataclass(frozen=True, eq=False, repr=False)
class Carried:
    """One file or object on the other side. Each part is worked out when first asked for.

    Attributes:
        original: What it was.
        route: How it came.
        reasons_to_review: Gives the registration's own, which a DICOM file takes along.

    Example:
        >>> lesion = glandfit.fuse("mask.nii.gz", "ultrasound_rtstruct.dcm").carry("lesion.nii.gz")
        >>> lesion, lesion.structures.names
        (<Carried lesion.nii.gz to the ultrasound>, ['lesion'])
    """

    original: Original
    route: Route
    reasons_to_review: Callable[[], Sequence[str]]

    def __repr__(self) -> str:
        return f"<Carried {self.name} to the {self.to}>"

    @property
    def name(self) -> str:
        """Of its file."""
        return self.original.name

    @property
    def to(self) -> str:
        """`ultrasound` or `MR`."""
        return self.route.end.modality

    @cached_property
    def structures(self) -> Structures:
        """Its structures, with their names, codes and colours. Masks are boxes of the far grid."""
        return self._on(self.route.reach)

    @cached_property
    def contoured(self) -> Structures:
        """The same, on the slices in which DICOM contours must lie."""
        planes = self.route.planes
        return self.structures if planes is self.route.grid else self._on(planes)

    @cached_property
    def volume(self) -> Volume | None:
        """An image, a probability map or a label map; or None for any other kind of file."""
        found, image = self.original.structures, self.original.image
        if image:
            return moved_image(image, self.route.back, self.route.grid)
        if found.format not in ("labels", "seg.nrrd"):
            return None
        grid, stored = self._grid, found.header if found.format == "labels" else None
        array = np.zeros(grid.shape, stored.array.dtype if stored else np.uint16)
        for each in sorted(self.structures.solids, key=lambda each: -each.volume_ml):
            if each.number and each.mask:
                array[slices_of(each.mask.grid, grid)][each.mask.array] = each.number
        return Volume(array, grid)

    @property
    def surface(self) -> Surface | None:
        """A mesh."""
        mesh = next((each for each in self.original.structures if each.surface), None)
        return with_moved_points(mesh, self.route.forth).surface if mesh else None

    @property
    def points(self) -> Array | None:
        """(n, 3): its single points."""
        marked = [each.points for each in self.original.structures if each.points is not None]
        return self.route.forth(np.concatenate(marked)) if marked else None

    @cached_property
    def targets(self) -> list[dict[str, Any]]:
        """For each point, and the middle of each separate lesion: its place, volume and error."""
        forth, rows = self.route.forth, []
        for part in self.original.parts:
            place, some = forth(part.points).mean(0), part.points[:: len(part.points) // 200 + 1]
            volume = part.volume_ml and part.volume_ml * abs(forth.jacobians(some).mean())
            on_mr = place if self.original.back else part.points.mean(0)
            rows.append(
                {"name": part.name}
                | dict(zip("xyz", place.round(2).tolist(), strict=True))
                | {"volume_ml": volume and round(float(volume), 3)}
                | {
                    "error95_mm": round(
                        float(self.route.registration.error95_mm(on_mr[None])[0]), 1
                    )
                }
            )
        return rows

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how it was read, and on what it has become."""
        found, notes = self.original.structures, list(self.original.structures.notes)
        if self.original.image and not found.solids:
            notes.append(f"{self.name} was carried as an image, so it has no row of targets.csv.")
        elif found.format in ("labels", "seg.nrrd") and self._grid.shape != self.route.grid.shape:
            notes.append(f"{self.name} reaches beyond the {self.to}'s grid, and got a larger one.")
        if found.format in DICOM_KINDS and not self.route.end.dicom:
            notes.append(f"The {self.to} is not DICOM, so carried/ has {self.name} as plain files.")
        if sum(len(each.point_names) for each in found) > MAX_POINT_TARGETS:
            notes.append(f"{self.name} has over {MAX_POINT_TARGETS} points, so none is a target.")
        return tuple(notes)

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """Why it needs review: it may be the other side's, lies far away, or misses the slices."""
        found, start, end = self.original.structures, self.route.start, self.route.end
        reasons, far = [], []
        if same_grid(found, end) and not same_grid(found, start):
            reasons.append(
                f"{self.name} was carried to the {self.to} as asked, but was already on its grid. "
                f"If it was drawn there, give it with {option_from(end)}."
            )
        for each, points, moved in zip(found, self.original.samples, self.contoured, strict=True):
            beyond = start.beyond_mm(points)
            if each.is_solid and np.median(beyond) > NEAR_MM:
                far.append(each.name)
            elif not each.is_solid and (count := int((beyond > NEAR_MM).sum())):
                far.append(f"{count} of the points of {each.name}")
            near = self.route.forth(points[beyond < NEAR_MM / 2])
            if each.is_solid and not moved.is_solid:
                reasons.append(f"{each.name} falls between or beyond the {self.to}'s slices.")
            elif each.is_solid and end.dicom and not self.route.planes.contains(near).all():
                reasons.append(
                    f"Part of {each.name} lies where the {self.to} has no slice, so the structure "
                    "set lacks it."
                )
        if far:
            listed = ", ".join(far)
            reasons.append(
                f"Over {NEAR_MM:.0f} mm from the gland, whose motion says little: {listed}."
            )
        return tuple(reasons)

    @cached_property
    def files(self) -> dict[str, bytes]:
        """By name: one in the format that it came in, or several plain ones in place of DICOM."""
        name, found, suffix = self.name, self.original.structures, suffix_of(self.name)
        members = list(self.structures)
        if found.format in DICOM_KINDS and self.route.end.dicom:
            reasons = (*self.reasons_to_review(), *self.reasons)
            return {name: encode_dicom(self.route, self.contoured.members, reasons, found.format)}
        if suffix == ".seg.nrrd" and not self.original.image:
            return {name: encode_structures(members, suffix, self._grid)}
        if self.volume:
            numbered = [each for each in members if each.number and not self.original.image]
            counts = [int((self.volume.array == each.number).sum()) for each in numbered]
            names = encode_names(numbered, counts, stem_of(name)) if numbered else ""
            return {name: encode_image(self.volume, suffix, names)}
        if surface := self.surface:
            return {name: encode_structures([Structure(name, surface=surface)], suffix)}
        if isinstance(found.header, Points):
            return {name: found.header.encode(self.points)}  # type: ignore[arg-type]
        files = {}
        for number, each in enumerate(self.structures.solids, 1):
            stem = f"{stem_of(name)}-{number}-" + re.sub(r"\W+", "_", each.name)[:64]
            files[f"{stem}.nii.gz"] = encode_structures([each], ".nii.gz", self._grid, stem=stem)
        loose = [(each.name, point) for each in members for line in each.lines for point in line]
        for each in members:
            loose += zip(each.point_names, () if each.points is None else each.points, strict=True)
        if loose:
            labels, points = zip(*loose, strict=True)
            table = name if suffix == ".csv" else f"{stem_of(name)}-points.csv"
            files[table] = encode_points(np.array(points), labels, ".csv")
        return files

    def save(self, path: PathLike) -> Path:
        """Write it in the format that it came in.

        Returns:
            The path.

        Raises:
            InputError: The path has another extension, or it has become several files.
        """
        name, *more = self.files
        if more or suffix_of(path) != suffix_of(name):
            raise InputError(
                f"{path} cannot hold {', '.join(self.files)}. Keep the extension, or save the "
                "whole fusion in a folder."
            )
        return save_file(path, self.files[name])

    @cached_property
    def _grid(self) -> Grid:
        """The far end's, or as much more as its masks need."""
        return holding(self.route.grid, self.structures.solids)

    def _on(self, grid: Grid) -> Structures:
        found, route, members = self.original.structures, self.route, []
        for each in found:
            moved = with_moved_points(replace(each, contours=(), surface=None), route.forth)
            if each.mask and each.is_solid:
                mask = moved_mask(each.mask, route.forth, route.back, grid)
                moved = moved.with_mask(mask.cropped() if mask.array.any() else mask)
            members.append(replace(moved, frame_of_reference=route.end.frame_of_reference))
        _keep_apart(list(found), members)
        return Structures(tuple(members), found.source, grid=route.grid)


def encode_dicom(
    route: Route, structures: Sequence[Structure], reasons: Sequence[str], kind: str = "rtstruct"
) -> bytes:
    """An RTSTRUCT at a DICOM far end; or a SEG, if that is asked for and there are images."""
    from glandfit.io.dicom.write_rtstruct import encode_rtstruct

    beside, words = route.end.dicom, "Carried by a registration. Research use only."
    label = "REVIEW glandfit" if reasons else "glandfit fuse"
    description = " ".join(["REVIEW:", *reasons, words]) if reasons else words
    assert beside
    if kind == "seg" and not isinstance(beside, Structures):
        return encode_structures(
            structures, kind, series=beside, label=label, description=description
        )
    return encode_rtstruct(
        beside, structures, label=label, description=description, grid=route.planes
    )


def holding(grid: Grid, solids: Sequence[Structure]) -> Grid:
    """A grid with whatever more voxels it needs to hold some masks on its lattice."""
    corners = [each.mask.cropped().grid.corners for each in solids if each.mask]
    return enlarged(grid, np.concatenate([grid.corners, *corners]))


def _keep_apart(before: list[Structure], after: list[Structure]) -> None:
    """Masks that only touched share no voxel once moved. The smaller keeps it."""
    masks = [(a, b, b.mask) for a, b in zip(before, after, strict=True) if b.mask and b.is_solid]
    masks.sort(key=lambda each: each[2].volume_ml)
    for (small, moved, _), (large, _, mask) in itertools.combinations(masks, 2):
        shared = moved.voxels(mask.grid).array & mask.array
        own = small.voxels()
        if shared.any() and not (large.voxels(own.grid).array & own.array).any():
            mask.array[shared] = False
