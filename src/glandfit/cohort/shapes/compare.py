"""`shape compare`: the m-rep against a point distribution model of the same cohort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from glandfit.cohort.shapes.build import bootstrapped, check_options
from glandfit.cohort.shapes.subjects import read_subjects, shape_cases, shown_map
from glandfit.cohort.workers import workers
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Lattice
from glandfit.medial.bootstrap import bootstrap, generic_model
from glandfit.medial.comparison import MedialStatistics, PointStatistics, Quality, qualities
from glandfit.medial.pointmodel import corresponding_points
from glandfit.medial.spaces import SpaceName
from glandfit.parallel import Progress, silent
from glandfit.pipeline.shape.fit import lattice_of
from glandfit.version import __version__

FORMAT_VERSION = 1
KIND = "shape compare"
MAX_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class ShapeComparison:
    qualities: Mapping[str, Sequence[Quality]]
    """For "m-rep" and "point model", at each of several numbers of modes."""
    cases: int
    samples: int
    failures: Mapping[str, str]

    def table(self) -> list[dict[str, Any]]:
        return [
            {"model": name, **asdict(each)}
            for name, curve in self.qualities.items()
            for each in curve
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "cases": self.cases,
            "samples": self.samples,
            "comparison": self.table(),
            "failures": dict(self.failures),
        }

    def save(self, folder: PathLike) -> Path:
        from glandfit.report.shape_cohort import comparison_report

        report = comparison_report(self.qualities, self.cases, self.samples, self.failures)
        files = {
            "comparison.csv": encode_table(self.table()),
            "report.html": report.encode(),
            "result.json": encode_json(self.to_json()),
        }
        return save_folder(folder, files, kind=KIND)


def compare_shape_models(
    cohort: PathLike,
    *,
    lattice: str | Lattice | None = None,
    space: SpaceName = "symmetric",
    samples: int = 100,
    seed: int = 0,
    structure: str | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> ShapeComparison:
    """Build both kinds of model, each with its own correspondence, and measure them alike.

    `samples` random shapes are drawn for each number of modes. For the other arguments, see
    `build_shape_model`.
    """
    size, cases = lattice_of(lattice), shape_cases(cohort)
    check_options(space)
    if not 0 < samples <= MAX_SAMPLES or seed < 0:
        raise InputError(f"Ask for 1 to {MAX_SAMPLES} samples, with a seed of 0 or more.")
    with workers(jobs) as pool:
        subjects, unread = read_subjects(cases, structure, pool, progress)
        targets = {name: subject.target for name, subject in subjects.items()}
        model = bootstrapped(subjects, generic_model(targets.values(), size, space), pool, progress)
        last = next(bootstrap(targets, model, over=shown_map(pool, progress, "Fitting")))
        used = [targets[name] for name in last.fits]
        points = list(corresponding_points(used, shown_map(pool, progress, "Point model")))
        figures = [fit.smooth for fit in last.fits.values()]
        over = shown_map(pool, progress, "Comparing")
        measured = partial(qualities, targets=used, samples=samples, seed=seed, over=over)
        found = {
            "m-rep": measured(partial(MedialStatistics, space=space), figures),
            "point model": measured(PointStatistics, points),
        }
    return ShapeComparison(found, len(used), samples, unread | last.failures)
