"""The tests of volumes, margins, formats, scores and the automatic contour."""

from pathlib import Path

import numpy as np

from glandfit.appearance import synthesise
from glandfit.commissioning import readback
from glandfit.commissioning.phantoms import (
    BLADDER,
    ELLIPSOID,
    LESION,
    SCANS,
    Phantom,
    geometry_phantom,
    scan_files,
)
from glandfit.commissioning.readback import Mask, Roi
from glandfit.commissioning.session import Session
from glandfit.commissioning.solids import ball_ml
from glandfit.pipeline.models import load_models

VOLUME_PERCENT = 2.0
SMALL_VOLUME_PERCENT = 5.0
"""For structures that only a few slices cross."""
_REACH_MM = {"right": 3, "left": 5, "anterior": 4, "posterior": 0, "inferior": 5, "superior": 10}
_BOOST_MM = 5.0


def volumes(session: Session) -> None:
    """Volumes, diameters, margins and exports of a supplied contour, on each scan."""
    for name, grid in SCANS.items():
        with session.test(f"Volumes and margins, {name} scan"):
            phantom, slab = session.add(geometry_phantom(name)), float(grid.spacing[0])
            uneven = ",".join(f"{side}={size}" for side, size in _REACH_MM.items())
            boost = f"={_BOOST_MM:g},of=Lesion"
            out = session.run(
                "segment",
                name,
                phantom / "images",
                mask=phantom / "prostate.dcm",
                add=[phantom / "others.dcm"],
                margins=[f"PTV=0,{uneven}", f"Boost{boost}", f"Spared{boost},avoid=Bladder"],
            )
            result, mask = readback.summary(out), Mask(out / "mask.nii.gz")
            gland, lesion = (
                Roi(out / "rtstruct.dcm", each, slab) for each in ("Prostate", "Lesion")
            )
            found = {
                "result.json": result["volume_ml"],
                "NIfTI": mask.volume_ml,
                "RTSTRUCT": gland.volume_ml,
                "DICOM SEG": readback.segment_ml(out / "seg.dcm", "Prostate"),
                "STL": readback.mesh_ml(out / "surface.stl"),
            }
            for where, volume in found.items():
                what = f"Prostate's volume, in {where}"
                session.near(what, volume, ELLIPSOID.volume_ml, VOLUME_PERCENT, "%")
            what = "Lesion's volume, in RTSTRUCT"
            session.near(what, lesion.volume_ml, LESION.volume_ml, SMALL_VOLUME_PERCENT, "%")
            for what, centre, solid in (
                ("Prostate's centre, in NIfTI", mask.points.mean(0), ELLIPSOID),
                ("Prostate's centre, in RTSTRUCT", gland.centre, ELLIPSOID),
                ("Lesion's centre, in RTSTRUCT", lesion.centre, LESION),
            ):
                session.at_most(
                    f"Error of {what}", float(np.linalg.norm(centre - solid.centre)), 0.5
                )
            off_plane = gland.off_plane_mm(phantom / "images")
            session.at_most("Contours' distance from their images' planes", off_plane, 0.01)
            diameters = ("transverse", "anteroposterior", "longitudinal")
            for key, radius, within in zip(diameters, ELLIPSOID.radii, (1, 1, slab), strict=True):
                what = f"{key.capitalize()} diameter"
                session.near(what, result[f"{key}_mm"], 2 * radius, within, "mm")
            _margins(session, out / "targets", slab)


def _margins(session: Session, targets: Path, slab_mm: float) -> None:
    ptv, boost, spared = (Mask(targets / f"{name}.nii.gz") for name in ("PTV", "Boost", "Spared"))
    beyond = np.abs([ptv.points.min(0), ptv.points.max(0)] - np.array(ELLIPSOID.centre))
    reaches = zip(_REACH_MM.items(), (beyond - ELLIPSOID.radii).T.ravel(), strict=True)
    for (side, size), reach in reaches:
        within = slab_mm if side in ("inferior", "superior") else 1.0
        session.near(f"PTV's margin, {side}, to its last voxel's centre", reach, size, within, "mm")
    grown = (boost.volume_ml / ball_ml(1)) ** (1 / 3) - LESION.radii[0]
    session.near("Lesion's margin, from its volume", grown, _BOOST_MM, 0.5, "mm")
    kept = {*map(tuple, spared.points)}
    removed = np.array([each for each in boost.points if tuple(each) not in kept]).reshape(-1, 3)
    inside, outside = (
        (BLADDER.level(each) - 1) * BLADDER.radii[0] for each in (spared.points, removed)
    )
    session.at_most(
        "Depth to which it enters the Bladder that it avoids", -inside.min(initial=0), 0.5
    )
    session.at_most("Gap that it leaves to the Bladder", outside.max(initial=0), slab_mm / 2)


def formats(session: Session) -> None:
    """A contour keeps its voxels through a chain of formats, and two known solids score right."""
    with session.test("Formats and scores"):
        phantom = session.add(session.phantoms.get("axial") or geometry_phantom("axial"))
        like = phantom / "images"
        first = path = session.convert(phantom / "prostate.dcm", "first.nii.gz", like=like)
        for name in ("second.seg.dcm", "third.seg.nrrd", "fourth.dcm", "last.nii.gz"):
            path = session.convert(path, name, like=like)
        before, after = ({*map(tuple, Mask(each).points.round(2))} for each in (first, path))
        what = "Voxels changed by SEG, Slicer's NRRD and RTSTRUCT in turn"
        session.at_most(what, len(before ^ after), 0, "")
        lesion = session.convert(
            phantom / "others.dcm", "lesion.nii.gz", like=like, structure="Lesion"
        )
        (case,) = session.run_program("evaluate", lesion, first)["cases"]
        dice = 2 * LESION.volume_ml / (LESION.volume_ml + ELLIPSOID.volume_ml)
        session.near("Dice of the Lesion against the Prostate", case["dice"], dice, 0.003, "")


def segmentation(session: Session) -> None:
    """Each method finds the gland of a synthetic scan. That tests the install, not accuracy."""
    for method in ("best", "aam"):
        with session.test(f"Automatic contour, method {method}"):
            scan, truth = synthesise(load_models().appearance)
            words = f"A synthetic T2 scan of a pelvis, with a gland of {truth.volume_ml:.2f} ml."
            phantom = session.add(Phantom("pelvis", words, scan_files("pelvis", scan)))
            out = session.run("segment", f"pelvis-{method}", phantom / "images", method=method)
            found = Mask(out / "mask.nii.gz")
            shared_ml = (truth.sample(found.points) > 0.5).sum() * found.voxel_ml
            session.at_least("Dice", 2 * shared_ml / (found.volume_ml + truth.volume_ml), 0.85)
            session.equal("Verdict", readback.summary(out)["verdict"], "pass")
