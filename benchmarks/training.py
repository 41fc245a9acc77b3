"""Trains encoders and re-rankers, and scores them on splits that had no part in the training.

    python benchmarks/training.py DATA --work DIR [--parts sohu mrpc scifact]

Each model holds its own dev split out of the training data. Models are kept in DIR, so a second run only scores.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import retr
from retr.matching.calibration import CALIBRATION_FILE
from retr.matching.pair_files import read_pairs
from retr.models import catalog
from retr.tasks import search, similarity
from retr.tasks.search.data import read_judgments, read_queries

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def trained(data: Path, folder: Path, **options: Any) -> Path:
    if not (folder / CALIBRATION_FILE).exists():
        began = time.monotonic()
        result = similarity.train(data, folder, **options)
        show(f"{folder.name}, held-out dev, after {time.monotonic() - began:.0f} s", result.after)
    return folder


def show(name: str, metrics: dict[str, float]) -> None:
    print(f"{name}: " + ", ".join(f"{metric} {value:.4g}" for metric, value in metrics.items()), flush=True)


def sohu(data: Path, work: Path, arguments: argparse.Namespace) -> None:
    train, test = (data / "sohu2021-dda" / f"{split}.jsonl.gz" for split in ("train", "dev"))
    encoder = trained(train, work / "sohu-encoder", base=arguments.encoder_base, learning_rate=1e-5)
    reranker = trained(train, work / "sohu-reranker", kind="reranker", base=arguments.reranker_base)
    for model in (encoder, reranker):
        show(f"{model.name}, sohu2021-dda dev", similarity.evaluate(test, model=model))

    pairs = read_pairs(test)
    ids = {text: str(number) for number, text in enumerate(dict.fromkeys(pair.second for pair in pairs))}
    wanted: dict[str, set[str]] = {}
    for pair in filter(lambda pair: pair.label, pairs):
        wanted.setdefault(pair.first, set()).add(ids[pair.second])
    for name, model in (("before", arguments.encoder_base), ("after", encoder)):
        index = retr.Index(work / f"sohu-{name}.retr", model=model, reranker=reranker)
        index.add({"id": number, "text": text} for text, number in ids.items())
        for mode, rerank in (("dense", False), ("hybrid", False), ("hybrid", True)):
            found = [[hit.id for hit in hits] for hits in index.search_many(wanted, mode=mode, rerank=rerank)]
            runs = list(zip(found, wanted.values(), strict=True))
            recall = fmean(len(true.intersection(hits)) / len(true) for hits, true in runs)
            mrr = fmean(next((1 / rank for rank, hit in enumerate(hits, 1) if hit in true), 0) for hits, true in runs)
            show(f"search {name} training, {mode}{', re-ranked' * rerank}", {"recall@10": recall, "mrr@10": mrr})


def mrpc(data: Path, work: Path, arguments: argparse.Namespace) -> None:
    train, test = (data / "mrpc" / f"{split}.jsonl.gz" for split in ("train", "test"))
    for kind, base in (("encoder", MINILM), ("reranker", None)):
        model = trained(train, work / f"mrpc-{kind}", kind=kind, base=base, learning_rate=5e-5)
        show(f"{model.name}, mrpc test", similarity.evaluate(test, model=model))


def scifact(data: Path, work: Path, arguments: argparse.Namespace) -> None:
    folder = data / "scifact"
    encoder = trained(folder, work / "scifact-encoder", base=MINILM)
    queries, judgments = read_queries(folder / "queries.jsonl.gz"), read_judgments(folder / "qrels" / "test.tsv")
    for name, model in (("before", MINILM), ("after", encoder)):
        index = retr.Index(work / f"scifact-{name}.retr", model=model, reranker="none")
        index.add(folder / "corpus.jsonl.gz")
        show(f"scifact test, dense, {name} training", search.evaluate(index, queries, judgments, mode="dense").metrics)


def main() -> None:
    parts = {part.__name__: part for part in (sohu, mrpc, scifact)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--encoder-base", default=catalog.MULTILINGUAL_ENCODER, help="for sohu")
    parser.add_argument("--reranker-base", help="for sohu")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.data, arguments.work, arguments)


if __name__ == "__main__":
    main()
