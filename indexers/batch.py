"""A segment's contents in memory, on their way to the disk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from retr.indexers.postings import Postings
from retr.indexers.tables import Mask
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

    @classmethod
    def concatenate(cls, parts: Sequence["Batch"]) -> "Batch":
        return cls(
            pa.concat_tables([part.documents for part in parts]),
            pa.concat_tables([part.passages for part in parts]),
            np.concatenate([part.vectors for part in parts]),
            Postings.concatenate([part.postings for part in parts], [len(part.passages) for part in parts]),
        )

    def filter(self, kept_documents: Mask) -> "Batch":
        if kept_documents.all():
            return self
        kept = np.repeat(kept_documents, self.documents["passage_count"].to_numpy())
        return Batch(
            self.documents.filter(kept_documents),
            self.passages.filter(kept),
            self.vectors[kept],
            self.postings.filter(kept),
        )
