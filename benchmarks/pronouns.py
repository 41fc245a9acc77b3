"""Whether the coref stage helps search: SQuAD's articles, without their titles, cut into very short passages.

    python benchmarks/pronouns.py DATA --work DIR [--model DIR] [--sentences 1] [--every 5]

Every question whose answer's sentence begins with a pronoun is asked, and for the overall figure every Nth of all.
"""

import argparse
import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import retr
from retr.readers.options import ReadOptions
from retr.readers.sources import read_records
from retr.tasks.search.data import read_judgments
from retr.text.sentences import split_sentences

PRONOUNS = {"he", "she", "it", "they", "his", "her", "its", "their"}


@dataclass(frozen=True)
class Question:
    text: str
    article: str
    answers: list[int]  # Offsets in the article.
    follows_pronoun: bool


def load(folder: Path, size: int) -> tuple[list[dict], list[Question]]:
    articles = defaultdict(lambda: {"text": "", "retr_sections": []})
    paragraphs = {}
    for row in read_records(folder / "corpus.jsonl.gz", ReadOptions()):
        name, text = row.record["metadata"]["article"], row.record["text"]
        article, sentences = articles[name], list(split_sentences(text))
        paragraphs[row.record["_id"]] = name, len(article["text"]), sentences
        article["retr_sections"] += [{"start": len(article["text"]) + each.starts[0]} for each in sentences[::size]]
        article["text"] += text + "\n\n"
    judgments, questions = read_judgments(folder / "qrels" / "test.tsv"), []
    for row in read_records(folder / "queries.jsonl.gz", ReadOptions()):
        name, shift, sentences = paragraphs[next(iter(judgments[row.record["_id"]]))]
        starts = [answer["start"] for answer in row.record["metadata"]["answers"]]
        sentence = sentences[max(bisect_right([each.starts[0] for each in sentences], starts[0]) - 1, 0)]
        offsets = [shift + start for start in starts]
        questions.append(Question(row.record["text"], name, offsets, sentence.words[0].lower() in PRONOUNS))
    return [{"id": name, **article} for name, article in articles.items()], questions


def ndcg(index: retr.Index, questions: list[Question], *, rerank: bool) -> np.ndarray:
    scores = []
    found = index.search_many([question.text for question in questions], per_document=10, rerank=rerank)
    for question, hits in zip(questions, found, strict=True):
        right = [h.id == question.article and any(h.start <= at < h.end for at in question.answers) for h in hits]
        scores.append(100 / math.log2(right.index(True) + 2) if any(right) else 0.0)
    return np.array(scores)


def interval(gains: np.ndarray, questions: list[Question]) -> np.ndarray:
    """95%, by resampling whole articles, since the questions on one are not independent."""
    _, articles = np.unique([question.article for question in questions], return_inverse=True)
    sums, counts = np.bincount(articles, gains), np.bincount(articles)
    samples = np.random.default_rng(0).integers(len(sums), size=(10_000, len(sums)))
    return np.percentile(sums[samples].sum(1) / counts[samples].sum(1), [2.5, 97.5])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model")
    parser.add_argument("--sentences", type=int, default=1)
    parser.add_argument("--every", type=int, default=5)
    parser.add_argument("--no-rerank", action="store_true")
    arguments = parser.parse_args()
    documents, everything = load(arguments.data / "squad-dev", arguments.sentences)
    stages = {"plain": "none", "coref": f"coref={arguments.model}" if arguments.model else "coref"}
    indexes = [retr.Index(arguments.work / f"{name}-{arguments.sentences}", enrich=e) for name, e in stages.items()]
    for index in indexes:
        index.add(documents)
    print(f"{indexes[0].info().passages:,} passages, and {indexes[1].info().passages:,} with coref", flush=True)
    groups = {"pronoun": [each for each in everything if each.follows_pronoun], "all": everything[:: arguments.every]}
    for name, asked in groups.items():
        without, enriched = (ndcg(index, asked, rerank=not arguments.no_rerank) for index in indexes)
        low, high = interval(enriched - without, asked)
        print(
            f"{name}, {len(asked):,} questions: {without.mean():.1f} without, {enriched.mean():.1f} with, "
            f"{(enriched - without).mean():+.1f} ({low:+.1f} to {high:+.1f})",
            flush=True,
        )
