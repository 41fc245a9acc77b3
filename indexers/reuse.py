"""Vectors and annotations that are already on the disk."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from retr.errors import DamagedIndexError
from retr.indexers import records
from retr.indexers.manifest import SegmentEntry
from retr.indexers.segment import DOCUMENTS_FILE, PASSAGES_FILE, VECTORS_FILE, damaged_files, map_vectors, open_file
from retr.indexers.tables import find, map_table
from retr.indexers.vectors import Halves


class _Known:
    """Deleted rows count too, so a text that moves to another id is not encoded again."""

    _FILES: tuple[str, ...]  # The first is the table whose keys are searched.

    def __init__(self, index: Path) -> None:
        self._index = index
        self._segments: dict[str, tuple[SegmentEntry, list[Any]]] = {}
        self._is_sound: dict[str, bool] = {}

    def use(self, entries: Iterable[SegmentEntry]) -> None:
        """Look in these segments from now on."""
        known, self._segments = self._segments, {}
        for entry in entries:
            with suppress(DamagedIndexError):
                self._segments[entry.name] = known.get(entry.name) or (entry, self._open(entry))

    def _open(self, entry: SegmentEntry) -> list[Any]:
        return [open_file(self._index, entry, n, map_vectors if n == VECTORS_FILE else map_table) for n in self._FILES]

    def _find(self, key: int) -> Iterator[tuple[Any, int]]:
        """Each sound segment that has the key, as its last file and the row."""
        wanted = np.array([key], np.uint64)
        for entry, files in self._segments.values():
            [row] = find(files[0], wanted)
            if row >= 0 and self._verified(entry):
                yield files[-1], row

    def _verified(self, entry: SegmentEntry) -> bool:
        if entry.name not in self._is_sound:
            self._is_sound[entry.name] = not damaged_files(self._index, entry, self._FILES)
        return self._is_sound[entry.name]


class KnownVectors(_Known):
    _FILES = (PASSAGES_FILE, VECTORS_FILE)

    def get(self, key: int) -> Halves | None:
        """By the key of what was encoded."""
        return next((np.array(vectors[row]) for vectors, row in self._find(key)), None)


class KnownAnnotations(_Known):
    _FILES = (DOCUMENTS_FILE,)

    def get(self, id: str) -> Iterator[records.Record]:
        """Those of every version of a document that is still stored."""
        stored = (table["annotations"][row].as_py() for table, row in self._find(int(records.keys_of([id])[0])))
        return map(records.load, filter(None, stored))
