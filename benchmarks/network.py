"""The default method's accuracy on held-out cases, beside TAPS, and what each part adds.

    python benchmarks/network.py [accuracy] [site] [robustness] [dicom]

The first run trains a network for each fold, which takes about two hours on one core.
"""

import sys

import numpy as np
from common import BUILD, DATA, taps_mask
from folds import FOLDS, SITE, held_out, models, pair, without

from glandfit import medial
from glandfit.geometry import Grid, Volume
from glandfit.io.images import encode_image, read_scan
from glandfit.io.masks import read_mask
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import THIRDS, dice, score
from glandfit.network import views
from glandfit.network.prediction import GENEROSITY, Look, predict, survey
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment.methods import find_gland, mask_of

DICOM = {"ProstateX-0000": None, "ProstateX-0001": "10", "Prostate3T-03-0001": None}


def cut(probability, scan):
    """A mask, which is empty if nothing was found."""
    mask = probability and mask_of(probability, scan)
    return mask or scan.with_array(np.zeros(scan.grid.shape, bool))


def parts(scan, trained):
    """The default method, its steps on the way, and the combinations that it leaves out."""
    finding = find_gland(scan, trained, "best")
    chance, fit, prediction = finding.probability, finding.appearance, finding.prediction
    plain = prediction.logits.with_array(prediction.logits.array - GENEROSITY)
    skin = medial.fit(finding.mask, trained.shape).surface.rasterised(chance.grid).array

    def blend(other, weight):
        return chance.with_array((1 - weight) * chance.array + weight * other)

    probabilities = {
        "Appearance model": fit.probability,
        "Network: the survey alone": survey(views.levelled(scan), trained.network),
        "One close-up": prediction.looks[0].probability,
        "And a mirrored, wider one": Look(plain, prediction.mean.signs).probability,
        "And the boundary at 0.45: **the default**": chance,
        "Default, blended 3:1 with the appearance model": blend(
            fit.probability.resampled(chance.grid).array, 0.25
        ),
        "Default, blended 3:1 with its m-rep": blend(skin, 0.25),
        "Default, replaced by its m-rep": blend(skin, 1.0),
    }
    return {name: cut(each, scan) for name, each in probabilities.items()}


def compare(splits):
    """Each method's scores on each held-out case."""
    rows = {}
    for split in splits:
        trained, ellipsoid = models(split), fixed_ellipsoid(without(split)[1])
        for case in held_out(split):
            scan, truth = pair(case.image, case.mask)
            taps = read_mask(taps_mask(case.name, case.image), scan.grid, allow_empty=True)
            masks = {"Fixed ellipsoid": ellipsoid(scan.grid), "TAPS": taps, **parts(scan, trained)}
            for name, mask in masks.items():
                row = score(mask, truth).row() | {"case": case.name, "site": case.columns["site"]}
                rows.setdefault(name, []).append(row)
    print("| Method | Dice | Worst | HD95, mm | Volume error | Bias | Apex | Middle | Base |")
    print("| --- " * 9 + "|")
    for name, scores in rows.items():
        column = {key: np.array([each[key] for each in scores]) for key in scores[0]}
        error = column["volume_difference_percent"]
        thirds = " | ".join(f"{column[f'{third}_dice'].mean():.3f}" for third in THIRDS)
        print(
            f"| {name} | {column['dice'].mean():.3f} | {column['dice'].min():.3f} | "
            f"{column['hd95_mm'].mean():.1f} | {np.abs(error).mean():.1f}% | {error.mean():+.1f}% "
            f"| {thirds} |"
        )
    ours = next(scores for name, scores in rows.items() if "**" in name)
    gain = np.array([a["dice"] - b["dice"] for a, b in zip(ours, rows["TAPS"], strict=True)])
    error = gain.std(ddof=1) / np.sqrt(len(gain))
    print(f"Ahead of TAPS on {(gain > 0).sum()} of {len(gain)}, by {gain.mean():.3f} ± {error:.3f}")
    for site in sorted({each["site"] for each in ours}):
        means = (np.mean([r["dice"] for r in m if r["site"] == site]) for m in (ours, rows["TAPS"]))
        print("{}: {:.3f}, TAPS {:.3f}".format(site, *means))
    worst = sorted(ours, key=lambda each: each["dice"])[:3]
    print("Worst:", ", ".join(f"{each['case']} {each['dice']:.3f}" for each in worst))


def variants(scan, truth):
    """The same patient as other protocols would show him, each with its reference."""
    scan, truth = scan.axial(), truth.axial()
    grid = scan.grid
    yield "As it is", scan, truth
    for step in (1.5, 5.0):
        shape = (round(grid.extent_mm[0] / step), *grid.shape[1:])
        other = Grid.around(grid.centre, shape, (step, *grid.spacing[1:]), grid.directions)
        yield f"Resampled to {step:g} mm slices", scan.resampled(other, fill="edge"), truth
    start, stop = truth.bounds()
    margin = np.ceil(8 / grid.spacing).astype(int)
    tight = scan.window(np.maximum(start - margin, 0), np.minimum(stop + margin, grid.shape))
    yield "Cropped to 8 mm around the gland", tight, truth
    wide = scan.window((-3, -4, -4), np.maximum((200, 400, 400) // grid.spacing, grid.shape))
    yield "In a corner of an empty 400 x 400 x 200 mm", wide, truth
    for volume in (10, 300):
        scaled = Grid(grid.shape, grid.origin, grid.steps * (volume / truth.volume_ml) ** (1 / 3))
        yield f"Scaled to {volume} ml", Volume(scan.array, scaled), Volume(truth.array, scaled)


def robustness():
    scores = {}
    for fold in FOLDS:
        network = models(fold).network
        for case in held_out(fold):
            for name, scan, truth in variants(*pair(case.image, case.mask)):
                found = predict(scan, network)
                mask = cut(found and found.probability, truth)
                scores.setdefault(name, []).append(dice(mask, truth))
    print("| Scan | Dice | Worst |\n| --- | --- | --- |")
    for name, each in scores.items():
        print(f"| {name} | {np.mean(each):.3f} | {min(each):.3f} |")


def dicom():
    """The shipped model at full resolution, against masks that another algorithm made."""
    print("| Scan | Dice | TAPS | Against itself at half the resolution |\n" + "| --- " * 4 + "|")
    for name, series in DICOM.items():
        scan = read_scan(DATA / "dicom" / name, series).volume
        reference = read_mask(DATA / "dicom" / "masks" / f"{name}.nii.gz", scan.grid)
        (path := BUILD / f"{name}.nii.gz").write_bytes(encode_image(scan))
        taps = read_mask(taps_mask(name, path), scan.grid)
        grid = scan.grid.axial()
        shape = np.array(grid.shape) // (1, 2, 2)
        half = Grid.around(grid.centre, shape, grid.extent_mm / shape, grid.directions)
        full, halved = (
            cut(predict(each, load_models().network).probability, scan)
            for each in (scan, scan.resampled(half))
        )
        figures = dice(full, reference), dice(taps, reference), dice(full, halved)
        print(f"| {name} | " + " | ".join(f"{each:.3f}" for each in figures) + " |")


if __name__ == "__main__":
    tables = {
        "accuracy": lambda: compare(FOLDS),
        "site": lambda: compare([SITE]),
        "robustness": robustness,
        "dicom": dicom,
    }
    for table in sys.argv[1:] or tables:
        tables[table]()
        print(flush=True)
