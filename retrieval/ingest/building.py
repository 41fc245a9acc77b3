"""Turns documents into batches. This thread cuts, counts words and commits while the other threads encode."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from retr.enrich.finding import Stages
from retr.indexers.batch import DOCUMENT_COLUMNS, PASSAGE_COLUMNS, Batch
from retr.indexers.manifest import MODELS_FOLDER, SegmentEntry
from retr.indexers.records import VECTOR_TYPE, key_of
from retr.indexers.reuse import KnownVectors
from retr.indexers.vectors import Halves, to_units
from retr.ingest.document import Document, to_columns
from retr.ingest.enriching import Enriched, Enricher
from retr.ingest.options import Summary
from retr.layout import section_at
from retr.models.encoder import Encoder, Vectors
from retr.progress import Progress
from retr.settings import Settings
from retr.text.chunking import Chunker, searchable_form, with_title
from retr.text.mending import mend
from retr.text.speakers import keys_of
from retr.text.words import analyser_for

# Commits come often at first and then less often, so a kill costs a minute at most and a long run few merges.
COMMIT_SECONDS = (5.0, 60.0)
COMMIT_PASSAGES = 25_000
_COMMIT_BYTES = 64 << 20
_PASSAGES_AHEAD = 256  # Enough to keep the encoders busy through a commit.
_PASSAGES_AHEAD_OF_GPU = 8192


class _Passage(NamedTuple):
    key: int
    start: int
    end: int
    text: str
    added: str
    speaker: int
    side: int
    vector: Halves | Future[Vectors] | None  # None if its document has its own.


@dataclass
class _Prepared:
    document: Document
    title: str
    annotations: bytes
    passages: list[_Passage] = field(default_factory=list)


class Builder:
    def __init__(
        self, index: Path, settings: Settings, progress: Progress, stages: Stages | None, total: int = 1
    ) -> None:
        """A large `total` of documents is worth a GPU."""
        assert settings.language and settings.dimensions
        self._known = KnownVectors(index)
        self._enricher = Enricher(index, settings, stages)
        self._encoded_passages = 0
        self._settings, self._models, self._total = settings, index / MODELS_FOLDER, total
        self._analyser = analyser_for(settings.language)
        self._dimensions = settings.dimensions
        self._progress = progress
        self._started: dict[int, Future[Vectors]] = {}
        self._most_ahead = _PASSAGES_AHEAD

    @cached_property
    def _encoding(self) -> tuple[Encoder, Chunker, str]:
        """Loaded for the first document that has no vector of its own."""
        settings = self._settings
        assert settings.encoder and settings.passage_tokens
        encoder = settings.load_encoder(self._models, self._total)
        self._most_ahead = _PASSAGES_AHEAD_OF_GPU if encoder.gpu else _PASSAGES_AHEAD
        # Part of every passage's key, so that a vector is reused only for the same model.
        recipe = f"{settings.encoder.model.revision} {settings.quantise} {settings.encoder.passage_prefix}\n"
        return encoder, Chunker(encoder, settings.passage_tokens), recipe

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
                    if passage.vector is not None:
                        _vector_of(passage)
                        self._progress("Encoding", done + number / len(prepared.passages), total)
                ready.append(prepared)
                passages += len(prepared.passages)
                size += len(prepared.document.record) + len(prepared.document.vector)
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
            while queued > self._most_ahead:
                queued -= len(queue[0].passages) or 1
                yield queue.popleft()
        yield from queue

    def _prepare(self, enriched: Enriched) -> _Prepared:
        prepared = _Prepared(enriched.document, mend(enriched.title), enriched.stored())
        if enriched.document.vector:  # It stands for the whole text, which therefore is not cut.
            body, text = enriched.body, mend(enriched.body)
            added = (
                "\n".join(enriched.additions(0, len(body), with_title(prepared.title, text))) if enriched.stages else ""
            )
            prepared.passages.append(_Passage(0, 0, len(body), text, added, 0, 0, None))
            return prepared
        encoder, chunker, recipe = self._encoding
        cuts = [section["start"] for section in enriched.sections]
        for passage in chunker.split(prepared.title, enriched.body, cuts, enriched.additions):
            key = key_of((recipe + passage.encoded).encode())
            vector = self._started.get(key) or self._known.get(key)
            if vector is None:
                vector = self._started[key] = encoder.submit_passage(passage.tokens)
                self._encoded_passages += 1
            turn = section_at(enriched.sections, passage.start)
            who = keys_of(str(turn.get("speaker", "")), turn.get("side"))
            prepared.passages.append(
                _Passage(key, passage.start, passage.end, passage.text, passage.added, *who, vector)
            )
        return prepared

    def _to_batch(self, ready: list[_Prepared]) -> Batch:
        passages = [passage for prepared in ready for passage in prepared.passages]
        documents = to_columns([prepared.document for prepared in ready]) | {
            "title": [prepared.title for prepared in ready],
            "passage_count": [len(prepared.passages) for prepared in ready],
            "annotations": [prepared.annotations for prepared in ready],
        }
        forms = [searchable_form(each.title, own.added, own.text) for each in ready for own in each.passages]
        postings, term_counts = self._analyser.postings(forms)
        columns = {name: [passage[n] for passage in passages] for n, name in enumerate(_Passage._fields[:-1])}
        return Batch(
            pa.table(documents, DOCUMENT_COLUMNS),
            pa.table(columns | {"term_count": term_counts}, PASSAGE_COLUMNS),
            self._vectors(ready, passages),
            postings,
        )

    def _vectors(self, ready: list[_Prepared], passages: list[_Passage]) -> Halves:
        vectors = np.empty((len(passages), self._dimensions), np.float16)
        supplied = [row for row, passage in enumerate(passages) if passage.vector is None]
        given = (prepared.document.vector for prepared in ready if prepared.document.vector)
        for start in range(0, len(supplied), _PASSAGES_AHEAD):
            block = np.frombuffer(b"".join(islice(given, _PASSAGES_AHEAD)), VECTOR_TYPE).reshape(-1, self._dimensions)
            vectors[supplied[start : start + _PASSAGES_AHEAD]] = to_units(block)
        for row, passage in enumerate(passages):
            if passage.vector is not None:
                vectors[row] = _vector_of(passage)
        return vectors


def _vector_of(passage: _Passage) -> Halves | Vectors | None:
    return passage.vector.result() if isinstance(passage.vector, Future) else passage.vector
