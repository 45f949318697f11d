"""What a person drew, taken into a result: a whole gland, corrections, and other structures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glandfit import anatomy
from glandfit.geometry import Structure, Structures, Volume
from glandfit.io.placing import check_frame
from glandfit.measures.zones import PERIPHERAL, zones_within
from glandfit.pipeline.inputs import drawn_gland
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.verdict import Verdict


def with_supplied(
    result: Result,
    found: Structures,
    structure: str | int | None,
    name: str | None,
    *,
    keep_rest: bool,
) -> tuple[Result, Structures]:
    """With a person's gland and any zones that it is made of, and the rest of its file."""
    from glandfit.pipeline.segment.correction import refuse_few_slices

    scan, chosen = result.scan, found.choose(structure)
    refuse_few_slices(chosen, found.source)
    drawn = drawn_gland(found, structure, scan.volume.grid, scan.frame_of_reference)
    parts = found.select(structure) if structure is not None else [chosen]
    if structure is None and chosen not in found.members:
        parts = found.of_kind(*anatomy.GLAND_PARTS)
    # The zones that glandfit made belong to the gland as it was before it was edited.
    rest = [
        each
        for each in found
        if not (
            each in parts
            or each.is_empty
            or (each.kind in anatomy.ZONES and each.origin == "automatic")
        )
    ]
    notes = [*result.notes, *drawn.notes]
    if len(parts) > 1:
        notes.append(f"The gland is {', '.join(each.name for each in parts)} together.")
    if rest and not keep_rest:
        names = ", ".join(each.name for each in rest)
        notes.append(f"Left out {names}. To keep them, give the mask's file to --add as well.")
    result = replace(result, mask=drawn.mask, notes=tuple(notes), origin="manual")
    if drawn.is_other:
        result = replace(
            result, name=name or chosen.name, code=chosen.renamed(name or chosen.name).codes[1]
        )
    elif len(parts) > 1:
        result = replace(result, zones=_drawn_zones(drawn.mask, parts), zones_origin="manual")
    return result.with_reasons(drawn.reasons), replace(found, members=tuple(rest), notes=())


def with_corrections(
    result: Result, files: list[Structures], probability: Volume | None, automatic: Verdict
) -> Result:
    """With its gland mended by the redrawn slices and points in these files.

    The slices that the `automatic` verdict listed stay listed unless the corrections change them.
    """
    from glandfit.pipeline.segment.correction import corrected

    assert result.mask is not None
    for found in files:
        check_frame(found, result.scan.frame_of_reference)
    mended = corrected(result.mask, files, probability)

    changed = mended.mask.with_array(mended.mask.array != result.mask.array).axial().array
    left = [index for index in automatic.slices if not changed[index].any()]
    text = "The automatic contour needed review, and the slices listed are not corrected."
    is_open = automatic.level == "review" and (left or not changed.any())
    result = result.with_reasons([f"{text} Check them."] * bool(is_open), left)

    def pathless(text: str) -> str:
        for found in files:
            text = text.replace(found.source, "the corrections")
        return text

    notes = (*result.notes, *(note for each in files for note in each.notes), *mended.notes)
    result = replace(
        result,
        mask=mended.mask,
        zones=result.zones and zones_within(mended.mask, result.zones),
        origin="semiautomatic",
        notes=tuple(map(pathless, notes)),
        provenance=result.provenance | {"corrections": mended.counts},
    )
    return result.with_reasons([replace(each, text=pathless(each.text)) for each in mended.reasons])


def with_others(result: Result, added: Sequence[Structure]) -> Result:
    """With the user's structures, which take the place of the model's of the same kind or name."""
    assert result.mask is not None
    kinds, names = {each.kind for each in added} - {None}, {each.name.casefold() for each in added}
    gone = [each for each in result.others if each.kind in kinds or each.name.casefold() in names]
    notes = [f"Your {each.name} takes the place of the model's." for each in gone]
    others = [each for each in result.others if each not in gone]
    if zones := _drawn_zones(result.mask, added):
        notes.append("The zones follow the one that you added.")
        result = replace(result, zones=zones, zones_origin="manual")
    return replace(result, others=(*others, *added), notes=(*result.notes, *notes))


def _drawn_zones(gland: Volume, structures: Sequence[Structure]) -> Volume | None:
    """The zones, if a person has drawn either of them. The rest of the gland is the other."""
    parts = [each for each in structures if each.kind in anatomy.GLAND_PARTS and each.is_solid]
    if {each.kind for each in parts} >= set(anatomy.ZONES):
        # What neither holds, such as a lesion that was painted over them, joins the nearer.
        labels = np.zeros(gland.grid.shape, np.uint8)
        for each in sorted(parts, key=lambda each: each.kind is anatomy.PERIPHERAL_ZONE):
            labels[each.voxels(gland.grid).array] = 2 - (each.kind is anatomy.PERIPHERAL_ZONE)
        return zones_within(gland, gland.with_array(labels))
    for label, kind in enumerate(anatomy.ZONES, PERIPHERAL):
        if drawn := [each for each in structures if each.kind is kind and each.is_solid]:
            inside = np.any([each.voxels(gland.grid).array for each in drawn], 0)
            return gland.with_array(
                np.where(inside, np.uint8(label), np.uint8(3 - label)) * gland.array
            )
    return None
