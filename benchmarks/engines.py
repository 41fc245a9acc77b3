"""One job on one engine, in a process of its own. speed.py runs this with the engine's own Python.

    python engines.py ENGINE MODEL FOLDER build CORPUS | search QUERY | warm QUERIES | rerank PAIRS

Every engine encodes the title, a space and the text, up to the model's own token limit, and returns ten
hits with their text.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GRANITE = "ibm-granite/granite-embedding-small-english-r2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

Search = Callable[[str], list[Any]]


def qdrant(model: str, folder: str, texts: list[str] | None) -> Search:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from qdrant_client import QdrantClient, models

    cache = Path.home() / ".cache" / "fastembed"
    if model == MINILM:  # fastembed's own copy stops at 128 tokens, so it would do less work than the rest.
        name, pooling, limit, local = "Xenova/all-MiniLM-L6-v2", PoolingType.MEAN, 256, None
    else:
        name, pooling, limit, local = "local/granite", PoolingType.CLS, 512, exported(model, cache / "granite")
    TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), dim=384)
    encoder: Any = TextEmbedding(name, cache_dir=str(cache), specific_model_path=local)
    encoder.model.tokenizer.enable_truncation(limit)
    client = QdrantClient(path=folder)
    if texts:
        # Small batches of similar length: much faster than its default of 256 in the order given.
        order = sorted(range(len(texts)), key=lambda number: len(texts[number]))
        vectors = encoder.embed([texts[number] for number in order], batch_size=8)
        client.create_collection("texts", models.VectorParams(size=384, distance=models.Distance.COSINE))
        payloads = [{"text": texts[number]} for number in order]
        client.upload_collection("texts", [vector.tolist() for vector in vectors], payloads, order)
    return lambda query: client.query_points("texts", next(iter(encoder.embed([query]))), limit=10).points


def exported(model: str, folder: Path) -> str:
    """A plain float32 ONNX export for fastembed, made once, of the same weights that the others run."""
    if not (folder / "onnx" / "model.onnx").exists():
        import torch
        from transformers import AutoModel, AutoTokenizer

        network = AutoModel.from_pretrained(model, dtype=torch.float32).eval()
        tokenizer = AutoTokenizer.from_pretrained(model)
        tokenizer.save_pretrained(folder)
        network.config.save_pretrained(folder)
        example = dict(tokenizer(["a short text", "a somewhat longer text"], padding=True, return_tensors="pt"))
        shapes = {name: {0: "batch", 1: "tokens"} for name in example}
        (folder / "onnx").mkdir()
        torch.onnx.export(network, (), folder / "onnx" / "model.onnx", kwargs=example, dynamic_shapes=shapes)
    return str(folder)


def chroma(model: str, folder: str, texts: list[str] | None) -> Search:
    import chromadb
    from chromadb.utils.embedding_functions import SentenceTransformerEmbeddingFunction

    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    encoder: Any = SentenceTransformerEmbeddingFunction(model)
    collection = client.get_or_create_collection("texts", embedding_function=encoder)
    if texts:
        collection.add(list(map(str, range(len(texts)))), documents=texts)
    return lambda query: collection.query(query_texts=[query], n_results=10)["documents"][0]


def lancedb(model: str, folder: str, texts: list[str] | None) -> Search:
    import lancedb
    from sentence_transformers import SentenceTransformer

    encoder, database = SentenceTransformer(model), lancedb.connect(folder)
    if texts:
        rows = [{"text": text, "vector": vector} for text, vector in zip(texts, encoder.encode(texts), strict=True)]
        database.create_table("texts", rows).create_fts_index("text")
    table = database.open_table("texts")
    return lambda query: table.search(query_type="hybrid").vector(encoder.encode(query)).text(query).limit(10).to_list()


def txtai(model: str, folder: str, texts: list[str] | None) -> Search:
    from txtai import Embeddings

    embeddings = Embeddings(path=model, hybrid=True, content=True) if texts else Embeddings().load(folder)
    if texts:
        embeddings.index(texts)
        embeddings.save(folder)
    return lambda query: embeddings.search(query, 10)


def retr(model: str, folder: str, texts: list[str] | None) -> Search:
    """Only for the warm jobs: speed.py times the others through the command line."""
    from retr import Index

    index = Index.open(folder)
    return lambda query: index.search(query, rerank=False)


def reranker(engine: str) -> Callable[[tuple[str, list[str]]], Any]:
    if engine == "retr":
        from retr.models import cache, source
        from retr.models.reranker import Reranker

        ours = Reranker(cache.load(source.pin(RERANKER), "reranker"))
        return lambda job: ours.score(*job)
    from sentence_transformers import CrossEncoder

    theirs = CrossEncoder(RERANKER)
    return lambda job: theirs.predict([(job[0], passage) for passage in job[1]])


def median_seconds(work: Callable[[Any], Any], jobs: Sequence[Any]) -> float:
    times = []
    for job in jobs:
        began = time.perf_counter()
        found = work(job)
        times.append(time.perf_counter() - began)
        assert len(found) >= 10
    return median(times[len(times) // 10 :])  # The first tenth warms up.


def main() -> None:
    engine, model, folder, job, argument = sys.argv[1:]
    if job == "rerank":
        print(median_seconds(reranker(engine), json.loads(Path(argument).read_text())))
        return
    start = {function.__name__: function for function in (qdrant, chroma, lancedb, txtai, retr)}[engine]
    if job == "build":
        records = map(json.loads, Path(argument).read_text().splitlines())
        start(model, folder, [f"{record['title']} {record['text']}" for record in records])
    elif job == "search":
        print(start(model, folder, None)(argument))
    else:
        print(median_seconds(start(model, folder, None), json.loads(Path(argument).read_text())))


if __name__ == "__main__":
    main()
