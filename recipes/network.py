"""Rebuild the shipped network. With the five folds' networks, it takes 85 minutes on one core.

    python recipes/network.py

The folds' networks together label the scans that have no mask, and the zones of the scans that
have none. The shipped network goes on from the first fold's, on all of that and the experts' masks.
Its expected Dice is learnt from what each fold's network does on the cases that it never saw,
and is then shifted by how much surer it is than they are, on scans that are kept from them all.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

from common import BUILD, DATA
from folds import CASES, FOLDS, TASK, calibration, labelled, network

from glandfit.cohort.discovery import read_cohort
from glandfit.io.archive import encode_archive
from glandfit.io.read import read_scan
from glandfit.measures.overlap import dice
from glandfit.network.calibration import features
from glandfit.network.prediction import look_at, predict, sigmoid
from glandfit.network.quantisation import quantised
from glandfit.network.task import PERIPHERAL, Labelled
from glandfit.network.training import train
from glandfit.pipeline.models import SHIPPED

STEPS, PACE = 7000, 0.7
UNLABELLED = ("promise12-unlabelled", "radboud")
UNSEEN_EVERY = 4
LEAST_AGREEMENT = 0.9
"""A scan is left out if any network's gland has a lower Dice than this with their mean."""
MODEL_LABELLED_WEIGHT = 0.7
ZONED_WEIGHT = 2.0
GLAND = TASK.structures[0]


def divided(gland, views):
    """A gland's two zones, as the mean of these views' probabilities."""
    logits = [each.logits(TASK.outputs.index(PERIPHERAL)) for each in views]
    share = sigmoid(np.mean([each.resampled(gland.grid, fill="edge").array for each in logits], 0))
    return gland.with_array(gland.array * share), gland.with_array(gland.array * (1 - share))


def expert_labelled(teachers):
    for case in map(labelled, CASES):
        if case.zones:
            yield replace(case, weight=ZONED_WEIGHT)
        else:
            gland = case.masks[GLAND]
            views = [look_at(case.scan, gland, each) for each in teachers]
            yield replace(case, zones=divided(gland.cropped(5.0), views))


def model_labelled(cases, teachers):
    for case in cases:
        scan = read_scan(case.image).volume
        found = [predict(scan, each) for each in teachers]
        if None in found:
            continue
        grid = found[0].mean.grid
        logits = [each.mean.logits().resampled(grid, fill="edge").array for each in found]
        mean = np.mean(logits, 0)
        agreement = min(dice(each > 0, mean > 0) for each in logits)
        print(f"{case.name}: the networks agree to Dice {agreement:.3f}", flush=True)
        if agreement >= LEAST_AGREEMENT:
            gland = found[0].probability.with_array(sigmoid(mean))
            zones = divided(gland, [each.mean for each in found])
            yield Labelled(scan, {GLAND: gland}, zones, MODEL_LABELLED_WEIGHT)


def change_of_features(cases, model, teachers):
    """How much surer the model is than the folds' networks, of scans that none of them has seen."""
    changes = []
    for case in cases:
        scan = read_scan(case.image).volume
        ours, *theirs = (features(predict(scan, each)) for each in (model, *teachers))
        changes.append(ours - np.mean(theirs, 0))
    print("Its features differ by", np.mean(changes, 0).round(3))
    return np.mean(changes, 0)


def main():
    teachers = [network(fold) for fold in FOLDS]
    unlabelled = [each for name in UNLABELLED for each in read_cohort(DATA / name, "scans")]
    unseen = unlabelled[1::UNSEEN_EVERY]
    taught = [each for each in unlabelled if each not in unseen]
    cases = [*expert_labelled(teachers), *model_labelled(taught, teachers)]
    checkpoint = BUILD / "folds" / "shipped.checkpoint"
    model = train(cases, TASK, steps=STEPS, start=teachers[0], pace=PACE, checkpoint=checkpoint)
    model = quantised(model, cases)
    learnt = calibration(FOLDS).shifted(change_of_features(unseen, model, teachers))
    model = replace(model, calibration=learnt)
    (SHIPPED / "network.model").write_bytes(encode_archive({"network": model.to_section()}))
    print(f"Trained on {model.cases} scans")


if __name__ == "__main__":
    main()
