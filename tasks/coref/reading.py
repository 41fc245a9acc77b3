"""Reads coreference labels in any of the common formats, which it tells apart by their contents."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from retr.errors import InputError
from retr.indexers.records import Record
from retr.readers.options import ReadOptions, format_of
from retr.readers.sources import read_records
from retr.tasks.coref.columns import read_conll, read_corefud
from retr.tasks.coref.data import Cluster, Document, Question, Span
from retr.tasks.learning.conll import blocks_of
from retr.tasks.learning.files import File, files_in, read_lines
from retr.text.sentences import split_sentences

_STRAY_SINGLETONS = 0.05  # A set that leaves them out still has a few, from slips and from being cut into parts.
_GAP_HEADER = re.compile(r"pronoun[-_ ]offset", re.I)
_GAP_COLUMNS = ("text", "pronoun", "pronoun-offset", "a", "a-offset", "a-coref", "b", "b-offset", "b-coref")


def read_documents(file: File, encoding: str | None = None, *, needs_words: bool = True) -> list[Document]:
    """A folder is read as one set. A file for scoring alone may have the labels without the words."""
    documents = [document for each in files_in(file) for document in _read_file(each, encoding)]
    sizes = [len(set(cluster)) for document in documents for cluster in document.clusters if cluster]
    if not sizes and not any(document.question for document in documents):
        raise InputError(f"There are no coreference labels in {file}.")
    if needs_words and all(word in ("_", "[WORD]") for document in documents for word in document.words):
        raise InputError(f"{file} has labels but no words. In CoNLL-2012 they are the fourth column of five or more.")
    singletons = sizes.count(1) > _STRAY_SINGLETONS * len(sizes)
    return [replace(d, clusters=distinct(d.clusters), singletons=singletons) for d in documents if len(d)]


def _read_file(file: File, encoding: str | None) -> Iterable[Document]:
    lines, label = read_lines(file, encoding), str(file)
    opening = next((line.strip() for line in lines if line.strip()), "")
    if opening.startswith(("{", "[")) or format_of(Path(file)) in ("json", "jsonl"):
        with suppress(ValueError, RecursionError):  # The general reader takes a lone document for a wrapper.
            if isinstance(whole := json.loads("\n".join(lines)), dict) and {"sentence", "sentences"} & whole.keys():
                return [_from_json(whole, label)]
        return (_from_json(row.record, row.place) for row in read_records(file, ReadOptions("json", encoding)))
    if any(_GAP_HEADER.search(line) for line in lines[:10]):
        rows = read_records(file, ReadOptions("tsv", encoding, all_text=True))
        return (_from_gap(row.record, row.place) for row in rows)
    blocks = list(blocks_of(lines, label))
    return (read_corefud if blocks and blocks[0].is_conllu else read_conll)(blocks, label)


def distinct(clusters: list[Cluster]) -> list[Cluster]:
    """A span that is listed twice belongs to the first cluster that has it."""
    owners: dict[Span, int] = {}
    for number, cluster in enumerate(clusters):
        for span in cluster:
            owners.setdefault(span, number)
    kept = (sorted({span for span in cluster if owners[span] == n}) for n, cluster in enumerate(clusters))
    return list(filter(None, kept))


def _from_json(record: Record, place: str) -> Document:
    try:
        document = _from_korean(record, place) if "sentence" in record else _from_jsonlines(record, place)
        if not all(isinstance(word, str) for word in document.words):
            raise TypeError
        for first, last in chain.from_iterable(document.clusters):
            if not 0 <= first <= last < len(document):
                raise InputError(f"{place}: mention [{first}, {last}] is not within its {len(document):,} words.")
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError):
        raise InputError(
            f"{place}: a document needs `sentences` (lists of words) and `clusters` (lists of [first, last]), or "
            "`sentence` (each with `text`) and `entity` (each with `mention`: `sent_id`, `start_eid`, `end_eid`)."
        ) from None
    return document


def _from_jsonlines(record: Any, place: str) -> Document:
    if any(isinstance(sentence, str) for sentence in record["sentences"]):
        raise TypeError
    name = str(record.get("doc_key") or record.get("id") or place)
    speakers = [each if isinstance(each, str) else next(iter(each), "") for each in record.get("speakers") or []]
    return Document(
        name,
        [list(sentence) for sentence in record["sentences"]],
        [[(int(first), int(last)) for first, last in cluster] for cluster in record["clusters"]],
        ["" if speaker in "-_" else speaker for speaker in speakers if len(speakers) == len(record["sentences"])],
        str(record.get("genre") or (name.partition("/")[0] if "/" in name and name != place else "")),
    )


def _from_korean(record: Any, place: str) -> Document:
    sentences = [sentence["text"].split() for sentence in record["sentence"]]
    starts = [0, *accumulate(map(len, sentences))]
    numbers = {str(sentence.get("id", number)): number for number, sentence in enumerate(record["sentence"])}

    def span(mention: Any) -> Span:
        named, first, last = str(mention["sent_id"]), int(mention["start_eid"]), int(mention["end_eid"])
        if named not in numbers or not 0 <= first <= last < len(sentences[numbers[named]]):
            raise InputError(f"{place}: a mention is at words {first} to {last} of sentence {named}, which it lacks.")
        return starts[numbers[named]] + first, starts[numbers[named]] + last

    clusters = [list(map(span, entity["mention"])) for entity in record["entity"]]
    return Document(str(record.get("doc_id") or record.get("id") or place), sentences, clusters)


def _from_gap(record: Record, place: str) -> Document:
    try:
        return _to_question({re.sub(r"[ _]", "-", name.lower()): cell for name, cell in record.items()}, place)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise InputError(f"{place}: a GAP row needs these columns, filled in: {', '.join(_GAP_COLUMNS)}.") from None


def _to_question(row: dict[str, str], place: str) -> Document:
    sentences = list(split_sentences(row["text"]))
    extents = [(sentence.starts[n], sentence.end(n)) for sentence in sentences for n in range(len(sentence.words))]

    def span(column: str) -> Span:
        start, wanted = int(float(row[f"{column}-offset"])), row[column].strip()
        inside = [n for n, (low, high) in enumerate(extents) if low < start + len(wanted) and high > start]
        if not inside or not row["text"].startswith(wanted, start):
            raise InputError(f"{place}: {wanted!r} is not at offset {start} of the text.")
        return inside[0], inside[-1]

    truths = {"true": True, "1": True, "false": False, "0": False}
    names = tuple((span(column), truths[row[f"{column}-coref"].strip().lower()]) for column in "ab")
    words = [sentence.words for sentence in sentences]
    return Document(row.get("id") or place, words, question=Question(span("pronoun"), names))
