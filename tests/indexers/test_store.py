import weakref

import faiss
import numpy as np
import pyarrow as pa
import pytest

from retr.indexers import candidates, merging, records
from retr.indexers import vectors as vectors_module
from retr.indexers.manifest import SegmentEntry, StoredFile
from retr.indexers.snapshot import Reader
from retr.indexers.spilling import write_in_parts
from retr.indexers.tables import map_table
from retr.indexers.vectors import VectorSearch, to_floats
from support import ids


def test_to_floats_is_exact_for_every_finite_half():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert np.array_equal(to_floats(halves), halves.astype(np.float32))


@pytest.mark.parametrize(("dimensions", "is_clustered"), [(33, False), (384, False), (384, True), (1536, False)])
def test_candidates_keep_recall_when_vectors_share_a_large_mean(tmp_path, monkeypatch, dimensions, is_clustered):
    monkeypatch.setattr(vectors_module, "APPROXIMATE_FROM", 1000)
    monkeypatch.setattr(candidates, "CLUSTERED_FROM", 1000 if is_clustered else 10_000)
    random = np.random.default_rng(0)
    points = random.standard_normal((4050, 24)) @ random.standard_normal((24, dimensions))
    points[:, 0] += 8 * dimensions**0.5
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float16)
    vectors, queries = points[:4000], points[4000:].astype(np.float32)
    effort = candidates.write_candidates(tmp_path / "candidates", vectors)
    index = faiss.read_index(str(tmp_path / "candidates"))
    assert bool(effort.probes) == is_clustered
    search = VectorSearch(vectors, effort, lambda: index)
    exact = np.argsort(-queries @ vectors.astype(np.float32).T)[:, :10]
    found = [np.isin(best, search.nearest(query, 10, None)[0]) for query, best in zip(queries, exact, strict=True)]
    assert np.mean(found) >= 0.99


def test_merging_keeps_segments_few_and_rewrites_little():
    def entry(size):
        return SegmentEntry("s", 1, 1, 0, {"file": StoredFile(size << 19, "")})

    sizes, rewritten = [], 0
    for _ in range(64):
        sizes.append(2)
        while chosen := merging.choose_merge(list(map(entry, sizes)), [1] * len(sizes), 1 << 40):
            merged = sum(sizes[position] for position in chosen)
            sizes = [size for position, size in enumerate(sizes) if position not in chosen] + [merged]
            rewritten += merged
        assert len(sizes) <= 7
    assert rewritten <= 6 * sum(sizes)


def test_deleted_documents_and_merged_segments_leave_the_disk(index):
    index.add({"id": number, "text": f"river secret{number}"} for number in range(4))
    index.add({"id": 9, "text": "stone"})
    index.delete([0, 1])
    [segment] = (index.path / "retr-segments").iterdir()
    assert b"secret1" not in b"".join(path.read_bytes() for path in segment.iterdir())
    index.delete([2, 3, 9])
    assert not list((index.path / "retr-segments").iterdir())


def test_an_open_snapshot_outlives_clean_up(index):
    index.add({"id": number, "text": "river"} for number in range(600))
    exported = index.export()
    next(exported)
    index.delete(where="true")
    assert len(list(exported)) == 599


def test_a_reader_retries_when_a_file_goes_before_it_is_opened(index):
    index.add({"id": 1, "text": "river"})
    pending = [{"id": 2, "text": "stone"}]

    def count(snapshot):
        if pending:
            index.add(pending.pop())
        return snapshot.metadata.matching("true", None).sum()

    assert Reader(index.path).read(count) == 2


def test_ids_with_the_same_key_stay_apart(index, monkeypatch):
    real = records.key_of
    monkeypatch.setattr(records, "key_of", lambda contents: 1 if contents in (b"a", b"b", b"c") else real(contents))
    index.add([{"id": "a", "text": "river"}, {"id": "b", "text": "stone"}])
    index.add({"id": "b", "text": "bread"})
    assert (index.get("a")["text"], index.get("b")["text"], index.get("c")) == ("river", "bread", None)
    assert sorted(ids(index.search("river"))) == ["a", "b"]


def test_a_table_written_in_parts_holds_on_to_none_of_them(tmp_path):
    part = pa.record_batch({"n": [1, 2, 3], "text": pa.array(["a", "", "ü"], pa.large_string())})
    part = part.append_column("source", pa.array(["x", "y", "x"]).dictionary_encode())
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), part.schema) as writer:
        writer.write_batch(part)
    stored, held = sink.getvalue(), []

    def parts():
        for _ in range(4):
            assert sum(file() is not None for file in held) <= 1
            held.append(weakref.ref(contents := np.array(stored)))
            yield pa.ipc.open_stream(pa.py_buffer(contents)).read_next_batch()[1:]

    write_in_parts(tmp_path / "table", part.schema, parts())
    assert map_table(tmp_path / "table").to_pylist() == part[1:].to_pylist() * 4
