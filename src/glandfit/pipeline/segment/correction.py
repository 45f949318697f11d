"""What `--correct` does: from the files that a person drew to the mended gland."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glandfit import anatomy
from glandfit.correction import BoundaryPoint, Corrector, DrawnSlice, Edit, End, Stroke
from glandfit.correction.edits import standing
from glandfit.correction.planes import outlined_slices, painted_slices
from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structure, Structures, Volume
from glandfit.geometry.contours import trace
from glandfit.geometry.masks import MAX_SKIPPED_MM, counted, largest_part
from glandfit.pipeline.verdict import Reason

MAX_POINTS = 500
DOUBTFUL_MM = 15.0
"""An edit this far from the contour is followed, and is a reason for review."""
FURTHEST_MM = 30.0
"""One this far away is refused."""

_END = re.compile(r"(?:prostate|gland)?[ _-]*(apex|base)(?:[ _-]*end)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Correction:
    """A gland after a person's edits.

    Attributes:
        mask: The corrected gland, on the scan's grid.
        notes: Sentences on what was applied, and on what the files held that was not.
        reasons: Why the result needs a second look, if it does.
        counts: How many `slices`, `lines`, `points` and `ends` were applied.
    """

    mask: Volume
    notes: tuple[str, ...]
    reasons: tuple[Reason, ...]
    counts: dict[str, int]


def corrected(
    gland: Volume, files: Sequence[Structures], probability: Volume | None = None
) -> Correction:
    """Mend a gland by the redrawn slices, boundary points and ends in some files.

    Args:
        gland: The automatic or supplied mask, on the scan's grid.
        files: What each `--correct` holds. A later file overrules an earlier one.
        probability: What the automatic mask was cut from, if there is such a map.

    Raises:
        InputError: A file holds no edit of the gland, or its edits lie far from it.
    """
    edits: list[Edit] = []
    notes: list[str] = []
    reasons: list[Reason] = []
    for file in files:
        found, unused = edits_in(file, gland.grid)
        reasons += _check_distances(found, gland, file.source)
        edits += found
        if unused:
            listed = ", ".join(map(repr, unused))
            notes.append(f"Not used to correct the gland, from {file.source}: {listed}.")
    kept = standing(edits, gland.grid)
    if overruled := len(edits) - len(kept):
        notes.append(f"Later edits overruled {counted(overruled, 'earlier one')}.")
    mask = Corrector(gland, probability).apply(kept)
    if not mask.array.any():
        raise InputError("The corrections leave no gland. Check that apex and base aren't swapped.")
    reasons += _check_result(kept, gland, mask)
    names = {DrawnSlice: "slice", Stroke: "line", BoundaryPoint: "point", End: "end"}
    counts = Counter(names[type(each)] for each in kept)
    used = ", ".join(counted(counts[name], name) for name in names.values() if counts[name])
    notes.insert(0, f"Corrected by {used}: from {gland.volume_ml:.1f} to {mask.volume_ml:.1f} ml.")
    notes += _whole_gland_note(kept, mask)
    tally = {f"{name}s": counts[name] for name in names.values()}
    return Correction(mask, tuple(notes), tuple(reasons), tally)


def edits_in(file: Structures, grid: Grid) -> tuple[list[Edit], list[str]]:
    """The edits of the gland in one file, and the names of what else is drawn in it.

    Raises:
        InputError: It has none, or it is not plain which of its structures is the gland.
    """
    edits: list[Edit] = []
    ends: list[End] = []
    unused = []
    gland = _gland_in(file)
    if gland is not None:
        edits += _slices_of(gland, grid, file.source)
    for each in file:
        # A structure set's other points, such as an isocentre, are not on the boundary.
        ours = each.kind is anatomy.PROSTATE or (each.kind is None and gland is None)
        if each.is_solid and each is not gland and (gland is None or gland in file.members):
            unused.append(each.name)
        if each.lines and ours:
            edits += [Stroke(line) for line in each.lines]
        elif each.lines:
            unused.append(each.name)
        points = np.empty((0, 3)) if each.points is None else each.points
        if len(points) > MAX_POINTS:
            raise InputError(
                f"{file.source} has {len(points)} points, and --correct takes up to {MAX_POINTS}. "
                "Give a whole contour to --mask."
            )
        names = each.point_names or [each.name if len(points) == 1 else ""] * len(points)
        for point, name in zip(points, names, strict=True):
            if end := _END.fullmatch(name.strip()):
                ends.append(End("apex" if end[1].lower() == "apex" else "base", point))
            elif ours and anatomy.kind_of(name) in (None, anatomy.PROSTATE):
                edits.append(BoundaryPoint(point))
            else:
                unused.append(name if ours else each.name)
    if not edits and not ends:
        held = f" It has {', '.join(map(repr, dict.fromkeys(unused)))}." if unused else ""
        raise InputError(
            f"{file.source} has no slice, contour or point of the gland to correct it by.{held}"
        )
    _check_agreement(edits, ends, grid, file.source)
    return [*edits, *ends], list(dict.fromkeys(unused))


def refuse_few_slices(gland: Structure, source: str) -> None:
    """Refuse, as a whole gland, what is only a few redrawn slices of one.

    A gland that is outlined on every second or third slice is whole.

    Args:
        gland: The structure that was given to `--mask`, as it was read.
        source: What messages call its file.

    Raises:
        InputError: It is only a few slices. The message points to `--correct`.
    """
    if gland.mask is not None and gland.is_solid:
        drawn, grid = painted_slices(gland.mask), gland.mask.grid
        axis = drawn[0].axis
        if len(drawn) == grid.shape[axis] > 3:
            return
        heights = np.sort([each.index for each in drawn]) * grid.spacing[axis]
        thickness = float(grid.spacing[axis])
        width = float(np.delete(gland.mask.cropped().grid.extent_mm, axis).mean())
        crossing = any(each.axis != axis for each in drawn)
    elif gland.contours and (planes := gland.planes) is not None:
        heights, crossing = planes.heights, False
        thickness = min(gland.slab_mm or np.inf, np.diff(heights).min(initial=4.0))
        width = float(np.sort(np.ptp(planes.points, axis=0))[1:].mean())
    else:
        return
    count = len(heights)
    sparse = count * thickness < 0.5 * width
    apart = np.diff(heights).max(initial=0) > MAX_SKIPPED_MM
    flat = np.ptp(heights) + thickness < 0.35 * width
    if count <= 3 or crossing or (sparse and (apart or flat) and count <= 8):
        raise InputError(
            f"{source} has only {counted(count, 'slice')} drawn, which is not a whole gland. "
            "To mend the automatic contour by redrawn slices, give the file to --correct, not "
            "--mask."
        )


def _gland_in(file: Structures) -> Structure | None:
    if not file.solids:
        return None
    solids = Structures(tuple(file.solids), file.source, file.format, file.grid)
    try:
        gland = solids.choose()
    except InputError as error:
        raise InputError(
            f"{file.source} has several structures, and not one alone is plainly the gland: "
            f"{', '.join(map(repr, solids.names[:20]))}. Call the redrawn one Prostate, with "
            "--labels if it has only a number."
        ) from error
    return gland if gland.kind in (None, anatomy.PROSTATE) else None


def _slices_of(gland: Structure, grid: Grid, source: str) -> list[Edit]:
    if gland.mask is not None and gland.mask.grid.shares_voxels_with(grid):
        mask = gland.voxels(grid)
        if not mask.array.any() or gland.outside_ml(grid) > 0:
            raise InputError(f"{source} is painted outside the scan. Was it drawn on another?")
        return [*painted_slices(mask)]
    contours = list(gland.contours)
    if gland.mask is not None:
        for drawn in painted_slices(gland.mask):
            part, order = drawn.volume(gland.mask.grid), np.roll(range(3), -drawn.axis)
            array = part.array.transpose(order)
            turned = Grid(array.shape, part.grid.origin, part.grid.steps[:, order])
            contours += trace(Volume(array, turned))[0]
    if not contours:
        raise InputError(f"{source} is a whole surface, not a few slices. Give it to --mask.")
    # A sagittal outline may run past the end of the axial scan, but not for the most part.
    if any(grid.contains(each).mean() < 0.5 for each in contours):
        raise InputError(f"{source} has a contour outside the scan. Was it drawn on another?")
    return [*outlined_slices(contours, grid, gland.exclusive)]


def _check_agreement(edits: list[Edit], ends: list[End], grid: Grid, source: str) -> None:
    """Within one file no edit is later than another, so an end may overrule nothing."""
    try:
        kept = standing(edits, grid)
        agreed = len(standing([*kept, *ends], grid)) == len(kept) + len(ends)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    if not agreed:
        raise InputError(
            f"{source} contradicts itself: it names an end twice, has the apex above the base, or "
            "has a point or a slice beyond an end. Remove the one that is wrong."
        )


def _check_result(edits: Sequence[Edit], gland: Volume, mask: Volume) -> list[Reason]:
    texts = []
    if (parts := largest_part(mask.cropped().array)[1]) > 1:
        texts.append(f"The corrections leave the gland in {parts} parts. Look for stray paint.")
    boundary = _boundary(mask)
    in_voxels = mask.grid.directions / np.maximum(mask.grid.spacing, 1.0)
    missed = sum(
        1
        for each in edits
        if isinstance(each, BoundaryPoint)
        and np.linalg.norm((boundary - each.point) @ in_voxels, axis=1).min() > 1.5
    )
    if missed:
        texts.append(
            f"{counted(missed, 'point')} given to --correct {'is' if missed == 1 else 'are'} not "
            "on the new boundary, which cannot pass through them all. Remove those that are wrong."
        )
    # Someone who paints only what is to be added gives a slice that is mostly taken away.
    patches = [
        each
        for each in edits
        if isinstance(each, DrawnSlice)
        and (before := gland.array.take(each.index, each.axis)).sum()
        > 0.6 * np.moveaxis(gland.array, each.axis, 0).sum((1, 2)).max()
        and (each.region & before).sum() < 0.25 * before.sum()
    ]
    if patches or not 0.5 < mask.volume_ml / gland.volume_ml < 2:
        texts.append(
            "The corrections change the gland out of recognition. Check that each redrawn slice "
            "has the whole gland painted, and not just what was to be added or taken away."
        )
    return [Reason(text) for text in texts]


def _boundary(mask: Volume) -> Array:
    """(n, 3): the centres of a mask's outermost voxels."""
    part = mask.cropped(mask.grid.spacing)
    inner = part.array.copy()
    for axis in range(3):
        inner &= np.roll(part.array, 1, axis) & np.roll(part.array, -1, axis)
    return part.grid.to_points(np.argwhere(part.array & ~inner))


