"""Runs queries through the stages, on one snapshot."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from retr.errors import DocumentNotFoundError, QueryError, UsageError
from retr.indexers import neighbours, scoring
from retr.indexers.bm25 import Bm25
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows
from retr.indexers.vectors import Scores
from retr.models.encoder import Encoder
from retr.models.reranker import Reranker, logistic
from retr.ranking import blending
from retr.ranking.candidates import LIST_DEPTH, Candidates, FirstStage, places_in_document
from retr.ranking.hits import Hits, to_hits
from retr.ranking.options import SearchOptions, query_vectors, searchable
from retr.settings import Tuning, settings_of
from retr.text.speakers import keys_asked
from retr.text.words import analyser_for

GPU_QUERIES = 256  # Fewer do not repay sending the vectors there.


class Stopwatch:
    def __init__(self, laps: dict[str, float] | None = None) -> None:
        self.laps = dict(laps or {})
        self._last = time.perf_counter()

    def lap(self, stage: str, shared_by: int = 1) -> None:
        now = time.perf_counter()
        self.laps[stage], self._last = self.laps.get(stage, 0) + (now - self._last) * 1000 / shared_by, now


def search(snapshot: Snapshot, queries: Sequence[str] | None, vectors: Any, options: SearchOptions) -> list[Hits]:
    """`vectors` stand in for those of the queries, or are all there is to search by."""
    given = None if vectors is None else query_vectors(vectors, settings_of(snapshot).dimensions)
    if queries is not None:
        texts = [searchable(query) for query in queries]
    elif given is None:
        raise QueryError("Give a query, a vector or both.")
    else:
        texts, options = [""] * len(given), _by_vector_alone(options)
    if given is not None and len(given) != len(texts):
        raise UsageError(f"There are {len(texts):,} queries and {len(given):,} vectors.")
    if not texts:
        return []
    clock = Stopwatch()
    searcher = Searcher(snapshot, options, clock, len(texts))
    encoded = searcher.encode(texts, clock) if given is None or options.mode == "keyword" else list(given)
    asked = zip(texts, encoded, searcher.propose(encoded), strict=True)
    return [searcher.run(text, vector, Stopwatch(clock.laps), proposed) for text, vector, proposed in asked]


def similar(snapshot: Snapshot, id: str, options: SearchOptions) -> Hits:
    """The documents whose passages are nearest to the mean of this one's."""
    [document] = snapshot.locate([id]).tolist()
    if document < 0:
        raise DocumentNotFoundError(f"There is no document with the id {id[:200]!r}.")
    others = snapshot.live & (snapshot.documents.numbers("passage_count")[document] > 0)
    others[document] = False
    clock = Stopwatch()
    searcher = Searcher(snapshot.showing(others), _by_vector_alone(options), clock)
    return searcher.run("", snapshot.vector_of(document), clock)


def _by_vector_alone(options: SearchOptions) -> SearchOptions:
    if options.mode == "keyword" or options.min_relevance is not None:
        raise UsageError("Keywords and relevance need a query's text.")
    return replace(options, mode="dense", rerank=False)


