"""Scores a tagger against tagged sentences."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from retr.errors import InputError
from retr.models.runtime import pool
from retr.progress import Progress, no_progress
from retr.tasks.learning.files import File
from retr.tasks.pos.data import LAYERS, UNKNOWN, Example, read_examples
from retr.tasks.pos.features import normal
from retr.tasks.pos.tagger import Tagged, Tagger

_SENTENCES_A_CALL = 200
_CONFUSIONS = 10


@dataclass(frozen=True)
class Confusion:
    layer: str
    gold: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float | None]
    """The accuracy of `upos` and `xpos`, and of each on unknown words. None where there is nothing to score."""
    words: int
    unknown_words: int
    """Those that the model's training data did not have, in any letter case."""
    confusions: tuple[Confusion, ...]


def evaluate(
    file: File,
    *,
    model: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """The model is given the file's own words."""
    examples, tagger = read_examples(file, encoding), Tagger.load(model)
    tagged: list[Tagged] = []
    starts = range(0, len(examples), _SENTENCES_A_CALL)
    for part in pool().map(tagger.tag, ([e.words for e in examples[n : n + _SENTENCES_A_CALL]] for n in starts)):
        tagged += part
        progress("Tagging", len(tagged), len(examples))
    return compare(examples, tagged, tagger)


def compare(examples: Sequence[Example], tagged: Sequence[Tagged], tagger: Tagger) -> Evaluation:
    seen = set(tagger.lexicon["seen"])
    is_unknown = [normal(word) not in seen for example in examples for word in example.words]
    metrics: dict[str, float | None] = {}
    confusions: list[Confusion] = []
    for layer in LAYERS:
        gold = (tag for example in examples for tag in example.tags(layer))
        predicted = (tag for sentence in tagged for tag in getattr(sentence, layer))
        rows = [row for row in zip(gold, predicted, is_unknown, strict=True) if UNKNOWN not in row[:2]]
        for name, counted in ((layer, rows), (f"{layer}_unknown", [row for row in rows if row[2]])):
            metrics[name] = sum(row[0] == row[1] for row in counted) / len(counted) if counted else None
        mistakes = Counter(row[:2] for row in rows if row[0] != row[1])
        confusions += [Confusion(layer, *pair, count) for pair, count in mistakes.most_common(_CONFUSIONS)]
    if not any(metrics[layer] is not None for layer in LAYERS):
        known = " and ".join(layer for layer in LAYERS if tagger.config[layer])
        raise InputError(f"The model gives {known} tags, and the file to score it on has none of that kind.")
    return Evaluation(metrics, len(is_unknown), sum(is_unknown), tuple(confusions))
