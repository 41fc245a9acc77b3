"""Character trigrams weighted by rarity. They see through typos and spacing, and tell product codes apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from retr.indexers.tables import Rows
from retr.matching.arrays import Floats, pack, ranks_within

_BITS = 20
_FIRST_UNSPACED = 0x2E80  # From here on a character is a syllable or a word, and pairs say as much as triples.
_ENTRIES_AT_ONCE = 2_000_000
_POSTINGS_PER_QUERY = 6000
_FEWEST_NGRAMS = 4
_RESCORED_PER_WANTED = 3
_IMAGINED_TEXTS = 20  # Or a handful of texts would make what they share look worthless.


def count_ngrams(texts: Sequence[str]) -> Any:
    """A sparse row for each plain text, with a 1 for each trigram that it has."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    blocks = [_count(texts[block], lengths[block]) for block in _blocks(lengths)]
    return sparse.vstack(blocks, format="csr")


def _count(texts: Sequence[str], lengths: Rows) -> Any:
    codes = np.frombuffer(f" {' '.join(texts)}  ".encode("utf-32-le", "replace"), np.uint32)
    before, middle, after = codes[:-2], codes[1:-1], codes[2:]
    before = np.where(np.minimum(middle, before) >= _FIRST_UNSPACED, 0, before)
    hashes = ((before * np.uint32(0x01000193) + middle) * np.uint32(0x2C1B3C6D) + after) * np.uint32(0x9E3779B1)
    between_texts = np.append(np.cumsum(lengths + 1) - 1, len(hashes) - 1)
    columns = np.delete(hashes >> np.uint32(32 - _BITS), between_texts).astype(np.int32)
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    counts = sparse.csr_array((np.ones(len(columns), bool), columns, starts), shape=(len(texts), 1 << _BITS))
    counts.sum_duplicates()
    return counts


def rarities(counts: Any) -> Floats:
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    weights = np.full(counts.shape[1], np.log(counts.shape[0] + _IMAGINED_TEXTS) + 0.5, np.float32)
    weights[counts.indices] -= np.log1p(holders[counts.indices])
    return weights


@dataclass(frozen=True)
class Weighted:
    """Texts as sparse rows of unit length, with the lengths that they had."""

    rows: Any
    lengths: Floats

    @classmethod
    def of(cls, counts: Any, rarity: Floats) -> "Weighted":
        weights, sizes = rarity[counts.indices], np.diff(counts.indptr)
        lengths = np.ones(len(sizes), np.float32)
        lengths[sizes > 0] = np.sqrt(np.add.reduceat(np.square(weights), counts.indptr[:-1][sizes > 0]))
        weights /= np.repeat(lengths, sizes)
        return cls(sparse.csr_array((weights, counts.indices, counts.indptr), shape=counts.shape), lengths)

    def overlaps(self, other: "Weighted", left: Rows, right: Rows) -> tuple[Floats, Floats]:
        """Each pair's cosine, and the share of its shorter text that the longer one contains."""
        blocks = _blocks(np.diff(self.rows.indptr)[left] + np.diff(other.rows.indptr)[right])
        cosines = np.concatenate([(self.rows[left[part]] * other.rows[right[part]]).sum(axis=1) for part in blocks])
        ratios = self.lengths[left] / other.lengths[right]
        return np.minimum(cosines, 1), np.minimum(cosines * np.maximum(ratios, 1 / ratios), 1)


class NgramSearch:
    def __init__(self, texts: Weighted) -> None:
        self._texts = texts
        self._postings = texts.rows.T.tocsr()
        self._holders = np.diff(self._postings.indptr)

    def nearest(self, queries: Weighted, wanted: int) -> tuple[Rows, Rows]:
        """Pairs of a query and one of its `wanted` best rows. Only a query's rarest trigrams propose rows."""
        budget = max(_POSTINGS_PER_QUERY, _FEWEST_NGRAMS * wanted)
        found = [np.zeros(0, np.int32)]
        for block in _blocks(np.full(len(queries.lengths), min(budget, len(self._texts.lengths)))):
            partial = self._rarest(queries.rows[block], budget) @ self._postings
            for start, end in pairwise(partial.indptr.tolist()):
                kept = min(wanted * _RESCORED_PER_WANTED, end - start)
                found.append(partial.indices[start + np.argpartition(-partial.data[start:end], kept - 1)[:kept]])
        left = np.repeat(np.arange(-1, len(found) - 1), list(map(len, found)))
        right = np.concatenate(found, dtype=np.int64)
        best = ranks_within(left, queries.overlaps(self._texts, left, right)[0]) < wanted
        return left[best], right[best]

    def _rarest(self, queries: Any, budget: int) -> Any:
        owners = np.repeat(np.arange(queries.shape[0]), np.diff(queries.indptr))
        costs = self._holders[queries.indices]
        order = np.argsort(pack(owners, costs), kind="stable")
        spent = np.cumsum(np.minimum(costs[order], budget // _FEWEST_NGRAMS))
        spent -= np.append(0, spent)[queries.indptr[owners]]
        kept = order[spent <= budget]
        return sparse.csr_array((queries.data[kept], (owners[kept], queries.indices[kept])), shape=queries.shape)


def _blocks(sizes: Rows) -> list[slice]:
    """Runs of items that are small enough to work on together. There is always one."""
    cuts = (np.flatnonzero(np.diff(np.cumsum(sizes) // _ENTRIES_AT_ONCE)) + 1).tolist()
    return list(map(slice, [0, *cuts], [*cuts, len(sizes)]))
