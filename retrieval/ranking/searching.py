"""Runs queries through the stages, on one snapshot."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from retr.errors import DocumentNotFoundError, UsageError
from retr.indexers import scoring
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask
from retr.indexers.vectors import Scores
from retr.models.reranker import logistic
from retr.models.runtime import on_all_cores
from retr.ranking import blending
from retr.ranking.candidates import LIST_DEPTH, Candidates, FirstStage, places_in_document
from retr.ranking.hits import Hits, to_hits
from retr.ranking.options import SearchOptions, searchable
from retr.settings import Settings, Tuning
from retr.text.speakers import keys_asked
from retr.text.words import analyser_for


class Stopwatch:
    def __init__(self, laps: dict[str, float] | None = None) -> None:
        self.laps = dict(laps or {})
        self._last = time.perf_counter()

    def lap(self, stage: str, shared_by: int = 1) -> None:
        now = time.perf_counter()
        self.laps[stage], self._last = (now - self._last) * 1000 / shared_by, now


def search(snapshot: Snapshot, queries: Sequence[str], options: SearchOptions) -> list[Hits]:
    queries = [searchable(query) for query in queries]
    if not queries:
        return []
    clock = Stopwatch()
    searcher = Searcher(snapshot, options, clock, len(queries))
    vectors = searcher.encode(queries)
    if searcher.encoder:
        clock.lap("encode", len(queries))
    return [searcher.run(*pair, Stopwatch(clock.laps)) for pair in zip(queries, vectors, strict=True)]


def similar(snapshot: Snapshot, id: str, options: SearchOptions) -> Hits:
    """The documents whose passages are nearest to the mean of this one's."""
    [document] = snapshot.locate([id]).tolist()
    if document < 0:
        raise DocumentNotFoundError(f"There is no document with the id {id[:200]!r}.")
    others = snapshot.live & (snapshot.documents.numbers("passage_count")[document] > 0)
    others[document] = False
    clock = Stopwatch()
    searcher = Searcher(snapshot.showing(others), replace(options, mode="dense", rerank=False), clock)
    return searcher.run("", snapshot.vector_of(document), clock)


class Searcher:
    def __init__(
        self,
        snapshot: Snapshot,
        options: SearchOptions,
        clock: Stopwatch,
        queries: int = 1,
        tuning: Tuning | None = None,
    ) -> None:
        self.snapshot, self.options = snapshot, options
        settings, models = Settings.load(snapshot.manifest.settings), snapshot.folder / MODELS_FOLDER
        self.tuning = tuning or settings.tuning or Tuning()
        allowed = allowed_passages(snapshot, options)
        clock.lap("filter", queries)
        depth = max(options.k, LIST_DEPTH)
        self.stage = FirstStage(snapshot, allowed, depth, options.per_document, self.tuning.dense_weight)
        has_text = bool(snapshot.passage_count)
        if has_text and options.min_relevance is not None and not settings.reranker:
            raise UsageError("min_relevance needs a re-ranker. Add one with `retr reindex --reranker MODEL`.")
        self.analyser = analyser_for(settings.language or "en")
        self.encoder = settings.load_encoder(models) if has_text and options.mode != "keyword" else None
        reranks = options.rerank and (self.tuning.rerank_weight > 0 or options.min_relevance is not None)
        self.reranker = settings.load_reranker(models) if has_text and reranks and settings.reranker else None
        clock.lap("load", queries)

    def encode(self, queries: list[str]) -> Sequence[Scores | None]:
        if not self.encoder:
            return [None] * len(queries)
        if len(queries) == 1:
            return [self.encoder.encode_query(queries[0])]
        return on_all_cores(self.encoder.encode_query, queries)

    def run(self, query: str, vector: Scores | None, clock: Stopwatch) -> Hits:
        snapshot, options = self.snapshot, self.options
        candidates = self._first_stage(query, vector, clock)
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

    def _first_stage(self, query: str, vector: Scores | None, clock: Stopwatch) -> Candidates:
        dense = bm25 = keyword = None
        if vector is not None:
            dense = self.stage.dense(vector)
            clock.lap("dense")
        if self.options.mode != "dense" or vector is None:
            bm25 = scoring.bm25(self.snapshot, self.analyser.query_terms(query))
            keyword = self.stage.keyword(bm25)
            clock.lap("keyword")
        candidates = self.stage.mix(vector, dense, bm25, keyword)
        clock.lap("mix")
        return candidates


def allowed_passages(snapshot: Snapshot, options: SearchOptions) -> Mask | None:
    allowed = snapshot.live_passages
    if options.where is not None:
        allowed = snapshot.passing(options.where, options.params)[snapshot.document_of]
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
