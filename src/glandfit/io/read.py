"""The one reader: the only place that asks what a file is, and what it holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Structures, Surface, Volume
from glandfit.io.files import (
    IMAGE_SUFFIXES,
    MESH_SUFFIXES,
    PathLike,
    existing,
    is_path,
    is_same,
    name_of,
    stem_of,
    suffix_of,
)
from glandfit.io.images import LABELS_KEY, Scan, checked_scan, image_scan, read_layers
from glandfit.io.label_maps import has_greys, structures_of_labels
from glandfit.io.label_names import Labels, parse_labels
from glandfit.io.placing import placed
from glandfit.io.points import POINT_SUFFIXES, read_points
from glandfit.io.seg_nrrd import is_segmentation, structures_of_layers

if TYPE_CHECKING:
    from glandfit.io.dicom.study import Series
    from glandfit.io.images import ImageSource

StructureSource: TypeAlias = "ImageSource | Surface | Structure | Structures"
Format = Literal["image", "mesh", "points", "figure", "dicom"]

_FORMATS = (
    "Give NIfTI (.nii, .nii.gz), NRRD, MetaImage (.mha, .mhd) or DICOM; or, for structures, also "
    "STL, PLY, OBJ, VTK, VTP or a table of points."
)


def format_of(source: PathLike) -> Format:
    """Which family of formats a file is of. A `figure` is a `medial.json`.

    A folder, a zip, and a file with no known extension can only be DICOM.
    """
    path, suffix = existing(source), suffix_of(source)
    if path.is_dir():
        return "dicom"
    if suffix == ".vtk":
        from glandfit.io.vtk import is_vtk_image

        return "image" if is_vtk_image(path) else "mesh"
    if suffix == ".json":
        with path.open("rb") as file:
            start = file.read(1 << 16)
        return "figure" if b'"atoms"' in start and b'"markups"' not in start else "points"
    families: dict[Format, Sequence[str]] = {
        "image": IMAGE_SUFFIXES,
        "mesh": MESH_SUFFIXES,
        "points": POINT_SUFFIXES,
    }
    return next((family for family, known in families.items() if suffix in known), "dicom")


def read(
    source: StructureSource | Scan, *, series: str | None = None, labels: Labels | None = None
) -> Scan | Structures:
    """Read whatever a file holds: a scan of any modality, or structures.

    Args:
        source: Any file, folder or object that glandfit reads. A DICOM folder that has images is
            a scan, even if a structure set lies beside them.
        series: The number, UID or description of a DICOM series. The default is the only one, or
            else the axial T2.
        labels: Names for the labels of a label map, as in `"1=PZ,2=TZ"`.

    Returns:
        A `Scan` if it has grey values, and otherwise `Structures`.

    Raises:
        InputError: It cannot be read. The message says why.

    Example:
        >>> glandfit.read("lesion.nii.gz")
        <Structures lesion>
    """
    if isinstance(source, Scan):
        return source
    if is_path(source) and format_of(source) == "dicom":
        from glandfit.io.dicom.study import image_series

        if image_series(source):
            return read_scan(source, series, any_series=True)
    elif _holds_voxels(source):
        layers, header = read_layers(source, "image")
        if len(layers) == 1 and LABELS_KEY not in header and has_greys(layers[0]):
            return image_scan(layers[0], name_of(source, "scan"), any_series=True)
        return _of_voxels(source, layers, header, labels)
    return read_structures(source, labels)


def read_scan(
    source: ImageSource | Scan,
    series: str | None = None,
    *,
    any_series: bool = False,
    drawn_on: str = "",
    drawn: Structures | None = None,
    step_mm: float | None = None,
    axes: str | None = None,
) -> Scan:
    """Read an image file or object, or the axial T2 of a DICOM series, study or zip.

    Args:
        source: A NIfTI, NRRD or MetaImage file; DICOM; or a SimpleITK or nibabel image.
        series: The number, UID or description of the DICOM series to read.
        any_series: Whether to take a series that is alone, whatever its modality or plane.
        drawn_on: The UID of a series to prefer, if it qualifies.
        drawn: A structure set that was drawn on it, which says the same. It also places an
            ultrasound series that has no positions of its own.
        step_mm: The stepper's spacing, for such an ultrasound series.
        axes: The patient's sides toward which that series' axes grow, such as `"LAI"`.

    Returns:
        The scan: its `volume` of float32 in LPS millimetres, and `notes` on how it was read.

    Raises:
        InputError: It is damaged or incomplete, its spacing cannot be right, or no series is
            plainly the one to take.

    Example:
        >>> glandfit.read_scan("study/").dicom.number
        4
    """
    if isinstance(source, Scan):
        return source
    name = name_of(source, "scan")
    if is_path(source) and _is_dicom(source):
        from glandfit.io.dicom.study import read_series

        dicom: Series | None = None
        drawn_on = drawn.series_uid if drawn else drawn_on
        if any_series:
            from glandfit.io.dicom.ultrasound import read_ultrasound

            dicom = read_ultrasound(source, series=series, drawn=drawn, step_mm=step_mm, axes=axes)
        dicom = dicom or read_series(source, series, any_series=any_series, drawn_on=drawn_on)
        return checked_scan(Scan(dicom.volume, tuple(dicom.notes), dicom), name, any_series)
    if is_path(source) and format_of(source) != "image":
        raise InputError(f"{source} is not in a format that glandfit reads as a scan. {_FORMATS}")
    if series is not None:
        raise InputError(f"{name} is not DICOM, so it has no series to choose. Leave that out.")
    return image_scan(read_layers(source, "scan", most=1)[0][0], name, any_series)


def read_structures(
    source: StructureSource, labels: Labels | None = None, *, like: Grid | None = None
) -> Structures:
    """Read every structure of a file, each with its name, code and colour, as it was drawn.

    Args:
        source: A label map, a `.seg.nrrd`, an RTSTRUCT or SEG (or a folder with just one), a mesh,
            a file of points, or any of those in memory. One nameless mask goes by its file's stem.
        labels: Names for the labels of a label map: `"1=PZ,2=TZ"`, `{1: "PZ"}`, or the path of an
            nnU-Net `dataset.json`. One in the file's own data set is found unasked.
        like: The grid of the scan that it was drawn on. It only settles the spacing of a SEG
            that states none.

    Returns:
        The structures. Their `notes` say what was rounded or not understood.

    Raises:
        InputError: It is damaged, is a scan, or leaves in doubt which voxels are whose.

    Example:
        >>> glandfit.read_structures("edited_rtstruct.dcm").names
        ['Prostate', 'Bladder']
    """
    parse_labels(labels)
    if isinstance(source, Structures):
        return source
    if isinstance(source, Structure):
        return Structures(
            (source,), "The structure", grid=source.mask.grid if source.mask else None
        )
    if isinstance(source, Surface):
        return Structures(
            (Structure("Structure", surface=source, named=False),), "The mesh", "mesh"
        )
    if not is_path(source) or (family := format_of(source)) == "image":
        return _of_voxels(source, *read_layers(source, "mask"), labels)
    if family == "mesh":
        from glandfit.io.meshes import read_mesh

        return read_mesh(source)
    if family == "points":
        found = read_points(source)
        names = tuple(found.labels) if any(found.labels) else ()
        points = Structure(stem_of(source), points=found.positions, point_names=names, named=False)
        return Structures((points,), str(source), "points", notes=found.notes, header=found)
    if family == "figure":
        raise InputError(f"{source} is a medial model. Make a mask of it with `glandfit convert`.")
    from glandfit.io.dicom.drawn import read_drawn

    return read_drawn(source, like)


def read_together(
    sources: Sequence[StructureSource], labels: Labels | None = None, *, chosen: int | None = None
) -> list[Structures]:
    """Read several files of one case, with `labels` for the one label map that needs them.

    That is the map of several nameless labels. If there is none, it is the mask whose stem says
    nothing of what it is: in any other, label 1 only means "inside".

    Args:
        sources: The files. One may be given more than once.
        labels: As in `"1=PZ,2=TZ"`.
        chosen: The index of a source that is picked from by number, and so needs no names.

    Raises:
        InputError: No file is a label map, or `labels` could be meant for more than one.
    """
    found = [read_structures(each) for each in sources]
    if labels is None:
        return found
    if not (maps := [n for n, each in enumerate(found) if each.format == "labels"]):
        raise InputError("--labels names the labels of a label map, and no input is one.")
    maps = [n for n in maps if n != chosen] or maps
    bare = [n for n in maps if not any(each.named for each in found[n])]
    several = [n for n in bare if len(found[n]) > 1]
    meant = several or [n for n in bare if found[n][0].kind is None] or bare or maps
    if not all(is_same(sources[n], sources[meant[0]]) for n in meant):
        files = " or ".join(dict.fromkeys(found[n].source for n in meant))
        raise InputError(
            f"--labels could be meant for {files}. "
            "Name each first, with `glandfit convert FILE NAMED.seg.nrrd --labels ...`."
        )
    named = read_structures(sources[meant[0]], labels)
    return [
        named if is_same(each, sources[meant[0]]) else old
        for each, old in zip(sources, found, strict=True)
    ]


def read_mask(
    source: StructureSource,
    like: Grid | None = None,
    structure: str | int | None = None,
    *,
    labels: Labels | None = None,
    frame_of_reference: str | None = None,
    allow_empty: bool = False,
) -> Volume:
    """Read one structure as a mask.

    Args:
        source: Anything that `read_structures` reads.
        like: The grid to put it on. The default is the file's own, or one made to fit.
        structure: Its name or number; or several with commas, for their union. The default is the
            one named for the prostate, or the named zones together, or the only one.
        labels: Names for the labels of a label map, as in `"1=PZ,2=TZ"`.
        frame_of_reference: The DICOM frame of reference that it must be in, if it states one.
        allow_empty: Whether a mask with no voxel may be returned.

    Returns:
        A `Volume` of bool.

    Raises:
        InputError: The choice is ambiguous, or the structure is empty or mostly outside `like`.

    Example:
        >>> glandfit.read_mask("edited_rtstruct.dcm", structure="bladder").volume_ml > 0
        True
    """
    found = read_structures(source, labels, like=like)
    chosen = found.choose(structure)
    grid = like or found.grid
    if chosen.is_empty and allow_empty:
        grid = grid or Grid.around((0, 0, 0), 1, 1.0)
        return Volume(np.zeros(grid.shape, bool), grid)
    own = replace(found, members=(chosen,))
    return placed(own, grid, frame_of_reference, solid=True).structures[0].voxels(grid)


def _holds_voxels(source: StructureSource) -> bool:
    if is_path(source):
        return format_of(source) == "image"
    return not isinstance(source, Surface | Structure | Structures)


def _is_dicom(source: PathLike) -> bool:
    path = existing(source)
    if format_of(path) != "dicom":
        return False
    if path.is_dir() or suffix_of(path) in (".zip", ".dcm"):
        return True
    from glandfit.io.dicom.files import is_dicom

    return is_dicom(path)


def _of_voxels(
    source: object, layers: list[Volume], header: dict[str, str], labels: Labels | None
) -> Structures:
    name = name_of(source, "mask")
    if is_segmentation(header):
        return structures_of_layers(layers, header, name)
    if len(layers) > 1:
        raise InputError(
            f"{name} holds {len(layers)} volumes. Save the one to use in its own file."
        )
    path = Path(source).expanduser() if is_path(source) else None
    return structures_of_labels(
        layers[0], name, path, parse_labels(labels), header.get(LABELS_KEY, "")
    )
