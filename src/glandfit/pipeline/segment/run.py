"""One scan, from input to result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from glandfit import medial
from glandfit.errors import InputError
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.files import PathLike
from glandfit.measures.gland import check_psa, measure
from glandfit.measures.margins import Margin, expanded, parse_margins
from glandfit.pipeline.inputs import axial_scan, mask_of
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.judgement import judge, judge_supplied
from glandfit.pipeline.segment.methods import find_gland
from glandfit.pipeline.segment.result import Result
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource, Scan
    from glandfit.io.masks import MaskSource

NAME_LENGTH = 16
"""The longest structure name that every planning system takes."""


def segment(
    scan: ImageSource | Scan,
    *,
    method: str | None = None,
    model: PathLike | Models | None = None,
    series: str | int | None = None,
    mask: MaskSource | None = None,
    structure: str | None = None,
    psa: float | None = None,
    margins: Sequence[str | Margin] | str = (),
    name: str = "Prostate",
) -> Result:
    """Find the prostate in an axial T2 scan, and say how far to trust the result.

    Args:
        scan: A NIfTI, NRRD or MetaImage file, a DICOM series, study or zip, or a SimpleITK or
            nibabel image.
        method: `"best"` or `"aam"`. By default, the best that the model allows.
        model: A file made by `train`, in place of the shipped models.
        series: The number, UID or description of the DICOM series to use.
        mask: A contour that a person has drawn or corrected, taken in place of a search.
        structure: The gland's name or label, if `mask` holds several structures.
        psa: In ng/ml, for the PSA density.
        margins: Target volumes to add, such as `"PTV=3,posterior=0"`.
        name: What the exports call the gland.

    Returns:
        The result. If no credible gland is found, its verdict is `"fail"` and it has no mask.

    Raises:
        InputError: An input is refused. The message says why.
    """
    wanted = check_options(psa=psa, margins=margins, name=name)
    if structure is not None and mask is None:
        raise InputError("--structure picks from a --mask. To name the result, use --name.")
    models = load_models(model)
    chosen = models.method(method)
    image = axial_scan(scan, None if series is None else str(series), mask)
    notes = list(image.notes)

    if mask is None:
        finding = find_gland(image.volume, models, chosen)
        gland = finding.mask
        shape = None if gland is None else medial.fit(gland, models.shape)
        verdict = judge(image.volume, finding, shape, image.dicom)
    else:
        gland, cleaning = mask_of(image, mask, structure)
        notes += cleaning
        shape = medial.fit(gland, models.shape)
        verdict = judge_supplied(image.volume, gland, shape)

    provenance = {
        "version": __version__,
        "method": chosen if mask is None else "supplied",
        "model_sha256": models.checksums(chosen if mask is None else None),
        "options": {
            "psa": psa,
            "margins": {each.name: each.sizes_mm for each in wanted},
            "name": name,
        },
    }
    result = Result(
        verdict.level, verdict.reasons, verdict.slices, tuple(notes), image, provenance, name
    )
    if gland is None or verdict.level == "fail":
        return result
    surface = smooth_surface(gland)
    targets = tuple(expanded(gland, margin) for margin in wanted)
    return replace(
        result,
        notes=(*notes, *(target.warning for target in targets if target.warning)),
        mask=gland,
        surface=surface,
        measures=measure(gland, surface, psa=psa),
        medial=shape,
        targets=targets,
    )


def check_options(
    *, psa: float | None, margins: Sequence[str | Margin] | str, name: str
) -> list[Margin]:
    """Refuse a bad option before any scan is read, and return the margins."""
    check_psa(psa)
    if not 0 < len(name.strip()) <= NAME_LENGTH or not name.isprintable() or "\\" in name:
        raise InputError(
            f"{name!r} cannot name a structure. Use 1 to {NAME_LENGTH} characters and no backslash."
        )
    return parse_margins([margins] if isinstance(margins, str) else margins, gland_name=name)
