"""The digital phantoms, as DICOM images and structure sets."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pydicom

from glandfit.commissioning.solids import Motion, Solid, pear, probe_pressure, rigid, rotation
from glandfit.geometry import Array, Grid, Structure, Volume
from glandfit.geometry.grid import PATIENT_AXES
from glandfit.io.dicom.derived import item
from glandfit.io.dicom.image_export import encode_series
from glandfit.io.dicom.write_rtstruct import encode_rtstruct
from glandfit.io.tables import encode_table

ELLIPSOID = Solid((4.0, -3.0, -6.0), (24.0, 17.0, 20.0))
LESION = Solid((12.0, 2.0, 3.0), (6.0, 6.0, 6.0))
BLADDER = Solid((12.0, -3.0, 24.0), (14.0, 14.0, 14.0))
SCANS = {
    "axial": Grid.around((0.1, 0.2, 2.3), (40, 160, 160), (2.0, 0.5, 0.5)),
    "oblique": Grid.around(
        (0.1, 0.2, 2.3), (30, 128, 112), (3.0, 0.7, 0.8), rotation((15, 0, 5)) @ PATIENT_AXES
    ),
}

GLAND = Solid((0.0, 0.0, 0.0), (24.0, 16.0, 21.0), pear(0.025, 0.008))
TARGET = Solid((9.0, 6.0, 3.0), (6.0, 6.0, 6.0))
LANDMARKS = {
    "centre": (0, 0, 0),
    "left": (15, 3, 2),
    "right": (-15, 3, 2),
    "anterior": (0, -10, 0),
    "posterior": (0, 10, 0),
    "base": (0, 0, 14),
    "apex": (0, 0, -14),
    "left posterior base": (11, 9, 9),
    "right anterior apex": (-8, -5, -8),
}
MR_GRID = Grid.around((0.1, 0.2, 0.3), (32, 144, 144), (2.0, 0.5, 0.5))
SWEEP = Grid((33, 160, 176), np.zeros(3), PATIENT_AXES * (2.0, 0.5, 0.5))
"""Its first pixel is at the origin, as a stepper's pictures without a position are placed."""
SHIFT_MM, TURN_DEGREES, PUSH_MM = (44.0, 38.0, 32.5), (-5, 8, 10), 4.0
MOTIONS = {
    "shift": rigid(SHIFT_MM),
    "turn": rigid(SHIFT_MM, TURN_DEGREES),
    "probe": probe_pressure(PUSH_MM, -16, 16, 1.05).then(rigid(SHIFT_MM, (8, 0, 0))),
}

_PATIENT = item(PatientName="Phantom^Commissioning", PatientID="GLANDFIT-PHANTOM", PatientSex="O")
_WHEN = {"StudyDate": "20000101", "StudyTime": "120000"}
"""Fixed, so that every run makes the same files."""
_GREYS = {"Prostate": 150, "Lesion": 70, "Bladder": 250}
_POSITION = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceLocation")
_PLANE = (*_POSITION, "SliceThickness", "SpacingBetweenSlices")


@dataclass(frozen=True)
class Phantom:
    """A phantom's files by name, and a sentence that says what is in them."""

    name: str
    description: str
    files: Mapping[str, bytes]


def geometry_phantom(name: str) -> Phantom:
    """An ellipsoid and two spheres, on one of the `SCANS`."""
    grid = SCANS[name]
    solids = {"Bladder": BLADDER, "Prostate": ELLIPSOID, "Lesion": LESION}
    sets = {"prostate.dcm": ["Prostate"], "others.dcm": ["Lesion", "Bladder"]}
    words = "; ".join(f"{key}, {_described(solid)}" for key, solid in solids.items())
    return Phantom(name, f"MR, {_voxels(grid)}. {words}.", _study(name, grid, "MR", solids, sets))


def mr_phantom() -> Phantom:
    """The fusion's MR: a pear-shaped gland, a lesion and landmarks."""
    solids = {"Prostate": GLAND, "Lesion": TARGET}
    sets = {"prostate.dcm": ["Prostate"], "lesion.dcm": ["Lesion"]}
    files = _study("mr", MR_GRID, "MR", solids, sets) | {"landmarks.csv": _landmarks(None)}
    words = f"A pear-shaped Prostate of {GLAND.volume_ml:.2f} ml; Lesion, {_described(TARGET)}."
    return Phantom("mr", f"MR, {_voxels(MR_GRID)}. {words}", files)


