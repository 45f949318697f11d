"""How often the shape statistics find an effect that isn't there, in simulated cohorts.

    python benchmarks/shape_null.py [COHORTS]

Shapes are 30 modes with falling variances and heavy tails. No design's shapes depend on what is
tested. `naive` is the test of the linear model without the adjustment or the patients.
"""

import sys

import numpy as np

from glandfit.statistics.association import associate, whole_test
from glandfit.statistics.design import Design
from glandfit.statistics.discriminant import separation

PERMUTATIONS = 99
SPREADS = 1 / np.arange(1, 31) ** 0.8


def shapes(random, count):
    return random.standard_t(5, (count, len(SPREADS))) * SPREADS


def independent(random, count):
    return shapes(random, count), random.normal(size=count), np.empty((count, 0)), np.arange(count)


def confounded(random, count):
    """Shape follows volume, and so does what is tested."""
    volume = random.lognormal(0, 0.5, (count, 1))
    tested = 1.5 * volume[:, 0] + random.normal(size=count)
    return shapes(random, count) + 2 * volume * shapes(random, 1), tested, volume, np.arange(count)


def repeated(random, count):
    """Patients have one to eight scans, and what is tested is the patient's."""
    patients = np.repeat(np.arange(count), random.integers(1, 9, count))
    values = shapes(random, count)[patients] + 0.6 * shapes(random, len(patients))
    return values, random.normal(size=count)[patients], np.empty((len(patients), 0)), patients


def drifting(random, count):
    """Each patient's shape drifts its own way over the weeks, with no common trend."""
    scans = random.integers(4, 9, count)
    patients, weeks = np.repeat(np.arange(count), scans), np.concatenate([*map(np.arange, scans)])
    values = shapes(random, count)[patients] + 0.3 * shapes(random, len(patients))
    values += 0.2 * (weeks - 3)[:, None] * shapes(random, count)[patients]
    return values, weeks.astype(float), np.empty((len(patients), 0)), patients


def p_values(make, count, seed):
    values, covariate, adjusted, patients = make(np.random.default_rng([seed, count]), count)
    options = {"permutations": PERMUTATIONS, "seed": seed}
    groups = (covariate > np.quantile(covariate, 0.4)).astype(int)
    linear = Design(covariate[:, None], adjusted, patients, make is drifting)
    grouped = Design(groups[:, None], adjusted, patients, make is drifting)
    naive = Design(covariate[:, None], adjusted[:, :0], np.arange(len(values)))
    local = associate(values[..., None], linear, **options)
    return (
        whole_test(values, local, linear, seed=seed)[1],
        local.p_values.min(),
        separation(values, groups, grouped, **options).p_value,
        associate(values[:, None], naive, **options).p_values[0],
    )


if __name__ == "__main__":
    cohorts = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"Share of {cohorts} cohorts with p <= 0.05")
    print(f"{'design':12} patients  regress  any place  classify  naive")
    for make in (independent, confounded, repeated, drifting):
        for count in (12, 30):
            found = np.array([p_values(make, count, seed) for seed in range(cohorts)])
            shares = "".join(f"{share:9.1%}" for share in (found <= 0.05).mean(0))
            print(f"{make.__name__:12} {count:8}{shares}", flush=True)
