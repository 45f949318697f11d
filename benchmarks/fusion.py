"""Fusion beside its baselines: python benchmarks/fusion.py [outside|simulated|real|speed]

The constants for clean contours were chosen on the Decathlon masks. The simulation takes every
third of PROMISE12's, less the site that the Decathlon shares, each with its own random draw.
"""

import csv
import hashlib
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import fusion_recipe
import fusion_simulation
import numpy as np
import SimpleITK as sitk
from common import BUILD, DATA, GLANDFIT, MANIFEST, fastest, whole_process
from fusion_outside import outside, two_outlines

import glandfit
from glandfit import medial
from glandfit.fusion import Boundary, register
from glandfit.fusion.resampling import turned_volume
from glandfit.geometry import Grid
from glandfit.io.images import encode_image
from glandfit.io.points import read_points
from glandfit.measures.overlap import dice

MASKS = [
    MANIFEST.parent / row["mask"]
    for row in csv.DictReader(MANIFEST.read_text().splitlines())
    if row["site"] != "RUNMC"
][::3]


def through(transform):
    return lambda points: np.array([transform.TransformPoint(each) for each in points.tolist()])


def recipe(mr, us):
    """Its transform is kept, because it takes seconds."""
    content = Path(fusion_recipe.__file__).read_bytes() + mr.array.tobytes() + us.array.tobytes()
    kept = BUILD / "fusion" / f"recipe-{hashlib.sha256(content).hexdigest()[:16]}.tfm"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteTransform(fusion_recipe.register(mr.to_itk(), us.to_itk()), str(kept))
    return sitk.ReadTransform(str(kept))


def centroids(mr, us):
    return lambda points: points - mr.centroid + us.centroid


def medial_coordinates(mr, us):
    """Through the MR's m-rep, and that m-rep fitted to the ultrasound."""
    model = glandfit.load_models().shape
    before = medial.fit(mr, model)
    after = medial.fit(us, model, prior=before.figure)

    def moved(points):
        found = medial.to_points(after.figure, medial.to_coordinates(before.figure, points))
        return np.where(np.isnan(found), centroids(mr, us)(points), found)

    return moved


def methods(pair, end):
    """For each kind of ultrasound input, each method's map or fusion."""
    mr, whole, cut = pair.mr, pair.mask(), pair.cut_off(end)
    # Three of the true points, placed with an error of 1 mm. They are not among those scored.
    marks = pair.inner[:, :3].copy()
    marks[1] += np.random.default_rng(0).normal(0, 1 / np.sqrt(3), (3, 3))
    fusion = glandfit.fuse(mr, whole)
    return {
        "whole: centroids": centroids(mr, whole),
        "whole: recipe": through(recipe(mr, whole)),
        "whole: fuse": fusion,
        "whole: 3 landmarks": fusion.refit(landmarks=list(marks)),
        "whole: rigid": fusion.pair.registration.pose,
        "whole: medial coordinates": medial_coordinates(mr, whole),
        "5 mm slices: fuse": fusion.refit(pair.mask(5.0)),
        "cut off: recipe": through(recipe(mr, cut)),
        "cut off: fuse": fusion.refit(cut),
        "two outlines: fuse": fusion.refit(pair.outlines()),
        "12 points: fuse": fusion.refit(pair.dozen()),
    }


def soundness(fusion, pair):
    """By SimpleITK, from the exported transforms: the least Jacobian, and the round trip."""
    grid = Grid.covering(pair.margin[0], 2.5, 30)
    like = glandfit.Volume(np.zeros(grid.shape, bool), grid).to_itk()
    layout = (like.GetSize(), like.GetOrigin(), like.GetSpacing(), like.GetDirection())
    field = sitk.TransformToDisplacementField(fusion.mr_to_us, sitk.sitkVectorFloat64, *layout)
    least = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))[
        1:-1, 1:-1, 1:-1
    ].min()
    points = np.concatenate([pair.inner[0], pair.margin[0]])
    again = through(fusion.us_to_mr)(through(fusion.mr_to_us)(points))
    return least, np.linalg.norm(again - points, axis=1).max()


