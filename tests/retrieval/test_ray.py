import os
import signal
import sys
from pathlib import Path
from random import Random

import pytest

import retr
from retr.ingest.cluster import connected
from support import MODES, cli, sentence, write_jsonl


class Lengths:
    """A stage that kills the first worker to reach one document, and fails on another."""

    name, version = "lengths", "1"

    def __init__(self, marker):
        self.marker, self.fields = marker, {"length": "integer"}

    def annotate(self, documents):
        for document in documents:
            if document.id == "150" and not Path(self.marker).exists():
                Path(self.marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if document.id == "bad":
                raise ValueError("unreadable")
            yield retr.Annotation({"length": len(document.text)})


@pytest.fixture(scope="module")
def address(model_cache):
    with connected("local", num_cpus=2, object_store_memory=100 << 20) as ray:
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        address = ray.get_runtime_context().gcs_address
        assert address.startswith("127.0.0.1:")
        yield address


def records():
    random = Random(0)
    return [{"id": str(n), "text": " ".join(sentence(random) for _ in range(n % 5)), "n": n} for n in range(300)]


def test_a_killed_worker_loses_and_duplicates_nothing(new_index, address, tmp_path):
    stage = Lengths(str(tmp_path / "killed"))
    spread, local = (new_index(name, enrich=[stage], chunk_tokens=24) for name in ("spread", "local"))
    summary = spread.add(records(), ray=address)
    assert Path(stage.marker).exists()
    assert summary.annotated == local.add(records()).annotated == {"lengths": 300}
    assert sorted(spread.export(), key=lambda record: record["n"]) == records()
    for mode in MODES:
        asked = {"query": "river stone", "k": 50, "mode": mode, "where": "length > 40"}
        assert spread.search(**asked) == local.search(**asked)
    assert not spread.check().damaged
    assert not (spread.path / "retr-incoming").exists()
    with pytest.raises(retr.RetrError, match="failed on document 'bad'"):
        spread.add({"id": "bad", "text": "river"}, ray=address)


def test_the_command_syncs_through_a_cluster(index, address, tmp_path):
    index.add(corpus := write_jsonl(tmp_path / "corpus.jsonl", records()))
    write_jsonl(corpus, [record | {"n": 0} for record in records()[10:]])
    done = cli("index", corpus, "--index", index.path, "--sync", "--ray", address)
    assert "0 added, 290 updated, 0 unchanged, 10 removed, 0 skipped. Encoded 0 passages" in done.stderr
    assert len(index) == 290
