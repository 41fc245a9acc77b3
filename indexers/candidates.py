"""Builds a large segment's FAISS index, and measures against exact search how hard it must be searched."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from retr.indexers.neighbours import exact_neighbours, train
from retr.indexers.vectors import LEAST_DEPTH, Effort, Halves, Scores, VectorSearch, to_floats, to_units

CLUSTERED_FROM = 200_000  # Below this, scanning every code takes under a millisecond.
WANTED_RECALL = 0.995

_TRAINING_VECTORS = 2048  # For the codes, which have 16 values each.
_VECTORS_PER_CLUSTER = 40  # To train on: the least that FAISS asks for.
_ROUNDS = 8
_BLOCK = 16_384
_QUERIES, _MIXED = 200, 8
_SPARE = 2  # Short real queries have needed up to this many times the clusters that made-up ones do.
_DEPTHS = (LEAST_DEPTH, 10 * LEAST_DEPTH, 100 * LEAST_DEPTH)
_RESCORED = (3, 4, 6, 9, 14, 20, 30, 45, 70, 100, 200, 400)
_WIDER = 1.3


def write_candidates(path: Path, vectors: Halves) -> Effort | None:
    """None, and no file, if no index finds enough of the true neighbours."""
    index = _built(vectors)
    effort = _Trial(vectors, index).least_effort()
    if effort:
        with path.open("wb") as file:  # FAISS cannot open every path on Windows.
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
    return effort


def _built(vectors: Halves) -> Any:
    # Four bits for each pair of dimensions, after a rotation that evens out their ranges.
    pairs = (vectors.shape[1] + 1) // 2
    clusters = 2 * math.isqrt(len(vectors)) if len(vectors) >= CLUSTERED_FROM else 0
    index = faiss.index_factory(vectors.shape[1], f"RR{2 * pairs},{f'IVF{clusters},' * bool(clusters)}PQ{pairs}x4fs")
    inner = faiss.downcast_index(index.index)
    inner.pq.cp.niter, inner.pq.cp.max_points_per_centroid = _ROUNDS, _TRAINING_VECTORS // 16
    size = min(max(_TRAINING_VECTORS, clusters * _VECTORS_PER_CLUSTER), len(vectors))
    sample = to_floats(vectors[np.sort(np.random.default_rng(0).choice(len(vectors), size, replace=False))])
    if clusters:
        inner.cp.niter, inner.cp.min_points_per_centroid = _ROUNDS, 1
    train(index, inner, sample)
    for start in range(0, len(vectors), _BLOCK):
        index.add(to_floats(vectors[start : start + _BLOCK]))
    return index


def _like_queries(vectors: Halves) -> Scores:
    """Points spread as the passages are, but near none of them. A passage itself would be far easier than a query."""
    rows = np.random.default_rng(1).integers(len(vectors), size=(_MIXED, _QUERIES))
    drawn = to_floats(vectors[rows])
    centre = drawn.mean(axis=(0, 1))
    return to_units(centre + (drawn - centre).sum(axis=0) / math.sqrt(_MIXED) + np.float32(1e-6))


class _Trial:
    def __init__(self, vectors: Halves, index: Any) -> None:
        self._vectors, self._index = vectors, index
        ivf = faiss.try_extract_index_ivf(index)
        self._clusters = ivf.nlist if ivf else 0
        self._queries = _like_queries(vectors)
        depth = min(_DEPTHS[-1] if ivf else LEAST_DEPTH, len(vectors))
        self._true_scores = exact_neighbours(self._queries, vectors, np.arange(len(vectors)), depth)[1]

    def least_effort(self) -> Effort | None:
        """The codes may use up half of the misses that are allowed, and the clusters the rest."""
        wanted = (1 + WANTED_RECALL) / 2 if self._clusters else WANTED_RECALL
        least = bisect_left(_RESCORED, True, key=lambda n: self._recall(LEAST_DEPTH, n, self._clusters) >= wanted)
        if least == len(_RESCORED):
            return None
        rescored = _RESCORED[least]
        probes: list[int] = []
        for depth in _DEPTHS if self._clusters else ():
            tried = self._wider_than(probes[-1] if probes else math.ceil(self._clusters / 100))
            probes.append(next((n for n in tried if self._recall(depth, rescored, n) >= WANTED_RECALL), self._clusters))
        probes = [min(_SPARE * count, self._clusters) for count in probes]
        return Effort(rescored, probes, self._recall(LEAST_DEPTH, rescored, probes[0] if probes else 0))

    def _wider_than(self, probes: int) -> Iterable[int]:
        while probes < self._clusters:
            yield probes
            probes = math.ceil(probes * _WIDER)

    def _recall(self, depth: int, rescored: int, probes: int) -> float:
        """By score and not by row, since of equal vectors any will do."""
        search = VectorSearch(self._vectors, Effort(rescored, [probes] * 2 * bool(probes), 0), lambda: self._index)
        asked = slice(_QUERIES * LEAST_DEPTH * 10 // max(depth, 10 * LEAST_DEPTH))  # A deep list tells more.
        depth = min(depth, len(self._vectors))
        if depth * rescored >= len(self._vectors):
            return 1.0  # Every row is scored.

        def count_true(query: Scores, truth: Scores) -> int:
            rows = search.propose(query, depth, None, len(self._vectors))
            # Too few rows in the clusters would mean a full scan, which is what the index is there to spare.
            return 0 if rows is None else min(int((search.score(query, rows) >= truth[depth - 1] - 1e-5).sum()), depth)

        found = list(map(count_true, self._queries[asked], self._true_scores))
        return sum(found) / len(found) / depth
