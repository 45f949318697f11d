"""How often the shape tests find a difference between groups that differ only in pose.

    python benchmarks/shape_pose.py

Each PROMISE12 mask is fitted as it is, and with its header pitched by 20° over the same voxels. The
model is built as `shape classify` builds it, from a cohort of which half is pitched. Each of 100
cohorts then takes 40 cases at random, 20 of them pitched. The control has the same cohorts and
groups with no case pitched, so it shows what chance alone gives.
"""

import numpy as np
from common import MANIFEST
from scipy.spatial.transform import Rotation

from glandfit.cohort.shapes.build import bootstrapped, final_fits
from glandfit.cohort.shapes.subjects import Subject, shape_cases
from glandfit.cohort.workers import workers
from glandfit.geometry import Grid, Volume
from glandfit.medial.aligned import AlignedShapes
from glandfit.medial.groups import analyse_groups
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget
from glandfit.parallel import silent
from glandfit.pipeline.shape.inputs import drawn_solid
from glandfit.statistics.design import Design

COHORTS, SIZE = 100, 40
PITCH = Rotation.from_euler("x", 20, degrees=True).as_matrix()


def subject(mask, turn):
    grid = Grid(mask.grid.shape, turn @ mask.grid.origin, turn @ mask.grid.steps)
    turned = Volume(mask.array, grid)
    return Subject(MaskTarget.of(turned), turned.cropped())


def p_values(fits, groups, seed):
    design = Design(groups[:, None], np.empty((SIZE, 0)), np.arange(SIZE))
    shapes = AlignedShapes.of([{"": fit} for fit in fits])
    found = analyse_groups(shapes, design, permutations=199, seed=seed)
    return found.separation.p_value, found.effect.p_value, found.effect.boundary.p_values.min()


def main():
    level, pitched = {}, {}
    for case in shape_cases(MANIFEST):
        mask = drawn_solid(case.mask).mask
        level[case.name], pitched[case.name] = subject(mask, np.eye(3)), subject(mask, PITCH)
    mixed = {name: (level, pitched)[index % 2][name] for index, name in enumerate(level)}
    with workers(1) as pool:
        start = generic_model(each.target for each in mixed.values())
        model = bootstrapped(mixed, start, pool, silent)
        fits = [final_fits(each, model, pool, silent)[0] for each in (level, pitched)]
    assert len(fits[0]) == len(fits[1]) == len(level)

    groups = np.arange(SIZE) % 2
    print(f"Cohorts of {COHORTS} with p < 0.05:  classify  linear model  any place")
    for title, poses in (("half pitched by 20°", groups), ("control", 0 * groups)):
        found = []
        for seed in range(COHORTS):
            names = np.random.default_rng([seed, SIZE]).permutation(list(level))[:SIZE]
            chosen = [fits[pose][name] for pose, name in zip(poses, names, strict=True)]
            found.append(p_values(chosen, groups, seed))
        print(f"{title:28}" + "".join(f"{n:12}" for n in (np.array(found) < 0.05).sum(0)))


if __name__ == "__main__":
    main()
