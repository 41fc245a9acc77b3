"""Rewrites a graph's linear layers to int8, following their recipes."""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import TensorProto

from retr.models.convert.calibrate import Floats, Recipe, linear_layers, quantise_weights
from retr.models.convert.graph import CONTRIB, OUTPUT, Graph


def quantise(original: Graph, recipes: dict[str, Recipe]) -> Graph:
    graph = original.copy()
    layers = linear_layers(graph)
    rewriter = _Rewriter(graph)
    divisors = {name: rewriter.smooth(name, layers[name], recipe.smoothing) for name, recipe in recipes.items()}
    nodes, graph.nodes = graph.nodes, []
    quantised: dict[str, list[str]] = {}
    for node in nodes:
        name = node.input[0] if node.input else ""
        if name in recipes and any(node is layer for layer in layers[name]):
            zero_point = recipes[name].token_zero_point
            if name not in quantised:
                quantised[name] = rewriter.quantise_input(name, divisors[name], zero_point)
            rewriter.multiply(node, *quantised[name], per_token=zero_point is not None)
        elif node.output[0] not in rewriter.fused:
            graph.nodes.append(node)
    return graph


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.op = graph.op
        self.fused: set[str] = set()
        self.producers = {name: node for node in graph.nodes for name in node.output}
        self.consumers = defaultdict(list)
        for node in graph.nodes:
            for name in node.input:
                self.consumers[name].append(node)

    def smooth(self, name: str, layers: list[Any], smoothing: Floats | None) -> Floats | None:
        """Move the smoothing into weights. Returns what the input must still be divided by at run time."""
        if smoothing is None:
            return None
        for node in layers:
            self._scale_weight(node, 1, smoothing[:, None])
        return None if self._fold(name, np.reciprocal(smoothing), readers=len(layers)) else smoothing

    def quantise_input(self, name: str, divisor: Floats | None, token_zero_point: int | None) -> list[str]:
        """Returns the names of the integers, their scale and their zero point."""
        if divisor is not None:
            name = self.op("Mul", name, np.reciprocal(divisor))
        if token_zero_point is None:
            integers = self.op("DynamicQuantizeLinear", name)
            self.graph.nodes[-1].output.extend([f"{integers}_scale", f"{integers}_zero"])
            return list(self.graph.nodes[-1].output)
        high = self.op("Mul", self.op("ReduceMax", name, [-1]), np.float32(1 / (255 - token_zero_point)))
        low = self.op("Mul", self.op("ReduceMin", name, [-1]), np.float32(-1 / token_zero_point))
        scales = self.op("Max", high, low, np.float32(1e-12))
        flat_scales = self.op("Reshape", scales, [-1])
        zero_point = self.graph.constant(np.uint8(token_zero_point))
        zero_points = self.op("Expand", zero_point, self.op("Shape", flat_scales))
        return [self.op("QuantizeLinear", name, flat_scales, zero_points, axis=-2), scales, zero_point]

    def multiply(self, node: Any, integers: str, scale: str, zero_point: str, *, per_token: bool) -> None:
        weight, weight_scales = quantise_weights(self.graph.weights[node.input[1]])
        output, bias = node.output[0], []
        if not per_token and (addition := self._bias_after(output)):
            output, bias = addition.output[0], ["", addition.input[1]]
            self.fused.add(output)
        product = self.op(
            "MatMulIntegerToFloat",
            *(integers, weight, np.float32(1) if per_token else scale, weight_scales, zero_point, *bias),
            output=None if per_token else output,
            domain=CONTRIB,
        )
        if per_token:
            self.op("Mul", product, scale, output=output)

    def _bias_after(self, name: str) -> Any:
        readers = self.consumers[name]
        return readers[0] if len(readers) == 1 and self._adds_bias(readers[0]) else None

    def _adds_bias(self, node: Any) -> bool:
        return bool(node.op_type == "Add" and np.ndim(self.graph.weights.get(node.input[1], 0)) == 1)

    def _fold(self, name: str, factors: Floats, readers: int = 1) -> bool:
        """Scale a tensor's channels for free, through the weights that produce it, if that can be done."""
        node = self.producers.get(name)
        if node is None or len(self.consumers[name]) != readers:
            return False
        if node.op_type in ("Mul", "Attention"):  # Both are linear in one input: the gate, or the values.
            return self._fold(node.input[1 if node.op_type == "Mul" else 2], factors)
        if self._adds_bias(node):
            if not self._fold(node.input[0], factors):
                return False
        elif node.op_type not in ("MatMul", "LayerNormalization") or node.input[1] not in self.graph.weights:
            return False
        for position in range(1, len(node.input)):
            self._scale_weight(node, position, factors)
        return True

    def _scale_weight(self, node: Any, position: int, factors: Floats) -> None:
        # A new constant, because layers may share the old one.
        node.input[position] = self.graph.constant(self.graph.weights[node.input[position]] * factors)


def halve_embeddings(graph: Graph) -> Graph:
    """Store the embedding tables, which are most of a multilingual model, as half floats."""
    graph = graph.copy()
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        table = graph.weights.get(node.input[0]) if node.op_type == "Gather" else None
        if table is not None and table.dtype == np.float32 and table.ndim == 2:
            rows = graph.op("Gather", table.astype(np.float16), node.input[1])
            graph.nodes[-1].attribute.extend(node.attribute)
            graph.op("Cast", rows, to=TensorProto.FLOAT, output=node.output[0])
        else:
            graph.nodes.append(node)
    return graph


def overflow_test() -> Graph:
    """A graph that gives zeros if the processor multiplies the largest 8-bit values correctly."""
    graph, size = Graph(), 16
    largest = np.full((size, size), 255, np.uint8), np.full((size, size), 127, np.int8)
    product = graph.op("MatMulIntegerToFloat", *largest, np.float32(1), np.float32(1), domain=CONTRIB)
    graph.op("Sub", product, np.float32(255 * 127 * size), output=OUTPUT)
    return graph
