"""Structures from any format that can hold them to any other, and a scan to an image file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit import anatomy
from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Structures
from glandfit.geometry.structure import common_grid
from glandfit.io.files import (
    MESH_SUFFIXES,
    PathLike,
    existing,
    file_names,
    is_path,
    is_same,
    name_of,
    stem_of,
    suffix_of,
)
from glandfit.io.images import Scan, encode_image
from glandfit.io.limits import check_size
from glandfit.io.output import check_file, save_file
from glandfit.io.placing import placed
from glandfit.io.read import format_of, read, read_scan, read_structures, read_together
from glandfit.io.write import (
    DICOM_KINDS,
    FORMATS,
    LABEL_MAPS,
    POINT_FILES,
    can_hold,
    encode_structures,
    renamings,
)
from glandfit.pipeline.inputs import check_named, listed

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource
    from glandfit.io.label_names import Labels
    from glandfit.io.read import StructureSource

_EXTENSIONS = {"rtstruct": ".dcm", "seg": ".seg.dcm"}


@dataclass(frozen=True)
class Conversion:
    """What `convert` has written.

    Attributes:
        path: The file or folder.
        format: `rtstruct`, `seg`, or the files' extension.
        volumes_ml: Of each structure as it was written, by name. Points have 0, and a scan none.
        notes: Sentences on whatever was cut, left out or renamed.

    Example:
        >>> list(glandfit.convert("lesion.nii.gz", "lesion.ply").volumes_ml)
        ['lesion']
    """

    path: Path
    format: str
    volumes_ml: dict[str, float]
    notes: tuple[str, ...] = ()


def convert(
    src: StructureSource | Sequence[StructureSource],
    dest: PathLike,
    *,
    like: ImageSource | None = None,
    structure: str | int | Sequence[str | int] | None = None,
    series: str | int | None = None,
    name: str | None = None,
    to: str | None = None,
    labels: Labels | None = None,
    everything: bool = False,
    us_step: float | None = None,
) -> Conversion:
    """Gather structures into one file, split them into many, or write a scan as an image.

    Names, colours, codes and overlaps are kept wherever the format has a place for them.

    Args:
        src: One or more label maps, `.seg.nrrd`, RTSTRUCT, SEG, meshes, files of points or
            `medial.json`, or masks, surfaces and structures in memory; or else one scan.
        dest: A file whose extension names the format, or a folder for a file per structure. `.dcm`
            is an RTSTRUCT, unless the name has the word `seg`.
        like: The scan whose grid to use. Both DICOM formats need one, as DICOM.
        structure: The structures to take, each by name or number. `"1,2"` is a union.
        series: The number, UID or description of the DICOM series in `like`, or in a scan `src`.
        name: What to call the one structure that is written.
        to: The format, whatever `dest` is called: `rtstruct`, `seg`, or an extension.
        labels: Names for the labels of a label map, as in `"1=PZ,2=TZ"`.
        everything: Whether a label map or a mesh takes every structure of a structure set that has
            a prostate. By default it takes the prostate, and `notes` lists the rest.
        us_step: The stepper's spacing in millimetres, for an ultrasound series that states none.

    Returns:
        What was written.

    Raises:
        InputError: An input is refused, a choice is ambiguous, the format cannot hold the
            structures, or `dest` is someone else's file. Nothing is written.

    Example:
        >>> done = glandfit.convert(["mask.nii.gz", "lesion.nii.gz"], "both.dcm", like="study/")
        >>> done.format, list(done.volumes_ml)
        ('rtstruct', ['mask', 'lesion'])
    """
    inputs: list[Any] = [file for each in listed(src) for file in _files_of(each)]
    sources = inputs
    path, (format, to_folder) = Path(dest).expanduser(), _destination(dest, to)
    if not sources:
        raise InputError("There is nothing to convert. Give at least one file.")
    if any(is_same(each, path) for each in sources):
        raise InputError(f"{path} is the input, which is never changed. Choose another name.")
    if not to_folder:
        check_file(path)
    wanted = None if series is None else str(series)
    given = [Path(each).resolve() if is_path(each) else None for each in (*sources, like)]
    command = repr((given, structure, wanted, name, to, labels, everything)) * all(given[:-1])
    if len(sources) == 1 and structure is None and format in LABEL_MAPS and not to_folder:
        if isinstance(image := _scan_in(sources[0], wanted, like, labels, us_step), Scan):
            return _save_scan(image, path, format, like, command)
        sources = [image]
        labels = None

    sources = [_without_figure(each) for each in sources]
    # The inputs of a folder are often a cohort, whose maps all have the same labels.
    found = [read_structures(each, labels) for each in sources] if to_folder else []
    if not found or any(len(each.solids) < 2 for each in found if labels):
        found = read_together(sources, labels)
    scan = None
    if like is not None:
        drawn = next(
            (each for each in found if each.series_uid or each.format == "rtstruct"), found[0]
        )
        scan = read_scan(like, wanted, any_series=True, drawn=drawn, step_mm=us_step)
        # Only the scan tells how far apart the frames of a sparse SEG lie.
        found = [
            read_structures(source, like=scan.volume.grid) if each.format == "seg" else each
            for source, each in zip(inputs, found, strict=True)
        ]
    if format in DICOM_KINDS and not (scan and scan.dicom):
        cause = "" if like is None else f", and {name_of(like, 'scan')} is not DICOM"
        raise InputError(
            f"{path} must refer to the images that it belongs to{cause}. "
            "Give their DICOM series with --like."
        )
    one = format in (*LABEL_MAPS, *MESH_SUFFIXES) and len(found) == 1 and not to_folder
    found = _chosen(found, listed(structure), name, gland_only=one and not everything)
    groups = [[each] for each in found] if to_folder else [found]
    written = [_gathered(group, format, scan) for group in groups]
    files: dict[str, bytes] = {}
    volumes: dict[str, float] = {}
    notes = [*(scan.notes if scan else ()), *(note for each in written for note in each.notes)]
    outputs = _split(written, format) if to_folder else [(path.name, written[0])]
    for file, each in outputs:
        options: dict[str, Any] = {"series": scan.dicom if scan else None, "stem": stem_of(file)}
        files[file] = encode_structures(each.members, format, each.grid, **options)
        notes += renamings(each.members, format)
        for member in each:
            key = f"{file}: {member.name}" if member.name in volumes and to_folder else member.name
            volumes[f"{key} ({len(volumes) + 1})" if key in volumes else key] = member.volume_ml
    folder = path if to_folder else path.parent
    for file in files:
        if any(is_same(each, folder / file) for each in given):
            raise InputError(
                f"{folder / file} is an input, which is never changed. Choose another folder."
            )
        check_file(folder / file)
    for file, data in files.items():
        save_file(folder / file, data, command=command)
    return Conversion(path, format, volumes, tuple(notes))


def _files_of(source: Any) -> list[Any]:
    """A folder that is not DICOM stands for the files in it, as `convert` splits a set."""
    if not is_path(source) or not existing(source).is_dir():
        return [source]
    from glandfit.io.dicom.files import is_dicom

    files = [each for each in sorted(existing(source).iterdir()) if suffix_of(each) in FORMATS]
    return files if files and not is_dicom(existing(source)) else [source]


def _destination(dest: PathLike, to: str | None) -> tuple[str, bool]:
    """The format, and whether `dest` is a folder for many files."""
    path, suffix = Path(dest).expanduser(), suffix_of(dest)
    format = to and to.lower().removeprefix(".")
    format = format if not format or format in DICOM_KINDS else f".{format}"
    if format and format not in FORMATS:
        raise InputError(f"There is no format {to!r}. Use one of {', '.join(FORMATS)}.")
    ends_in_slash = os.fspath(dest).endswith(("/", os.sep))
    if ends_in_slash or os.path.isdir(path) or (not suffix and format not in DICOM_KINDS):  # noqa: PTH112
        return format or ".nii.gz", True
    if format in DICOM_KINDS:
        return str(format), False
    if suffix in (".dcm", ".seg") and not format:
        words = set(re.findall("[a-z]+", path.name.lower()))
        says_seg = words & {"seg", "segmentation", "dcmseg", "dicomseg"}
        is_seg = says_seg and words.isdisjoint({"rtstruct", "rtss", "rs"})
        return "seg" if is_seg else "rtstruct", False
    if suffix not in FORMATS or format not in (None, suffix):
        raise InputError(
            f"{path} does not name a format{f' that is {format}' * bool(format)}. End it with "
            f"{', '.join(FORMATS[:-2])}, .dcm for an RTSTRUCT, .seg.dcm for a SEG, or / for "
            "a folder."
        )
    return suffix, False


def _scan_in(
    source: Any, series: str | None, like: object, labels: Labels | None, step_mm: float | None
) -> Scan | Structures:
    """With `like`, `series` is that scan's, unless the source is a study too."""
    source = _without_figure(source)
    if step_mm is not None and like is None:
        return read_scan(source, series, any_series=True, step_mm=step_mm)
    found = read(source, series=series, labels=labels)
    if isinstance(found, Structures) and labels is not None and found.format != "labels":
        raise InputError("--labels names the labels of a label map, and no input is one.")
    return found


