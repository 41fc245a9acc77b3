"""Real processes that die, fill the disk, compete and read while others write."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from random import Random

import faulty_writer
import pytest

import retr
from retr.indexers.lock import writer_lock
from support import cli, command, ids, sentence, write_jsonl

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs signals and a fork server")

RANDOM_KILLS = int(os.environ.get("RETR_TEST_KILLS", "15"))
OLD = [{"id": number, "text": f"old river {number}"} for number in range(30)]
NEW = [{"id": number, "text": f"new stone {number}"} for number in range(25, 65)]
KEPT = OLD[2:25]  # The run replaces five of the old documents, and its --sync removes two.


def by_id(*groups):
    return {record["id"]: record for group in groups for record in group}


WHOLE_COMMITS = {40: by_id(OLD), 20: by_id(OLD, NEW[:20]), 0: by_id(KEPT, NEW)}  # By passages left to encode.


class Scene:
    """An index, and a run that takes two commits and two merges to bring it up to date."""

    def __init__(self, index, folder):
        self.corpus = write_jsonl(folder / "corpus.jsonl", OLD)
        index.add(self.corpus)
        write_jsonl(self.corpus, KEPT + NEW)
        self.template, self.path, self.log = index.path, folder / "victim", folder / "log"
        self.processes = get_context("forkserver")  # Forks with the libraries imported: a start takes milliseconds.
        self.processes.set_forkserver_preload(["duckdb", "pandas", "retr.cli.main", "retr.index", "retr.ingest.adding"])

    def start(self, fault=None, step=0):
        shutil.rmtree(self.path, ignore_errors=True)
        shutil.copytree(self.template, self.path, copy_function=os.link, ignore=shutil.ignore_patterns("*.lock"))
        job = (str(self.path), str(self.corpus), str(self.log), os.environ["RETR_CACHE"], fault, step)
        process = self.processes.Process(target=faulty_writer.main, args=job)
        process.start()
        return process

    def run(self, fault=None, step=0):
        process = self.start(fault, step)
        process.join()
        return process.exitcode

    def recover(self):
        """Returns how many passages were still to encode."""
        index = retr.Index.open(self.path, wait=0)
        held = by_id(index.export())
        [left] = (left for left, expected in WHOLE_COMMITS.items() if held == expected)
        assert len(index.search("river", 100, where="true")) == len(held)
        assert index.add(self.corpus, sync=True).encoded_passages == left
        assert by_id(index.export()) == WHOLE_COMMITS[0]
        assert not index.check().damaged
        assert len(list((self.path / "retr-segments").iterdir())) == index.info().segments
        assert not list(self.path.glob("*.partial"))
        return left


@pytest.fixture
def scene(index, tmp_path):
    return Scene(index, tmp_path)


def test_a_kill_at_every_step_of_commits_and_merges(scene):
    states, step = set(), 1
    while scene.run("kill", step) == -signal.SIGKILL:
        states.add(scene.recover())
        step += 1
    assert (states, scene.recover()) == (set(WHOLE_COMMITS), 0)


def test_a_kill_at_random_moments(scene):
    scene.run()
    began = time.monotonic()
    scene.run()
    duration, random = time.monotonic() - began, Random(0)
    for _ in range(RANDOM_KILLS):
        process = scene.start()
        time.sleep(random.uniform(0, duration))
        process.kill()
        process.join()
        assert scene.recover() in WHOLE_COMMITS


def test_a_disk_that_fills_at_every_step(scene):
    states, step = set(), 1
    while status := scene.run("full", step):
        log = scene.log.read_text()
        assert (status, "No space left" in log, "goes on from there" in log, "Traceback" in log) == (
            1,
            True,
            True,
            False,
        )
        states.add(scene.recover())
        step += 1
    assert states == set(WHOLE_COMMITS)


@pytest.mark.parametrize("limit", [100, 3000, 6000, 10_000, 20_000, 40_000])
def test_writes_that_fail_inside_each_library(scene, limit):
    assert scene.run("size", limit) == 1
    assert "Traceback" not in scene.log.read_text()
    assert scene.recover() in WHOLE_COMMITS


def test_ctrl_c_says_how_to_go_on(scene):
    for step in (5, 30, 55):
        assert scene.run("interrupt", step) == 130
        assert "run the same command again" in scene.log.read_text()
        assert scene.recover() in WHOLE_COMMITS


READER = """
import sys, retr
index, seen = retr.Index.open(sys.argv[1]), 0
print(flush=True)
while seen < int(sys.argv[2]):
    opened = retr.Index.open(sys.argv[1]) if seen % 2 else index
    versions = [hit.metadata["version"] for hit in opened.search("river", 100, where="version >= 0")]
    assert len(versions) == 20 and len(set(versions)) == 1 and versions[0] >= seen, (seen, versions)
    seen = versions[0]
