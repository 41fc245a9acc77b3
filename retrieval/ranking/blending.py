"""The second stage: the cross-encoder's score, blended with the first stage's."""

from dataclasses import replace

import numpy as np

from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Rows
from retr.models.reranker import Reranker
from retr.ranking.candidates import Candidates, places_in_document
from retr.settings import Tuning
from retr.text.chunking import searchable_form

_RUNNERS_UP = 2  # More passages of a document that the re-ranker may prefer to its first.


def rerank(
    snapshot: Snapshot, reranker: Reranker, query: str, candidates: Candidates, per_document: int, tuning: Tuning
) -> Candidates:
    weight, depth = tuning.rerank_weight, tuning.rerank_depth
    places = places_in_document(snapshot, candidates.rows)
    is_head = (places < per_document + _RUNNERS_UP) & (np.arange(len(places)) < depth)
    is_head[np.flatnonzero(places < per_document)[:depth]] = True
    head = np.flatnonzero(is_head)
    if not len(head):
        return candidates
    candidates = with_logits(snapshot, reranker, query, candidates, head)
    mixed, logits = candidates.mixed[head], candidates.logit[head]
    # The order of a sum of standard scores, but on the first stage's scale and never below the head's lowest,
    # so that the hits after the head need no new scores.
    stretch = (mixed.std() or 1) / (logits.std() or 1)
    score = np.minimum(candidates.mixed, mixed.min())
    score[head] = (1 - weight) * mixed + weight * (mixed.min() + (logits - logits.min()) * stretch)
    score[head] = np.maximum(score[head], mixed.min())  # Rounding could put the last one a hair lower.
    order = np.lexsort((~is_head, -score))
    return replace(candidates, score=score).take(order)


def with_logits(
    snapshot: Snapshot, reranker: Reranker, query: str, candidates: Candidates, positions: Rows
) -> Candidates:
    rows = candidates.rows[positions]
    titles = snapshot.documents.values("title", snapshot.document_of[rows])
    logits = candidates.logit.copy()
    added, texts = (snapshot.passages.values(name, rows) for name in ("added", "text"))
    logits[positions] = reranker.score(query, list(map(searchable_form, titles, added, texts)))
    return replace(candidates, logit=logits)
