"""An index as the right side of a match. Its vectors propose candidates through the first stage of search."""

from dataclasses import replace
from typing import Any

import numpy as np

from retr.errors import InputError, UsageError
from retr.indexers import records
from retr.indexers.bm25 import Bm25
from retr.indexers.filters import Params, Where
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.snapshot import Reader, Snapshot
from retr.indexers.tables import Rows
from retr.layout import Layout, as_names, load_text_fields
from retr.matching.columns import Column
from retr.matching.joining import join, read_left
from retr.matching.judges import Judge
from retr.matching.matcher import Matcher
from retr.matching.meanings import Meanings, encode_texts
from retr.matching.options import MatchOptions
from retr.matching.pairing import pair_columns
from retr.matching.results import Matches
from retr.matching.tables import Fields, Table
from retr.models.encoder import Encoder, Vectors
from retr.progress import Progress
from retr.ranking.candidates import FirstStage, places_in_document
from retr.readers.sources import Data
from retr.settings import settings_of
from retr.text.mending import mend
from retr.text.words import analyser_for

SHORTLIST_FROM = 50_000  # Fewer documents are all read in a second or two.

_SHORTLISTED, _SAMPLED = 50, 1000
_DOCUMENTS_READ_PER_HIT = 8  # In the time that it takes to search for one.
_INDEXED = ("the indexed text",)  # A document's title, or its body if it has none.


