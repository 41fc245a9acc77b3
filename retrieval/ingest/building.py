"""Turns documents into batches. This thread cuts, counts words and commits while the other threads encode."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from retr.enrich.finding import Stages
from retr.indexers.batch import DOCUMENT_COLUMNS, PASSAGE_COLUMNS, Batch
from retr.indexers.manifest import MODELS_FOLDER, SegmentEntry
from retr.indexers.postings import Postings, TermCounts, to_term_counts
from retr.indexers.records import key_of
from retr.indexers.reuse import KnownVectors
from retr.indexers.vectors import Halves
from retr.ingest.document import Document, to_columns
from retr.ingest.enriching import Enriched, Enricher
from retr.ingest.options import Progress, Summary
from retr.layout import section_at
from retr.models.encoder import Vectors
from retr.settings import Settings
from retr.text.chunking import Chunker, searchable_form
from retr.text.mending import mend
from retr.text.speakers import keys_of
from retr.text.words import analyser_for

# Commits come often at first and then less often, so a kill costs a minute at most and a long run few merges.
COMMIT_SECONDS = (5.0, 60.0)
COMMIT_PASSAGES = 8000
_COMMIT_BYTES = 32 << 20
_PASSAGES_AHEAD = 256  # Enough to keep the encoders busy through a commit.


@dataclass(frozen=True)
class _Passage:
    key: int
    start: int
    end: int
    text: str
    added: str
    speaker: int
    side: int
    terms: TermCounts
    vector: Halves | Future[Vectors]

    @property
    def term_count(self) -> int:
        return int(self.terms[1].sum())


@dataclass
class _Prepared:
    document: Document
    title: str
    annotations: bytes
    passages: list[_Passage] = field(default_factory=list)


class Builder:
    def __init__(self, index: Path, settings: Settings, progress: Progress, stages: Stages | None) -> None:
        assert settings.encoder and settings.language and settings.passage_tokens
        self._known = KnownVectors(index)
        self._enricher = Enricher(index, settings, stages)
        self._encoded_passages = 0
        self._encoder = settings.load_encoder(index / MODELS_FOLDER)
        self._chunker = Chunker(self._encoder, settings.passage_tokens)
        self._analyser = analyser_for(settings.language)
        self._dimensions = settings.encoder.dimensions
        self._progress = progress
        self._started: dict[int, Future[Vectors]] = {}
        # Part of every passage's key, so that a vector is reused only for the same model.
        self._recipe = f"{settings.encoder.model.revision} {settings.quantise} {settings.encoder.passage_prefix}\n"

    def reuse(self, segments: Sequence[SegmentEntry]) -> None:
        """From now on, take the vectors and annotations that these segments have in place of making them."""
        self._known.use(segments)
        self._enricher.known.use(segments)

    def with_counts(self, summary: Summary) -> Summary:
        annotated, skipped = dict(self._enricher.annotated), dict(+self._enricher.skipped)
        return replace(summary, encoded_passages=self._encoded_passages, annotated=annotated, not_annotated=skipped)

    def batches(self, documents: Iterable[Document], total: int) -> Generator[tuple[Batch, bool]]:
        """Each batch, and whether it is the last."""
        began = last_commit = time.monotonic()
        ready: list[_Prepared] = []
        passages = size = 0
        try:
            for done, prepared in enumerate(self._ahead(documents)):
                for number, passage in enumerate(prepared.passages, 1):
                    _vector_of(passage)
                    self._progress("Encoding", done + number / len(prepared.passages), total)
                ready.append(prepared)
                passages, size = passages + len(prepared.passages), size + len(prepared.document.record)
                interval = min(max((last_commit - began) / 2, COMMIT_SECONDS[0]), COMMIT_SECONDS[1])
                is_due = time.monotonic() - last_commit > interval
                if is_due or done + 1 == total or passages >= COMMIT_PASSAGES or size >= _COMMIT_BYTES:
                    self._progress("Encoding", done + 1, total)
                    yield self._to_batch(ready), done + 1 == total
                    ready, passages, size, last_commit = [], 0, 0, time.monotonic()
                    self._started = {key: future for key, future in self._started.items() if not future.done()}
        finally:
            for future in self._started.values():
                future.cancel()

    def _ahead(self, documents: Iterable[Document]) -> Iterator[_Prepared]:
        queue: deque[_Prepared] = deque()
        queued = 0
        for enriched in self._enricher.enrich(documents):
            queue.append(self._prepare(enriched))
            queued += len(queue[-1].passages) or 1
            while queued > _PASSAGES_AHEAD:
                queued -= len(queue[0].passages) or 1
                yield queue.popleft()
        yield from queue

    def _prepare(self, enriched: Enriched) -> _Prepared:
        prepared = _Prepared(enriched.document, mend(enriched.title), enriched.stored())
        cuts = [section["start"] for section in enriched.sections]
        for passage in self._chunker.split(prepared.title, enriched.body, cuts, enriched.additions):
            key = key_of((self._recipe + passage.encoded).encode())
            vector = self._started.get(key) or self._known.get(key)
            if vector is None:
                vector = self._started[key] = self._encoder.submit_passage(passage.tokens)
                self._encoded_passages += 1
            text, added = passage.text, passage.added
            terms = to_term_counts(self._analyser.passage_terms(searchable_form(prepared.title, added, text)))
            turn = section_at(enriched.sections, passage.start)
            who = keys_of(str(turn.get("speaker", "")), turn.get("side"))
            prepared.passages.append(_Passage(key, passage.start, passage.end, text, added, *who, terms, vector))
        return prepared

    def _to_batch(self, ready: list[_Prepared]) -> Batch:
        passages = [passage for prepared in ready for passage in prepared.passages]
        documents = to_columns([prepared.document for prepared in ready]) | {
            "title": [prepared.title for prepared in ready],
            "passage_count": [len(prepared.passages) for prepared in ready],
            "annotations": [prepared.annotations for prepared in ready],
        }
        columns = {name: [getattr(passage, name) for passage in passages] for name in PASSAGE_COLUMNS.names}
        return Batch(
            pa.table(documents, DOCUMENT_COLUMNS),
            pa.table(columns, PASSAGE_COLUMNS),
            np.array([_vector_of(passage) for passage in passages], np.float16).reshape(-1, self._dimensions),
            Postings.from_counts([passage.terms for passage in passages]),
        )


def _vector_of(passage: _Passage) -> Halves | Vectors:
    return passage.vector.result() if isinstance(passage.vector, Future) else passage.vector
