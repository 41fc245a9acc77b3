"""A naive Bayes classifier, for labelling the unclear cases of a training set from its clear ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

_SMOOTHING = 0.3


class Bayes:
    def __init__(self) -> None:
        self.labels: Counter[str] = Counter()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._totals: Counter[str] = Counter()
        self._features: set[str] = set()

    def add(self, label: str, features: Sequence[str]) -> None:
        self.labels[label] += 1
        self._counts[label].update(features)
        self._totals[label] += len(features)
        self._features.update(features)

    def score(self, label: str, features: Sequence[str]) -> float:
        counts, total = self._counts[label], self._totals[label] + _SMOOTHING * len(self._features)
        known = (feature for feature in features if feature in self._features)
        return math.log(self.labels[label] + _SMOOTHING) + sum(
            math.log((counts[feature] + _SMOOTHING) / total) for feature in known
        )
