"""A column's values, in the forms in which they are compared. Each form is made when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from retr.indexers.tables import Mask, Rows
from retr.layout import text_of
from retr.matching.arrays import Floats
from retr.matching.ngrams import NgramSearch, Weighted, count_ngrams, rarities
from retr.matching.wording import Wording, plain
from retr.text.mending import well_formed

_LONG = 300  # Characters. Long texts share most trigrams, and a vector finds their copies anyway.
_SAMPLED_CHARACTERS = 10_000_000
_STEEPNESS = 8  # Numbers an eighth of their column apart are 37% alike.


class Column:
    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values
        self.texts = [well_formed(text_of(value).strip()) for value in values]
        self.filled: Mask = np.fromiter(map(bool, self.texts), bool, len(values))
        self._plain: dict[int, str] = {}
        self._wordings: dict[int, Wording] = {}

    def plus(self, texts: Sequence[str]) -> "Column":
        return Column([*self.values, *texts]) if texts else self

    @cached_property
    def mean_length(self) -> float:
        return sum(map(len, self.texts)) / max(int(self.filled.sum()), 1)

    @property
    def is_long(self) -> bool:
        return self.mean_length > _LONG

    @cached_property
    def numbers(self) -> Floats | None:
        """None unless most values are numbers."""
        usable = (value if type(value) in (int, float) and abs(value) < 1e300 else np.nan for value in self.values)
        numbers = np.fromiter(usable, float, len(self.values))
        return numbers if 2 * np.isfinite(numbers).sum() > self.filled.sum() else None

    def plain(self, row: int) -> str:
        if row not in self._plain:
            self._plain[row] = plain(self.texts[row])
        return self._plain[row]

    def wording(self, row: int) -> Wording:
        if row not in self._wordings:
            self._wordings[row] = Wording.of(self.plain(row))
        return self._wordings[row]

    def weighted(self, rows: Rows, rarity: Floats) -> Weighted:
        return Weighted.of(count_ngrams(list(map(self.plain, rows.tolist()))), rarity)

    @cached_property
    def rarity(self) -> Floats:
        step = 1 + int(self.mean_length * self.filled.sum() / _SAMPLED_CHARACTERS)
        return rarities(count_ngrams(list(map(self.plain, np.flatnonzero(self.filled)[::step].tolist()))))

    @cached_property
    def search(self) -> NgramSearch:
        return NgramSearch(self.weighted(np.arange(len(self.texts)), self.rarity))

    def overlaps(self, other: "Column", left: Rows, right: Rows) -> tuple[Floats, Floats]:
        """`Weighted.overlaps`, with the rarities of the other column."""
        if other is self:
            rows, places = np.unique(np.concatenate([left, right]), return_inverse=True)
            texts = self.weighted(rows, self.rarity)
            return texts.overlaps(texts, *np.split(places, 2))
        own, own_places = np.unique(left, return_inverse=True)
        others, other_places = np.unique(right, return_inverse=True)
        return self.weighted(own, other.rarity).overlaps(other.weighted(others, other.rarity), own_places, other_places)

    def likeness(self, other: "Column", left: Rows, right: Rows) -> Floats:
        """From 0 to 1, and NaN where either value is blank."""
        if self.numbers is None or other.numbers is None:
            return np.where(self.filled[left] & other.filled[right], self.overlaps(other, left, right)[0], np.nan)
        # By rank, which suits years and prices alike.
        first, second = self.numbers[left], other.numbers[right]
        low, high = np.minimum(first, second), np.maximum(first, second)
        between = np.searchsorted(other._ordered, high, "right") - np.searchsorted(other._ordered, low, "right")
        between += np.searchsorted(other._ordered, high) - np.searchsorted(other._ordered, low)
        return np.where(np.isnan(low), np.nan, np.exp(-_STEEPNESS * between / 2 / len(other._ordered)))

    @cached_property
    def _ordered(self) -> Floats:
        assert self.numbers is not None
        return np.sort(self.numbers[np.isfinite(self.numbers)])