class IndexMatching:
    """Keeps the documents and their trigrams from one call to the next, while the commit and the filter stay."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._last: IndexTable | None = None

    def match(self, records: Data, where: Where | None, params: Params | None, **options: Any) -> Matches:
        asked = MatchOptions(**options)
        if asked.model is not None or asked.right_id:
            raise UsageError("An index has its own encoder and ids, so model and right_id do not apply.")
        stored = (
            settings_of(self._reader.snapshot()).matcher if asked.labels is None and asked.matcher is None else None
        )
        left = read_left(records, asked)
        matcher = asked.load_matcher() or (Matcher.parse(stored) if stored else None)
        text = as_names(asked.text) or (matcher.text if matcher and left.has(matcher.text) else ())
        needs_all = asked.all or asked.labels is not None or asked.right_text or (matcher and matcher.right_text)

        def table(snapshot: Snapshot) -> tuple[IndexTable, Rows]:
            documents = snapshot.selected(where, params)
            shortlist = None if needs_all else _shortlist(snapshot, documents, left, text, asked)
            return self._whole(snapshot, documents) if shortlist is None else IndexTable(snapshot, shortlist), documents

        right, documents = self._reader.read(table)
        matches = join(left, right, asked, matcher)
        matches.unused += len(documents) - len(right)
        for number, pair in enumerate(matches):
            if pair.right_position is not None:
                position = int(documents.searchsorted(right.documents[pair.right_position]))
                matches[number] = replace(pair, right_position=position)
        return matches

    def _whole(self, snapshot: Snapshot, documents: Rows) -> "IndexTable":
        last = self._last
        if not (last and last.snapshot is snapshot and np.array_equal(last.documents, documents)):
            last = self._last = IndexTable(snapshot, documents)
        return last


def _shortlist(snapshot: Snapshot, documents: Rows, left: Table, text: Fields, asked: MatchOptions) -> Rows | None:
    """For few rows against many documents: those that search finds for them, and a sample to weigh trigrams by."""
    depth = max(_SHORTLISTED, 2 * asked.k)
    if len(documents) < max(SHORTLIST_FROM, _DOCUMENTS_READ_PER_HIT * depth * len(left)):
        return None
    sample = IndexTable(snapshot, documents[:: len(documents) // _SAMPLED or 1])
    key = pair_columns(left, sample, text, ())[0]
    if key.right != _INDEXED:
        return None
    assert sample.judge
    passes = np.zeros(len(snapshot.documents), bool)
    passes[documents] = True
    stage = FirstStage(snapshot, None if passes.all() else snapshot.by_passage(passes), depth, 1, 1.0)
    keys, analyser = (
        list(filter(None, left.column(key.left).texts)),
        analyser_for(settings_of(snapshot).language or "en"),
    )
    found = [stage.dense(vector).rows for vector in encode_texts(sample.judge.encoder, keys, asked.progress)]
    found += [stage.keyword(Bm25(snapshot, analyser.query_terms(mend(each)))).rows for each in keys]
    return np.union1d(sample.documents, snapshot.document_of[np.concatenate(found)])


class IndexTable(Table):
    def __init__(self, snapshot: Snapshot, documents: Rows) -> None:
        self.snapshot, self.documents = snapshot, documents
        settings = settings_of(snapshot)
        if not snapshot.passage_count or settings.model is None:
            raise InputError(f"The index has no {'encoder' if snapshot.passage_count else 'text'} to match with.")
        ids, stored, fields = (
            snapshot.documents.values(name, self.documents) for name in ("id", "record", "text_fields")
        )
        super().__init__("the index", list(map(records.load_well_formed, stored)), ids)
        self._fields = list(map(load_text_fields, fields))
        self.id_fields = tuple(dict.fromkeys(name for source in settings.sources.values() for name in source.found.id))
        self.judge = Judge(settings.model, settings.quantise, snapshot.folder / MODELS_FOLDER)
        self.own_key = _INDEXED

    @property
    def comparable_names(self) -> list[str]:
        in_key = {name for fields in set(self._fields) for name in ((fields.title,) if fields.title else fields.body)}
        return [name for name in super().comparable_names if name not in in_key]

    def meanings(self, fields: Fields, column: Column, encoder: Encoder, progress: Progress) -> Meanings:
        if fields != _INDEXED and not any(set(fields) & set(named.names) for named in set(self._fields)):
            return super().meanings(fields, column, encoder, progress)  # The stored vectors say nothing of these.
        return _StoredMeanings(self, column, encoder, progress)

    def title_and_body(self, row: int, layout: Layout | None = None) -> tuple[str, str]:
        return self._fields[row].read(self.records[row])

    def is_whole_text(self, row: int, text: str) -> bool:
        title, body = self.title_and_body(row)
        return not title and body.strip() == text

    def _values(self, fields: Fields) -> list[Any]:
        if fields != _INDEXED:
            return super()._values(fields)
        return [title or body for title, body in map(self.title_and_body, range(len(self)))]


class _StoredMeanings(Meanings):
    def __init__(self, table: IndexTable, column: Column, encoder: Encoder, progress: Progress) -> None:
        super().__init__(column, encoder, progress)
        self._table = table

    def unsearched(self) -> Rows:
        return np.zeros(0, np.int64)

    def nearest(self, queries: Vectors, wanted: int) -> tuple[Rows, Rows]:
        snapshot, documents = self._table.snapshot, self._table.documents
        row_of = np.full(len(snapshot.documents), -1)
        row_of[documents] = np.where(self.column.filled[: len(documents)], np.arange(len(documents)), -1)
        stage = FirstStage(snapshot, None if row_of.min() >= 0 else row_of[snapshot.document_of] >= 0, wanted, 1, 1.0)
        found = [np.zeros(0, np.int64)]
        for query in queries:
            passages = stage.dense(query).rows
            found.append(row_of[snapshot.document_of[passages[places_in_document(snapshot, passages) == 0]]])
        return np.repeat(np.arange(-1, len(queries)), list(map(len, found))), np.concatenate(found)

    def _compute(self, rows: Rows) -> Vectors:
        """A stored vector serves where it is of this very text. Others have a title and a body in one."""
        table, texts = self._table, self.column.texts
        is_stored = np.array([row < len(table) and table.is_whole_text(row, texts[row]) for row in rows.tolist()])
        if self._encoder.query_prefix != self._encoder.passage_prefix and not self.column.is_long:
            is_stored[:] = False
        vectors = np.empty((len(rows), self._encoder.model.spec.dimensions), np.float32)
        vectors[~is_stored] = super()._compute(rows[~is_stored])
        for place in np.flatnonzero(is_stored).tolist():
            vectors[place] = table.snapshot.vector_of(int(table.documents[rows[place]]))
        return vectors
