"""Nearest neighbours for many queries at once, among vectors that are held in memory."""

import math

import numpy as np

from retr.indexers.tables import Rows
from retr.indexers.vectors import Scores

EXACT_PAIRS = 400_000_000  # Beyond this, clustering the vectors costs less than it saves.
_FEW_PAIRS = 200_000  # Sorting these takes less time than importing FAISS.
_PROBED_CLUSTERS = 16
_VECTORS_PER_CLUSTER = 40  # To train on: the least that FAISS asks for.


def neighbours(queries: Scores, vectors: Scores, wanted: int) -> tuple[Rows, Rows]:
    """Pairs of a query and one of its `wanted` nearest unit vectors."""
    if len(vectors) <= wanted or len(queries) * len(vectors) <= _FEW_PAIRS:
        found = np.argsort(-queries @ vectors.T, kind="stable")[:, :wanted]
    else:
        found = _search(queries, vectors, wanted)
    return np.nonzero(found >= 0)[0], found[found >= 0]


def _search(queries: Scores, vectors: Scores, wanted: int) -> Rows:
    import faiss

    clusters = min(2 * math.isqrt(len(vectors)), len(vectors) // _VECTORS_PER_CLUSTER)
    if len(queries) * len(vectors) <= EXACT_PAIRS or clusters <= _PROBED_CLUSTERS:
        return np.asarray(faiss.knn(queries, vectors, wanted, faiss.METRIC_INNER_PRODUCT)[1])
    index = faiss.index_factory(vectors.shape[1], f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[:: len(vectors) // (clusters * _VECTORS_PER_CLUSTER)])
    index.add(vectors)
    faiss.extract_index_ivf(index).nprobe = _PROBED_CLUSTERS
    return np.asarray(index.search(queries, wanted)[1])