"""


def test_searches_never_fail_and_see_whole_commits_while_a_writer_works(index):
    last, random = 40, Random(0)

    def write(version):
        index.add({"id": number, "text": f"river {version} {number}", "version": version} for number in range(20))
        index.add({"id": f"x{version}", "text": sentence(random)})

    def search_in_thread():
        while (versions := {hit.metadata["version"] for hit in index.search("river", 99, where="version >= 0")}) != {
            last
        }:
            assert len(versions) == 1

    write(0)
    arguments = [sys.executable, "-c", READER, index.path, str(last)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process, ThreadPoolExecutor(2) as pool:
        process.stdout.readline()
        threads = [pool.submit(search_in_thread) for _ in range(2)]
        for version in range(1, last + 1):
            write(version)
        assert [thread.result() for thread in threads] == [None, None]
    assert process.returncode == 0


def test_a_second_writer_is_told_who_holds_the_lock_or_waits(index, tmp_path):
    corpus = write_jsonl(tmp_path / "a.jsonl", OLD)
    with writer_lock(index.path, 0):
        assert f"process {os.getpid()}" in cli("index", corpus, "--index", index.path, "--wait", 0, status=1).stderr
        waiting = subprocess.Popen(command("index", corpus, "--index", index.path), stderr=subprocess.PIPE, text=True)
        assert any(f"Waiting for process {os.getpid()}" in line for line in waiting.stderr)
    waiting.communicate()
    assert (waiting.returncode, len(index)) == (0, 30)


def test_writers_that_start_together_all_land(tmp_path, words):
    barrier = threading.Barrier(4)

    def write(number):
        barrier.wait()
        retr.Index(tmp_path / "index", model=words, reranker="none").add(
            {"id": number, "text": "river", f"f{number}": 1}
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert retr.Index.open(tmp_path / "index").sql("SELECT sum(coalesce(f0, f1, f2, f3)) AS n FROM documents") == [
        {"n": 4}
    ]


def test_many_single_upserts_leave_an_index_as_compact_as_a_fresh_build(new_index):
    random, index, fresh = Random(0), new_index(), new_index("fresh")
    index.add({"id": number, "text": sentence(random, 40)} for number in range(1000))
    for _ in range(int(os.environ.get("RETR_TEST_UPSERTS", "120"))):
        index.add({"id": random.randrange(1200), "text": sentence(random, 40)})
    fresh.add(index.export())
    used, least = (sum(path.stat().st_size for path in i.path.glob("retr-segments/*/*")) for i in (index, fresh))
    assert used < 2 * least
    assert index.info().segments <= 3


def test_an_index_works_moved_read_only_and_under_an_odd_path(index, tmp_path):
    index.add(OLD)
    moved = index.path.rename(tmp_path / 'it\'s "my" 索引 [1]?*%')
    opened = retr.Index.open(moved)
    opened.add(NEW)
    entries = [moved, *moved.rglob("*")]
    for path in entries:
        path.chmod(path.stat().st_mode & ~0o222)
    before = [path.stat().st_mtime_ns for path in entries]
    found = cli("search", "stone 40", "--where", "id = '40'", "--json", "--index", moved).stdout
    assert json.loads(found)["id"] == "40"
    assert "sound" in cli("check", "--index", moved).stderr
    assert [path.stat().st_mtime_ns for path in entries] == before  # Holds for root too, whom modes do not stop.


def test_other_files_in_the_index_folder_are_never_touched(tmp_path, words):
    theirs = ["manifest.json", "notes.partial", "segments/0123456789ab/a", "models/x", "a.tmp", "lock"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    index = retr.Index(tmp_path, model=words, reranker="none")
    index.add(OLD)
    index.add(NEW)
    index.reindex()
    index.check(repair=True)
    assert ids(index.search("river 3", 1)) == ["3"]
    index.delete(where="true")
    assert [(tmp_path / name).read_text() for name in theirs] == theirs
    assert {path.name for path in tmp_path.iterdir() if not path.name.startswith("retr-")} == {
        Path(name).parts[0] for name in theirs
    }
