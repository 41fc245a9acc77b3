"""Graphs written out for the common architectures: BERT, RoBERTa, XLM-RoBERTa, ModernBERT and static embeddings.

They run one unpadded text, so they need no mask, and where only the first token's output is used the last
layer computes only that. A traced graph has neither saving.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from retr.models.convert.adapted import Adapted
from retr.models.convert.graph import CONTRIB, OUTPUT, Graph
from retr.models.convert.original import Original
from retr.models.convert.parts import array_of


class UnsupportedError(Exception):
    """The model has a part that is not written out here."""


def build(original: Original | Adapted) -> Graph:
    if isinstance(original, Adapted):
        builder = _Builder(original.spec.max_tokens, has_types=False)
        builder.op("Identity", builder.states(original.model, first_only=False), output=OUTPUT)
        return builder.graph
    builder = _Builder(original.spec.max_tokens, has_types=original.has_types)
    first, *rest = original.model
    kinds = [type(module).__name__ for module in (first, *rest)]
    if kinds[-1] == "Normalize":
        kinds.pop()
    if kinds == ["StaticEmbedding"]:
        result = builder.mean(builder.embed(first.embedding, "ids"))
    elif kinds == ["Transformer"] and original.spec.kind == "reranker":
        result = builder.classify(first.model)
    elif kinds == ["Transformer", "Pooling"] and not original.spec.pools_without_prefix:
        result = builder.pool(first.model, rest[0].pooling_mode)
    else:
        raise UnsupportedError
    builder.graph.op("Identity", result, output=OUTPUT)
    return builder.graph


class _Builder:
    def __init__(self, max_tokens: int, *, has_types: bool) -> None:
        self.graph = Graph()
        self.op = self.graph.op
        self.max_tokens = max_tokens
        self.has_types = has_types
        self.length = self.op("Shape", self.graph.input("ids"), start=1)

    def pool(self, model: Any, mode: str) -> str:
        if mode not in ("cls", "mean"):
            raise UnsupportedError
        return self.mean(self.states(model, first_only=mode == "cls"))

    def states(self, model: Any, *, first_only: bool) -> str:
        kind = model.config.model_type
        if kind in ("bert", "roberta", "xlm-roberta") and not model.config.is_decoder:
            return self.bert(model, first_only=first_only)
        if kind == "modernbert":
            return self.modernbert(model, first_only=first_only)
        raise UnsupportedError

    def classify(self, model: Any) -> str:
        kind, head = type(model).__name__, getattr(model, "classifier", None)
        if kind == "BertForSequenceClassification":
            pooled = self.linear(self.pool(model.bert, "cls"), model.bert.pooler.dense)
            return self.linear(self.op("Tanh", pooled), head)
        if head is not None and kind.endswith("RobertaForSequenceClassification"):
            pooled = self.linear(self.pool(model.roberta, "cls"), head.dense)
            return self.linear(self.op("Tanh", pooled), head.out_proj)
        if kind == "ModernBertForSequenceClassification":
            pooled = self.linear(self.pool(model.model, model.config.classifier_pooling), model.head.dense)
            pooled = self.activate(pooled, model.config.classifier_activation)
            return self.linear(self.norm(pooled, model.head.norm), head)
        raise UnsupportedError

    def bert(self, model: Any, *, first_only: bool) -> str:
        embeddings, config = model.embeddings, model.config
        types = embeddings.token_type_embeddings
        first_position = 0 if config.model_type == "bert" else embeddings.padding_idx + 1
        positions = array_of(embeddings.position_embeddings.weight)[first_position:]
        states = self.op("Add", self.embed(embeddings.word_embeddings, "ids"), self.leading(positions, [0]))
        states = self.op("Add", states, self.embed(types, "types") if self.has_types else array_of(types.weight)[0])
        states = self.norm(states, embeddings.LayerNorm)
        for layer in model.encoder.layer:
            attention, output = layer.attention.self, layer.attention.output
            keys, values = self.linear(states, attention.key), self.linear(states, attention.value)
            if first_only and layer is model.encoder.layer[-1]:
                states = self.first(states)
            attended = self.attend(self.linear(states, attention.query), keys, values, config)
            states = self.norm(self.op("Add", self.linear(attended, output.dense), states), output.LayerNorm)
            hidden = self.activate(self.linear(states, layer.intermediate.dense), config.hidden_act)
            states = self.op("Add", self.linear(hidden, layer.output.dense), states)
            states = self.norm(states, layer.output.LayerNorm)
        return states

    def modernbert(self, model: Any, *, first_only: bool) -> str:
        config = model.config
        offsets = np.arange(self.max_tokens)
        too_far = np.abs(offsets[:, None] - offsets) > config.sliding_window
        window = self.leading(np.where(too_far, -1e9, 0).astype(np.float32), [0, 1])
        rotations = {kind: self.rotation_tables(model.rotary_emb, kind) for kind in config.layer_types}
        states = self.norm(self.embed(model.embeddings.tok_embeddings, "ids"), model.embeddings.norm)
        for layer, kind in zip(model.layers, config.layer_types, strict=True):
            mask = [window] if kind == "sliding_attention" else []
            normed = self.norm(states, layer.attn_norm)
            keys, values = (self.linear(normed, layer.attn.Wqkv, part, 3) for part in (1, 2))
            if first_only and layer is model.layers[-1]:
                states, normed = self.first(states), self.first(normed)
                mask = [self.op("Slice", rows, [0], [1], [0]) for rows in mask]
            queries = self.linear(normed, layer.attn.Wqkv, 0, 3)
            queries, keys = (self.rotate(part, rotations[kind], config) for part in (queries, keys))
            attended = self.attend(queries, keys, values, config, *mask)
            states = self.op("Add", states, self.linear(attended, layer.attn.Wo))
            normed = self.norm(states, layer.mlp_norm)
            hidden, gate = (self.linear(normed, layer.mlp.Wi, part, 2) for part in (0, 1))
            hidden = self.op("Mul", self.activate(hidden, config.hidden_activation), gate)
            states = self.op("Add", states, self.linear(hidden, layer.mlp.Wo))
        return self.norm(states, model.final_norm)

    def rotation_tables(self, rotary: Any, kind: str) -> list[str]:
        if rotary.rope_type[kind] != "default":
            raise UnsupportedError
        angles = np.outer(np.arange(self.max_tokens), array_of(getattr(rotary, f"{kind}_inv_freq")))
        return [self.graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def rotate(self, states: str, tables: list[str], config: Any) -> str:
        heads = config.num_attention_heads
        return self.op("RotaryEmbedding", states, [0], *tables, num_heads=heads, domain=CONTRIB)

    def attend(self, queries: str, keys: str, values: str, config: Any, *mask: str) -> str:
        heads = config.num_attention_heads
        return self.op("Attention", queries, keys, values, *mask, q_num_heads=heads, kv_num_heads=heads)

    def embed(self, table: Any, ids: str) -> str:
        return self.op("Gather", array_of(table.weight), self.graph.input(ids))

    def linear(self, states: str, layer: Any, part: int = 0, parts: int = 1) -> str:
        """Apply a layer, or one of the equal parts that it is a concatenation of."""
        product = self.op("MatMul", states, np.split(array_of(layer.weight), parts)[part].T)
        if layer.bias is None:
            return product
        return self.op("Add", product, np.split(array_of(layer.bias), parts)[part])

    def norm(self, states: str, layer: Any) -> str:
        if type(layer).__name__ == "Identity":
            return states
        parameters = [array_of(parameter) for parameter in (layer.weight, layer.bias) if parameter is not None]
        return self.op("LayerNormalization", states, *parameters, epsilon=layer.eps)

    def activate(self, states: str, name: str) -> str:
        if name == "gelu":
            return self.op("Gelu", states)
        if name in ("silu", "swish"):
            return self.op("QuickGelu", states, alpha=1.0, domain=CONTRIB)
        raise UnsupportedError

    def leading(self, table: NDArray[np.float32], axes: list[int]) -> str:
        """Cut a table that covers the longest text down to this text's length."""
        ends = self.op("Concat", *[self.length] * len(axes), axis=0)
        return self.op("Slice", table, [0] * len(axes), ends, axes)

    def first(self, states: str) -> str:
        return self.op("Slice", states, [0], [1], [1])

    def mean(self, states: str) -> str:
        return self.op("ReduceMean", states, [1], keepdims=0)
