"""Train the models that the accuracy benchmarks use: for each fold, and without BIDMC.

    python benchmarks/folds.py [SPLIT]...

They are kept in build/folds/SPLIT/, and an interrupted network resumes.
"""

import sys
from functools import cache

import numpy as np
from common import BUILD, DATA, MANIFEST

from glandfit import appearance
from glandfit.cohort.discovery import read_cohort
from glandfit.io.archive import encode_archive, read_archive
from glandfit.io.images import read_scan
from glandfit.io.masks import read_mask
from glandfit.network.model import NetworkModel
from glandfit.network.task import Labelled, Task
from glandfit.pipeline.models import Models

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
    labels = read_scan(ZONED[case.name]).volume
    labels = labels.resampled(pair(case.image, case.mask)[0].grid, nearest=True)
    return tuple(labels.with_array(np.rint(labels.array) == label) for label in (1, 2))


def labelled(case):
    scan, mask = pair(case.image, case.mask)
    weight = ZONED_WEIGHT if case.name in ZONED else 1.0
    return Labelled(scan, {TASK.structures[0]: mask}, zones(case), weight)


def without(split):
    """The scans and the masks of all other cases."""
    pairs = [pair(case.image, case.mask) for case in CASES if case not in held_out(split)]
    return tuple(zip(*pairs, strict=True))


def network(split):
    path = BUILD / "folds" / split / "network.model"
    if not path.exists():
        from glandfit.network.encoder import read_encoder
        from glandfit.network.training import train

        checkpoint = path.with_suffix(".checkpoint")
        cases = [labelled(case) for case in CASES if case not in held_out(split)]
        model = train(cases, TASK, steps=STEPS, encoder=read_encoder(), checkpoint=checkpoint)
        path.write_bytes(encode_archive({"network": model.to_section()}))
        checkpoint.unlink()
    return NetworkModel.from_section(read_archive(path).sections["network"])


def appearance_model(split):
    path = BUILD / "folds" / split / "appearance.model"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        model = appearance.train(*without(split))
        path.write_bytes(encode_archive({"appearance": model.to_section()}))
    return appearance.AppearanceModel.from_section(read_archive(path).sections["appearance"])


def models(split, method="best"):
    """The method's models that never saw the split, and the shipped shape model."""
    sections = {"appearance": appearance_model(split).to_section()}
    if method == "best":
        sections["network"] = network(split).to_section()
    return Models.of(sections)


if __name__ == "__main__":
    for name in sys.argv[1:] or (*FOLDS, SITE):
        models(name)
        print(f"Trained without {name}", flush=True)
