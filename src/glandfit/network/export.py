"""Between the PyTorch network and its ONNX form, which is the only copy of the weights kept."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from glandfit.errors import InputError
from glandfit.network.unet import UNet
from glandfit.network.views import CHANNELS, SIDE

_HALF = ".half"


def to_onnx(network: UNet, *, folded: bool = False) -> bytes:
    """A graph for one slab of any size, with kernels stored in half precision.

    `folded` merges each batch normalisation into its convolution, and keeps single precision.
    """
    buffer = io.BytesIO()
    sizes = {0: "slices", 2: "rows", 3: "columns"}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # The tracing exporter keeps the parameters' names, which `from_onnx` needs.
        torch.onnx.export(
            network.cpu().eval().requires_grad_(),
            (torch.zeros(3, CHANNELS, SIDE, SIDE),),
            buffer,  # type: ignore[arg-type]
            input_names=["slices"],
            output_names=["logits", "signs"],
            dynamic_axes={"slices": sizes},
            opset_version=17,
            do_constant_folding=folded,
            dynamo=False,
        )
    if folded:
        return buffer.getvalue()
    model = onnx.load_from_string(buffer.getvalue())
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            name, values = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, name + _HALF))
            cast = helper.make_node("Cast", [name + _HALF], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model.SerializeToString()


def from_onnx(graph: bytes) -> UNet:
    nodes = onnx.load_from_string(graph).graph
    stored = {
        each.name.removesuffix(_HALF): torch.from_numpy(numpy_helper.to_array(each).copy())
        for each in nodes.initializer
    }
    # The exporter stores equal parameters once.
    for node in nodes.node:
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
    try:
        network = UNet(len(stored["head.bias"]) // 4)
        network.load_state_dict(stored)
    except (KeyError, RuntimeError) as error:
        raise InputError(
            "The model's network is not of the kind that this glandfit trains, so it cannot be "
            "fine-tuned. Start from the shipped model, or from scratch."
        ) from error
    return network
