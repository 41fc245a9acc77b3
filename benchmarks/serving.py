"""The server on 100,000 passages: what HTTP adds, its throughput beside txtai's API, and a long mixed load.

    python benchmarks/serving.py DATA --work DIR --peers PYTHON [--parts overhead throughput endurance]

Clients, servers and the indexing process all share the machine's cores.
"""

import argparse
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from statistics import median
from urllib.parse import urlencode

import numpy as np
import psutil
import pyarrow.parquet as pq
from corpus import REAL, prepared
from engines import MINILM
from processes import QUIET, RETR, timed
from scale import index_with_retr

import retr

CLIENTS, SECONDS, ENDURANCE_MINUTES = 16, 15, 5


@contextmanager
def serving(*command: object, **environment: str):
    """Runs a command that takes --port, and waits until it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*map(str, command), "--port", str(port)], env=os.environ | QUIET | environment) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                    ask(client, "/openapi.json")
                    break
                time.sleep(0.5)
            yield port, process
        finally:
            process.terminate()


def ask(client: http.client.HTTPConnection, path: str, body: dict | None = None) -> int:
    contents = None if body is None else json.dumps(body).encode()
    client.request("POST" if contents else "GET", path, contents, {"Content-Type": "application/json"})
    response = client.getresponse()
    json.loads(response.read())
    return response.status


def load(port: int, request, seconds: float, clients: int = CLIENTS) -> str:
    """Each client sends its next request as soon as it has an answer."""

    def run(seed: int) -> list[tuple[float, int]]:
        random, results = Random(seed), []
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            while (sent := time.perf_counter()) < began + seconds:
                status = ask(client, *request(random))
                results.append((time.perf_counter() - sent, status))
        return results

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        times, statuses = zip(*(one for own in threads.map(run, range(clients)) for one in own), strict=True)
    rate, (middle, high) = len(times) / (time.perf_counter() - began), 1000 * np.percentile(times, [50, 99])
    return f"{rate:.1f} a second, median {middle:.0f} ms, p99 {high:.0f} ms, statuses {dict(Counter(statuses))}"


def overhead(corpus: Path, queries: list[str], peers: str) -> None:
    index, times = retr.Index.open(corpus / "Retr"), {"SDK": [], "HTTP": []}
    with serving(RETR, "serve", "--index", index.path) as (port, _):
        client = http.client.HTTPConnection("127.0.0.1", port)
        ways = {
            "SDK": lambda query: index.search(query, rerank=False),
            "HTTP": lambda query: ask(client, "/search", {"query": query, "rerank": False}),
        }
        for start in [*range(0, len(queries), 20)] * 2:
            for name, search in ways.items():
                for query in queries[start : start + 20]:
                    began = time.perf_counter()
                    search(query)
                    times[name].append(1000 * (time.perf_counter() - began))
    direct, served = map(median, times.values())
    print(f"one search: SDK {direct:.2f} ms, HTTP {served:.2f} ms, {served - direct:+.2f} ms")


def throughput(corpus: Path, queries: list[str], peers: str) -> None:
    for mode in ("hybrid", "dense"):
        if not (folder := corpus / f"txtai-{mode}").exists():
            timed(peers, Path(__file__).with_name("txtai_index.py"), corpus, folder, mode)
        (config := corpus / "txtai.yml").write_text(json.dumps({"path": str(folder), "embeddings": {"path": MINILM}}))

        def ours(random: Random, mode: str = mode) -> tuple:
            return "/search", {"query": random.choice(queries), "mode": mode, "rerank": False}

        def theirs(random: Random) -> tuple:
            return (f"/search?{urlencode({'query': random.choice(queries), 'limit': 10})}",)

        for name, command, request in (
            ("retr", (RETR, "serve", "--index", corpus / "Retr"), ours),
            ("txtai", (peers, "-m", "uvicorn", "txtai.api:app", "--log-level", "error"), theirs),
        ):
            with serving(*command, CONFIG=str(config)) as (port, _):
                load(port, request, 2)
                print(f"{name}, {mode}: {load(port, request, SECONDS)}")


def endurance(corpus: Path, queries: list[str], peers: str) -> None:
    shutil.rmtree(folder := corpus / "changing", ignore_errors=True)
    shutil.copytree(corpus / "Retr", folder)
    texts, ended = pq.read_table(corpus / "records.parquet")["text"].to_pylist(), threading.Event()

    def keep_indexing() -> int:
        """Each run adds 200 new documents, and removes the 200 of ten runs before."""
        run = 0
        while not ended.is_set():
            rows = ({"id": f"new-{run}-{n}", "text": f"{run} {texts[n]}", "bucket": n} for n in range(200))
            (source := corpus / f"new-{run % 10}.jsonl").write_text("\n".join(map(json.dumps, rows)))
            timed(RETR, "index", source, "--index", folder, "--sync", "--force")
            run += 1
        return run

    def mixed(random: Random) -> tuple:
        query, identifier = random.choice(queries), str(random.randrange(REAL))
        requests = {
            50: ("/search", {"query": query, "rerank": False, "highlight": True}),
            20: ("/search", {"query": query, "rerank": False, "filter": {"bucket": {"$lt": random.randrange(10_000)}}}),
            11: (f"/documents/{identifier}",),
            10: ("/similar", {"id": identifier}),
            5: ("/facets", {"fields": ["bucket"], "filter": {"bucket": {"$lt": 100}}}),
            3: ("/search/batch", {"queries": random.sample(queries, 4), "rerank": False}),
            1: ("/search", {"query": query}),
        }
        return random.choices(list(requests.values()), list(requests))[0]

    with serving(RETR, "serve", "--index", folder) as (port, process), ThreadPoolExecutor(1) as background:
        runs = background.submit(keep_indexing)
        try:
            for minute in range(1, ENDURANCE_MINUTES + 1):
                report, memory = load(port, mixed, 60), psutil.Process(process.pid).memory_info()
                print(f"minute {minute}: {report}; {(memory.rss - memory.shared) / 1e6:.0f} MB besides mapped files")
        finally:
            ended.set()
    print(f"meanwhile, {runs.result()} runs of retr index")


def main() -> None:
    parts = {part.__name__: part for part in (overhead, throughput, endurance)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--peers", help="the Python of the environment that `make peers` makes")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    corpus = prepared(arguments.data, arguments.work, REAL)
    if not (corpus / "Retr").exists():
        index_with_retr(corpus, corpus / "Retr")
    for name in arguments.parts:
        parts[name](corpus, json.loads((corpus / "queries.json").read_text()), arguments.peers)


if __name__ == "__main__":
    main()
