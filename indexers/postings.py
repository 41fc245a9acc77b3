"""For each term, the passages that have it and how often."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retr.indexers.records import Keys
from retr.indexers.tables import Mask, Rows, map_table, numbers, write_table

TermCounts = NDArray[np.uint64]  # A row of a passage's terms, and a row of how often it has each.


def to_term_counts(counts: Mapping[int, int]) -> TermCounts:
    return np.array([list(counts), list(counts.values())], np.uint64)


@dataclass(frozen=True)
class Postings:
    terms: Keys  # Sorted.
    starts: Rows  # Where each term's entries begin, and then their total.
    rows: NDArray[np.uint32]
    counts: NDArray[np.uint16]

    @classmethod
    def from_counts(cls, passages: Sequence[TermCounts]) -> "Postings":
        terms, counts = np.hstack([np.zeros((2, 0), np.uint64), *passages])
        rows = np.repeat(np.arange(len(passages), dtype=np.uint32), [passage.shape[1] for passage in passages])
        order = np.argsort(terms, kind="stable")
        distinct, starts = np.unique(terms[order], return_index=True)
        capped = np.minimum(counts, np.iinfo(np.uint16).max).astype(np.uint16)
        return cls(distinct, np.append(starts, len(terms)), rows[order], capped[order])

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

    def write(self, path: Path) -> None:
        lists = {
            name: pa.LargeListArray.from_arrays(self.starts, values)
            for name, values in (("rows", self.rows), ("counts", self.counts))
        }
        write_table(path, pa.table({"term": self.terms, **lists}))

    def filter(self, kept_passages: Mask) -> "Postings":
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
