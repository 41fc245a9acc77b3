"""An ONNX graph whose weights are NumPy arrays, so that it can be edited and can exceed protobuf's 2 GB."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 23
CONTRIB = "com.microsoft"
OUTPUT = "output"

_INLINE_BYTES = 1024  # Shapes and axes must be inline for ONNX Runtime to infer shapes.
_ALIGNMENT = 64


@dataclass
class Graph:
    inputs: list[str] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    opset: int = OPSET
    names_used: int = 0

    @classmethod
    def from_proto(cls, model: onnx.ModelProto) -> "Graph":
        return cls(
            inputs=[value.name for value in model.graph.input],
            nodes=list(model.graph.node),
            weights={tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer},
            opset=next(entry.version for entry in model.opset_import if not entry.domain),
        )

    def copy(self) -> "Graph":
        nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in self.nodes]
        return replace(self, nodes=nodes, weights=dict(self.weights))

    def input(self, name: str) -> str:
        if name not in self.inputs:
            self.inputs.append(name)
        return name

    def constant(self, value: Any) -> str:
        name = self._new_name("weight")
        self.weights[name] = np.asarray(value)
        return name

    def op(self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Append a node. An input is a tensor's name or a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or self._new_name(kind)
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def save(self, path: Path, outputs: Sequence[str] = (OUTPUT,)) -> None:
        """Write the graph, with its weights in a file beside it that ONNX Runtime maps instead of reading."""
        used = {name for node in self.nodes for name in node.input}
        weights_path = path.with_suffix(".weights")
        tensors = []
        with weights_path.open("wb") as file:
            for name, array in self.weights.items():
                if name not in used:
                    continue
                if array.nbytes <= _INLINE_BYTES:
                    tensors.append(numpy_helper.from_array(array, name))
                    continue
                file.write(bytes(-file.tell() % _ALIGNMENT))
                tensor = onnx.TensorProto(
                    name=name,
                    dims=array.shape,
                    data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                    data_location=onnx.TensorProto.EXTERNAL,
                )
                place = {"location": weights_path.name, "offset": file.tell(), "length": array.nbytes}
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                file.write(np.ascontiguousarray(array).data)
                tensors.append(tensor)
        inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [1, "tokens"]) for name in self.inputs]
        path.write_bytes(self.to_proto(inputs, tensors, outputs).SerializeToString())

    def to_proto(
        self, inputs: list[onnx.ValueInfoProto], tensors: list[onnx.TensorProto], outputs: Sequence[str] = (OUTPUT,)
    ) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(CONTRIB, 1)]
        graph = helper.make_graph(self.nodes, "model", inputs, results, tensors)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _new_name(self, kind: str) -> str:
        self.names_used += 1
        return f"retr_{kind}_{self.names_used}"
