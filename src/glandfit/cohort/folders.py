"""The cases of a plain folder, by the names of its files."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from glandfit import anatomy
from glandfit.cohort.case import Case, Need, holds_structures
from glandfit.io.files import IMAGE_SUFFIXES, MESH_SUFFIXES, stem_of, suffix_of
from glandfit.io.tables import column_key

_T2_NAME = re.compile(r"(?<![a-z])t2", re.IGNORECASE)
_OTHER_NAME = re.compile(
    r"(?<![a-z])(adc|dwi|hbv|dce|ktrans|t1w?|b\d{3,4}|sag(ittal)?|cor(onal)?)(?![a-z])",
    re.IGNORECASE,
)
_MASK_NAME = re.compile(
    r"(?:(?P<case>.+?)[_\-. ])?(?:segmentation|seg|mask|label|labels|gt)", re.IGNORECASE
)


def cases_of_folder(folder: Path, need: Need) -> list[Case]:
    """Files side by side, a folder of images beside one of masks, or a folder for each patient."""
    inner = {path.name.casefold(): path for path in _entries(folder) if path.is_dir()}
    images = next((inner[name] for name in ("images", "scans") if name in inner), None)
    masks = next((inner[name] for name in ("masks", "labels") if name in inner), None)
    if images and masks:
        by_name = {_case_of_mask(path) or stem_of(path): path for path in listed_files(masks)}
        cases = [Case(stem_of(p), p, by_name.pop(stem_of(p), None)) for p in listed_files(images)]
        return cases + [Case(name, None, path) for name, path in by_name.items()]
    cases = _side_by_side(listed_files(folder), need)
    sets = [path for path in _entries(folder) if suffix_of(path) == ".dcm"]
    if need == "masks" and sets and not cases and not inner and not _holds_dicom_images(folder):
        return [Case(_subject(path), None, path) for path in sets]
    for patient in inner.values():
        if patient != masks or need == "masks":
            cases += _of_patient(patient, need)
    return cases


def listed_files(folder: Path) -> list[Path]:
    """The files of a folder that may each be a scan or a mask."""
    return [path for path in _entries(folder) if _is_listed(path) and not path.is_dir()]


def _of_patient(folder: Path, need: Need) -> list[Case]:
    files = listed_files(folder)
    if need == "masks" and (folder / "mask.nii.gz") in files:
        return [Case(folder.name, None, folder / "mask.nii.gz")]
    others = [path for path in files if _is_other(_subject(path), is_mask=_is_marked(path))]
    rest = [path for path in files if path not in others]
    plain = [path for path in rest if not _is_marked(path) and suffix_of(path) not in MESH_SUFFIXES]
    scans = [path for path in plain if not _names_gland(stem_of(path))]
    unlisted = any(path.is_dir() or not _is_listed(path) for path in _entries(folder))
    # Beside DICOM, an image file is a mask or a map made from it, unless it is named for the T2.
    if len(scans) < 2 and not any(_T2_NAME.search(path.name) for path in scans):
        if unlisted and (files or need != "scans") and _holds_dicom_images(folder):
            others, scans = [*others, *scans], [folder]
        elif not scans and need != "masks":
            # With no scan beside it, `prostate_01.nii.gz` or `cancer_01.nii.gz` is one.
            scans = plain or [p for p in others if not _is_marked(p) and holds_structures(p.name)]
            others = [path for path in others if path not in scans]
    masks = [p for p in rest if p not in (*scans, *others) and (_is_marked(p) or p in plain)]
    if need == "masks" and not masks:
        masks = [path for path in files if suffix_of(path) != ".zip"] * (scans != [folder])
    if len(scans) > 1 or len(masks) > 1:
        if scans != [folder] or need == "masks":
            return [
                replace(case, name=f"{folder.name}_{case.name}")
                for case in _side_by_side(masks if need == "masks" else files, need)
                if need == "masks" or (case.image or case.mask) not in others
            ]
        others, masks = [*others, *masks], []
    elif len(scans) == 1 and not masks and need != "scans":
        # Its structure set may lie among the images, under any name.
        masks = [scan for scan in scans if scan == folder or _within(scan, need)]
    if need == "scans" and (unlisted or others):
        # A folder of anything else is a case too, so that it fails by name and isn't overlooked.
        scans = scans or [folder]
    scan, mask = (next(iter(each), None) for each in (scans, masks))
    found = _by_key((_subject(path), path) for path in others if path != mask)
    return [Case(folder.name, scan, mask, others=found)] if scan or mask else []


def _side_by_side(files: list[Path], need: Need) -> list[Case]:
    """`Case01`, with `Case01_mask`, `Case01_lesion` and `Case01_adc`."""
    owners = {re.sub(r"[_\-. ]t2\w?$", "", stem_of(path).casefold()): path for path in files}
    belonging: dict[Path, list[tuple[str, Path]]] = {}
    for path in files:
        subject = _subject(path)
        for gap in re.finditer(r"[_\-. ]", subject):
            owner, word = owners.get(subject[: gap.start()].casefold()), subject[gap.end() :]
            is_further = _is_other(word, is_mask=_is_marked(path)) or anatomy.is_plain_name(word)
            if owner and owner != path and is_further:
                belonging.setdefault(owner, []).append((word, path))
                break
    further = {path: word for each in belonging.values() for word, path in each}
    glands = {path for path, word in further.items() if _names_gland(word)}
    marked = [
        path for path in files if path in glands or (_is_marked(path) and path not in further)
    ]
    if need == "masks":
        chosen = marked or [p for p in files if suffix_of(p) != ".zip" and p not in further]
        return [Case(_subject(path), None, path) for path in chosen]
    masks = {_subject(path).casefold(): path for path in marked}
    cases = []
    for path in sorted(set(files) - {*marked, *further}):
        if suffix_of(path) not in MESH_SUFFIXES:
            own = belonging.get(path, [])
            drawn = next((each for _, each in own if each in glands), _within(path, need))
            mask = masks.get(stem_of(path).casefold(), drawn)
            found = _by_key(each for each in own if each[1] != mask)
            cases.append(Case(stem_of(path), path, mask, others=found))
    paired = {case.mask for case in cases}
    return cases + [Case(stem_of(path), None, path) for path in marked if path not in paired]


def _by_key(named: Iterable[tuple[str, Path]]) -> dict[str, tuple[Path, ...]]:
    found: dict[str, tuple[Path, ...]] = {}
    for name, path in named:
        found[column_key(name)] = (*found.get(column_key(name), ()), path)
    return found


def _is_other(name: str, *, is_mask: bool) -> bool:
    """Whether a name is that of another structure than the gland, or of another contrast."""
    return holds_structures(name) or bool(_OTHER_NAME.search(name) and not is_mask)


def _names_gland(name: str) -> bool:
    return anatomy.kind_of(name) is anatomy.PROSTATE and not _T2_NAME.search(name)


def _holds_dicom_images(folder: Path) -> bool:
    from glandfit.io.dicom.study import holds_images

    return holds_images(folder)


def _within(scan: Path, need: Need) -> Path | None:
    """A zip of DICOM may hold its own structure set."""
    return scan if need == "pairs" and suffix_of(scan) == ".zip" else None


def _subject(path: Path) -> str:
    """What a file is of: its stem, without a word such as `_mask`."""
    return _case_of_mask(path) or stem_of(path)


def _is_marked(path: Path) -> bool:
    return _case_of_mask(path) is not None


def _case_of_mask(path: Path) -> str | None:
    """`Case01` for `Case01_segmentation.mhd`, `""` for `mask.nii`, None for any other name."""
    if match := _MASK_NAME.fullmatch(stem_of(path)):
        return match["case"] or ""
    return stem_of(path) if path.name.lower().endswith((".seg.nrrd", ".seg.dcm")) else None


def _entries(folder: Path) -> list[Path]:
    """Without what macOS and editors leave behind."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in found if not path.name.startswith((".", "__MACOSX")))


def _is_listed(path: Path) -> bool:
    """Whether a file is a case by itself. One DICOM file is that only if it is named as a mask."""
    if suffix_of(path) == ".dcm":
        return _is_marked(path)
    return suffix_of(path) in (*IMAGE_SUFFIXES, *MESH_SUFFIXES, ".zip")
