"""Fusion on 69 pairs that were made elsewhere, in five folds by patient.

Each pair is judged with constants that were chosen on the other folds. The shipped constants are
chosen on all of them, and are printed at the end.
"""

import csv
from dataclasses import dataclass, replace

import numpy as np
from common import DATA

from glandfit.fusion import Boundary, Guides, orientation, register
from glandfit.fusion.matching import match
from glandfit.fusion.uncertainty import error_terms
from glandfit.pipeline.fuse import checks
from glandfit.pipeline.fuse.run import Setup, prepare

FOLDS = 5


@dataclass(frozen=True)
class Case:
    setup: Setup
    fold: int

    @property
    def glands(self):
        return self.setup.mr.boundary, self.setup.us.boundary

    @property
    def marks(self):
        return self.setup.checked.points

    def errors(self, moved):
        return np.linalg.norm(moved(self.marks[0]) - self.marks[1], axis=1)

    def terms(self, found):
        return error_terms(found, self.marks[0], self.glands[0].beyond_mm(self.marks[0]))

    def by_centroids(self, points):
        return points - self.setup.mr.gland.centroid + self.setup.us.gland.centroid


def two_outlines(mask):
    """(n, 3) points round the axial and the sagittal section through a gland's middle."""
    points = Boundary.of_mask(mask).points
    offsets = np.abs(points - mask.centroid)
    return points[np.minimum(offsets[:, 0], offsets[:, 2]) < 0.5]


def outside():
    import fusion_constants as constants

    folder = DATA / "mr-ultrasound" / "deepreg"
    rows = list(csv.DictReader((folder / "pairs.csv").read_text().splitlines()))
    patients, cases = sorted({int(row["patient"]) for row in rows}), []
    for row in rows:
        stems = [folder / f"{row['case']}_{side}" for side in ("mr", "us")]
        setup = prepare(*(f"{s}.nii.gz" for s in stems), check=[f"{s}.csv" for s in stems])
        cases.append(Case(setup, patients.index(int(row["patient"])) % FOLDS))

    def by_fold(choose, *lists):
        """For each fold, what is chosen without it; and last, what is chosen on all."""
        kept = ([n for n, case in enumerate(cases) if case.fold != k] for k in range(FOLDS + 1))
        return [choose(*([each[n] for n in some] for each in lists)) for some in kept]

    linear = [
        constants.linearised(match(*c.glands, clinical=constants.START), c.marks) for c in cases
    ]
    priors = by_fold(constants.clinical_priors, linear)
    fits = [register(*case.glands, clinical=priors[case.fold]) for case in cases]
    errors = [case.errors(fit.to_us) for case, fit in zip(cases, fits, strict=True)]
    terms = [case.terms(fit.match) for case, fit in zip(cases, fits, strict=True)]
    allowances = by_fold(
        lambda *lists: constants.allowances(*map(np.concatenate, lists)), terms, errors
    )

    baseline = [case.errors(case.by_centroids) for case in cases]
    print(f"\n{len(cases)} outside pairs, in mm:  RMS  worst  ratio  inner  (median)")
    _row("centroids", baseline, baseline)
    _row("fuse", errors, baseline)
    _row("rigid", [c.errors(fit.pose) for c, fit in zip(cases, fits, strict=True)], baseline)
    sparse, guided = [], []
    for case in cases:
        (mr, us), clinical = case.glands, priors[case.fold]
        outlines = Boundary.of_points(two_outlines(case.setup.us.gland))
        sparse.append(match(mr, outlines, clinical=clinical))
        if case.marks.shape[1] > 2:
            guided += [
                *case.errors(match(mr, us, Guides(case.marks[:, :2]), clinical=clinical))[2:]
            ]
    sparse_errors = [case.errors(found) for case, found in zip(cases, sparse, strict=True)]
    _row("two outlines", sparse_errors, baseline)
    print(f"Inner, with the first two given: {np.mean(guided):.2f} ({np.median(guided):.2f})")

    sparse_terms = [case.terms(found) for case, found in zip(cases, sparse, strict=True)]
    for name, some, misses in (("whole", terms, errors), ("outlines", sparse_terms, sparse_errors)):
        factors = (np.r_[1, allowances[case.fold] ** 2] for case in cases)
        radii = np.sqrt(np.concatenate([a @ b for a, b in zip(some, factors, strict=True)]))
        within = np.concatenate(misses) <= radii
        fixed = np.sort(np.concatenate(misses))[within.sum() - 1]
        print(
            f"error95, {name}: holds {within.mean():.1%} of {len(radii)} landmarks, with a median "
            f"of {np.median(radii):.1f} mm. One fixed radius needs {fixed:.1f} mm."
        )

    evidence = [orientation.shape_evidence(*case.glands) for case in cases]
    weights = by_fold(constants.axes_weights, evidence)
    _axes(cases, fits, weights)
    shipped = {**priors[-1].motion, **priors[-1].contour}
    print("CLINICAL", {name: np.round(each, 3).tolist() for name, each in shipped.items()})
    print("ALLOWANCES_MM", allowances[-1].round(1), "WEIGHTS", weights[-1].round(2))


def _row(name, errors, baseline):
    ours, theirs = ([np.sqrt(np.mean(each**2)) for each in some] for some in (errors, baseline))
    inner = np.concatenate([each[2:] for each in errors])
    figures = f"{np.mean(ours):5.2f}  {max(ours):5.1f}  {np.mean(ours) / np.mean(theirs):5.2f}"
    print(f"{name:24}{figures}  {inner.mean():5.2f}  ({np.median(inner):.2f})")


def _axes(cases, fits, weights):
    """Without landmarks. A wrong naming counts as passed even if another check would stop it."""
    passed, others = [], []
    for case, fit in zip(cases, fits, strict=True):
        mr, us = case.glands
        turned = (replace(us, points=us.points @ matrix.T) for matrix in orientation.MATRICES)
        scores = (orientation.shape_evidence(mr, each) @ weights[case.fold] for each in turned)
        passed.append([orientation.rival(each, fit.match.clinical) is None for each in scores])
        sides = case.setup.mr, case.setup.us
        reasons = [
            *checks.about_match(*sides, fit, guided=False),
            *sides[0].reasons,
            *sides[1].reasons,
        ]
        others.append(not reasons)
    passed = np.array(passed)
    every = np.mean(passed[:, 0] & others)
    print(
        f"Right axes: {passed[:, 0].mean():.0%} are accepted, and {every:.0%} pass every check. "
        f"Wrong axes accepted: {passed[:, 1:4].sum()} of {passed[:, 1:4].size} "
        f"flips, and {passed[:, 4:].sum()} of {passed[:, 4:].size} exchanges."
    )
