"""Indexes all 100,000 arXiv passages, and then the same file again: time, peak memory and recall.

python benchmarks/large.py DATA --work DIR [--model M]
"""

import argparse
import time
from pathlib import Path
from statistics import fmean, median

import numpy as np
from engines import MINILM
from processes import RETR, timed

import retr
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.snapshot import Reader
from retr.settings import Settings


def report_search(folder: Path) -> None:
    index, snapshot = retr.Index.open(folder), Reader(folder).snapshot()
    encoder = Settings.load(snapshot.manifest.settings).load_encoder(folder / MODELS_FOLDER)
    vectors = np.concatenate([segment.dense.vectors for segment in snapshot.segments], dtype=np.float32)
    titles = snapshot.documents.values("title", np.arange(0, len(snapshot.documents), 500))
    queries = [" ".join(title.split()[:8]) for title in titles]
    times = []
    for query in queries:
        began = time.perf_counter()
        index.search(query, rerank=False)
        times.append(time.perf_counter() - began)
    recalls = []
    for query in queries:
        best = snapshot.document_of[np.argsort(-vectors @ encoder.encode_query(query))[:100]]
        exact = list(dict.fromkeys(snapshot.documents.values("id", best)))[:10]
        recalls.append(fmean(hit.id in exact for hit in index.search(query, mode="dense", rerank=False)))
    print(f"warm hybrid search: {median(times) * 1000:.1f} ms; dense recall@10: {fmean(recalls):.4f}")
    for flags in (["--no-rerank"], []):
        seconds = median(timed(RETR, "search", query, "--index", folder, *flags).seconds for query in queries[:5])
        print(f"retr search {' '.join(flags)}, new process: {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="a new folder for the index")
    parser.add_argument("--model", default=MINILM)
    arguments = parser.parse_args()

    retr.Index.create(arguments.work, model=arguments.model)  # Converts the model, which is not timed.
    command = RETR, "index", arguments.data / "arxiv-abstracts" / "corpus.jsonl.gz", "--index", arguments.work
    first, again = timed(*command, offline=False), timed(*command)
    info = retr.Index.open(arguments.work).info()
    print(f"{info.passages:,} passages in {info.segments} segments, {info.bytes / 1e6:.0f} MB")
    print(f"first run: {first.seconds:.0f} s, peak memory {first.peak_megabytes:.0f} MB")
    print(f"unchanged: {again.seconds:.1f} s, {again.seconds / first.seconds:.2%} of the first")
    report_search(arguments.work)


if __name__ == "__main__":
    main()
