"""Verifies an index's files, and rebuilds what can be derived from its records."""

import shutil
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from retr.indexers.manifest import DAMAGED_FOLDER, MODELS_FOLDER, Manifest, SegmentEntry, read_manifest
from retr.indexers.segment import DOCUMENTS_FILE, damaged_files, open_file, read_live, segment_folder, write_segment
from retr.indexers.snapshot import Reader
from retr.indexers.tables import map_table
from retr.indexers.writer import Writer, exclusive
from retr.ingest.building import Builder
from retr.ingest.document import from_rows
from retr.models.copies import is_copy_sound, restore_copy
from retr.progress import Progress
from retr.settings import Settings


@dataclass(frozen=True)
class Checkup:
    files: int
    damaged: tuple[Path, ...] = ()
    """Still damaged."""
    repaired: tuple[Path, ...] = ()
    beyond_repair: tuple[Path, ...] = ()
    """Those of `damaged` that nothing else in the index can replace."""
    dropped_documents: int = 0
    """How many documents, at most, left the index with segments that were set aside."""


def check(folder: Path) -> Checkup:
    """Takes no lock, so it works on a read-only disk. Files that a writer removes meanwhile are no damage."""
    while True:
        contents = read_manifest(folder)
        manifest = Manifest.parse(contents, folder)
        damaged = {entry.name: damaged_files(folder, entry) for entry in manifest.segments}
        models = _damaged_models(folder, manifest)
        if not (models or any(damaged.values())) or read_manifest(folder) == contents:
            break
    hopeless = [path for entry in manifest.segments for path in damaged[entry.name] if _is_original(path, entry)]
    return Checkup(
        files=sum(len(entry.files) for entry in manifest.segments),
        damaged=(*models, *(path for paths in damaged.values() for path in paths)),
        beyond_repair=tuple(hopeless),
    )


def repair(folder: Path, *, force: bool, wait: float, progress: Progress) -> Checkup:
    read_manifest(folder)  # Taking the lock would create a folder where there is no index.
    with exclusive(folder, wait):
        before, dropped = check(folder), 0
        manifest = Manifest.parse(read_manifest(folder), folder)
        settings = Settings.load(manifest.settings)
        for model in settings.models:
            if not is_copy_sound(model, folder / MODELS_FOLDER):
                restore_copy(model, folder / MODELS_FOLDER)
        for entry in manifest.segments:
            home = segment_folder(folder, entry)
            if not any(path.parent == home for path in before.damaged):
                continue
            if not any(path.parent == home for path in before.beyond_repair):
                replacements = _rebuild(folder, entry, manifest, settings, progress)
            elif force:
                if home.exists():
                    shutil.copytree(home, folder / DAMAGED_FOLDER / entry.name, dirs_exist_ok=True)
                replacements, dropped = [], dropped + entry.documents
            else:
                continue
            position = manifest.segments.index(entry)
            segments = (*manifest.segments[:position], *replacements, *manifest.segments[position + 1 :])
            manifest = replace(manifest, segments=segments)
            manifest.write(folder)
        after = check(folder)
        if before.damaged and not after.damaged:
            Writer(Reader(folder)).merge()
    gone = [path for path in before.damaged if path not in after.damaged and path not in before.beyond_repair]
    return replace(after, repaired=tuple(gone), dropped_documents=dropped)


def _is_original(path: Path, entry: SegmentEntry) -> bool:
    return path.name in (DOCUMENTS_FILE, entry.deletions)


def _damaged_models(folder: Path, manifest: Manifest) -> list[Path]:
    copies = folder / MODELS_FOLDER
    models = Settings.load(manifest.settings).models
    return [copies / str(model.revision) for model in models if not is_copy_sound(model, copies)]


def _rebuild(
    folder: Path, entry: SegmentEntry, manifest: Manifest, settings: Settings, progress: Progress
) -> list[SegmentEntry]:
    rows = np.flatnonzero(read_live(folder, entry)).tolist()
    documents = from_rows(open_file(folder, entry, DOCUMENTS_FILE, map_table), rows)
    builder = Builder(folder, settings, progress, None)
    builder.reuse(manifest.segments)  # It passes over vectors that fail their checksum.
    with closing(builder.batches(documents, len(rows))) as batches:
        return [write_segment(folder, batch, manifest.fields, Counter()) for batch, _ in batches]
