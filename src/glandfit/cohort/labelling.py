"""What a cohort's files have outlined, under one name for each structure in every case."""

from __future__ import annotations

import itertools
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glandfit import anatomy
from glandfit.cohort.discovery import Case
from glandfit.errors import InputError
from glandfit.geometry import Structure, Structures, Volume
from glandfit.io.images import Scan
from glandfit.io.label_names import Labels
from glandfit.io.placing import placed
from glandfit.io.read import read_scan, read_together
from glandfit.network.task import MODALITIES, Labelled, Modality, Task
from glandfit.parallel import thread_map
from glandfit.pipeline.inputs import axial_scan, drawn_gland, listed
from glandfit.pipeline.segment.checks import has_hounsfield_units

MOST_STRUCTURES = 16
GLAND = anatomy.PROSTATE.name
ZONES = tuple(each.name for each in anatomy.ZONES)

_NO_ORGANS = (None, anatomy.BODY, *anatomy.TARGETS)
"""A plan's structure set is full of these. They are learnt from it only when asked for."""

log = logging.getLogger("glandfit")
Named = dict[str, Structure]


def read_labelled(
    cases: Sequence[Case],
    modality: str = "mr",
    structure: str | Sequence[str] | None = None,
    labels: Labels | None = None,
    *,
    only_gland: bool = False,
    jobs: int | None = None,
) -> tuple[list[Labelled], Task]:
    """Each case's scan with its structures, and what a network would learn from them.

    Args:
        cases: With their scans and their files of structures.
        modality: Of the scans: `mr`, `us` or `ct`.
        structure: The structures to learn, the first of them first. Each is a name or a number,
            several with commas for their union, or `NAME=` and one of those. The default is all.
        labels: Names for the labels of label maps.
        only_gland: Whether to take just the first structure.
        jobs: The threads to read with.

    Raises:
        InputError: The labels are ambiguous or differ between cases, no case has a structure that
            was asked for, or a scan is of another modality.
    """
    if modality not in MODALITIES:
        raise InputError(f"There is no modality {modality!r}. Use mr, us or ct.")
    kind: Modality = modality  # type: ignore[assignment]
    files = thread_map(lambda case: _structures(case, labels), cases, jobs)
    if empty := [found.source for found in files if not found.solids]:
        raise InputError(f"{empty[0]} is empty: it outlines nothing. Leave that case out.")
    wanted = [str(each) for each in listed(structure)]
    if wanted:
        named = _asked_for(files, wanted, only_gland)
    else:
        named = _glands(files) if only_gland else _everything(files)
    counts = Counter(name for each in named for name in each if name not in ZONES)
    names = list(dict.fromkeys([*[GLAND] * (not wanted and GLAND in counts), *counts]))
    if wanted:
        names.sort(key=lambda name: min(each[name].number or 0 for each in named if name in each))
    names = names[:1] if only_gland else names
    if len(names) > MOST_STRUCTURES:
        raise InputError(
            f"The cohort has {len(names)} structures, and a model learns {MOST_STRUCTURES} at "
            f"most. Name each with --structure, from: {', '.join(names[:60])}."
        )

    def read(index: int) -> Labelled:
        case, found = cases[index], files[index]
        scan = _scan(case, found, kind)
        return _labelled(case, scan, found, named[index], names, zones=not only_gland)

    labelled = thread_map(read, range(len(cases)), jobs)
    for case, each in zip(cases, labelled, strict=True):
        if not each.masks:
            raise InputError(f"{case.mask} has no {' or '.join(names)}. Leave that case out.")
    _check_alike(labelled, cases)
    return labelled, Task(kind, tuple(names), any(each.zones for each in labelled))


def _structures(case: Case, labels: Labels | None) -> Structures:
    """Those of all its files. A lone mask is the gland in the first, and otherwise its column's."""
    first, *more = read_together(case.structure_files, labels)
    if not more:
        return first
    headings = {path: case.heading(key) for key, paths in case.others.items() for path in paths}
    members = []
    for path, found in zip(case.structure_files, (first, *more), strict=True):
        name = GLAND if found is first else headings.get(path, "")
        for each in found:
            each = each.renamed(name) if name and len(found) == 1 and not _is_named(each) else each
            frame = each.frame_of_reference or found.frame_of_reference
            members.append(replace(each, frame_of_reference=frame))
    source = f"{first.source} with the other files of {case.name}"
    is_plan = first.format == "rtstruct"
    return replace(first, members=tuple(members), source=source, format="rtstruct" * is_plan)


def _glands(files: Sequence[Structures]) -> list[Named]:
    """Each file's prostate, or its only structure, under its own name if that is another organ."""
    chosen = [found.choose() for found in files]
    is_gland = (None, anatomy.PROSTATE, anatomy.CTV)
    return [{GLAND if each.kind in is_gland else each.name: each} for each in chosen]


