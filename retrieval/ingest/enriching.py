"""Runs an index's stages on documents, except where their annotations are on the disk already."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from retr.enrich import stage
from retr.enrich.finding import Stages, StageSettings, require
from retr.enrich.running import in_groups, run_stage
from retr.indexers import records
from retr.indexers.fields import BUILT_IN_COLUMNS, Fields, sql_names, stage_field
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.reuse import KnownAnnotations
from retr.ingest.document import Document
from retr.settings import Settings
from retr.text.mending import mend

_SPAN: Fields = {"start": "integer", "end": "integer", "text": "text", "label": "text", "cluster": "integer"}
_SPAN_TEXT = 200  # Characters. A span may be a whole section.

log = logging.getLogger(__name__)


@dataclass
class Enriched:
    document: Document
    title: str
    body: str
    sections: list[dict[str, Any]]
    stages: dict[str, Any]  # As stored: for each stage, its `key`, and its `fields` and `additions` unless it skipped.

    def stored(self) -> bytes:
        return records.dump(self.stages) if self.stages else b""

    def additions(self, start: int, end: int, held: str) -> list[str]:
        """For the passage between two offsets: what the stages add and it lacks, the most often added first."""
        words, starts, ends = self._additions
        if not words:
            return []
        counts = Counter(words[n] for n in np.flatnonzero((starts < end) & (np.maximum(ends, starts + 1) > start)))
        held = " ".join(held.lower().split())
        return [added for added, _ in counts.most_common() if not _contains(held, added.lower())]

    @cached_property
    def _additions(self) -> tuple[list[str], Any, Any]:
        rows = [row for own in self.stages.values() for row in own.get("additions", ())]
        return [row[2] for row in rows], np.array([row[0] for row in rows]), np.array([row[1] for row in rows])


class Enricher:
    def __init__(self, index: Path, settings: Settings, given: Stages | None) -> None:
        self.known = KnownAnnotations(index)
        self.annotated: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self._stages, self._language = {held.name: held for held in settings.stages}, settings.language
        # Only when there is work for it, so that a repair needs no stage.
        self._open: Callable[[str], stage.Stage] = cache(
            lambda name: require(self._stages[name], given, index / MODELS_FOLDER)
        )

    def enrich(self, documents: Iterable[Document]) -> Iterator[Enriched]:
        plain = (Enriched(document, *document.parts(), {}) for document in documents)
        if not self._stages:
            yield from plain
            return
        for group in in_groups(plain, lambda each: len(each.body)):
            known = [list(self.known.get(each.document.id)) for each in group]
            for held in self._stages.values():
                for each, earlier in zip(group, known, strict=True):
                    key = self._key(held, each)
                    matching = (own[held.name] for own in earlier if own.get(held.name, {}).get("key") == key)
                    each.stages[held.name] = next(matching, {"key": key})
                self._annotate(held, [each for each in group if "fields" not in each.stages[held.name]])
                self.skipped[held.name] += sum(each.stages[held.name]["fields"] is None for each in group)
            yield from group

    def _annotate(self, held: StageSettings, group: list[Enriched]) -> None:
        if not group:
            return
        documents = [
            stage.Document(each.document.id, each.body, each.title, records.load_well_formed(each.document.record))
            for each in group
        ]
        for each, found in zip(group, run_stage(self._open(held.name), held, documents, self._language), strict=True):
            each.stages[held.name] |= _stored(held.name, found, each.body) if found else {"fields": None}
            self.annotated[held.name] += found is not None

    def _key(self, held: StageSettings, each: Enriched) -> str:
        read = records.dump({"text": [each.title, each.body]}) + (b"" if held.text_only else each.document.record)
        return records.long_key_of(f"{held.identity} {self._language}\n".encode() + read)


def with_stage_fields(fields: Fields, stages: Sequence[StageSettings]) -> Fields:
    """The fields that stages give come after the records' own, so that a record's keeps its name in a clash."""
    wanted: dict[str, tuple[str, str, Any]] = {}
    for held in stages:
        own = {**held.fields, f"{held.name}_spans": [_SPAN]}
        wanted |= {stage_field(held.name, name): (held.name, name, kind) for name, kind in own.items()}
    extended = fields | {key: kind for key, (_, _, kind) in wanted.items()}
    for key, column in zip(extended, sql_names(extended, BUILT_IN_COLUMNS), strict=True):
        if key in wanted and key not in fields and column != wanted[key][1]:
            log.warning("There is already a field %s, so that of the stage %s is %s.", *wanted[key][1::-1], column)
    return extended


def _stored(name: str, found: stage.Annotation, text: str) -> dict[str, Any]:
    spans = [
        {
            "start": int(span.start),
            "end": int(span.end),
            "text": text[span.start : min(span.end, span.start + _SPAN_TEXT)],
            "label": str(span.label),
            "cluster": span.cluster and int(span.cluster),
        }
        for span in found.spans
    ]
    additions = ([int(each.start), int(each.end), " ".join(mend(str(each.words)).split())] for each in found.additions)
    return {"fields": {**found.fields, f"{name}_spans": spans}, "additions": [row for row in additions if row[2]]}


def _contains(text: str, words: str) -> bool:
    """As whole words, in the scripts that put spaces between them."""
    return words in text and bool(re.search(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])", text))
