"""Writes the live documents of several segments as one segment, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from retr.indexers import segment
from retr.indexers.batch import DOCUMENT_COLUMNS, PASSAGE_COLUMNS
from retr.indexers.fields import Fields
from retr.indexers.files import two_at_a_time
from retr.indexers.manifest import SegmentEntry
from retr.indexers.metadata import Part, combine_metadata
from retr.indexers.postings import POSTING_COLUMNS, Postings
from retr.indexers.spilling import write_in_parts
from retr.indexers.tables import Mask, map_table, numbers

BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class _Source:
    """Its files are mapped anew for each block, so that no more than a block of them stays in memory."""

    index: Path
    entry: SegmentEntry
    live: Mask
    live_passages: Mask

    def open(self, name: str, opener: Callable[[Path], segment.Opened]) -> segment.Opened:
        return segment.open_file(self.index, self.entry, name, opener)

    def blocks(self, name: str, opener: Callable[[Path], Any]) -> Iterator[tuple[Any, Mask]]:
        kept = self.live if name == segment.DOCUMENTS_FILE else self.live_passages
        step = max(len(kept) * BLOCK_BYTES // self.entry.files[name].size, 1)
        for start in range(0, len(kept), step):
            yield self.open(name, opener)[start : start + step], kept[start : start + step]


def combine(index: Path, entries: Sequence[SegmentEntry], live: Sequence[Mask], fields: Fields) -> SegmentEntry:
    sources = []
    for entry, kept in zip(entries, live, strict=True):
        counts = numbers(segment.open_file(index, entry, segment.DOCUMENTS_FILE, map_table)["passage_count"])
        sources.append(_Source(index, entry, kept, np.repeat(kept, counts)))
    folder = segment.new_folder(index)
    documents, passages = sum(int(s.live.sum()) for s in sources), sum(int(s.live_passages.sum()) for s in sources)
    parts = [(Part(s.open(segment.METADATA_FILE, Path), s.entry.field_count, 0), s.live) for s in sources]
    tables = {
        segment.WORDS_FILE: (POSTING_COLUMNS, _postings(sources)),
        segment.DOCUMENTS_FILE: (DOCUMENT_COLUMNS, _rows(sources, segment.DOCUMENTS_FILE)),
        segment.PASSAGES_FILE: (PASSAGE_COLUMNS, _rows(sources, segment.PASSAGES_FILE)),
    }
    jobs = [
        partial(combine_metadata, folder / segment.METADATA_FILE, parts, fields),
        *(partial(write_in_parts, folder / name, *contents) for name, contents in tables.items()),
        partial(_write_vectors, folder / segment.VECTORS_FILE, sources, passages),
    ]
    two_at_a_time(call, jobs)
    return segment.seal(folder, documents, passages, fields)


def _rows(sources: list[_Source], name: str) -> Iterator[pa.RecordBatch]:
    for source in sources:
        for block, kept in source.blocks(name, map_table):
            yield block if kept.all() else block.filter(kept)


def _write_vectors(path: Path, sources: list[_Source], count: int) -> None:
    dimensions = sources[0].open(segment.VECTORS_FILE, segment.map_vectors).shape[1]
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f2", "fortran_order": False, "shape": (count, dimensions)}
        )
        for source in sources:
            for block, kept in source.blocks(segment.VECTORS_FILE, segment.map_vectors):
                file.write(block[kept].tobytes())


def _postings(sources: list[_Source]) -> Iterator[pa.RecordBatch]:
    """Terms are hashes, so equal ranges of them have about equal numbers of entries."""
    ranges = 1 + sum(source.entry.files[segment.WORDS_FILE].size for source in sources) // BLOCK_BYTES
    counts = [int(source.live_passages.sum()) for source in sources]
    for number in range(ranges):
        low, high = 2**64 * number // ranges, 2**64 * (number + 1) // ranges - 1
        parts = [s.open(segment.WORDS_FILE, Postings.open).between(low, high).filter(s.live_passages) for s in sources]
        yield Postings.concatenate(parts, counts).to_arrow()
