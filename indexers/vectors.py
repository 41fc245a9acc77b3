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

APPROXIMATE_FROM = 12_000  # Below this, an exact scan takes about a millisecond, and needs no FAISS import.
_RESCORED_PER_WANTED = 3
_TRAINING_VECTORS = 4096
_BLOCK = 4096


def to_floats(halves: Halves) -> Scores:
    """Exactly `astype(float32)` for finite values, which NumPy does one at a time and several times slower."""
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign that landed in the exponent.
    floats = bits.view(np.float32)
    floats *= np.float32(2.0**112)  # The difference between the two exponent biases.
    return floats


def write_candidates(path: Path, vectors: Halves) -> None:
    import faiss

    # Four bits for each pair of dimensions, after a rotation that evens out their ranges.
    pairs = (vectors.shape[1] + 1) // 2
    index = faiss.index_factory(vectors.shape[1], f"RR{2 * pairs},PQ{pairs}x4fs")
    index.train(to_floats(vectors[:: 1 + len(vectors) // _TRAINING_VECTORS]))
    for start in range(0, len(vectors), _BLOCK):
        index.add(to_floats(vectors[start : start + _BLOCK]))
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
        return np.concatenate([np.vecdot(to_floats(self.vectors[block]), query) for block in blocks])

    def nearest(self, query: Scores, wanted: int, allowed: Mask | None) -> tuple[Rows, Scores]:
        """Allowed rows that include the `wanted` best, with their scores, in no order."""
        total = len(self.vectors)
        count = total if allowed is None else int(np.count_nonzero(allowed))
        if self._stored_candidates is None and count > total // 4:
            scores = np.vecdot(self._floats, query)
            return (np.arange(total), scores) if allowed is None else (np.flatnonzero(allowed), scores[allowed])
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
        return to_floats(self.vectors)

    @cached_property
    def _candidates(self) -> Any:
        import faiss

        assert self._stored_candidates is not None
        return faiss.deserialize_index(np.frombuffer(self._stored_candidates, np.uint8))
