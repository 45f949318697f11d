"""One scan, from input to result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit import anatomy, medial
from glandfit.errors import InputError
from glandfit.geometry import Structure, Structures, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.files import PathLike, is_path
from glandfit.io.read import read_structures, read_together
from glandfit.measures.gland import check_psa, measure
from glandfit.measures.margins import Margin, parse_margins, targets_of
from glandfit.measures.zones import zones_within
from glandfit.pipeline.inputs import added_structures, axial_scan, drawn_gland, listed
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.judgement import judge, judge_supplied
from glandfit.pipeline.segment.methods import find_gland, find_zones
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.verdict import Reason, Verdict
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource, Scan
    from glandfit.io.label_names import Labels
    from glandfit.io.read import StructureSource

NAME_LENGTH = 16
"""The longest structure name that every planning system takes."""


def segment(
    scan: ImageSource | Scan,
    *,
    method: str | None = None,
    model: PathLike | Models | None = None,
    series: str | int | None = None,
    mask: StructureSource | None = None,
    structure: str | int | None = None,
    labels: Labels | None = None,
    correct: StructureSource | Sequence[StructureSource] = (),
    add: StructureSource | Sequence[StructureSource] = (),
    psa: float | None = None,
    margins: Sequence[str | Margin] | str = (),
    name: str | None = None,
) -> Result:
    """Find the prostate and its zones in an axial T2 scan, and say how far to trust the result.

    Args:
        scan: A NIfTI, NRRD or MetaImage file, a DICOM series, study or zip, or a SimpleITK or
            nibabel image.
        method: `"best"`, `"aam"` or `"medial"`. By default, the best that the model allows.
        model: A file made by `train`, in place of the shipped models.
        series: The number, UID or description of the DICOM series to use.
        mask: A whole contour that a person has drawn, taken in place of a search.
        structure: The gland's name or number in `mask`, or several with commas for their union.
        labels: Names for the labels of a label map in `mask`, `add` or `correct`: `"1=PZ,2=TZ"`.
        correct: A few redrawn slices or boundary points, by which to mend the contour.
        add: Structures of your own, such as lesions, to put beside the gland in every output.
        psa: In ng/ml, for the PSA densities.
        margins: Target volumes to add, in millimetres, such as `"PTV=3,posterior=0"` or
            `"Boost=5,of=Lesion,avoid=Urethra+Rectum"`.
        name: What the exports call the gland. The default is `Prostate`.

    Returns:
        The result. If no credible gland is found, its verdict is `"fail"` and it has no mask.

    Raises:
        InputError: An input is refused. The message says why.

    Example:
        >>> result = glandfit.segment("study/", add="lesion.nii.gz", margins="Boost=3,of=lesion")
        >>> result.structures.names
        ['Prostate', 'Peripheral zone', 'Transition zone', 'lesion', 'Boost']
    """
    wanted = check_options(psa=psa, margins=margins, name=name)
    if structure is not None and mask is None:
        raise InputError("--structure picks from a --mask. To name the result, use --name.")
    models = load_models(model)
    chosen = models.method(method)
    groups = [listed(mask), listed(correct), listed(add)]
    sources = [each for group in groups for each in group]
    files = read_together(sources, labels)
    image = axial_scan(scan, None if series is None else str(series), next(iter(files), None))
    models.check_scan(image)
    grid = image.volume.grid
    # Only the scan tells how far apart the frames of a sparse SEG lie.
    files = [
        read_structures(source, like=grid) if each.format == "seg" else each
        for source, each in zip(sources, files, strict=True)
    ]
    supplied, corrections, added = ([files.pop(0) for _ in group] for group in groups)

    provenance = {
        "version": __version__,
        "method": "supplied" if supplied else chosen,
        "model_sha256": models.checksums(None if supplied else chosen),
        "options": {"psa": psa, "margins": {each.name: each.sizes_mm for each in wanted}},
    }
    inputs = {"scan": scan, "series": image.dicom and image.dicom.uid, "model": model}
    inputs |= {
        key: Path(inputs[key]).absolute() for key in ("scan", "model") if is_path(inputs[key])
    }  # type: ignore[arg-type]
    result = Result("pass", (), (), image.notes, image, provenance, inputs=inputs)
    result = replace(result, name=name or models.structures[0])
    probability = None
    if supplied:
        result, added = _with_supplied(result, supplied[0], structure, added, name)
    others, notes = added_structures(added, image, [result.name])
    if not supplied:
        result, probability = _with_found(result, models, chosen, judged=not corrections)
    if result.mask is None:
        return result
    if corrections:
        result = _with_corrections(result, corrections, probability)
    result = replace(result, notes=(*result.notes, *notes))
    return _completed(_with_others(result, others), models, psa, wanted)


def edited(
    scan: Scan,
    gland: Volume,
    others: Sequence[Structure] = (),
    *,
    zones: Volume | None = None,
    psa: float | None = None,
    margins: Sequence[str | Margin] = (),
    name: str = "Prostate",
    earlier: Mapping[str, Any] | None = None,
    model: PathLike | Models | None = None,
) -> Result:
    """The result for a gland that a person has seen and edited, with its voxels kept as they are.

    Args:
        scan: What it was drawn on.
        gland: Its mask.
        others: The other structures, but for the zones and the margins' targets.
        zones: Those of the gland before it was edited, to be fitted to it. The default is new ones.
        psa, margins, name, model: As for `segment`.
        earlier: The content of the `result.json` from before, whose provenance is kept.
    """
    wanted, models = check_options(psa=psa, margins=margins, name=name), load_models(model)
    provenance = {"method": "supplied", "model_sha256": models.checksums(None)}
    provenance |= (earlier or {}).get("provenance", {}) | {"version": __version__}
    provenance["options"] = {"psa": psa, "margins": {each.name: each.sizes_mm for each in wanted}}
    drawn = drawn_gland(read_structures(gland), grid=scan.volume.grid, clean=False)
    files = [Structures(tuple(others))] * any(not each.is_empty for each in others)
    added, notes = added_structures(files, scan, [name])
    result = Result("pass", (), (), (*scan.notes, *notes), scan, provenance, name, drawn.mask)
    result = replace(
        result, origin="semiautomatic", zones=zones and zones_within(drawn.mask, zones)
    )
    return _completed(
        _with_others(_with_reasons(result, drawn.reasons), added), models, psa, wanted
    )


def check_options(
    *, psa: float | None, margins: Sequence[str | Margin] | str, name: str | None
) -> list[Margin]:
    """Refuse a bad option before any scan is read, and return the margins."""
    check_psa(psa)
    name = anatomy.PROSTATE.name if name is None else name
    if not 0 < len(name.strip()) <= NAME_LENGTH or not name.isprintable() or "\\" in name:
        raise InputError(
            f"{name!r} cannot name a structure. Use 1 to {NAME_LENGTH} characters and no backslash."
        )
    return parse_margins(listed(margins), gland_name=name)


def _with_found(
    result: Result, models: Models, method: Any, *, judged: bool
) -> tuple[Result, Volume | None]:
    """With the automatic gland, and what it was cut from. One to be corrected is `judged` later."""
    scan = result.scan
    finding = find_gland(scan.volume, models, method)
    shape = (
        None if finding.mask is None else finding.shape or medial.fit(finding.mask, models.shape)
    )
    verdict = judge(scan.volume, finding, shape, scan.dicom)
    if finding.mask is None or verdict.level == "fail":
        return replace(result, verdict="fail", reasons=verdict.reasons), None
    result = replace(result, mask=finding.mask, others=finding.others, code=_code(models))
    if not judged:
        return result, finding.probability
    dice, *limits = finding.expected_dice or (None,)
    return replace(
        _with_reasons(result, verdict.reasons, verdict.slices),
        medial=shape,
        zones=finding.zones,
        expected_dice=dice,
        expected_dice_range=(limits[0], limits[1]) if limits else None,
    ), finding.probability


def _with_supplied(
    result: Result,
    found: Structures,
    structure: str | int | None,
    added: list[Structures],
    name: str | None,
) -> tuple[Result, list[Structures]]:
    """With a person's gland and any zones that it is made of, and `added` without those."""
    from glandfit.pipeline.segment.correction import refuse_few_slices

    scan, chosen = result.scan, found.choose(structure)
    refuse_few_slices(chosen, found.source)
    drawn = drawn_gland(found, structure, scan.volume.grid, scan.frame_of_reference)
    parts = found.select(structure) if structure is not None else [chosen]
    if structure is None and chosen not in found.members:
        parts = found.of_kind(*anatomy.ZONES, anatomy.STROMA)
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
    if rest and all(each.source != found.source for each in added):
        names = ", ".join(each.name for each in rest)
        notes.append(f"Left out {names}. To keep them, give the mask's file to --add as well.")
    kept = replace(found, members=tuple(rest), notes=())
    added = [
        kept if each.source == found.source and each.names == found.names else each
        for each in added
    ]
    result = replace(result, mask=drawn.mask, notes=tuple(notes), origin="manual")
    if drawn.is_other:
        result = replace(
            result, name=name or chosen.name, code=chosen.renamed(name or chosen.name).codes[1]
        )
    elif len(parts) > 1:
        result = replace(result, zones=_drawn_zones(drawn.mask, parts), zones_origin="manual")
    return _with_reasons(result, drawn.reasons), [each for each in added if each.members]


