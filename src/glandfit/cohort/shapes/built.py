"""What `shape build` gives, for one structure or for several, and its files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from glandfit.cohort.batch import folder_names
from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.io.meshes import encode_surface
from glandfit.io.output import encode_json, save_folder
from glandfit.io.tables import encode_table
from glandfit.medial import Figure, Fit, ShapeModel
from glandfit.medial.bootstrap import converged
from glandfit.medial.joint import JointModel, joint_model
from glandfit.medial.model import MIN_CASES
from glandfit.pipeline.shape.exchange import shapeworks_files, vtk_files
from glandfit.pipeline.shape.files import MODEL_FILE, encode_fit, encode_shape_model
from glandfit.pipeline.shape.show import score_columns, summary_of

if TYPE_CHECKING:
    from glandfit.medial.variation import PatientVariation

KIND = "shape build"
CHECKPOINT = "unfinished{}.bootstrap"


@dataclass(frozen=True, eq=False, repr=False)
class ShapeBuild:
    """A new shape model of one structure, and the fits that it was made from.

    Attributes:
        model: The model.
        fits: Each case's fit with the finished model, by name.
        rows: The rows of `scores.csv`.
        failures: The cases that were left out, and why.
        resumed_after: The rounds that were taken from an interrupted run.
        variation: That within and between patients, if some have several scans.

    Example:
        >>> built = glandfit.build_shape_model("masks/", lattice="2x2", rounds=1, jobs=1)
        >>> len(built.fits) == built.model.cases
        True
    """

    model: ShapeModel
    fits: Mapping[str, Fit]
    rows: list[dict[str, Any]]
    failures: Mapping[str, str]
    resumed_after: int = 0
    variation: PatientVariation | None = None

    def __repr__(self) -> str:
        return f"<ShapeBuild {self.model.mean.lattice}: {_counts(self.rows)}>"

    def _repr_html_(self) -> str:
        return _html(self, [self.model.mean])

    @property
    def converged(self) -> bool:
        """Whether another round would have gained little."""
        return converged(self.model)

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`."""
        return _summary(self, len(self.model.history["match"]))

    def save(self, folder: PathLike) -> Path:
        """Write the model, each case's fit, the scores and the report, and return the folder."""
        fits = {case: {"": fit} for case, fit in self.fits.items()}
        return _save(self, folder, fits, {row["case"]: {"": row["folder"]} for row in self.rows})


@dataclass(frozen=True, eq=False, repr=False)
class JointBuild:
    """A new model of several structures' shapes and relative poses.

    Attributes:
        model: The model.
        parts: The build of each structure by itself, by name.
        fits: By case, and then by structure.
        rows: The rows of `scores.csv`. A case's `dice` is that of its worst structure.
        failures: The cases that were left out, and why.
        variation: That within and between patients, if some have several scans.

    Example:
        >>> both = ["Bladder", "Prostate"]
        >>> glandfit.build_shape_model("pelves/", structure=both).model.names  # doctest: +SKIP
        ('Bladder', 'Prostate')
    """

    model: JointModel
    parts: Mapping[str, ShapeBuild]
    fits: Mapping[str, Mapping[str, Fit]]
    rows: list[dict[str, Any]]
    failures: Mapping[str, str]
    variation: PatientVariation | None = None

    @classmethod
    def of(cls, parts: Mapping[str, ShapeBuild], unread: Mapping[str, str]) -> JointBuild:
        """The joint model of the cases that are in every structure's build."""
        failures = dict(unread)
        for name, part in parts.items():
            failures |= {case: f"{name}: {why}" for case, why in part.failures.items()}
        cases = [case for case in next(iter(parts.values())).fits if case not in failures]
        if len(cases) < MIN_CASES:
            raise InputError(
                f"All the structures could be fitted in only {len(cases)} cases, and statistics "
                f"need at least {MIN_CASES}. Add cases to the cohort."
            )
        fits = {case: {name: part.fits[case] for name, part in parts.items()} for case in cases}
        figures = [{name: fit.smooth for name, fit in each.items()} for each in fits.values()]
        model = joint_model({name: part.model for name, part in parts.items()}, figures)
        own = {name: {row["case"]: row for row in part.rows} for name, part in parts.items()}
        rows = [
            joint_row({name: own[name][case] for name in parts})
            | {"folder": f"cases/{folder}"}
            | score_columns(model.scores(each))
            for case, each, folder in zip(cases, figures, folder_names(cases, cases), strict=True)
        ]
        return cls(model, parts, fits, rows, failures)

    def __repr__(self) -> str:
        return f"<JointBuild of {len(self.parts)} structures: {_counts(self.rows)}>"

    def _repr_html_(self) -> str:
        return _html(self, list(self.model.mean.values()))

    @property
    def converged(self) -> bool:
        """Whether every structure's bootstrap has."""
        return all(part.converged for part in self.parts.values())

    @property
    def resumed_after(self) -> int:
        """The most rounds of any structure that were taken from an interrupted run."""
        return max(part.resumed_after for part in self.parts.values())

    def to_json(self) -> dict[str, Any]:
        """The content of `result.json`, with each structure's own figures under `fits`."""
        keys = ("lattice", "rounds", "converged", "mean_dice", "worst_dice", "review")
        own = {name: part.to_json() for name, part in self.parts.items()}
        fits = {name: {key: each[key] for key in keys} for name, each in own.items()}
        return _summary(self, max(each["rounds"] for each in own.values())) | {"fits": fits}

    def save(self, folder: PathLike) -> Path:
        """Write the model, each case's fits, the scores and the report, and return the folder."""
        names = list(self.parts)
        below = dict(zip(names, folder_names(names, names), strict=True))
        folders = {
            row["case"]: {name: f"{row['folder']}/{below[name]}" for name in names}
            for row in self.rows
        }
        return _save(self, folder, self.fits, folders)