def _everything(files: Sequence[Structures]) -> list[Named]:
    """Every structure that has a name, or each file's only mask as the gland."""
    spellings: dict[str, str] = {}
    named, left_out = [], Counter[str]()
    for found in files:
        solids = found.solids
        if len(solids) < 2 and not any(_is_named(each) for each in solids):
            named.append({GLAND: found.choose()})
            continue
        if nameless := [each for each in solids if not _is_named(each)]:
            if len(nameless) == len(solids):
                found.choose()
            if found.format != "rtstruct":
                raise InputError(
                    f"In {found.source}, label {nameless[0].number} has no name. Name it with "
                    "--labels, or say what to learn with --structure."
                )
        if found.format == "rtstruct" and len(solids) > 1:
            left_out.update(each.name for each in solids if each.kind in _NO_ORGANS)
            solids = [each for each in solids if each.kind not in _NO_ORGANS] or [found.choose()]
        own = {_common_name(each, spellings): each for each in solids}
        if len(own) < len(solids):
            raise InputError(
                f"{found.source} has two structures of one name. Rename one, or say what to learn "
                "with --structure."
            )
        named.append(_with_gland(own, found))
    if left_out:
        log.warning(f"Left out {', '.join(sorted(left_out))}. To learn one, use --structure.")
    _check_names(files, named)
    return named


def _asked_for(files: Sequence[Structures], wanted: Sequence[str], as_gland: bool) -> list[Named]:
    """The structures that the user chose, numbered in that order."""
    named: list[Named] = [{} for _ in files]
    for place, text in enumerate(wanted):
        given, _, choice = (each.strip() for each in text.rpartition("="))
        chosen = [_chosen(found, choice) for found in files]
        if not (drawn := [each for each in chosen if each]):
            files[0].select(choice)
            raise InputError(f"No case has anything drawn as {choice!r}. Leave it out.")
        spellings: dict[str, str] = {}
        names = {_common_name(each, spellings) if _is_named(each) else "" for each in drawn}
        if len(names - {""}) > 1:
            raise InputError(
                f"{choice!r} is {' in some cases and '.join(sorted(names - {''})[:2])} in others. "
                "Choose it by name, or make the labels agree."
            )
        name = given or max(names)
        unknown = anatomy.kind_of(name) in (None, anatomy.CTV)
        if place == 0 and (
            not name or anatomy.kind_of(name) is anatomy.PROSTATE or (as_gland and unknown)
        ):
            name = GLAND
        if not name:
            raise InputError(f"Label {choice} has no name. Give it one: --structure NAME={choice}.")
        name = _common_name(Structure(name), {})
        if any(name in each for each in named):
            raise InputError(f"{name} is asked for twice. Give each --structure once.")
        for own, each in zip(named, chosen, strict=True):
            own |= {name: replace(each, number=place)} if each else {}
    if not any(GLAND in each for each in named) and any(set(ZONES) & set(e) for e in named):
        raise InputError("Zones are learnt with their gland. Give --structure Prostate first.")
    for own, found in zip(named, files, strict=True):
        for zone in anatomy.ZONES if GLAND in own else ():
            if len(drawn := found.of_kind(zone)) == 1:
                own.setdefault(zone.name, drawn[0])
    return named


def _chosen(found: Structures, choice: str) -> Structure | None:
    """What a file has drawn under a name or a number. To be ambiguous is an error."""
    try:
        chosen = found.choose(choice)
    except InputError as error:
        if anatomy.kind_of(choice) is anatomy.PROSTATE and all(map(found.of_kind, anatomy.ZONES)):
            return found.choose()
        if "more than one" in str(error):
            raise
        if re.search("[,+]", choice) and any(_chosen(found, e) for e in re.split("[,+]", choice)):
            raise
        return None
    return chosen if chosen.is_solid else None


def _is_named(structure: Structure) -> bool:
    """Whether its name or code says what it is. A file's stem does so only for a known kind."""
    return bool(structure.kind or (structure.named and not anatomy.is_default_name(structure.name)))


def _common_name(structure: Structure, spellings: dict[str, str]) -> str:
    """`rektum` and `Rectum` are one structure, and so are `Femur_L` and `femur l`."""
    kind, name = structure.kind, structure.name.strip()
    if kind and (kind in (anatomy.PROSTATE, *anatomy.ZONES) or not structure.named):
        return kind.name
    if kind and (anatomy.is_plain_name(name) or anatomy.kind_of(name) is None):
        return kind.name
    return spellings.setdefault(" ".join(re.findall(r"[^\W_]+", name.casefold())), name.lstrip("/"))


def _with_gland(own: Named, found: Structures) -> Named:
    """Two named zones are the gland, where it is not drawn itself."""
    if GLAND not in own and set(ZONES) <= set(own):
        return {GLAND: found.choose(), **own}
    if GLAND not in own and set(ZONES) & set(own):
        raise InputError(f"{found.source} has one zone and no gland. Complete it, or leave it out.")
    return own


