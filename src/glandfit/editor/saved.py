"""A result of `segment`, read back from its folder together with its scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from glandfit import anatomy
from glandfit.editor.folder import summary_in
from glandfit.errors import InputError
from glandfit.geometry import Structure, Volume
from glandfit.geometry.structure import Origin
from glandfit.io.images import Scan, read_image
from glandfit.io.read import read_scan, read_structures
from glandfit.measures.margins import Margin
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment.methods import find_gland
from glandfit.pipeline.segment.result import ALL_STRUCTURES, FORMAT_VERSION
from glandfit.pipeline.sources import read_inputs, scan_checksum

_ZONES = "zones.nii.gz"
_WHERE = "Say where the scan is with --scan."


@dataclass(frozen=True, eq=False)
class Saved:
    """A segmentation as its files hold it.

    Attributes:
        summary: The content of `result.json`.
        scan: As it was read.
        inputs: The arguments `scan`, `series` and `model` that it was made with.
        gland: On the scan's grid. It is empty after `fail`.
        zones: Their map, or None.
        others: All structures but the gland, its zones and the margins' targets.
    """

    summary: Mapping[str, Any]
    scan: Scan
    inputs: Mapping[str, Any]
    gland: Volume
    zones: Volume | None
    others: tuple[Structure, ...]

    @property
    def options(self) -> Mapping[str, Any]:
        """Those that `segment` was given."""
        return self.summary["provenance"]["options"]

    @property
    def name(self) -> str:
        """The gland's."""
        return self.options.get("name") or anatomy.PROSTATE.name

    @property
    def margins(self) -> list[Margin]:
        """Those that made its targets."""
        rows = {row["name"]: row for row in self.summary.get("targets", ())}
        return [
            Margin(name, **sizes | {k: rows.get(name, {}).get(k) or "" for k in ("of", "avoid")})
            for name, sizes in self.options.get("margins", {}).items()
        ]

    @property
    def zones_origin(self) -> Origin:
        """How its zones were made."""
        rows = self.summary.get("structures", ())
        return next((row["origin"] for row in rows if row["file"] == _ZONES), "automatic")

    def probability(self) -> Volume | None:
        """The network's map, made again, if the gland came from the network that is here now."""
        provenance = self.summary["provenance"]
        if provenance["method"] != "best" or self.summary.get("edited"):
            return None
        models = load_models(self.inputs.get("model"))
        if models.checksums("best") != provenance["model_sha256"]:
            return None
        return find_gland(self.scan.volume, models, "best").probability


def doubts_in(summary: Mapping[str, Any]) -> tuple[list[str], list[int]]:
    """A result's reasons for review, but for those on targets; and its slices to check, from 0."""
    targets = tuple(f"{row['name']} reaches" for row in summary.get("targets", ()))
    reasons = [each for each in summary.get("reasons", ()) if not each.startswith(targets)]
    return reasons, [number - 1 for number in summary.get("slices_to_check", ())]


def read_saved(folder: Path, first: Path, scan: Path | None, series: str | None = None) -> Saved:
    """Read a result and find its scan.

    Args:
        folder: The result's folder, which has the record of its inputs.
        first: Where its files are: there, or in a folder within.
        scan: Where the scan is, if not where the record says.
        series: The DICOM series, if `result.json` doesn't name it.

    Raises:
        InputError: The scan is not found, or is not the one that was segmented.
    """
    summary, recorded = summary_in(first), read_inputs(folder)
    if summary.get("format_version", 1) > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a later glandfit. Upgrade to edit it.")
    source = scan or recorded.arguments.get("scan")
    if source is None or (scan is None and "scan" in recorded.lost):
        cause = recorded.lost.get("scan", "It does not record its scan.")
        raise InputError(f"The scan of {folder} was not found. {cause} {_WHERE}")
    if (lost := recorded.lost.get("model")) and recorded.arguments["model"] is not None:
        raise InputError(f"{folder} was made with a model of your own. {lost} Put it back.")
    uid = (summary.get("series") or {}).get("uid", "")
    given = {k: recorded.arguments.get(f"us_{k}") for k in ("step", "axes")}
    image = read_scan(
        source, series, any_series=True, drawn_on=uid, step_mm=given["step"], axes=given["axes"]
    )
    grid, has_mask = image.volume.grid, summary["verdict"] != "fail"
    mask = read_image(first / "mask.nii.gz", "mask") if has_mask else None
    if (
        recorded.scan_checksum not in ("", scan_checksum(image.volume))
        or (uid and image.dicom and image.dicom.uid != uid and not recorded.scan_checksum)
        or (mask and not mask.grid.axial().matches(grid.axial()))
    ):
        raise InputError(f"{source} is not the scan that {folder} was made from. {_WHERE}")

    def on_scan(volume: Volume) -> Volume:
        return Volume(volume.axial().array, grid.axial()).resampled(grid, nearest=True)

    rows, zones = summary.get("structures", ()), first / _ZONES
    targets = {row["name"] for row in summary.get("targets", ())}
    others = [r for r in rows[1:] if r["file"] != zones.name and r["name"] not in targets]
    return Saved(
        summary,
        image,
        {
            **recorded.arguments,
            "scan": source.absolute(),
            "series": image.dicom and image.dicom.uid,
        },
        on_scan(mask.with_array(mask.array != 0))
        if mask
        else Volume(np.zeros(grid.shape, bool), grid),
        on_scan(read_image(zones, "zones")) if zones.is_file() else None,
        tuple(_structures(first, others)),
    )


def _structures(folder: Path, rows: list[Mapping[str, Any]]) -> list[Structure]:
    """Volumes come from the one file that keeps their colours and codes."""
    solids = read_structures(folder / ALL_STRUCTURES) if any(r["volume_ml"] for r in rows) else ()
    by_name, found = {each.name: each for each in solids}, []
    for row in rows:
        name = row["name"]
        if name in by_name:
            structure = by_name[name]
        elif row["file"]:
            structure = read_structures(folder / "structures" / Path(row["file"]).name).choose()
        elif (folder / "rtstruct.dcm").is_file():
            structure = read_structures(folder / "rtstruct.dcm").choose(name)
        else:
            continue  # Open lines, which none of a NIfTI scan's outputs ever held.
        found.append(replace(structure, name=name, number=None, origin=row["origin"] or ""))
    return found
