"""The first stage: the best passages by vector and by keyword, with their scores mixed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from retr.indexers import scoring
from retr.indexers.bm25 import Bm25
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows, distinct
from retr.indexers.vectors import Scores

LIST_DEPTH = 100

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Candidates:
    """Passages, best first, with each stage's score. NaN marks a stage that did not score one."""

    rows: Rows
    score: Floats
    cosine: Floats
    bm25: Floats
    mixed: Floats
    logit: Floats

    def take(self, positions: Rows | Mask | slice) -> "Candidates":
        return Candidates(*(column[positions] for column in vars(self).values()))


@dataclass(frozen=True)
class Ranking:
    """One list's best passages, best first."""

    rows: Rows
    scores: Scores

    def alone(self, *, is_dense: bool) -> Candidates:
        scores, unscored = self.scores.astype(float), np.full(len(self.rows), np.nan)
        cosines, matches = (scores, unscored) if is_dense else (unscored, scores)
        return Candidates(self.rows, scores, cosines, matches, scores, unscored)


def places_in_document(snapshot: Snapshot, rows: Rows) -> Rows:
    """For each passage of a list, how many before it are from the same document."""
    documents = snapshot.document_of[rows]
    order = np.argsort(documents, kind="stable")
    grouped = documents[order]
    places = np.empty(len(rows), np.int64)
    places[order] = np.arange(len(rows)) - np.searchsorted(grouped, grouped)
    return places


@dataclass(frozen=True)
class FirstStage:
    snapshot: Snapshot
    allowed: Mask | None
    depth: int  # Each list is widened until it could fill this many hits.
    per_document: int
    dense_weight: float

    def dense(self, vector: Scores, proposed: Rows | None = None) -> Ranking:
        """`proposed` has the `depth` nearest, where those are known already."""
        if proposed is not None and (
            ranking := self._best(proposed, scoring.cosines(self.snapshot, vector, proposed), self.depth)
        ):
            return ranking
        return self._widened(partial(scoring.nearest, self.snapshot, vector))

    def keyword(self, bm25: Bm25) -> Ranking:
        return self._widened(bm25.best)

    def _widened(self, find: Callable[[int, Mask | None], tuple[Rows, Scores]]) -> Ranking:
        wanted = self.depth
        while not (ranking := self._best(*find(wanted, self.allowed), wanted)):
            wanted *= 4
        return ranking

    def mix(self, vector: Scores, dense: Ranking, bm25: Bm25, keyword: Ranking) -> Candidates:
        """Every candidate gets both scores, whichever list it came from."""
        rows = distinct(np.concatenate([dense.rows, keyword.rows]))
        cosines, matches = scoring.cosines(self.snapshot, vector, rows).astype(float), bm25.scores(rows).astype(float)
        # A list of few matches goes on with the passages that score 0.
        best_matches = np.concatenate([keyword.scores, np.zeros_like(dense.scores)])[: len(dense.scores)]
        mixed = self.dense_weight * _standardised(cosines, dense.scores)
        mixed += (1 - self.dense_weight) * _standardised(matches, best_matches)
        unscored = np.full(len(rows), np.nan)
        return Candidates(rows, mixed, cosines, matches, mixed, unscored).take(self._order(rows, mixed))

    def _best(self, rows: Rows, scores: Scores, wanted: int) -> Ranking | None:
        """None if the best `wanted` passages come from too few documents, and there are more."""
        has_more = len(rows) >= wanted
        if has_more:
            best = scores >= np.partition(scores, -wanted)[-wanted]
            rows, scores = rows[best], scores[best]
        order = self._order(rows, scores)
        usable = np.flatnonzero(places_in_document(self.snapshot, rows[order]) < self.per_document)
        if len(usable) >= self.depth:
            order = order[: usable[self.depth - 1] + 1]
        elif has_more:
            return None
        return Ranking(rows[order], scores[order])

    def _order(self, rows: Rows, scores: Floats) -> Rows:
        # Ties go by the id's key, which unlike the row does not depend on how the index was built.
        keys = self.snapshot.documents.numbers("key")[self.snapshot.document_of[rows]]
        return np.lexsort((rows, keys, -scores))


def _standardised(scores: Floats, best_first: Floats) -> Floats:
    """Standard scores among a list's best hundred, whatever k is, so that a clear winner in one list counts."""
    if not len(scores):
        return scores
    best = best_first[:LIST_DEPTH].astype(float)
    standard = (scores - best.mean()) / (best.std() or 1)
    # Damped below the mean, or a list whose best all but tie would veto whatever it lacks.
    return np.asarray(np.where(standard >= 0, standard, -np.log1p(np.abs(standard))))
