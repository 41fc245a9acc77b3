"""One immutable folder of documents, passages, vectors, postings and metadata."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from retr.errors import DamagedIndexError
from retr.indexers import vectors
from retr.indexers.batch import Batch
from retr.indexers.devices import may_load_faiss
from retr.indexers.fields import Fields
from retr.indexers.files import checksum, sync, two_at_a_time, unique_name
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
        self.effort = entry.effort
        # Mapped now and read at the first search by vector, since FAISS takes longer to import than a search takes.
        stored = open_file(index, entry, CANDIDATES_FILE, _map_bytes) if entry.effort else None
        self.dense = vectors.VectorSearch(
            open_file(index, entry, VECTORS_FILE, map_vectors),
            vectors.Effort(**entry.effort) if entry.effort else None,
            partial(_read_candidates, stored, self.folder / CANDIDATES_FILE),
        )


def _read_candidates(stored: pa.Buffer, path: Path) -> Any:
    import faiss

    try:
        return faiss.read_index(faiss.PyCallbackIOReader(pa.BufferReader(stored).read))
    except RuntimeError as error:
        raise damaged(path, f"cannot be read by FAISS {faiss.__version__}") from error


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

    folder = new_folder(index)
    two_at_a_time(
        call,
        [
            partial(write_metadata, folder / METADATA_FILE, batch.documents, fields, misfits),
            partial(_write_arrays, folder, batch),
        ],
    )
    return seal(folder, len(batch.documents), len(batch.passages), fields)


def _write_arrays(folder: Path, batch: Batch) -> None:
    for name, table in (
        (DOCUMENTS_FILE, with_lookup(batch.documents.unify_dictionaries())),
        (PASSAGES_FILE, with_lookup(batch.passages)),
        (WORDS_FILE, pa.table(batch.postings.to_arrow())),
    ):
        with (folder / name).open("wb") as file:
            write_table(file, table)
    np.save(folder / VECTORS_FILE, batch.vectors)


def new_folder(index: Path) -> Path:
    (folder := index / SEGMENTS_FOLDER / unique_name()).mkdir(parents=True)
    return folder


def seal(folder: Path, documents: int, passages: int, fields: Fields) -> SegmentEntry:
    paths = sorted(folder.iterdir())
    files = {path.name: file for path, file in zip(paths, two_at_a_time(_seal, paths), strict=True)}
    for parent in (folder, *folder.parents[:2]):
        sync(parent)
    return SegmentEntry(folder.name, documents, passages, len(fields), files)


def needs_candidates(entry: SegmentEntry) -> bool:
    return entry.effort is None and entry.passages >= vectors.APPROXIMATE_FROM and may_load_faiss()


def with_candidates(index: Path, entry: SegmentEntry) -> SegmentEntry:
    from retr.indexers.candidates import write_candidates

    path = segment_folder(index, entry) / CANDIDATES_FILE
    if not (effort := write_candidates(path, open_file(index, entry, VECTORS_FILE, map_vectors))):
        return replace(entry, effort={})
    files = entry.files | {path.name: _seal(path)}
    sync(path.parent)
    return replace(entry, files=files, effort=asdict(effort))


def damaged_files(index: Path, entry: SegmentEntry, names: Sequence[str] = ()) -> list[Path]:
    def is_sound(name: str) -> bool:
        try:
            if open_file(index, entry, name, checksum) != entry.files[name].sha256:
                return False
            if name == CANDIDATES_FILE and may_load_faiss():  # Another version of FAISS may have written it.
                open_file(index, entry, name, lambda path: _read_candidates(_map_bytes(path), path))
            return True
        except DamagedIndexError:
            return False

    checked = zip(names or entry.files, two_at_a_time(is_sound, names or entry.files), strict=True)
    return [segment_folder(index, entry) / name for name, sound in checked if not sound]


def _seal(path: Path) -> StoredFile:
    sync(path)
    return StoredFile(path.stat().st_size, checksum(path))