def _save_scan(
    scan: Scan, path: Path, format: str, like: ImageSource | None, command: str
) -> Conversion:
    volume = scan.volume
    if like is not None:
        other = read_scan(like, any_series=True)
        frames = {scan.frame_of_reference, other.frame_of_reference} - {""}
        if len(frames) > 1:
            raise InputError(
                "The two scans are in different frames of reference. Register them first."
            )
        volume = volume.resampled(other.volume.grid)
    if np.abs(volume.array).max() < 2**15:
        whole = volume.array.astype(np.int16)
        volume = volume.with_array(whole) if np.array_equal(whole, volume.array) else volume
    save_file(path, encode_image(volume, format), command=command)
    return Conversion(path, format, {}, scan.notes)


def _without_figure(source: Any) -> Any:
    """A `medial.json` stands for its boundary."""
    if not is_path(source) or format_of(source) != "figure":
        return source
    from glandfit.medial import surface_of
    from glandfit.pipeline.shape.files import read_figure

    boundary = Structure(Path(source).stem, surface=surface_of(read_figure(source)), named=False)
    return Structures((boundary,), str(source), "mesh")


def _chosen(
    found: list[Structures], wanted: list[str | int], name: str | None, *, gland_only: bool
) -> list[Structures]:
    """What the user asked for of each file. A file that has none of it is passed over."""
    if wanted:
        picks: list[list[Structure]] = [[] for _ in found]
        for word in wanted:
            having = [index for index, each in enumerate(found) if each.has(word)]
            for index in having or [0]:
                picks[index].append(found[index].choose(word))
        for each, members in zip(found, picks, strict=True):
            if empty := [member for member in members if member.is_empty]:
                raise InputError(f"{each.source}: {empty[0].name!r} is empty. Choose another.")
        found = [
            replace(
                each,
                members=tuple(members),
                notes=each.notes if members else (f"Took nothing from {each.source}.",),
            )
            for each, members in zip(found, picks, strict=True)
        ]
    for each in found if not wanted else ():
        check_named(each)
        if all(member.is_empty for member in each):
            raise InputError(f"{each.source} is empty: no voxel is marked. Check its export.")
    (first, *_), count = found, sum(len(each) for each in found)
    has_gland = any(each.kind is anatomy.PROSTATE for each in first) and first.format != "labels"
    if not wanted and len(found) == 1 and count > 1 and (name or (gland_only and has_gland)):
        gland = first.choose()
        if gland.is_empty:
            raise InputError(f"{first.source}: {gland.name!r} is empty. Choose with --structure.")
        rest = ", ".join(each.name for each in first if each is not gland and not each.is_empty)
        note = f"Took {gland.name}, and left out {rest}. To keep them, add --all or name a folder."
        found, count = (
            [replace(first, members=(gland,), notes=first.notes + (note,) * bool(rest))],
            1,
        )
    if name is not None and (count > 1 or not name.strip()):
        raise InputError("--name needs a name, and one structure. Choose it with --structure.")
    if name is None:
        return found
    return [replace(each, members=tuple(one.renamed(name) for one in each)) for each in found]


