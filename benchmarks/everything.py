"""Times every command in a new process, and the same SDK call in a warm one, at several sizes.

    python benchmarks/everything.py DATA --work DIR [--documents 2000 100000] [--texts 10 200] [--only JOB]

The indexes hold corpus.py's records and vectors. The queries and texts are from sets that no speed was tuned on.
"""

import argparse
import gzip
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq
from corpus import prepared
from engines import MINILM
from processes import RETR, timed

import retr
from retr.tasks import coref, dialogue, pos, search, similarity

_REPEATED_UNDER, _REPEATS = 0.3, 5  # Seconds, and calls.
_MOST_TRAINED = 200
_TABLE = Path(__file__).parents[1] / "examples" / "restaurant.csv"
_TURNS = ["I want a cheap restaurant in the north.", "Italian, please.", "What is its phone number?"]


@dataclass(frozen=True)
class Job:
    name: str
    command: list | None
    call: Callable[[], object] | None = None  # None where the command is that one call, and takes long.
    typed: str = ""


def lines(path: Path, most: int) -> list[dict]:
    with gzip.open(path) as file:
        return list(map(json.loads, islice(file, most)))


def written(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def index_jobs(data: Path, work: Path, size: int) -> Iterator[Job]:
    corpus, folder = prepared(data, work, size), work / "everything"
    at, index = ["--index", folder / "index"], retr.Index(folder / "index")
    given = ["index", corpus / "records.parquet", "--vectors", corpus / "vectors.npy", "--model", MINILM, *at]
    yield Job("index", given)
    if not (folder / "index").exists():  # With --only.
        timed(RETR, *given)
    yield Job("index, unchanged", given)

    questions = [row["text"] for row in lines(data / "cranfield" / "queries.jsonl.gz", 50)]
    asked = (questions[number % len(questions)] for number in count())
    ways = {
        "search": ([], {}),
        "search, no re-ranking": (["--no-rerank"], {"rerank": False}),
        "search, with a filter": (["--no-rerank", "--where", "bucket < 99"], {"rerank": False, "where": "bucket < 99"}),
        "search, with a phrase": (
            ["--no-rerank", "--contains", "mach number"],
            {"rerank": False, "contains": "mach number"},
        ),
    }
    for name, (flags, options) in ways.items():
        yield Job(name, ["search", next(asked), *flags, *at], lambda o=options: index.search(next(asked), **o))
    yield Job("similar", None, lambda: index.similar("7"))

    sample = next(pq.ParquetFile(corpus / "records.parquet").iter_batches(40)).to_pylist()
    queries, judged = {row["id"]: row["text"][-100:] for row in sample}, {row["id"]: {row["id"]: 1} for row in sample}
    (folder / "qrels.txt").write_text("".join(f"{name} 0 {name} 1\n" for name in judged))
    files = ["--queries", written(folder / "queries.jsonl", [{"id": n, "text": text} for n, text in queries.items()])]
    yield Job(
        "search, 40 queries",
        ["search", *files, "--no-rerank", *at],
        lambda: index.search_many(queries.values(), rerank=False),
    )
    files += ["--qrels", folder / "qrels.txt"]
    yield Job(
        "eval search, 40 queries",
        ["eval", "search", *files, "--no-rerank", *at],
        lambda: search.evaluate(index, queries, judged, rerank=False),
    )
    titles = [{"title": row["title"][3:]} for row in sample[:10]]
    yield Job("match, 10 rows", ["match", written(folder / "titles.jsonl", titles), *at], lambda: index.match(titles))

    counting = "SELECT bucket, count(*) FROM documents GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
    yield Job("get", ["get", "7", *at], lambda: index.get("7"))
    yield Job("info", ["info", *at], index.info)
    yield Job("sql", ["sql", counting, *at], lambda: index.sql(counting))
    yield Job("count", None, lambda: index.count("bucket < 99"))
    yield Job("facets", None, index.facets)
    yield Job("documents, a page", None, lambda: index.documents(offset=size // 2, limit=50))
    for suffix in ("jsonl", "parquet"):
        yield Job(
            f"export a tenth, {suffix}", ["export", "--where", "bucket < 1000", "-o", folder / f"out.{suffix}", *at]
        )
    yield Job("check", ["check", *at])
    yield Job("serve, until it answers", ["serve", "--port", 0, *at])
    yield Job("mcp, until it ends", ["mcp", *at])

    new, gone = ({"id": f"new{n}", "text": next(asked)} for n in count()), count(100)
    yield Job(
        "index, one record", ["index", written(folder / "new.jsonl", [next(new)]), *at], lambda: index.add(next(new))
    )
    yield Job("delete", ["delete", next(gone), *at], lambda: index.delete([next(gone)]))
    yield Job("tune, 40 queries", ["tune", *files, *at])
    yield Job("reindex", ["reindex", *at])


def text_jobs(data: Path, work: Path, size: int) -> Iterator[Job]:
    folder, pairs = work / "everything", lines(data / "mrpc" / "train.jsonl.gz", size)
    sides = [[{"id": n, "text": pair[side]} for n, pair in enumerate(pairs)] for side in ("sentence1", "sentence2")]
    left, right, both = (written(folder / f"{n}.jsonl", rows) for n, rows in enumerate((*sides, pairs)))
    # The SDK remembers short texts' vectors, so its repeated calls are quicker than a first one.
    yield Job("similarity", ["similarity", "--pairs", both], lambda: retr.similarities(both))
    yield Job("rerank", ["rerank", "who was accused", left], lambda: retr.rerank("who was accused", left))
    yield Job("match", ["match", left, right, "-o", folder / "joined.xlsx"], lambda: retr.match(left, right))
    yield Job("dedupe", ["dedupe", left], lambda: retr.dedupe(left))
    gold = written(folder / "gold.jsonl", [{"left_id": n, "right_id": n} for n in range(size)])
    yield Job(
        "eval match",
        ["eval", "match", folder / "joined.xlsx", gold],
        lambda: similarity.evaluate_matches(folder / "joined.xlsx", gold),
    )
    yield Job("eval pairs", ["eval", "pairs", both], lambda: similarity.evaluate(both))
    for stage in ("pos", "coref"):
        yield Job(
            f"annotate {stage}",
            ["annotate", left, "--enrich", stage],
            lambda s=stage: list(retr.annotate_many(left, s)),
        )
    if size < _MOST_TRAINED:
        yield Job(
            "chat, 3 turns",
            ["chat", "--db", _TABLE],
            lambda: list(map(dialogue.Chat([_TABLE]).say, _TURNS)),
            "\n".join(_TURNS),
        )
    if size <= _MOST_TRAINED:
        yield from _model_jobs(data, folder, size, both)


def _model_jobs(data: Path, folder: Path, size: int, pairs: Path) -> Iterator[Job]:
    """On `size` sentences, or about as many turns."""
    tagged, talks, linked = folder / "tagged.conllu", folder / "talks.json", folder / "linked.tsv"
    with gzip.open(data / "ud-english-ewt" / "en_ewt-ud-dev.conllu.gz", "rt") as file:
        tagged.write_text("\n\n".join(file.read().split("\n\n")[:size]))
    with gzip.open(data / "gap" / "gap-validation.tsv.gz", "rt") as file:
        linked.write_text("".join(islice(file, 1 + size // 3)))
    with gzip.open(data / "camrest676" / "dev.json.gz") as file:
        talks.write_text(json.dumps(json.load(file)[: size // 4]))
    table = f"restaurant={data / 'camrest676' / 'CamRestDB.json.gz'}"
    yield Job("eval pos", ["eval", "pos", tagged], lambda: pos.evaluate(tagged))
    yield Job("eval coref", ["eval", "coref", linked], lambda: coref.evaluate(linked))
    yield Job("eval dialogue", ["eval", "dialogue", talks, "--db", table])
    files = {
        "encoder": [pairs],
        "reranker": [pairs],
        "pos": [tagged],
        "coref": [linked],
        "dialogue": [talks, "--db", table],
    }
    for kind, given in files.items() if size == _MOST_TRAINED else ():
        once = ["--epochs", 1, *["--checks", 1] * (given != [pairs])]
        yield Job(f"train {kind}, one epoch", ["train", kind, *given, *once, "-o", folder / kind])


def by_command(job: Job) -> str:
    if job.command[0] != "serve":
        run = timed(RETR, *job.command, typed=job.typed, offline=job.command[0] != "train")
        return f"{run.seconds:.2f} s, {run.peak_megabytes:,.0f} MB"
    began = time.perf_counter()
    with subprocess.Popen([RETR, *map(str, job.command)], stderr=subprocess.PIPE, text=True) as server:
        next(line for line in server.stderr if line.startswith("Serving"))
        seconds = time.perf_counter() - began
        server.terminate()
    return f"{seconds:.2f} s"


def by_call(job: Job) -> str:
    def once() -> float:
        began = time.perf_counter()
        job.call()
        return time.perf_counter() - began

    first = once()
    later = [once()] if first < 10 * _REPEATED_UNDER or job.name.startswith("match, ") else []
    later += [once() for _ in range(_REPEATS - 1)] if later and later[0] < _REPEATED_UNDER else []
    return f"{first * 1000:,.1f} ms" + (f", then {median(later) * 1000:,.1f}" if later else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--documents", type=int, nargs="*", default=[2000, 100_000, 1_000_000])
    parser.add_argument("--texts", type=int, nargs="*", default=[10, 200, 2000])
    parser.add_argument("--only", nargs="+", default=[""], help="the jobs whose names begin so")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if arguments.texts:  # Downloads and converts the models, which is not timed.
        timed(RETR, "annotate", "--say", "She left the bank.", "--language", "en", offline=False)
        for command in (["chat", "--db", _TABLE], ["similarity", *_TURNS[:2]], ["rerank", _TURNS[0], "-"]):
            timed(RETR, *command, typed=_TURNS[0], offline=False)
    print("| job | size | command | SDK |\n|---|---|---|---|")
    for jobs, sizes in ((index_jobs, arguments.documents), (text_jobs, arguments.texts)):
        for size in sizes:
            shutil.rmtree(arguments.work / "everything", ignore_errors=True)
            (arguments.work / "everything").mkdir(parents=True)
            for job in jobs(arguments.data, arguments.work, size):
                if job.name.startswith(tuple(arguments.only)):
                    command, call = job.command and by_command(job), job.call and by_call(job)
                    print(f"| {job.name} | {size:,} | {command or ''} | {call or ''} |")


if __name__ == "__main__":
    main()
