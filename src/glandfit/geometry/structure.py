"""Named structures: the one type for a gland, a zone, an organ, a lesion or a set of points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from glandfit import anatomy
from glandfit.anatomy import Code, Colour, Kind
from glandfit.errors import InputError
from glandfit.geometry.grid import Array, Grid
from glandfit.geometry.planes import Planes
from glandfit.geometry.surface import Surface
from glandfit.geometry.volume import Volume

Origin = Literal["automatic", "semiautomatic", "manual", ""]

_INNER = (anatomy.PROSTATE, anatomy.LESION, anatomy.GTV, anatomy.URETHRA)
"""With the gland, these are still the gland."""
_MESH_VOXELS_ACROSS = 128
"""A mesh with no scan to lie on gets a grid this fine along its longest side."""


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """One named thing in a patient, in the form that it was drawn in.

    It has a mask, contours or a surface, each of which encloses a volume, or else points and
    lines, which do not. Every position is in LPS millimetres.

    Attributes:
        name: What its file or the user calls it.
        mask: Its voxels. To save memory this may be just a box cut out of its scan's grid, so use
            `voxels(grid)` for an array of the scan's shape.
        contours: Closed planar contours, each (n, 3).
        surface: A closed mesh.
        points: (n, 3) single points, such as landmarks or seeds.
        point_names: The name of each of `points`, where the file has names.
        lines: Open contours, each (n, 3), such as needles.
        named: False if its file gave it no name, so that `name` is the file's stem or `Label 3`.
        number: Its label, ROI number or segment number in its file.
        code: Its DICOM property type, if its file states one.
        category: The DICOM property category that goes with `code`.
        role: Its `RTROIInterpretedType`, such as `ORGAN` or `PTV`, if its file states one.
        colour: Its sRGB colour, if its file states one.
        origin: How it was drawn, if that is known.
        tags: What else 3D Slicer stored with it, such as `ID` and `Tags`.
        slab_mm: The thickness that each plane of `contours` stands for, if its file tells.
        exclusive: Whether overlapping `contours` cancel each other.
        frame_of_reference: Its DICOM frame of reference, or empty.

    Example:
        >>> grid = Grid.around((0, 0, 0), 10, 2.0)
        >>> lesion = Structure("Lesion 1", Volume(np.ones(grid.shape, bool), grid))
        >>> lesion.kind, round(lesion.volume_ml, 3)
        (Kind('Lesion'), 8.0)
    """

    name: str
    mask: Volume | None = None
    contours: Sequence[Array] = ()
    surface: Surface | None = None
    points: Array | None = None
    point_names: Sequence[str] = ()
    lines: Sequence[Array] = ()
    named: bool = True
    number: int | None = None
    code: Code | None = None
    category: Code | None = None
    role: str = ""
    colour: Colour | None = None
    origin: Origin = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    slab_mm: float | None = None
    exclusive: bool = False
    frame_of_reference: str = ""

    def __post_init__(self) -> None:
        for form, wanted in ((self.mask, Volume), (self.surface, Surface)):
            if not isinstance(form, wanted | None):
                raise InputError(
                    f"{self.name!r} needs a {wanted.__name__}, not a {type(form).__name__}. "
                    "`read_structures` takes files and other libraries' images."
                )
        if self.mask is not None and self.mask.array.dtype != bool:
            marked = self.mask.array != 0
            if (self.mask.array[marked] != 1).any():
                raise InputError(f"{self.name!r} has other values than 0 and 1, so it is no mask.")
            object.__setattr__(self, "mask", self.mask.with_array(marked))
        for key in ("contours", "lines"):
            object.__setattr__(self, key, [np.asarray(each, float) for each in getattr(self, key)])
        if self.points is not None:
            object.__setattr__(self, "points", np.atleast_2d(np.asarray(self.points, float)))
        drawn = [*self.contours, *self.lines, *([] if self.points is None else [self.points])]
        if any(each.shape[1:] != (3,) for each in drawn):
            raise InputError(f"{self.name!r} needs (n, 3) points in LPS millimetres.")
        if (
            self.colour is not None
            and [isinstance(v, Integral) and 0 <= v < 256 for v in self.colour] != [True] * 3
        ):
            raise InputError(f"{self.name!r} needs a colour of three whole numbers from 0 to 255.")

    def __repr__(self) -> str:
        forms = ("mask", "contours", "surface", "points", "lines")
        held = [form for form in forms if not _is_absent(getattr(self, form))]
        return f"<Structure {self.name!r}: {', '.join(held) or 'empty'}>"

    @property
    def kind(self) -> Kind | None:
        """What its name, its code or its role as a target says that it is, or None."""
        by_role = (kind for kind in anatomy.TARGETS if kind.name == self.role)
        return anatomy.kind_of(self.name, self.code) or next(by_role, None)

    @property
    def codes(self) -> tuple[Code | None, Code | None]:
        """The DICOM category and type to export: its own, unless its name says otherwise."""
        kind, by_code = self.kind, anatomy.kind_of("", self.code)
        if kind and (
            self.code is None or self.code == anatomy.TISSUE or by_code not in (None, kind)
        ):
            return kind.category, kind.code
        return (None, None) if by_code and not kind else (self.category, self.code)

    @cached_property
    def is_solid(self) -> bool:
        """Whether it was drawn as a volume: it has a marked voxel, a closed contour or a mesh."""
        if self.mask is not None:
            return bool(self.mask.array.any())
        return bool(self.contours) or self.surface is not None

    @property
    def is_empty(self) -> bool:
        """Whether nothing was drawn, as in the unused structures of a template."""
        return not self.is_solid and _is_absent(self.points) and not self.lines

    @cached_property
    def planes(self) -> Planes | None:
        """Its contours by plane, or None unless they lie in parallel planes."""
        return Planes.of(self.contours, self.exclusive)

    @property
    def volume_ml(self) -> float:
        """The volume that it encloses, which is 0 for points and lines."""
        if self.surface is not None and self.mask is None:
            return self.surface.volume_ml
        return float(self.voxels().volume_ml) if self.is_solid else 0.0

    def drawn_points(self) -> Array:
        """(n, 3): every vertex of its contours, lines and surface, and its single points."""
        vertices = [] if self.surface is None else [self.surface.vertices]
        single = [] if self.points is None else [self.points]
        return np.concatenate([np.empty((0, 3)), *self.contours, *self.lines, *vertices, *single])

    def renamed(self, name: str) -> Structure:
        """The same shape under the user's name for it, without a code of another kind."""
        same = anatomy.kind_of(name) is self.kind
        stated: dict[str, Any] = (
            {} if same else {"code": None, "category": None, "role": "", "tags": {}}
        )
        return replace(self, name=name, named=True, **stated)

    def with_mask(self, mask: Volume) -> Structure:
        """The same identity with these voxels in place of whatever enclosed its volume."""
        return replace(self, mask=mask, contours=(), surface=None, slab_mm=None, exclusive=False)

    def voxels(self, grid: Grid | None = None) -> Volume:
        """Its mask on the whole of `grid`, or else on a grid of its own that holds all of it.

        What lies beyond `grid` is left out without a word: `outside_ml` says how much that is.

        Raises:
            InputError: It encloses no volume.
        """
        if grid is not None and self.mask is not None and self.mask.grid.matches(grid):
            return Volume(self.mask.array, grid)
        if grid is not None:
            return _nearest(self.box(grid), grid)
        if self.mask is not None:
            return self.mask
        if self.surface is not None:
            spacing = np.ptp(self.surface.vertices, axis=0).max() / _MESH_VOXELS_ACROSS
            return self.surface.rasterised(
                Grid.covering(self.surface.vertices, spacing, 2 * spacing)
            )
        planes, slab = self._slabs(None)
        return planes.rasterised(planes.own_grid(slab), slab)

    def box(self, grid: Grid) -> Volume:
        """Its mask on just the part of `grid` that it lies in, which is quick on a large grid."""
        return self._on(self._window(grid, clipped=True))

    def outside_ml(self, grid: Grid) -> float:
        """How much of it lies beyond the edge of a grid, and is missing from `voxels(grid)`."""
        if not self.is_solid or (self.mask is not None and self.mask.grid.matches(grid)):
            return 0.0
        whole, within = self.extent(grid), self._window(grid, clipped=True)
        if whole.matches(within):
            return 0.0
        if np.prod(whole.shape, dtype=float) > 8 * np.prod(grid.shape, dtype=float):
            return max(0.0, self.volume_ml - self.box(grid).volume_ml)
        mask = self._on(whole)
        return float(mask.volume_ml - _nearest(mask, within).volume_ml * grid.meets(whole))

    def extent(self, grid: Grid) -> Grid:
        """The box of a grid's voxels that holds all of it, which may pass that grid's edge."""
        return self._window(grid, clipped=False)

    def _window(self, grid: Grid, *, clipped: bool) -> Grid:
        """The voxels of a grid round this structure, which unless `clipped` may pass its edge."""
        if self.mask is not None:
            if not self.is_solid:
                return grid.window((0, 0, 0), (1, 1, 1))
            start, stop = self.mask.bounds()
            faces = self.mask.grid.window(start - 0.5, stop + 0.5).corners
            indices = grid.to_indices(faces)
        elif self.surface is not None:
            indices = grid.to_indices(self.surface.vertices)
        else:
            planes, slab = self._slabs(grid)
            ends = [planes.points + planes.normal * slab * side for side in (-0.5, 0.5)]
            indices = grid.to_indices(np.concatenate(ends))
        start, stop = np.floor(indices.min(0) + 0.51), np.ceil(indices.max(0) + 0.49)
        if clipped:
            start, stop = (
                np.clip(start, 0, np.subtract(grid.shape, 1)),
                np.minimum(stop, grid.shape),
            )
        return grid.window(start.astype(int), np.maximum(stop, start + 1).astype(int))

    def _on(self, grid: Grid) -> Volume:
        if self.mask is not None:
            if not self.is_solid or self.mask.grid.shares_voxels_with(grid):
                return _nearest(self.mask, grid)
            part = self.mask.cropped(self.mask.grid.spacing)
            return Volume(part.resampled(grid).array >= 0.5, grid)
        if self.surface is not None:
            return self.surface.rasterised(grid)
        planes, slab = self._slabs(grid)
        return planes.rasterised(grid, slab)

    def _slabs(self, grid: Grid | None) -> tuple[Planes, float]:
        """Its planes and their thickness, which one or two planes don't tell but a scan does."""
        if (planes := self.planes) is None:
            if self.contours:
                raise InputError(
                    f"{self.name!r} is outlined in planes that cross, which enclose no volume. "
                    "`glandfit shape fit` makes a gland of such outlines."
                )
            cause = "is empty" if self.is_empty else "has only points or open lines"
            raise InputError(f"{self.name!r} {cause}. Choose another with --structure.")
        slab = self.slab_mm or (planes.spacing if len(planes.heights) > 2 else None)
        if slab is None and grid is not None:
            slab = float(np.abs(planes.normal @ grid.steps).max())
        if (slab := slab or planes.spacing) is None:
            raise InputError(
                f"{self.name!r} is outlined in one plane only, so it has no thickness. "
                "Give the scan that it was drawn on."
            )
        return planes, slab


