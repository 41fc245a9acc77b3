"""What enrichment costs: the tagger beside the default encoder, and indexing with and without stages.

    python benchmarks/stages.py DATA [--enrich coref,pos] [--rounds 3]

The two sides of each ratio take turns, so that a change in the machine's speed falls on both.
"""

import argparse
import gzip
import json
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import median

from processes import RETR, timed

from retr.models import cache, catalog
from retr.models.encoder import Encoder
from retr.models.runtime import on_all_cores
from retr.models.source import pin
from retr.tasks.pos import Tagger
from retr.tasks.pos.data import read_examples

ABSTRACTS, ARTICLES = 1000, 12
SENTENCES_A_PASSAGE = 8  # About 100 words, near the length at which the encoder is fastest.


def tagging(data: Path, rounds: int) -> None:
    sentences = [example.words for example in read_examples(data / "ud-english-ewt" / "en_ewt-ud-test.conllu.gz")]
    words = sum(map(len, sentences))
    passages = [sentences[n : n + SENTENCES_A_PASSAGE] for n in range(0, len(sentences), SENTENCES_A_PASSAGE)]
    texts = [" ".join(word for sentence in passage for word in sentence) for passage in passages]
    encoder = Encoder(cache.load(pin(catalog.ENGLISH_ENCODER), "encoder"), "", "")
    rates = defaultdict(list)
    for _ in range(rounds):
        tagger = Tagger.load()  # Anew, so that it remembers no word from the last round.
        began = time.perf_counter()
        on_all_cores(tagger.tag, [sentences[start : start + 200] for start in range(0, len(sentences), 200)])
        rates["tagger"].append(words / (time.perf_counter() - began))
        began = time.perf_counter()
        for vector in [encoder.submit_passage(encoder.tokenize_passage(text)) for text in texts]:
            vector.result()
        rates["encoder"].append(words / (time.perf_counter() - began))
    tagged, encoded = median(rates["tagger"]), median(rates["encoder"])
    print(f"words a second: tagger {tagged:,.0f}, encoder {encoded:,.0f}, {tagged / encoded:.1f}x", flush=True)


def corpora(data: Path) -> dict[str, list[dict]]:
    with gzip.open(data / "arxiv-abstracts" / "corpus.jsonl.gz") as lines:
        abstracts = list(map(json.loads, islice(lines, 0, 80 * ABSTRACTS, 80)))
    articles = defaultdict(list)
    with gzip.open(data / "squad-dev" / "corpus.jsonl.gz") as lines:
        for paragraph in map(json.loads, lines):
            articles[paragraph["metadata"]["article"]].append(paragraph["text"])
    whole = [{"id": name, "text": "\n\n".join(paragraphs)} for name, paragraphs in articles.items()]
    return {f"{ABSTRACTS:,} abstracts": abstracts, f"{ARTICLES} articles": whole[:ARTICLES]}


def indexing(label: str, records: list[dict], enrich: str, rounds: int) -> None:
    runs = defaultdict(list)
    for _ in range(rounds):
        for stages in ("none", enrich):
            with tempfile.TemporaryDirectory() as work:
                corpus = Path(work, "corpus.jsonl")
                corpus.write_text("".join(json.dumps(record) + "\n" for record in records))
                runs[stages].append(timed(RETR, "index", corpus, "--index", Path(work, "index"), "--enrich", stages))
    plain, enriched = (median(run.seconds for run in each) for each in runs.values())
    peaks = " and ".join(f"{max(run.peak_megabytes for run in each):.0f}" for each in runs.values())
    print(f"{label}: {plain:.1f} s without, {enriched:.1f} s with, {enriched / plain:.2f}x; {peaks} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--enrich", default="coref,pos")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    timed(RETR, "annotate", "--say", "This prepares the models.", "--enrich", arguments.enrich, offline=False)
    tagging(arguments.data, arguments.rounds)
    for label, records in corpora(arguments.data).items():
        indexing(label, records, arguments.enrich, arguments.rounds)
