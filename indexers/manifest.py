"""The one file that says what an index holds. Replacing it is the commit."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from retr.errors import DamagedIndexError, IndexNotFoundError, StoreError
from retr.indexers.fields import Fields, new_fields
from retr.indexers.files import patiently, replace_file

FORMAT_VERSION = 1

# Everything is prefixed, so that an index can share a folder with other files.
MANIFEST_FILE = "retr-manifest.json"
SEGMENTS_FOLDER = "retr-segments"
MODELS_FOLDER = "retr-models"
DAMAGED_FOLDER = "retr-damaged"
INCOMING_FOLDER = "retr-incoming"
LOCK_FILE = "retr-writer.lock"
HOLDER_FILE = "retr-writer.txt"
SKIPPED_FILE = "retr-skipped.jsonl"
OWN_NAMES = (
    *(MANIFEST_FILE, LOCK_FILE, HOLDER_FILE, SKIPPED_FILE),
    *(SEGMENTS_FOLDER, MODELS_FOLDER, DAMAGED_FOLDER, INCOMING_FOLDER),
)


@dataclass(frozen=True)
class StoredFile:
    size: int
    sha256: str


@dataclass(frozen=True)
class SegmentEntry:
    name: str
    documents: int
    passages: int
    field_count: int  # The index's fields only grow, and the segment has the first this many.
    files: dict[str, StoredFile]
    deletions: str | None = None  # The one of `files` that marks deleted documents.
    effort: dict[str, Any] | None = None  # How to search its FAISS index. Empty if it is to have none.

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())


@dataclass(frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    settings: dict[str, Any] = field(default_factory=dict)  # The SDK's; storage does not read them.
    fields: Fields = field(default_factory=new_fields)
    segments: tuple[SegmentEntry, ...] = ()
    staged: tuple[SegmentEntry, ...] = ()  # Built by an unfinished rebuild, and invisible to readers.

    @classmethod
    def parse(cls, contents: bytes, folder: Path) -> "Manifest":
        try:
            stored = json.loads(contents)
            if stored["format_version"] > FORMAT_VERSION:
                raise StoreError(
                    f"The index in {folder} has format version {stored['format_version']}, and this retr reads "
                    f"up to version {FORMAT_VERSION}. Upgrade retr to open it."
                )
            entries = {key: tuple(map(parse_entry, stored[key])) for key in ("segments", "staged")}
            return cls(**stored | entries)
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedIndexError(
                f"{folder / MANIFEST_FILE} is damaged ({error}). Restore it from a backup."
            ) from None

    def serialise(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    def write(self, folder: Path) -> None:
        replace_file(folder / MANIFEST_FILE, self.serialise())


def read_manifest(folder: Path) -> bytes:
    try:
        return patiently((folder / MANIFEST_FILE).read_bytes)
    except (FileNotFoundError, NotADirectoryError):
        if (folder / SEGMENTS_FOLDER).exists() and not (folder / MANIFEST_FILE).exists():
            # The first manifest precedes the first segment. A writer that took this for a new index would
            # clear the segments away.
            raise DamagedIndexError(f"{folder / MANIFEST_FILE} is missing. Restore it from a backup.") from None
        raise IndexNotFoundError(
            f"There is no index in {folder}. Build one with `retr index FILE`, or name another with --index."
        ) from None
    except OSError as error:
        raise StoreError(f"Cannot read {folder / MANIFEST_FILE}: {error.strerror}.") from error


def parse_entry(stored: dict[str, Any]) -> SegmentEntry:
    stored["files"] = {name: StoredFile(**file) for name, file in stored["files"].items()}
    return SegmentEntry(**stored)
