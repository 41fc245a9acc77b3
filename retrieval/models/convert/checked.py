"""Writes the fastest version of a model that still agrees with the original."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from retr.errors import ModelError
from retr.models.convert import native, traced
from retr.models.convert.adapted import Adapted
from retr.models.convert.calibrate import Floats, choose_recipes
from retr.models.convert.graph import Graph
from retr.models.convert.original import Original
from retr.models.convert.quantise import halve_embeddings, overflow_test, quantise
from retr.models.runtime import MODEL_FILE, OVERFLOW_FILE, SPEC_FILE, TOKENIZER_FILE, open_session

MIN_FIDELITY = 0.995
MIN_FLOAT_FIDELITY = 0.9999
_QUANTISED_SHARES = (1.0, 0.9, 0.75, 0.5)


def fidelity(converted: Floats, original: Floats) -> float:
    """Mean cosine after subtracting the mean vector, which would otherwise hide most of the damage.

    A re-ranker's scores are compared as one vector.
    """
    if original.shape[1] == 1:
        converted, original = converted.T, original.T
        centre = original.mean()
    else:
        converted, original = _unit(converted), _unit(original)
        centre = original.mean(axis=0)
    return float(np.vecdot(_unit(converted - centre), _unit(original - centre)).mean())


def convert(original: Original | Adapted, folder: Path, *, quantised: bool) -> None:
    path = folder / MODEL_FILE
    overflow_test().save(folder / OVERFLOW_FILE)
    feeds, expected = original.feeds(original.held_out), original.outputs(original.held_out)

    def save_and_check(graph: Graph) -> float:
        graph.save(path)
        session = open_session(folder)
        outputs = np.concatenate([session.output(inputs) for inputs in feeds])
        return fidelity(outputs.reshape(expected.shape), expected)

    exact = next((graph for graph in _graphs(original) if save_and_check(graph) >= MIN_FLOAT_FIDELITY), None)
    if exact is None:
        raise ModelError("its ONNX export does not give the outputs that the original gives")

    recipes = choose_recipes(exact, original.feeds(original.calibration), path) if quantised else {}
    safest_first = sorted(recipes, key=lambda name: recipes[name].error)
    for share in _QUANTISED_SHARES if recipes else ():
        chosen = {name: recipes[name] for name in safest_first[: round(share * len(recipes))]}
        agreement = save_and_check(halve_embeddings(quantise(exact, chosen)))
        if agreement >= MIN_FIDELITY:
            break
    else:
        share, agreement = 0.0, save_and_check(exact)

    spec = replace(original.spec, dimensions=expected.shape[1], fidelity=agreement, quantised_share=share)
    original.tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    (folder / SPEC_FILE).write_text(json.dumps(asdict(spec), indent=1))


def _graphs(original: Original | Adapted) -> Iterator[Graph]:
    with suppress(native.UnsupportedError):
        yield native.build(original)
    yield traced.build(original)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)
