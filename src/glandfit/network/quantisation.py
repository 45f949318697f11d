"""A network in 8-bit integers, which runs two to three times as fast."""

import logging
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from glandfit.geometry.grid import Array
from glandfit.network import examples
from glandfit.network.export import from_onnx, to_onnx
from glandfit.network.model import NetworkModel, runtime
from glandfit.network.subjects import Subject
from glandfit.network.task import Labelled
from glandfit.network.views import SIDE

CASES, BATCHES = 12, 6
"""The integers' scales are set on this many training batches, from about this many cases."""
_COSTLY = re.compile("/encoder/|within|join|bottom")
"""The layers that take nine tenths of the time. The others, and the output, stay in floats."""


def quantised(model: NetworkModel, cases: Sequence[Labelled]) -> NetworkModel:
    """The model with an integer copy of its graph, scaled to some of its training cases."""
    runtime()
    from onnxruntime import quantization

    subjects = [Subject.of(each, model.task) for each in cases[:: len(cases) // CASES + 1]]
    random = np.random.default_rng(0)
    batches = (examples.batch(subjects, model.task, random, SIDE) for _ in range(BATCHES))

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(({"slices": each.inputs} for each in batches), None)

    graph = onnx.load_from_string(to_onnx(from_onnx(model.graph), folded=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "network.onnx"
        logging.disable(logging.WARNING)  # It advises a step that the export has already done.
        try:
            quantization.quantize_static(
                graph,
                path,
                Reader(),
                quant_format=quantization.QuantFormat.QOperator,
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                nodes_to_quantize=[n.name for n in graph.graph.node if _COSTLY.search(n.name)],
                per_channel=True,
                reduce_range=True,  # Without VNNI instructions, 8-bit weights would overflow.
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return replace(model, quantised=path.read_bytes())
