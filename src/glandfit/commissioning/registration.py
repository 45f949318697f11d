"""The tests of fusion, of the template, and of the refusal of bad input."""

from pathlib import Path

import numpy as np

from glandfit.commissioning import readback
from glandfit.commissioning.phantoms import (
    GLAND,
    LANDMARKS,
    MOTIONS,
    MR_GRID,
    SWEEP,
    TARGET,
    landmarks,
    mr_phantom,
    stepper_phantom,
    ultrasound_phantom,
    without,
)
from glandfit.commissioning.readback import Mask, Roi
from glandfit.commissioning.session import Session
from glandfit.geometry import Array

RIGID_MM = float(max(MR_GRID.spacing.max(), SWEEP.spacing.max())) / 2
"""TG-132 asks for half a voxel in a rigid registration of a digital phantom."""
MEAN_MM, WORST_MM = 2.0, 5.0
"""And for these target registration errors in a deformable one."""
RUNS = (("shift", True), ("turn", True), ("turn", False), ("probe", False))
"""Each motion, and whether it is fused with `--rigid`."""
_HOLE_A1 = np.array([14.0, 65.0, 0.0])
_COLUMNS, _PITCH_MM = "AaBbCcDdEeFfG", 5.0


def fusion(session: Session) -> None:
    """Known motions are recovered, as read from the transform, the table and the structure set."""
    for name, rigid in RUNS:
        with session.test(f"Fusion, {name}, {'rigid' if rigid else 'deformable'}"):
            us = _phantom(session, name)
            options = {"rigid": True} if rigid else {}
            run = f"{name}{'-rigid' * rigid}"
            out = _fuse(session, run, us / "prostate.dcm", us / "images", **options)
            _check_fusion(session, out, name, rigid)
            _check_planes(session, out, us / "images")
    with session.test("Fusion, in the wrong axes"):
        us = _phantom(session, "shift")
        out = _fuse(session, "flipped", us / "prostate.dcm", us / "images", us_axes="RAS")
        verdict = readback.summary(out)["verdict"]
        session.equal("Verdict, with front and back swapped", verdict, "review")


def template(session: Session) -> None:
    """A stepper's sweep is placed by its contours, and the holes are those of a sphere's chords."""
    with session.test("Stepper ultrasound and template"):
        phantom, positioned = stepper_phantom()
        us, placed = session.add(phantom), session.write("positioned", positioned)
        origin = ",".join(f"{each:g}" for each in _HOLE_A1)
        options = {"rigid": True, "template_origin": origin}
        out = _fuse(session, "stepper", us / "prostate.dcm", us / "images", **options)
        _check_planes(session, out, placed / "images")
        rows = readback.table(out / "needles.csv")
        listed = {
            row["hole"]: [float(row["depth_in_mm"]), float(row["depth_out_mm"])]
            for row in rows
            if row["meets"] == "target" and "lesion" in row["structure"].casefold()
        }
        sure, possible = (_chords(TARGET.radii[0] + each) for each in (-RIGID_MM, RIGID_MM))
        session.at_most(
            "Holes through the Lesion that are not listed", len(sure.keys() - listed), 0, ""
        )
        session.at_most("Listed holes that miss it", len(listed.keys() - possible), 0, "")
        true = _chords(TARGET.radii[0])
        errors = [np.abs(np.subtract(listed[hole], true[hole])).max() for hole in sure]
        session.at_most("Largest error of a depth in or out", max(errors), SWEEP.spacing[0])


def refusals(session: Session) -> None:
    """Input that would give a wrong result is refused with its cause."""
    with session.test("Refusals"):
        mr, us = _phantom(session, "mr"), _phantom(session, "shift")
        gland, sweep = us / "prostate.dcm", session.phantoms["shift"].files
        images = {k: v for k, v in session.phantoms["mr"].files.items() if "0016" not in k}
        gapped = session.write("phantoms/faulty/gap", images) / "images"
        bare = without(sweep, "SequenceOfUltrasoundRegions", "PixelSpacing")
        unscaled = session.write("phantoms/faulty/unscaled", bare) / "images"
        session.refused(
            "A scan with a missing slice",
            "missing a slice",
            lambda: session.convert(mr / "prostate.dcm", "gap.nii.gz", like=gapped),
        )
        session.refused(
            "A contour from another frame of reference",
            "frame of reference",
            lambda: session.convert(gland, "frame.nii.gz", like=mr / "images"),
        )
        session.refused(
            "An ultrasound with no scale",
            "no known scale",
            lambda: _fuse(session, "unscaled", gland, unscaled),
        )
        session.refused(
            "A template that misses the gland",
            "misses the gland",
            lambda: _fuse(session, "missed", gland, us / "images", template_origin="90,65,0"),
        )


