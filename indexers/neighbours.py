"""Nearest neighbours for many queries at once, on a GPU where FAISS has one."""

import logging
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from retr.indexers.devices import may_load_faiss, may_use_gpu
from retr.indexers.tables import Rows
from retr.indexers.vectors import Halves, Scores, to_floats

EXACT_PAIRS = 400_000_000  # Beyond this, clustering the vectors costs less than it saves.
MOST_ON_GPU = 2048  # FAISS selects no more than this there.
_BLOCK = 8192
_FEW_PAIRS = 200_000  # Sorting these takes less time than importing FAISS.
_SORTED_AT_ONCE = 8_000_000
_PROBED_CLUSTERS = 16
_VECTORS_PER_CLUSTER = 40  # To train on: the least that FAISS asks for.

log = logging.getLogger(__name__)
_using_gpu = threading.Lock()


def _after_fork() -> None:
    """A child would wait for ever for OpenMP's threads, which it does not inherit."""
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def neighbours(queries: Scores, vectors: Scores, wanted: int) -> tuple[Rows, Rows]:
    """Pairs of a query and one of its `wanted` nearest unit vectors."""
    if len(vectors) <= wanted or len(queries) * len(vectors) <= _FEW_PAIRS or not may_load_faiss():
        blocks = np.array_split(queries, 1 + len(queries) * len(vectors) // _SORTED_AT_ONCE)
        found = np.vstack([np.argsort(-block @ vectors.T, kind="stable")[:, :wanted].copy() for block in blocks])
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
        with _on_gpu():
            found = faiss.knn_gpu(resources, queries, vectors, wanted, metric=faiss.METRIC_INNER_PRODUCT)
            return found
    found = faiss.knn(queries, vectors, wanted, faiss.METRIC_INNER_PRODUCT)
    return found


def train(index: Any, inner: Any, sample: Scores) -> None:
    """If its `inner` index has clusters, a GPU finds them."""
    import faiss

    if isinstance(inner, faiss.IndexIVF) and (resources := gpu()) is not None:
        with _on_gpu():
            assigner = faiss.GpuIndexFlatL2(resources, inner.d)
            inner.clustering_index = assigner  # FAISS keeps only a pointer to it.
            try:
                index.train(sample)
                return
            finally:
                inner.clustering_index = None
    index.train(sample)


@contextmanager
def _on_gpu() -> Iterator[None]:
    """After a failure, as when others have filled the GPU, the caller goes on to do the work on the CPU."""
    try:
        with _using_gpu:  # Its resources are not for two threads at once.
            yield
    except RuntimeError:
        _report_failure()


@cache
def _report_failure() -> None:
    log.warning("FAISS cannot use the GPU, so it runs on the CPU.")


def gpu() -> Any:
    """FAISS's resources on the first GPU; None without one, or without the faiss-gpu package."""
    return _resources() if may_use_gpu() else None


@cache
def _resources() -> Any:
    import faiss

    return faiss.StandardGpuResources() if hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() else None
