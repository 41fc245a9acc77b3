"""What the BiLSTM sees of a word: the word itself, its affixes and its shape, so that unknown words work too."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from retr.models.words import plain

# Where each group ends in a word's row: pretrained vector, word, prefixes, suffixes, shape. A group is summed.
GROUP_ENDS = (1, 2, 5, 10, 11)

_MOST_FEATURES = 36_000
_DIGIT = re.compile(r"\d")
_REPEATS = re.compile(r"(.)\1\1+")


def normal(word: str) -> str:
    return word.lower() if word.isascii() and word.isalpha() else _DIGIT.sub("0", plain(word).lower())


def features_of(word: str) -> list[str]:
    form = normal(word)
    return [
        f"={form}",
        *(f"{size}<{form[:size]}" for size in (1, 2, 3)),
        *(f"{size}>{form[-size:]}" for size in (1, 2, 3, 4, 5)),
        f"~{_shape(word[:30])}",
    ]


def _shape(word: str) -> str:
    kinds = ("X" if c.isupper() else "x" if c.islower() else "a" if c.isalpha() else c for c in plain(word))
    return _REPEATS.sub(r"\1\1", _DIGIT.sub("0", "".join(kinds)))[:8]


@dataclass(frozen=True)
class Vocabulary:
    features: Sequence[str]
    vector_words: Sequence[str]

    @classmethod
    def learn(cls, words: Iterable[str], vector_words: Sequence[str]) -> "Vocabulary":
        counts: Counter[str] = Counter()
        for word, count in Counter(words).items():
            for feature in features_of(word):
                counts[feature] += count
        return cls([feature for feature, count in counts.most_common(_MOST_FEATURES) if count > 1], vector_words)

    def row(self, word: str) -> list[int]:
        """A number for each of the word's features, or 0 where it is unknown."""
        features, vectors = self._numbers
        own = features_of(word)
        return [vectors.get(own[0][1:], 0), *[features.get(feature, 0) for feature in own]]

    @cached_property
    def _numbers(self) -> list[dict[str, int]]:
        return [{name: n for n, name in enumerate(names, 1)} for names in (self.features, self.vector_words)]
