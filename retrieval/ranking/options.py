"""What a search is asked for."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from retr.arguments import require_count, require_share
from retr.errors import QueryError, UsageError
from retr.indexers.filters import Params, Where
from retr.indexers.vectors import Scores, to_units
from retr.limits import MAX_QUERY_CHARACTERS
from retr.text.mending import mend

Mode = Literal["hybrid", "dense", "keyword"]


@dataclass(frozen=True)
class SearchOptions:
    k: int = 10
    where: Where | None = None
    params: Params | None = None
    contains: str | None = None
    mode: Mode = "hybrid"
    rerank: bool = True
    min_relevance: float | None = None
    per_document: int = 1
    context: int = 0
    explain: bool = False
    speaker: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("k", 1), ("per_document", 1), ("context", 0)):
            require_count(name, getattr(self, name), least)
        if self.mode not in get_args(Mode):
            raise UsageError(f"mode is {self.mode!r}, and must be one of: {', '.join(get_args(Mode))}.")
        require_share("min_relevance", self.min_relevance)
        if self.min_relevance is not None and not self.rerank:
            raise UsageError("Relevance comes from the re-ranker, so min_relevance needs re-ranking on.")
        if self.speaker is not None and not (isinstance(self.speaker, str) and self.speaker.strip()):
            raise UsageError(f"speaker is {self.speaker!r}, and must be a role such as user or agent, or a name.")
        if self.params is not None and len(self.params) and self.where is None:
            raise UsageError("params fill the placeholders of `where`, and there is no `where`.")


def query_vectors(given: Any, dimensions: int | None) -> Scores:
    try:
        vectors = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise QueryError("A vector is a list of numbers.") from None
    if vectors.shape[:1] == (0,):
        return np.zeros((0, dimensions or 0), np.float32)
    if vectors.ndim != 2 or vectors.shape[1] != (dimensions or vectors.shape[1]):
        raise QueryError(f"The vector has the shape {vectors.shape[1:]}, and the index's have {dimensions} dimensions.")
    scales = np.abs(vectors).max(axis=1, keepdims=True, initial=0)
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise QueryError("A vector must have finite numbers, not all of them 0.")
    return to_units(vectors / scales)


def searchable(text: str, what: str = "query") -> str:
    """A query or phrase in the form in which passages are held."""
    if not isinstance(text, str):
        raise QueryError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > MAX_QUERY_CHARACTERS:
        raise QueryError(f"The {what} has {len(text):,} characters, and the limit is {MAX_QUERY_CHARACTERS:,}.")
    if not (mended := mend(text).strip()):
        raise QueryError(f"The {what} is empty.")
    return mended
