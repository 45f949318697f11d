"""What a structure set and a segmentation share: their patient, their references and their UIDs."""

import hashlib
import io
import re
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from pydicom import DataElement, Dataset, FileMetaDataset, uid
from pydicom.charset import convert_encodings

from glandfit.anatomy import Code
from glandfit.errors import InputError
from glandfit.geometry import Structure
from glandfit.io.dicom.concepts import NAME_BYTES
from glandfit.io.dicom.datasets import items, number, parsing, text
from glandfit.io.dicom.study import Image
from glandfit.version import __version__

_ALWAYS = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
)
_IF_PRESENT = (
    "IssuerOfPatientID",
    "PatientAge",
    "PatientSize",
    "PatientWeight",
    "StudyDescription",
    "TimezoneOffsetFromUTC",
)
_IMPLEMENTATION = "2.25.127051324771836416176180092826109641582"
_INSTANCE, _SERIES = "2.25." + "1" * 39, "2.25." + "2" * 39
"""Stand-ins, as long as the UIDs that `encode` puts in their place."""


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def derived_dataset(
    source: Dataset, sop_class: str, modality: str, description: str, texts: Iterable[str]
) -> Dataset:
    """The first object of a new series in the source's study and frame of reference.

    `texts` are what else it will hold in words, which its character set must be able to spell.
    """
    dataset = item(
        SOPClassUID=sop_class,
        SOPInstanceUID=_INSTANCE,
        SeriesInstanceUID=_SERIES,
        StudyInstanceUID=_stated_or_derived(source, "StudyInstanceUID"),
        FrameOfReferenceUID=_stated_or_derived(source, "FrameOfReferenceUID"),
        Modality=modality,
        SeriesNumber=int(number(source, "SeriesNumber") or 0) % 10**6
        + (9000 if modality == "SEG" else 8000),
        SeriesDescription=line(description, 64),
        InstanceNumber=1,
        Manufacturer="glandfit",
        ManufacturerModelName="glandfit",
        SoftwareVersions=__version__,
    )
    with parsing("The header of the scan's first image"):
        for keyword in (*_ALWAYS, *(each for each in _IF_PRESENT if each in source)):
            setattr(dataset, keyword, source.get(keyword))
    if text(source, "PatientIdentityRemoved") == "YES":
        methods = items(source, "DeidentificationMethodCodeSequence")
        dataset.PatientIdentityRemoved = "YES"
        dataset.DeidentificationMethod = (
            source.get("DeidentificationMethod")
            or [text(method, "CodeMeaning") for method in methods]
            or "As the source images"
        )
    character_set = source.get("SpecificCharacterSet")
    words = "".join([description, *texts, *(text(dataset, key) for key in _ALWAYS + _IF_PRESENT)])
    encodings = convert_encodings(character_set) if character_set else ["ascii"]
    if not all(any(letter.encode(each, "ignore") for each in encodings) for letter in set(words)):
        character_set = "ISO_IR 192"
    if character_set:
        dataset.SpecificCharacterSet = character_set
    return dataset


def dataset_for(
    source: Dataset,
    sop_class: str,
    modality: str,
    label: str,
    description: str,
    structures: Sequence[Structure],
) -> Dataset:
    """`derived_dataset` for these structures. A set that a person drew has a number of its own."""
    if not structures:
        raise InputError("There is no structure to export.")
    codes = [code for each in structures for code in (each.code, each.category) if code]
    texts = [description, *(each.name for each in structures), *("".join(each) for each in codes)]
    texts += [each.tags.get("algorithm", "") for each in structures]
    dataset = derived_dataset(source, sop_class, modality, label, texts)
    dataset.SeriesNumber += 500 * (structures[0].origin != "automatic")
    return dataset


def names_of(structures: Sequence[Structure]) -> list[str]:
    """The names that DICOM can hold, and that a planning system can tell apart."""
    return distinct_names((each.name for each in structures), NAME_BYTES)


def coded(code: Code) -> list[Dataset]:
    """A code sequence."""
    value = {"LongCodeValue" if len(code.value) > 16 else "CodeValue": line(code.value, 64)}
    scheme, meaning = line(code.scheme, 16) or "99UNKNOWN", line(code.meaning or code.value, 64)
    return [item(**value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def code_string(words: str) -> str:
    """Text as a CS value."""
    return re.sub(r"[^A-Z0-9 _]", "_", words.upper())[:16]


def paragraph(words: str) -> str:
    """Text as an ST value, which may hold a backslash."""
    return "\\".join(line(f"|{part}|", 1024)[1:-1] for part in words.split("\\"))[:256]


def source_time(source: Dataset) -> tuple[str, str]:
    """The date and time to give an export. They are its scan's, so that reruns are identical."""
    day = text(source, "SeriesDate") or text(source, "StudyDate") or "19000101"
    return day, text(source, "SeriesTime") or text(source, "StudyTime") or "000000"


def reference(image: Image) -> Dataset:
    found = item(ReferencedSOPClassUID=image.sop_class, ReferencedSOPInstanceUID=image.sop_instance)
    if image.frame is not None:
        found.ReferencedFrameNumber = image.frame
    return found


def line(words: str, most: int) -> str:
    """Text as one value of at most so many bytes. A backslash would make it two."""
    plain = "".join(each if each.isprintable() else " " for each in words.replace("\\", "/"))
    return plain.strip().encode()[:most].decode(errors="ignore").strip()


def distinct_names(names: Iterable[str], most: int) -> list[str]:
    """Names cut to a length, and numbered where that leaves two alike whatever their case."""
    made: dict[str, str] = {}
    for name in names:
        short, count = line(name, most) or "Structure", 1
        while short.casefold() in made:
            count += 1
            short = f"{line(name, most - 1 - len(str(count)))}_{count}"
        made[short.casefold()] = short
    return list(made.values())


def decimals(values: Iterable[float], places: int = 9) -> list[str]:
    """Decimal strings within DICOM's 16 characters."""
    return [f"{round(float(value), places) + 0.0:.10g}" for value in values]


def preformatted(tag: int, value: str) -> DataElement:
    """Text that pydicom writes as it is, many times faster. Only for implicit VR."""
    return DataElement(tag, "OB", (value + " " * (len(value) % 2)).encode())


def derived_uid(content: bytes) -> str:
    """A UID in the form of a name-based UUID, whose first byte fixes its length at 44."""
    name = b"\xff" + hashlib.sha256(content).digest()[:15]
    return f"2.25.{uuid.UUID(bytes=name, version=5).int}"


def encode(dataset: Dataset, syntax: uid.UID) -> bytes:
    """The file, with UIDs that depend on every other byte of it and on nothing else."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.file_meta.ImplementationClassUID = uid.UID(_IMPLEMENTATION)
    dataset.file_meta.ImplementationVersionName = f"glandfit {__version__}"[:16]
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    data = stream.getvalue()
    digest = hashlib.sha256(data).digest()
    for stand_in in (_INSTANCE.encode(), _SERIES.encode()):
        data = data.replace(stand_in, derived_uid(stand_in + digest).encode())
    return data


def _stated_or_derived(source: Dataset, keyword: str) -> str:
    """A UID of the source. One that an anonymiser has removed is made up from the series'."""
    return text(source, keyword) or derived_uid(
        (keyword + text(source, "SeriesInstanceUID")).encode()
    )
