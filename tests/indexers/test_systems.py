"""What other systems do differently, simulated."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import retr
from retr.indexers import devices, files, vectors
from retr.indexers.neighbours import neighbours
from support import ids

POINTS = vectors.to_units(np.random.default_rng(0).standard_normal((1000, 16)))


def test_a_commit_and_a_search_outlast_the_moments_in_which_windows_refuses_them(index, monkeypatch):
    refusals = []

    def refusing_twice_in_three(real):
        def call(path, *arguments):
            if "retr-manifest" in path.name:
                refusals.append(path)
                if len(refusals) % 3:
                    raise PermissionError
            return real(path, *arguments)

        return call

    monkeypatch.setattr(files, "IS_WINDOWS", True)
    for name in ("replace", "read_bytes"):
        monkeypatch.setattr(Path, name, refusing_twice_in_three(getattr(Path, name)))
    index.add({"id": 1, "text": "river"})
    assert ids(index.search("river")) == ["1"]
    assert any(path.suffix == ".partial" for path in refusals)


def test_segments_that_cannot_be_removed_while_mapped_go_later(index, monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr("shutil.rmtree", lambda *_, **__: None)
        for number in range(3):
            index.add({"id": number, "text": "river"})
    assert len(list(index.path.glob("retr-segments/*"))) > 1
    index.delete([0])
    assert (len(list(index.path.glob("retr-segments/*"))), len(index)) == (1, 2)


def test_on_macos_a_process_with_torch_does_without_faiss(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "APPROXIMATE_FROM", 500)
    index = retr.Index(tmp_path, reranker="none")
    index.add(({"id": n} for n in range(1000)), vectors=POINTS)
    expected = neighbours(POINTS, POINTS, 3)
    with monkeypatch.context() as mac:
        mac.setattr(devices, "IS_MACOS", True)
        mac.setitem(sys.modules, "torch", sys.modules.get("torch"))
        mac.setitem(sys.modules, "faiss", None)  # Importing it now fails.
        assert retr.Index.open(tmp_path).search(vector=POINTS[7])[0].id == "7"
        assert not index.check().damaged
        assert np.array_equal(neighbours(POINTS, POINTS, 3), expected)
        index.add(({"id": -1 - n} for n in range(1000)), vectors=-POINTS)
        assert not list(tmp_path.rglob("*.faiss"))
    index.delete([0])
    assert list(tmp_path.rglob("*.faiss"))


FORKING = """
import os, signal, numpy as np
from retr.indexers.neighbours import neighbours
points = np.random.default_rng(0).standard_normal((1000, 16), np.float32)
expected = neighbours(points, points, 3)
if not os.fork():
    signal.alarm(20)
    os._exit(not np.array_equal(neighbours(points, points, 3), expected))
exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_can_use_faiss():
    assert subprocess.run([sys.executable, "-c", FORKING]).returncode == 0


@pytest.mark.skipif(os.name == "nt", reason="no name there can have these")
@pytest.mark.parametrize("name", ["a\\b", "caf\udce9"])
def test_a_path_that_duckdb_cannot_use_is_refused(tmp_path, name):
    with pytest.raises(retr.StoreError, match="cannot use the path"):
        retr.Index(tmp_path / name, reranker="none").add([{"id": 1}], vectors=POINTS[:1])
    assert not list(tmp_path.iterdir())
