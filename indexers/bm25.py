"""BM25 over a snapshot's postings. The statistics are those of live passages now, so updates rank as a fresh build.

The best passages are found as in MaxScore. Terms are taken from the rarest. Once those that are left could not lift
a new passage among the best, their long lists are only looked up for the passages that still could be.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from retr.indexers.segment import Segment
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows, numbers
from retr.indexers.vectors import Scores

K1 = 1.5
B = 0.75
SHORT_LIST = 20_000  # Scoring all of one costs no more than finding out whether that is needed.

_FEW_LEADERS = 20  # For each one wanted, the passages of a rare term among which the best are sought early.
_LOOKUP_COST = 8  # Of looking one passage up in a list, in entries scored.
_MARGIN = 1 - 1e-4  # For rounding in sums of many terms.

Local = NDArray[np.uint32]


@dataclass(frozen=True, slots=True)
class _Term:
    weight: float  # No passage gets as much as this from it.
    rows: Local
    counts: NDArray[np.uint16]


class Bm25:
    def __init__(self, snapshot: Snapshot, terms: Mapping[int, int]) -> None:
        """`terms` counts each term in the query."""
        self._snapshot = snapshot = snapshot.whole
        keys, live = np.fromiter(terms, np.uint64), snapshot.live_passages
        spans = [segment.words.spans(keys) for segment in snapshot.segments]
        found = np.zeros(len(keys), np.int64)
        for segment, own, place in zip(snapshot.segments, spans, snapshot.passages.spans(), strict=True):
            if live is None or (alive := live[place]).all():
                found += np.array([span.stop - span.start for span in own], np.int64)
            else:
                found += np.array([np.count_nonzero(alive.take(segment.words.rows[span])) for span in own], np.int64)
        weights = [
            repeats * math.log1p((snapshot.passage_count - count + 0.5) / (count + 0.5))
            for repeats, count in zip(terms.values(), found.tolist(), strict=True)
        ]
        # Always added in this order, so that a score does not depend on how it was reached.
        order = sorted(range(len(keys)), key=lambda number: -weights[number])
        self._parts = [
            _Part(segment, [(weights[n], own[n]) for n in order], snapshot.mean_term_count)
            for segment, own in zip(snapshot.segments, spans, strict=True)
        ]

    def best(self, wanted: int, allowed: Mask | None) -> tuple[Rows, Scores]:
        """Allowed passages that include the `wanted` best and all that tie with those, in no order."""
        rows, scores, floor = np.zeros(0, np.int64), np.zeros(0, np.float32), 0.0
        for part, span in zip(self._parts, self._snapshot.passages.spans(), strict=True):
            found, totals = part.best(wanted, None if allowed is None else allowed[span], floor)
            rows, scores = np.concatenate([rows, found + np.int64(span.start)]), np.concatenate([scores, totals])
            floor = _least_of_best(scores, wanted)
        return rows, scores

    def scores(self, rows: Rows) -> Scores:
        """For rows in ascending order; 0 without a match."""
        starts = self._snapshot.passages.starts
        pieces = zip(self._parts, np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
        found = [part.scores((own - start).astype(np.uint32), part.terms) for part, own, start in pieces]
        return np.concatenate([np.zeros(0, np.float32), *found])


class _Part:
    """One segment's share of a query."""

    def __init__(self, segment: Segment, terms: list[tuple[float, slice]], mean_length: float) -> None:
        words = segment.words
        self.terms = [_Term(weight, words.rows[at], words.counts[at]) for weight, at in terms if at.stop > at.start]
        self._saturations = _saturations(segment, mean_length)

    def best(self, wanted: int, allowed: Mask | None, floor: float) -> tuple[Local, Scores]:
        """`floor` is a score that `wanted` other passages are known to reach."""
        totals, scored = np.zeros(len(self._saturations), np.float32), 0
        reaches = list(accumulate((term.weight for term in reversed(self.terms)), initial=0.0))[::-1]
        leaders, taken = np.zeros(0, np.uint32), 0
        for term, reach in zip(self.terms, reaches, strict=False):
            if len(term.rows) > max(SHORT_LIST, scored // 2) and reach >= floor and len(leaders) >= wanted:
                best = np.sort(leaders[np.argpartition(totals.take(leaders), -wanted)[-wanted:]])
                floor = max(floor, _MARGIN * float((totals[best] + self.scores(best, self.terms[taken:])).min()))
            if reach < floor:
                break
            rows = self._add(totals, term, allowed)
            leaders = rows if len(leaders) < _FEW_LEADERS * wanted and len(rows) > len(leaders) else leaders
            taken, scored = taken + 1, scored + len(term.rows)
        if not floor and len(leaders) >= wanted:
            floor = _least_of_best(totals.take(leaders), wanted)
        rows = np.flatnonzero(totals > max(floor - reaches[taken], 0)).astype(np.uint32)
        scores = totals.take(rows)
        for term, reach in zip(self.terms[taken:], reaches[taken + 1 :], strict=True):
            if len(rows) * _LOOKUP_COST < len(term.rows):
                scores += self.scores(rows, [term])
            else:
                totals[rows] = scores
                self._add(totals, term, None)
                scores = totals.take(rows)
            floor = max(floor, _least_of_best(scores, wanted))
            kept = scores > floor - reach
            rows, scores = rows[kept], scores[kept]
        return rows, scores

    def scores(self, rows: Local, terms: list[_Term]) -> Scores:
        totals, saturations = np.zeros(len(rows), np.float32), self._saturations.take(rows)
        for term in terms if len(rows) else ():
            places = term.rows.searchsorted(rows)
            counts = term.counts.take(places, mode="clip") * (term.rows.take(places, mode="clip") == rows)
            totals += _shares(term.weight, counts, saturations)
        return totals

    def _add(self, totals: Scores, term: _Term, allowed: Mask | None) -> Local:
        rows, counts = term.rows, term.counts
        if allowed is not None:
            kept = np.flatnonzero(allowed.take(rows))
            rows, counts = rows.take(kept), counts.take(kept)
        places = rows.astype(np.intp)
        np.add.at(totals, places, _shares(term.weight, counts, self._saturations.take(places)))
        return rows


_last_saturations: WeakKeyDictionary[Segment, tuple[float, Scores]] = WeakKeyDictionary()


def _saturations(segment: Segment, mean_length: float) -> Scores:
    """For each passage, the count at which a term gives half of its weight."""
    last = _last_saturations.get(segment)
    if last is None or last[0] != mean_length:
        lengths = numbers(segment.passages["term_count"]).astype(np.float32)
        last = _last_saturations[segment] = mean_length, lengths * np.float32(K1 * B / mean_length) + K1 * (1 - B)
    return last[1]


def _shares(weight: float, counts: NDArray[Any], saturations: Scores) -> Scores:
    shares = counts.astype(np.float32)
    shares /= shares + saturations
    shares *= weight
    return shares


def _least_of_best(scores: Scores, wanted: int) -> float:
    return _MARGIN * float(np.partition(scores, -wanted)[-wanted]) if len(scores) >= wanted else 0.0
