"""What an encoder or a re-ranker learns from: labelled pairs, or queries with their documents."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TypeVar

import numpy as np

from retr.errors import InputError, UsageError
from retr.index import Index
from retr.indexers.manifest import MANIFEST_FILE
from retr.layout import plain_name
from retr.matching.arrays import Floats
from retr.matching.calibration import Meaning
from retr.matching.indexed import IndexTable
from retr.matching.pair_files import Pair, read_pairs
from retr.matching.tables import Table, read_table
from retr.readers.options import ReadOptions
from retr.readers.sources import Data
from retr.tasks.search.data import read_judgments, read_queries
from retr.text.chunking import with_title
from retr.text.mending import mend

SAME_FROM = 0.7  # Of a scale. On the usual 0 to 5, that is nearer to "mostly equivalent" than to "roughly".

_FEWEST = 4  # Of each kind, so that both splits have some.
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 40, 2000
_MOST_DOCUMENTS = 50_000  # To mine negatives from.

Item = TypeVar("Item")
Example = tuple[str, str, float]  # Its label is from 0 to 1.
Query = tuple[str, tuple[int, ...]]  # With the positions of its documents.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledPairs:
    meaning: Meaning
    train: list[Example]
    dev: list[Example]
    is_graded: bool


@dataclass(frozen=True)
class JudgedQueries:
    meaning: Meaning
    train: list[Query]
    dev: list[Query]
    documents: list[str]


def labels_of(pairs: Sequence[Pair]) -> Floats:
    """-1 and 1 are taken for 0 and 1."""
    labels = np.array([pair.label for pair in pairs], float)
    labels = np.maximum(labels, 0) if set(labels.tolist()) <= {-1, 1} else labels
    _refuse_stray_labels(pairs, labels)
    return labels


def is_graded(labels: Floats) -> bool:
    return not set(labels.tolist()) <= {0, 1}


def read_examples(
    train: Data, dev: Data | None, queries: str | None, corpus: str | None, encoding: str | None, seed: int
) -> LabelledPairs | JudgedQueries:
    if isinstance(train, str | os.PathLike) and Path(train).is_dir():
        folder = Path(train)
        queries, corpus = queries or _in_folder(folder, "queries.*"), corpus or _in_folder(folder, "corpus.*")
        train, dev = _in_folder(folder, "qrels/train.*"), dev or next(folder.glob("qrels/dev.*"), None)
    if (queries is None) != (corpus is None):
        raise UsageError("Judgments need both --queries and --corpus, which may be an index's folder.")
    if queries and corpus:
        return _judged(str(train), None if dev is None else str(dev), queries, corpus, encoding, Random(seed))
    splits = [_filled(read_pairs(data, encoding)) for data in (train, dev) if data is not None]
    if all(re.fullmatch(r"[A-Za-z_-]*\d+", pair.first) for pair in splits[0]):
        raise InputError(
            f"{splits[0][0].place}: these look like ids, not texts. Judgments need --queries and --corpus."
        )
    meaning: Meaning = "relevance" if {"query", "question"} & set(map(plain_name, splits[0][0].record)) else "sameness"
    if all(pair.label in (None, 1) for pair in splits[0]):
        return _matches_only(splits, meaning, Random(seed))
    return _labelled(splits, meaning, Random(seed))


def _in_folder(folder: Path, pattern: str) -> str:
    if not (found := sorted(folder.glob(pattern))):
        raise InputError(f"{folder} has no {pattern}. In BEIR's layout there are corpus, queries and qrels/train.")
    return str(found[0])


def _filled(pairs: list[Pair]) -> list[Pair]:
    usable = [pair for pair in pairs if pair.first and pair.second]
    if not usable:
        raise InputError(f"{pairs[0].place}: one side of this pair is blank, as it is of every pair.")
    if len(usable) < len(pairs):
        log.warning("%d pairs have a blank side, and are left out.", len(pairs) - len(usable))
    return usable


def _labelled(splits: list[list[Pair]], meaning: Meaning, random: Random) -> LabelledPairs:
    if splits[-1][0].label is None:
        raise InputError("The dev pairs have no labels. Add a column called label.")
    labels = labels_of([pair for split in splits for pair in split])
    scaled = iter(((labels - labels.min()) / (np.ptp(labels) or 1)).tolist())
    examples = [[(mend(pair.first), mend(pair.second), next(scaled)) for pair in split] for split in splits]
    for name, split, fewest in zip(("training", "dev"), examples, (_FEWEST, 1), strict=False):
        matches = sum(label >= SAME_FROM for *_, label in split)
        if min(matches, len(split) - matches) < fewest:
            raise InputError(
                f"The {name} pairs have {matches:,} positive and {len(split) - matches:,} negative labels, and need "
                f"at least {fewest} of each."
            )
    if len(examples) == 1:
        examples = _held_out_pairs(examples[0], random)
    return LabelledPairs(meaning, examples[0], examples[1], is_graded(labels))


def _refuse_stray_labels(pairs: Sequence[Pair], labels: Floats) -> None:
    """A 2 among the 0s and 1s is a slip, and would turn the 1s into half matches."""
    strays = np.flatnonzero((labels != 0) & (labels != 1))
    if 0 < len(strays) <= max(len(labels) // 50, len(labels) > 2 * _FEWEST):
        raise InputError(
            f"{pairs[strays[0]].place}: the label {labels[strays[0]]:g} is unknown; the others are 0 or 1."
        )


def _held_out_pairs(examples: list[Example], random: Random) -> list[list[Example]]:
    """Matches and non-matches in proportion, and a repeated pair on one side only."""
    copies: dict[frozenset[str], list[Example]] = defaultdict(list)
    for example in examples:
        copies[frozenset(example[:2])].append(example)
    train, dev = [], []
    for is_match in (False, True):
        kind = [same for same in copies.values() if (same[0][2] >= SAME_FROM) == is_match]
        kept, held = _held_out(kind, len(copies), random)
        train += [example for same in kept for example in same]
        dev += [same[0] for same in held]
    return [train, dev]


def _held_out(items: list[Item], total: int, random: Random) -> tuple[list[Item], list[Item]]:
    if len(items) < 2:
        raise InputError("There are too few different examples to hold some out. Give more, or give --dev.")
    share = min(max(0.1, min(0.25, _ENOUGH_HELD_OUT / total)), _MOST_HELD_OUT / total)
    shuffled, held = random.sample(items, len(items)), max(round(len(items) * share), 1)
    return shuffled[held:], shuffled[:held]


def _matches_only(splits: list[list[Pair]], meaning: Meaning, random: Random) -> JudgedQueries:
    """Each left text is a query, and the other right texts are its negatives."""
    judged: list[dict[str, list[str]]] = [defaultdict(list) for _ in splits]
    for found, split in zip(judged, splits, strict=True):
        for pair in split:
            if pair.label is None or pair.label > 0:
                found[pair.first].append(pair.second)
    return _to_queries(judged, [pair.second for split in splits for pair in split], meaning, random)


def _judged(
    train: str, dev: str | None, queries: str, corpus: str, encoding: str | None, random: Random
) -> JudgedQueries:
    texts, splits = read_queries(queries, encoding), [read_judgments(path, encoding) for path in (train, dev) if path]
    documents, judged = _read_corpus(corpus, encoding), []
    for path, judgments in zip((train, dev), splits, strict=False):
        relevant = [(query, name) for query, grades in judgments.items() for name, grade in grades.items() if grade > 0]
        usable = [(query, name) for query, name in relevant if query in texts and documents.get(name)]
        if not usable:
            problem = f"has its query in {queries} and its document in {corpus}" if relevant else "is positive"
            raise InputError(f"No judgment of {path} {problem}.")
        if len(usable) < len(relevant):
            log.warning(
                "%d judgments of %s lack their query or document, and are left out.", len(relevant) - len(usable), path
            )
        found: dict[str, list[str]] = defaultdict(list)
        for query, name in usable:
            found[texts[query]].append(documents[name])
        judged.append(found)
    others = [text for text in documents.values() if text]
    return _to_queries(judged, random.sample(others, min(len(others), _MOST_DOCUMENTS)), "relevance", random)


def _read_corpus(corpus: str, encoding: str | None) -> dict[str, str]:
    table: Table
    if (Path(corpus) / MANIFEST_FILE).exists():
        table = IndexTable(snapshot := Index.open(corpus).snapshot(), snapshot.selected(None, None))
    else:
        table = read_table(corpus, corpus, (), (), ReadOptions(encoding=encoding))
    return {name: with_title(*table.title_and_body(row)) for row, name in enumerate(table.ids)}


def _to_queries(
    judged: list[dict[str, list[str]]], others: list[str], meaning: Meaning, random: Random
) -> JudgedQueries:
    relevant = [text for split in judged for texts in split.values() for text in texts]
    places = {text: number for number, text in enumerate(dict.fromkeys(relevant + others))}
    splits = [
        [(mend(query), tuple(dict.fromkeys(map(places.__getitem__, texts)))) for query, texts in split.items()]
        for split in judged
    ]
    if min(len(splits[0]), len(places)) < _FEWEST or not splits[-1]:
        raise InputError(f"Training needs at least {_FEWEST} queries and {_FEWEST} documents, and dev needs a match.")
    train, dev = splits if len(splits) == 2 else _held_out(splits[0], len(splits[0]), random)
    return JudgedQueries(meaning, train, dev, list(map(mend, places)))
