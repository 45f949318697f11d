"""Whether a fit's spoke ends follow a gland that is turned, stretched, sheared or bent.

`python benchmarks/medial_correspondence.py` takes 30 seconds. It uses the shipped model, on the
Decathlon masks and a third of its own. With another release on the path, it measures that one.
"""

import numpy as np
import SimpleITK as sitk
from common import DATA
from scipy.spatial.transform import Rotation

import glandfit
from glandfit import medial
from glandfit.geometry import Grid, Surface, Volume
from glandfit.geometry.smoothing import smooth_surface


def whole(path):
    """All the labels of a file as one mask."""
    image = sitk.ReadImage(str(path))
    array = sitk.GetArrayFromImage(image) > 0
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Volume(array, Grid(array.shape, image.GetOrigin(), steps[:, ::-1]))


def warps(mask, random):
    """Each kind as a matrix, and the weights of squared offsets."""
    strain, none = random.normal(0, 0.05, (3, 3)), np.zeros((3, 3))
    bend = random.normal(0, 0.04, (3, 3)) / np.cbrt(mask.volume_ml * 750 / np.pi)
    turn = Rotation.from_rotvec(Rotation.random(rng=random).apply([np.radians(25), 0, 0]))
    return {
        "Turn of 25 degrees, voxelised anew": (turn.as_matrix(), none),
        "Stretch along the axes": (np.diag(1 + 2 * strain.diagonal()), none),
        "Stretch, shear and bend": (np.eye(3) + strain + strain.T, bend),
    }


def misses(before, after, warp):
    """How far the warp moves the spoke ends, and how far the new fit's parts are from there."""
    pairs = [
        (before.figure.ends, before.figure.ends),
        (before.figure.ends, after.figure.ends),
        (before.smooth.ends, after.smooth.ends),
        (before.figure.centres, after.figure.centres),
    ]
    return [np.linalg.norm(new - warp(old), axis=1).mean() for old, new in pairs]


def correspondence(masks, model):
    random, rows = np.random.default_rng(0), {}
    for mask in masks:
        surface, centre, kinds = smooth_surface(mask), mask.centroid, warps(mask, random)
        turn, grid = next(iter(kinds.values()))[0], mask.grid
        tilted = Grid(grid.shape, (grid.origin - centre) @ turn + centre, turn.T @ grid.steps)
        fits = medial.fit(mask, model), medial.fit(Volume(mask.array, tilted), model)
        found = misses(*fits, lambda points, c=centre, turn=turn: (points - c) @ turn + c)
        rows.setdefault("Turn of 25 degrees, in the header", []).append(found)
        before = medial.fit(surface, model)
        for name, (matrix, bend) in kinds.items():

            def warp(points, centre=centre, matrix=matrix, bend=bend):
                return centre + (points - centre) @ matrix + (points - centre) ** 2 @ bend

            after = medial.fit(Surface(warp(surface.vertices), surface.faces), model)
            rows.setdefault(name, []).append(misses(before, after, warp))
    print("| Warp | Moves the ends | Missed by | Worst | Share | Smooth figure | Atoms missed by |")
    for name, values in rows.items():
        move, miss, smooth, atoms = np.mean(values, 0)
        cells = move, miss, np.max(values, 0)[1], miss / move, smooth / move, atoms
        print(f"| {name} | " + " | ".join(f"{each:.2f}" for each in cells) + " |")


if __name__ == "__main__":
    for paths in (
        sorted((DATA / "decathlon-masks").glob("*.nii.gz")),
        sorted((DATA / "promise12").glob("*_segmentation.nii.gz"))[::3],
    ):
        print(paths[0].parent.name, len(paths))
        correspondence(map(whole, paths), glandfit.load_shape_model())
