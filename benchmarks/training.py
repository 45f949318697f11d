"""What a step of training costs, and what its optimiser earns.

python benchmarks/training.py step [SOURCE]   beside another release's `src` folder
python benchmarks/training.py optimisers      Muon and AdamW, for 300 steps on the first fold
"""

import os
import subprocess
import sys

import numpy as np
from common import MANIFEST, ROOT

# Written so that release 0.1.0 runs it too. The first steps, which warm the caches, count.
_STEP = """
import sys, time, torch, glandfit
from glandfit.network import training
torch.set_num_threads(1)
times = []
def progress(stage, done, total):
    times.append(time.process_time())
    if done == total:
        print((times[-1] - times[0]) / (len(times) - 1))
        sys.exit()
glandfit.train(sys.argv[1], steps=60, progress=progress)
"""


def step(other=None):
    """The mean CPU time of a step, over the whole course of a training, with its augmentation."""
    _, *rows = MANIFEST.read_text().splitlines()
    rows = [row.split(",") for row in rows[::10]]
    lines = [f"{MANIFEST.parent / row[1]},{MANIFEST.parent / row[2]}" for row in rows]
    (cohort := ROOT / "build" / "step.csv").write_text("\n".join(["image,mask", *lines]))
    sources = [ROOT / "src", *[other] * bool(other)]
    times = {source: [] for source in sources}
    for source in sources * 2:
        settings = {**os.environ, "PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
        words = [sys.executable, "-c", _STEP, cohort]
        times[source].append(float(subprocess.check_output(words, env=settings)))
    for source, each in times.items():
        print(f"{source}: {min(each):.3f} s, {min(each) / min(times[sources[0]]):.2f} times ours")


def optimisers():
    import torch
    from folds import CASES, TASK, held_out, labelled, pair

    from glandfit.measures.overlap import dice
    from glandfit.network import optimisation, training
    from glandfit.network.encoder import read_encoder
    from glandfit.network.prediction import look_at

    cases = [labelled(case) for case in CASES if case not in held_out("0")]

    def adamw(scale):
        def make(groups, precision):
            scaled = [each | {"peak": each["peak"] * scale} for each in groups]
            return torch.optim.AdamW(scaled, weight_decay=0.03, fused=True)

        return make

    kinds = {"Muon": optimisation.Muon, "AdamW, 0.001": adamw(1 / 8), "AdamW, 0.004": adamw(1 / 2)}
    for name, optimisation.Muon in kinds.items():
        model = training.train(cases, TASK, steps=300, encoder=read_encoder())
        scores = []
        for scan, truth in (pair(case.image, case.mask) for case in held_out("0")):
            found = look_at(scan, truth, model).probability.resampled(scan.grid)
            scores.append(dice(found.array > 0.5, truth.array))
        print(f"{name}: Dice {np.mean(scores):.3f} in close-ups framed on the truth", flush=True)


if __name__ == "__main__":
    {"step": step, "optimisers": optimisers}[sys.argv[1]](*sys.argv[2:])