def ultrasound_phantom(name: str) -> Phantom:
    """The MR phantom's gland after one of the `MOTIONS`. The pictures show the true lesion."""
    motion = MOTIONS[name]
    solids = {"Prostate": GLAND.moved(motion), "Lesion": TARGET.moved(motion)}
    files = _study(name, SWEEP, "US", solids, {"prostate.dcm": ["Prostate"]})
    how = {
        "shift": "shifted",
        "turn": f"turned by {TURN_DEGREES} degrees about x, y and z, and shifted",
        "probe": f"pressed {PUSH_MM:g} mm from behind, 5% wider, pitched 8 degrees, and shifted",
    }[name]
    words = f"Ultrasound, {_voxels(SWEEP)}. The MR phantom, {how} by {SHIFT_MM} mm."
    return Phantom(name, words, files | {"landmarks.csv": _landmarks(motion)})


def stepper_phantom() -> tuple[Phantom, dict[str, bytes]]:
    """The shifted ultrasound as a scanner stores it; and the same files with their positions."""
    solids = {"Prostate": GLAND.moved(MOTIONS["shift"]), "Lesion": TARGET.moved(MOTIONS["shift"])}
    placed = _study("stepper", SWEEP, "US", solids, {"prostate.dcm": ["Prostate"]})
    words = "The shifted ultrasound, with region calibration and no position."
    return Phantom("stepper", words, without(placed, *_PLANE)), placed


def without(files: Mapping[str, bytes], *keywords: str) -> dict[str, bytes]:
    """A phantom's files, with some attributes taken out of its images."""
    changed = dict(files)
    for name in filter(lambda name: name.startswith("images/"), files):
        dataset, stream = pydicom.dcmread(io.BytesIO(files[name])), io.BytesIO()
        for keyword in keywords:
            dataset.pop(keyword, None)
        dataset.save_as(stream)
        changed[name] = stream.getvalue()
    return changed


def landmarks(motion: Motion | None = None) -> Array:
    """(n, 3): the landmarks on the MR, or after a motion."""
    points = np.array(list(LANDMARKS.values()), float)
    return motion.forward(points) if motion else points


def scan_files(name: str, scan: Volume) -> dict[str, bytes]:
    """Any volume as the MR images of the phantom patient."""
    files = encode_series(scan, "MR", patient=_PATIENT, description=f"Phantom {name} T2", **_WHEN)[
        0
    ]
    return {f"images/{key}": data for key, data in files.items()}


def _study(
    name: str,
    grid: Grid,
    modality: Literal["US", "MR"],
    solids: Mapping[str, Solid],
    sets: Mapping[str, list[str]],
) -> dict[str, bytes]:
    points = grid.points().astype(np.float32)
    levels = {key: solid.level(points) for key, solid in solids.items()}
    picture = np.full(grid.shape, 30, np.float32)
    for key, level in levels.items():
        picture[level < 1] = _GREYS[key]
    images, series = encode_series(
        Volume(picture, grid), modality, patient=_PATIENT, description=f"Phantom {name}", **_WHEN
    )
    files = {f"images/{key}": data for key, data in images.items()}
    for file, keys in sets.items():
        drawn = [Structure(key, contours=solids[key].contours(grid, levels[key])) for key in keys]
        files[file] = encode_rtstruct(series, drawn, label=f"Phantom {file[:-4]}")
    return files


def _landmarks(motion: Motion | None) -> bytes:
    points = zip(LANDMARKS, landmarks(motion).round(4).tolist(), strict=True)
    return encode_table({"name": name, "x": x, "y": y, "z": z} for name, (x, y, z) in points)


def _described(solid: Solid) -> str:
    size = " x ".join(f"{2 * each:g}" for each in solid.radii)
    return f"{size} mm and {solid.volume_ml:.2f} ml, centred at {solid.centre}"


def _voxels(grid: Grid) -> str:
    return f"voxels of {' x '.join(f'{each:.2g}' for each in grid.spacing[::-1])} mm"
