import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import retr
from retr.indexers import candidates, combining, vectors
from retr.ingest import building
from support import cli, ids, json_lines, write_jsonl

VECTORS = np.random.default_rng(0).standard_normal((40, 12), np.float32)
RECORDS = [{"id": str(n), "text": f"river stone{n % 2}", "n": n} for n in range(40)]
WITH_FIELD = [record | {"embedding": vector} for record, vector in zip(RECORDS, VECTORS.tolist(), strict=True)]


def nearest(points, query, k):
    return np.argsort(-(points / np.linalg.norm(points, axis=1, keepdims=True)) @ query)[:k].tolist()


@pytest.fixture
def bare(tmp_path):
    return retr.Index(tmp_path / "bare", reranker="none", language="en")


@pytest.mark.parametrize("form", ["array", "file", "field", "arrow", "csv"])
def test_vectors_come_in_any_form_and_go_out_as_they_came(bare, tmp_path, form):
    np.save(tmp_path / "vectors.npy", VECTORS)
    lines = [f'{r["id"]},{r["text"]},{r["n"]},"{json.dumps(r["embedding"])}"' for r in WITH_FIELD]
    (tmp_path / "rows.csv").write_text("\n".join(["id,text,n,embedding", *lines]))
    data, given = {
        "array": (RECORDS, VECTORS),
        "file": (RECORDS, tmp_path / "vectors.npy"),
        "field": (WITH_FIELD, "embedding"),
        "arrow": (pa.Table.from_pylist(WITH_FIELD), "embedding"),
        "csv": (tmp_path / "rows.csv", "embedding"),
    }[form]
    assert bare.add(data, vectors=given).encoded_passages == 0
    hits = bare.search(vector=VECTORS[3] * 7, k=5)
    assert ids(hits) == list(map(str, nearest(VECTORS, VECTORS[3], 5)))
    assert (hits[0].cosine, hits[0].text, hits[0].metadata) == (pytest.approx(1, abs=1e-3), "river stone1", {"n": 3})
    assert bare.get(3)["vector" if form in ("array", "file") else "embedding"] == VECTORS[3].tolist()
    assert (bare.info().model, bare.info().dimensions) == (None, 12)
    assert bare.add(list(bare.export())).unchanged == 40


def test_text_and_a_vector_search_together(bare):
    bare.add(RECORDS, vectors=VECTORS)
    assert bare.search("stone1", vector=VECTORS[5])[0].id == "5"
    assert bare.search("stone1") == bare.search("stone1", mode="keyword")
    assert bare.search_many(vectors=VECTORS[:3], where="n > 1") == [
        bare.search(vector=v, where="n > 1") for v in VECTORS[:3]
    ]
    with pytest.raises(retr.UsageError, match="no encoder"):
        bare.search("stone", mode="dense")
    for vector in ([1, 2], [0] * 12, [float("nan")] * 12, "text", 3):
        with pytest.raises(retr.QueryError, match="vector"):
            bare.search(vector=vector)


def test_a_new_vector_is_an_update_and_needs_no_text(bare):
    bare.add([{"id": "a", "vector": [1, 0]}, {"id": "b", "vector": [0, 1]}], vectors="vector")
    assert bare.add({"id": "a", "vector": [-1, 0]}).updated == 1
    assert ids(bare.search(vector=[1, 0])) == ["b", "a"]


@pytest.mark.parametrize(
    ("data", "given", "message"),
    [
        (RECORDS, VECTORS[:39], "more records than vectors"),
        (RECORDS[:39], VECTORS, "more vectors than records"),
        (RECORDS, VECTORS[:, 0], "table of numbers"),
        (RECORDS, VECTORS * (np.arange(40) != 7)[:, None], "record 8: its vector must"),
        (RECORDS, "missing.npy", "Cannot read vectors"),
        (WITH_FIELD, "embeding", "the nearest is 'embedding'"),
        ([*WITH_FIELD, {"text": "a", "embedding": [1.0]}], "embedding", "record 41: its vector has 1 dim"),
        ([{"text": "a", "embedding": [1, None]}], "embedding", "not a list of numbers"),
        ([{"text": "a", "embedding": [1e99]}], "embedding", "finite"),
    ],
)
def test_bad_vectors_are_named_and_nothing_is_written(bare, data, given, message):
    with pytest.raises(retr.InputError, match=message):
        bare.add(data, vectors=given)
    assert not bare.path.exists()


def test_only_an_encoders_own_vectors_may_join_its_index(index, new_index):
    index.add(RECORDS[:2])
    own = np.array([index.snapshot().vector_of(n % 2) for n in range(40)])
    with pytest.raises(retr.SettingsError, match="not from"):
        index.add(RECORDS, vectors=np.random.default_rng(0).standard_normal(own.shape))
    index.add(RECORDS[2:], vectors=own[2:])
    assert index.add({"id": "new", "text": "horse"}).encoded_passages == 1
    assert {int(hit.id) % 2 for hit in index.search("river stone1", 20, mode="dense")} == {1}


def test_records_without_ids_differ_by_their_vectors(bare):
    bare.add([{"label": "cat"}] * 3, vectors=VECTORS[:3])
    assert (bare.add([{"label": "cat"}] * 3, vectors=VECTORS[2:5]).added, len(bare)) == (2, 5)


