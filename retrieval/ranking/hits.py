"""What a search returns."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from retr.indexers import records
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import distinct
from retr.layout import ID_NAMES, LINE_FIELD, SECTIONS_FIELD, load_text_fields, plain_name, section_at
from retr.models.reranker import logistic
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
    added: tuple[str, ...] = ()
    """What enrichment added to the passage's searchable form."""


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
    first = last = rows
    if options.context:
        first = np.maximum(rows - options.context, np.searchsorted(snapshot.document_of, owners))
        last = np.minimum(rows + options.context, np.searchsorted(snapshot.document_of, owners, side="right") - 1)
    starts, ends = (
        snapshot.passages.numbers("start")[first].tolist(),
        snapshot.passages.numbers("end")[last].tolist(),
    )

    shown = distinct(owners)
    columns = [snapshot.documents.values(name, shown) for name in ("id", "text_fields", "record")]
    is_cut = snapshot.documents.numbers("passage_count")[shown] > 1
    documents = dict(zip(shown.tolist(), map(_Document, *columns, is_cut.tolist()), strict=True))
    stages = (candidates.score, candidates.cosine, candidates.bm25, candidates.mixed, candidates.logit)
    scores = np.array([*stages, logistic(candidates.logit)]).T.tolist()

    hits = Hits()
    own_starts = snapshot.passages.numbers("start")[rows].tolist()
    additions = snapshot.passages.values("added", rows) if options.explain else [""] * len(rows)
    places = zip(owners.tolist(), own_starts, starts, ends, additions, scores, strict=True)
    for owner, own_start, start, end, added, values in places:
        score, cosine, bm25, mixed, logit, relevant = values
        document = documents[owner]
        explanation = None
        if options.explain:
            explanation = Explanation(_known(cosine), _known(bm25), mixed, _known(logit), tuple(added.splitlines()))
        hit = Hit(
            id=document.id,
            score=score,
            cosine=_known(cosine) and min(cosine, 1.0),  # Half floats can overshoot.
            relevance=_known(relevant),
            title=document.title,
            text=document.body[start:end],
            start=start,
            end=end,
            metadata=document.metadata_at(own_start),
            explanation=explanation,
        )
        hits.append(hit)
    return hits


class _Document:
    def __init__(self, identifier: str, text_fields: str, stored: bytes, is_cut: bool) -> None:
        record, fields = records.load_well_formed(stored), load_text_fields(text_fields)
        self.id = identifier
        self.title, self.body = fields.read(record)
        # A transcript has several passages, so a lone one need not be searched for turns.
        has_lists = list in map(type, record.values())
        self._sections = fields.sections(record, self.body) if is_cut or has_lists else []
        line = record.get(LINE_FIELD)
        self._first_line = line if type(line) is int and record.get("text") == self.body else None
        hidden, ids = _not_metadata(tuple(record), text_fields)
        for name in (*hidden, *(name for name in ids if str(record[name]) == identifier)):
            del record[name]
        self._metadata = record

    def metadata_at(self, offset: int) -> dict[str, Any]:
        """The record's other fields, with the line, page, heading or turn that the offset falls under."""
        section = section_at(self._sections, offset) if self._sections else {}
        if self._first_line and "line" not in self._metadata:
            section = section | {"line": self._first_line + self.body.count("\n", 0, offset)}
        return self._metadata | {name: value for name, value in section.items() if name != "start"}


@lru_cache(256)
def _not_metadata(names: tuple[str, ...], text_fields: str) -> tuple[list[str], list[str]]:
    """The fields that a hit has as its text, and those that it may have as its id."""
    body = load_text_fields(text_fields).body
    hidden = [SECTIONS_FIELD, LINE_FIELD, *map(plain_name, body if len(body) == 1 else ())]
    ids = set(ID_NAMES).difference(hidden)
    return [name for name in names if plain_name(name) in hidden], [name for name in names if plain_name(name) in ids]


def _known(score: float) -> float | None:
    return None if math.isnan(score) else score
