"""Train the models that the accuracy benchmarks use: one set for each fold.

    python benchmarks/folds.py [SPLIT]...

A split is a fold or a site. The models are kept in build/folds/SPLIT/, and an interrupted
network resumes.
"""

import sys
from functools import cache

import numpy as np
from common import BUILD, DATA, MANIFEST

from glandfit import appearance
from glandfit.cohort.discovery import read_cohort
from glandfit.io.archive import encode_archive, read_archive
from glandfit.io.read import read_mask, read_scan
from glandfit.network.calibration import Calibration
from glandfit.network.model import NetworkModel
from glandfit.network.task import Labelled, Task
from glandfit.network.trials import trials
from glandfit.pipeline.models import Models
from glandfit.pipeline.segment.methods import find_gland

STEPS = 4400
FOLDS = ("0", "1", "2", "3", "4")
SITE = "BIDMC"
CASES = read_cohort(MANIFEST)
ZONED = {case.name: case.mask for case in read_cohort(DATA / "zones" / "cases.csv")}
TASK = Task(zones=True)
ZONED_WEIGHT = 1.6
"""The few cases with zones are shown this much more often."""


def held_out(split):
    """The cases of a fold or a site."""
    return [case for case in CASES if split in (case.columns["fold"], case.columns["site"])]


@cache
def pair(image, mask):
    scan = read_scan(image).volume
    return scan, read_mask(mask, scan.grid)


def zones(case):
    """The reference's peripheral zone and the rest, on the scan's grid, or None."""
    if case.name not in ZONED:
        return None
    grid = pair(case.image, case.mask)[0].grid
    return tuple(read_mask(ZONED[case.name], grid, label) for label in (1, 2))


def labelled(case):
    scan, mask = pair(case.image, case.mask)
    weight = ZONED_WEIGHT if case.name in ZONED else 1.0
    return Labelled(scan, {TASK.structures[0]: mask}, zones(case), weight)


def without(split):
    """The scans and the masks of all other cases."""
    pairs = [pair(case.image, case.mask) for case in CASES if case not in held_out(split)]
    return tuple(zip(*pairs, strict=True))


@cache
def network(split):
    path = BUILD / "folds" / split / "network.model"
    if not path.exists():
        from glandfit.network.encoder import read_encoder
        from glandfit.network.quantisation import quantised
        from glandfit.network.training import train

        checkpoint = path.with_suffix(".checkpoint")
        cases = [labelled(case) for case in CASES if case not in held_out(split)]
        model = train(cases, TASK, steps=STEPS, encoder=read_encoder(), checkpoint=checkpoint)
        path.write_bytes(encode_archive({"network": quantised(model, cases).to_section()}))
        checkpoint.unlink()
    return NetworkModel.from_section(read_archive(path).sections["network"])


@cache
def tried(split):
    """The features, the Dice and the case of each trial of a split's network on its own cases."""
    path = BUILD / "folds" / split / "trials.npz"
    if not path.exists():
        rows = [
            (*trial, case.name)
            for case in held_out(split)
            for trial in trials(*pair(case.image, case.mask), network(split))
        ]
        np.savez(path, *map(np.array, zip(*rows, strict=True)))
    return tuple(np.load(path).values())


def calibration(splits):
    """The expected Dice, as learnt from these splits."""
    features, dices, cases = map(np.concatenate, zip(*map(tried, splits), strict=True))
    return Calibration.learn(features, dices, cases)


def trained_section(split, name, train):
    """A model's section, by `train` on all other cases, which is kept for later runs."""
    path = BUILD / "folds" / split / f"{name}.model"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_archive({name: train(*without(split)).to_section()}))
    return read_archive(path).sections[name]


def appearance_model(split):
    section = trained_section(split, "appearance", appearance.train)
    return appearance.AppearanceModel.from_section(section)


@cache
def models(split, method="best"):
    """The models of `best` or `aam` that never saw the split, and the shipped shape model."""
    if method == "best":
        return Models.of({"network": network(split).to_section()})
    return Models.of({"appearance": appearance_model(split).to_section()})


def out_of_fold(case):
    """What the network that never saw a case finds in it."""
    return find_gland(pair(case.image, case.mask)[0], models(case.columns["fold"]), "best")


if __name__ == "__main__":
    for name in sys.argv[1:] or FOLDS:
        network(name), appearance_model(name)
        print(f"Trained without {name}", flush=True)
