"""A trained network, and running it with ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array
from glandfit.network import views
from glandfit.network.calibration import Calibration
from glandfit.network.task import Task
from glandfit.parallel import cores

FORMAT_VERSION = 2
"""Covers the graph's inputs and outputs, and how `views` prepares a scan for it."""
_FIRST_SURVEY_MM = (5.0, 2.0, 2.0)


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A trained network, and what it is for.

    Attributes:
        graph: ONNX, with the weights.
        cases: How many scans it was last trained on.
        steps: Steps of training, with those of any model that it started from.
        task: Its modality and structures.
        version: Its format. Version 1 has the gland as its only output.
        quantised: The same graph in 8-bit integers, which is run in its place. May be empty.
        calibration: What gives its contours an expected Dice, if it has been learnt.
        unlike_t2: Whether its scans were seen to be no T2 MR, so that one can be refused.
    """

    graph: bytes
    cases: int
    steps: int
    task: Task = field(default_factory=Task)
    version: int = FORMAT_VERSION
    quantised: bytes = b""
    calibration: Calibration | None = None
    unlike_t2: bool = False

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of its maps, in order."""
        return self.task.outputs if self.version > 1 else self.task.structures

    @property
    def survey_mm(self) -> tuple[float, float, float]:
        """The voxel size at which it has learnt to search a whole scan."""
        return views.SURVEY_MM if self.version > 1 else _FIRST_SURVEY_MM

    def to_section(self) -> dict[str, Any]:
        return {
            "format_version": self.version,
            "graph": self.graph,
            "cases": self.cases,
            "steps": self.steps,
            "modality": self.task.modality,
            "structures": list(self.task.structures),
            "zones": self.task.zones,
            "normalisation": views.NORMALISATION[self.task.modality],
            "quantised": self.quantised,
            "calibration": self.calibration and asdict(self.calibration),
            "unlike_t2": self.unlike_t2,
        }

    @classmethod
    def from_section(cls, section: Mapping[str, Any]) -> NetworkModel:
        if (version := section["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"The model's network is of a later format ({version}). Upgrade glandfit to use it."
            )
        first = cls(section["graph"], int(section["cases"]), int(section["steps"]), version=version)
        if version == 1:
            return first
        if section["normalisation"] != views.NORMALISATION[section["modality"]]:
            raise ValueError("An unknown normalisation.")
        learnt = section.get("calibration")
        return replace(
            first,
            task=Task(section["modality"], tuple(section["structures"]), section["zones"]),
            quantised=section.get("quantised", b""),
            calibration=Calibration(
                tuple(learnt["weights"]),
                tuple(learnt["misses"]),
                float(learnt["review_below"]),
                int(learnt["cases"]),
            )
            if learnt
            else None,
            unlike_t2=section.get("unlike_t2", False),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Sent to another process, it leaves its session behind."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def run(self, inputs: Array) -> tuple[Array, Array]:
        """(outputs, slices, rows, columns) logits and (slices, 3) scores, for `views.channels`."""
        logits, scores = self._session.run(None, {"slices": np.ascontiguousarray(inputs)})
        return (logits.swapaxes(0, 1) if logits.ndim == 4 else logits[None]), scores

    @cached_property
    def _session(self) -> Any:
        onnxruntime = runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(
                self.quantised or self.graph, options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(
                "The model's network is damaged. Copy the model again, or train a new one."
            ) from error


def runtime() -> ModuleType:
    """ONNX Runtime, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def threads() -> int:
    """Every core up to eight, or the share that OMP_NUM_THREADS gives a worker."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores(), int(share) if share.isdecimal() and int(share) else 8)
