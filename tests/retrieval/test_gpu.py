"""The GPU paths, with the CPU standing in for the device."""

import faiss
import numpy as np
import pytest
import torch

import retr
from retr.indexers import neighbours
from retr.models import batched, gpu
from retr.ranking import searching
from support import EXAMPLES, MINILM, cli, ids

QUERIES = ["why is my bread flat", "frost", "my bike makes a noise when I stop"]


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(gpu, "torch_device", lambda: "cuda" if torch.cuda.is_available() else "cpu")
    with retr.device("cuda"):
        yield


def test_an_index_built_in_batches_is_searched_alike(examples, tmp_path, stand_in, monkeypatch):
    sizes, run = [], batched.Batched._run

    def with_little_memory(self, feeds):
        sizes.append(len(feeds))
        if len(feeds) > 4:
            raise torch.OutOfMemoryError
        return run(self, feeds)

    monkeypatch.setattr(batched.Batched, "_run", with_little_memory)
    built = retr.Index.create(tmp_path / "index", model=MINILM)
    built.add(EXAMPLES / "corpus.jsonl")
    assert max(sizes) > 4
    on_gpu = built.search_many(QUERIES, 20)
    with retr.device("cpu"):
        for found in (on_gpu, built.search_many(QUERIES, 20)):
            for hits, expected in zip(found, examples.search_many(QUERIES, 20), strict=True):
                assert hits[0].id == expected[0].id
                for name in ("cosine", "relevance"):
                    scores = [{hit.id: getattr(hit, name) for hit in each} for each in (hits, expected)]
                    assert scores[0] == pytest.approx(scores[1], abs=0.04)


def test_matching_in_batches(stand_in):
    assert [pair.right_id for pair in retr.match(["bred flat", "frosts"], QUERIES, model=MINILM, k=2)][::2] == [
        "0",
        "1",
    ]


@pytest.mark.parametrize("k", [5, 2100])
def test_a_batch_search_keeps_filters_deletions_and_a_large_k(tmp_path, monkeypatch, k):
    index, points = retr.Index(tmp_path, reranker="none"), np.random.default_rng(0).standard_normal((5000, 8))
    index.add(({"id": n, "n": n} for n in range(5000)), vectors=points)
    index.delete(where="n % 10 = 1")
    expected, calls = index.search_many(vectors=points[:3], k=k, where="n % 2 = 1 OR n < 900"), []

    def knn_gpu(resources, queries, vectors, wanted, metric):
        calls.append(wanted)
        return faiss.knn(queries, vectors, wanted, metric)

    monkeypatch.setattr(faiss, "knn_gpu", knn_gpu, raising=False)
    monkeypatch.setattr(neighbours, "gpu", object)
    monkeypatch.setattr(searching, "GPU_QUERIES", 3)
    found = index.search_many(vectors=points[:3], k=k, where="n % 2 = 1 OR n < 900")
    assert list(map(ids, found)) == list(map(ids, expected))
    assert calls == ([k] if k <= 2048 else [])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_a_device_that_is_not_there_is_named(examples):
    with retr.device("cuda"), pytest.raises(retr.ModelError, match="no CUDA device"):
        examples.search("frost")
    assert "auto, cpu or cuda" in cli("search", "frost", "--device", "tpu", status=2).stderr


def test_a_gpu_that_fails_leaves_the_work_to_the_cpu_unless_it_was_asked_for(examples, monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("no kernel image")

    expected = examples.search_many(QUERIES, rerank=False)
    monkeypatch.setattr(gpu, "torch_device", lambda: "meta")
    monkeypatch.setattr(gpu, "FEWEST_TEXTS", 1)
    monkeypatch.setattr(gpu, "may_use_gpu", lambda: True)
    monkeypatch.setattr(batched.Batched, "_run", fail)
    monkeypatch.setattr(faiss, "knn_gpu", fail, raising=False)
    monkeypatch.setattr(neighbours, "gpu", object)
    monkeypatch.setattr(searching, "GPU_QUERIES", 3)
    assert examples.search_many(QUERIES, rerank=False) == expected
    assert "no kernel image" in caplog.text
    with retr.device("cuda"), pytest.raises(retr.ModelError, match="GPU cannot run"):
        examples.search("frost", rerank=False)
