"""Finds the pairs of rows that are worth comparing, and measures how alike each is."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retr.indexers.tables import Rows
from retr.matching.arrays import Floats, at_rank, pack, ranks_within, unpack
from retr.matching.columns import Column
from retr.matching.judges import Judge
from retr.matching.matcher import COLUMN, KEY_TERMS, RERANKER, Features, score
from retr.matching.meanings import Meanings, on_common_scale
from retr.matching.wording import Wording
from retr.models.reranker import logistic
from retr.progress import Progress

LEAST_CANDIDATES = 12
MOST_PAIRS = 3_000_000  # Candidates are widened no further.

_ALIKE = 0.75  # A key's score that needs no other evidence.
_PLAUSIBLE, _CLOSE_BEHIND = 0.5, 0.1
_UNBEATABLE = 0.85  # By a row that shares few trigrams, however near its vector is.
_SPARE_CANDIDATES = 5
_WORTH_SKIPPING = 200
_RERANKED = 5
_PILOT_FROM = 10_000
_PILOT_STEP = 10
_TOLERATED_LOSS = 0.03

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pairs:
    """In the order of the left rows, and then of the right."""

    left: Rows
    right: Rows
    features: Features


@dataclass(frozen=True)
class Comparison:
    """In a search for duplicates, `left` is `right`."""

    left: Meanings
    right: Meanings
    others: dict[str, tuple[Column, Column]]
    judge: Judge
    reranker: Judge | None
    progress: Progress

    def pairs(self, also: Rows, best: int | None = None) -> Pairs:
        """Candidates for each row's `best` so many matches, or else for all of them, and the packed pairs `also`."""
        wanted = max((best or 0) + _SPARE_CANDIDATES, LEAST_CANDIDATES) + (self.left is self.right)
        found, features = self._candidates(wanted, best)
        found, features = self._joined(found, features, also)
        left, right = unpack(found)
        return Pairs(left, right, self._completed(left, right, features))

    def features(self, left: Rows, right: Rows) -> Features:
        return self._completed(left, right, self._key_features(left, right))

    def _candidates(self, wanted: int, best: int | None) -> tuple[Rows, Features]:
        rows = np.flatnonzero(self.left.column.filled)
        self.left.prepare(rows)
        found, features = self._first_candidates(rows, wanted, best)
        while wanted < len(self.right.column.texts):
            # A row whose candidates are all alike may have more such, and other columns may prefer those.
            sides = unpack(found[score(features, KEY_TERMS) >= _ALIKE])[: 1 + (self.left is self.right)]
            alike = np.bincount(np.concatenate(sides), minlength=len(self.left.column.texts))
            rows, wanted = rows[alike[rows] >= wanted - 1], 4 * wanted
            if not len(rows):
                break
            if len(found) + len(rows) * min(wanted, len(self.right.column.texts)) > MOST_PAIRS:
                log.warning("%s rows have too many near-copies to compare them all.", f"{len(rows):,}")
                break
            found, features = self._joined(
                found, features, self._by_ngrams(rows, wanted), self._by_vectors(rows, wanted)
            )
        return found, features

    def _first_candidates(self, rows: Rows, wanted: int, best: int | None) -> tuple[Rows, Features]:
        """Encoding is nearly all of the work, so it stops where the rest of the rows would add next to nothing."""
        by_ngrams = self._by_ngrams(rows, wanted)
        found, features = self._joined(np.zeros(0, np.int64), {}, by_ngrams)
        rest, unbeatable = self.right.unsearched(), unpack(found[score(features, KEY_TERMS) >= _UNBEATABLE])[0]
        if best and len(rest) >= _WORTH_SKIPPING and np.count_nonzero(np.bincount(unbeatable) >= best) == len(rows):
            return found, features
        if len(rest) >= _PILOT_FROM and len(found):
            sample = rest[::_PILOT_STEP]
            self.right.prepare(sample)
            found, features = self._joined(found, features, self._by_vectors(rows, wanted))
            (left, right), scores = unpack(found), score(features, KEY_TERMS)
            likely = scores >= np.maximum(at_rank(left, scores, 0) - _CLOSE_BEHIND, _PLAUSIBLE)
            missed = (np.count_nonzero(np.isin(right[likely], sample)) + 1) * (_PILOT_STEP - 1)
            if missed <= _TOLERATED_LOSS * np.count_nonzero(likely):
                log.info(
                    "%s rows share little with any left row, and are not encoded: by a sample, they hold under "
                    "%.0f%% of the likely matches.",
                    f"{len(rest) - len(sample):,}",
                    100 * _TOLERATED_LOSS,
                )
                return found, features
        self.right.prepare(self.right.unsearched())
        return self._joined(found, features, self._by_vectors(rows, wanted))

    def _by_ngrams(self, rows: Rows, wanted: int) -> Rows:
        own, other = self.left.column, self.right.column
        if other.is_long or len(other.texts) <= wanted:
            return np.zeros(0, np.int64)
        places, right = other.search.nearest(own.weighted(rows, other.rarity), wanted)
        return pack(rows[places], right)

    def _by_vectors(self, rows: Rows, wanted: int) -> Rows:
        places, right = self.right.nearest(self.left.of(rows), wanted)
        return pack(rows[places], right)

    def _joined(self, found: Rows, features: Features, *more: Rows) -> tuple[Rows, Features]:
        left, right = unpack(np.concatenate(more))
        if self.left is self.right:  # Each pair once, and no row with itself.
            left, right = np.minimum(left, right)[left != right], np.maximum(left, right)[left != right]
        new = np.setdiff1d(pack(left, right), found)
        if features and not len(new):
            return found, features
        added, order = self._key_features(*unpack(new)), np.argsort(joined := np.concatenate([found, new]))
        return joined[order], {name: np.concatenate([features.get(name, []), added[name]])[order] for name in added}

    def _key_features(self, left: Rows, right: Rows) -> Features:
        own, other = self.left.column, self.right.column
        cosines = self.left.cosines(self.right, left, right)
        trigrams, containment = own.overlaps(other, left, right)
        firsts, seconds = list(map(own.wording, left.tolist())), list(map(other.wording, right.tolist()))
        return {
            "meaning": on_common_scale(cosines, self.judge.encoder, self.judge.calibration),
            "trigrams": trigrams,
            "containment": containment,
            "codes": np.fromiter(map(Wording.shared_codes, firsts, seconds), float, len(left)),
            "edition": 1 - np.fromiter(map(Wording.is_variant_of, firsts, seconds), float, len(left)),
            "direction": 1 - np.fromiter(map(Wording.opposes, firsts, seconds), float, len(left)),
        }

    def _completed(self, left: Rows, right: Rows, features: Features) -> Features:
        others = {COLUMN + name: own.likeness(other, left, right) for name, (own, other) in self.others.items()}
        return features | others | ({RERANKER: self._reranked(left, right, features)} if self.reranker else {})

    def _reranked(self, left: Rows, right: Rows, features: Features) -> Floats:
        assert self.reranker
        best = np.flatnonzero(ranks_within(left, score(features, KEY_TERMS)) < _RERANKED)
        firsts, seconds = _texts(self.left.column, left[best]), _texts(self.right.column, right[best])
        logits, calibration = self.reranker.scores(firsts, seconds, self.progress), self.reranker.calibration
        probabilities = np.zeros(len(left))
        probabilities[best] = calibration.probabilities(logits) if calibration else logistic(logits)
        return probabilities


def _texts(column: Column, rows: Rows) -> Sequence[str]:
    return [column.texts[row] for row in rows.tolist()]
