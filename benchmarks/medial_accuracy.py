"""How closely and how legally m-reps fit expert masks that their model never saw.

Five-fold cross-validation on the manifest's folds, then the Decathlon masks and sparse points.
`python benchmarks/medial_accuracy.py [symmetric|lie|shipped]...`
"""

import sys

import numpy as np
from common import DATA, MANIFEST

import glandfit
from glandfit import medial
from glandfit.cohort.discovery import read_cohort
from glandfit.geometry import Grid, Volume
from glandfit.geometry.contours import trace
from glandfit.geometry.masks import cleaned
from glandfit.measures.overlap import dice
from glandfit.medial.bootstrap import bootstrap, converged
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget
from glandfit.pipeline.shape.files import dice_of

TEN_MODES = medial.Settings(modes=10, elongation=0, smooth=None, detailed=None)
SAMPLES = 100


def show(name, values):
    print(f"  {name:<34} mean {np.mean(values):.4f}  worst {np.min(values):.4f}  n {len(values)}")


def ellipsoid_dice(mask):
    """Of the ellipsoid with the mask's own moments."""
    mask = mask.cropped(15)
    inside = mask.grid.to_points(np.argwhere(mask.array))
    offsets = mask.grid.points() - inside.mean(0)
    return dice((offsets @ np.linalg.inv(5 * np.cov(inside.T)) * offsets).sum(-1) < 1, mask.array)


def cross_validate(space):
    cases = read_cohort(MANIFEST, "masks")
    masks = {case.name: glandfit.read_mask(case.mask) for case in cases}
    targets = {name: MaskTarget.of(cleaned(mask)[0]) for name, mask in masks.items()}
    scores = {key: [] for key in ("full fit", "smooth figure", "pose and ten modes", "ellipsoid")}
    legal_fits, legal_samples = [], []
    for fold in sorted({case.columns["fold"] for case in cases}):
        tested = [case.name for case in cases if case.columns["fold"] == fold]
        trained = {name: target for name, target in targets.items() if name not in tested}
        rounds = bootstrap(trained, generic_model(trained.values(), medial.Lattice(), space))
        model = next(each.model for each in rounds if converged(each.model))
        for name in tested:
            mask, fit = masks[name], medial.fit(targets[name], model)
            ten = medial.fit(targets[name], model, settings=TEN_MODES)
            smooth = medial.surface_of(fit.smooth).rasterised(mask.grid)
            found = dice_of(fit, mask), dice(smooth, mask), dice_of(ten, mask), ellipsoid_dice(mask)
            for values, value in zip(scores.values(), found, strict=True):
                values.append(value)
            legal_fits += [fit.legality.legal, ten.legality.legal]
        drawn = model.random_scores(SAMPLES, int(fold))
        legal_samples += [medial.legality_of(model.figure(each)).legal for each in drawn]
    print(f"Cross-validated, {space}:")
    for name, values in scores.items():
        show(name, values)
    print(f"  legal fits {sum(legal_fits)} of {len(legal_fits)}")
    print(f"  legal samples {sum(legal_samples)} of {len(legal_samples)}")


def outline(mask, axis):
    """The contour in the plane through the centroid, across one axis of the axial array."""
    mask, order = mask.axial(), np.roll(range(3), -axis)
    grid = Grid(np.array(mask.grid.shape)[order], mask.grid.origin, mask.grid.steps[:, order])
    contours = trace(Volume(mask.array.transpose(order), grid))
    ring = max(contours[round(grid.to_indices(mask.centroid)[0])], key=len)
    return ring[np.linspace(0, len(ring), 40, endpoint=False).astype(int)]


def kidney():
    """A bent ellipsoid with a hilum, tilted by 20 degrees."""
    grid = Grid.around((0, 0, 0), 70, (2, 1.5, 1.5))
    x, y, z = np.moveaxis(grid.points(), -1, 0)
    x, z = 0.94 * x - 0.34 * z, 0.34 * x + 0.94 * z
    body = ((x - 14 * (z / 55) ** 2) / 28) ** 2 + (y / 20) ** 2 + (z / 55) ** 2
    return Volume(body + 0.7 * np.exp(-(((x - 28) / 16) ** 2) - (z / 18) ** 2) < 1, grid)


def shipped():
    model = glandfit.load_shape_model()
    masks = [
        glandfit.read_structures(path) for path in sorted((DATA / "decathlon-masks").glob("*.gz"))
    ]
    masks = [glandfit.read_mask(each, structure="1,2" if len(each) > 1 else 1) for each in masks]
    print("Shipped model, Decathlon masks:")
    results = [glandfit.fit_shape(mask) for mask in masks]
    show("full fit", [each.dice for each in results])
    quartiles = np.percentile([each.fit.typicality for each in results], [0, 25, 50, 75])
    print(f"  typicality, lowest and quartiles {quartiles.round(4)}")
    outlines = [np.vstack([outline(mask, 0), outline(mask, 2)]) for mask in masks]
    for name, pick in (("two outlines", slice(None)), ("12 of their points", slice(0, None, 7))):
        pairs = zip(outlines, masks, strict=True)
        show(name, [dice_of(medial.fit(points[pick], model), mask) for points, mask in pairs])
    drawn = model.random_scores(5 * SAMPLES)
    legal = sum(medial.legality_of(model.figure(each)).legal for each in drawn)
    print(f"  legal samples {legal} of {len(drawn)}")
    held = model.shares.cumsum()
    print(f"  ten modes hold {held[9]:.3f}; {np.searchsorted(held, 0.98) + 1} modes hold 0.98")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("symmetric", "lie", "shipped"):
        shipped() if part == "shipped" else cross_validate(part)
