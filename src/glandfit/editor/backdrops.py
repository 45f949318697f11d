"""The images that can lie under a contour: its own scan, and others of the same examination."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.files import stem_of
from glandfit.io.images import Scan
from glandfit.io.read import read_scan
from glandfit.report.packing import packed_grid
from glandfit.report.pictures import Window

_PLANES = ("axial", "sagittal", "coronal")


@dataclass(frozen=True)
class Backdrop:
    """One image.

    Attributes:
        name: What the page calls it.
        read: Gives its voxels, once they are wanted.
        plane: That of its slices, if it is a T2.
    """

    name: str
    read: Callable[[], Volume]
    plane: str = ""

    @classmethod
    def of(cls, name: str, volume: Volume) -> Backdrop:
        """One that has been read already."""
        return cls(name, lambda: volume)

    def packed(self) -> tuple[dict[str, object], bytes]:
        """Its grid and window, and all its voxels as 16-bit levels."""
        volume = self.read().axial()
        middle = tuple(slice(size // 5, size - size // 5) for size in volume.array.shape)
        window = Window.of(volume.array[middle])
        # A hot voxel must not use up the levels.
        span = window.white - window.black
        low = max(float(volume.array.min()), window.black - 8 * span)
        gain = 65535 / (max(min(float(volume.array.max()), window.white + 8 * span) - low, span))
        levels = np.empty(volume.array.shape, "<u2")
        for index, each in enumerate(volume.array):
            levels[index] = ((each - low) * gain + 0.5).clip(0, 65535)
        scaled = Window((window.black - low) * gain, (window.white - low) * gain, window.lift)
        about: dict[str, object] = {
            "name": self.name,
            "grid": packed_grid(volume.grid),
            "window": asdict(scaled),
        }
        return about, levels.tobytes()


def backdrops_of(scan: Scan, source: Path, more: Sequence[Path]) -> list[Backdrop]:
    """The scan; the T2 and diffusion series that lie with it in `source`; and `more` files."""
    found = [Backdrop.of("The scan", scan.volume)]
    if scan.dicom and scan.frame_of_reference:
        found += _other_series(scan, source)
    for path in more:
        image = read_scan(path, any_series=True)
        frames = {image.frame_of_reference, scan.frame_of_reference} - {"", None}
        apart = not scan.volume.grid.contains(image.volume.grid.centre)
        if len(frames) > 1 or (apart and not image.volume.grid.contains(scan.volume.grid.centre)):
            raise InputError(
                f"{path} is not in the scan's frame of reference. Give an image of the same "
                "examination, or register it first."
            )
        found.append(Backdrop.of(stem_of(path), image.volume))
    return found


def choices(backdrops: Sequence[Backdrop]) -> list[dict[str, object]]:
    """What the page offers: a name, and the number of the image in each of the three planes."""
    offered: list[dict[str, object]] = [
        {"name": each.name, "images": [number] * 3} for number, each in enumerate(backdrops)
    ]
    latest = {each.plane: number for number, each in enumerate(backdrops)}
    own = [0, *(latest.get(plane, 0) for plane in _PLANES[1:])]
    if any(own):
        offered.insert(1, {"name": "Each plane's own T2", "images": own})
    return offered


def _other_series(scan: Scan, source: Path) -> list[Backdrop]:
    from glandfit.io.dicom.acquisition import Acquisition
    from glandfit.io.dicom.catalogue import catalogue
    from glandfit.io.dicom.datasets import parsing, text
    from glandfit.io.dicom.files import files_in
    from glandfit.io.dicom.frames import frames_of

    assert scan.dicom
    found = []
    source = source.parent if source.name.upper() == "DICOMDIR" else source
    with parsing(source), files_in(source) as files:
        for entry in catalogue(files)[0]:
            identity = text(entry.header, "FrameOfReferenceUID"), text(entry.header, "PatientID")
            if identity != (scan.frame_of_reference, scan.dicom.patient_id):
                continue
            frames = list(frames_of(entry.files[0], entry.header, 1)) if entry.samples else []
            if not frames or entry.uid == scan.dicom.uid:
                continue
            taken = Acquisition(frames[0])
            if taken.kind in ("T2", "diffusion"):
                is_adc = re.search("ADC", text(entry.header, "ImageType") + entry.description, re.I)
                other = "ADC" if is_adc else entry.description or "Diffusion"
                plane = taken.plane if taken.kind == "T2" else ""
                name = f"{plane.capitalize()} T2" if plane else other
                read = partial(_series, source, entry.uid)
                found.append(
                    Backdrop(f"{name} ({entry.number})" if entry.number else name, read, plane)
                )
    return found


def _series(source: Path, uid: str) -> Volume:
    return read_scan(source, uid, any_series=True).volume
