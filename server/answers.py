"""What a client gets back: the SDK's own results, in an object."""

from dataclasses import dataclass
from typing import Any

from retr.browsing import FacetValue, Stored
from retr.matching.reranking import Ranked
from retr.matching.results import Match
from retr.matching.sameness import Similarity
from retr.ranking.hits import Hit


@dataclass(frozen=True)
class ServedHit(Hit):
    highlights: dict[str, list[tuple[int, int]]] | None = None
    """For `title` and `text`, where the query's words are, in code points."""


@dataclass(frozen=True)
class Found:
    hits: list[ServedHit]
    timings: dict[str, float] | None = None


@dataclass(frozen=True)
class FoundBatch:
    results: list[Found]


@dataclass(frozen=True)
class Matched:
    matches: list[Match]


@dataclass(frozen=True)
class Similarities:
    results: list[Similarity]


@dataclass(frozen=True)
class Reranked:
    results: list[Ranked]


@dataclass(frozen=True)
class Annotated:
    id: str
    text: str
    fields: dict[str, Any]
    stages: dict[str, dict[str, Any] | None]


@dataclass(frozen=True)
class AnnotatedBatch:
    results: list[Annotated]


@dataclass(frozen=True)
class Counted:
    facets: dict[str, list[FacetValue]]


@dataclass(frozen=True)
class Listed:
    documents: list[Stored]
    total: int


@dataclass(frozen=True)
class Written:
    added: int
    updated: int
    unchanged: int
    without_text: int
    misfits: dict[str, int]


@dataclass(frozen=True)
class Deleted:
    deleted: list[str]


@dataclass(frozen=True)
class Described:
    name: str
    key: str
    """Tells this index from others of its name."""
    documents: int
    passages: int
    model: str | None
    reranker: str | None
    language: str | None
    stages: list[str]
    fields: dict[str, str]


@dataclass(frozen=True)
class Health:
    status: str = "ok"


@dataclass(frozen=True)
class Problem:
    detail: str
