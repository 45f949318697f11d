"""Reading a stepper's ultrasound sweep from US Image or US Multi-frame objects."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydicom import Dataset, uid

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Structures, Volume
from glandfit.io.dicom.catalogue import Entry, catalogue
from glandfit.io.dicom.contour_images import contour_images
from glandfit.io.dicom.datasets import cut_short, frame_count, parsing, read_dataset, text
from glandfit.io.dicom.files import File, files_beside, files_in, starts_like_dicom
from glandfit.io.dicom.pixels import stored_values
from glandfit.io.dicom.read_rtstruct import structures_of_rtstruct
from glandfit.io.dicom.stacks import patient_count
from glandfit.io.dicom.study import Image, Series
from glandfit.io.dicom.ultrasound_frames import Calibration, Picture, calibration_of, greys
from glandfit.io.dicom.ultrasound_placement import Sweep
from glandfit.io.files import PathLike, existing
from glandfit.io.limits import check_size

_FEWEST_SLICES = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UltrasoundSeries(Series):
    """An ultrasound sweep, in the coordinates of whatever was drawn on it.

    Attributes:
        states_axes: Whether those are patient coordinates by its own headers or its RTSTRUCT's.
        reasons: What was assumed in placing it, and should be checked. Its notes say so too.
    """

    states_axes: bool = True
    reasons: list[str] = field(default_factory=list)


def read_ultrasound(
    source: PathLike,
    *,
    series: str | None = None,
    drawn: Structures | None = None,
    step_mm: float | None = None,
    axes: str | None = None,
) -> UltrasoundSeries | None:
    """Read parallel ultrasound pictures as a volume.

    Args:
        source: A folder, zip or DICOMDIR, or one file of the series.
        series: Its number, UID or description, where there are several.
        drawn: What was drawn on it. An RTSTRUCT's references to the images place its slices.
            Without one, an RTSTRUCT among the images does.
        step_mm: The stepper's spacing, for images that state none.
        axes: The sides toward which x, y and z of `drawn` grow, if not `LPS`.

    Returns:
        The series, or None if the images there are not ultrasound. Whatever lies outside the
        calibrated region, such as a name burnt into the picture, is blanked.

    Raises:
        InputError: Its scale, order or spacing is unknown or contradicted, or a slice is missing.

    Example:
        >>> read_ultrasound("study/") is None
        True
    """
    path = existing(source)
    if path.name.upper() == "DICOMDIR":
        path = path.parent
    with parsing(path), files_in(path) as files:
        entries, damaged = catalogue(files)
        if not any(map(_is_ultrasound, entries)):
            return None
        whole_file = path.is_file() and starts_like_dicom(File.at(path).start())
        if whole_file and frame_count(entries[0].header) == 1:
            beside, damaged = catalogue(files_beside(path))
            entries = [entry for entry in beside if entry.uid == entries[0].uid]
        entry = _chosen([each for each in entries if each.samples], str(path), series, drawn)
        if entry is None:
            return None
        name = f"{path}: {entry}"
        pictures = _pictures(entry, name, drawn)
        calibration = _shared_calibration(pictures, name)
        contours = _structure_set_beside(entries, pictures, drawn) or drawn
        placed = Sweep(name, list(pictures), calibration, contours, step_mm, axes).placed()
        if drawn is not None and contours is not drawn and _has_own_grid(drawn, placed.grid):
            # An export on these images would carry their frame of reference, in other coordinates.
            raise InputError(
                f"{drawn.source} is not in the coordinates of the structure set beside "
                f"{name}. Draw it on the output of `glandfit convert`, or give the images alone."
            )
        array = _pixels(placed.pictures, calibration)
        header = _header(placed.pictures[0].header, contours, name)
    height, width = placed.grid.spacing[1:]
    notes = [
        f"Read {entry} (ultrasound, {len(array)} slices, pixels of {width:.3g} x {height:.3g} mm).",
        *placed.notes,
        *placed.reasons,
    ]
    if damaged:
        notes.append(f"Skipped DICOM files that are damaged or in no series: {len(damaged)}.")
    return UltrasoundSeries(
        volume=Volume(array, placed.grid),
        notes=notes,
        may_be_axial_t2=False,
        modality="US",
        description=entry.description,
        number=entry.number,
        uid=entry.uid,
        frame_of_reference=text(header, "FrameOfReferenceUID"),
        patient_name=text(header, "PatientName"),
        patient_id=text(header, "PatientID"),
        study_date=text(header, "StudyDate"),
        header=header,
        images=[_image(each) for each in placed.pictures],
        states_axes=placed.states_axes,
        reasons=placed.reasons,
    )


def _is_ultrasound(entry: Entry) -> bool:
    """An Enhanced US Volume states its planes as any enhanced image does, so it is not for here."""
    header = entry.first
    return text(header, "Modality") == "US" and "PerFrameFunctionalGroupsSequence" not in header


def _chosen(
    entries: Sequence[Entry], name: str, wanted: str | None, drawn: Structures | None
) -> Entry | None:
    """The series that the user or the contours name, or else the only sweep."""
    if wanted is not None:
        word = wanted.strip().casefold()
        found = [e for e in entries if word in (e.uid, str(e.number), e.description.casefold())]
        if not found and not word.isdigit():
            found = [each for each in entries if word in each.description.casefold()]
    else:
        found = [each for each in entries if drawn is not None and each.uid == drawn.series_uid]
        if not found and len(entries) > 1 and (referred := _referred_to(drawn)):
            found = [each for each in filter(_is_ultrasound, entries) if _has_any(each, referred)]
        sweeps = [e for e in entries if len(e.files) * frame_count(e.header) >= _FEWEST_SLICES]
        found = found or sweeps or list(entries)
    if not entries or not all(map(_is_ultrasound, found or entries)):
        return None
    if len(found) != 1:
        listed = "".join(f"\n  {each}: UID {each.uid}" for each in (found or entries)[:40])
        raise InputError(
            f"{name} has no clear choice of ultrasound series. Name the folder of the transverse "
            f"sweep, or one of its files:{listed}"
        )
    return found[0]


def _has_any(entry: Entry, instances: set[str]) -> bool:
    return any(text(read_dataset(file), "SOPInstanceUID") in instances for file in entry.files)


def _pictures(entry: Entry, name: str, drawn: Structures | None) -> list[Picture]:
    """The frames of one sweep: a file for each, or the one multi-frame file. Copies count once."""
    headers: dict[str, tuple[File, Dataset]] = {}
    for file in entry.files:
        header = read_dataset(file)
        if text(header, "SeriesInstanceUID") == entry.uid:
            if "BitsAllocated" not in header:
                raise cut_short(file.name)
            headers.setdefault(text(header, "SOPInstanceUID") or file.name, (file, header))
    if patient_count([header for _, header in headers.values()]) > 1:
        raise InputError(f"{name} mixes the images of several patients. Export it again.")
    referred = _referred_to(drawn)
    loops = [key for key, (_, header) in headers.items() if frame_count(header) > 1]
    if referred.isdisjoint(headers.keys() - loops):
        loops = [key for key in loops if key in referred] or loops
    else:
        loops = []
    if len(loops) > 1:
        raise InputError(f"{name} holds {len(loops)} multi-frame sweeps. Name the file of one.")
    stills = [each for each in headers.values() if frame_count(each[1]) == 1]
    if loops and loops[0] not in referred and len(stills) >= _FEWEST_SLICES:
        raise InputError(
            f"{name} holds a multi-frame sweep and {len(stills)} single images. Name the "
            "multi-frame file, or a folder with the single images alone."
        )
    chosen = [headers[loops[0]]] if loops else stills
    count = sum(frame_count(header) for _, header in chosen)
    if count < _FEWEST_SLICES:
        raise InputError(f"{name} has too few images for a volume. Export the whole sweep.")
    check_size((count, int(chosen[0][1].Rows), int(chosen[0][1].Columns)), name)
    return [Picture(*each, index) for each in chosen for index in range(frame_count(each[1]))]


def _referred_to(drawn: Structures | None) -> set[str]:
    """The images that an RTSTRUCT's contours were drawn on."""
    if drawn is None or drawn.format != "rtstruct":
        return set()
    return {each.image.sop_instance for each in contour_images(drawn.header)}