class Searcher:
    def __init__(
        self,
        snapshot: Snapshot,
        options: SearchOptions,
        clock: Stopwatch,
        queries: int = 1,
        tuning: Tuning | None = None,
    ) -> None:
        self.snapshot, self.options, self._queries = snapshot, options, queries
        self._settings = settings = settings_of(snapshot)
        self.tuning = tuning or settings.tuning or Tuning()
        allowed = allowed_passages(snapshot, options)
        clock.lap("filter", queries)
        has_text = bool(snapshot.passage_count)
        if has_text and options.min_relevance is not None and not settings.reranker:
            raise UsageError("min_relevance needs a re-ranker. Add one with `retr reindex --reranker MODEL`.")
        self.reranker: Reranker | None = None
        reranks = options.rerank and (self.tuning.rerank_weight > 0 or options.min_relevance is not None)
        if has_text and reranks and settings.reranker:
            self.reranker = settings.load_reranker(snapshot.folder / MODELS_FOLDER, queries * self.tuning.rerank_depth)
        # A later stage can lift what the first one has low down.
        depth = max(options.k, LIST_DEPTH) if self.reranker or options.mode == "hybrid" else options.k
        self.stage = FirstStage(snapshot, allowed, depth, options.per_document, self.tuning.dense_weight)
        clock.lap("load", queries)

    @cached_property
    def encoder(self) -> Encoder | None:
        if not self.snapshot.passage_count or self.options.mode == "keyword":
            return None
        if self._settings.encoder:
            return self._settings.load_encoder(self.snapshot.folder / MODELS_FOLDER, self._queries)
        if self.options.mode == "dense":
            raise UsageError("This index has vectors of your own and no encoder, so give the query's vector too.")
        return None

    def encode(self, queries: list[str], clock: Stopwatch) -> Sequence[Scores | None]:
        if not self.encoder:
            return [None] * len(queries)
        clock.lap("load", len(queries))
        vectors = self.encoder.encode_queries(queries)
        clock.lap("encode", len(queries))
        return vectors

    def propose(self, vectors: Sequence[Scores | None]) -> Sequence[Rows | None]:
        if len(vectors) < GPU_QUERIES or vectors[0] is None or neighbours.gpu() is None:
            return [None] * len(vectors)
        return scoring.nearest_to_each(self.snapshot, np.array(vectors), self.stage.depth, self.stage.allowed)

    def run(self, query: str, vector: Scores | None, clock: Stopwatch, proposed: Rows | None = None) -> Hits:
        snapshot, options = self.snapshot, self.options
        candidates = self._first_stage(query, vector, clock, proposed)
        if self.reranker:
            candidates = blending.rerank(snapshot, self.reranker, query, candidates, options.per_document, self.tuning)
        candidates = candidates.take(places_in_document(snapshot, candidates.rows) < options.per_document)
        if self.reranker and options.min_relevance is not None:
            unscored = np.flatnonzero(np.isnan(candidates.logit[: options.k]))
            candidates = blending.with_logits(snapshot, self.reranker, query, candidates, unscored)
            candidates = candidates.take(logistic(candidates.logit) >= options.min_relevance)
        if self.reranker:
            clock.lap("rerank")
        hits = to_hits(snapshot, candidates.take(slice(options.k)), options)
        clock.lap("fetch")
        hits.timings = clock.laps
        return hits

    def _first_stage(self, query: str, vector: Scores | None, clock: Stopwatch, proposed: Rows | None) -> Candidates:
        if vector is not None:
            dense = self.stage.dense(vector, proposed)
            clock.lap("dense")
            if self.options.mode == "dense":
                return dense.alone(is_dense=True)
        bm25 = Bm25(self.snapshot, analyser_for(self._settings.language or "en").query_terms(query))
        keyword = self.stage.keyword(bm25)
        clock.lap("keyword")
        if vector is None:
            return keyword.alone(is_dense=False)
        candidates = self.stage.mix(vector, dense, bm25, keyword)
        clock.lap("mix")
        return candidates


def allowed_passages(snapshot: Snapshot, options: SearchOptions) -> Mask | None:
    allowed = snapshot.live_passages
    if options.where is not None:
        allowed = snapshot.by_passage(snapshot.passing(options.where, options.params))
    if options.contains is not None:
        containing = scoring.containing(snapshot, searchable(options.contains, "phrase"))
        allowed = containing if allowed is None else containing & allowed
    if options.speaker is not None:
        speaker, side = keys_asked(options.speaker)
        spoken = snapshot.passages.numbers("speaker") == np.uint64(speaker)
        if side:
            spoken |= snapshot.passages.numbers("side") == side
        allowed = spoken if allowed is None else spoken & allowed
    return allowed
