"""Is the expected Dice right, and does the verdict stop what is wrong? All out of fold.

    python benchmarks/verdict.py [expected] [radiotherapy] [impostors] [aam]

Each fold is judged with a calibration that was learnt on the other four. The degraded scans and
the implants are simulations, and share no code with the training or with the calibration.
The results are kept in build/folds/*/results.pickle: delete those after a change.
"""

import pickle
import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from common import BUILD, DATA
from folds import CASES, FOLDS, calibration, held_out, models, network, pair
from radiotherapy_simulation import DEGRADATIONS, IMPLANTS, SPACERS, simulate
from verdict_impostors import impostors

from glandfit import medial
from glandfit.io.read import read_scan
from glandfit.measures.overlap import dice
from glandfit.network.calibration import GOOD_DICE
from glandfit.pipeline.models import Models, load_models
from glandfit.pipeline.segment.judgement import judge
from glandfit.pipeline.segment.methods import find_gland

EVERY = 4
"""Impostors and planning scans are made from one case in this many."""
GEL_SHARE = 0.2
"""A contour has left the gel out if it holds less than this share of it."""
SEVERITIES = (0.5, 1.0, 2.0)
REAL = {
    "ADC map, real": next((DATA / "dicom" / "ProstateX-0000").glob("*ADC*"), None),
    "CT of the abdomen, real": DATA / "formats" / "dcmqi-seg" / "ct-3slice",
    "ultrasound of a prostate, real": DATA / "mr-ultrasound" / "pellicer" / "ID0001_US_img.nrrd",
}


@cache
def calibrated(fold):
    learnt = calibration([each for each in FOLDS if each != fold])
    return Models.of({"network": replace(network(fold), calibration=learnt).to_section()})


def judged(scan, trained, method="best"):
    """The verdict and the finding, as `segment` reaches them once it has accepted a scan."""
    finding = find_gland(scan, trained, method)
    shape = finding.mask and medial.fit(finding.mask, trained.shape)
    return judge(scan, finding, shape), finding


def conditions(number):
    """What is done to the case with this number. Cases take turns, so that each is met alike."""
    spacers, implants, faults = list(SPACERS), list(IMPLANTS), list(DEGRADATIONS)
    yield from ((spacers[(number + turn) % 6], {}) for turn in (0, 3))
    yield implants[number % 4], {}
    for turn in (0, 2):
        yield faults[(number + turn) % 4], {"severity": SEVERITIES[(number + turn) % 3]}
    if number % EVERY == 0:
        yield "planning", {}


@cache
def results(fold):
    """A row for each of a fold's scans, clean and simulated. Kept in build/folds/."""
    path = BUILD / "folds" / fold / "results.pickle"
    if path.exists():
        return pickle.loads(path.read_bytes())
    rows = []
    for case in held_out(fold):
        scan, truth = pair(case.image, case.mask)
        made = [("clean", scan, truth, None)]
        for name, sizes in conditions(CASES.index(case)):
            each = simulate(name, scan, truth, case.name, **sizes)
            made.append((name, each.scan, each.gland, each.added))
        for name, image, gland, added in made:
            verdict, finding = judged(image, calibrated(fold))
            row = {"case": case.name, "condition": name, "verdict": verdict}
            row |= {"dice": 0.0, "expected": (0.0, 0.0, 0.0), "inside": 1.0}
            if mask := finding.mask:
                row |= {"dice": dice(mask, gland), "expected": finding.expected_dice}
                row["inside"] = added and (mask.array & added.array).sum() / added.array.sum()
            rows.append(row)
    path.write_bytes(pickle.dumps(rows))
    return rows


def rows_of(names):
    return [row for fold in FOLDS for row in results(fold) if row["condition"] in names]


def passing(rows):
    return f"{sum(row['verdict'].level == 'pass' for row in rows)} of {len(rows)}"


