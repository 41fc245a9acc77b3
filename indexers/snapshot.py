"""One commit, opened. Its documents and passages are numbered straight through its segments."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retr.errors import DamagedIndexError
from retr.indexers.batch import DOCUMENT_COLUMNS, PASSAGE_COLUMNS
from retr.indexers.filters import Params, Where
from retr.indexers.manifest import Manifest, read_manifest
from retr.indexers.records import composed, keys_of
from retr.indexers.segment import Segment, damaged, damaged_files, read_live
from retr.indexers.tables import Mask, Rows, find, getter, numbers
from retr.indexers.vectors import Scores, to_floats

if TYPE_CHECKING:
    from retr.indexers.metadata import Metadata

Result = TypeVar("Result")


class Columns:
    """The same table of every segment, as one."""

    def __init__(self, tables: Sequence[pa.RecordBatch], schema: pa.Schema) -> None:
        self.tables = tables
        self.starts = np.cumsum([0, *map(len, tables)])
        self._schema = schema
        self._joined: dict[str, NDArray[Any]] = {}
        self._getters: dict[str, list[Callable[[int], Any]]] = {}

    def __len__(self) -> int:
        return int(self.starts[-1])

    def numbers(self, name: str) -> NDArray[Any]:
        if name not in self._joined:
            parts = [numbers(table[name]) for table in self.tables]
            parts = parts or [np.zeros(0, str(self._schema.field(name).type))]
            self._joined[name] = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return self._joined[name]

    def values(self, name: str, rows: Rows) -> list[Any]:
        if name not in self._getters:
            self._getters[name] = [getter(table[name]) for table in self.tables]
        getters = self._getters[name]
        if len(getters) == 1:
            return list(map(getters[0], rows.tolist()))
        owners = self.owners(rows)
        places = zip(owners.tolist(), (rows - self.starts[owners]).tolist(), strict=True)
        return [getters[owner](row) for owner, row in places]

    def owners(self, rows: Rows) -> Rows:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def spans(self) -> Iterator[slice]:
        return map(slice, self.starts[:-1].tolist(), self.starts[1:].tolist())


class Snapshot:
    def __init__(self, folder: Path, manifest: Manifest, previous: "Snapshot | None" = None) -> None:
        self.folder = folder
        self.manifest = manifest
        already_open = {(s.folder.name, s.effort is None): s for s in previous.segments} if previous else {}
        self.segments: list[Segment] = [
            already_open.get((entry.name, entry.effort is None)) or Segment(folder, entry)
            for entry in manifest.segments
        ]
        self.documents = Columns([segment.documents for segment in self.segments], DOCUMENT_COLUMNS)
        self.passages = Columns([segment.passages for segment in self.segments], PASSAGE_COLUMNS)
        self.live: Mask = np.concatenate([np.ones(0, bool), *(read_live(folder, e) for e in manifest.segments)])
        self._whole: Snapshot | None = None

    @property
    def whole(self) -> "Snapshot":
        """The commit with nothing hidden."""
        return self._whole or self

    def showing(self, visible: Mask) -> "Snapshot":
        """The same commit, as if all other documents had been deleted."""
        part = object.__new__(Snapshot)
        shared = ("folder", "manifest", "segments", "documents", "passages", "document_of")
        vars(part).update({name: getattr(self, name) for name in shared}, live=visible, _whole=self.whole)
        return part

    @cached_property
    def document_of(self) -> Rows:
        """Each passage's document."""
        return np.repeat(np.arange(len(self.documents)), self.documents.numbers("passage_count"))

    def by_passage(self, documents: Mask) -> Mask:
        return documents if self._has_whole_documents else documents.take(self.document_of)

    @cached_property
    def _has_whole_documents(self) -> bool:
        return bool((self.documents.numbers("passage_count") == 1).all())

    @cached_property
    def live_passages(self) -> Mask | None:
        """None when nothing is deleted."""
        return None if self.live.all() else self.by_passage(self.live)

    @cached_property
    def passage_count(self) -> int:
        return len(self.passages) if self.live_passages is None else int(np.count_nonzero(self.live_passages))

    @cached_property
    def mean_term_count(self) -> float:
        counts = self.passages.numbers("term_count")
        total = int(counts.sum() if self.live_passages is None else counts[self.live_passages].sum())
        return max(total, 1) / max(self.passage_count, 1)

    @cached_property
    def metadata(self) -> "Metadata":
        """Opened on first use, since DuckDB takes longer to import than a search takes."""
        from retr.indexers.metadata import Metadata, Part

        places = zip(self.segments, self.manifest.segments, self.documents.spans(), strict=True)
        parts = [Part(segment.metadata_path, entry.field_count, span.start) for segment, entry, span in places]
        return Metadata(parts, self.manifest.fields, self.live)

    def verify(self, positions: Iterable[int] | None = None, names: Sequence[str] = ()) -> None:
        """Check files against their checksums: by default all files of all segments."""
        for position in range(len(self.segments)) if positions is None else positions:
            for path in damaged_files(self.folder, self.manifest.segments[position], names):
                raise damaged(path, "is not what was written")

    def passing(self, where: Where | None, params: Params | None) -> Mask:
        """The live documents that pass a filter."""
        if where is None:
            return self.live
        # SQL can hold a subquery, which must not see what is hidden.
        metadata = self.metadata if isinstance(where, str) else self.whole.metadata
        return metadata.matching(where, params) & self.live

    def selected(self, where: Where | None, params: Params | None) -> Rows:
        return np.flatnonzero(self.passing(where, params))

    def vector_of(self, document: int) -> Scores:
        """The direction of the mean of a document's passages."""
        first, last = np.searchsorted(self.document_of, [document, document + 1])
        [owner] = self.documents.owners(np.array([document]))
        start = self.passages.starts[owner]
        total = to_floats(self.segments[owner].dense.vectors[first - start : last - start]).sum(axis=0)
        return np.asarray(total / max(float(np.linalg.norm(total)), 1e-12))

    def locate(self, ids: Sequence[str]) -> Rows:
        """The live document that has each id, or -1."""
        ids = list(map(composed, ids))
        keys, found = keys_of(ids), np.full(len(ids), -1)
        for table, span in zip(self.documents.tables, self.documents.spans(), strict=True):
            rows = find(table, keys)
            for number in np.flatnonzero(rows >= 0).tolist():
                if table["id"][rows[number]].as_py() != ids[number]:  # Two ids with one key.
                    rows[number] = table["id"].index(ids[number]).as_py()
            present = (rows >= 0) & self.live[span][rows]
            found[present] = rows[present] + span.start
        return found

    def from_sources(self, sources: Sequence[str]) -> Mask:
        masks = [np.zeros(0, bool)]
        for table in self.documents.tables:
            column = table["source"]
            named = np.array([name in sources for name in column.dictionary.to_pylist()])
            masks.append(named[numbers(column.indices)])
        return np.asarray(np.concatenate(masks) & self.live)

    def documents_by_source(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for table, span in zip(self.documents.tables, self.documents.spans(), strict=True):
            column = table["source"]
            numbered, sizes = np.unique(numbers(column.indices)[self.live[span]], return_counts=True)
            for number, size in zip(numbered.tolist(), sizes.tolist(), strict=True):
                name = column.dictionary[number].as_py()
                counts[name] = counts.get(name, 0) + size
        return counts


class Reader:
    """Follows an index's commits without taking a lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._contents = b""
        self._snapshot: Snapshot | None = None

    @property
    def whole(self) -> "Reader":
        """The reader that hides nothing."""
        return self

    def depends_on(self, field: str) -> bool:
        """Whether what this reader sees may depend on a field."""
        return False

    def confine(self, snapshot: Snapshot) -> Snapshot:
        """As much of a commit as this reader may see."""
        return snapshot

    def read(self, work: Callable[[Snapshot], Result]) -> Result:
        """Run `work` on the newest commit, and again on a newer one if clean-up took a file away first."""
        contents = read_manifest(self.folder)
        while True:
            try:
                return self._diagnosed(work, self._open(contents))
            except DamagedIndexError:
                stale, contents = contents, read_manifest(self.folder)
                if contents == stale:
                    raise

    def snapshot(self) -> Snapshot:
        return self.read(lambda snapshot: snapshot)

    def _diagnosed(self, work: Callable[[Snapshot], Result], snapshot: Snapshot) -> Result:
        """Opening does not read whole files, so changed bytes first show as some library's error."""
        try:
            return work(snapshot)
        except (ValueError, LookupError, RuntimeError, pa.ArrowException):
            snapshot.verify()
            raise

    def _open(self, contents: bytes) -> Snapshot:
        with self._lock:
            if self._snapshot is None or contents != self._contents:
                self._snapshot = Snapshot(self.folder, Manifest.parse(contents, self.folder), self._snapshot)
                self._contents = contents
            return self._snapshot
