"""Speed and memory of similarity, rerank, match and dedupe.

    python benchmarks/matching_speed.py DATA [--parts sizes join dedupe]

sizes: one pair, 10 candidates and 10,000, through the SDK and the command line.
join: dblp-scholar, beside sentence-transformers on the same model.
dedupe: 100,000 passages, and the share of the time that is not encoding.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from processes import RETR, timed

import retr
from retr.matching import meanings
from retr.models import catalog
from retr.readers.options import ReadOptions
from retr.readers.sources import read_records
from retr.tasks.similarity import evaluate_matches

PEER = """
import csv, sys
from sentence_transformers import SentenceTransformer, util
model = SentenceTransformer(sys.argv[1])
tables = [csv.DictReader(open(path, encoding="utf-8-sig", errors="replace")) for path in sys.argv[2:]]
left, right = (model.encode([row["title"] for row in table], convert_to_tensor=True) for table in tables)
print(len(util.semantic_search(left, right, top_k=10)))
"""


def titles(data: Path) -> Iterator[str]:
    rows = read_records(data / "dblp-scholar" / "Scholar.csv", ReadOptions())
    return iter(dict.fromkeys(row.record["title"] for row in rows if row.record["title"]))


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def sizes(data: Path, folder: Path) -> None:
    """Each SDK call gets texts that it has not seen."""
    fresh = titles(data)
    calls = {
        "similarity": lambda query, texts: retr.similarities([(query, text) for text in texts]),
        "rerank": retr.rerank,
        "match, where none matches": lambda query, texts: retr.match([query], texts),
        "match, with a typo of a candidate": lambda query, texts: retr.match([query], texts),
    }
    print("| job | candidates | SDK, warm | command line |\n|---|---|---|---|")
    for name, call in calls.items():
        command = name.partition(",")[0]
        call(next(fresh), list(islice(fresh, 20)))
        for size, rounds in ((1, 9), (10, 9), (10_000, 1)):
            warm = []
            for _ in range(rounds):
                query, texts = next(fresh), list(islice(fresh, size))
                if command == "match":  # Many of these titles have near-copies, so the other query is none of them.
                    query = max(texts[:10], key=len)[1:] if "typo" in name else f"How to bake rye bread, {len(query)}"
                warm.append(seconds(call, query, texts))
            files = {"query": [{"text": query}], "texts": [{"text": text} for text in texts]}
            files["pairs"] = [{"text1": query, "text2": text} for text in texts]
            for stem, rows in files.items():
                (folder / stem).write_text("\n".join(map(json.dumps, rows)))
            arguments = {
                "similarity": [query, texts[0]] if size == 1 else ["--pairs", folder / "pairs"],
                "rerank": [query, folder / "texts"],
                "match": [folder / "query", folder / "texts"],
            }
            whole = median(timed(RETR, command, "--json", *arguments[command]).seconds for _ in range(min(rounds, 3)))
            print(f"| {name} | {size:,} | {median(warm):.3f} s | {whole:.2f} s |", flush=True)


def join(data: Path, folder: Path) -> None:
    left, right, gold = (
        data / "dblp-scholar" / name for name in ("DBLP1.csv", "Scholar.csv", "DBLP-Scholar_perfectMapping.csv")
    )
    ours = timed(RETR, "match", left, right, "--all", "-o", folder / "joined.csv")
    quality = evaluate_matches(folder / "joined.csv", gold)
    print(f"retr: {ours.seconds:.0f} s, {ours.peak_megabytes:.0f} MB, F1 {100 * quality['f1']:.1f}", flush=True)
    peer = timed(sys.executable, "-c", PEER, catalog.ENGLISH_ENCODER, left, right)
    print(f"peer: {peer.seconds:.0f} s, {peer.peak_megabytes:.0f} MB; {peer.seconds / ours.seconds:.1f}x", flush=True)


def dedupe(data: Path, folder: Path) -> None:
    encode, spent = meanings.encode_texts, []

    def timed_encode(*arguments: object) -> object:
        began = time.perf_counter()
        vectors = encode(*arguments)
        spent.append(time.perf_counter() - began)
        return vectors

    meanings.encode_texts = timed_encode
    began = time.perf_counter()
    groups = retr.dedupe(data / "arxiv-abstracts" / "corpus.jsonl.gz", model="sentence-transformers/all-MiniLM-L6-v2")
    whole, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"{len(groups):,} passages, {len(groups) - len(groups.kept()):,} duplicates: {whole:.0f} s, of which "
        f"{100 * (1 - sum(spent) / whole):.1f}% is not encoding; {peak:.0f} MB"
    )


def main() -> None:
    parts = {part.__name__: part for part in (sizes, join, dedupe)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts:
            parts[name](arguments.data, Path(folder))


if __name__ == "__main__":
    main()
