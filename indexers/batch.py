"""A segment's contents in memory, on their way to the disk."""

from dataclasses import dataclass

import pyarrow as pa

from retr.indexers.postings import Postings
from retr.indexers.vectors import Halves

DOCUMENT_COLUMNS = pa.schema(
    [
        ("id", pa.large_string()),
        ("key", pa.uint64()),
        ("source", pa.dictionary(pa.int32(), pa.string())),
        ("text_fields", pa.dictionary(pa.int32(), pa.string())),
        ("digest", pa.uint64()),
        ("record", pa.large_binary()),
        ("title", pa.large_string()),
        ("passage_count", pa.int64()),
        ("annotations", pa.large_binary()),
        ("vector", pa.large_binary()),
    ]
)
PASSAGE_COLUMNS = pa.schema(
    [
        ("key", pa.uint64()),
        ("start", pa.uint32()),
        ("end", pa.uint32()),
        ("term_count", pa.uint32()),
        ("text", pa.large_string()),
        ("added", pa.large_string()),
        ("speaker", pa.uint64()),
        ("side", pa.uint8()),
    ]
)


@dataclass(frozen=True)
class Batch:
    """Passages are in the order of their documents, with a row of `vectors` each."""

    documents: pa.Table
    passages: pa.Table
    vectors: Halves
    postings: Postings
