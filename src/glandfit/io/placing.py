"""Putting a file's structures on a scan's grid, and saying what that changes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Structures
from glandfit.io.images import lost_spacing, spacing_looks_lost
from glandfit.io.limits import check_size


@dataclass(frozen=True)
class Placed:
    """Structures on a grid.

    Attributes:
        structures: Each solid one has a mask on its own box of the grid.
        notes: A sentence for each thing that was cut, left out or interpolated.
        losses: For each structure, the share of it that its mask has lost or gained.
    """

    structures: list[Structure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)


def placed(
    found: Structures,
    grid: Grid | None,
    frame_of_reference: str | None = None,
    *,
    solid: bool = False,
) -> Placed:
    """Rasterise the solid structures on a grid, or each on one of its own if there is none.

    With `solid`, a structure that has no voxel there is refused, and not passed on as it is.

    Raises:
        InputError: They are in another frame of reference, or most of every one is off the grid.
    """
    result, off_grid = Placed(), list[bool]()
    check_frame(found, frame_of_reference)
    for each in found:
        if solid and each.is_empty and len(found) == 1 and not each.named:
            raise InputError(f"{found.source} is empty: no voxel is marked. Check its export.")
        if not (each.is_solid or solid):
            structure, notes, loss = each, list[str](), 0.0
        else:
            _check_spacing(found, each, grid)
            try:
                structure, notes, loss, outside_ml = _on(each, grid)
            except InputError as error:
                raise InputError(f"{found.source}: {error}") from error
            if grid and each.is_solid:
                off_grid.append(outside_ml > structure.volume_ml)
        result.structures.append(structure)
        result.notes.extend(notes)
        result.losses.append(loss)
    if off_grid and all(off_grid):
        raise InputError(
            f"{found.source} and its scan do not overlap: most of it lies outside the scan. Check "
            "that they belong together, and that neither has lost its position or has RAS in "
            "place of LPS."
        )
    if solid and not all(each.is_solid for each in result.structures):
        raise InputError(f"{found.source}: {' '.join(result.notes)}")
    return result


def _on(structure: Structure, grid: Grid | None) -> tuple[Structure, list[str], float, float]:
    """With its mask; the notes; the share that it loses; and its millilitres beyond the grid."""
    name, planes, notes, loss = structure.name, structure.planes, [], 0.0
    if grid is None and planes and planes.spacing:
        check_size(planes.own_grid(structure.slab_mm or planes.spacing).shape, repr(name))
    mask = structure.box(grid) if grid else structure.voxels()
    outside = structure.outside_ml(grid) if grid else 0.0
    if outside > 0:
        loss = outside / (outside + mask.volume_ml)
        share = f"{loss:.0%}" if loss >= 0.01 else "under 1%"
        notes.append(
            f"{name}: {share} of it ({outside:.2f} ml) lies outside the scan, and is cut off."
        )
    elif not mask.array.any():
        loss = 1.0
        notes.append(f"{name} is too thin to hold the centre of any voxel, so its mask is empty.")
    elif structure.mask and abs(change := mask.volume_ml / structure.mask.volume_ml - 1) > 0.02:
        loss = abs(change)
        notes.append(f"{name}: moving it onto other voxels changed its volume by {change:+.0%}.")
    result = structure.with_mask(mask)
    if planes is None:
        return result, notes, loss, outside
    if strays := planes.strays:
        notes.append(
            f"{name}: left out {len(strays)} contours that cross the planes of the others."
        )
        loss = max(loss, len(strays) / len(structure.contours))
    if structure.lines:
        notes.append(f"{name}: its {len(structure.lines)} open contours add nothing to its volume.")
        loss = max(loss, len(structure.lines) / (len(structure.lines) + len(structure.contours)))
    heights = mask.grid.to_indices(planes.points)[:, 0]
    used = np.flatnonzero(mask.array.any((1, 2)))
    if grid and np.abs(heights - heights.round()).max() < 0.01 and len(used) == len(planes.heights):
        # Drawn on these very slices, so its own contours can be exported as they are.
        if not loss and not structure.exclusive:
            result = replace(structure, mask=mask)
    elif grid and len(used) > len(planes.heights):
        notes.append(
            f"{name}: interpolated its {len(planes.heights)} planes onto {len(used)} slices."
        )
    return result, notes, loss, outside


def check_frame(found: Structures, frame: str | None) -> None:
    """Refuse structures that state another DICOM frame of reference than this one."""
    stated = (
        each.frame_of_reference or found.frame_of_reference for each in found if not each.is_empty
    )
    if frame and (own := next((each for each in stated if each not in ("", frame)), None)):
        raise InputError(
            f"{found.source} is in another frame of reference than the scan ({own}, not {frame}), "
            "so its positions mean nothing there. Give the series that it was drawn on, or "
            "register the two first."
        )


def _check_spacing(found: Structures, structure: Structure, grid: Grid | None) -> None:
    """Voxels of 1 mm that make a flat organ are a lost spacing, unless its scan has them too."""
    own = found.grid
    if own is None or structure.mask is None or not structure.is_solid or len(found) > 1:
        return
    if spacing_looks_lost(own) and not (grid and grid is not own and own.shares_voxels_with(grid)):
        start, stop = structure.mask.bounds()
        if 2 * (stop - start).min() < (stop - start).max():
            raise lost_spacing(found.source, own)