def expected():
    print(
        "| Scans | Count | Mean miss | A constant's | Ratio | In range | Poor: pass | Good: pass |"
    )
    print("| --- " * 8 + "|")
    sets = {"Clean": ["clean"], "Degraded": DEGRADATIONS, "Both": ["clean", *DEGRADATIONS]}
    for name, names in sets.items():
        rows = [row for row in rows_of(names) if row["dice"] > 0]
        true = np.array([row["dice"] for row in rows])
        value, low, high = np.array([row["expected"] for row in rows]).T
        # The best constant there is: the median of these very results.
        miss, constant = np.abs(value - true).mean(), np.abs(np.median(true) - true).mean()
        poor, good = ([r for r in rows if (r["dice"] < GOOD_DICE) == bad] for bad in (True, False))
        print(
            f"| {name} | {len(rows)} | {miss:.3f} | {constant:.3f} | {miss / constant:.2f} | "
            f"{np.mean((low <= true) & (true <= high)):.0%} | {passing(poor)} | {passing(good)} |"
        )
    lost = [row["verdict"].level for row in rows_of(sets["Both"]) if row["dice"] == 0]
    print(f"Not counted above, since no gland was found: {dict(Counter(lost))}")
    for row in rows_of(["clean"]):
        if row["dice"] < GOOD_DICE or row["verdict"].level != "pass":
            print(
                f"{row['case']}, {row['dice']:.3f}:", row["verdict"].level, *row["verdict"].reasons
            )


def radiotherapy():
    clean = {row["case"]: row["dice"] for row in rows_of(["clean"])}
    print("| Simulated | Dice | Without it | Worst | Gel left out | Pass | Wrong ones that pass |")
    print("| --- " * 7 + "|")
    sets = {name: [name] for name in SPACERS} | {"all spacers": SPACERS}
    for name, names in (sets | {name: [name] for name in (*IMPLANTS, "planning")}).items():
        rows, is_gel = rows_of(names), "spacer" in name
        leaked = [is_gel and row["inside"] >= GEL_SHARE for row in rows]
        wrong = [r for r, leak in zip(rows, leaked, strict=True) if leak or r["dice"] < GOOD_DICE]
        dices = [row["dice"] for row in rows]
        print(
            f"| {name} | {np.mean(dices):.3f} | {np.mean([clean[r['case']] for r in rows]):.3f} | "
            f"{min(dices):.3f} | {f'{leaked.count(False)} of {len(rows)}' * is_gel} | "
            f"{passing(rows)} | {passing(wrong)} |"
        )


def stopped(method):
    """What becomes of inputs that must never pass, and with `aam`, of the clean scans too."""
    counts = {}
    for number, case in enumerate(CASES):
        fold = case.columns["fold"]
        trained = calibrated(fold) if method == "best" else models(fold, method)
        scan, truth = pair(case.image, case.mask)
        if method != "best":
            verdict, finding = judged(scan, trained, method)
            good = finding.mask and dice(finding.mask, truth) >= GOOD_DICE
            name = f"Dice {GOOD_DICE} or more" if good else f"Dice under {GOOD_DICE}"
            counts.setdefault(name, Counter())[verdict.level] += 1
        if number % (2 * EVERY) == 0:
            for name, volume in impostors(scan, truth, seed=number // (2 * EVERY)):
                counts.setdefault(name, Counter())[judged(volume, trained, method)[0].level] += 1
    for name, path in REAL.items():
        scan = read_scan(path, any_series=True).volume
        counts[name] = Counter([judged(scan, load_models(), method)[0].level])
    print(f"| `--method {method}` | Pass | Review | Fail |\n" + "| --- " * 4 + "|")
    for name, count in counts.items():
        print(f"| {name} | {count['pass']} | {count['review']} | {count['fail']} |")


if __name__ == "__main__":
    tables = {
        "expected": expected,
        "radiotherapy": radiotherapy,
        "impostors": lambda: stopped("best"),
        "aam": lambda: stopped("aam"),
    }
    for table in sys.argv[1:] or tables:
        tables[table]()
        print(flush=True)