def test_bad_vectors_can_be_skipped_unless_the_first_is_the_odd_one(bare):
    with pytest.raises(retr.InputError, match="first vector has 2 dimensions"):
        bare.add([{"embedding": [1, 2]}, *WITH_FIELD], vectors="embedding", skip_bad=True)
    summary = bare.add(RECORDS, vectors=VECTORS * (np.arange(40) != 7)[:, None], skip_bad=True)
    assert (summary.added, [row.place for row in summary.bad_rows]) == (39, ["record 8"])
    assert bare.get(8)["vector"] == VECTORS[8].tolist()


def test_an_emptied_index_takes_vectors_of_another_size(bare):
    bare.add(RECORDS, vectors=VECTORS)
    bare.delete(where="true")
    bare.add(RECORDS, vectors=VECTORS[:, :5])
    assert bare.search(vector=VECTORS[3, :5])[0].id == "3"


def test_one_odd_vector_among_many_records_is_checked(index):
    records = [{"id": n, "text": "river"} for n in range(600)]
    records[1]["e"] = [1, 2, 3]
    with pytest.raises(retr.SettingsError, match="not from"):
        index.add(records, vectors="e")


def test_a_run_without_the_array_keeps_the_vectors(index):
    index.add(RECORDS[:2])
    index.add(RECORDS, vectors=np.array([index.snapshot().vector_of(n % 2) for n in range(40)]))
    summary = index.add([*RECORDS[:39], RECORDS[39] | {"text": "horse"}])
    assert (summary.unchanged, summary.updated) == (39, 1)
    assert ["vector" in record for record in index.export()] == [True] * 39 + [False]


def test_a_reindex_may_not_leave_documents_with_neither_text_nor_vector(bare, words):
    bare.add([{"id": n} for n in range(40)], vectors=VECTORS)
    with pytest.raises(retr.InputError, match="40 documents have a vector and no text"):
        bare.reindex(model=words)
    assert bare.search(vector=VECTORS[3])[0].id == "3"


def test_a_repair_and_a_reindex_keep_the_vectors(bare, words):
    bare.add(WITH_FIELD, vectors="embedding")
    before = bare.search(vector=VECTORS[0])
    next(bare.path.glob("*/*/vectors.npy")).unlink()
    assert not retr.Index(bare.path).check(repair=True).damaged
    bare.reindex()
    assert bare.search(vector=VECTORS[0]) == before
    assert bare.reindex(model=words).encoded_passages == 2
    assert list(bare.export()) == WITH_FIELD


def test_the_command_line_takes_vectors(tmp_path):
    place = "--index", tmp_path / "index"
    cli("index", write_jsonl(tmp_path / "a.jsonl", WITH_FIELD), "--vectors", "embedding", "--reranker", "none", *place)
    found = cli("search", "--vector", "-", "-k", 1, "--json", *place, stdin=json.dumps(VECTORS[9].tolist()).encode())
    assert json_lines(found.stdout)[0]["id"] == "9"


def test_a_clustered_segment_keeps_recall_even_if_a_filter_shuts_out_the_neighbours(bare, monkeypatch):
    monkeypatch.setattr(vectors, "APPROXIMATE_FROM", 1000)
    monkeypatch.setattr(candidates, "CLUSTERED_FROM", 1000)
    monkeypatch.setattr(building, "COMMIT_PASSAGES", 1500)
    monkeypatch.setattr(combining, "BLOCK_BYTES", 100_000)
    random = np.random.default_rng(0)
    topics = random.integers(8, size=8050)
    points = random.standard_normal((8, 32))[topics] + random.standard_normal((8050, 32))
    bare.add(({"id": n, "topic": int(topics[n]), "n": n} for n in range(8000)), vectors=points[:8000])
    bare.delete(where="n % 10 = 0")
    [entry] = bare.snapshot().manifest.segments
    assert entry.effort["probes"]
    assert bare.info().recall >= 0.995
    dense = bare.snapshot().segments[0].dense
    for depth in (10, 100):  # And not by falling back on a full scan.
        assert all(dense.propose(query, depth, None, 8000) is not None for query in vectors.to_units(points[8000:]))
    for where, passes in (("true", topics >= 0), ("topic < 4", topics < 4), ("topic = 0", topics == 0)):
        rows = np.flatnonzero(passes[:8000] & (np.arange(8000) % 10 > 0))
        found = bare.search_many(vectors=points[8000:], where=where)
        true = [rows[nearest(points[rows], query, 10)] for query in points[8000:]]
        assert np.mean([np.isin(own, list(map(int, ids(hits)))) for own, hits in zip(true, found, strict=True)]) >= 0.99


def test_vectors_go_to_parquet_as_lists_and_come_back(bare, tmp_path):
    bare.add(WITH_FIELD, vectors="embedding")
    bare.export_to(tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == WITH_FIELD
    assert bare.add(tmp_path / "out.parquet").unchanged == 40


def test_an_encoders_vectors_outlast_a_renamed_file_and_change_no_made_up_id(index, tmp_path):
    index.add({"id": "first", "text": "river"})
    own, file = [index.snapshot().vector_of(0)], write_jsonl(tmp_path / "a.jsonl", [{"text": "river"}])
    index.add(file, vectors=own)
    assert index.add(file, sync=True).unchanged == 1
    index.add(write_jsonl(file, [{"id": "named", "text": "river"}]), vectors=own)
    with pytest.raises(retr.InputError, match="would overwrite"):
        index.add(file.rename(tmp_path / "b.jsonl"))
