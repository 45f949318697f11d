"""The files of a fusion."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit.fusion.agreement import dice, largest_gap
from glandfit.fusion.resampling import turned, turned_volume
from glandfit.fusion.warp import Spline, Warp
from glandfit.geometry import Array, Structure, Volume
from glandfit.io.files import file_names
from glandfit.io.images import Scan, encode_image
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json
from glandfit.io.points import encode_points
from glandfit.io.tables import encode_table
from glandfit.io.transforms import encode_transform
from glandfit.io.write import encode_structures
from glandfit.pipeline.fuse import checks
from glandfit.pipeline.fuse.guides import Landmarks
from glandfit.pipeline.fuse.transfer import encode_dicom, holding
from glandfit.pipeline.segment.result import case_name
from glandfit.version import __version__

if TYPE_CHECKING:
    from glandfit.pipeline.fuse.result import Fusion, Pair

EDITED = "edited"
"""The folder in a result that holds what a person placed by eye."""
FORMAT_VERSION = 1
NOT_MEASURED = "not measured"


def summary(fusion: Fusion) -> dict[str, Any]:
    """The content of `result.json`."""
    head = {
        "format_version": FORMAT_VERSION,
        "verdict": fusion.verdict,
        "reasons": list(fusion.reasons),
        "notes": list(fusion.notes),
    }
    if failure := fusion.setup.failure:
        return head | {"volume_ml": None, "provenance": failure.provenance}
    pair, mr, template = fusion.pair, fusion.setup.mr, fusion.template
    registration, errors, us = pair.registration, fusion.target_errors_mm, pair.us
    found = registration.match
    gap, place = largest_gap(fusion.surface.vertices @ us.axes.T, us.boundary, found.cut_off)
    return head | {
        "edited": pair.edited,
        "volume_ml": _rounded(fusion.surface.volume_ml),
        "mr_volume_ml": _rounded(mr.volume_ml),
        "us_volume_ml": _rounded(us.volume_ml),
        "target_error_mm": NOT_MEASURED if errors is None else _rounded(errors.mean()),
        "error95_mm": _rounded(fusion.error95_mm(mr.boundary.middle)[0], 1),
        "check_landmarks": _listed(pair, pair.held_out, "error_mm"),
        "fitted_landmarks": _listed(pair, pair.fitted, "residual_mm"),
        "us_axes": {key: getattr(pair.axes, key) for key in ("code", "taken_from", "left_right")},
        "rotation_degrees": checks.turn_degrees(registration).round(1).tolist(),
        "jacobian_min": _rounded(registration.jacobians.min()),
        "jacobian_max": _rounded(registration.jacobians.max()),
        "round_trip_mm": round(registration.round_trip_mm, 3),
        "contour_misfit_mm": _rounded(found.misfit_mm),
        "gland_dice": _rounded(dice(fusion.surface, us.gland), 3) if us.volume_ml else None,  # type: ignore[arg-type]
        "largest_gap_mm": _rounded(gap, 1),
        "largest_gap_at": (place @ us.axes).round(1).tolist(),
        "cut_off_mm": {side: _rounded(gap) for side, gap in found.cut_off.items()},
        "transforms": {
            "mr_to_us.tfm": "Takes MR points to ultrasound points.",
            "us_to_mr.tfm": "Takes ultrasound points to MR points.",
        },
        "carried": [{"files": list(each.files), "to": each.to} for each in fusion.carried],
        "targets": fusion.targets,
        "margins": [each.to_json() for each in fusion.margins],
        "needles": fusion.needles,
        "provenance": {
            "version": __version__,
            "segmentation": mr.provenance,
            "us_segmentation": us.provenance,
            "options": {
                "rigid": registration.spline is None,
                "template_origin": template and template.origin.tolist(),
                "template": template and template.to_json(),
            },
        },
    }


def files(fusion: Fusion) -> dict[str, bytes]:
    """Every output of a fusion that did not fail, by name."""
    pair, content = fusion.pair, summary(fusion)
    made = {
        "result.json": encode_json(content),
        "report.html": _report(fusion, content).encode(),
        "mr_to_us.tfm": encode_warp(fusion.to_us),
        "us_to_mr.tfm": encode_warp(fusion.to_mr),
        "gland.nii.gz": encode_image(fusion.mask),
        "gland.stl": encode_surface(fusion.surface),
    }
    made |= {
        f"{key}.csv": encode_table(content[key]) for key in ("targets", "needles") if content[key]
    }
    if pair.us.volume_ml is None or pair.us.provenance or pair.edited:
        made["us_gland.nii.gz"] = encode_image(fusion.us_gland.voxels(pair.forth.grid))
    for each in fusion.carried:
        made |= {f"carried/{name}": data for name, data in each.files.items()}
    margins = [each.structure for each in fusion.margins]
    for target, stem in zip(margins, file_names(each.name for each in margins), strict=True):
        grid = holding(pair.forth.grid, [target])
        made[f"targets/{stem}.nii.gz"] = encode_structures([target], ".nii.gz", grid, stem=stem)
    return made | _dicom(fusion, margins) | (_edits(pair) if pair.edited else {})


def encode_warp(warp: Warp) -> bytes:
    """As a `.tfm` file."""
    return encode_transform(
        [(s.knots, s.coefficients) if isinstance(s, Spline) else s for s in warp.steps]
    )


def _dicom(fusion: Fusion, margins: list[Structure]) -> dict[str, bytes]:
    """The structure set; and a series for it to refer to, if the ultrasound is not DICOM."""
    route, us = fusion.pair.forth, fusion.pair.us
    structures = [each for file in fusion.on_us for each in file.contoured if not each.is_empty]
    structures += margins
    if not (us.dicom or us.scan or (us.grid and structures)):
        return {}
    structures.append(Structure("MR gland", surface=fusion.surface))
    if us.volume_ml is None or us.provenance:
        structures.append(replace(fusion.us_gland, name="Ultrasound gland"))
    if us.dicom:
        return {"rtstruct.dcm": encode_dicom(route, structures, fusion.reasons)}
    from glandfit.io.dicom.image_export import encode_series

    # DICOM is in patient axes by definition, and its slices must hold every structure.
    solids = [e.with_mask(e.box(route.reach)) if e.surface else e for e in structures]
    grid = holding(route.grid, [each for each in solids if each.is_solid])
    picture = (
        us.scan.volume.resampled(grid, nearest=True) if us.scan else fusion.us_gland.voxels(grid)
    )
    images, series = encode_series(turned_volume(picture, us.axes), patient=fusion.setup.mr.header)
    upright = replace(route, end=replace(us, scan=Scan(series.volume, dicom=series)))
    made = {f"ultrasound/{name}": data for name, data in images.items()}
    structures = [turned(each, us.axes) for each in solids]
    return made | {"rtstruct.dcm": encode_dicom(upright, structures, fusion.reasons)}


def _edits(pair: Pair) -> dict[str, bytes]:
    """What `load_fusion` needs besides the inputs."""
    gland, made = pair.us.gland, {}
    if isinstance(gland, Volume):
        made["gland.nii.gz"] = encode_image(gland)
    elif gland is not None:
        made["boundary.csv"] = encode_points(gland, [""] * len(gland), ".csv")
    if pair.fitted.names:
        for side, points in zip(("mr", "us"), pair.fitted.points, strict=True):
            made[f"landmarks-{side}.csv"] = encode_points(points, pair.fitted.names, ".csv")
    return {f"{EDITED}/{name}": data for name, data in made.items()}


def _report(fusion: Fusion, content: dict[str, Any]) -> str:
    from glandfit.report.fusion import Shown, fusion_report

    pair, mr, us, patients = fusion.pair, fusion.setup.mr, fusion.pair.us, {}
    if mr.dicom or us.dicom:
        from glandfit.pipeline.fuse import identity

        patients = identity.subject(mr.header, us.header)
    images = (each.volume for each in fusion.on_us if not each.original.structures.members)
    structures, owners = list(fusion.structures), list[int]()
    start, template = 0, fusion.template
    for file in fusion.on_us:
        owners += [start + part.structure for part in file.original.parts]
        start += len(file.structures)

    def pairs(landmarks: Landmarks) -> Array:
        return np.stack([fusion.to_us(landmarks.points[0]), landmarks.points[1]], 1)

    shown = Shown(
        axes=us.axes,
        moved=fusion.surface,
        drawn=us.boundary.surface or us.boundary.points,
        structures=structures,
        owners=owners,
        checked=pairs(pair.held_out),
        fitted=pairs(pair.fitted),
        template=(template.holes, template.directions[:, 0]) if template else None,
        image=us.scan.volume if us.scan else next(images, None),
        image_is_mr=us.scan is None,
    )
    first, second, image = (
        case_name(fusion.setup.options.get(k)) for k in ("mr", "us", "us_image")
    )
    case = " on ".join(filter(None, (first, second or image)))
    return fusion_report(content, shown, patients, case)


def _listed(pair: Pair, landmarks: Landmarks, key: str) -> list[dict[str, Any]]:
    radii = pair.registration.error95_mm(landmarks.points[0])
    rows = zip(landmarks.names, pair.errors_mm(landmarks), radii, strict=True)
    return [{"name": n, key: _rounded(error), "error95_mm": _rounded(r, 1)} for n, error, r in rows]


def _rounded(value: float | None, digits: int = 2) -> float | None:
    return None if value is None else round(float(value), digits)
