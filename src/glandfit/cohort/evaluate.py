"""Scoring structures against references: one pair, or two folders."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glandfit.anatomy import PROSTATE
from glandfit.cohort.discovery import check_distinct, read_cohort
from glandfit.cohort.pairing import UNNAMED, Pair, paired_structures
from glandfit.errors import InputError
from glandfit.geometry import Structures, Volume
from glandfit.io.files import PathLike, existing, is_path, stem_of, suffix_of
from glandfit.io.limits import check_size
from glandfit.io.output import encode_json, save_file
from glandfit.io.placing import check_frame, placed
from glandfit.io.read import read_structures
from glandfit.io.tables import TABLE_SUFFIXES, encode_table
from glandfit.measures.overlap import METRICS, score
from glandfit.parallel import Progress, silent

if TYPE_CHECKING:
    from glandfit.io.label_names import Labels
    from glandfit.io.read import StructureSource

    Pairs = dict[str, tuple[StructureSource | None, StructureSource]]

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores of predictions against references.

    Attributes:
        cases: A row for each structure of each case, the gland first: `case`, `structure`, `dice`,
            `hd95_mm`, `mean_distance_mm`, `surface_dice` and `volume_difference_percent`, and the
            same after `apex_`, `middle_` and `base_`. A third that a thin structure lacks is NaN.
        without_prediction: The cases that have none. They score Dice 0.
        without_reference: The cases that have none. They are not scored.
        notes: Sentences on the structures that were not scored, or were paired across names.

    Example:
        >>> glandfit.evaluate("mask.nii.gz", "reference.nii.gz").summary["mean"]["dice"]
        1.0
    """

    cases: list[dict[str, Any]]
    without_prediction: Sequence[str] = ()
    without_reference: Sequence[str] = ()
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        return (
            f"<Evaluation: {len(self.cases)} scored, mean Dice {self.summary['mean']['dice']:.3f}>"
        )

    def _repr_html_(self) -> str:
        from glandfit.report.notebook import notebook_html

        rows = [{key: row[key] for key in ("case", "structure", *METRICS)} for row in self.cases]
        return notebook_html("Evaluation", self.summary["mean"], reasons=self.notes, rows=rows)

    @property
    def structures(self) -> dict[str, dict[str, dict[str, float]]]:
        """For each structure, the `mean`, `median` and `worst` of each score over the cases."""
        names = dict.fromkeys(row["structure"] for row in self.cases)
        return {n: summarise([row for row in self.cases if row["structure"] == n]) for n in names}

    @property
    def summary(self) -> dict[str, dict[str, float]]:
        """The same for the prostate alone, or else for the first structure."""
        found = self.structures
        return found.get(PROSTATE.name) or next(iter(found.values()))

    def to_json(self) -> dict[str, Any]:
        """Plain values, with null for an infinite distance and for what was not scored."""
        return finite(
            {
                "format_version": FORMAT_VERSION,
                "summary": self.summary,
                "structures": self.structures,
                "cases": self.cases,
                "without_prediction": list(self.without_prediction),
                "without_reference": list(self.without_reference),
                "notes": list(self.notes),
            }
        )

    def save(self, path: PathLike) -> Path:
        """Write `.json` or `.csv`, by the extension, and return the path."""
        if suffix_of(path) not in (".csv", ".json"):
            raise InputError(f"{path} must end in .csv or .json.")
        as_json = suffix_of(path) == ".json"
        return save_file(path, encode_json(self.to_json()) if as_json else encode_table(self.cases))


