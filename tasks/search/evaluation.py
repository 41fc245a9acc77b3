"""Runs judged queries against an index and averages the metrics."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from retr.errors import InputError
from retr.index import Index
from retr.progress import Progress, no_progress
from retr.ranking.hits import Hits
from retr.tasks.search.metrics import score_query

_QUERIES_AT_ONCE = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    per_query: dict[str, dict[str, float]]


def run_queries(
    index: Index, queries: Mapping[str, str], progress: Progress = no_progress, **options: Any
) -> Iterator[tuple[str, Hits]]:
    identifiers = list(queries)
    for start in range(0, len(identifiers), _QUERIES_AT_ONCE):
        some = identifiers[start : start + _QUERIES_AT_ONCE]
        yield from zip(some, index.search_many([queries[name] for name in some], **options), strict=True)
        progress("Searching", start + len(some), len(identifiers))


def best_scores(hits: Hits) -> dict[str, float]:
    """Each document's best score, in the order of the hits."""
    scores: dict[str, float] = {}
    for hit in hits:
        scores.setdefault(hit.id, hit.score)
    return scores


def judged_queries(
    index: Index, queries: Mapping[str, str], judgments: Mapping[str, Mapping[str, int]]
) -> dict[str, str]:
    judged = {name: text for name, text in queries.items() if name in judgments}
    if not judged:
        raise InputError(
            f"No query has judgments: the queries' ids look like {next(iter(queries), None)!r} and the "
            f"judgments' like {next(iter(judgments), None)!r}."
        )
    documents = {document for name in judged for document in judgments[name]}
    absent = sum(document not in index for document in documents)
    if absent == len(documents):
        raise InputError(f"None of the judged documents, such as {min(documents)!r}, is in the index.")
    if absent:
        log.warning("%d of the %d judged documents are not in the index.", absent, len(documents))
    if len(judged) < len(judgments):
        log.warning("%d judged queries are not among those given, and are left out.", len(judgments) - len(judged))
    return judged


def evaluate(
    index: Index,
    queries: Mapping[str, str],
    judgments: Mapping[str, Mapping[str, int]],
    *,
    k: int = 100,
    progress: Progress = no_progress,
    **options: Any,
) -> Evaluation:
    """Score the queries that have judgments; one with no hits scores 0. `options` are `Index.search`'s."""
    judged = judged_queries(index, queries, judgments)
    per_query = {
        name: score_query(best_scores(hits), judgments[name])
        for name, hits in run_queries(index, judged, progress, k=k, **options)
    }
    rows = list(per_query.values())
    return Evaluation({metric: fmean(row[metric] for row in rows) for metric in rows[0]}, per_query)
