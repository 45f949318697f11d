"""Reading any vendor's RTSTRUCT as structures."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from glandfit.errors import InputError
from glandfit.geometry import Array, Structure, Structures
from glandfit.geometry.structure import origin_of
from glandfit.io.dicom.concepts import code_in, full_name, is_ours
from glandfit.io.dicom.datasets import cut_short, first_item, items, number, numbers, text
from glandfit.io.limits import MAX_STRUCTURES

CONTOUR_DATA = 0x30060050
SLAB = "Each plane stands for "
"""How glandfit tells a structure that is absent from some slices from one with skipped slices."""
MAX_COORDINATE_MM = 10_000
MAX_PLANES = 2000
_STANDARD_TYPES = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR", "CLOSED_PLANAR", "CLOSEDPLANAR_XOR")


def structures_of_rtstruct(dataset: Dataset, source: str) -> Structures:
    """Every ROI, drawn or not, with its contours, open lines and points."""
    if "ROIContourSequence" not in dataset:
        raise cut_short(source)
    rois: dict[float | None, Dataset] = {}
    for roi in items(dataset, "StructureSetROISequence"):
        if (key := number(roi, "ROINumber")) in rois:
            raise InputError(
                f"{source} gives {text(rois[key], 'ROIName')!r} and {text(roi, 'ROIName')!r} the "
                "same ROI number, so there is no telling which contours are whose. Export it "
                "again with a different number for each."
            )
        rois[key] = roi
    drawn: dict[float | None, list[Dataset]] = defaultdict(list)
    for each in items(dataset, "ROIContourSequence"):
        drawn[number(each, "ReferencedROINumber")].append(each)
    observed = {
        number(each, "ReferencedROINumber"): each
        for each in items(dataset, "RTROIObservationsSequence")
    }
    keys = list(dict.fromkeys([*rois, *drawn]))
    if len(keys) > MAX_STRUCTURES:
        raise InputError(f"{source} has over {MAX_STRUCTURES:,} structures. Export fewer.")

    referred = first_item(dataset, "ReferencedFrameOfReferenceSequence")
    frame = text(referred, "FrameOfReferenceUID") or text(dataset, "FrameOfReferenceUID")
    members, notes = [], []
    for key in keys:
        roi, observation = rois.get(key, Dataset()), observed.get(key, Dataset())
        name = full_name(dataset, roi, "ROIName", "ROIDescription")
        slab = re.fullmatch(SLAB + r"(\d+\.?\d*) mm", text(roi, "ROIGenerationDescription"))
        structure = Structure(
            name or f"ROI {text(roi, 'ROINumber') or f'{key or 0:g}'}",
            named=bool(name),
            number=None if key is None else int(key),
            code=code_in(observation, "RTROIIdentificationCodeSequence"),
            category=code_in(observation, "SegmentedPropertyCategoryCodeSequence"),
            role=text(observation, "RTROIInterpretedType"),
            slab_mm=float(slab[1]) if slab and is_ours(dataset) else None,
            origin=origin_of(text(roi, "ROIGenerationAlgorithm").lower()),
            frame_of_reference=text(roi, "ReferencedFrameOfReferenceUID") or frame,
        )
        structure, said = _with_contours(structure, drawn[key], source)
        members.append(structure)
        notes += said
    frames = {each.frame_of_reference for each in members if not each.is_empty}
    for keyword in ("RTReferencedStudySequence", "RTReferencedSeriesSequence"):
        referred = first_item(referred, keyword)
    return Structures(
        tuple(_with_slabs(members)),
        source,
        "rtstruct",
        frame_of_reference=frames.pop() if len(frames) == 1 else "" if frames else frame,
        series_uid=text(referred, "SeriesInstanceUID"),
        notes=tuple(notes),
        header=dataset,
    )


def _with_contours(
    structure: Structure, drawn: list[Dataset], source: str
) -> tuple[Structure, list[str]]:
    contours = [contour for each in drawn for contour in items(each, "ContourSequence")]
    closed, lines, points, kinds = [], [], [], Counter[str]()
    for contour in contours:
        if not len(vertices := _vertices(contour, source)):
            continue
        kind = text(contour, "ContourGeometricType").upper()
        if kind == "POINT" or len(vertices) == 1:
            # A closed contour of one point is a speck of the solid, and no landmark.
            points += [vertices] * (not kind.startswith("CLOSED"))
        elif kind.startswith("OPEN"):
            lines.append(vertices)
        else:
            closed.append(vertices)
            kinds[kind] += 1
    if len(closed) > 100 * MAX_PLANES:
        raise InputError(f"{source}: {structure.name!r} has too many contours. Export fewer.")
    colour = numbers(drawn[0], "ROIDisplayColor", 3) if drawn else None
    structure = replace(
        structure,
        contours=closed,
        lines=lines,
        points=np.concatenate(points) if points else None,
        colour=None if colour is None else tuple(colour.clip(0, 255).astype(int).tolist()),
        exclusive=any(kind.endswith("XOR") for kind in kinds),
    )
    if structure.planes and len(structure.planes.heights) > MAX_PLANES:
        raise InputError(
            f"{source}: {structure.name!r} is outlined in over {MAX_PLANES:,} planes. Export fewer."
        )
    notes = [
        f"{structure.name}: took {count} contours of the type {kind or 'unstated'} as closed."
        for kind, count in kinds.items()
        if kind not in _STANDARD_TYPES
    ]
    return structure, notes


def _with_slabs(members: list[Structure]) -> list[Structure]:
    """One or two planes don't tell how thick they are, but the set's other structures may."""
    stacks = [each.planes for each in members if each.planes and len(each.planes.heights) > 2]
    completed = []
    for each in members:
        if each.slab_mm is None and (planes := each.planes) and len(planes.heights) < 3:
            parallel = (s for s in stacks if abs(s.normal @ planes.normal) > 0.99)
            if known := [s.spacing for s in parallel if s.spacing]:
                each = replace(each, slab_mm=min(*known, planes.spacing or known[0]))
        completed.append(each)
    return completed


def _vertices(contour: Dataset, source: str) -> Array:
    """From the element's own bytes: pydicom would make an object of every coordinate."""
    element = contour.get_item(CONTOUR_DATA)
    raw = (getattr(element, "value", None) or b"").strip(b" \0")
    points = np.array(raw.split(b"\\") if raw else [], float).reshape(-1, 3)
    if not (np.abs(points) < MAX_COORDINATE_MM).all():
        raise InputError(f"{source} has a contour over 10 m from the origin. Export it again.")
    return points