def joint_row(rows: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """One case's row, from those of its structures."""
    every = list(rows.values())
    row = {
        "case": every[0]["case"],
        "status": "review" if _to_review(every) else "pass",
        **{key: min(each[key] for each in every) for key in ("dice", "image_match", "legal")},
        "volume_ml": sum(each["volume_ml"] for each in every),
        "typicality": min(
            (t for each in every if (t := each["typicality"]) is not None), default=None
        ),
        "notes": " ".join(f"{name}: {own['notes']}" for name, own in rows.items() if own["notes"]),
    }
    keys = ("dice", "volume_ml")
    return row | {f"{name}_{key}": own[key] for name, own in rows.items() for key in keys}


def _to_review(rows: Sequence[Mapping[str, Any]]) -> int:
    return sum(row["status"] == "review" for row in rows)


def _counts(rows: Sequence[Mapping[str, Any]]) -> str:
    return f"{len(rows)} cases, {_to_review(rows)} to review"


def _summary(built: ShapeBuild | JointBuild, rounds: int) -> dict[str, Any]:
    dice = [row["dice"] for row in built.rows]
    return summary_of(built.model) | {
        "rounds": rounds,
        "converged": built.converged,
        "mean_dice": round(fmean(dice), 4),
        "worst_dice": round(min(dice), 4),
        "review": _to_review(built.rows),
        "failures": dict(built.failures),
        **({"variation": built.variation.to_json()} if built.variation else {}),
    }


def _html(built: ShapeBuild | JointBuild, means: list[Figure]) -> str:
    from glandfit.report.notebook import notebook_html
    from glandfit.report.shape_picture import figures_picture

    summary = built.to_json()
    facts = {"Mean Dice": summary["mean_dice"], "Worst Dice": summary["worst_dice"]}
    return notebook_html(
        f"Shape model: {_counts(built.rows)}",
        facts,
        reasons=[f"{case} was left out. {why}" for case, why in built.failures.items()],
        rows=built.rows,
        picture=figures_picture(means),
    )


def _save(
    built: ShapeBuild | JointBuild,
    folder: PathLike,
    fits: Mapping[str, Mapping[str, Fit]],
    folders: Mapping[str, Mapping[str, str]],
) -> Path:
    """Write a build whose fits, and their relative folders, are by case and then by structure."""
    from glandfit.report.shape_model import model_report

    rows, failures = built.rows, built.failures
    report = model_report(built.model, cases=rows, failures=failures, variation=built.variation)
    failed = [{"case": case, "status": "error", "notes": why} for case, why in failures.items()]
    files = {
        MODEL_FILE: encode_shape_model(built.model),
        "scores.csv": encode_table(rows + failed),
        "report.html": report.encode(),
        "result.json": encode_json(built.to_json()),
    }
    for case, own in fits.items():
        for name, fit in own.items():
            below = folders[case][name]
            files[f"{below}/medial.json"] = encode_fit(fit)
            files[f"{below}/surface.ply"] = encode_surface(fit.surface, ".ply")
            files |= vtk_files(fit.figure, f"{below}/")
    figures = {case: {name: fit.figure for name, fit in own.items()} for case, own in fits.items()}
    saved = save_folder(folder, files | shapeworks_files(figures, folders), kind=KIND)
    for checkpoint in saved.glob(CHECKPOINT.format("*")):
        checkpoint.unlink(missing_ok=True)
    return saved
