"""Texts to unit vectors."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from retr.models.runtime import Feed, Model, feed, pool

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Encoder:
    model: Model
    query_prefix: str
    passage_prefix: str

    def tokenize_passage(self, text: str) -> Encoding:
        return self._tokenize(self.passage_prefix, text)

    def submit_passage(self, tokens: Encoding) -> Future[Vectors]:
        """Start encoding on another core. The tokens come from `tokenize_passage` and fit the model."""
        return pool().submit(self._vector, self.model.session.output, self._feed(tokens, self.passage_prefix))

    def encode_query(self, text: str) -> Vectors:
        """A query too long for the model is the mean of its parts."""
        tokens = self._tokenize(self.query_prefix, text)
        if len(tokens) <= self.model.spec.max_tokens or len(text) < 2:
            return self._vector(self.model.output_at_once, self._feed(tokens, self.query_prefix))
        middle = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
        return _unit(self.encode_query(text[:middle]) + self.encode_query(text[middle:]))

    def _tokenize(self, prefix: str, text: str) -> Encoding:
        # Those who know the model type its prefix themselves.
        return self.model.tokenizer.encode(prefix + text.removeprefix(prefix))

    def _feed(self, tokens: Encoding, prefix: str) -> Feed:
        return feed(tokens, self.model.spec.unpooled_tokens(self.model.tokenizer, prefix))

    def _vector(self, run: Callable[[Feed], Vectors], inputs: Feed) -> Vectors:
        if not inputs["ids"].size:
            return np.zeros(self.model.spec.dimensions, np.float32)
        return _unit(run(inputs))


def _unit(vector: Vectors) -> Vectors:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)