def _structure_set_beside(
    entries: Sequence[Entry], pictures: Sequence[Picture], drawn: Structures | None
) -> Structures | None:
    """An RTSTRUCT among the images that places them, unless they or `drawn` do that."""
    if "ImagePositionPatient" in pictures[0].header or getattr(drawn, "format", "") == "rtstruct":
        return None
    instances = {each.key[0] for each in pictures}
    for entry in entries:
        for file in entry.files if text(entry.first, "Modality") == "RTSTRUCT" else ():
            found = structures_of_rtstruct(read_dataset(file, pixels=True), file.name)
            if _referred_to(found) & instances:
                return found
    return None


def _has_own_grid(drawn: Structures | None, grid: Grid) -> bool:
    """Whether a mask has a voxel for each pixel, in other coordinates than these."""
    own = None if drawn is None else drawn.grid
    return own is not None and own.shape == grid.shape and not own.shares_voxels_with(grid)


def _shared_calibration(pictures: Sequence[Picture], name: str) -> Calibration:
    headers = [each.header for each in pictures if each.index == 0]
    first, *others = (calibration_of(header, name) for header in headers)
    if len({(each.Rows, each.Columns) for each in headers}) > 1 or not all(
        first.matches(each) for each in others
    ):
        raise InputError(
            f"{name} changes its size, depth or zoom from one image to another. Export one "
            "transverse sweep, without sagittal or other pictures."
        )
    return first


def _pixels(pictures: Sequence[Picture], calibration: Calibration) -> Array:
    header = pictures[0].header
    array = np.zeros((len(pictures), header.Rows, header.Columns), np.float32)
    region = tuple(map(slice, calibration.start, calibration.stop))
    loaded, stored = None, np.empty(0)
    for plane, picture in zip(array, pictures, strict=True):
        if picture.file is not loaded:
            loaded = picture.file
            header = read_dataset(loaded, pixels=True)
            stored = stored_values(header, loaded.name)
        plane[region] = greys(stored[picture.index][region], header)
    return array


def _header(first: Dataset, drawn: Structures | None, name: str) -> Dataset:
    """The first image's header. One with no frame of reference takes its structure set's."""
    own = text(first, "FrameOfReferenceUID")
    other = drawn.frame_of_reference if drawn is not None else ""
    if drawn is None or not other or own == other:
        return first
    if own:
        raise InputError(
            f"{name} is in another frame of reference than {drawn.source}. Give the series that "
            "it was drawn on."
        )
    if isinstance(drawn.header, Dataset) and patient_count([first, drawn.header]) > 1:
        raise InputError(f"{name} and {drawn.source} name different patients. Give one patient's.")
    header = copy.deepcopy(first)
    header.FrameOfReferenceUID = uid.UID(other)
    return header


def _image(picture: Picture) -> Image:
    header = picture.header
    frame = picture.index + 1 if frame_count(header) > 1 else None
    return Image(text(header, "SOPClassUID"), text(header, "SOPInstanceUID"), frame)
