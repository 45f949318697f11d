"""Train for another modality, as a user would, and test on a third of the patients.

    python benchmarks/ultrasound.py

The images of mr-ultrasound/deepreg are blurred, and their publisher calls them simulated, so this
tests the trainer and says little of clinical ultrasound. It takes seven minutes on one core.
"""

import csv

import numpy as np
from common import BUILD, DATA

import glandfit
from glandfit.io.read import read_mask
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import dice

FOLDER = DATA / "mr-ultrasound" / "deepreg"
MODEL = BUILD / "folds" / "ultrasound.model"


def files(row):
    return FOLDER / f"{row['case']}_us_image.nii.gz", FOLDER / f"{row['case']}_us.nii.gz"


def main():
    rows = list(csv.DictReader((FOLDER / "pairs.csv").read_text().splitlines()))
    unseen = sorted({row["patient"] for row in rows}, key=int)[::3]
    seen = [row for row in rows if row["patient"] not in unseen]
    if not MODEL.exists():
        manifest = MODEL.with_suffix(".csv")
        lines = [",".join(map(str, (*files(row), row["patient"]))) for row in seen]
        manifest.parent.mkdir(parents=True, exist_ok=True)
        manifest.write_text("\n".join(["image,mask,patient", *lines]))
        checkpoint = MODEL.with_suffix(".checkpoint")
        glandfit.train(manifest, modality="us", checkpoint=checkpoint).save(MODEL)
    models = glandfit.load_models(MODEL)
    ellipsoid = fixed_ellipsoid([read_mask(files(row)[1]) for row in seen])
    scores, verdicts = [], []
    for image, mask in (files(row) for row in rows if row["patient"] in unseen):
        result = glandfit.segment(image, model=models)
        truth = read_mask(mask, result.scan.volume.grid)
        found = dice(result.mask, truth) if result.mask else 0.0
        scores.append((found, dice(ellipsoid(truth.grid), truth), result.expected_dice or 0.0))
        verdicts.append(result.verdict)
    network, fixed, expected = np.array(scores).T
    print(f"Trained on {len(seen)} scans, and tested on {len(scores)} of {len(unseen)} patients")
    for name, each in (("Network", network), ("Fixed ellipsoid", fixed)):
        print(f"{name}: mean Dice {each.mean():.3f}, worst {each.min():.3f}")
    print(f"Expected Dice: mean {expected.mean():.3f}, miss {abs(expected - network).mean():.3f}")
    print(f"{verdicts.count('pass')} pass, {verdicts.count('fail')} fail")


if __name__ == "__main__":
    main()
