"""Nearest neighbours for many queries at once, on a GPU where FAISS has one."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from retr.indexers.devices import may_use_gpu
from retr.indexers.tables import Rows
from retr.indexers.vectors import Halves, Scores, to_floats

EXACT_PAIRS = 400_000_000  # Beyond this, clustering the vectors costs less than it saves.
MOST_ON_GPU = 2048  # FAISS selects no more than this there.
_BLOCK = 8192
_FEW_PAIRS = 200_000  # Sorting these takes less time than importing FAISS.
_PROBED_CLUSTERS = 16
_VECTORS_PER_CLUSTER = 40  # To train on: the least that FAISS asks for.

_using_gpu = threading.Lock()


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
    if len(queries) * len(vectors) <= EXACT_PAIRS or clusters <= _PROBED_CLUSTERS or gpu() is not None:
        return _exact(queries, vectors, wanted)[1]
    index = faiss.index_factory(vectors.shape[1], f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    index.train(vectors[:: len(vectors) // (clusters * _VECTORS_PER_CLUSTER)])
    index.add(vectors)
    faiss.extract_index_ivf(index).nprobe = _PROBED_CLUSTERS
    return np.asarray(index.search(queries, wanted)[1])


def exact_neighbours(queries: Scores, vectors: Halves, rows: Rows, wanted: int) -> tuple[Rows, Scores]:
    """For each query, the best of some rows, best first.

    Only those rows are searched: a GPU index would accept a selector and ignore it.
    """
    import faiss

    if not len(rows):
        return np.zeros((len(queries), 0), np.int64), np.zeros((len(queries), 0), np.float32)
    best = faiss.ResultHeap(len(queries), min(wanted, len(rows)), keep_max=True)
    for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        scores, places = _exact(queries, to_floats(vectors[block]), min(wanted, len(block)))
        best.add_result(scores, block[places])
    best.finalize()
    return best.I, best.D


def _exact(queries: Scores, vectors: Scores, wanted: int) -> tuple[Scores, Rows]:
    import faiss

    found: tuple[Scores, Rows]
    if wanted <= MOST_ON_GPU and (resources := gpu()) is not None:
        with _using_gpu:  # Its resources are not for two threads at once.
            found = faiss.knn_gpu(resources, queries, vectors, wanted, metric=faiss.METRIC_INNER_PRODUCT)
    else:
        found = faiss.knn(queries, vectors, wanted, faiss.METRIC_INNER_PRODUCT)
    return found


@contextmanager
def train_on_gpu_if_any(index: Any) -> Iterator[None]:
    """While it lasts, an index with clusters finds them on the GPU."""
    import faiss

    if not isinstance(index, faiss.IndexIVF) or (resources := gpu()) is None:
        yield
        return
    with _using_gpu:
        assigner = faiss.GpuIndexFlatL2(resources, index.d)
        index.clustering_index = assigner  # FAISS keeps only a pointer to it.
        try:
            yield
        finally:
            index.clustering_index = None


def gpu() -> Any:
    """FAISS's resources on the first GPU; None without one, or without the faiss-gpu package."""
    return _resources() if may_use_gpu() else None


@cache
def _resources() -> Any:
    import faiss

    return faiss.StandardGpuResources() if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() else None
