"""Trains both models for Korean over a multilingual base, and scores them beside simple baselines.

python benchmarks/korean.py DATA --work DIR [--minutes POS COREF]
"""

import argparse
import gzip
import logging
import re
from collections import Counter, defaultdict
from pathlib import Path

from retr.models.catalog import MULTILINGUAL_ENCODER
from retr.tasks import coref, pos
from retr.tasks.coref.data import Cluster, Document
from retr.tasks.coref.evaluation import compare
from retr.tasks.coref.reading import read_documents
from retr.tasks.learning.schedule import Schedule
from retr.tasks.pos.data import LAYERS, read_examples


def treebank(data: Path, split: str) -> Path:
    return data / "ud-korean-gsd" / f"ko_gsd-ud-{split}.conllu.gz"


def novels(data: Path, split: str, work: Path) -> Path:
    """Novels 10, 20 and so on are the test set, and 5, 15 and so on the dev set."""
    text = gzip.decompress((data / "koconovel" / "omniscent_separate.conll.gz").read_bytes()).decode()
    parts = re.finditer(r"(?s)#begin document \((\d+)\).*?#end document\n?", text)
    path = work / f"{split}.conll"
    path.write_text(
        "".join(p[0] for p in parts if {0: "test", 5: "dev"}.get(int(p[1]) % 10, "train") == split), "utf-8"
    )
    return path


def train_pos(data: Path, work: Path, minutes: float | None) -> None:
    schedule = Schedule(epochs=12, minutes=minutes, batch_words=250, head_rate=3e-3, encoder_rate=1e-3, checks=1)
    sets = {"dev": treebank(data, "dev"), "language": "ko"}
    pos.train(treebank(data, "train"), work / "pos", base=MULTILINGUAL_ENCODER, rank=16, schedule=schedule, **sets)


def train_coref(data: Path, work: Path, minutes: float | None) -> None:
    schedule = Schedule(epochs=12, minutes=minutes, batch_words=400, head_rate=1e-3, encoder_rate=1e-3, checks=1)
    sets = {"dev": novels(data, "dev", work), "language": "ko"}
    coref.train(novels(data, "train", work), work / "coref", max_width=10, rank=16, schedule=schedule, **sets)


def commonest_tag(data: Path, layer: str) -> float:
    """A word's commonest tag in training; for an unknown word, that of its last syllable."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for example in read_examples(treebank(data, "train")):
        for word, tag in zip(example.words, example.tags(layer), strict=True):
            for key in (word, f" {word[-1]}", ""):
                counts[key][tag] += 1
    test = [pair for e in read_examples(treebank(data, "test")) for pair in zip(e.words, e.tags(layer), strict=True)]
    guesses = ((counts.get(word) or counts.get(f" {word[-1]}") or counts[""]).most_common(1)[0][0] for word, _ in test)
    return sum(guess == tag for guess, (_, tag) in zip(guesses, test, strict=True)) / len(test)


def same_stem(document: Document, chances: dict[str, float]) -> list[Cluster]:
    """Words that were mostly mentions in training, grouped by their first two syllables."""
    clusters: dict[str, Cluster] = defaultdict(list)
    for position, word in enumerate(document.words):
        if chances.get(word, 0) >= 0.5:
            clusters[word[:2]].append((position, position))
    return list(clusters.values())


def coref_baseline(data: Path, work: Path) -> float:
    train, test = (read_documents(novels(data, split, work)) for split in ("train", "test"))
    words, mentions = Counter[str](), Counter[str]()
    for document in train:
        words.update(own := document.words)
        mentions.update(own[first] for cluster in document.clusters for first, last in cluster if first == last)
    chances = {word: count / words[word] for word, count in mentions.items()}
    return compare(test, [same_stem(document, chances) for document in test]).f1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--minutes", type=float, nargs=2, default=[None, None], help="how long each model may train")
    data, work, minutes = vars(parser.parse_args()).values()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("retr").setLevel(logging.INFO)
    work.mkdir(parents=True, exist_ok=True)
    for task, train, allowed in zip(("pos", "coref"), (train_pos, train_coref), minutes, strict=True):
        if not (work / task / "config.json").exists():
            train(data, work, allowed)
    tags = pos.evaluate(treebank(data, "test"), model=work / "pos").metrics
    for layer in LAYERS:
        print(f"{layer}: {tags[layer]:.1%}; the commonest tag gives {commonest_tag(data, layer):.1%}")
    found = coref.evaluate(novels(data, "test", work), model=work / "coref").f1
    print(f"CoNLL F1: {found:.1%}; known mentions with the same stem give {coref_baseline(data, work):.1%}")
