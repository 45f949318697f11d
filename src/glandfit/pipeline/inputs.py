"""A scan, and a person's structures on it, made ready for the methods."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, product
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Structures, Volume
from glandfit.geometry.masks import cleaned, parts_of
from glandfit.io.files import is_path, name_of
from glandfit.io.images import Scan
from glandfit.io.placing import placed
from glandfit.io.read import format_of, read_scan, read_structures
from glandfit.pipeline.verdict import GLAND_CHANGE, Reason

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource
    from glandfit.io.read import StructureSource

MIN_MASK_ML = 1.0
_SUNK_SHARE = 0.4
"""A structure with more of its surface against the gland lies in it. A neighbour has less."""


@dataclass(frozen=True, eq=False)
class DrawnGland:
    """A person's gland, as a solid mask.

    Attributes:
        structure: As its file has it.
        mask: On the whole of the grid that was asked for, or else on its own.
        is_other: Whether its name or code says that it is something other than the prostate.
        notes: Sentences on how it was read and cleaned.
        reasons: To review it: it may not be the prostate, or over 2% of it was changed.
    """

    structure: Structure
    mask: Volume
    is_other: bool
    notes: tuple[str, ...]
    reasons: tuple[Reason, ...]


def listed(value: Any) -> list[Any]:
    """An argument that may be one thing, several or None, as a list."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def axial_scan(
    source: ImageSource | Scan, series: str | None = None, mask: StructureSource | None = None
) -> Scan:
    """A scan whose slices are axial or thin, since the models know no other.

    Of a study's axial T2 series, the one that `mask` was drawn on comes first.
    """
    if is_path(mask) and format_of(mask) == "dicom":
        mask = read_structures(mask)
    scan = read_scan(source, series, drawn=mask if isinstance(mask, Structures) else None)
    _, rows, columns = scan.volume.grid.axial().spacing
    if max(rows, columns) > max(2.0, 2 * min(rows, columns)):
        plane = "coronal" if rows > columns else "sagittal"
        name = name_of(source, "scan") + (f": series {series}" if series else "")
        raise InputError(f"{name} has {plane} slices, by its header. Give the axial T2.")
    return scan


def check_named(found: Structures) -> None:
    """Refuse a map of several labels of which none has a name, since nothing says what they are."""
    if len(found.solids) > 1 and found.format == "labels" and not any(each.named for each in found):
        found.choose()


def drawn_gland(
    found: Structures,
    structure: str | int | None = None,
    grid: Grid | None = None,
    frame_of_reference: str | None = None,
    *,
    clean: bool = True,
) -> DrawnGland:
    """The structure that a user has given as the gland, with all that was done to it.

    Args:
        found: The file's structures.
        structure: The gland's name or number. The default is that of `Structures.choose`.
        grid: Its scan's. The default is the file's own.
        frame_of_reference: Its scan's, if that is DICOM.
        clean: Whether to fill its holes and skipped slices, and to remove specks.

    Raises:
        InputError: The choice is ambiguous, or the gland is empty, tiny or off the scan.
    """
    chosen, grid = found.choose(structure), grid or found.grid
    # A file's stem may be a patient's name, which must stay out of the notes.
    shown = chosen if chosen.named else replace(chosen, name="The gland")
    result = placed(replace(found, members=(shown,)), grid, frame_of_reference, solid=True)
    drawn = result.structures[0].voxels(grid)
    if drawn.volume_ml < MIN_MASK_ML:
        raise InputError(
            f"{found.source} marks only {drawn.volume_ml:.2g} ml, too little for a gland. Check "
            "that it is the right structure."
        )
    is_other, reasons = _identity(chosen, picked=structure is not None)
    notes = [*found.notes, *result.notes]
    if chosen.named and not is_other and anatomy.kind_of(chosen.name) is None:
        notes.append(f"Took {chosen.name!r} as the prostate.")
    mask, changes = drawn, list[str]()
    for other, voxels in _cut_out_of(drawn, found) if clean and not is_other else ():
        if other.kind in (anatomy.LESION, anatomy.GTV, *anatomy.GLAND_PARTS) and structure is None:
            mask = mask.with_array(mask.array | voxels.array)
            changes.append(f"Put {other.name} back, which had been cut out of the gland.")
        elif (
            other.kind in (None, anatomy.LESION, anatomy.GTV)
            and other.named
            and voxels.volume_ml > GLAND_CHANGE * drawn.volume_ml
        ):
            text = f"{other.name} seems to be cut out of the gland. Join them with --structure."
            reasons.append(Reason(text))
    if clean:
        mask, cleaning = cleaned(mask, least_part=GLAND_CHANGE)
        changes += cleaning
    if result.losses[0] > GLAND_CHANGE:
        reasons.append(Reason(f"{' '.join(result.notes)} Check the contour against its scan."))
    sizes = parts_of(mask.cropped().array)[1]
    if (parts := np.count_nonzero(sizes > GLAND_CHANGE * sizes.sum())) > 1:
        text = (
            f"The gland is drawn as {parts} separate parts. Join them, or remove what is not gland."
        )
        reasons.append(Reason(text))
    changed = np.count_nonzero(mask.array != drawn.array) if changes else 0
    if (share := changed / np.count_nonzero(drawn.array)) > GLAND_CHANGE:
        text = f"The contour had gaps, holes or separate parts, and mending it changed {share:.0%}"
        slices = np.flatnonzero(
            mask.with_array(mask.array != drawn.array).axial().array.any((1, 2))
        )
        reasons.append(Reason(f"{text} of it. {' '.join(changes)}", slices=tuple(slices.tolist())))
    return DrawnGland(chosen, mask, is_other, (*notes, *changes), tuple(reasons))


