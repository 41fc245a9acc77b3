"""Texts to unit vectors."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from retr.models.runtime import Feed, Model, feed, on_all_cores, pool

if TYPE_CHECKING:
    from retr.models.batched import Batched

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Encoder:
    model: Model
    query_prefix: str
    passage_prefix: str
    gpu: "Batched | None" = None

    def tokenize_passage(self, text: str) -> Encoding:
        return self._tokenize(self.passage_prefix, text)

    def submit_passage(self, tokens: Encoding) -> Future[Vectors]:
        """Start encoding elsewhere. The tokens come from `tokenize_passage` and fit the model."""
        inputs = self._feed(tokens, self.passage_prefix)
        if self.gpu and inputs["ids"].size:
            return pool().submit(lambda started: _unit(started.result()), self.gpu.submit(inputs))
        return pool().submit(self._vector, self.model.session.output, inputs)

    def encode_query(self, text: str) -> Vectors:
        """A query too long for the model is the mean of its parts."""
        tokens = self._tokenize(self.query_prefix, text)
        if len(tokens) <= self.model.spec.max_tokens or len(text) < 2:
            return self._vector(self.model.output_at_once, self._feed(tokens, self.query_prefix))
        middle = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
        return _unit(self.encode_query(text[:middle]) + self.encode_query(text[middle:]))

    def encode_queries(self, texts: Sequence[str]) -> list[Vectors]:
        if not self.gpu:
            return on_all_cores(self.encode_query, texts) if len(texts) > 1 else list(map(self.encode_query, texts))
        feeds = [self._feed(self._tokenize(self.query_prefix, text), self.query_prefix) for text in texts]
        fitting = [n for n, inputs in enumerate(feeds) if 0 < inputs["ids"].size <= self.model.spec.max_tokens]
        found = dict(zip(fitting, self.gpu.outputs([feeds[n] for n in fitting]), strict=True))
        return [_unit(found[n]) if n in found else self.encode_query(text) for n, text in enumerate(texts)]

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
