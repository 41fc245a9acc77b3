"""Operations on lists of pairs, held as parallel arrays."""

import numpy as np
from numpy.typing import NDArray

from retr.indexers.tables import Rows

Floats = NDArray[np.floating]


def ranks_within(groups: Rows, scores: Floats) -> Rows:
    """For each score, how many of its group come before it: the higher ones, and equal ones listed earlier."""
    order = np.lexsort((-scores, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def distinct_within(groups: Rows, scores: Floats) -> Rows:
    """The position of one of each group's equal scores."""
    order = np.lexsort((scores, groups))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(groups[order]) != 0) | (np.diff(scores[order]) != 0)
    return order[is_new]


def at_rank(groups: Rows, scores: Floats, rank: int, otherwise: float = 0.0) -> Floats:
    """For each score, the one that has this rank in its group. Equal scores, as of copies, count once."""
    distinct = distinct_within(groups, scores)
    found = distinct[ranks_within(groups[distinct], scores[distinct]) == rank]
    by_group = np.full(groups.max(initial=0) + 1, otherwise)
    by_group[groups[found]] = scores[found]
    return by_group[groups]


def pack(left: Rows, right: Rows) -> Rows:
    """One number for each pair, which sorts by the left row."""
    return left.astype(np.int64) << 32 | right


def unpack(pairs: Rows) -> tuple[Rows, Rows]:
    return pairs >> 32, pairs & 0xFFFFFFFF
