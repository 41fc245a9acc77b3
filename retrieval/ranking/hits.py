"""What a search returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from retr.indexers import records
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import distinct
from retr.layout import ID_NAMES, load_text_fields, plain_name
from retr.models.reranker import relevance
from retr.ranking.candidates import Candidates
from retr.ranking.options import SearchOptions
from retr.results import Results


@dataclass(frozen=True)
class Explanation:
    """Each stage's score for a hit; None where the stage did not score it."""

    dense: float | None
    keyword: float | None
    mixed: float
    rerank: float | None


@dataclass(frozen=True)
class Hit:
    id: str
    score: float
    """Orders the hits of one query, and means nothing beyond it."""
    cosine: float | None
    relevance: float | None
    """From 0 to 1, and comparable between queries. None if the hit was not re-ranked."""
    title: str
    text: str
    start: int
    end: int
    metadata: dict[str, Any]
    explanation: Explanation | None = None


class Hits(Results[Hit]):
    timings: dict[str, float]
    """Milliseconds for each stage."""


def to_hits(snapshot: Snapshot, candidates: Candidates, options: SearchOptions) -> Hits:
    rows, owners = candidates.rows, snapshot.document_of[candidates.rows]
    first = np.maximum(rows - options.context, np.searchsorted(snapshot.document_of, owners))
    last = np.minimum(rows + options.context, np.searchsorted(snapshot.document_of, owners, side="right") - 1)
    starts, ends = (
        snapshot.passages.numbers("start")[first].tolist(),
        snapshot.passages.numbers("end")[last].tolist(),
    )

    shown = distinct(owners)
    columns = [snapshot.documents.values(name, shown) for name in ("id", "text_fields", "record")]
    documents = dict(zip(shown.tolist(), map(_read, *columns), strict=True))
    stages = (candidates.score, candidates.cosine, candidates.bm25, candidates.mixed, candidates.logit)
    scores = np.column_stack([*stages, relevance(candidates.logit)]).tolist()

    hits = Hits()
    for owner, start, end, values in zip(owners.tolist(), starts, ends, scores, strict=True):
        score, cosine, bm25, mixed, logit, relevant = values
        identifier, title, body, metadata = documents[owner]
        explanation = Explanation(_known(cosine), _known(bm25), mixed, _known(logit)) if options.explain else None
        cosine = _known(cosine) and min(cosine, 1.0)  # Half floats can overshoot.
        hits.append(
            Hit(
                identifier,
                score,
                cosine,
                _known(relevant),
                title,
                body[start:end],
                start,
                end,
                metadata,
                explanation,
            )
        )
    return hits


def _read(identifier: str, text_fields: str, stored: bytes) -> tuple[str, str, str, dict[str, Any]]:
    record, fields = records.load_well_formed(stored), load_text_fields(text_fields)
    title, body = fields.read(record)
    text_name = plain_name(fields.body[0]) if len(fields.body) == 1 else None
    metadata = {
        name: value
        for name, value in record.items()
        if (plain := plain_name(name)) != text_name and not (plain in ID_NAMES and str(value) == identifier)
    }
    return identifier, title, body, metadata


def _known(score: float) -> float | None:
    return None if math.isnan(score) else score
