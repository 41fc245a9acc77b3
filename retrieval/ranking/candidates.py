"""The first stage: the best passages by vector and by keyword, with their scores mixed."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from retr.indexers import scoring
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
        return Candidates(*(getattr(self, column.name)[positions] for column in fields(self)))


@dataclass(frozen=True)
class Ranking:
    """One list's best passages, best first."""

    rows: Rows
    scores: Scores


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

    def dense(self, vector: Scores) -> Ranking:
        wanted = self.depth
        while True:
            rows, scores = scoring.nearest(self.snapshot, vector, wanted, self.allowed)
            if ranking := self._best(rows, scores, wanted):
                return ranking
            wanted *= 4

    def keyword(self, scores: Scores) -> Ranking:
        rows = np.flatnonzero(scores > 0 if self.allowed is None else (scores > 0) & self.allowed)
        wanted = self.depth
        while not (ranking := self._best(rows, scores[rows], wanted)):
            wanted *= 4
        return ranking

    def mix(
        self, vector: Scores | None, dense: Ranking | None, bm25: Scores | None, keyword: Ranking | None
    ) -> Candidates:
        """Every candidate gets both scores, whichever list it came from."""
        rows = distinct(np.concatenate([ranking.rows for ranking in (dense, keyword) if ranking]))
        unscored = np.full(len(rows), np.nan)
        cosines = unscored if vector is None else scoring.cosines(self.snapshot, vector, rows).astype(float)
        matches = unscored if bm25 is None else bm25[rows].astype(float)
        if dense and keyword:
            # A list of few matches goes on with the passages that score 0.
            best_matches = np.concatenate([keyword.scores, np.zeros_like(dense.scores)])[: len(dense.scores)]
            mixed = self.dense_weight * _standardised(cosines, dense.scores)
            mixed += (1 - self.dense_weight) * _standardised(matches, best_matches)
        else:
            mixed = cosines if dense else matches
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
