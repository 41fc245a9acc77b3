"""Tells a source or a document that has moved from one that has gone."""

import logging
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from retr.indexers import records
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows
from retr.ingest.document import NAMES, Document, from_rows
from retr.ingest.validation import Validated
from retr.settings import SourceSettings, settings_of

log = logging.getLogger(__name__)


def former_paths(
    run: Validated, snapshot: Snapshot, visible: Mask, identical: Counter[tuple[str, str]]
) -> dict[str, tuple[str, ...]]:
    """For each of a run's folders, the paths that no longer exist and most of whose documents it has, unchanged.

    `identical` counts the run's unchanged documents by their new source and their old one.
    """
    if not (folders := [report.source.name for report in run.reports if _is_folder(report.source.name)]):
        return {}
    stored, held, found = settings_of(snapshot).sources, snapshot.showing(visible).documents_by_source(), {}
    for name in folders:
        earlier = stored[name].formerly if name in stored else ()
        taken = [old for (new, old), count in identical.items() if new == name and 2 * count > held[old]]
        candidates = [*earlier, *taken, *(path for old in taken if old in stored for path in stored[old].formerly)]
        found[name] = tuple(old for old in dict.fromkeys(candidates) if old in held and _has_gone(old))
        for old in set(found[name]).intersection(taken):
            log.info("%s has gone, and %s takes its place.", old, name)
        for other in held.keys() - {name} if name not in held else ():
            if (Path(name).is_relative_to(other) or Path(other).is_relative_to(name)) and _is_folder(other):
                log.warning("%s overlaps the source %s, so files in both are indexed twice.", name, other)
    return found


def with_former_paths(
    sources: dict[str, SourceSettings], found: dict[str, tuple[str, ...]], run: Validated
) -> dict[str, SourceSettings]:
    """A path that is indexed again is a source of its own again."""
    in_use = {report.source.name for report in run.reports}
    return {
        name: replace(held, formerly=tuple(path for path in found.get(name, held.formerly) if path not in in_use))
        for name, held in sources.items()
    }


def count_renamed(run: Validated, added: Rows, snapshot: Snapshot, gone: Rows) -> int:
    """How many of the documents that have gone come back under another id, with the same text."""
    leaving = (Document(*(snapshot.documents.values(name, row)[0] for name in NAMES)) for row in gone[:, None])
    coming = Counter(filter(None, map(_key_of_text, from_rows(run.table, added))))
    return (Counter(filter(None, map(_key_of_text, leaving))) & coming).total()


def _is_folder(source: str) -> bool:
    return Path(source).is_absolute() and Path(source).is_dir()


def _has_gone(source: str) -> bool:
    """The name of a glob, or of a workbook's sheet, is never a path that exists."""
    return Path(source).is_absolute() and not set("*?[#").intersection(source) and not os.path.lexists(source)


def _key_of_text(document: Document) -> int | None:
    body = document.parts()[1]
    return records.key_of(body.encode()) if body else None
