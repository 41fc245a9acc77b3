"""retr beside Qdrant, Chroma, LanceDB and txtai, in one run.

    python benchmarks/speed.py DATA --peers PYTHON

DATA has arxiv-abstracts/corpus.jsonl.gz. The engines take turns, so that a change in the machine's speed
falls on all of them, and each figure is the median of the rounds.
"""

import argparse
import gzip
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from engines import GRANITE, MINILM
from processes import RETR, Timed, timed

PEERS = ["qdrant", "chroma", "lancedb", "txtai"]
PASSAGES = 2000
QUERY = "how robots learn to grasp objects"


@dataclass(frozen=True)
class Bench:
    work: Path
    peers_python: Path
    rounds: int
    build_rounds: int

    def worker(self, engine: str, model: str, job: str, argument: object, *, offline: bool = True) -> Timed:
        python = sys.executable if engine == "retr" else self.peers_python
        script = Path(__file__).with_name("engines.py")
        return timed(python, script, engine, model, self.work / engine, job, argument, offline=offline)

    def build(self, engine: str, model: str, corpus: str = "corpus.jsonl", *, offline: bool = True) -> float:
        shutil.rmtree(self.work / engine, ignore_errors=True)
        if engine != "retr":
            return self.worker(engine, model, "build", self.work / corpus, offline=offline).seconds
        named = [] if model == GRANITE else ["--model", model]
        return timed(RETR, "index", self.work / corpus, "--index", self.work / engine, *named, offline=offline).seconds

    def search(self, engine: str, model: str) -> float:
        if engine in PEERS:
            return self.worker(engine, model, "search", QUERY).seconds
        flags = ["--no-rerank"] if engine == "retr" else []
        return timed(RETR, "search", QUERY, "--index", self.work / "retr", *flags).seconds

    def warm(self, engine: str, model: str, job: str = "warm") -> float:
        return 1000 * float(self.worker(engine, model, job, self.work / f"{job}.json").output)

    def compare(self, title: str, unit: str, engines: list[str], job: Callable[[str], float], rounds: int) -> None:
        times = defaultdict(list)
        for _ in range(rounds):
            for engine in engines:
                times[engine].append(job(engine))
        fastest_peer = min(median(times[engine]) for engine in engines if not engine.startswith("retr"))
        print(f"\n{title}")
        for engine, values in times.items():
            ratio = f"  {fastest_peer / median(values):.2f}x the fastest peer" if engine.startswith("retr") else ""
            spread = f"({min(values):.2f} to {max(values):.2f})"
            print(f"  {engine:22}{median(values):8.2f} {unit:2} {spread}{ratio}", flush=True)

    def prepare(self, engines: list[str], model: str) -> None:
        """Downloads and converts every model, which is not timed."""
        for engine in engines:
            self.build(engine, model, "few.jsonl", offline=False)
        timed(RETR, "search", QUERY, "--index", self.work / "retr", offline=False)


def write_inputs(data: Path, work: Path) -> None:
    with gzip.open(data / "arxiv-abstracts" / "corpus.jsonl.gz", "rt", encoding="utf-8") as file:
        records = list(map(json.loads, file))
    step = len(records) // PASSAGES
    chosen = records[::step][:PASSAGES]
    for name, some in (("corpus", chosen), ("few", chosen[:20])):
        (work / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in some))
    queries = [" ".join(record["title"].split()[:8]) for record in records[step // 2 :: step][:300]]
    texts = [f"{record['title']} {record['text']}" for record in chosen]
    (work / "warm.json").write_text(json.dumps(queries))
    (work / "rerank.json").write_text(json.dumps([(queries[n], texts[20 * n : 20 * n + 20]) for n in range(20)]))


def compare_engines(model: str, bench: Bench) -> None:
    engines = ["retr", *PEERS]
    bench.prepare(engines, model)
    build, search, warm = (partial(job, model=model) for job in (bench.build, bench.search, bench.warm))
    bench.compare(f"Index {PASSAGES:,} passages, whole process, {model}", "s", engines, build, bench.build_rounds)
    bench.compare("One search, new process", "s", ["retr, re-ranking", *engines], search, bench.rounds)
    bench.compare("Warm search", "ms", engines, warm, bench.rounds)


def compare_rerankers(bench: Bench) -> None:
    engines = ["retr", "CrossEncoder.predict"]
    for engine in engines:  # Downloads and converts the model.
        bench.worker(engine, MINILM, "rerank", bench.work / "rerank.json", offline=False)
    bench.compare("Re-rank 20 passages", "ms", engines, partial(bench.warm, model=MINILM, job="rerank"), bench.rounds)


PARTS: dict[str, Callable[[Bench], None]] = {
    "minilm": partial(compare_engines, MINILM),
    "granite": partial(compare_engines, GRANITE),
    "rerank": compare_rerankers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", type=Path, required=True, help="the Python that has benchmarks/peers.txt")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build-rounds", type=int, default=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as work:
        bench = Bench(Path(work), arguments.peers, arguments.rounds, arguments.build_rounds)
        write_inputs(arguments.data, bench.work)
        for part in arguments.parts:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
