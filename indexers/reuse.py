"""Vectors that are already on the disk, found by the key of what was encoded."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from retr.errors import DamagedIndexError
from retr.indexers.manifest import SegmentEntry
from retr.indexers.segment import PASSAGES_FILE, VECTORS_FILE, damaged_files, map_vectors, open_file
from retr.indexers.tables import find, map_table
from retr.indexers.vectors import Halves


class KnownVectors:
    """Deleted passages count too, so a text that moves to another id is not encoded again."""

    def __init__(self, index: Path) -> None:
        self._index = index
        self._segments: dict[str, tuple[SegmentEntry, pa.RecordBatch, Halves]] = {}
        self._is_sound: dict[str, bool] = {}

    def use(self, entries: Iterable[SegmentEntry]) -> None:
        """Look in these segments from now on."""
        known, self._segments = self._segments, {}
        for entry in entries:
            with suppress(DamagedIndexError):
                self._segments[entry.name] = known.get(entry.name) or (
                    entry,
                    open_file(self._index, entry, PASSAGES_FILE, map_table),
                    open_file(self._index, entry, VECTORS_FILE, map_vectors),
                )

    def get(self, key: int) -> Halves | None:
        wanted = np.array([key], np.uint64)
        for entry, passages, vectors in self._segments.values():
            [row] = find(passages, wanted)
            if row >= 0 and self._verified(entry):
                return np.array(vectors[row])
        return None

    def _verified(self, entry: SegmentEntry) -> bool:
        if entry.name not in self._is_sound:
            self._is_sound[entry.name] = not damaged_files(self._index, entry, [PASSAGES_FILE, VECTORS_FILE])
        return self._is_sound[entry.name]
