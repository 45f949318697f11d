"""Figures 2 and 3 of Dam et al. 2004 again.

`python benchmarks/medial_figures.py` writes two pictures to docs/images.
"""

from dataclasses import replace
from itertools import islice

import numpy as np
from common import MANIFEST, ROOT
from matplotlib.figure import Figure as Plot

import glandfit
from glandfit import medial
from glandfit.cohort.discovery import read_cohort
from glandfit.medial.bootstrap import bootstrap
from glandfit.medial.settings import SMOOTH
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget

IMAGES = ROOT / "docs" / "images"
ROUNDS = 15


def draw(axes, figure, title):
    """From the front."""
    middle, lattice = figure.ends.mean(0), figure.lattice
    surface = medial.surface_of(figure)
    x, _, z = (surface.vertices - middle).T
    axes.tripcolor(
        x, z, surface.faces, np.zeros(len(surface.faces)), cmap="Oranges", vmin=-1, vmax=5
    )
    spokes = figure.segments - middle
    axes.plot(spokes[..., 0].T, spokes[..., 2].T, color="#b3452e", lw=0.5)
    x, _, z = (figure.centres - middle).reshape(lattice.rows, lattice.columns, 3).T
    axes.plot(x, z, "o-", x.T, z.T, "-", color="#27496d", ms=3)
    axes.set(title=title, aspect=1, xlim=(-34, 34), ylim=(-34, 34))
    axes.axis("off")


def convergence(start, model):
    plot = Plot((10, 3.2), layout="constrained")
    generic, *curves = plot.subplots(1, 3, width_ratios=(1, 1.3, 1.3))
    draw(generic, start.mean, "Generic model")
    for axes, key, label in zip(curves, ("match", "dice"), ("Image match", "Dice"), strict=True):
        for prefix, name in (("", "mean"), ("worst_", "worst case")):
            values = model.history[prefix + key]
            axes.plot(range(1, len(values) + 1), values, "o-", label=name)
        axes.set(xlabel="Round", ylabel=label)
        axes.legend()
    plot.savefig(IMAGES / "medial-convergence.png", dpi=90)


def lattices(targets, start, model):
    """As in the paper nothing else holds the atoms, so stiffness, anchors and barrier are off."""
    loose = replace(SMOOTH, stiffness=0.005, slide=0, legality=0)
    variants = {
        "Without R": replace(loose, regularisation=medial.Regularisation(0, 0, 0, 0)),
        "With R": loose,
    }
    plot = Plot((10, 6.4), layout="constrained")
    top, bottom = plot.subplots(2, 3)
    for axes, (name, weights) in zip(top, variants.items(), strict=False):
        rounds = bootstrap(targets, start, settings=medial.Settings(smooth=weights))
        last = next(islice(rounds, ROUNDS - 1, None))
        drawn = last.model.random_scores(100)
        legal = sum(medial.legality_of(last.model.figure(each)).legal for each in drawn)
        print(f"{name}: match {last.model.history['match'][-1]:.3f}, {legal} of 100 samples legal")
        draw(axes, last.model.mean, f"{name}, {ROUNDS} rounds")
    draw(top[2], model.mean, "Shipped model")
    for axes, score in zip(bottom, (-2, 0, 2), strict=True):
        draw(axes, model.figure(np.array([score])), f"Mode 1 at {score:+} SD" if score else "Mean")
    plot.savefig(IMAGES / "medial-lattice.png", dpi=90)


if __name__ == "__main__":
    shipped = glandfit.load_shape_model()
    masks = [glandfit.read_mask(case.mask) for case in read_cohort(MANIFEST, "masks")[::3]]
    targets = dict(enumerate(map(MaskTarget.of, masks)))
    start = generic_model(targets.values(), medial.Lattice())
    convergence(start, shipped)
    lattices(targets, start, shipped)
