"""Scores a snapshot's passages: by vector, by BM25, and by whether they contain a phrase."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows, numbers
from retr.indexers.vectors import Scores

BM25_K1 = 1.5
BM25_B = 0.75


def nearest(snapshot: Snapshot, query: Scores, wanted: int, allowed: Mask | None) -> tuple[Rows, Scores]:
    """Allowed passages that include the `wanted` nearest, with their cosines, in no order."""
    rows, scores = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
    for segment, span in zip(snapshot.segments, snapshot.passages.spans(), strict=True):
        found, cosines = segment.dense.nearest(query, wanted, None if allowed is None else allowed[span])
        rows.append(found + span.start)
        scores.append(cosines)
    return np.concatenate(rows), np.concatenate(scores)


def cosines(snapshot: Snapshot, query: Scores, rows: Rows) -> Scores:
    scores, owners = np.empty(len(rows), np.float32), snapshot.passages.owners(rows)
    for number, (segment, span) in enumerate(zip(snapshot.segments, snapshot.passages.spans(), strict=True)):
        here = owners == number
        scores[here] = segment.dense.score(query, rows[here] - span.start)
    return scores


def bm25(snapshot: Snapshot, terms: Mapping[int, int]) -> Scores:
    """Every passage's score, 0 without a match. `terms` counts each term in the query.

    The statistics are taken over live passages now, so an updated index ranks as a fresh one does.
    """
    snapshot = snapshot.whole
    scores = np.zeros(len(snapshot.passages), np.float32)
    if not snapshot.segments:
        return scores
    keys = np.fromiter(terms, np.uint64)
    parts = [
        (segment.words, segment.words.spans(keys), span.start)
        for segment, span in zip(snapshot.segments, snapshot.passages.spans(), strict=True)
    ]
    lengths, live = snapshot.passages.numbers("term_count"), snapshot.live_passages
    per_term = np.float32(BM25_K1 * BM25_B / snapshot.mean_term_count)
    for number, repeats in enumerate(terms.values()):
        rows = np.concatenate([words.rows[spans[number]] + np.int64(start) for words, spans, start in parts])
        counts = np.concatenate([words.counts[spans[number]] for words, spans, _ in parts], dtype=np.float32)
        if live is not None:
            alive = live[rows]
            rows, counts = rows[alive], counts[alive]
        rarity = math.log1p((snapshot.passage_count - len(rows) + 0.5) / (len(rows) + 0.5))
        saturation = lengths[rows].astype(np.float32) * per_term + BM25_K1 * (1 - BM25_B)
        scores[rows] += repeats * rarity * counts / (counts + saturation)
    return scores


def containing(snapshot: Snapshot, phrase: str) -> Mask:
    """The passages that have the phrase, in any letter case and spacing.

    Where a document has it only in its title or across a cut, all of its passages count.
    """
    import pyarrow.compute as pc

    pattern = r"[\s\pZ]+".join(map(_escaped, phrase.split()))

    def matches(texts: pa.Array) -> Mask:
        return np.array(numbers(pc.match_substring_regex(texts, pattern, ignore_case=True).cast(pa.uint8())), bool)

    masks = [np.zeros(0, bool)]
    for segment in snapshot.segments:
        texts, counts = segment.passages["text"], numbers(segment.documents["passage_count"])
        in_passage, in_document = matches(texts), matches(segment.documents["title"])
        if counts.max() > 1:
            # A document's passages lie end to end, so fewer offsets into the same bytes give whole texts.
            _, offsets, contents = texts.buffers()
            bounds = pa.py_buffer(np.frombuffer(offsets, np.int64)[np.append(0, np.cumsum(counts))])
            in_document |= matches(pa.LargeStringArray.from_buffers(len(counts), bounds, contents))
        owners = np.repeat(np.arange(len(counts)), counts)
        in_document[owners[in_passage]] = False
        masks.append(in_passage | in_document[owners])
    return np.concatenate(masks)


def _escaped(word: str) -> str:
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda symbol: f"\\x{ord(symbol[0]):02x}", word)
