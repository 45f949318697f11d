"""The speed of the medial fit and bootstrap, and Gauss-Newton against conjugate gradients.

`python benchmarks/medial_speed.py [fit|build|gradients|scale]...`
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, GLANDFIT, MANIFEST, whole_process

import glandfit
from glandfit import medial
from glandfit.cohort.discovery import read_cohort
from glandfit.io.tables import encode_table, read_table
from glandfit.medial.objective import gauss_newton
from glandfit.medial.targets import MaskTarget
from glandfit.pipeline.shape.files import dice_of

FIRST_FIT = """
import sys, time, glandfit
from glandfit import medial
mask, model = glandfit.read_mask(sys.argv[1]), glandfit.load_shape_model()
start = time.process_time()
medial.fit(mask, model).surface
print(time.process_time() - start)
"""


def fit():
    paths, model = (
        [case.mask for case in read_cohort(MANIFEST, "masks")],
        glandfit.load_shape_model(),
    )
    times = []
    for mask in map(glandfit.read_mask, paths):
        start = time.process_time()
        medial.fit(mask, model).surface  # noqa: B018
        times.append(time.process_time() - start)
    print(f"One fit: median {np.median(times):.3f} CPU s, slowest {max(times[1:]):.3f} s")
    runs = (
        subprocess.check_output([sys.executable, "-c", FIRST_FIT, path]) for path in paths[::10]
    )
    print(f"The first fit of a process: median {np.median([float(each) for each in runs]):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        print("shape fit:", whole_process(GLANDFIT, "shape", "fit", paths[0], "-o", folder))


def build():
    with tempfile.TemporaryDirectory() as folder:
        print("shape build:", whole_process(GLANDFIT, "shape", "build", MANIFEST, "-o", folder))


class ConjugateGradients:
    """Polak-Ribière with a parabolic line search, on the objective that Gauss-Newton is given.

    It gets the exact gradient, and in each stage it stops as soon as it has done as well.
    """

    def __init__(self, most_steps=400):
        self.most_steps, self.values, self.gradients = most_steps, 0, 0
        self.seconds = self.newton_seconds = 0.0
        self.capped = 0

    def __call__(self, objective, parameters, tolerance):
        def loss(state, edges):
            return 1 - edges.match + (state.penalties.value**2).sum()

        start = time.process_time()
        goal = gauss_newton(objective, parameters, tolerance)
        self.newton_seconds += time.process_time() - start
        goal = loss(goal, objective.edges(goal))

        start = time.process_time()
        state, direction, before, reach = objective.at(parameters), 0.0, None, 0.01
        for _ in range(self.most_steps):
            edges = objective.edges(state)
            if loss(state, edges) <= goal:
                break
            residuals, cost = objective.residuals(state, edges), state.cost(edges)
            gradient = 2 * residuals.value @ residuals.slope
            keep = 0 if before is None else gradient @ (gradient - before) / (before @ before)
            direction = max(keep, 0) * direction - gradient
            direction = direction if direction @ gradient < 0 else -gradient
            slope, before, step = direction @ gradient, gradient, reach / np.linalg.norm(direction)
            self.gradients += 1
            for tries in range(8):
                trial = objective.at(state.parameters + step * direction)
                rise = trial.cost(edges) - cost
                best = -slope * step**2 / (2 * max(rise - slope * step, 1e-15))
                self.values += 1
                if rise < 0 and (tries or 0.7 < best / step < 1.4):
                    break
                step = np.clip(best, step / 10, step * 10)
            else:
                break
            state, reach = trial, step * np.linalg.norm(direction)
        else:
            self.capped += 1
        self.seconds += time.process_time() - start
        return state


def gradients():
    model, rival = glandfit.load_shape_model(), ConjugateGradients()
    masks = [glandfit.read_mask(case.mask) for case in read_cohort(MANIFEST, "masks")[::6]]
    dice = []
    for mask in masks:
        target = MaskTarget.of(mask)
        dice.append(
            [
                dice_of(medial.fit(target, model, optimiser=each), mask)
                for each in (gauss_newton, rival)
            ]
        )
    newton, conjugate = np.mean(dice, 0)
    count = len(masks)
    print(f"Dice of {count} masks: Gauss-Newton {newton:.4f}, conjugate gradients {conjugate:.4f}")
    print(f"Seconds a fit: {rival.newton_seconds / count:.3f} and {rival.seconds / count:.3f}")
    print(f"Ratio {rival.seconds / rival.newton_seconds:.1f}; {rival.capped} stages hit the cap")
    print(f"Gradients a fit: {rival.gradients / count:.0f}; values {rival.values / count:.0f}")


def scale():
    """Three rounds at each size, so that the work for each case is the same."""
    masks = sorted((DATA / "picai-masks").glob("*.nii.gz"))
    for count in (100, len(masks)):
        with tempfile.TemporaryDirectory() as name:
            manifest, output = Path(name) / "cases.csv", Path(name) / "model"
            manifest.write_bytes(encode_table({"mask": str(path)} for path in masks[:count]))
            before = sum(os.times()[2:4])
            cost = whole_process(GLANDFIT, "shape", "build", manifest, "-o", output, "--rounds", 3)
            seconds = sum(os.times()[2:4]) - before
            result = json.loads((output / "result.json").read_bytes())
            rows = read_table(output / "scores.csv", ["case"]).rows
            print(
                f"{count} masks: {seconds / count:.3f} CPU s a case, {cost.megabytes:.0f} MB, "
                f"{len(result['failures'])} failures, "
                f"{sum(r['legal'] == 'True' for r in rows)} legal, "
                f"{sum(r['status'] == 'review' for r in rows)} to review, "
                f"Dice {result['mean_dice']} (worst {result['worst_dice']})",
                flush=True,
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("fit", "build", "gradients", "scale"):
        {"fit": fit, "build": build, "gradients": gradients, "scale": scale}[part]()
