"""Looks at documents without a query: as they were given, with their annotations, or counted by a field's values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retr.errors import QueryError
from retr.indexers import records
from retr.indexers.fields import Fields, describe
from retr.indexers.filters import Params, Step, Where, path_to
from retr.indexers.records import Record
from retr.indexers.segment import DOCUMENTS_FILE
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Rows
from retr.layout import ID_NAMES, LINE_FIELD, load_text_fields, plain_name
from retr.results import Results
from retr.settings import settings_of

Ids = str | int | Iterable[str | int]

_FACET_TYPES = ("text", "integer", "boolean")
_MOST_FACETS = 40
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Stored:
    id: str
    title: str
    text: str
    """What offsets refer to."""
    record: Record
    annotations: dict[str, dict[str, Any] | None]
    """Each stage's fields, with its `spans`. None where a stage skipped the document."""


@dataclass(frozen=True)
class FacetValue:
    value: Any
    count: int


def listed_ids(ids: Ids | None) -> list[str] | None:
    if ids is None:
        return None
    return list(map(str, ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]))


def rows_of(snapshot: Snapshot, ids: Sequence[str] | None, where: Where | None, params: Params | None) -> Rows:
    """In the order of the ids, if they are given."""
    if ids is None:
        return snapshot.selected(where, params)
    rows = np.array([row for row in dict.fromkeys(snapshot.locate(ids).tolist()) if row >= 0], np.int64)
    return rows[snapshot.passing(where, params)[rows]]


def verified_rows(snapshot: Snapshot, where: Where | None, params: Params | None) -> tuple[Snapshot, Rows]:
    """An export may be the only backup, so it must not pass damage on."""
    snapshot.verify(names=[DOCUMENTS_FILE])
    return snapshot, rows_of(snapshot, None, where, params)


def records_of(snapshot: Snapshot, rows: Rows) -> Iterator[Record]:
    field = settings_of(snapshot).vector_field
    for start in range(0, len(rows), 256):
        columns = (snapshot.documents.values(name, rows[start : start + 256]) for name in ("record", "vector"))
        for contents, vector in zip(*columns, strict=True):
            yield records.with_vector(records.load(contents), field, vector)


def stored(snapshot: Snapshot, rows: Rows) -> Results[Stored]:
    columns = (snapshot.documents.values(name, rows) for name in ("id", "text_fields", "record", "annotations"))
    return Results(map(_stored, *columns))


def _stored(identifier: str, text_fields: str, contents: bytes, annotations: bytes) -> Stored:
    record = records.load_well_formed(contents)
    stages = {
        stage: found["fields"] and {"spans" if n == f"{stage}_spans" else n: v for n, v in found["fields"].items()}
        for stage, found in (records.load_well_formed(annotations) if annotations else {}).items()
    }
    return Stored(identifier, *load_text_fields(text_fields).read(record), record, stages)


def facets(snapshot: Snapshot, rows: Rows, names: tuple[str, ...], limit: int) -> dict[str, list[FacetValue]]:
    fields = snapshot.manifest.fields
    paths = {name: path_to(name, fields) for name in names} or _labelling(snapshot, fields)
    for name, path in paths.items():
        if isinstance(kind := path[-1][1], dict) or (isinstance(kind, list) and isinstance(kind[0], dict)):
            raise QueryError(f"`{name}` is an object. Name one of its fields, with a dot.")
    counts = snapshot.whole.metadata.commonest(list(paths.values()), rows, limit)
    found = {name: [FacetValue(*pair) for pair in pairs] for name, pairs in zip(paths, counts, strict=True)}
    return found if names else {name: values for name, values in found.items() if _narrows(values, paths[name], rows)}


def _labelling(snapshot: Snapshot, fields: Fields) -> dict[str, list[Step]]:
    """The fields that may hold labels: not ids, the text itself, or what a list of objects has."""
    layouts = {layout for table in snapshot.documents.tables for layout in table["text_fields"].dictionary.to_pylist()}
    unfit = {
        *ID_NAMES,
        LINE_FIELD,
        *(plain_name(name) for layout in layouts for name in load_text_fields(layout).names),
    }
    paths: dict[str, list[Step]] = {}
    for name, kind in describe(fields).items():
        if (
            kind.removeprefix("list of ") in _FACET_TYPES
            and plain_name(name) not in unfit
            and len(paths) < _MOST_FACETS
        ):
            path = path_to(name, fields)
            paths |= {} if any(isinstance(owner, list) for _, owner in path[:-1]) else {name: path}
    return paths


def _narrows(values: list[FacetValue], path: list[Step], rows: Rows) -> bool:
    """Not if it is prose, or if every one of many documents has its own value."""
    if not values or any(len(str(each.value)) > _LONGEST_LABEL for each in values):
        return False
    return values[0].count > 1 or isinstance(path[-1][1], list) or len(values) < min(len(rows), 4) or len(rows) == 1