def evaluate(
    prediction: StructureSource,
    reference: StructureSource,
    *,
    structure: str | int | None = None,
    labels: Labels | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score each structure against the reference of its name, whole and by thirds.

    A reference whose prediction is empty or missing gets Dice 0 and infinite distances.

    Args:
        prediction: A file of structures, one in memory, or a cohort of them.
        reference: The same. Two cohorts are paired by their cases' names.
        structure: The one structure to score, by its name or number in the references.
        labels: Names for the labels of a label map on either side, as in `"1=PZ,2=TZ"`.
        progress: Called with the stage's name, the cases done and the cases in all.

    Returns:
        Dice, HD95 and mean surface distance in millimetres, surface Dice, and volume difference.

    Raises:
        InputError: A file is refused, its labels have no names, or the two share no structure.

    Example:
        >>> scores = glandfit.evaluate("edited_rtstruct.dcm", "edited_rtstruct.dcm")
        >>> [(row["structure"], row["dice"]) for row in scores.cases]
        [('Prostate', 1.0), ('Bladder', 1.0)]
    """
    many = [_is_cohort(each) for each in (prediction, reference)]
    cases: Pairs
    spare: list[str] = []
    if all(many):
        cases, spare = _paired(prediction, reference)
    elif any(many):
        raise InputError(
            "One input is a folder and the other is not. Give two masks or two folders."
        )
    else:
        cases = {stem_of(reference) if is_path(reference) else "case": (prediction, reference)}
    rows, main = list[dict[str, Any]](), list[dict[str, Any]]()
    notes, predicted = list[str](), set[str]()
    # In a set of plain masks, label 1 means "inside", and is not the structure that --labels names.
    asked = labels is not None or structure is not None
    numbered = [
        asked and any(_is_numbered(pair[side]) for pair in cases.values()) for side in (0, 1)
    ]
    names = [labels if each or not any(numbered) else None for each in numbered]
    kinds = []
    for done, (case, (ours, theirs)) in enumerate(cases.items(), 1):
        found = None if ours is None else read_structures(ours, names[0])
        expected = read_structures(theirs, names[1])
        if found is not None:
            check_frame(expected, found.frame_of_reference)
            notes += [*found.notes, *expected.notes]
        for pair in paired_structures(found, expected, structure, notes, numbered=numbered[0]):
            scores = score(*_on_one_grid(pair, found, expected))
            rows.append({"case": case, "structure": pair.name, **scores.row()})
            predicted |= {pair.name} if pair.prediction else set()
            main += rows[-1:] * pair.is_main
            kinds += [pair.reference.kind] * pair.is_main
        progress("Scoring", done, len(cases))
    if len(main) < len(rows):
        main = [row for row, kind in zip(main, kinds, strict=True) if kind in (None, PROSTATE)]
    # The gland is one row of the summary, whatever each case's file calls it.
    stated = Counter(row["structure"] for row in main if row["structure"] != UNNAMED)
    gland = (
        PROSTATE.name
        if PROSTATE.name in predicted
        else max(stated, key=stated.__getitem__, default=UNNAMED)
    )
    for row in main:
        row["structure"] = gland
        predicted.add(gland)
    # A reference's other organs are no misses of a method that never draws them.
    if unscored := sorted({row["structure"] for row in rows} - predicted):
        notes.append(f"In no prediction, so not scored: {', '.join(unscored)}.")
    rows = [row for row in rows if row["structure"] in predicted]
    if not rows:
        raise InputError(f"The two share no structure. {' '.join(notes)} Choose with --structure.")
    missing = [name for name, pair in cases.items() if pair[0] is None]
    return Evaluation(rows, missing, spare, list(dict.fromkeys(notes)))


def summarise(rows: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    """The mean, median and worst of each metric, over every case that has it."""
    summary: dict[str, dict[str, float]] = {"mean": {}, "median": {}, "worst": {}}
    for key in (key for key in rows[0] if key.endswith(METRICS)):
        values = np.array([row[key] for row in rows], float)
        values = values if np.isnan(values).all() else values[~np.isnan(values)]
        worst = values.argmin() if key.endswith("dice") else np.abs(values).argmax()
        found = (values.mean(), np.median(values), values[worst])
        for statistic, value in zip(summary.values(), found, strict=True):
            statistic[key] = float(value)
    return summary


def finite(value: Any) -> Any:
    """JSON has no infinity, so it becomes null."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_numbered(source: StructureSource | None) -> bool:
    """Whether it has several structures, or one under a number that plain masks don't use."""
    if source is None:
        return False
    found = read_structures(source)
    return len(found) > 1 or (found.format == "labels" and found[0].number not in (1, 255))


def _is_cohort(source: StructureSource) -> bool:
    return is_path(source) and (existing(source).is_dir() or suffix_of(source) in TABLE_SUFFIXES)


def _paired(predictions: Any, references: Any) -> tuple[Pairs, list[str]]:
    """Each reference with its prediction if it has one, and the predictions left over."""
    predicted, expected = (read_cohort(each, "masks") for each in (predictions, references))
    check_distinct(predicted, predictions)
    check_distinct(expected, references)
    found = {case.name: case.mask for case in predicted}
    if not found.keys() & {case.name for case in expected}:
        raise InputError(
            f"No case in {predictions} (such as {predicted[0].name}) has the name of one in "
            f"{references} (such as {expected[0].name}). Give the pairs the same names."
        )
    pairs: Pairs = {case.name: (found.get(case.name), case.mask) for case in expected if case.mask}
    return pairs, [name for name in found if name not in pairs]


def _on_one_grid(
    pair: Pair, found: Structures | None, expected: Structures
) -> tuple[Volume, Volume]:
    """On the reference's voxels, extended as far as the prediction reaches.

    Contours and meshes have no voxels of their own, and take the other file's.
    """
    own = found.grid if found else None
    if expected.grid or not pair.reference.is_solid:
        placed(replace(expected, members=(pair.reference,)), expected.grid, solid=True)
    grid = expected.grid or own or pair.reference.voxels().grid
    guests = [pair.reference]
    if pair.prediction is not None and pair.prediction.is_solid:
        guests.append(pair.prediction)
        # Two lesions may well miss each other, but two glands of one scan cannot.
        share_frame = found and found.frame_of_reference and expected.frame_of_reference
        is_gland = pair.name == PROSTATE.name or (pair.is_main and not share_frame)
        reach = (own or pair.prediction.extent(grid), pair.reference.extent(grid))
        if is_gland and not all(map(grid.meets, reach)):
            raise InputError(
                f"{found and found.source} and its reference do not overlap in patient "
                "space. Check that they belong to the same scan."
            )
    corners = grid.to_indices(np.concatenate([each.extent(grid).corners for each in guests]))
    window = grid.window(np.rint(corners.min(0)) - 2, np.rint(corners.max(0)) + 3)
    check_size(window.shape, expected.source)
    masks = [each.voxels(window) for each in guests]
    if not masks[0].array.any():
        raise InputError(
            f"{expected.source}: {pair.name!r} is too thin to hold a voxel, so it cannot be scored."
        )
    return masks[1] if masks[1:] else masks[0].with_array(np.zeros(window.shape, bool)), masks[0]