def _phantom(session: Session, name: str) -> Path:
    if name not in session.phantoms:
        session.add(mr_phantom() if name == "mr" else ultrasound_phantom(name))
    return session.folder / "phantoms" / name


def _fuse(session: Session, run: str, gland: Path, images: Path, **options: object) -> Path:
    mr = _phantom(session, "mr")
    carry = [mr / "lesion.dcm", mr / "landmarks.csv"]
    return session.run(
        "fuse", run, mr / "prostate.dcm", gland, us_image=images, carry=carry, **options
    )


def _check_fusion(session: Session, out: Path, name: str, rigid: bool) -> None:
    motion, worst = MOTIONS[name], RIGID_MM if rigid else WORST_MM
    truth, rows = (
        landmarks(motion),
        {row["name"]: row for row in readback.table(out / "targets.csv")},
    )
    listed = np.array([[rows[key][axis] for axis in "xyz"] for key in LANDMARKS], float)
    errors = _distances(listed, truth)
    if not rigid:
        session.at_most("Mean error of the landmarks", errors.mean(), MEAN_MM)
    session.at_most("Largest error of the landmarks", errors.max(), worst)
    radii = np.array([rows[key]["error95_mm"] for key in LANDMARKS], float)
    session.at_most("Landmarks beyond their error95_mm", (errors > radii).sum(), 0, "")

    lesion = Roi(out / "rtstruct.dcm", "Lesion", SWEEP.spacing[0])
    error = _distances(lesion.centre, motion.forward(np.array(TARGET.centre)))
    session.at_most("Error of the Lesion's centre, in RTSTRUCT", float(error), worst)
    session.equal("Lesion's type, in RTSTRUCT", lesion.role, "GTV")
    gland, moved = Mask(out / "gland.nii.gz"), GLAND.moved(motion)
    true_ml = (moved.level(SWEEP.points()) < 1).sum() * SWEEP.voxel_ml
    shared_ml = (moved.level(gland.points) < 1).sum() * gland.voxel_ml
    session.at_least("Dice of the carried gland", 2 * shared_ml / (true_ml + gland.volume_ml), 0.9)

    inside = MR_GRID.points()[::3, ::12, ::12].reshape(-1, 3)
    inside = np.concatenate([landmarks(), inside[GLAND.level(inside) < 1]])
    nudged = inside + np.vstack([np.zeros(3), 0.1 * np.eye(3)])[:, None]
    there = readback.transformed(out / "mr_to_us.tfm", nudged.reshape(-1, 3)).reshape(nudged.shape)
    gap = _distances(there[0, : len(listed)], listed).max()
    session.at_most("Transform file's distance from the table", gap, 0.05)
    back = readback.transformed(out / "us_to_mr.tfm", there[0])
    session.at_most("Inverse consistency", _distances(back, inside).max(), 0.5)
    jacobians = np.linalg.det((there[1:] - there[0]).transpose(1, 0, 2) / 0.1)
    session.at_least("Least Jacobian determinant", jacobians.min(), 0.99 if rigid else 0.5)


def _check_planes(session: Session, out: Path, images: Path) -> None:
    off_plane = Roi(out / "rtstruct.dcm", "Lesion", SWEEP.spacing[0]).off_plane_mm(images)
    session.at_most("Contours' distance from their images' planes", off_plane, 0.01)


def _chords(radius_mm: float) -> dict[str, Array]:
    """The depths in and out of each hole through a sphere round the shifted lesion's centre."""
    across, back, depth = MOTIONS["shift"].forward(np.array(TARGET.centre)) - _HOLE_A1
    chords = {}
    for column, row in np.ndindex(13, 13):
        square = radius_mm**2 - (across - _PITCH_MM * column) ** 2 - (back + _PITCH_MM * row) ** 2
        if square > 0:
            chords[f"{_COLUMNS[column]}{1 + row / 2:g}"] = depth + np.array([-1, 1]) * square**0.5
    return chords


def _distances(first: Array, second: Array) -> Array:
    return np.linalg.norm(first - second, axis=-1)
