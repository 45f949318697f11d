"""The volumes within one series, which may also hold a scout picture or further contrasts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from glandfit.errors import InputError
from glandfit.geometry import Array, Volume
from glandfit.io.dicom.acquisition import Acquisition
from glandfit.io.dicom.catalogue import Entry
from glandfit.io.dicom.datasets import cut_short, number, parsing, text, with_pixels
from glandfit.io.dicom.frames import Frame, by_plane, frames_of, regular_grid
from glandfit.io.dicom.pixels import stored_values


@dataclass(eq=False)
class Stack:
    """A series' frames of one size, orientation and contrast."""

    entry: Entry
    frames: list[Frame]

    @property
    def header(self) -> Dataset:
        return self.frames[0].header

    @cached_property
    def acquisition(self) -> Acquisition:
        return Acquisition(self.frames[0])

    @cached_property
    def planes(self) -> list[list[Frame]]:
        return by_plane(self.frames)

    @property
    def slices(self) -> list[Frame]:
        """One frame for each plane, in order along the normal."""
        return [plane[0] for plane in self.planes]

    def read(self, name: str) -> Volume:
        """The voxels in their real units. A plane's repeats must be mere copies."""
        grid = regular_grid(self.slices, name)
        array = np.empty(grid.shape, np.float32)
        loaded, stored = None, np.empty(0)
        for index, plane in enumerate(self.planes):
            for frame in plane:
                if frame.file is not loaded:
                    loaded = frame.file
                    stored = stored_values(with_pixels(frame.header, loaded), loaded.name)
                values = _rescaled(stored[frame.index], frame)
                if frame is plane[0]:
                    array[index] = values
                elif not np.array_equal(values, array[index], equal_nan=True):
                    raise several_volumes(name, len(plane))
        return Volume(array, grid)


def stacks_of(entry: Entry) -> list[Stack]:
    """Every stack of a series, from all its headers, the largest first."""
    stacks: dict[object, list[Stack]] = {}
    unplaced = []
    for file in entry.files:
        with parsing(file.name):
            header = entry.header_of(file)
            if text(header, "SeriesInstanceUID") != entry.uid:
                continue  # The catalogue went by its bytes alone.
            frames = frames_of(file, header)
            if not frames:
                unplaced.append((file, header))
            for frame in frames:
                alike = stacks.setdefault(Acquisition(frame).contrast, [])
                stack = next((each for each in alike if frame.stacks_with(each.frames[0])), None)
                if stack is None:
                    alike.append(stack := Stack(entry, []))
                stack.frames.append(frame)
    found = sorted((s for each in stacks.values() for s in each), key=lambda s: -len(s.planes))
    # Were such a file the first or last slice, no gap would betray its loss.
    classes = {text(stack.header, "SOPClassUID") for stack in found}
    for file, header in unplaced:
        if text(header, "SOPClassUID") in classes and "BitsAllocated" not in header:
            raise cut_short(file.name)
    return found


def several_volumes(name: str, count: int) -> InputError:
    return InputError(
        f"{name} holds {count} volumes (echoes, time points, b-values or planes), not one. "
        "Choose another series with --series, or export one of its volumes."
    )


def patient_count(headers: Sequence[Dataset]) -> int:
    """How many patients these are, by ID or by name, however a name is punctuated."""
    return max(
        len({patient_key(header, keyword) for header in headers} - {""})
        for keyword in ("PatientID", "PatientName")
    )


def patient_key(header: Dataset, keyword: str) -> str:
    return "".join(filter(str.isalnum, text(header, keyword).split("=")[0])).casefold()


def _rescaled(stored: Array, frame: Frame) -> Array:
    scaling = frame.group("PixelValueTransformationSequence")
    values = stored.astype(np.float32)
    if text(frame.header, "PhotometricInterpretation") == "MONOCHROME1":
        values = 2 ** int(frame.header.BitsStored) - 1 - values
    values *= number(scaling, "RescaleSlope") or 1
    values += number(scaling, "RescaleIntercept") or 0
    return values