def simulated():
    for clinical in (False, True):
        rows, verdicts, sound = defaultdict(list), Counter(), []
        for number, path in enumerate(MASKS):
            pair = fusion_simulation.simulated(
                path, fusion_simulation.finite_elements, clinical=clinical
            )
            for name, method in methods(pair, number % 2).items():
                moved = getattr(method, "to_us", method)
                inner, margin = (
                    np.linalg.norm(moved(mr[3:]) - us[3:], axis=1)
                    for mr, us in (pair.inner, pair.margin)
                )
                radii = np.full(len(inner), np.nan)
                if isinstance(method, glandfit.Fusion):
                    radii = method.error95_mm(pair.inner[0, 3:])
                rows[name].append(
                    [inner.mean(), margin.mean(), np.median(radii), np.mean(inner <= radii)]
                )
                if name == "whole: fuse":
                    sound.append(
                        [*soundness(method, pair), method.pair.registration.match.misfit_mm]
                    )
                    verdicts[method.verdict] += 1
        print(f"\n{len(MASKS)} pairs with {'clinical' if clinical else 'clean'} contours, in mm:")
        print(f"{'':28}inner  worst margin  error95 within")
        for name, values in rows.items():
            inner, margin, radius, within = np.transpose(values)
            figures = f"{inner.mean():5.2f}  {inner.max():5.2f}  {margin.mean():5.2f}"
            bounds = f"{radius.mean():7.1f} {within.mean():6.0%}" * bool(radius[0] > 0)
            print(f"{name:28}{figures}  {bounds}")
        ours, theirs = (np.array(rows[f"whole: {k}"])[:, 0] for k in ("fuse", "recipe"))
        print(f"Ratio {ours.mean() / theirs.mean():.2f}; better in {(ours < theirs).sum()} pairs.")
        least, round_trip, misfit = np.transpose(sound)
        print(
            f"Least Jacobian {least.min():.2f}; there and back {round_trip.max():.3f} mm at most."
        )
        print(f"Median misfit {np.median(misfit):.2f} mm;", dict(verdicts))


def real():
    folder = DATA / "mr-ultrasound"
    files = {side: folder / "pellicer" / f"ID0001_{side}" for side in ("MR", "US")}
    mr, us = (glandfit.read_mask(f"{each}_msk.nrrd") for each in files.values())
    on_mr, on_us = (read_points(f"{each}.mrk.json").positions for each in files.values())
    fusion = glandfit.fuse(mr, us)
    print("\nPellicer, error at the three landmarks in mm:", fusion.verdict, *fusion.reasons)
    for name, moved in {
        "centroids": centroids(mr, us),
        "recipe": through(recipe(mr, us)),
        "rigid": glandfit.fuse(mr, us, rigid=True).to_us,
        "elastic": fusion.to_us,
        "two outlines": fusion.refit(two_outlines(us)).to_us,
    }.items():
        errors = np.linalg.norm(moved(on_mr) - on_us, axis=1)
        print(f"{name:12}", errors.round(1), f"mean {errors.mean():.1f}")
    print("error95     ", fusion.error95_mm(on_mr).round(1))
    print("In RAS:", *glandfit.fuse(mr, turned_volume(us, np.diag([-1, -1, 1]))).reasons)

    mr, us = (glandfit.read_mask(folder / "gmm-fem" / f"{k}_model.ply") for k in ("MR", "US"))
    fusion, surface = glandfit.fuse(mr, us), Boundary.of_mask(mr).surface
    print("\nKhallaghi, no landmarks. Dice, which is not accuracy:", fusion.verdict)
    theirs = through(recipe(mr, us))
    for name, moved in {
        "centroids": centroids(mr, us),
        "recipe": theirs,
        "elastic": fusion.to_us,
    }.items():
        gland = glandfit.Surface(moved(surface.vertices), surface.faces).rasterised(us.grid)
        print(f"{name:12}{dice(gland, us):.3f}")
    inner = mr.grid.to_points(np.argwhere(mr.array)[::500])
    apart = np.linalg.norm(fusion.to_us(inner) - theirs(inner), axis=1)
    print(f"Inside, the recipe and glandfit differ by {apart.mean():.1f} mm.")


def speed():
    """From masks in memory; as a whole process at three sizes; and refitting from clicks."""
    pair = fusion_simulation.simulated(MASKS[0], fusion_simulation.formula)
    masks = pair.mr, pair.mask()
    images = [each.to_itk() for each in masks]
    theirs = fastest(lambda: fusion_recipe.register(*images), 2)
    ours = fastest(lambda: register(*map(Boundary.of_mask, masks)).to_mr, 3)
    print(f"\nIn memory: recipe {theirs:.2f} s; glandfit, with the inverse, {ours:.3f} s.")
    fusion, clicks = glandfit.fuse(*masks, carry=pair.inner[0, :3]), pair.dozen()[:8]

    def refit():
        again = fusion.refit(clicks)
        return again.surface, again.us_gland, again.targets, again.pair.reasons

    print(f"A refit from eight clicks: {1000 * fastest(refit):.0f} ms.")
    with tempfile.TemporaryDirectory() as folder:
        paths, out = [Path(folder, f"{side}.nii.gz") for side in ("mr", "us")], Path(folder, "out")
        for volume in (15, 50, 300):
            scale = np.cbrt(volume / pair.mr.volume_ml) * np.eye(3)
            for path, mask in zip(paths, masks, strict=True):
                path.write_bytes(encode_image(turned_volume(mask, scale)))
            theirs, ours = (
                min(whole_process(*command).seconds for _ in range(3))
                for command in (
                    (sys.executable, fusion_recipe.__file__, *paths, f"{out}.tfm"),
                    (GLANDFIT, "fuse", *paths, "-o", out),
                )
            )
            print(f"{volume} ml: recipe {theirs:.2f} s, fuse {ours:.2f} s, {theirs / ours:.1f}x.")


if __name__ == "__main__":
    for part in (outside, simulated, real, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
