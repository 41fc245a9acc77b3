"""Saves the small networks above an encoder as ONNX files, so that they run without torch."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from retr.models.runtime import Feed

_LARGE = 1024  # Values. Smaller tensors include constants that a half float cannot hold.


class Eager:
    """Runs a module as a `Session` runs its export, so that dev scores come from the code that users run."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def run(self, inputs: Feed) -> list[Any]:
        device = next(self._module.parameters()).device
        outputs = self._module(**{name: torch.from_numpy(value).to(device) for name, value in inputs.items()})
        return [output.cpu().numpy() for output in outputs]


def export(module: Any, example: Feed, path: Path) -> None:
    """The first axis of each input may have any length."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(),
            kwargs={name: torch.from_numpy(value) for name, value in example.items()},
            input_names=list(example),
            dynamic_shapes={name: {0: torch.export.Dim.DYNAMIC} for name in example},
            opset_version=20,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    save_halved(program.model_proto, path)


def save_halved(model: onnx.ModelProto, path: Path) -> None:
    """Weights are stored as half floats. ONNX Runtime widens them once, as it loads."""
    graph, casts = model.graph, []
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size > _LARGE:
            casts.append(helper.make_node("Cast", [f"{tensor.name}.half"], [tensor.name], to=onnx.TensorProto.FLOAT))
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{tensor.name}.half"))
    nodes = casts + [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    for part in (*nodes, *graph.input, *graph.output, graph, model):
        part.ClearField("metadata_props")  # Stack traces, with the paths of the machine that trained it.
    graph.ClearField("node")
    graph.ClearField("value_info")
    graph.node.extend(nodes)
    path.write_bytes(model.SerializeToString())
