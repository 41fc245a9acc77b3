"""Scores the result of `match` or `dedupe` against the true pairs."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from retr.errors import InputError
from retr.indexers.records import Record
from retr.layout import text_of
from retr.matching.pair_files import Pair, as_id, pairs_in, read_pairs, rows_of_pairs
from retr.matching.results import Groups, Match, Matches, Member
from retr.readers.sources import Data
from retr.tasks.similarity.metrics import from_counts

Link = tuple[str, str]


def evaluate_matches(
    predicted: Matches | Groups | Data, gold: Data, *, encoding: str | None = None
) -> dict[str, float]:
    """Precision, recall and F1 over pairs. `top1` is how often a row that has a match gets one as its first."""
    true = [_link(pair) for pair in read_pairs(gold, encoding) if pair.label != 0 and pair.first and pair.second]
    if not true:
        raise InputError("The true pairs hold no match.")
    given: Any = predicted
    if isinstance(predicted, list):
        given = [vars(each) if isinstance(each, Match | Member) else each for each in predicted]
    rows = rows_of_pairs(given, encoding)
    if rows and {"id", "group_id"} <= rows[0].record.keys():
        return _score_groups([row.record for row in rows], true)
    return _score_pairs(pairs_in(rows, given), true)


def _link(pair: Pair) -> Link:
    return as_id(pair.first), as_id(pair.second)


def _score_pairs(pairs: list[Pair], links: list[Link]) -> dict[str, float]:
    firsts = dict(map(_link, reversed(pairs)))
    known = [sum(link[side] in firsts for link in links) for side in (0, 1)]
    if not any(known):
        raise InputError(f"No true pair, such as {links[0]}, has one of the left ids, such as {pairs[0].first!r}.")
    true = set(links) if known[0] >= known[1] else {link[::-1] for link in links}
    said = {_link(pair) for pair in pairs if pair.label != 0 and pair.second}
    lefts = {left for left, _ in true}
    top = sum((left, firsts.get(left)) in true for left in lefts) / len(lefts)
    return from_counts(len(said & true), len(said), len(true)) | {
        "top1": top,
        "predicted": len(said),
        "true": len(true),
    }


def _score_groups(records: list[Record], links: list[Link]) -> dict[str, float]:
    """A duplicate of a duplicate is one too, so the true pairs are closed into groups."""
    from scipy.cluster.hierarchy import DisjointSet

    group_of = {as_id(text_of(record["id"])): record["group_id"] for record in records}
    if not any(name in group_of for link in links for name in link):
        raise InputError(f"No true pair, such as {links[0]}, has one of the ids, such as {next(iter(group_of))!r}.")
    truth = DisjointSet([*group_of, *(name for link in links for name in link)])
    for link in links:
        truth.merge(*link)
    right = _pairs_within((group, truth[name]) for name, group in group_of.items())
    said, true = _pairs_within(group_of.values()), _pairs_within(truth[name] for name in truth)
    return from_counts(right, said, true) | {"predicted": said, "true": true}


def _pairs_within(groups: Iterable[object]) -> int:
    return sum(math.comb(size, 2) for size in Counter(groups).values())
