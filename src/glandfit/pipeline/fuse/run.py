"""`fuse`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from glandfit.errors import InputError
from glandfit.fusion import register
from glandfit.fusion.template import Template
from glandfit.geometry.grid import PATIENT_AXES
from glandfit.pipeline.fuse import checks
from glandfit.pipeline.fuse.landmarks import read_landmarks
from glandfit.pipeline.fuse.result import Fusion, Pair
from glandfit.pipeline.fuse.sides import Side, read_side, segmented, side_of_result

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource, Scan
    from glandfit.pipeline.fuse.landmarks import PairSource
    from glandfit.pipeline.fuse.sides import GlandSource
    from glandfit.pipeline.segment.result import Result


def fuse(
    mr: GlandSource | Scan | Result,
    us: GlandSource,
    *,
    carry: Sequence[GlandSource] = (),
    carry_back: Sequence[GlandSource] = (),
    landmarks: PairSource | None = None,
    check: PairSource | None = None,
    rigid: bool = False,
    us_image: ImageSource | None = None,
    mr_image: ImageSource | None = None,
    mr_structure: str | None = None,
    us_structure: str | None = None,
    series: str | int | None = None,
    template_origin: Sequence[float] | str | None = None,
) -> Fusion:
    """Register the MR gland to the ultrasound gland.

    Args:
        mr: A scan, which is segmented; the result of `segment`; or a mask, mesh, RTSTRUCT or SEG.
        us: A mask, mesh, RTSTRUCT or SEG; or points on the boundary, such as two outlines.
        carry: Files or objects to move to the other side, as by `Fusion.carry`.
        carry_back: The same, for those known to be in the ultrasound's frame.
        landmarks: Points on MR and the same points on ultrasound, which constrain the fit.
        check: Another such pair, which takes no part in the fit and measures its error.
        rigid: Whether to turn and shift only.
        us_image: The image that `us` was drawn on. Carried masks land on its grid, and if it is
            DICOM also in an RTSTRUCT that refers to it.
        mr_image: The same for an `mr` that is no scan.
        mr_structure: The gland's name or label, if `mr` holds several structures.
        us_structure: The same for `us`.
        series: The number, UID or description of the DICOM series of `mr` to segment.
        template_origin: Hole A1 of the needle template, in the ultrasound's LPS millimetres.

    Returns:
        The fusion. If the scan shows no credible gland, its verdict is `"fail"`.

    Raises:
        InputError: An input is refused. The message says why.
    """
    on_us = read_side("ultrasound", us, us_structure, us_image)
    template = None if template_origin is None else _template(template_origin, on_us)
    if result := segmented(mr, series, mr_structure):
        if result.mask is None:
            return Fusion(result)
        on_mr = side_of_result(result)
    else:
        on_mr = read_side("MR", mr, mr_structure, mr_image)

    checks.check_sizes(on_mr, on_us)
    fitted, checked = (read_landmarks(each, on_mr, on_us) for each in (landmarks, check))
    registration = register(on_mr.boundary, on_us.boundary, fitted.points, rigid=rigid)
    checks.check_match(on_mr, on_us, registration)
    fusion = Fusion(Pair(on_mr, on_us, registration, fitted, checked, template))
    for sources, back in ((carry, False), (carry_back, True)):
        for source in sources if isinstance(sources, list | tuple) else [sources]:
            fusion.carry(source, back=back)
    return fusion


def _template(origin: Sequence[float] | str, us: Side) -> Template:
    try:
        point = np.asarray(origin.split(",") if isinstance(origin, str) else origin, float)
    except ValueError:
        point = np.empty(0)
    if point.shape != (3,) or not np.abs(point - us.boundary.middle).max() < 300:
        raise InputError(
            f"The template's origin {origin} is not a point near the ultrasound gland. "
            "Give x, y and z of hole A1, in the ultrasound's LPS millimetres."
        )
    grid = us.grid or getattr(us.gland, "grid", None)
    return Template(point, grid.axial().directions if grid else PATIENT_AXES)
