"""The appearance model's accuracy and training time: the figures of docs/appearance.md.

python benchmarks/appearance.py folds      five folds, each site, each stage, the worst five
python benchmarks/appearance.py paper      the paper's two tables
python benchmarks/appearance.py others     full-resolution series
python benchmarks/appearance.py training   `glandfit train` on all the cases, as a whole process
python benchmarks/appearance.py pictures   docs/images/appearance-*.png
"""

import sys
from collections import defaultdict

import cv2
import numpy as np
from common import BUILD, DATA, GLANDFIT, MANIFEST, ROOT, whole_process
from folds import CASES, FOLDS, appearance_model, pair, without

from glandfit.appearance import fitting, segment, train
from glandfit.appearance.alignment import fit_levels
from glandfit.appearance.detector import detect
from glandfit.appearance.images import Images, brightness, upright
from glandfit.appearance.stack import depth_in
from glandfit.geometry import Grid
from glandfit.io.read import read_mask, read_scan
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import dice, score
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment.methods import mask_of
from glandfit.report import appearance as pictures_of

OUT = BUILD / "appearance"


def cohort():
    """(case, scan, mask) for every case."""
    return [(case, *pair(case.image, case.mask)) for case in CASES]


def trained(rows):
    return train([scan for _, scan, _ in rows], [mask for _, _, mask in rows])


def found(fit, scan):
    return mask_of(fit.probability, scan) or scan.with_array(np.zeros(scan.grid.shape, bool))


def show(table):
    print(f"{'':44} cases   mean median  worst  under 0.70")
    for name, values in table.items():
        each = np.array(values)
        figures = f"{each.mean():6.3f} {np.median(each):6.3f} {each.min():6.3f}"
        print(f"{name:44} {len(each):5} {figures} {(each < 0.7).sum():5}")


def stages(scan, mask, model):
    """Dice after each stage of `segment`, and with one stage left out."""
    images, shape = Images.of(brightness(upright(scan))), model.shape
    image, reference = images.contrast, upright(mask)

    def levels(stack):
        return shape.nearest(stack, fit_levels(model.levels, image, stack, shape.size(stack))[0])

    def refined(stack):
        return fitting.classified(image, stack, model)

    def searched(stack):
        return (stack + fitting.search_again(images, stack, model).mean(0)) / 2

    best = detect(images.coarse, model.detector, 1)[0]
    placed = best.centre + best.size * shape.mean
    wide = fitting.locate(images, model)
    rough = fitting.reoutlined(image, wide, model)
    close = searched(rough)
    stacks = {
        "1 detector": placed,
        "2 wide search": wide,
        "3 rough trees": rough,
        "4 close search": close,
        "5 levels' fit": levels(close),
        "detector and levels' fit alone": levels(placed),
    }
    around = reference.cropped(30).grid
    fields = {name: depth_in(stack, around) for name, stack in stacks.items()} | {
        "all but the rough trees": refined(levels(searched(wide))),
        "all but the close search": refined(levels(rough)),
        "all but the levels' fit": refined(close),
    }
    return {
        name: dice(field.resampled(reference.grid, fill=-9).array > 0, reference)
        for name, field in fields.items()
    }


def overlay(scan, reference, mask):
    """A sagittal and five axial views: the reference in yellow, the fit in red."""
    axes, tiles = scan.grid.axial().directions, []
    for shape, up in [((180, 180, 1), 0), *(((1, 180, 180), up) for up in range(-18, 19, 9))]:
        grid = Grid.around(reference.centroid + up * axes[:, 0], shape, 0.6, axes)
        image = scan.resampled(grid).array.squeeze()
        grey = np.clip(image / (np.percentile(image, 98) + 1), 0, 1) ** 0.7
        tile = cv2.cvtColor((255 * grey).astype(np.uint8), cv2.COLOR_GRAY2BGR)
        for each, colour in ((reference, (0, 255, 255)), (mask, (0, 0, 255))):
            region = each.resampled(grid, nearest=True).array.squeeze().astype(np.uint8)
            loops, _ = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(tile, loops, -1, colour)
        tiles.append(tile[::-1] if shape[0] > 1 else tile)
    return np.hstack(tiles)


def folds():
    rows, results, by_stage = cohort(), [], defaultdict(list)
    table, others = defaultdict(list), defaultdict(list)
    for fold in FOLDS:
        model, ellipsoid = appearance_model(fold), fixed_ellipsoid(without(fold)[1])
        for case, scan, reference in (row for row in rows if row[0].columns["fold"] == fold):
            mask = found(segment(scan, model), scan)
            results.append((dice(mask, reference), case.name, overlay(scan, reference, mask)))
            for group in ("All", case.columns["site"]):
                table[group].append(results[-1][0])
                table[f"{group}, fixed ellipsoid"].append(dice(ellipsoid(scan.grid), reference))
            for name, value in score(mask, reference).row().items():
                others[name].append(value)
            for name, value in stages(scan, reference, model).items():
                by_stage[name].append(value)
    show(dict(sorted(table.items())) | by_stage)
    for name, values in others.items():
        print(f"{name:44} mean {np.mean(values):7.3f}  median {np.median(values):7.3f}")
    worst = sorted(results, key=lambda each: each[0])[:5]
    cv2.imwrite(str(OUT / "worst.png"), np.vstack([picture for _, _, picture in worst]))
    print("Worst, in worst.png:", ", ".join(f"{name} {value:.2f}" for value, name, _ in worst))


def paper():
    rows, table = cohort(), defaultdict(list)
    tested = [row for row in rows if row[0].columns["paper_test"] == "1"]
    rest = [row for row in rows if row[0].columns["paper_test"] != "1"]
    model, ellipsoid = trained(rest), fixed_ellipsoid([mask for _, _, mask in rest])
    for case, scan, reference in tested:
        nine = [row for row in tested if row[0] is not case]
        baseline = fixed_ellipsoid([mask for _, _, mask in nine])(scan.grid)
        table["1: leave one out"].append(dice(found(segment(scan, trained(nine)), scan), reference))
        table["1: fixed ellipsoid"].append(dice(baseline, reference))

        truth = reference.axial()
        start, stop = truth.bounds()
        middle = (start[0] + stop[0] - 1) // 2
        section = truth.window((middle, 0, 0), (middle + 1, *truth.grid.shape[1:]))
        grid = section.grid
        mask = found(segment(scan, model), scan).resampled(grid, nearest=True)
        centred = Grid.around(section.centroid, (1, 201, 201), grid.spacing, grid.directions)
        ellipse = ellipsoid(centred).resampled(grid, nearest=True)
        table["2: mid-gland slice"].append(dice(mask, section))
        table["2: fixed ellipse, told the true centre"].append(dice(ellipse, section))
    show(table)


def others():
    for path in sorted((DATA / "dicom" / "masks").glob("*.nii.gz")):
        scan = read_scan(DATA / "dicom" / path.name.removesuffix(".nii.gz")).volume
        mask = found(segment(scan, load_models().appearance), scan)
        print(f"{path.name:44} Dice {dice(mask, read_mask(path, scan.grid)):.3f}")


def training():
    model = OUT / "appearance.model"
    model.unlink(missing_ok=True)
    print(whole_process(GLANDFIT, "train", MANIFEST, "--method", "aam", "-o", model))


def pictures():
    for name in ("shape", "texture", "surface"):
        picture = getattr(pictures_of, f"{name}_modes")(load_models().appearance)
        (ROOT / "docs" / "images" / f"appearance-{name}.png").write_bytes(picture)


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    {each.__name__: each for each in (folds, paper, others, training, pictures)}[sys.argv[1]]()
