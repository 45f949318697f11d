"""M-reps of other organs: weekly rectums, finer lattices, and a model of a whole pelvis.

`python benchmarks/medial_organs.py [rectums|lattices|pelvis]...` takes 100, 20 and 60 seconds.
"""

import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from common import DATA
from medial_accuracy import ellipsoid_dice, kidney, show

import glandfit
from glandfit import medial
from glandfit.geometry import Grid
from glandfit.io.tables import encode_table
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget
from glandfit.pipeline.shape.files import dice_of

WEEKS = sorted((DATA / "pelvis-weekly").glob("*.nii.gz"))
LABELS = "3=Bladder,4=Rectum,5=Prostate"
SAMPLES = 30


def rectums():
    """Each is scored against its mask as it was drawn, with the lattice that the cohort gets."""
    masks = [glandfit.read_mask(path, structure=4) for path in WEEKS]
    masks = [mask.cropped(15) for mask in masks]
    targets = [MaskTarget.of(mask) for mask in masks]
    model, start = generic_model(targets), time.process_time()
    fits = [medial.fit(target, model) for target in targets]
    seconds = (time.process_time() - start) / len(fits)
    print(f"Rectums at {model.mean.lattice}: {seconds:.2f} CPU s each")
    dice = [dice_of(*each) for each in zip(fits, masks, strict=True)]
    show("full fit", dice)
    show("ellipsoid", [ellipsoid_dice(mask) for mask in masks])
    print("  lowest", [(WEEKS[at].name, round(dice[at], 3)) for at in np.argsort(dice)[:5]])
    print(f"  legal {sum(each.legality.legal for each in fits)} of {len(fits)}")


def lattices():
    structures = DATA / "formats" / "eclipse-phantom" / "rtstruct.dcm"
    organs = {
        "The phantom's rectum": glandfit.read_mask(structures, structure="rectum"),
        "The phantom's bladder": glandfit.read_mask(structures, structure="bladder"),
        "A weekly rectum": glandfit.read_mask(WEEKS[0], structure=4),
        "A weekly bladder": glandfit.read_mask(WEEKS[0], structure=3),
        "A synthetic kidney": kidney(),
    }
    for name, mask in organs.items():
        sizes = ("3x3", "4x4", "8x3", "8x4", "12x4", "auto")
        fits = [glandfit.fit_shape(mask, lattice=each) for each in sizes]
        cells = (f"{each.figure.lattice} {each.dice:.3f}" for each in fits)
        print(f"{name}, {mask.volume_ml:.1f} ml: {', '.join(cells)}", flush=True)


def shared_ml(figures):
    """The most that any two enclose together, counted in 1 mm voxels."""
    surfaces = [medial.surface_of(each) for each in figures.values()]
    grid = Grid.covering(np.concatenate([each.vertices for each in surfaces]), 1.0)
    masks = [each.rasterised(grid).array for each in surfaces]
    return max(np.count_nonzero(a & b) for a, b in combinations(masks, 2)) / 1000


def pelvis():
    """Each patient's first week."""
    first = {path.name[:4]: path for path in reversed(WEEKS)}
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder) / "cases.csv"
        manifest.write_bytes(encode_table({"mask": str(path)} for path in sorted(first.values())))
        names = ["Bladder", "Rectum", "Prostate"]
        built = glandfit.build_shape_model(manifest, structure=names, labels=LABELS, jobs=1)
    model, start = built.model, time.process_time()
    print(built, built.to_json()["fits"], f"ten modes hold {model.shares[:10].sum():.2f}")
    rows = []
    for scores in model.random_scores(SAMPLES):
        raw, mended = model.raw_figures(scores), model.figures(scores)
        moves = [np.linalg.norm(raw[name].ends - mended[name].ends, axis=1) for name in names]
        legal = [all(medial.legality_of(f).legal for f in each.values()) for each in (raw, mended)]
        rows.append([*legal, shared_ml(raw), shared_ml(mended), np.concatenate(moves).mean()])
    rows = np.array(rows)
    for column, stage in enumerate(("As drawn", "Mended")):
        shared = rows[:, 2 + column]
        print(
            f"{stage}: {rows[:, column].sum():.0f} of {SAMPLES} legal, "
            f"{np.count_nonzero(shared)} overlap, by {shared.max():.2f} ml at most"
        )
    print(
        f"Mending moves spoke ends {rows[:, 4].mean():.2f} mm, in the worst {rows[:, 4].max():.2f}"
    )
    print(f"{(time.process_time() - start) / SAMPLES:.2f} CPU s a sample, with these checks")
    return built


if __name__ == "__main__":
    for part in sys.argv[1:] or ("rectums", "lattices", "pelvis"):
        {"rectums": rectums, "lattices": lattices, "pelvis": pelvis}[part]()
