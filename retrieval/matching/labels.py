"""Finds the rows that labelled pairs speak of, by id or by text."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from retr.errors import InputError
from retr.indexers.records import composed
from retr.indexers.tables import Rows
from retr.matching.arrays import Floats, pack
from retr.matching.columns import Column
from retr.matching.pair_files import Pair, as_id

NO_ROW = -1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labels:
    """A right row of `NO_ROW` says that the left row has no match. Rows past a table's end are its extra texts."""

    left: Rows
    right: Rows
    is_match: Floats
    extra_left: list[str]
    extra_right: list[str]

    def packed(self) -> Rows:
        return pack(self.left[self.right != NO_ROW], self.right[self.right != NO_ROW])

    def between(self, lefts: int, right_ids: Sequence[str]) -> dict[tuple[int, str | None], bool]:
        """The labels of the tables' own rows, by the left row and the right id."""
        pairs = zip(self.left.tolist(), self.right.tolist(), self.is_match.tolist(), strict=True)
        own = (pair for pair in pairs if pair[0] < lefts and pair[1] < len(right_ids))
        return {(left, None if right == NO_ROW else right_ids[right]): bool(label) for left, right, label in own}

    def of(self, left: Rows, right: Rows) -> Floats:
        """1 or 0 for each pair that is labelled, and NaN for the rest."""
        known = np.where(np.isin(left, self.left[self.right == NO_ROW]), 0, np.nan)
        for label in (0, 1):
            known[np.isin(pack(left, right), self.packed()[self.is_match[self.right != NO_ROW] == label])] = label
        return known


NO_LABELS = Labels(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), [], [])


class Finder:
    def __init__(self, label: str, ids: Sequence[str], key: Column, *others: Column) -> None:
        self._label, self._size = label, len(ids)
        self._by_id = {as_id(name): row for row, name in reversed(list(enumerate(ids)))}
        texts = (pair for column in (key, *others) for pair in enumerate(column.texts))
        self._by_text = {folded(text): row for row, text in reversed(list(texts)) if text}

    def known(self, values: Sequence[str]) -> int:
        return max(self._as_ids(values), self._as_texts(values))

    def rows(self, values: Sequence[str], places: Sequence[str]) -> tuple[list[int], list[str]]:
        """Each value's row, and the texts that the table lacks."""
        as_ids, as_texts = self._as_ids(values), self._as_texts(values)
        if as_ids > as_texts or not (as_texts or any(" " in value or not value.isascii() for value in values)):
            for value, place in zip(values, places, strict=True):
                if value and as_id(value) not in self._by_id:
                    raise InputError(f"{place}: no row of {self._label} has the id {value[:80]!r}.")
            return [self._by_id[as_id(value)] if value else NO_ROW for value in values], []
        extra = {folded(value): value for value in values if value and folded(value) not in self._by_text}
        rows = self._by_text | {text: self._size + number for number, text in enumerate(extra)}
        return [rows.get(folded(value), NO_ROW) for value in values], list(extra.values())

    def _as_ids(self, values: Sequence[str]) -> int:
        return sum(as_id(value) in self._by_id for value in values)

    def _as_texts(self, values: Sequence[str]) -> int:
        return sum(folded(value) in self._by_text for value in values)


def find_labels(pairs: Sequence[Pair], left: Finder, right: Finder, *, one_to_one: bool = False) -> Labels:
    for pair in pairs:
        if pair.label not in (None, 0, 1):
            raise InputError(f"{pair.place}: the label is {pair.label:g}, and must be 1 for a match or 0 for none.")
    firsts, seconds = [pair.first for pair in pairs], [pair.second for pair in pairs]
    if left.known(seconds) + right.known(firsts) > left.known(firsts) + right.known(seconds):
        firsts, seconds = seconds, firsts
    places = [pair.place for pair in pairs]
    if not all(firsts):
        raise InputError(f"{places[firsts.index('')]}: the left side of the pair is blank.")
    is_match = [float(pair.label != 0 and bool(second)) for pair, second in zip(pairs, seconds, strict=True)]
    if not any(is_match):
        raise InputError("None of the labelled pairs is a match. Give some matches; those alone are enough.")
    (lefts, extra_left), (rights, extra_right) = left.rows(firsts, places), right.rows(seconds, places)
    said: dict[tuple[int, int], float] = {}
    for rows, label, place in zip(zip(lefts, rights, strict=True), is_match, places, strict=True):
        if said.setdefault(rows, label) != label:
            raise InputError(f"{place}: an earlier line gives this pair the other label.")
    if one_to_one:
        _report_second_partners(list(zip(lefts, rights, strict=True)), is_match, places)
    both = np.array(list(said), np.int64)
    return Labels(both[:, 0], both[:, 1], np.array(list(said.values())), extra_left, extra_right)


def _report_second_partners(pairs: list[tuple[int, int]], is_match: list[float], places: list[str]) -> None:
    for side, name in enumerate(("left", "right")):
        firsts: dict[int, tuple[tuple[int, int], str]] = {}
        for pair, place in compress(zip(pairs, places, strict=True), is_match):
            first, earlier = firsts.setdefault(pair[side], (pair, place))
            if first != pair:
                log.warning(
                    "%s and %s give one %s row two matches. One-to-one can keep only one.", earlier, place, name
                )
                break


def folded(text: str) -> str:
    return " ".join(composed(text).casefold().split())