def _cut_out_of(gland: Volume, found: Structures) -> Iterator[tuple[Structure, Volume]]:
    """The file's named masks that are sunk in the gland without sharing a voxel with it.

    A label map has one label a voxel, so painting a lesion there takes it out of the gland.
    """
    for other in found.solids:
        if other.mask is None or not other.named or not gland.grid.meets(other.extent(gland.grid)):
            continue
        if not (box := other.box(gland.grid)).array.any():
            continue
        box = box.cropped(box.grid.spacing)
        own, around = box.array, gland.resampled(box.grid, nearest=True).array
        faces = np.zeros(2)
        for axis, step in product(range(3), (1, -1)):
            beside = np.roll(own, step, axis) & ~own
            faces += np.array([(beside & around).sum(), beside.sum()]) / box.grid.spacing[axis]
        if faces[0] > _SUNK_SHARE * faces[1] and not (own & around).any():
            yield other, box.resampled(gland.grid, nearest=True)


def _identity(structure: Structure, *, picked: bool) -> tuple[bool, list[Reason]]:
    """Whether it is something other than the prostate, and the reason to ask if so.

    Giving a file as the gland says what a nameless mask is, and picking a structure says what an
    unknown name means. A planning system's CTV is often just the prostate.
    """
    kind, name = structure.kind, structure.name
    mentioned = [each for each in anatomy.kinds_named_in(name) if each is not anatomy.PROSTATE]
    # A bare file called `zones_pz_tz` is most likely both.
    is_whole = set(anatomy.ZONES) <= set(mentioned) and anatomy.VESICLES not in mentioned
    is_else = bool(kind or mentioned or anatomy.is_derived_name(name))
    unknown = structure.named and not picked and not anatomy.is_default_name(name)
    if kind is anatomy.PROSTATE or is_whole or not (is_else or unknown):
        return False, []
    if picked and kind is anatomy.CTV:
        return True, []
    cause = (
        "not the prostate. Give the prostate, or rename it if that is what it is."
        if is_else
        else "which does not say that it is the prostate. If it is, name it with --structure."
    )
    return True, [Reason(f"The structure given as the gland is {name!r}, {cause}")]


def added_structures(
    files: Sequence[Structures], scan: Scan, taken: Sequence[str]
) -> tuple[list[Structure], list[str]]:
    """Every drawn structure of these files on a scan's grid, under a name that no other has."""
    names, members, notes = {each.casefold() for each in taken}, [], list[str]()
    repeats = Counter(
        each.name.casefold() for found in files for each in found if not each.is_empty
    )
    for found in files:
        check_named(found)
        drawn = replace(found, members=tuple(each for each in found if not each.is_empty))
        if not drawn.members:
            raise InputError(f"{found.source} is empty: nothing is drawn in it. Check its export.")
        result = placed(drawn, scan.volume.grid, scan.frame_of_reference)
        notes += [*found.notes, *result.notes]
        for each in result.structures:
            # Namesakes are all numbered, so that their shared name means neither.
            first = int(repeats[each.name.casefold()] > 1)
            offers = (
                f"{each.name} {n}" if n else each.name for n in count(first) if first or n != 1
            )
            name = next(offer for offer in offers if offer.casefold() not in names)
            notes += [f"Another structure is named {each.name}, so this one is {name}."] * (
                name != each.name
            )
            names.add(name.casefold())
            members.append(replace(each, name=name))
    return members, notes
