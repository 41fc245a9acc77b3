"""Graphs written out for T5 and GPT-2: one that reads a prompt, and one that takes a step for a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from retr.models.convert.graph import OUTPUT, Graph
from retr.models.convert.parts import array_of

_INTEGERS = ("ids", "lengths")


@dataclass
class Stepwise(Graph):
    """Its inputs are of any shape, and it has several outputs."""

    outputs: list[str] = field(default_factory=list)

    def to_proto(
        self, inputs: list[onnx.ValueInfoProto], tensors: list[onnx.TensorProto], outputs: Sequence[str] = (OUTPUT,)
    ) -> onnx.ModelProto:
        kinds = {name: onnx.TensorProto.INT64 if name in _INTEGERS else onnx.TensorProto.FLOAT for name in self.inputs}
        typed = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
        return super().to_proto(typed, tensors, outputs if tuple(outputs) != (OUTPUT,) else self.outputs)


def build(model: Any, max_tokens: int) -> tuple[Stepwise, Stepwise]:
    family = _T5 if model.config.is_encoder_decoder else _Gpt2
    return family(model, max_tokens).read(), family(model, max_tokens).step()


class _Builder:
    def __init__(self, model: Any, max_tokens: int) -> None:
        self.model, self.config, self.max_tokens = model, model.config, max_tokens
        self.graph = Stepwise()
        self.op, self.input = self.graph.op, self.graph.input

    def embed(self, ids: str) -> str:
        return self.op("Gather", array_of(self.model.get_input_embeddings().weight), ids)

    def length(self, tensor: str) -> str:
        return self.op("Shape", tensor, start=1, end=2)

    def remember(self, number: int, keys: str, values: str) -> list[str]:
        """Appends a step's keys and values to the layer's cache."""
        pair = [
            self.op("Concat", self.input(f"past{2 * number + n}"), new, axis=1) for n, new in enumerate((keys, values))
        ]
        self.graph.outputs += pair
        return pair

    def memory(self, number: int) -> list[str]:
        return [self.input(f"memory{2 * number + n}") for n in range(2)]

    def attend(self, *inputs: str, **attributes: Any) -> str:
        heads = self.config.num_attention_heads
        return self.op("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads, **attributes)

    def activate(self, states: str, name: str) -> str:
        if name == "relu":
            return self.op("Relu", states)
        return self.op("Gelu", states, approximate="none" if name == "gelu" else "tanh")

    def finish(self, states: str, scale: float = 1.0) -> Stepwise:
        weight = array_of(self.model.lm_head.weight).T * np.float32(scale)
        # For int8's sake: what all tokens share changes no choice among them, and some channels are far larger
        # than the rest, with weights to match.
        weight = weight - weight.mean(axis=1, keepdims=True)
        sizes = weight.std(axis=1) + np.float32(1e-12)
        self.graph.outputs.insert(0, self.op("MatMul", self.op("Mul", states, sizes), weight / sizes[:, None]))
        return self.graph


class _T5(_Builder):
    def read(self) -> Stepwise:
        encoder, ids = self.model.encoder, self.input("ids")
        ends = self.op("Concat", *[self.length(ids)] * 2, axis=0)
        bias = self.op("Slice", self.bias(encoder), [0, 0], ends, [2, 3])
        states = self.embed(ids)
        for block in encoder.block:
            own, normed = block.layer[0].SelfAttention, self.norm(states, block.layer[0].layer_norm)
            attended = self.attend(*(self.linear(normed, part) for part in (own.q, own.k, own.v)), bias, scale=1.0)
            states = self.feed_forward(self.op("Add", states, self.linear(attended, own.o)), block.layer[1])
        states = self.norm(states, encoder.final_layer_norm)
        for block in self.model.decoder.block:
            cross = block.layer[1].EncDecAttention
            self.graph.outputs += [self.linear(states, cross.k), self.linear(states, cross.v)]
        return self.graph

    def step(self) -> Stepwise:
        decoder, done = self.model.decoder, self.length(self.input("past0"))
        after = self.op("Add", done, [1])
        starts, ends = self.op("Concat", done, [0], axis=0), self.op("Concat", after, after, axis=0)
        bias = self.op("Slice", self.bias(decoder), starts, ends, [2, 3])
        states = self.embed(self.op("Unsqueeze", self.input("ids"), [1]))
        for number, block in enumerate(decoder.block):
            own, normed = block.layer[0].SelfAttention, self.norm(states, block.layer[0].layer_norm)
            cache = self.remember(number, self.linear(normed, own.k), self.linear(normed, own.v))
            attended = self.attend(self.linear(normed, own.q), *cache, bias, scale=1.0)
            states = self.op("Add", states, self.linear(attended, own.o))
            cross, normed = block.layer[1].EncDecAttention, self.norm(states, block.layer[1].layer_norm)
            attended = self.attend(self.linear(normed, cross.q), *self.memory(number), self.input("mask"), scale=1.0)
            states = self.feed_forward(self.op("Add", states, self.linear(attended, cross.o)), block.layer[2])
        is_scaled = getattr(self.config, "scale_decoder_outputs", False)
        return self.finish(self.norm(states, decoder.final_layer_norm), self.config.d_model**-0.5 if is_scaled else 1)

    def bias(self, stack: Any) -> NDArray[np.float32]:
        return array_of(stack.block[0].layer[0].SelfAttention.compute_bias(self.max_tokens, self.max_tokens))

    def feed_forward(self, states: str, layer: Any) -> str:
        dense, normed = layer.DenseReluDense, self.norm(states, layer.layer_norm)
        is_gated = self.config.is_gated_act
        hidden = self.activate(self.linear(normed, dense.wi_0 if is_gated else dense.wi), self.config.dense_act_fn)
        if is_gated:
            hidden = self.op("Mul", hidden, self.linear(normed, dense.wi_1))
        return self.op("Add", states, self.linear(hidden, dense.wo))

    def linear(self, states: str, layer: Any) -> str:
        return self.op("MatMul", states, array_of(layer.weight).T)

    def norm(self, states: str, layer: Any) -> str:
        return self.op("RMSNormalization", states, array_of(layer.weight), epsilon=self.config.layer_norm_epsilon)


class _Gpt2(_Builder):
    def read(self) -> Stepwise:
        ids = self.op("Slice", self.input("ids"), [0], [-1], [1])  # The last token is the first step's.
        places = self.op("Slice", array_of(self.model.transformer.wpe.weight), [0], self.length(ids), [0])
        states = self.op("Add", self.embed(ids), places)
        for block in self.model.transformer.h:
            queries, *pair = self.project(states, block)
            self.graph.outputs += pair
            if block is not self.model.transformer.h[-1]:
                states = self.after_attention(states, self.attend(queries, *pair, is_causal=1), block)
        return self.graph

    def step(self) -> Stepwise:
        transformer, done = self.model.transformer, self.length(self.input("past0"))
        places = self.op("Gather", array_of(transformer.wpe.weight), self.op("Add", self.input("lengths"), done))
        states = self.op("Unsqueeze", self.op("Add", self.embed(self.input("ids")), places), [1])
        mask = self.op("Pad", self.input("mask"), self.op("Concat", [0] * 7, self.op("Add", done, [1]), axis=0))
        for number, block in enumerate(transformer.h):
            queries, *pair = self.project(states, block)
            both = zip(self.memory(number), self.remember(number, *pair), strict=True)
            attended = self.attend(queries, *(self.op("Concat", *parts, axis=1) for parts in both), mask)
            states = self.after_attention(states, attended, block)
        return self.finish(self.norm(states, transformer.ln_f))

    def project(self, states: str, block: Any) -> list[str]:
        normed = self.norm(states, block.ln_1)
        return [self.linear(normed, block.attn.c_attn, part, 3) for part in range(3)]

    def after_attention(self, states: str, attended: str, block: Any) -> str:
        states = self.op("Add", states, self.linear(attended, block.attn.c_proj))
        hidden = self.linear(self.norm(states, block.ln_2), block.mlp.c_fc)
        return self.op(
            "Add", states, self.linear(self.activate(hidden, self.config.activation_function), block.mlp.c_proj)
        )

    def linear(self, states: str, layer: Any, part: int = 0, parts: int = 1) -> str:
        weight, bias = (np.split(array_of(parameter), parts, axis=-1)[part] for parameter in (layer.weight, layer.bias))
        return self.op("Add", self.op("MatMul", states, weight), bias)

    def norm(self, states: str, layer: Any) -> str:
        return self.op("LayerNormalization", states, array_of(layer.weight), array_of(layer.bias), epsilon=layer.eps)
