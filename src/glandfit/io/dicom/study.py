"""Reading one series from whatever a PACS exported."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from pydicom import Dataset, uid

from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.dicom.catalogue import Entry, catalogue
from glandfit.io.dicom.choice import choose
from glandfit.io.dicom.datasets import frame_count, parsing, text
from glandfit.io.dicom.files import File, files_beside, files_in, is_dicom, starts_like_dicom
from glandfit.io.dicom.frames import MissingSliceError, regular_grid
from glandfit.io.dicom.stacks import Stack, patient_count
from glandfit.io.files import PathLike, existing

__all__ = [
    "Choice",
    "Image",
    "Series",
    "choose_series",
    "holds_images",
    "image_series",
    "is_dicom",
    "read_series",
]

_STORAGE_CLASSES = {
    "MR": (uid.MRImageStorage, uid.EnhancedMRImageStorage),
    "CT": (uid.CTImageStorage, uid.EnhancedCTImageStorage),
    "PT": (uid.PositronEmissionTomographyImageStorage, uid.EnhancedPETImageStorage),
    "US": (uid.UltrasoundImageStorage, uid.EnhancedUSVolumeStorage),
}
"""By modality: that of a classic image, and of an enhanced one."""


class Image(NamedTuple):
    """How another DICOM object refers to one slice."""

    sop_class: str
    sop_instance: str
    frame: int | None
    """From 1, in a multi-frame file."""


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """A scan read from DICOM, with what an export needs in order to refer to it."""

    volume: Volume
    """float32; rows and columns as stored, slices in order along the right-handed normal."""
    notes: list[str]
    """What was chosen and why. They name no patient."""
    may_be_axial_t2: bool
    modality: str
    description: str
    number: int | None
    uid: str
    frame_of_reference: str
    """Empty if an anonymiser has removed it."""
    patient_name: str
    patient_id: str
    study_date: str
    """YYYYMMDD, or empty."""
    header: Dataset
    """Of the first slice."""
    images: list[Image]
    """One for each slice of `volume`."""


@dataclass(frozen=True)
class Choice:
    """The series that `read_series` would read."""

    uid: str
    number: int | None
    description: str
    slices: int
    whole: bool
    """Whether it has no gap. Headers cannot tell of slices that are missing from its ends."""
    notes: list[str]


def read_series(
    path: PathLike, series: str | None = None, *, any_series: bool = False, drawn_on: str = ""
) -> Series:
    """The axial T2 in a folder, zip or DICOMDIR; or in the series to which one file belongs.

    `series` chooses another by number, UID or description. With `any_series`, a series that is
    alone is read whatever its modality or plane. `drawn_on` is the UID of a series to prefer.
    """
    with _chosen(path, series, any_series, drawn_on) as (stack, name, notes):
        volume, header = stack.read(name), stack.slices[0].header
        if copies := len(stack.frames) - len(stack.planes):
            notes.append(f"Ignored duplicate images: {copies}.")
        images = [
            Image(
                text(frame.header, "SOPClassUID") or _storage_class(frame.header),
                text(frame.header, "SOPInstanceUID"),
                frame.index + 1 if frame_count(frame.header) > 1 else None,
            )
            for frame in stack.slices
        ]
        return Series(
            volume=volume,
            notes=notes,
            may_be_axial_t2=stack.acquisition.may_be_axial_t2,
            modality=text(header, "Modality"),
            description=stack.entry.description,
            number=stack.entry.number,
            uid=stack.entry.uid,
            frame_of_reference=text(header, "FrameOfReferenceUID"),
            patient_name=text(header, "PatientName"),
            patient_id=text(header, "PatientID"),
            study_date=text(header, "StudyDate"),
            header=header,
            images=images,
        )


def choose_series(path: PathLike, series: str | None = None, *, any_series: bool = False) -> Choice:
    """What `read_series` would read, from headers alone. No clear choice is refused, as there."""
    with _chosen(path, series, any_series) as (stack, name, notes):
        try:
            whole = len(stack.slices) > 1 and bool(regular_grid(stack.slices, name))
        except MissingSliceError:
            whole = False
        entry = stack.entry
        return Choice(entry.uid, entry.number, entry.description, len(stack.planes), whole, notes)


def image_series(source: PathLike) -> dict[str, str]:
    """The UID of every series of images in a folder or zip, and that of its frame of reference."""
    with parsing(path := existing(source)), files_in(path) as files:
        entries = [entry for entry in catalogue(files)[0] if entry.is_images]
        return {entry.uid: text(entry.brief, "FrameOfReferenceUID") for entry in entries}


def holds_images(source: PathLike) -> bool:
    """Whether a folder or zip holds a DICOM scan. It is read only as far as the first image."""
    with suppress(InputError), parsing(path := existing(source)), files_in(path) as files:
        return any(entry.is_images for file in files for entry in catalogue([file])[0])
    return False


def _is_stray_slice(entry: Entry, chosen: Entry) -> bool:
    """Whether a series of one file looks like a slice of the chosen one, with a damaged UID."""
    alike = text(entry.brief, "Modality") == text(chosen.brief, "Modality")
    if entry is chosen or len(entry.files) > 1 or not alike:
        return False
    return not entry.is_images or (entry.number == chosen.number and frame_count(entry.header) == 1)


def _storage_class(header: Dataset) -> str:
    """What an image must be that states no SOP class. An export cannot refer to it without one."""
    classes = _STORAGE_CLASSES.get(text(header, "Modality"))
    enhanced = "PerFrameFunctionalGroupsSequence" in header
    return classes[enhanced] if classes else uid.SecondaryCaptureImageStorage


@contextmanager
def _chosen(
    source: PathLike, wanted: str | None, any_series: bool, drawn_on: str = ""
) -> Iterator[tuple[Stack, str, list[str]]]:
    """The chosen stack, its name for messages, and notes, while its zip is open."""
    path = existing(source)
    if path.name.upper() == "DICOMDIR":
        path = path.parent
    with parsing(path), files_in(path) as files:
        entries, damaged = catalogue(files)
        if not entries:
            cause = "only damaged DICOM files" if damaged else "no DICOM files"
            raise InputError(f"{path} holds {cause}. Name the folder or zip of the study.")
        if path.is_file() and starts_like_dicom(File.at(path).start()):
            beside, damaged = catalogue(files_beside(path))
            entries = [entry for entry in beside if entry.uid == entries[0].uid]
        stack, notes = choose(entries, str(path), wanted, any_series, drawn_on)
        name = f"{path}: {stack.entry}"
        headers = list({id(frame.header): frame.header for frame in stack.frames}.values())
        if patient_count(headers) > 1:
            raise InputError(f"{name} mixes the images of several patients. Export it again.")
        if len({text(header, "FrameOfReferenceUID") for header in headers}) > 1:
            raise InputError(f"{name} mixes several frames of reference. Export it again.")
        images = sum(frame_count(stack.entry.header_of(file)) for file in stack.entry.files)
        if (left := images - len(stack.frames)) > 0:
            notes.append(
                f"Left out {left} of its {images} images, which have another plane, size or "
                "contrast, or state no position."
            )
        damaged += [each.files[0] for each in entries if _is_stray_slice(each, stack.entry)]
        if damaged:
            notes.append(
                f"Skipped DICOM files that are damaged or in no series: {len(damaged)}. If one was "
                "this series' first or last slice, export it again."
            )
        yield stack, name, notes
