"""Scores a snapshot's passages: by vector, and by whether they contain a phrase."""

import re

import numpy as np
import pyarrow as pa

from retr.indexers.files import two_at_a_time
from retr.indexers.neighbours import exact_neighbours
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows, numbers
from retr.indexers.vectors import Scores

SHARED_FROM = 2000  # Texts for each of two threads to scan for a phrase.


def nearest(snapshot: Snapshot, query: Scores, wanted: int, allowed: Mask | None) -> tuple[Rows, Scores]:
    """Allowed passages that include the `wanted` nearest, with their cosines, in no order."""
    rows, scores = [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
    for segment, span in zip(snapshot.segments, snapshot.passages.spans(), strict=True):
        found, cosines = segment.dense.nearest(query, wanted, None if allowed is None else allowed[span])
        rows.append(found + span.start)
        scores.append(cosines)
    return np.concatenate(rows), np.concatenate(scores)


def nearest_to_each(snapshot: Snapshot, queries: Scores, wanted: int, allowed: Mask | None) -> list[Rows]:
    """`nearest` for many queries, by an exact scan, which repays itself on a GPU."""
    found = [np.zeros((len(queries), 0), np.int64)]
    for segment, span in zip(snapshot.segments, snapshot.passages.spans(), strict=True):
        rows = np.arange(span.stop - span.start) if allowed is None else np.flatnonzero(allowed[span])
        found.append(exact_neighbours(queries, segment.dense.vectors, rows, wanted)[0] + span.start)
    return list(np.hstack(found))


def cosines(snapshot: Snapshot, query: Scores, rows: Rows) -> Scores:
    scores, owners = np.empty(len(rows), np.float32), snapshot.passages.owners(rows)
    for number, (segment, span) in enumerate(zip(snapshot.segments, snapshot.passages.spans(), strict=True)):
        here = owners == number
        scores[here] = segment.dense.score(query, rows[here] - span.start)
    return scores


def containing(snapshot: Snapshot, phrase: str) -> Mask:
    """The passages that have the phrase, in any letter case and spacing.

    Where a document has it only in its title or across a cut, all of its passages count.
    """
    import pyarrow.compute as pc

    pattern = r"[\s\pZ]+".join(map(_escaped, phrase.split()))

    def scan(texts: pa.Array) -> Mask:
        return np.array(numbers(pc.match_substring_regex(texts, pattern, ignore_case=True).cast(pa.uint8())), bool)

    def matches(texts: pa.Array) -> Mask:
        half = len(texts) // 2
        return np.concatenate(two_at_a_time(scan, [texts[:half], texts[half:]])) if half >= SHARED_FROM else scan(texts)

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
