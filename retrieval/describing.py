"""What an index holds, and what it was built with."""

from dataclasses import dataclass

from retr.indexers.fields import describe
from retr.indexers.snapshot import Snapshot
from retr.settings import settings_of


@dataclass(frozen=True)
class Info:
    documents: int
    passages: int
    model: str | None
    revision: str | None
    reranker: str | None
    language: str | None
    chunk_tokens: int | None
    tuning: dict[str, float] | None
    matcher: bool
    stages: dict[str, str]
    fields: dict[str, str]
    sources: dict[str, int]
    dimensions: int | None
    recall: float
    """The least recall@10 that a segment's approximate index had when it was built; 1 if all are exact."""
    segments: int
    bytes: int
    format_version: int


def describe_index(snapshot: Snapshot) -> Info:
    manifest, settings = snapshot.manifest, settings_of(snapshot)
    return Info(
        documents=int(snapshot.live.sum()),
        passages=snapshot.passage_count,
        model=settings.encoder.model.name if settings.encoder else None,
        revision=settings.encoder.model.revision if settings.encoder else None,
        reranker=settings.reranker.name if settings.reranker else None,
        language=settings.language,
        chunk_tokens=settings.passage_tokens,
        tuning=vars(settings.tuning) if settings.tuning else None,
        matcher=settings.matcher is not None,
        stages={stage.name: stage.identity for stage in settings.stages},
        fields=describe(manifest.fields),
        sources=snapshot.documents_by_source(),
        dimensions=settings.dimensions,
        recall=min((entry.effort["recall"] for entry in manifest.segments if entry.effort), default=1.0),
        segments=len(manifest.segments),
        bytes=sum(entry.size for entry in manifest.segments),
        format_version=manifest.format_version,
    )
