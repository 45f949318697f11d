"""Match a week's prostate to its own patient by its scores alone, with each kind of model.

    python benchmarks/shape_matching.py

Both models are of PROMISE12's masks, and never see `pelvis-weekly`. Scores leave out position,
rotation and size. A scan is matched to its nearest, among all the other scans or among the
patients' first scans only. Scans of patients who have no other are there to be mistaken.
"""

import numpy as np
from common import DATA, MANIFEST

import glandfit
from glandfit.cohort.shapes.covariates import patients_of
from glandfit.cohort.shapes.subjects import shape_cases
from glandfit.medial import Settings, fit
from glandfit.medial.comparison import PointStatistics
from glandfit.medial.pointmodel import corresponding_points, matched_points, point_components
from glandfit.medial.targets import MaskTarget
from glandfit.pipeline.shape.inputs import drawn_solid


def targets_of(cases, structure=None):
    return [MaskTarget.of(drawn_solid(case.mask, structure).mask) for case in cases]


def matched(scores, patients):
    """Whether each scan that can be matched is: among all the others, and among first scans."""
    distances = np.linalg.norm(scores[:, None] - scores, axis=2)
    np.fill_diagonal(distances, np.inf)
    first = np.unique(patients, return_index=True)[1]
    among_all = patients[distances.argmin(1)] == patients
    among_first = distances[:, first].argmin(1) == patients
    return among_all[np.bincount(patients)[patients] > 1], np.delete(among_first, first)


def main():
    cases = shape_cases(DATA / "pelvis-weekly" / "cases.csv")
    patients, targets = patients_of(cases, "patient"), targets_of(cases, "5")
    model = glandfit.load_shape_model()
    medial = np.array(
        [fit(each, model, settings=Settings(detailed=None)).scores for each in targets]
    )
    components = point_components(corresponding_points(targets_of(shape_cases(MANIFEST))))
    analysed = PointStatistics(components).analysed
    points = np.array([analysed(each)[0] for each in matched_points(targets, components)])
    kinds = {"baseline: volume alone": np.log([[each.size] for each in targets])}
    for modes in (10, 20):
        kinds[f"m-rep, {modes} modes"] = medial[:, :modes]
        kinds[f"point model, {modes} modes"] = points[:, :modes]
    print(f"{len(cases)} scans of {patients.max() + 1} patients     among all  among first scans")
    for name, scores in kinds.items():
        shares = (
            f"{each.sum()}/{len(each)} {each.mean():.0%}" for each in matched(scores, patients)
        )
        print(f"{name:26}" + "".join(f"{share:>15}" for share in shares))


if __name__ == "__main__":
    main()
