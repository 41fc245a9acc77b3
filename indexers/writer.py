"""The one writer of an index. Each change writes new files and then replaces the manifest."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from retr.errors import IndexNotFoundError, OutOfScopeError, StoreError
from retr.indexers.batch import Batch
from retr.indexers.fields import Fields, describe
from retr.indexers.files import PARTIAL_SUFFIX, sync
from retr.indexers.lock import writer_lock
from retr.indexers.manifest import (
    INCOMING_FOLDER,
    MANIFEST_FILE,
    SEGMENTS_FOLDER,
    Manifest,
    SegmentEntry,
    read_manifest,
)
from retr.indexers.merging import MOST_UNMERGED, choose_merge
from retr.indexers.segment import (
    DOCUMENTS_FILE,
    VECTORS_FILE,
    needs_candidates,
    open_file,
    with_candidates,
    write_live,
    write_segment,
)
from retr.indexers.snapshot import Reader, Snapshot
from retr.indexers.tables import Mask, Rows, map_table

_SEGMENT_NAME = re.compile(r"[0-9a-f]{12}")
_UNUSABLE_IN_PATH = re.compile(r"[\\\ud800-\udfff]")


@contextmanager
def exclusive(folder: Path, wait: float) -> Iterator[None]:
    """Hold the lock, clear up after the last writer and after this one, and report a failing disk."""
    if folder.is_file():
        raise StoreError(f"{folder} is a file, and an index is a folder.")
    if _UNUSABLE_IN_PATH.search(folder.as_posix()):
        raise StoreError(f"DuckDB cannot use the path {folder}, which has a backslash or is not valid Unicode.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with writer_lock(folder, wait):
            try:
                shutil.rmtree(folder / INCOMING_FOLDER, ignore_errors=True)
                remove_unused(folder)
                yield
            finally:
                with suppress(OSError, StoreError):
                    remove_unused(folder)
    except OSError as error:
        raise StoreError(
            f"Cannot write to {folder}: {error.strerror or error}. Whatever was committed is safe, and running "
            "this again goes on from there."
        ) from error


@contextmanager
def open_writer(reader: Reader, wait: float) -> Iterator["Writer"]:
    with exclusive(reader.folder, wait):
        yield Writer(reader)


def remove_unused(folder: Path) -> None:
    """Go by the manifest on the disk: an interrupted commit may or may not have replaced it."""
    for draft in folder.glob(f"{MANIFEST_FILE}.*{PARTIAL_SUFFIX}"):
        draft.unlink()
    try:
        manifest = Manifest.parse(read_manifest(folder), folder)
    except IndexNotFoundError:
        return
    needed = {entry.name: entry for entry in manifest.segments + manifest.staged}
    for segment in (folder / SEGMENTS_FOLDER).glob("*"):
        # Windows refuses while a reader has the file mapped; a later writer then removes it.
        if segment.name in needed:
            for mask in segment.glob("deleted-*.npy"):
                if mask.name != needed[segment.name].deletions:
                    with suppress(OSError):
                        mask.unlink()
        elif _SEGMENT_NAME.fullmatch(segment.name):
            shutil.rmtree(segment, ignore_errors=True)


class Writer:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.folder = reader.folder
        self.misfits: Counter[str] = Counter()
        self._is_confined = reader is not reader.whole
        self._configured: Manifest | None = None
        self._added: list[SegmentEntry] = []
        try:
            self.snapshot, self.is_new = reader.whole.snapshot(), False
        except IndexNotFoundError:
            self.snapshot, self.is_new = Snapshot(self.folder, Manifest()), True

    @property
    def manifest(self) -> Manifest:
        return self._configured or self.snapshot.manifest

    def configure(self, settings: dict[str, Any], fields: Fields) -> None:
        manifest = replace(self.manifest, settings=settings, fields=fields)
        if self._is_confined:
            self._configured = manifest  # The commit may yet be refused.
        elif self.is_new or manifest.serialise() != self.manifest.serialise():
            self._publish(manifest)

    def write(self, batch: Batch) -> SegmentEntry:
        return write_segment(self.folder, batch, self.manifest.fields, self.misfits)

    def add(self, entry: SegmentEntry) -> None:
        """With the next commit, a segment's documents take the place of any with the same ids."""
        self._added.append(entry)

    def commit(self, deleted: Rows | None = None) -> None:
        """Publish what was added, and delete rows of `snapshot`, all at once."""
        live = self.snapshot.live.copy()
        if deleted is not None:
            live[deleted] = False
        for entry in self._added:
            replaced = self.snapshot.locate(open_file(self.folder, entry, DOCUMENTS_FILE, map_table)["id"].to_pylist())
            live[replaced[replaced >= 0]] = False
        manifest = replace(self.manifest, segments=(*self._with_live(live), *self._added))
        if self._is_confined:
            self._refuse_trespass(manifest)
        self._added = []
        self._publish(manifest)

    def commit_so_far(self) -> None:
        """In a run that goes on. Its segments are merged at its end, unless they become many before."""
        if not self._is_confined:  # Or a later part could be refused after this one is in.
            self.commit()
            if len(self.manifest.segments) > MOST_UNMERGED:
                self.merge()

    def stage(self, batch: Batch, fields: Fields) -> SegmentEntry:
        """Keep a segment of a rebuild where readers do not see it."""
        entry = write_segment(self.folder, batch, fields, self.misfits)
        self._publish(replace(self.manifest, staged=(*self.manifest.staged, entry)))
        return entry

    def swap(self, segments: list[SegmentEntry], settings: dict[str, Any], fields: Fields) -> None:
        """Finish a rebuild."""
        self._publish(Manifest(settings=settings, fields=fields, segments=tuple(segments)))

    def merge(self) -> None:
        """Bring the segments into shape: few, with little that is deleted, and the large ones indexed."""
        self._configured = None
        while True:
            live = [self.snapshot.live[span] for span in self.snapshot.documents.spans()]
            free = shutil.disk_usage(self.folder).free
            if not (chosen := choose_merge(self.manifest.segments, [int(mask.sum()) for mask in live], free)):
                break
            self._merge(chosen, live)
        for position, entry in enumerate(self.manifest.segments):
            if needs_candidates(entry):
                self.snapshot.verify([position], [VECTORS_FILE])
                self._substitute([position], with_candidates(self.folder, entry))

    def _refuse_trespass(self, manifest: Manifest) -> None:
        """A confined reader must see each document that it adds, and must not change what others see."""
        now = describe(manifest.fields)
        for name, kind in describe(self.snapshot.manifest.fields).items():
            if now.get(name) != kind and self._reader.depends_on(name.rpartition(".")[2]):
                raise OutOfScopeError(f"That would change the type of {name}, which confines the index.")
        after = Snapshot(self.folder, manifest, self.snapshot)
        first = len(after.documents) - sum(entry.documents for entry in self._added)
        outside = first + np.flatnonzero(~self._reader.confine(after).live[first:])
        for identifier in after.documents.values("id", outside[:1]):
            raise OutOfScopeError(f"The document {identifier!r} would be outside this part of the index.")

    def _merge(self, chosen: list[int], live: list[Mask]) -> None:
        from retr.indexers.combining import combine

        self.snapshot.verify(chosen)  # Or damage would be copied, and sealed with a fresh checksum.
        entries = [self.manifest.segments[n] for n in chosen]
        self._substitute(chosen, combine(self.folder, entries, [live[n] for n in chosen], self.manifest.fields))

    def _substitute(self, positions: list[int], entry: SegmentEntry) -> None:
        kept = ((n, old) for n, old in enumerate(self.manifest.segments) if n not in positions[1:])
        self._publish(replace(self.manifest, segments=tuple(entry if n == positions[0] else old for n, old in kept)))

    def _with_live(self, live: Mask) -> Iterator[SegmentEntry]:
        for entry, span in zip(self.manifest.segments, self.snapshot.documents.spans(), strict=True):
            if np.array_equal(live[span], self.snapshot.live[span]):
                yield entry
            elif live[span].any():
                yield write_live(self.folder, entry, live[span])

    def _publish(self, manifest: Manifest) -> None:
        manifest.write(self.folder)
        self._configured = None
        if self.is_new:
            sync(self.folder.parent)
        self.snapshot, self.is_new = self._reader.whole.snapshot(), False
        remove_unused(self.folder)
        pa.default_memory_pool().release_unused()  # Arrow's allocator would hold on to the largest merge.