@dataclass(frozen=True, eq=False, repr=False)
class Structures:
    """Several structures in one frame of reference, as one file holds them.

    Loop over it, or index it by name or by position from 0. `choose` takes the file's own numbers.

    Attributes:
        members: The structures, in their file's order.
        source: What messages call the file.
        format: `labels`, `seg.nrrd`, `rtstruct`, `seg`, `mesh` or `points`; or
            `probabilities` for an image that was cut at half its height.
        grid: The file's whole grid, if it holds voxels.
        frame_of_reference: Its DICOM frame of reference, or empty.
        series_uid: Of the DICOM images that it was drawn on, or empty.
        notes: Sentences on whatever was rounded, thresholded or not understood in reading it.
        header: What its writer needs to write it again: a DICOM dataset, a table of points,
            or the `Volume` of an image's stored values.
        needs_review: Whether glandfit wrote it, as DICOM, with the verdict `review`.

    Example:
        >>> found = Structures((Structure("Apex", points=np.zeros((1, 3))),))
        >>> found.names, found["apex"].is_solid
        (['Apex'], False)
    """

    members: tuple[Structure, ...]
    source: str = "The structures"
    format: str = ""
    grid: Grid | None = None
    frame_of_reference: str = ""
    series_uid: str = ""
    notes: tuple[str, ...] = ()
    header: Any = None
    needs_review: bool = False

    def __iter__(self) -> Iterator[Structure]:
        return iter(self.members)

    def __contains__(self, wanted: Structure | str) -> bool:
        return wanted in self.members if isinstance(wanted, Structure) else self.has(wanted)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, key: int | str) -> Structure:
        return self.members[key] if isinstance(key, int) else self.choose(key)

    def __repr__(self) -> str:
        return f"<Structures {', '.join(self.names[:8])}{', ...' * (len(self) > 8)}>"

    @property
    def names(self) -> list[str]:
        """Each structure's name."""
        return [each.name for each in self]

    @property
    def solids(self) -> list[Structure]:
        """Those that enclose a volume."""
        return [each for each in self if each.is_solid]

    def of_kind(self, *kinds: Kind) -> list[Structure]:
        """Those that are drawn, and that their names or codes say are of one of these kinds."""
        return [each for each in self if each.kind in kinds and not each.is_empty]

    def has(self, wanted: str | int) -> bool:
        """Whether any structure answers to each name or number, as `select` takes them."""
        return bool(self._matches(wanted))

    def select(self, wanted: str | int) -> list[Structure]:
        """The structures that a user means by a name, a number, or several with commas or `+`.

        A name may be in any letter case, and `Prostate` also finds `prostate_mask`.

        Raises:
            InputError: One is not there, or two answer to it. The message lists them all.
        """
        if not (matches := self._matches(wanted)):
            parts = [part.strip() for part in str(wanted).split(",")]
            absent = next((part for part in parts if not self._answering(part)), str(wanted))
            what = f"label {absent}" if absent.isdecimal() else f"structure named {absent!r}"
            raise InputError(f"{self.source} has no {what}. {self._how_to_choose()}")
        for part, found in matches.items():
            if len(found) > 1:
                raise InputError(
                    f"{self.source} has more than one structure that {part!r} could mean. "
                    f"{self._how_to_choose()}"
                )
        return list(dict.fromkeys(found[0] for found in matches.values()))

    def choose(self, wanted: str | int | None = None) -> Structure:
        """One structure: the union of those that `wanted` selects, or else the gland.

        The gland is the one that is named or coded as the prostate; or else the named zones
        together; or else the only structure that was drawn, whatever it is. Its `kind` tells.

        Raises:
            InputError: That is ambiguous, or there is none. The message lists the structures.
        """
        if wanted is not None:
            return self.union(self.select(wanted))
        drawn = self.solids or [each for each in self if not each.is_empty]
        glands = [each for each in drawn if each.kind is anatomy.PROSTATE]
        if len(glands) == 1:
            return glands[0]
        if not glands and all(len(self.of_kind(zone)) == 1 for zone in anatomy.ZONES):
            return self.union(self.of_kind(*anatomy.GLAND_PARTS))
        # The only one that was drawn is not the gland if another, left empty, is.
        if left := [each for each in self if each.kind is anatomy.PROSTATE and not glands]:
            return left[0]
        if len(only := drawn or self.members) == 1:
            return only[0]
        if not drawn:
            raise InputError(f"{self.source} is empty: nothing is drawn in it. Check its export.")
        if not any(each.named for each in drawn):
            raise InputError(f"{self.source} has several labels. {self._how_to_choose()}")
        raise InputError(
            f"{self.source} has {'more than one' if glands else 'no'} structure that is plainly "
            f"the prostate. {self._how_to_choose()}"
        )

    def _matches(self, wanted: str | int) -> dict[str, list[Structure]]:
        """Those that answer to each part of the words, or nothing if a part finds none."""
        for separator in ("\0", ",", "+"):
            parts = [part.strip() for part in str(wanted).split(separator)]
            if all((matches := {part: self._answering(part) for part in parts}).values()):
                return matches
        # `1,2` is still all that is drawn in a map of a cohort that lacks one of them.
        parts = [part.strip() for part in str(wanted).split(",")]
        matches = {part: found for part in parts if (found := self._answering(part))}
        is_all = self.format == "labels" and len(matches) == len(self)
        return matches if is_all and all(map(str.isdecimal, parts)) else {}

    def _answering(self, word: str) -> list[Structure]:
        kind = anatomy.kind_of(word) if anatomy.is_plain_name(word) else None
        for found in (
            [each for each in self if each.name == word],
            [each for each in self if each.name.strip().casefold() == word.casefold()],
            [each for each in self if word.isdecimal() and each.number == int(word[:18])],
            [each for each in self if kind and each.kind is kind],
        ):
            if found:
                return [each for each in found if not each.is_empty] or found[:1]
        return []

    def union(self, parts: list[Structure]) -> Structure:
        """Some of its structures as one. That is the prostate only if their names add up to it."""
        if len(parts) == 1:
            return parts[0]
        if len({part.frame_of_reference for part in parts}) > 1:
            raise InputError(
                f"{self.source} has these in different frames of reference. Choose one."
            )
        parts = [part for part in parts if not part.is_empty] or parts[:1]
        grid = self.grid or common_grid(parts)
        array = np.zeros(grid.shape, bool)
        for part in parts:
            array |= part.voxels(grid).array
        kinds = {part.kind for part in parts}
        is_whole = anatomy.PROSTATE in kinds or kinds >= set(anatomy.ZONES)
        if is_whole and kinds <= {*anatomy.GLAND_PARTS, *_INNER}:
            return Structure(anatomy.PROSTATE.name, Volume(array, grid), origin=parts[0].origin)
        name, named = "+".join(part.name for part in parts), any(part.named for part in parts)
        return Structure(name, Volume(array, grid), named=named)

    def _how_to_choose(self) -> str:
        drawn = [each for each in self if not each.is_empty] or list(self)
        numbers = [str(each.number) for each in drawn if each.number is not None]
        if numbers and not any(each.named for each in drawn):
            naming = ",".join(f"{number}=NAME" for number in numbers[:2])
            either = f" or --structure {','.join(numbers[:2])}" * (len(numbers) > 1)
            return (
                f"Its labels are {', '.join(numbers[:60])}, and have no names. Choose by number, "
                f"as in --structure {numbers[0]}{either}, or name them with --labels {naming}."
            )
        listed = (f"{each.name!r}" + f" ({each.number})" * bool(each.number) for each in drawn)
        return f"Choose with --structure, by name or number, from: {', '.join(listed) or 'none'}."


