"""Chooses how to quantise the input of each linear layer, by simulating the options on real activations.

A few channels and a few tokens carry values far above the rest, and one int8 scale for all would round the
rest away. Channels are evened out by moving part of their range into the weights; where that is not enough,
each token gets a scale of its own.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retr.models.convert.graph import Graph
from retr.models.runtime import Feed, Session

Floats = NDArray[np.float32]

_SMOOTHING_STRENGTHS = (0.55, 0.7, 0.85)
_WORTH_ITS_COST = 0.7  # An option costs run time, so it must bring the error down to this share.
_SMALL_ERROR = 0.025
_SAMPLED_TOKENS = 256


@dataclass(frozen=True)
class Recipe:
    smoothing: Floats | None  # Divides the input's channels and multiplies the weights' rows.
    token_zero_point: int | None  # Set when each token has its own scale.
    error: float


def linear_layers(graph: Graph) -> dict[str, list[Any]]:
    """The nodes that multiply a text's tokens by a constant matrix, grouped by the tensor that they read."""
    layers = defaultdict(list)
    for node in graph.nodes:
        if node.op_type == "MatMul" and node.input[0] not in graph.weights:
            weight = graph.weights.get(node.input[1])
            if weight is not None and weight.ndim == 2 and weight.dtype == np.float32:
                layers[node.input[0]].append(node)
    return layers


def choose_recipes(graph: Graph, feeds: list[Feed], scratch: Path) -> dict[str, Recipe]:
    layers = linear_layers(graph)
    if not layers:
        return {}
    graph.save(scratch, outputs=list(layers))
    session = Session(scratch)
    activations = zip(*(session.run(inputs) for inputs in feeds), strict=True)
    recipes = {}
    for (name, nodes), tensors in zip(layers.items(), activations, strict=True):
        texts = [tensor.reshape(-1, tensor.shape[-1]) for tensor in tensors]
        recipes[name] = _best_recipe(texts, np.hstack([graph.weights[node.input[1]] for node in nodes]))
    return recipes


def quantise_weights(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    scales = np.maximum(np.abs(weight).max(axis=0), np.float32(1e-12)) / np.float32(127)
    return np.rint(weight / scales).astype(np.int8), scales


def _best_recipe(texts: list[Floats], weight: Floats) -> Recipe:
    tokens = np.vstack(texts)
    sample = np.linspace(0, len(tokens) - 1, min(_SAMPLED_TOKENS, len(tokens))).astype(int)
    exact = tokens[sample] @ weight
    sizes = np.linalg.norm(exact, axis=1) + 1e-12

    def attempt(smoothing: Floats | None, *, per_token: bool) -> Recipe:
        divisor = np.ones(len(weight), np.float32) if smoothing is None else smoothing
        rows, zero_point = tokens[sample] / divisor, None
        if per_token:
            high, low = np.maximum(rows.max(axis=1), 1e-12), np.maximum(-rows.min(axis=1), 1e-12)
            zero_point = int(np.clip(255 * np.median(low / (low + high)), 8, 247))
            steps = np.maximum(high / (255 - zero_point), low / zero_point)
        else:
            ranges = [np.ptp(text / divisor) + 1e-12 for text in texts]
            steps = np.repeat(ranges, [len(text) for text in texts])[sample] / 255
        step = steps.astype(np.float32)[:, None]
        integers, scales = quantise_weights(weight * divisor[:, None])
        approximate = (np.rint(rows / step) * step) @ (integers * scales)
        return Recipe(smoothing, zero_point, float(np.mean(np.linalg.norm(approximate - exact, axis=1) / sizes)))

    peaks, weight_peaks = np.abs(tokens).max(axis=0), np.abs(weight).max(axis=1)
    # A channel that happened to be quiet on the probes must not be amplified without bound.
    peaks = np.maximum(peaks, np.median(peaks) / 2 + 1e-12)
    weight_peaks = np.maximum(weight_peaks, np.median(weight_peaks) / 8 + 1e-12)
    smoothings = [peaks**strength / weight_peaks ** (1 - strength) for strength in _SMOOTHING_STRENGTHS]

    best = attempt(None, per_token=False)
    for per_token in (False, True):
        if best.error < _SMALL_ERROR:
            break
        attempts = [attempt(smoothing, per_token=per_token) for smoothing in smoothings]
        candidate = min(attempts, key=lambda recipe: recipe.error)
        if candidate.error < best.error * _WORTH_ITS_COST:
            best = candidate
    return best