def _gathered(found: list[Structures], format: str, scan: Scan | None) -> Structures:
    """What a format can hold of these files' structures, on one grid if it needs one."""
    notes = [note for each in found for note in each.notes]
    for member in (member for each in found for member in each):
        if not can_hold(format, member) and not member.is_empty:
            what = "a volume" if member.is_solid else "only points or lines"
            notes.append(f"Left out {member.name}: it has {what}, which {format} cannot hold.")
        elif member.is_solid and member.points is not None and format != "rtstruct":
            notes.append(f"Left out part of {member.name}: {format} holds no points with a volume.")
    found = [replace(each, members=tuple(m for m in each if can_hold(format, m))) for each in found]
    members = [member for each in found for member in each]
    if all(member.is_empty for member in members):
        raise InputError(" ".join(["Nothing is left to write.", *notes, "Choose another format."]))
    frames = [each.frame_of_reference for each in found if each.frame_of_reference]
    frame = (scan and scan.frame_of_reference) or next(iter(frames), None)
    grid = scan.volume.grid if scan else _own_grid(found, format)
    members = []
    for each in found:
        keeps_mesh = format in MESH_SUFFIXES and each.format == "mesh"
        result = placed(each, None if keeps_mesh else grid, frame)
        members += each.members if keeps_mesh else result.structures
        notes += result.notes
    if not any(can_hold(format, member) and not member.is_empty for member in members):
        raise InputError(" ".join(["Nothing is left to write.", *notes]))
    return Structures(tuple(members), found[0].source, grid=grid, notes=tuple(notes))


def _own_grid(found: list[Structures], format: str) -> Grid | None:
    """With no scan: the files' own grid if they share one, and otherwise one made to fit."""
    grids = [each.grid for each in found if each.solids]
    if grids and all(each and grids[0] and each.matches(grids[0]) for each in grids):
        return grids[0]
    if format in (*MESH_SUFFIXES, *POINT_FILES):
        return None
    grid = common_grid([member for each in found for member in each.solids])
    check_size(grid.shape, "One grid for them all")
    return grid


def _split(found: list[Structures], format: str) -> Iterator[tuple[str, Structures]]:
    """A folder's files: one for each structure, or for each input in a format that holds many."""
    stems, extension = (
        file_names(stem_of(each.source) for each in found),
        _EXTENSIONS.get(format, format),
    )
    if format in (".seg.nrrd", *DICOM_KINDS):
        yield from ((stem + extension, each) for stem, each in zip(stems, found, strict=True))
        return
    for stem, each in zip(stems, found, strict=True):
        members = [member for member in each if not member.is_empty]
        for name, member in zip(file_names(m.name for m in members), members, strict=True):
            file = name if len(found) == 1 else stem if len(members) == 1 else f"{stem}/{name}"
            yield file + extension, replace(each, members=(member,))
