"""A segment's vectors. FAISS proposes candidates in a large segment; scores always come from the vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retr.indexers.devices import may_load_faiss
from retr.indexers.tables import Mask, Rows

Halves = NDArray[np.float16]
Scores = NDArray[np.float32]

APPROXIMATE_FROM = 12_000  # Below this, an exact scan takes about a millisecond, and needs no FAISS import.
LEAST_DEPTH = 10

_BLOCK = 256  # Rows whose floats stay in the processor's cache.
_BY_CLUSTER = 15  # The fast scan that divides one query's clusters among threads.

_callers: list[None] = []


@dataclass(frozen=True)
class Effort:
    """How hard a segment's FAISS index must be searched, as measured when it was built."""

    rescored: int
    """Candidates for each passage wanted."""
    probes: list[int]
    """Clusters to search for the best 10, 100 and 1,000. Empty if the index has no clusters."""
    recall: float

    def probes_for(self, depth: float) -> int:
        """Between and beyond the measured depths, as a power of the depth."""
        place = math.log10(max(depth / LEAST_DEPTH, 1))
        below = min(int(place), len(self.probes) - 2)
        low, high = self.probes[below : below + 2]
        return math.ceil(low * math.pow(high / low, place - below))


def to_floats(halves: Halves) -> Scores:
    """Exactly `astype(float32)` for finite values, which NumPy does one at a time and several times slower."""
    bits = halves.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign that landed in the exponent.
    floats = bits.view(np.float32)
    floats *= np.float32(2.0**112)  # The difference between the two exponent biases.
    return floats


def to_units(vectors: NDArray[Any]) -> Scores:
    wide = vectors.astype(np.float64)  # A float's square may overflow.
    return np.asarray(wide / np.sqrt(np.vecdot(wide, wide))[..., None], np.float32)


class VectorSearch:
    def __init__(self, vectors: Halves, effort: Effort | None, load_index: Callable[[], Any]) -> None:
        self.vectors = vectors
        self._effort, self._load_index = effort, load_index
        self._is_small = len(vectors) < APPROXIMATE_FROM

    def score(self, query: Scores, rows: Rows) -> Scores:
        # `vecdot` adds each row in the same order wherever it lies, so a merge cannot change a score.
        scores = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            np.vecdot(to_floats(self.vectors.take(rows[block], axis=0)), query, out=scores[block])
        return scores

    def nearest(self, query: Scores, wanted: int, allowed: Mask | None) -> tuple[Rows, Scores]:
        """Allowed rows that include the `wanted` best, with their scores, in no order."""
        total = len(self.vectors)
        count = total if allowed is None else int(np.count_nonzero(allowed))
        if self._is_small and count > total // 8:
            scores = np.vecdot(self._floats, query)
            return (np.arange(total), scores) if allowed is None else (np.flatnonzero(allowed), scores[allowed])
        rows = self.propose(query, max(wanted, LEAST_DEPTH), allowed, count)
        if rows is None:
            rows = np.arange(total) if allowed is None else np.flatnonzero(allowed)
        return rows, self.score(query, rows)

    def propose(self, query: Scores, depth: int, allowed: Mask | None, count: int) -> Rows | None:
        """None where scoring every allowed row is cheaper."""
        if self._effort is None or not count or not may_load_faiss():
            return None
        # A filter makes the search deeper, and so wider, until it leaves enough. A selector would not widen it, so
        # it would miss much where the filter shuts out the query's own neighbourhood.
        wanted = depth * self._effort.rescored
        fetched = wanted if allowed is None else wanted * len(self.vectors) // count * 5 // 4
        while fetched < count:
            rows = self._search(query, fetched, self._effort)
            rows = rows[rows >= 0]
            rows = rows if allowed is None else rows[allowed[rows]]
            if len(rows) >= wanted:
                return np.asarray(rows[:wanted])
            fetched *= 4
        return None

    def _search(self, query: Scores, count: int, effort: Effort) -> Rows:
        import faiss

        wide = faiss.SearchParametersIVF(nprobe=effort.probes_for(count / effort.rescored)) if effort.probes else None
        # Only a scan of clusters is long enough to share, and only an idle core takes its share without delay.
        threads = faiss.omp_get_max_threads()
        _callers.append(None)
        faiss.omp_set_num_threads(min(threads, 2) if wide and len(_callers) == 1 else 1)  # For this thread alone.
        try:
            return np.asarray(self._index.search(query[None], count, params=wide)[1][0])
        finally:
            _callers.pop()
            faiss.omp_set_num_threads(threads)

    @cached_property
    def _floats(self) -> Scores:
        return to_floats(self.vectors)

    @cached_property
    def _index(self) -> Any:
        import faiss

        index = self._load_index()
        if clustered := faiss.try_extract_index_ivf(index):
            faiss.downcast_index(clustered).implem = _BY_CLUSTER
        return index
