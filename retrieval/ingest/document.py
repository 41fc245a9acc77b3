"""A record that is ready to be indexed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from retr.indexers import records
from retr.indexers.batch import DOCUMENT_COLUMNS
from retr.indexers.tables import Rows
from retr.layout import load_text_fields
from retr.text.language import opening_of

_LANGUAGE_SAMPLE = 500
_BYTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Document:
    id: str
    source: str
    text_fields: str
    record: bytes
    vector: bytes = b""  # The user's own.

    def parts(self) -> tuple[str, str, list[dict[str, Any]]]:
        """The title, the body, and the body's pages, sections or turns."""
        record, named = records.load_well_formed(self.record), load_text_fields(self.text_fields)
        title, body = named.read(record)
        return title, body, named.sections(record, body)

    def opening(self) -> str:
        title, body, _ = self.parts()
        return opening_of(body, title)


NAMES = [column.name for column in fields(Document)]


def to_columns(documents: Sequence[Document]) -> dict[str, pa.Array]:
    columns = {name: [getattr(document, name) for document in documents] for name in NAMES}
    derived = {
        "key": records.keys_of(columns["id"]),
        "digest": [records.key_of(each.text_fields.encode() + each.record + each.vector) for each in documents],
    }
    return {name: pa.array(values, DOCUMENT_COLUMNS.field(name).type) for name, values in (columns | derived).items()}


def from_rows(table: pa.Table | pa.RecordBatch, rows: Sequence[int] | Rows) -> Iterator[Document]:
    for batch in taken(table, rows):
        yield from map(Document, *(column.to_pylist() for column in batch.columns))


def taken(table: pa.Table | pa.RecordBatch, rows: Sequence[int] | Rows) -> Iterator[pa.RecordBatch]:
    """Ascending rows, a few at a time. `take` on a whole table would first copy all of it."""
    positions, first = np.asarray(rows, np.int64), 0
    for batch in table.select(NAMES).to_batches() if isinstance(table, pa.Table) else [table.select(NAMES)]:
        own = positions[positions.searchsorted(first) : positions.searchsorted(first + len(batch))] - first
        step = max(len(batch) * _BYTES_AT_ONCE // max(batch.nbytes, 1), 1)
        yield from (batch.take(own[start : start + step]) for start in range(0, len(own), step))
        first += len(batch)


def evenly_spaced(total: int) -> range:
    """The positions from which to sample a corpus's language."""
    return range(0, total, 1 + total // _LANGUAGE_SAMPLE)
