"""For each term, the passages that have it and how often."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retr.indexers.records import Keys
from retr.indexers.tables import Mask, Rows, map_table, numbers

POSTING_COLUMNS = pa.schema(
    [("term", pa.uint64()), ("rows", pa.large_list(pa.uint32())), ("counts", pa.large_list(pa.uint16()))]
)


@dataclass(frozen=True)
class Postings:
    terms: Keys  # Sorted.
    starts: Rows  # Where each term's entries begin, and then their total.
    rows: NDArray[np.uint32]
    counts: NDArray[np.uint16]

    @classmethod
    def from_occurrences(cls, terms: Keys, numbered: Rows, rows: Rows) -> "Postings":
        """Each occurrence is a position in `terms`, which are sorted, and the row of its passage."""
        entries = np.sort(numbered << 32 | rows)
        firsts = np.flatnonzero(np.diff(entries, prepend=-1))
        counts = np.minimum(np.diff(firsts, append=len(entries)), np.iinfo(np.uint16).max).astype(np.uint16)
        entries = entries[firsts]
        return cls(terms, np.searchsorted(entries, np.arange(len(terms) + 1) << 32), entries.astype(np.uint32), counts)

    @classmethod
    def concatenate(cls, parts: Sequence["Postings"], passage_counts: Sequence[int]) -> "Postings":
        """Each entry is copied straight to its place, which takes far less memory than sorting them all."""
        terms = np.unique(np.concatenate([part.terms for part in parts]))
        places = [np.searchsorted(terms, part.terms) for part in parts]
        sizes = np.zeros(len(terms), np.int64)
        for part, place in zip(parts, places, strict=True):
            sizes[place] += np.diff(part.starts)
        starts = np.append(0, np.cumsum(sizes))
        rows, counts = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint16)
        filled, first_row = starts[:-1].copy(), 0
        for part, place, passages in zip(parts, places, passage_counts, strict=True):
            targets = np.repeat(filled[place] - part.starts[:-1], np.diff(part.starts))
            targets += np.arange(len(targets))
            rows[targets], counts[targets] = part.rows + np.uint32(first_row), part.counts
            filled[place] += np.diff(part.starts)
            first_row += passages
        return cls(terms, starts, rows, counts)

    @classmethod
    def open(cls, path: Path) -> "Postings":
        table = map_table(path)
        rows, counts = table["rows"], table["counts"]
        return cls(numbers(table["term"]), numbers(rows.offsets), numbers(rows.values), numbers(counts.values))

    def to_arrow(self) -> pa.RecordBatch:
        lists = (pa.LargeListArray.from_arrays(self.starts, values) for values in (self.rows, self.counts))
        return pa.record_batch([self.terms, *lists], schema=POSTING_COLUMNS)

    def between(self, low: int, high: int) -> "Postings":
        """The terms from one key to another, inclusive."""
        first, last = self.terms.searchsorted(np.uint64(low)), self.terms.searchsorted(np.uint64(high), side="right")
        entries, starts = slice(self.starts[first], self.starts[last]), self.starts[first : last + 1]
        return Postings(self.terms[first:last], starts - starts[0], self.rows[entries], self.counts[entries])

    def filter(self, kept_passages: Mask) -> "Postings":
        if kept_passages.all():
            return self
        kept = kept_passages[self.rows]
        sizes = np.add.reduceat(kept, self.starts[:-1], dtype=np.int64)
        new_rows = (np.cumsum(kept_passages) - 1).astype(np.uint32)
        starts = np.append(0, np.cumsum(sizes[sizes > 0]))
        return Postings(self.terms[sizes > 0], starts, new_rows[self.rows[kept]], self.counts[kept])

    def spans(self, terms: Keys) -> list[slice]:
        """Where each term's entries are in `rows` and `counts`."""
        first = self.starts[np.searchsorted(self.terms, terms)]
        last = self.starts[np.searchsorted(self.terms, terms, side="right")]
        return list(map(slice, first.tolist(), last.tolist()))
