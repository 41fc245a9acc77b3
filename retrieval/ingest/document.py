"""A record that is ready to be indexed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa

from retr.indexers import records
from retr.indexers.batch import DOCUMENT_COLUMNS
from retr.layout import load_text_fields

_LANGUAGE_SAMPLE = 500


@dataclass(frozen=True)
class Document:
    id: str
    source: str
    text_fields: str
    record: bytes

    def parts(self) -> tuple[str, str, list[dict[str, Any]]]:
        """The title, the body, and the body's pages, sections or turns."""
        record, named = records.load_well_formed(self.record), load_text_fields(self.text_fields)
        title, body = named.read(record)
        return title, body, named.sections(record, body)

    def opening(self) -> str:
        """Enough of the text to tell its language."""
        title, body, _ = self.parts()
        return f"{body[:400]} {title}".strip()


NAMES = [column.name for column in fields(Document)]


def to_columns(documents: Sequence[Document]) -> dict[str, pa.Array]:
    columns = {name: [getattr(document, name) for document in documents] for name in NAMES}
    derived = {
        "key": records.keys_of(columns["id"]),
        "digest": [records.key_of(document.text_fields.encode() + document.record) for document in documents],
    }
    return {name: pa.array(values, DOCUMENT_COLUMNS.field(name).type) for name, values in (columns | derived).items()}


def from_rows(table: pa.Table | pa.RecordBatch, rows: Sequence[int]) -> Iterator[Document]:
    columns = [table[name] for name in NAMES]
    return (Document(*(column[row].as_py() for column in columns)) for row in rows)


def evenly_spaced(total: int) -> range:
    """The positions from which to sample a corpus's language."""
    return range(0, total, 1 + total // _LANGUAGE_SAMPLE)
