"""One immutable folder of documents, passages, vectors, postings and metadata."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from retr.errors import DamagedIndexError
from retr.indexers import vectors
from retr.indexers.batch import DOCUMENT_COLUMNS, PASSAGE_COLUMNS, Batch
from retr.indexers.fields import Fields
from retr.indexers.files import checksum, sync, unique_name
from retr.indexers.manifest import SEGMENTS_FOLDER, SegmentEntry, StoredFile
from retr.indexers.postings import Postings
from retr.indexers.tables import Mask, map_table, with_lookup, write_table

DOCUMENTS_FILE = "documents.arrow"
PASSAGES_FILE = "passages.arrow"
VECTORS_FILE = "vectors.npy"
WORDS_FILE = "words.arrow"
METADATA_FILE = "metadata.duckdb"
CANDIDATES_FILE = "candidates.faiss"

Opened = TypeVar("Opened")


def segment_folder(index: Path, entry: SegmentEntry) -> Path:
    return index / SEGMENTS_FOLDER / entry.name


def damaged(path: Path, how: str) -> DamagedIndexError:
    return DamagedIndexError(f"Index file {path} {how}. Run `retr check --repair`.")


class Segment:
    """Maps its files when opened, so they stay readable after a merge has removed them."""

    def __init__(self, index: Path, entry: SegmentEntry) -> None:
        self.folder = segment_folder(index, entry)
        self.documents = open_file(index, entry, DOCUMENTS_FILE, map_table)
        self.passages = open_file(index, entry, PASSAGES_FILE, map_table)
        self.words = open_file(index, entry, WORDS_FILE, Postings.open)
        self.metadata_path = open_file(index, entry, METADATA_FILE, Path)
        candidates = None
        if CANDIDATES_FILE in entry.files:
            candidates = open_file(index, entry, CANDIDATES_FILE, _map_bytes)
        self.dense = vectors.VectorSearch(open_file(index, entry, VECTORS_FILE, map_vectors), candidates)

    def contents(self) -> Batch:
        return Batch(
            pa.table(self.documents.select(DOCUMENT_COLUMNS.names)),
            pa.table(self.passages.select(PASSAGE_COLUMNS.names)),
            self.dense.vectors,
            self.words,
        )


def open_file(index: Path, entry: SegmentEntry, name: str, opener: Callable[[Path], Opened]) -> Opened:
    path = segment_folder(index, entry) / name
    try:
        size, expected = path.stat().st_size, entry.files[name].size
        if size != expected:
            raise damaged(path, f"has {size:,} bytes instead of {expected:,}")
        return opener(path)
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except (OSError, ValueError, KeyError, IndexError, pa.ArrowException) as error:
        raise damaged(path, f"cannot be read ({error})") from error


def map_vectors(path: Path) -> vectors.Halves:
    return np.asarray(np.load(path, mmap_mode="r"))


def _map_bytes(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def read_live(index: Path, entry: SegmentEntry) -> Mask:
    """Which of a segment's documents have not been deleted."""
    if not entry.deletions:
        return np.ones(entry.documents, bool)
    deleted = open_file(index, entry, entry.deletions, np.load)
    return np.asarray(np.unpackbits(deleted, count=entry.documents) == 0)


def write_live(index: Path, entry: SegmentEntry, live: Mask) -> SegmentEntry:
    path = segment_folder(index, entry) / f"deleted-{unique_name()}.npy"
    np.save(path, np.packbits(~live))
    files = {name: file for name, file in entry.files.items() if name != entry.deletions}
    files[path.name] = _seal(path)
    sync(path.parent)
    return replace(entry, files=files, deletions=path.name)


def write_segment(index: Path, batch: Batch, fields: Fields, misfits: Counter[str]) -> SegmentEntry:
    """Nothing refers to the new folder until a manifest names it."""
    from retr.indexers.metadata import write_metadata

    folder = index / SEGMENTS_FOLDER / unique_name()
    folder.mkdir(parents=True)
    write_table(folder / DOCUMENTS_FILE, with_lookup(batch.documents.unify_dictionaries()))
    write_table(folder / PASSAGES_FILE, with_lookup(batch.passages))
    np.save(folder / VECTORS_FILE, batch.vectors)
    batch.postings.write(folder / WORDS_FILE)
    write_metadata(folder / METADATA_FILE, batch.documents, fields, misfits)
    if len(batch.vectors) >= vectors.APPROXIMATE_FROM:
        vectors.write_candidates(folder / CANDIDATES_FILE, batch.vectors)
    files = {path.name: _seal(path) for path in sorted(folder.iterdir())}
    for parent in (folder, folder.parent, index):
        sync(parent)
    return SegmentEntry(folder.name, len(batch.documents), len(batch.passages), len(fields), files)


def damaged_files(index: Path, entry: SegmentEntry, names: Sequence[str] = ()) -> list[Path]:
    def is_sound(name: str) -> bool:
        try:
            return open_file(index, entry, name, checksum) == entry.files[name].sha256
        except DamagedIndexError:
            return False

    return [segment_folder(index, entry) / name for name in names or entry.files if not is_sound(name)]


def _seal(path: Path) -> StoredFile:
    sync(path)
    return StoredFile(path.stat().st_size, checksum(path))
