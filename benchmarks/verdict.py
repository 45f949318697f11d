"""Does the verdict pass good glands, and stop bad ones and impostors? All out of fold.

python benchmarks/verdict.py [best] [aam]
"""

import sys
from collections import Counter

import numpy as np
from common import DATA
from folds import FOLDS, held_out, models, pair
from verdict_impostors import impostors

from glandfit import medial
from glandfit.io.images import read_scan
from glandfit.measures.overlap import dice
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment.judgement import judge
from glandfit.pipeline.segment.methods import find_gland

EVERY = 4
"""Impostors are made from one case in this many."""
REAL = {
    "ADC map, real": next((DATA / "dicom" / "ProstateX-0000").glob("*ADC*"), None),
    "CT of the abdomen, real": DATA / "formats" / "dcmqi-seg" / "ct-3slice",
    "ultrasound of a prostate, real": DATA / "mr-ultrasound" / "pellicer" / "ID0001_US_img.nrrd",
}


def judged(scan, trained, method):
    """The verdict and the mask, as `segment` reaches them once it has accepted a scan."""
    finding = find_gland(scan, trained, method)
    shape = finding.mask and medial.fit(finding.mask, trained.shape)
    return judge(scan, finding, shape), finding.mask


def main(method):
    counts = {f"Dice {band}": Counter() for band in ("0.85 or more", "0.80 to 0.85", "under 0.80")}
    bands, listed = list(counts.values()), []
    for fold in FOLDS:
        trained = models(fold, method)
        for number, case in enumerate(held_out(fold)):
            scan, truth = pair(case.image, case.mask)
            verdict, mask = judged(scan, trained, method)
            overlap = dice(mask, truth) if mask else 0.0
            bands[(overlap < 0.85) + (overlap < 0.8)][verdict.level] += 1
            if verdict.level != "fail":
                found, true = mask.axial().array, truth.axial().array
                wrong, slices = (found ^ true).sum((1, 2)), list(verdict.slices)
                listed.append(
                    (len(slices) / np.count_nonzero(wrong), wrong[slices].sum() / wrong.sum())
                )
            if overlap < 0.85 or verdict.level != "pass":
                print(f"{case.name}, Dice {overlap:.3f}: {verdict.level}", *verdict.reasons)
            if number % EVERY == int(fold) % EVERY:
                for name, volume in impostors(scan, truth, seed=int(fold) + number // EVERY):
                    level = judged(volume, trained, method)[0].level
                    counts.setdefault(name, Counter())[level] += 1
                    if level == "pass":
                        print(f"{case.name}, {name}: pass")
    for name, path in REAL.items():
        scan = read_scan(path, any_series=True).volume
        counts[name] = Counter([judged(scan, load_models(), method)[0].level])

    print("Listed: {:.0%} of the slices, with {:.0%} of the error".format(*np.mean(listed, 0)))
    print(f"| `--method {method}` | Pass | Review | Fail |\n" + "| --- " * 4 + "|")
    for name, count in counts.items():
        print(f"| {name} | {count['pass']} | {count['review']} | {count['fail']} |", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:] or ("best", "aam"):
        main(each)
