"""Records with vectors, for the large benchmarks.

Up to 100,000, they are arXiv abstracts with all-MiniLM-L6-v2's vectors. Each one beyond that is derived from two
abstracts of one cluster: its text has half of each, and its vector is a mean of theirs with some noise.
The queries are real at every size: the first eight words of titles, and their vectors.
"""

import gzip
import json
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from engines import MINILM

from retr.matching.judges import Judge
from retr.text.chunking import with_title

REAL, QUERIES, BUCKETS = 100_000, 200, 10_000
_CLUSTERS, _NOISE = 500, 0.3


def prepared(data: Path, work: Path, size: int) -> Path:
    """A folder with records.parquet, vectors.npy, queries.json and queries.npy. It is made once."""
    folder = work / str(size)
    if (folder / "queries.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(data / "arxiv-abstracts" / "corpus.jsonl.gz") as lines:
        abstracts = list(map(json.loads, lines))
    encoder, random = Judge.choose(MINILM, []).encoder_for(REAL), np.random.default_rng(0)
    if not (work / "real.npy").exists():
        openings = [with_title(each["title"], each["text"])[:1000] for each in abstracts]
        np.save(work / "real.npy", np.array(encoder.encode_queries(openings)))
    real = np.load(work / "real.npy")
    vectors = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float32, (size, real.shape[1]))
    vectors[:REAL] = real[:size]
    titles, texts = ([each[name] for each in abstracts[:size]] for name in ("title", "text"))
    for start, partners in zip(range(REAL, size, REAL), _partners(real, random), strict=False):
        share = random.uniform(0.3, 0.7, (REAL, 1)).astype(np.float32)
        noise = random.standard_normal(real.shape, np.float32) * (_NOISE / real.shape[1] ** 0.5)
        mixed = share * real + (1 - share) * real[partners] + noise
        vectors[start : start + REAL] = (mixed / np.linalg.norm(mixed, axis=1, keepdims=True))[: size - start]
        for own, other in zip(range(min(REAL, size - start)), partners.tolist(), strict=False):
            titles.append(_spliced(titles[other], titles[own]))
            texts.append(_spliced(texts[own], texts[other]))
    vectors.flush()
    columns = {"id": list(map(str, range(size))), "title": titles, "text": texts}
    pq.write_table(pa.table(columns | {"bucket": random.integers(BUCKETS, size=size)}), folder / "records.parquet")
    queries = [" ".join(each["title"].split()[:8]) for each in abstracts[:: REAL // QUERIES]]
    np.save(folder / "queries.npy", np.array(encoder.encode_queries(queries)))
    (folder / "queries.json").write_text(json.dumps(queries))
    return folder


def _partners(real: np.ndarray, random: np.random.Generator):
    clusters = faiss.Kmeans(real.shape[1], _CLUSTERS, niter=5, max_points_per_centroid=60)
    clusters.train(real)
    own = clusters.assign(real)[1]
    order, sizes = np.argsort(own, kind="stable"), np.bincount(own)
    while True:
        yield order[(np.cumsum(sizes) - sizes)[own] + random.integers(sizes[own])]


def _spliced(first: str, second: str) -> str:
    return first[: first.find(" ", len(first) // 2) + 1] + second[second.find(" ", len(second) // 2) + 1 :]