def _check_distances(edits: Sequence[Edit], gland: Volume, source: str) -> list[Reason]:
    boundary = _boundary(gland)
    furthest = 0.0
    for edit in edits:
        places = _places(edit, gland)
        nearest = min(np.linalg.norm(boundary - each, axis=1).min() for each in places)
        if isinstance(edit, BoundaryPoint) or not (gland.sample(places) > 0.5).any():
            furthest = max(furthest, float(nearest))
    if furthest > FURTHEST_MM:
        raise InputError(
            f"{source} has an edit {furthest:.0f} mm from the gland's contour, too far to mend it. "
            "Check that it was drawn on this scan, and that points are in LPS. If the contour is "
            "that far out, give a whole one to --mask."
        )
    text = f"An edit in {source} is {furthest:.0f} mm from the contour. Check the slices around it."
    return [Reason(text)] if furthest > DOUBTFUL_MM else []


def _places(edit: Edit, gland: Volume) -> Array:
    """A few patient points of an edit."""
    if isinstance(edit, DrawnSlice):
        drawn = edit.volume(gland.grid)
        points = drawn.grid.to_points(np.argwhere(drawn.array))
    else:
        points = np.reshape(edit.points if isinstance(edit, Stroke) else edit.point, (-1, 3))
    return points[:: 1 + len(points) // 20]


def _whole_gland_note(edits: Sequence[Edit], mask: Volume) -> list[str]:
    axis = mask.grid.axial_order()[0][0]
    drawn = [each.index for each in edits if isinstance(each, DrawnSlice) and each.axis == axis]
    used = int(np.moveaxis(mask.array, axis, 0).any((1, 2)).sum())
    if not drawn or np.ptp(drawn) >= len(drawn) or not 0.7 * used <= len(drawn) < used:
        return []
    return [
        f"The gland goes on for {counted(used - len(drawn), 'slice')} beyond those drawn. If they "
        "are the whole gland, give them to --mask instead."
    ]
