"""The tagger's two token encoders, and the classifier above either. Each gives a row for every word, in order."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from retr.models.convert.graph import CONTRIB, OUTPUT, Graph
from retr.models.convert.parts import array_of
from retr.tasks.learning.adapter import AdaptedEncoder
from retr.tasks.learning.export import save_halved
from retr.tasks.pos.features import GROUP_ENDS, Vocabulary
from retr.tasks.pos.tagger import NETWORK_FILE

_FEATURE, _INPUT, _HIDDEN = 40, 128, 128
_DROPOUT = 0.2
# How often training hides the pretrained vector, the word, and each other feature: so it learns to do without.
_HIDDEN_FEATURES = (0.1, 0.25, *[0.05] * 9)
_ONNX_GATES = (0, 3, 1, 2)  # torch keeps input, forget, cell, output; ONNX input, output, forget, cell.


class BiLstm(nn.Module):  # type: ignore[misc]
    width = 2 * _HIDDEN

    def __init__(self, vocabulary: Vocabulary, vectors: NDArray[np.float32]) -> None:
        super().__init__()
        self._row = cache(vocabulary.row)
        self.vectors = nn.Embedding.from_pretrained(torch.from_numpy(np.pad(vectors, ((1, 0), (0, 0)))))
        self.features = nn.Embedding(len(vocabulary.features) + 1, _FEATURE, padding_idx=0)
        self.features.weight.data *= 0.1
        self.mix = nn.Linear(vectors.shape[1] + _FEATURE * (len(GROUP_ENDS) - 1), _INPUT)
        self.layers = nn.ModuleList(nn.LSTM(size, _HIDDEN, bidirectional=True) for size in (_INPUT, self.width))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, sentences: Sequence[Sequence[str]]) -> Any:
        device, lengths = self.mix.weight.device, torch.tensor(list(map(len, sentences)))
        rows = torch.from_numpy(np.array([self._row(word) for words in sentences for word in words])).to(device)
        if self.training:
            rows = rows * (torch.rand(rows.shape, device=device) > torch.tensor(_HIDDEN_FEATURES, device=device))
        features = self.features(rows[:, 1:])
        groups = [features[:, start - 1 : end - 1].sum(1) for start, end in pairwise(GROUP_ENDS)]
        inputs = self.mix(self.dropout(torch.cat([self.vectors(rows[:, 0]), *groups], 1)))
        # Packing the words' positions, and not their vectors, gives the order that the LSTM wants and its inverse.
        positions = (lengths.cumsum(0) - lengths) + torch.arange(int(lengths.max()))[:, None]
        packed = nn.utils.rnn.pack_padded_sequence(positions, lengths, enforce_sorted=False)
        order = packed.data.to(device)
        states = inputs[order]
        for layer in self.layers:
            states = layer(nn.utils.rnn.PackedSequence(self.dropout(states), packed.batch_sizes))[0].data
        return states[order.argsort()]

    def write(self, graph: Graph) -> str:
        """Takes `rows` as [words, sentences, features], padded, and the sentences' `lengths`."""
        op = graph.op

        def group(start: int, end: int, table: str) -> str:
            return op("ReduceSum", op("Gather", table, op("Slice", "rows", [start], [end], [2])), [2], keepdims=0)

        features = graph.constant(array_of(self.features.weight))
        groups = [group(0, 1, graph.constant(array_of(self.vectors.weight)))]
        groups += [group(start, end, features) for start, end in pairwise(GROUP_ENDS)]
        states = _linear(graph, op("Concat", *groups, axis=2), self.mix)
        for layer in self.layers:
            inputs, recurrent, *biases = (
                np.stack([_gates(getattr(layer, f"{name}_l0{way}")) for way in ("", "_reverse")])
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            (weights, input_scales), (recurrences, recurrent_scales) = _to_integers(inputs), _to_integers(recurrent)
            zeros = np.zeros(input_scales.shape, np.int8)
            states = op(
                "DynamicQuantizeLSTM",
                *(states, weights, recurrences, np.hstack(biases), "lengths", "", "", ""),
                *(input_scales, zeros, recurrent_scales, zeros),
                hidden_size=_HIDDEN,
                direction="bidirectional",
                domain=CONTRIB,
            )
            states = op("Reshape", op("Transpose", states, perm=[0, 2, 1, 3]), [0, 0, -1])
        return states


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, encoder: BiLstm | AdaptedEncoder, tags: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = nn.Dropout(_DROPOUT)
        self.classifier = nn.Linear(encoder.width, tags)

    def forward(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """The logits of every layer's tags, side by side."""
        if isinstance(self.encoder, BiLstm):
            states = self.encoder(sentences)
        else:
            states = self.encoder([window for words in sentences for window in self.encoder.pieces.windows([words])])
        return self.classifier(self.dropout(states))

    def save(self, folder: Path) -> None:
        """Written out by hand, since torch exports an LSTM only for sentences of one length."""
        graph, kinds = Graph(), onnx.TensorProto
        if isinstance(self.encoder, BiLstm):
            inputs, states = {"rows": (kinds.INT64, 3), "lengths": (kinds.INT32, 1)}, self.encoder.write(graph)
        else:
            inputs, states = {"states": (kinds.FLOAT, 2)}, "states"
        graph.op("Identity", _linear(graph, states, self.classifier), output=OUTPUT)
        typed = [onnx.helper.make_tensor_value_info(name, kind, [None] * rank) for name, (kind, rank) in inputs.items()]
        tensors = [onnx.numpy_helper.from_array(array, name) for name, array in graph.weights.items()]
        save_halved(graph.to_proto(typed, tensors), folder / NETWORK_FILE)


def _gates(parameter: Tensor) -> NDArray[np.float32]:
    gates = np.split(array_of(parameter), 4)
    return np.concatenate([gates[number] for number in _ONNX_GATES])


def _to_integers(weights: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Seven bits, whose products overflow on no processor. The LSTM runs about twice as fast as in float."""
    scales = np.maximum(np.abs(weights).max(axis=2), np.float32(1e-3)) / np.float32(63)
    return np.rint(weights / scales[..., None]).astype(np.int8).swapaxes(1, 2), scales


def _linear(graph: Graph, states: str, layer: Any) -> str:
    return graph.op("Add", graph.op("MatMul", states, array_of(layer.weight).T), array_of(layer.bias))
