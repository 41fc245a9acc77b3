"""Semantic search and matching that runs from one install."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from retr.errors import (
    DamagedIndexError,
    DocumentNotFoundError,
    IndexLockedError,
    IndexNotFoundError,
    InputError,
    ModelError,
    OutOfScopeError,
    QueryError,
    RetrError,
    SettingsError,
    StageError,
    StoreError,
    UsageError,
)

if TYPE_CHECKING:
    from retr.browsing import FacetValue, Stored
    from retr.describing import Info
    from retr.enrich.annotating import Annotated, annotate, annotate_many
    from retr.enrich.stage import Addition, Annotation, Document, Span, Stage, Word
    from retr.index import Index
    from retr.indexers.devices import device
    from retr.ingest.options import Summary
    from retr.ingest.repairing import Checkup
    from retr.matching.grouping import dedupe
    from retr.matching.joining import match
    from retr.matching.matcher import Matcher
    from retr.matching.reranking import Ranked, rerank
    from retr.matching.results import Groups, Match, Matches, Member
    from retr.matching.sameness import Similarity, similarities, similarity
    from retr.ranking.hits import Hit, Hits
    from retr.settings import Tuning

__all__ = [
    "Addition",
    "Annotated",
    "Annotation",
    "Checkup",
    "DamagedIndexError",
    "Document",
    "DocumentNotFoundError",
    "FacetValue",
    "Groups",
    "Hit",
    "Hits",
    "Index",
    "IndexLockedError",
    "IndexNotFoundError",
    "Info",
    "InputError",
    "Match",
    "Matcher",
    "Matches",
    "Member",
    "ModelError",
    "OutOfScopeError",
    "QueryError",
    "Ranked",
    "RetrError",
    "SettingsError",
    "Similarity",
    "Span",
    "Stage",
    "StageError",
    "StoreError",
    "Stored",
    "Summary",
    "Tuning",
    "UsageError",
    "Word",
    "annotate",
    "annotate_many",
    "dedupe",
    "device",
    "match",
    "rerank",
    "similarities",
    "similarity",
]

# Imported on first use, so that `retr --help` loads no numerical library.
_HOMES = {
    "FacetValue": "browsing",
    "Stored": "browsing",
    "Annotated": "enrich.annotating",
    "annotate": "enrich.annotating",
    "annotate_many": "enrich.annotating",
    "Addition": "enrich.stage",
    "Annotation": "enrich.stage",
    "Document": "enrich.stage",
    "Span": "enrich.stage",
    "Stage": "enrich.stage",
    "Word": "enrich.stage",
    "device": "indexers.devices",
    "Checkup": "ingest.repairing",
    "Index": "index",
    "Info": "describing",
    "Summary": "ingest.options",
    "Hit": "ranking.hits",
    "Hits": "ranking.hits",
    "dedupe": "matching.grouping",
    "match": "matching.joining",
    "Matcher": "matching.matcher",
    "Ranked": "matching.reranking",
    "rerank": "matching.reranking",
    "Groups": "matching.results",
    "Match": "matching.results",
    "Matches": "matching.results",
    "Member": "matching.results",
    "Similarity": "matching.sameness",
    "similarity": "matching.sameness",
    "similarities": "matching.sameness",
    "Tuning": "settings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'retr' has no attribute {name!r}")
    return getattr(import_module(f"retr.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
