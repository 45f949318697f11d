"""Finding the RTSTRUCT or SEG in a file, a folder or a zip."""

from dataclasses import replace
from pathlib import Path

from pydicom import Dataset, uid

from glandfit.errors import InputError
from glandfit.geometry import Grid, Structures
from glandfit.io.dicom.catalogue import catalogue
from glandfit.io.dicom.concepts import is_ours
from glandfit.io.dicom.datasets import cut_short, parsing, read_dataset, text
from glandfit.io.dicom.files import MAX_FILE_BYTES, files_in
from glandfit.io.dicom.read_rtstruct import structures_of_rtstruct
from glandfit.io.dicom.read_seg import structures_of_seg
from glandfit.io.files import PathLike, existing


def read_drawn(source: PathLike, like: Grid | None = None) -> Structures:
    """An RTSTRUCT or SEG file, or the only one in a folder or zip."""
    path = existing(source, most_bytes=None if Path(source).is_dir() else MAX_FILE_BYTES)
    with parsing(path), files_in(path) as files:
        entries, damaged = catalogue(files)
        found = [file for entry in entries if _kind(entry.first) for file in entry.files]
        if damaged and not found:
            raise cut_short(damaged[0].name)
        if len(found) > 1:
            raise InputError(
                f"{path} holds {len(found)} RTSTRUCT or SEG files. Name one of them: "
                f"{', '.join(file.name for file in found[:10])}."
            )
        dataset = read_dataset(found[0], pixels=True) if found else Dataset()
        if _kind(dataset) == "RTSTRUCT":
            return _with_label(structures_of_rtstruct(dataset, found[0].name))
        if _kind(dataset) == "SEG":
            return _with_label(structures_of_seg(dataset, found[0], like))
    kinds = ", ".join(sorted({text(entry.first, "Modality") for entry in entries}))
    cause = f"DICOM of another kind ({kinds}), not a mask" if kinds else "not a mask"
    raise InputError(
        f"{path} is {cause} that glandfit reads. "
        "Give NIfTI, NRRD, MetaImage, STL, PLY, OBJ, VTK, RTSTRUCT or SEG."
    )


def _with_label(found: Structures) -> Structures:
    label = text(found.header, "SeriesDescription")
    return replace(
        found, needs_review=is_ours(found.header) and label.startswith("REVIEW glandfit")
    )


def _kind(dataset: Dataset) -> str | None:
    if text(dataset, "SOPClassUID") == uid.RTStructureSetStorage:
        return "RTSTRUCT"
    modality = text(dataset, "Modality")
    return modality if modality in ("RTSTRUCT", "SEG") else None
