"""The default method's accuracy on held-out cases, and what each part adds.

    python benchmarks/network.py [accuracy] [robustness] [dicom] [taps] [site]

The first run trains a network for each fold, which takes 70 minutes on one core. The last two
tables are made only when named: TAPS takes half a minute a scan, and `site` trains another network.
"""

import sys
from dataclasses import replace

import numpy as np
from common import DATA, taps_mask
from folds import CASES, FOLDS, SITE, held_out, models, out_of_fold, pair, without, zones

from glandfit.geometry import Grid, Volume
from glandfit.io.read import read_mask, read_scan
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import THIRDS, dice, score
from glandfit.network.prediction import predict
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment.methods import find_gland, find_zones, mask_of

DICOM = {"ProstateX-0000": None, "ProstateX-0001": "10", "Prostate3T-03-0001": None}


def cut(probability, scan):
    """A mask, which is empty if nothing was found."""
    mask = probability and mask_of(probability, scan)
    return mask or scan.with_array(np.zeros(scan.grid.shape, bool))


def parts(scan, finding):
    """The default method's mask, and those of its steps on the way."""
    prediction, network = finding.prediction, finding.models.network
    unrounded = predict(scan, replace(network, quantised=b""))
    probabilities = {
        "The survey alone": prediction.rough,
        "One close-up": prediction.close_ups[0].probability,
        "**The default**": prediction.probability,
        "The default, not quantised": unrounded.probability,
    }
    return {name: cut(each, scan) for name, each in probabilities.items()}


def zone_scores(scan, finding, truth):
    """The Dice of each zone, automatic and within the reference's gland, and of a fixed rule."""
    gland = scan.with_array(truth[0].array | truth[1].array)
    found = finding.mask
    back = found.grid.points()[..., 1]
    third = back > np.quantile(back[found.array], 2 / 3)
    divisions = {
        "The gland's posterior third": np.where(third, 1, 2) * found.array,
        "**Automatic**": finding.zones.array,
        "Within the reference's gland": find_zones(scan, gland, finding.models).array,
    }
    return {
        name: [dice(labels == label, zone.array) for label, zone in zip((1, 2), truth, strict=True)]
        for name, labels in divisions.items()
    }


def compare(splits):
    """Each method's scores on each held-out case."""
    rows, by_zone = {}, {}
    for split in splits:
        ellipsoid = fixed_ellipsoid(without(split)[1])
        for case in held_out(split):
            scan, truth = pair(case.image, case.mask)
            finding = find_gland(scan, models(split), "best")
            masks = {"Fixed ellipsoid": ellipsoid(scan.grid), **parts(scan, finding)}
            for name, mask in masks.items():
                row = score(mask, truth).row() | {"case": case.name, "site": case.columns["site"]}
                rows.setdefault(name, []).append(row)
            for name, both in (zone_scores(scan, finding, z) if (z := zones(case)) else {}).items():
                by_zone.setdefault(name, []).append(both)
    print("| Method | Dice | Worst | HD95, mm | Volume error | Bias | Apex | Middle | Base |")
    print("| --- " * 9 + "|")
    for name, scores in rows.items():
        column = {key: np.array([each[key] for each in scores]) for key in scores[0]}
        error = column["volume_difference_percent"]
        thirds = " | ".join(f"{column[f'{third}_dice'].mean():.3f}" for third in THIRDS)
        print(
            f"| {name} | {column['dice'].mean():.4f} | {column['dice'].min():.3f} | "
            f"{column['hd95_mm'].mean():.1f} | {np.abs(error).mean():.1f}% | {error.mean():+.1f}% "
            f"| {thirds} |"
        )
    ours = rows["**The default**"]
    for site in sorted({each["site"] for each in ours}):
        print(f"{site}: {np.mean([each['dice'] for each in ours if each['site'] == site]):.3f}")
    worst = sorted(ours, key=lambda each: each["dice"])[:5]
    print("Worst:", ", ".join(f"{each['case']} {each['dice']:.3f}" for each in worst))
    print("| Zones | Peripheral | Worst | The rest | Worst |\n" + "| --- " * 5 + "|")
    for name, each in by_zone.items():
        figures = np.column_stack([np.mean(each, 0), np.min(each, 0)]).ravel()
        print(f"| {name} | " + " | ".join(f"{figure:.3f}" for figure in figures) + " |")


def taps():
    scores = []
    for case in CASES:
        scan, truth = pair(case.image, case.mask)
        theirs = read_mask(taps_mask(case.name, case.image), scan.grid, allow_empty=True)
        scores.append((dice(out_of_fold(case).mask, truth), dice(theirs, truth)))
    ours, theirs = np.array(scores).T
    gain = ours - theirs
    print(f"TAPS: Dice {theirs.mean():.3f}, worst {theirs.min():.3f}")
    error = gain.std(ddof=1) / np.sqrt(len(gain))
    print(f"Ahead on {(gain > 0).sum()} of {len(gain)}, by {gain.mean():.3f} ± {error:.3f}")


def variants(scan, truth):
    """The same patient as other protocols would show him, each with its reference."""
    scan, truth = scan.axial(), truth.axial()
    grid = scan.grid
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
    print("| Scan | Dice | Against itself at half the resolution |\n" + "| --- " * 3 + "|")
    for name, series in DICOM.items():
        scan = read_scan(DATA / "dicom" / name, series).volume
        reference = read_mask(DATA / "dicom" / "masks" / f"{name}.nii.gz", scan.grid)
        grid = scan.grid.axial()
        shape = np.array(grid.shape) // (1, 2, 2)
        half = Grid.around(grid.centre, shape, grid.extent_mm / shape, grid.directions)
        full, halved = (
            cut(predict(each, load_models().network).probability, scan)
            for each in (scan, scan.resampled(half))
        )
        figures = dice(full, reference), dice(full, halved)
        print(f"| {name} | " + " | ".join(f"{each:.3f}" for each in figures) + " |")


if __name__ == "__main__":
    tables = {
        "accuracy": lambda: compare(FOLDS),
        "robustness": robustness,
        "dicom": dicom,
        "taps": taps,
        "site": lambda: compare([SITE]),
    }
    for table in sys.argv[1:] or list(tables)[:3]:
        tables[table]()
        print(flush=True)
