"""One job on one store, in a process of its own. scale.py runs this with the store's own Python.

    python stores.py STORE CORPUS build | vectors EFFORT WIDTH... | keywords

Every search returns ten hits with their text. A filter passes WIDTH of the buckets, and differs for each query.
"""

import io
import json
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BUCKETS = 10_000
SECONDS_A_CELL, FEWEST_QUERIES = 6, 3


def bounds(query: int, width: int) -> tuple[int, int]:
    low = query * 7919 % (BUCKETS - width + 1)
    return low, low + width


def batches(corpus: Path, size: int):
    vectors, start = np.load(corpus / "vectors.npy", mmap_mode="r"), 0
    for batch in pq.ParquetFile(corpus / "records.parquet").iter_batches(size):
        yield batch, np.array(vectors[start : start + len(batch)])
        start += len(batch)


def whole_texts(batch) -> list[str]:
    return list(map("{} {}".format, batch["title"].to_pylist(), batch["text"].to_pylist()))


class Retr:
    """scale.py builds its index with the command line."""

    def __init__(self, folder: str, effort: int) -> None:
        import retr

        self.index = retr.Index.open(folder)

    def by_vector(self, vector, limits):
        where = limits and {"bucket": {"$gte": limits[0], "$lt": limits[1]}}
        return [(hit.id, hit.text) for hit in self.index.search(vector=vector, where=where)]

    def by_words(self, query):
        return [(hit.id, hit.text) for hit in self.index.search(query, mode="keyword", rerank=False)]


class Chroma:
    def __init__(self, folder: str, effort: int) -> None:
        import chromadb

        client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        self.texts = client.get_or_create_collection(
            "texts", configuration={"hnsw": {"space": "ip"}}, embedding_function=None
        )
        self.texts.modify(configuration={"hnsw": {"ef_search": 100 * effort}})

    def build(self, corpus: Path) -> None:
        for batch, vectors in batches(corpus, 5000):
            buckets = [{"bucket": bucket} for bucket in batch["bucket"].to_pylist()]
            self.texts.add(batch["id"].to_pylist(), vectors, buckets, whole_texts(batch))

    def by_vector(self, vector, limits):
        where = limits and {"$and": [{"bucket": {"$gte": limits[0]}}, {"bucket": {"$lt": limits[1]}}]}
        found = self.texts.query(vector[None], n_results=10, where=where, include=["documents"])
        return list(zip(found["ids"][0], found["documents"][0], strict=True))


class LanceDB:
    def __init__(self, folder: str, effort: int) -> None:
        import lancedb

        self.database, self.effort = lancedb.connect(folder), effort
        self.table = self.database.open_table("texts") if Path(folder, "texts.lance").exists() else None

    def build(self, corpus: Path) -> None:
        def with_vectors():
            for batch, vectors in batches(corpus, 50_000):
                yield batch.append_column(
                    "vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
                )

        table = self.database.create_table("texts", with_vectors(), schema=next(with_vectors()).schema)
        table.create_index(metric="dot", index_type="IVF_HNSW_SQ")
        table.create_scalar_index("bucket")

    def by_vector(self, vector, limits):
        search = self.table.search(vector).distance_type("dot").select(["id", "text", "_distance"]).limit(10)
        search = search.ef(100 * self.effort)
        if self.effort > 1:  # Its 8-bit vectors alone fall just short of the recall.
            search = search.refine_factor(2)
        if limits:
            search = search.where(f"bucket >= {limits[0]} AND bucket < {limits[1]}", prefilter=True)
        found = search.to_arrow()
        return list(zip(found["id"].to_pylist(), found["text"].to_pylist(), strict=True))


class Tantivy:
    def __init__(self, folder: str, effort: int) -> None:
        import tantivy

        schema = tantivy.SchemaBuilder().add_text_field("text", True, tokenizer_name="en_stem", index_option="freq")
        Path(folder).mkdir(exist_ok=True)
        self.tantivy, self.index = tantivy, tantivy.Index(schema.build(), folder)
        self.searcher = self.index.searcher()

    def build(self, corpus: Path) -> None:
        writer = self.index.writer(1 << 30, 1)  # One thread and much memory, so that it leaves few segments.
        for batch, _ in batches(corpus, 50_000):
            for text in whole_texts(batch):
                writer.add_document(self.tantivy.Document(text=text))
        writer.commit()
        writer.wait_merging_threads()

    def by_words(self, query):
        from bm25s.stopwords import STOPWORDS_EN

        words = "".join(letter if letter.isalnum() else " " for letter in query.lower()).split()
        parsed = self.index.parse_query(" ".join(word for word in words if word not in STOPWORDS_EN), ["text"])
        return [(at, self.searcher.doc(at)["text"][0]) for _, at in self.searcher.search(parsed, 10, count=False).hits]


class Bm25s:
    def __init__(self, folder: str, effort: int) -> None:
        import bm25s
        import Stemmer

        self.bm25s, self.folder, self.stemmer = bm25s, folder, Stemmer.Stemmer("en")
        if Path(folder).exists():
            self.index = bm25s.BM25.load(folder)
            self.texts = pq.read_table(Path(folder).parent / "records.parquet")["text"].combine_chunks()

    def tokens(self, texts, **options):
        return self.bm25s.tokenize(texts, stopwords="en", stemmer=self.stemmer, show_progress=False, **options)

    def build(self, corpus: Path) -> None:
        index = self.bm25s.BM25()
        index.index(self.tokens(whole_texts(pq.read_table(corpus / "records.parquet"))), show_progress=False)
        index.save(self.folder)

    def by_words(self, query):
        rows = self.index.retrieve(self.tokens(query, return_ids=False), k=10, show_progress=False)[0][0]
        return [(row, self.texts[row].as_py()) for row in rows]


STORES = {store.__name__: store for store in (Retr, Chroma, LanceDB, Tantivy, Bm25s)}


def measured(search, jobs: list[tuple]) -> dict:
    began = time.perf_counter()
    for job in jobs[-5:]:  # Warms up.
        search(*job)
        if time.perf_counter() - began > SECONDS_A_CELL:
            break
    times, found = [], []
    for job in jobs[:-5]:
        began = time.perf_counter()
        hits = search(*job)
        times.append(time.perf_counter() - began)
        found.append([str(hit[0]) for hit in hits])
        if sum(times) > SECONDS_A_CELL and len(times) >= FEWEST_QUERIES:
            break
    return {"ms": 1000 * median(times), "found": found}


def main() -> None:
    name, corpus, job, *numbers = sys.argv[1:]
    corpus, (effort, *widths) = Path(corpus), map(int, numbers or [1])
    for path in (corpus / name).rglob("*") if job != "build" else ():  # So that no store waits for the disk.
        with path.open("rb") if path.is_file() else io.BytesIO() as file:
            while file.read(1 << 24):
                pass
    store = STORES[name](str(corpus / name), effort)
    if job == "build":
        store.build(corpus)
    elif job == "keywords":
        queries = json.loads((corpus / "queries.json").read_text())
        print(json.dumps(measured(store.by_words, [(query,) for query in queries])))
    for width in widths:
        vectors = enumerate(np.load(corpus / "queries.npy"))
        jobs = [(vector, bounds(number, width) if width < BUCKETS else None) for number, vector in vectors]
        print(json.dumps(measured(store.by_vector, jobs)))


if __name__ == "__main__":
    main()