def _check_names(files: Sequence[Structures], named: Sequence[Named]) -> None:
    """Refuse labels that no case uses, or that cannot mean the same in every case."""
    drawn = {each.name for found in files for each in found.solids}
    declared = [each for found in files if found.format == "labels" for each in found]
    if unused := [each for each in declared if each.named and each.name not in drawn]:
        raise InputError(
            f"No case has {unused[0].name} (label {unused[0].number}). Take it out of the labels, "
            "or say what to learn with --structure."
        )
    bare = {
        each.number: found.source
        for found in files
        for each in found.solids
        if found.format == "labels" and not _is_named(each)
    }
    if len({1 if number == 255 else number for number in bare}) > 1:
        (first, one), (second, other) = list(bare.items())[-2:]
        raise InputError(
            f"{one} has only label {first}, and {other} only label {second}, so they may be "
            "different structures. Name the labels with --labels."
        )
    counts = Counter(name for each in named for name in each)
    if len(files) > 3 and (lone := [n for n, count in counts.items() if count == 1]):
        source = next(f.source for f, each in zip(files, named, strict=True) if lone[0] in each)
        tally = ", ".join(f"{name} ({count})" for name, count in counts.most_common(30))
        raise InputError(
            f"Only {source} has a structure named {lone[0]!r}, which may be misspelt. Rename it, "
            f"or say what to learn with --structure. The cases have: {tally}."
        )


def _scan(case: Case, found: Structures, modality: Modality) -> Scan:
    assert case.image
    if modality == "mr":
        scan = axial_scan(case.image, case.series, found)
    else:
        scan = read_scan(case.image, case.series, any_series=True, drawn=found)
    stated = scan.dicom.modality.lower() if scan.dicom else ""
    seen = stated if stated in MODALITIES else "ct" if has_hounsfield_units(scan.volume) else ""
    if seen not in ("", modality):
        raise InputError(
            f"{case.image} is {MODALITIES[seen]}, not {MODALITIES[modality]}. Leave it out, or "
            f"train with --modality {seen}."
        )
    if modality == "ct" and scan.volume.array.min() > -50:
        raise InputError(f"{case.image} is not in Hounsfield units. Export it with its rescaling.")
    return scan


def _labelled(
    case: Case, scan: Scan, found: Structures, own: Named, names: Sequence[str], *, zones: bool
) -> Labelled:
    grid, frame = scan.volume.grid, scan.frame_of_reference

    def mask(name: str) -> Volume:
        one = replace(found, members=(own[name],))
        if name != GLAND:
            return placed(one, grid, frame, solid=True).structures[0].voxels(grid)
        gland = drawn_gland(replace(one, members=(own[name].renamed(GLAND),)), None, grid, frame)
        for reason in gland.reasons:
            log.warning(f"{case.name}: {reason.text}")
        return gland.mask

    masks = {name: mask(name) for name in names if name in own}
    patient = case.columns.get("patient") or case.name
    if names[0] != GLAND or GLAND not in masks or not set(ZONES) & set(own):
        return Labelled(scan.volume, masks, patient=patient)
    parts = {name: mask(name).array for name in ZONES if name in own}
    gland = masks[GLAND].array
    for part in parts.values():
        # A label map has one label a voxel, so there a zone lies beside what is called the gland.
        gland = gland | part if found.format == "labels" else gland
    rest = gland & ~next(iter(parts.values()))
    peripheral, inner = (scan.volume.with_array(parts.get(name, rest)) for name in ZONES)
    masks[GLAND] = scan.volume.with_array(gland)
    return Labelled(scan.volume, masks, (peripheral, inner) if zones else None, patient=patient)


def _check_alike(labelled: Sequence[Labelled], cases: Sequence[Case]) -> None:
    """Refuse a case in which two structures have changed places, by position or by volume."""
    seen = [
        {
            name: (part.centroid, np.log(part.volume_ml))
            for name, mask in {
                **each.masks,
                **dict(zip(ZONES, each.zones or (), strict=False)),
            }.items()
            if anatomy.kind_of(name) not in anatomy.TARGETS and mask.array.any()
            for part in [mask.cropped()]
        }
        for each in labelled
    ]
    for pair in itertools.combinations(dict.fromkeys(name for each in seen for name in each), 2):
        both = [index for index, each in enumerate(seen) if set(pair) <= set(each)]
        if len(both) < 3 or (len(set(pair) & set(ZONES)) == 1):
            continue
        apart, ratio = (
            np.array([seen[index][pair[0]][what] - seen[index][pair[1]][what] for index in both])
            for what in (0, 1)
        )
        usual, usual_ratio = np.median(apart, 0), np.median(ratio)
        length = np.linalg.norm(usual)
        along = apart @ usual / max(length**2, 1e-9)
        is_steady = length > (4 if pair == ZONES else 12) and np.mean(along > 0.4) > 0.6
        swapped = (along < -0.4) & is_steady
        swapped |= (ratio * np.sign(usual_ratio) < -1) & (abs(usual_ratio) > 2)
        if swapped.any():
            raise InputError(
                f"In {cases[both[swapped.argmax()]].mask}, {pair[0]} and {pair[1]} seem to have "
                "each other's labels: their places or sizes are the other way round in most "
                "cases. Correct it, or leave that case out."
            )