def _with_corrections(
    result: Result, files: list[Structures], probability: Volume | None
) -> Result:
    from glandfit.io.placing import check_frame
    from glandfit.pipeline.segment.correction import corrected

    assert result.mask is not None
    for found in files:
        check_frame(found, result.scan.frame_of_reference)
    mended = corrected(result.mask, files, probability)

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
    return _with_reasons(
        result, [replace(each, text=pathless(each.text)) for each in mended.reasons]
    )


def _with_others(result: Result, added: Sequence[Structure]) -> Result:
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
    for kind, labels in zip(anatomy.ZONES, ((1, 2), (2, 1)), strict=True):
        if drawn := [each for each in structures if each.kind is kind and each.is_solid]:
            inside = np.any([each.voxels(gland.grid).array for each in drawn], 0)
            return gland.with_array(np.where(inside, *np.array(labels, np.uint8)) * gland.array)
    return None


def _completed(result: Result, models: Models, psa: float | None, margins: list[Margin]) -> Result:
    """With the surface, measures, zones and targets of its gland, and the checks on them."""
    gland, scan = result.mask, result.scan.volume
    assert gland is not None
    if result.medial is None:
        shape = medial.fit(gland, models.shape)
        verdict = judge_supplied(scan, gland, shape)
        result = replace(_with_reasons(result, verdict.reasons, verdict.slices), medial=shape)
        if result.zones is None and result.code == anatomy.PROSTATE.code:
            result = replace(result, zones=find_zones(scan, gland, models))
    result.provenance["options"]["name"] = result.name
    targets = []
    if margins:
        first, *rest = result.structures
        targets = targets_of(margins, first, rest, scan.grid)
    surface = smooth_surface(gland)
    result = _with_reasons(result, [each.warning for each in targets if each.warning])
    return replace(
        result, surface=surface, measures=measure(gland, surface, psa=psa), targets=tuple(targets)
    )


def _with_reasons(
    result: Result, reasons: Sequence[Reason | str], slices: Sequence[int] = ()
) -> Result:
    verdict = Verdict.of([*result.reasons, *reasons], [*result.slices_to_check, *slices])
    return replace(
        result, verdict=verdict.level, reasons=verdict.reasons, slices_to_check=verdict.slices
    )


def _code(models: Models) -> anatomy.Code | None:
    kind = anatomy.kind_of(models.structures[0])
    return kind and kind.code
