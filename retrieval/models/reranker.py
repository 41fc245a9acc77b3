"""Scores a query against passages with a cross-encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from retr.models.runtime import Feed, Model, feed, on_all_cores

if TYPE_CHECKING:
    from retr.models.batched import Batched


@dataclass(frozen=True)
class Reranker:
    model: Model
    gpu: "Batched | None" = None

    def score(self, query: str, passages: Sequence[str]) -> NDArray[np.float64]:
        """One logit a passage. A passage that does not fit beside the query scores as its best window."""
        query = self._shortened(query)
        return self._scores([(query, passage) for passage in passages])

    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float64]:
        return self._scores([(self._shortened(query), passage) for query, passage in pairs])

    def _scores(self, pairs: list[tuple[str, str]]) -> NDArray[np.float64]:
        if self.gpu:
            windows = [self._windows(*pair) for pair in pairs]
            outputs = iter(self.gpu.outputs([window for own in windows for window in own]))
            return np.array([max(float(output[0]) for output in islice(outputs, len(own))) for own in windows])

        def best_window(pair: tuple[str, str]) -> float:
            return max(float(self.model.session.output(window)[0]) for window in self._windows(*pair))

        # Longest first, so that the cores finish together.
        order = sorted(range(len(pairs)), key=lambda number: -len(pairs[number][1]))
        scores = np.empty(len(pairs))
        scores[order] = on_all_cores(best_window, [pairs[number] for number in order])
        return scores

    def _shortened(self, query: str) -> str:
        """The query may take half of the model's input."""
        query = self.model.spec.query_prefix + query
        offsets = self.model.tokenizer.encode(query, add_special_tokens=False).offsets
        limit = self.model.spec.max_tokens // 2
        return query if len(offsets) <= limit else query[: offsets[limit][0]]

    def _windows(self, query: str, passage: str) -> list[Feed]:
        pair = self.model.tokenizer.encode(query, passage)
        whole, excess = feed(pair), len(pair) - self.model.spec.max_tokens
        if excess <= 0:
            return [whole]
        in_passage = np.flatnonzero(np.array(pair.sequence_ids) == 1)
        room = len(in_passage) - excess
        count = 1 + -(-excess // (room - room // 8))  # Neighbours overlap by an eighth or more.
        windows = []
        for start in np.linspace(0, excess, count).astype(int):
            outside = np.delete(in_passage, slice(start, start + room))
            windows.append({name: np.delete(values, outside, axis=1) for name, values in whole.items()})
        return windows


def logistic(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)  # In this form it cannot overflow.
