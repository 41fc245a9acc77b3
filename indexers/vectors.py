"""A segment's vectors. FAISS proposes candidates in a large segment; scores always come from the vectors."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retr.indexers.tables import Mask, Rows

Halves = NDArray[np.float16]
Scores = NDArray[np.float32]

APPROXIMATE_FROM = 16_000  # Below this, an exact scan is faster than FAISS and re-scoring.
_RESCORED_PER_WANTED = 3
_TRAINING_VECTORS = 20_000
_BLOCK = 4096


def write_candidates(path: Path, vectors: Halves) -> None:
    import faiss

    index = faiss.index_factory(vectors.shape[1], "RR,RaBitQfs2", faiss.METRIC_L2)
    index.train(vectors[:: 1 + len(vectors) // _TRAINING_VECTORS].astype(np.float32))
    for start in range(0, len(vectors), _BLOCK):
        index.add(vectors[start : start + _BLOCK].astype(np.float32))
    path.write_bytes(faiss.serialize_index(index).data)  # FAISS cannot open every path on Windows.


class VectorSearch:
    def __init__(self, vectors: Halves, candidates: pa.Buffer | None) -> None:
        self.vectors = vectors
        self._stored_candidates = candidates

    def score(self, query: Scores, rows: Rows) -> Scores:
        # `vecdot` adds each row in the same order wherever it lies, so a merge cannot change a score.
        if self._stored_candidates is None:
            return np.asarray(np.vecdot(self._floats[rows], query))
        blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
        return np.concatenate([np.vecdot(self.vectors[block].astype(np.float32), query) for block in blocks])

    def nearest(self, query: Scores, wanted: int, allowed: Mask | None) -> tuple[Rows, Scores]:
        """Allowed rows that include the `wanted` best, with their scores, in no order."""
        total = len(self.vectors)
        count = total if allowed is None else int(np.count_nonzero(allowed))
        if self._stored_candidates is None and count > total // 4:
            scores = np.vecdot(self._floats, query)
            return (
                (np.arange(total), scores) if allowed is None else (np.flatnonzero(allowed), scores[allowed])
            )
        rows = self._propose(query, wanted * _RESCORED_PER_WANTED, allowed, count)
        if rows is None:
            rows = np.arange(total) if allowed is None else np.flatnonzero(allowed)
        return rows, self.score(query, rows)

    def _propose(self, query: Scores, wanted: int, allowed: Mask | None, count: int) -> Rows | None:
        """None where scoring every allowed row is cheaper."""
        if self._stored_candidates is None or not count:
            return None
        # Fast-scan indexes take no selector, so fetch enough that the filter leaves what is wanted.
        fetched = wanted if allowed is None else wanted * len(self.vectors) // count * 5 // 4
        while fetched < count:
            rows = self._candidates.search(query[None], fetched)[1][0]
            rows = rows[rows >= 0]
            rows = rows if allowed is None else rows[allowed[rows]]
            if len(rows) >= wanted:
                return np.asarray(rows[:wanted])
            fetched *= 4
        return None

    @cached_property
    def _floats(self) -> Scores:
        return self.vectors.astype(np.float32)

    @cached_property
    def _candidates(self) -> Any:
        import faiss

        return faiss.deserialize_index(np.frombuffer(self._stored_candidates, np.uint8))
