"""Ingest, vector search and keyword search beside other stores, on supplied vectors; and a build through Ray.

    python benchmarks/scale.py DATA --work DIR --peers PYTHON [--size 1000000] [--stores Retr LanceDB] [--ray]

A peer's search is widened until its recall is 0.99. retr's is never set. A store that is built already is kept.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import fmean, median

import numpy as np
import pyarrow.parquet as pq
from corpus import prepared
from engines import MINILM
from processes import RETR, Timed, timed
from stores import BUCKETS, STORES, bounds

import retr

WIDTHS = (BUCKETS, BUCKETS // 2, BUCKETS // 100, 1)
EFFORTS = (1, 2, 3, 5, 8, 16)
STORES_PY = Path(__file__).with_name("stores.py")


def index_with_retr(corpus: Path, folder: Path, *options: str) -> Timed:
    given = corpus / "records.parquet", "--vectors", corpus / "vectors.npy", "--model", MINILM
    return timed(RETR, "index", *given, "--index", folder, *options)


def true_neighbours(corpus: Path) -> dict[int, list[set[str]]]:
    buckets = pq.read_table(corpus / "records.parquet", columns=["bucket"])["bucket"].to_numpy()
    truth: dict[int, list[set[str]]] = {width: [] for width in WIDTHS}
    for query, scores in enumerate(np.load(corpus / "queries.npy") @ np.load(corpus / "vectors.npy", mmap_mode="r").T):
        for width in WIDTHS:
            low, high = bounds(query, width)
            rows = np.flatnonzero((buckets >= low) & (buckets < high))
            best = rows[np.argpartition(-scores[rows], 9)[:10]] if len(rows) > 10 else rows
            truth[width].append(set(map(str, best)))
    return truth


def search_vectors(python: str, name: str, corpus: Path, truth: dict[int, list[set[str]]]) -> None:
    pending, efforts = list(WIDTHS), EFFORTS[:1] if name == "Retr" else EFFORTS
    for effort in efforts:
        lines = (
            timed(python, STORES_PY, name, corpus, "vectors", effort, *pending).output.splitlines() if pending else []
        )
        for width, result in zip(pending.copy(), map(json.loads, lines), strict=True):
            pairs = zip(truth[width], result["found"], strict=False)
            recall = fmean(len(true.intersection(found)) / len(true) for true, found in pairs if true)
            if recall >= 0.99 or effort == efforts[-1]:
                pending.remove(width)
                print(
                    f"{name}, {width / BUCKETS:.2%} pass: {result['ms']:.2f} ms, recall {recall:.4f}, effort {effort}"
                )


def search_in_new_processes(corpus: Path, small: Path) -> None:
    if not (small / "Retr").exists():
        index_with_retr(small, small / "Retr")
    queries = json.loads((corpus / "queries.json").read_text())[:7]
    runs = [[timed(RETR, "search", q, "--index", each / "Retr").seconds for each in (corpus, small)] for q in queries]
    here, there = map(median, zip(*runs, strict=True))
    print(f"retr search in a new process: {here:.2f} s, and {there:.2f} s at 2,000, {here / there:.2f}x")


def build_through_ray(corpus: Path) -> None:
    results, queries = {}, json.loads((corpus / "queries.json").read_text())
    for name, options in (("local", ()), ("ray", ("--ray", "local"))):
        shutil.rmtree(corpus / name, ignore_errors=True)
        print(f"{name}: {index_with_retr(corpus, corpus / name, *options).seconds:.1f} s")
        results[name] = [
            [hit.id for hit in hits] for hits in retr.Index.open(corpus / name).search_many(queries, rerank=False)
        ]
    print(f"{sum(map(list.__eq__, *results.values()))} of {len(queries)} hybrid searches give the same ten, in order")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--peers", help="the Python of the environment that `make peers` makes")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--stores", nargs="*", choices=list(STORES), default=list(STORES))
    parser.add_argument("--ray", action="store_true")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    corpus = prepared(arguments.data, arguments.work, arguments.size)
    truth = true_neighbours(corpus)
    pythons = {name: sys.executable if name == "Retr" else arguments.peers for name in arguments.stores}
    for name, python in pythons.items():
        if not (corpus / name).exists():
            is_retr = name == "Retr"
            run = index_with_retr(corpus, corpus / name) if is_retr else timed(python, STORES_PY, name, corpus, "build")
            print(f"{name}, ingest: {run.seconds:.1f} s, {run.peak_megabytes:,.0f} MB")
    for name, python in pythons.items():
        if hasattr(STORES[name], "by_vector"):
            search_vectors(python, name, corpus, truth)
        if hasattr(STORES[name], "by_words"):
            result = json.loads(timed(python, STORES_PY, name, corpus, "keywords").output)
            print(f"{name}, keywords: {result['ms']:.2f} ms")
    if "Retr" in pythons:
        search_in_new_processes(corpus, prepared(arguments.data, arguments.work, 2000))
    if arguments.ray:
        build_through_ray(corpus)


if __name__ == "__main__":
    main()
