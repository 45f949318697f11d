"""One scan, from input to result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.geometry import Structure, Structures, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.geometry.structure import is_by_number
from glandfit.io.files import PathLike, is_path, is_same
from glandfit.io.read import read_scan, read_structures, read_together
from glandfit.measures.gland import check_psa, measure
from glandfit.measures.margins import Margin, parse_margins, targets_of
from glandfit.measures.zones import zones_within
from glandfit.parallel import beside
from glandfit.pipeline.inputs import added_structures, axial_scan, drawn_gland, listed
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.drawn import with_corrections, with_others, with_supplied
from glandfit.pipeline.segment.judgement import judge, judge_supplied
from glandfit.pipeline.segment.methods import check_scan, find_gland, find_zones
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.verdict import Verdict
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource, Scan
    from glandfit.io.label_names import Labels
    from glandfit.io.read import StructureSource
    from glandfit.medial import Fit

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
    us_step: float | None = None,
    us_axes: str | None = None,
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
        name: What the exports call the gland. The default is the model's name for it.
        us_step: With an ultrasound model, the stepper's spacing in millimetres, for DICOM that
            states none.
        us_axes: The patient's sides toward which that series' axes grow, such as `"LAI"`.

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
    if psa is not None and not models.is_prostate:
        raise InputError(f"A PSA density needs the prostate, not {models.structures[0]}.")
    if models.modality != "us" and (us_step is not None or us_axes is not None):
        raise InputError("--us-step and --us-axes are for a model that was trained on ultrasound.")
    groups = [listed(mask), listed(correct), listed(add)]
    sources = [each for group in groups for each in group]
    by_number = structure is not None and is_by_number(structure)
    files = read_together(sources, labels, chosen=0 if by_number else None)
    picked, drawn = None if series is None else str(series), next(iter(files), None)
    if models.modality == "mr":
        image = axial_scan(scan, picked, drawn)
    else:
        image = read_scan(scan, picked, any_series=True, drawn=drawn, step_mm=us_step, axes=us_axes)
    if mask is None:
        check_scan(image, models)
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
    inputs: dict[str, object] = {
        "scan": scan,
        "series": image.dicom and image.dicom.uid,
        "model": model,
    }
    inputs |= {"us_step": us_step, "us_axes": us_axes} if models.modality == "us" else {}
    for key, value in list(inputs.items()):
        inputs[key] = (
            Path(value).absolute() if key in ("scan", "model") and is_path(value) else value
        )
    result = Result("pass", (), (), image.notes, image, provenance, inputs=inputs)
    result = replace(result, name=name or models.structures[0], code=_code(models))
    probability, automatic = None, Verdict("pass")
    if supplied:
        again = [is_same(each, mask) for each in listed(add)]
        result, rest = with_supplied(result, supplied[0], structure, name, keep_rest=any(again))
        added = [rest if same else each for each, same in zip(added, again, strict=True)]
        added = [each for each in added if each.members]
    others, notes = added_structures(added, image, [result.name])
    if not supplied:
        result, probability, automatic = _with_found(result, models, chosen, judged=not corrections)
    if result.mask is None:
        return result
    if corrections:
        result = with_corrections(result, corrections, probability, automatic)
    result = replace(result, notes=(*result.notes, *notes))
    return _completed(
        with_others(result, others), models, psa, wanted, drawn=bool(supplied or corrections)
    )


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
        with_others(result.with_reasons(drawn.reasons), added), models, psa, wanted, drawn=True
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
) -> tuple[Result, Volume | None, Verdict]:
    """With the automatic gland; what it was cut from; and the verdict, which it has if `judged`."""
    scan = result.scan
    finding = beside(lambda: find_gland(scan.volume, models, method), lambda: _prepare(models))
    has_shape = judged and models.is_prostate and finding.mask is not None
    shape = finding.shape or (
        _shape_of(finding.mask, models) if has_shape and finding.mask else None
    )
    verdict = judge(scan.volume, finding, shape, scan.dicom)
    if finding.mask is None or verdict.level == "fail":
        return replace(result, verdict="fail", reasons=verdict.reasons), None, verdict
    result = replace(result, mask=finding.mask, others=finding.others)
    if not judged:
        return result, finding.probability, verdict
    dice, *limits = finding.expected_dice or (None,)
    result = replace(
        result.with_reasons(verdict.reasons, verdict.slices),
        medial=shape,
        zones=finding.zones,
        expected_dice=dice,
        expected_dice_range=(limits[0], limits[1]) if limits else None,
    )
    return result, finding.probability, verdict


def _completed(
    result: Result, models: Models, psa: float | None, margins: list[Margin], *, drawn: bool
) -> Result:
    """With its gland's surface, measures and targets, and a `drawn` one's zones and checks."""
    gland, scan = result.mask, result.scan.volume
    assert gland is not None
    if drawn:
        shape = _shape_of(gland, models) if models.is_prostate else None
        verdict = judge_supplied(scan, gland, shape, models.modality)
        result = replace(result.with_reasons(verdict.reasons, verdict.slices), medial=shape)
        if result.zones is None and result.code == anatomy.PROSTATE.code:
            result = replace(result, zones=find_zones(scan, gland, models))
    result.provenance["options"]["name"] = result.name
    targets = []
    if margins:
        first, *rest = result.structures
        targets = targets_of(margins, first, rest, scan.grid)
    surface = smooth_surface(gland)
    result = result.with_reasons([each.warning for each in targets if each.warning])
    return replace(
        result, surface=surface, measures=measure(gland, surface, psa=psa), targets=tuple(targets)
    )


def _prepare(models: Models) -> None:
    """Load what the later steps need. In a short process that takes as long as the search."""
    from glandfit.report.page import compile_templates

    for name in ("glandfit.pipeline.shape.files", "glandfit.report.segmentation", "filelock"):
        import_module(name)
    compile_templates("segmentation.html", "base.html", "parts.html", "viewer.html", "scene.html")
    if models.is_prostate:
        _ = models.shape.solid


def _shape_of(gland: Volume, models: Models) -> Fit:
    from glandfit import medial

    return medial.fit(gland, models.shape)


def _code(models: Models) -> anatomy.Code | None:
    kind = anatomy.kind_of(models.structures[0])
    return kind.code if kind else None