def origin_of(word: object) -> Origin:
    """The origin that a file states, or nothing if it is none that glandfit knows."""
    return next((each for each in get_args(Origin) if each == word), "")


def is_by_number(wanted: str | int) -> bool:
    """Whether a choice of structures has only numbers, as `"1,2"` does."""
    return not str(wanted).strip("0123456789, ")


def colours_of(structures: Sequence[Structure]) -> list[Colour]:
    """Each structure's own colour, or its kind's, or else one that no other of them has."""
    taken = {each.colour for each in structures}
    colours = []
    for index, each in enumerate(structures):
        offered = [*([kind.colour] if (kind := each.kind) else []), *anatomy.PALETTE]
        fallback = anatomy.PALETTE[index % len(anatomy.PALETTE)]
        colours.append(each.colour or next((c for c in offered if c not in taken), fallback))
        taken.add(colours[-1])
    return colours


def common_grid(parts: Sequence[Structure]) -> Grid:
    """For solids with no scan: the finest mask's grid, or the largest's, widened to hold all."""
    grids = [part.voxels().grid for part in parts]
    grid = max(grids, key=lambda each: float(each.extent_mm.prod()))
    masks = [part.mask.grid for part in parts if part.mask is not None]
    grid = min(masks, key=lambda each: each.voxel_ml, default=grid)
    if len(grids) == 1:
        return grid
    corners = grid.to_indices(np.concatenate([each.corners for each in grids]))
    return grid.window(
        np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0)).astype(int) + 1
    )


def _nearest(mask: Volume, grid: Grid) -> Volume:
    return mask.resampled(grid, nearest=True)


def _is_absent(form: Any) -> bool:
    return form is None or (hasattr(form, "__len__") and not len(form))
