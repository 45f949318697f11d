"""How much a few edits mend a contour, and how quickly.

    python benchmarks/correction.py [mr | ultrasound | filling | speed]...

mr          The network's out-of-fold contours of PROMISE12, mended by `correction_user`
ultrasound  The ultrasound glands of mr-ultrasound/deepreg, from the MR gland and eight clicks
filling     The rectums and bladders of pelvis-weekly, from a few of their slices
speed       From an edit to the new mask, on a scan of 640 x 640 x 30
"""

import csv
import sys
import time

import correction_user as user
import numpy as np
from common import DATA

import glandfit
from glandfit.correction import Corrector, DrawnSlice, End, fill
from glandfit.geometry import Grid, Volume
from glandfit.measures.overlap import dice
from glandfit.pipeline.fuse.run import prepare

TUNING_FOLDS = ("0", "1")
"""The method's constants were chosen on these. The other folds are a fresh test."""


def overlap(mask, truth):
    return dice(mask.array, truth.array)


def row(name, scores, against=None):
    line = f"| {name} | {np.mean(scores):.3f} | {np.min(scores):.3f} |"
    if against is not None:
        gains = np.subtract(scores, against)
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        line += f" {gains.mean():+.4f} ± {error:.4f} | {gains.min():+.3f} | {(gains > 0).sum()} |"
    print(line, flush=True)


def mr():
    import folds

    scores = {}
    for case in folds.CASES:
        found = folds.out_of_fold(case)
        truth, mask = folds.pair(case.image, case.mask)[1].axial(), found.mask.axial()
        corrector, blind = Corrector(mask, found.probability), Corrector(mask)
        results = {
            "Automatic": mask,
            "Two slices, pasted": user.pasted(mask, truth, 2),
            "Two slices": user.mended(corrector, truth, user.worst_slice, 2),
            "Two slices, no probabilities": user.mended(blind, truth, user.worst_slice, 2),
            "Six clicks": user.mended(corrector, truth, user.worst_point, 6),
            "Six clicks, no probabilities": user.mended(blind, truth, user.worst_point, 6),
            "Six clicks, axial only": user.mended(corrector, truth, user.worst_axial_point, 6),
            "Twelve clicks": user.mended(corrector, truth, user.worst_point, 12),
            "Both ends": corrector.apply(user.ends(truth)),
        }
        scores[case.name] = {name: overlap(each, truth) for name, each in results.items()}
    fresh = [case.name for case in folds.CASES if case.columns["fold"] not in TUNING_FOLDS]
    for title, cases in (("All folds", list(scores)), ("The folds not tuned on", fresh)):
        print(f"| {title}, {len(cases)} cases | Dice | Worst | Gain ± SE | Least | Gained |")
        table = {name: [scores[case][name] for case in cases] for name in results}
        for name, values in table.items():
            against = (
                "Two slices, pasted" if "slices" in name and "past" not in name else "Automatic"
            )
            row(name, values, None if name == "Automatic" else table[against])


def ultrasound():
    folder, scores = DATA / "mr-ultrasound" / "deepreg", []
    with (folder / "pairs.csv").open() as file:
        names = [each["case"] for each in csv.DictReader(file)]
    for name in names:
        gland, truth = (
            glandfit.read_structures(folder / f"{name}_{side}.nii.gz").choose().voxels().axial()
            for side in ("mr", "us")
        )
        truth = truth.cropped(15)
        setup = prepare(gland, us_image=folder / f"{name}_us_image.nii.gz")

        def completed(points, name=name, setup=setup, grid=truth.grid):
            try:
                return setup.fit(gland=points).us_gland.voxels(grid)
            except glandfit.InputError as error:
                print(f"{name}, {len(points)} clicks, scores 0: {error}")
                return Volume(np.zeros(grid.shape, bool), grid)

        moved = Grid(
            gland.grid.shape, gland.grid.origin + truth.centroid - gland.centroid, gland.grid.steps
        )
        results = {
            "The MR gland, told the true centre": Volume(
                Volume(gland.array, moved).resampled(truth.grid).array > 0.5, truth.grid
            )
        }
        for first, title in ((user.cross, "on the axes"), (user.extremes, "at the extremes")):
            points = first(truth)
            for _ in range(2):
                points = np.vstack([points, user.worst_point(completed(points), truth).point])
            results[f"Six clicks {title}, and the two worst places"] = completed(points)
        results["Eight clicks, scattered"] = completed(user.scattered(truth, 8, len(scores)))
        scores.append([overlap(each, truth) for each in results.values()])
    print(f"| {len(names)} pairs | Dice | Worst | Gain ± SE | Least | Gained |")
    columns = np.array(scores).T
    for at, name in enumerate(results):
        row(name, columns[at], columns[0] if at else None)


def filling():
    first_weeks = {}
    for path in sorted((DATA / "pelvis-weekly").rglob("*.nii.gz")):
        first_weeks.setdefault(path.name.split("w")[0], path)
    cases = [glandfit.read_structures(path) for path in first_weeks.values()]
    print(f"| {len(cases)} patients | Dice | Worst | Gain ± SE | Least | Gained |")
    for organ, label in (("Rectum", 4), ("Bladder", 3)):
        scores = []
        for structures in cases:
            truth = structures.choose(label).voxels().axial().cropped(10)
            used = np.flatnonzero(truth.array.any((1, 2)))
            drawn = used[np.linspace(0, len(used) - 1, 5).round().astype(int)]
            copied = np.zeros_like(truth.array)
            copied[used] = truth.array[drawn[np.abs(used[:, None] - drawn).argmin(1)]]
            filled = fill([DrawnSlice(0, each, truth.array[each]) for each in drawn], truth.grid)
            scores.append((dice(copied, truth.array), overlap(filled, truth)))
        copied, filled = np.array(scores).T
        row(f"{organ}, the nearest of five slices copied", copied)
        row(f"{organ}, filled in from five slices", filled, copied)


def speed():
    folder = DATA / "promise12"
    scan = glandfit.read_scan(folder / "Case14.nii.gz").volume
    gland = glandfit.read_mask(folder / "Case14_segmentation.nii.gz", scan.grid)
    grid = Grid.around(gland.centroid, (30, 640, 640), (3, 0.3, 0.3))
    shifted = Grid(grid.shape, grid.origin + np.array([1, 2, 2]), grid.steps)
    truth, mask = (Volume(gland.resampled(each).array > 0.5, grid) for each in (grid, shifted))
    corrector = Corrector(mask)
    clicks = user.edits(corrector, truth, user.worst_point, 6)
    slices = user.edits(corrector, truth, user.worst_slice, 6)
    middle = round(grid.to_indices(truth.centroid)[0])
    works = {
        "Preparing, once": lambda: Corrector(mask),
        "One click": lambda: corrector.apply(clicks[:1]),
        "The sixth click": lambda: corrector.apply(clicks),
        "The second slice": lambda: corrector.apply(slices[:2]),
        "The sixth slice": lambda: corrector.apply(slices),
        "An end": lambda: corrector.apply([End("base", grid.to_points([middle + 6, 0, 0]))]),
        "Filling in six slices": lambda: fill(slices, grid),
    }
    print(f"| A gland of {truth.volume_ml:.0f} ml | CPU time |")
    for name, work in works.items():
        times = []
        for _ in range(7):
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
        print(f"| {name} | {1000 * np.median(times):.0f} ms |")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (mr, ultrasound, filling, speed)}
    for part in sys.argv[1:] or parts:
        parts[part]()
