"""Each field's one filter type: how it is chosen, how it may widen, and which values fit it.

A type is a scalar's name, `[type]` for a list, `{name: type}` for an object, or None while only nulls have
been seen. A value that does not fit is NULL for filters and stays in the record.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from retr.indexers.records import composed

FieldType: TypeAlias = "str | list[FieldType] | dict[str, FieldType] | None"
Value = TypeVar("Value")
Fields = dict[str, FieldType]

MAX_FIELDS = 2000  # Objects keyed by data would otherwise make a column of every key.
BUILT_IN_COLUMNS = ("retr_id", "retr_source", "retr_row")

_FROM_STAGE = "retr_stage:"
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?", re.ASCII)
_LOCAL_DATE = re.compile(
    r"(?:\d\d?([/.-])\d\d?\1\d{4}|\d{4}/\d\d?/\d\d?|\d\d? [A-Z][a-z]{2,8} \d{4})( [\d:]+)?$", re.ASCII
)
_NUMBER = re.compile(r"\s*[-+]?\d{1,19}(\.\d+)?\s*", re.ASCII)
_INT64 = range(-(2**63), 2**63)


def new_fields() -> Fields:
    return {"id": "text"}


def stage_field(stage: str, name: str) -> str:
    """The key of a field that a stage gives. A record's field of the same name is another field."""
    return f"{_FROM_STAGE}{stage}:{name}"


def own_name(key: str) -> str:
    return key.split(":", 2)[-1] if key.startswith(_FROM_STAGE) else key


def is_type(kind: object) -> bool:
    if isinstance(kind, list):
        return len(kind) == 1 and not isinstance(kind[0], list) and is_type(kind[0])
    if isinstance(kind, dict):
        return bool(kind) and all(isinstance(name, str) and is_type(inner) for name, inner in kind.items())
    return isinstance(kind, str) and kind in _CONVERTERS


class Survey:
    """Counts the kinds of value in a field, and in the fields beneath it."""

    def __init__(self, budget: list[int] | None = None) -> None:
        self.kinds: Counter[str] = Counter()
        self.children: dict[str, Survey] = {}
        self._budget = budget or [MAX_FIELDS + 1]  # Shared by the whole tree.

    def add(self, value: Any) -> None:
        if isinstance(value, dict):
            self.kinds["object"] += 1
            for name, inner in aligned(value, self.children).items():
                if name not in self.children:
                    if not self._budget[0]:
                        continue
                    self._budget[0] -= 1
                    self.children[name] = Survey(self._budget)
                self.children[name].add(inner)
        elif isinstance(value, list):
            self.kinds["list"] += 1
            for item in _flattened(value):
                self.add(item)
        elif kind := _kind_of(value):
            self.kinds[kind] += 1
            if kind == "quoted number" and "." in value:
                self.kinds["quoted float"] += 1
            elif kind == "text" and isinstance(value, str) and _LOCAL_DATE.match(value):
                self.kinds["local date"] += 1

    def with_local_dates(self) -> list[str]:
        """The fields whose values look like dates, but not in the one form that has a single meaning."""
        return [name for name, child in self.children.items() if child.kinds["local date"] * 2 > child.kinds["text"]]

    def extend(self, fields: Fields) -> Fields:
        """The fields with this survey's added. Known ones keep their place, and their type or a wider one."""
        return self._extend_object(fields, [MAX_FIELDS - count_fields(fields)])

    def _extend_object(self, known: Fields, room: list[int]) -> Fields:
        extended = dict(known)
        for name, child in aligned(self.children, known).items():
            if name not in known:
                if room[0] <= 0:
                    continue
                room[0] -= 1
            extended[name] = child._extend(known.get(name), room)
        return extended

    def _extend(self, known: FieldType, room: list[int]) -> FieldType:
        if isinstance(known, list):
            return [self._extend_item(known[0], room)]
        item = self._extend_item(known, room)
        return [item] if known is None and self.kinds["list"] else item

    def _extend_item(self, known: FieldType, room: list[int]) -> FieldType:
        chosen = known or self._commonest()
        if isinstance(chosen, dict):
            return self._extend_object(chosen, room) or None
        if chosen == "integer" and (self.kinds["float"] or self.kinds["quoted float"]):
            return "float"
        if chosen == "date" and self.kinds["timestamp"]:
            return "timestamp"
        return chosen

    def _commonest(self) -> FieldType:
        kinds = self.kinds
        numbers, dates = kinds["integer"] + kinds["float"], kinds["date"] + kinds["timestamp"]
        # Quoted numbers side with real numbers if there are any. A tie goes to the first: the stricter type.
        votes = {
            "integer": numbers and numbers + kinds["quoted number"],
            "date": dates,
            "boolean": kinds["boolean"],
            "object": kinds["object"],
            "text": kinds["text"] + (0 if numbers else kinds["quoted number"]),
        }
        winner = max(votes, key=votes.__getitem__)
        if not votes[winner]:
            return None
        return {} if winner == "object" else winner


def count_fields(kind: FieldType) -> int:
    if isinstance(kind, list):
        return count_fields(kind[0])
    return sum(1 + count_fields(inner) for inner in kind.values()) if isinstance(kind, dict) else 0


def sql_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """DuckDB takes names that differ only by case for one, so a later one gets a number."""
    used, chosen = set(taken), []
    for name in names:
        candidate = base = composed(own_name(name)).strip().replace("\0", "_") or "_"
        number = 1
        while candidate.lower() in used:
            number += 1
            candidate = f"{base}_{number}"
        used.add(candidate.lower())
        chosen.append(candidate)
    return chosen


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def describe(fields: Fields, taken: Iterable[str] = BUILT_IN_COLUMNS) -> dict[str, str]:
    """Every field's dotted name in SQL, with its type in words."""
    described = {}
    for name, kind in zip(sql_names(fields, taken), fields.values(), strict=True):
        item, prefix = (kind[0], "list of ") if isinstance(kind, list) else (kind, "")
        if isinstance(item, dict):
            if prefix:
                described[name] = "list of objects"
            described |= {f"{name}.{path}": words for path, words in describe(item, ()).items()}
        else:
            described[name] = f"{prefix}{item or 'null'}"
    return described


def fit(value: Any, kind: FieldType, path: str, misfits: Counter[str]) -> Any:
    """The value as its type, with objects as tuples. What does not fit is None, and is counted."""
    if value is None:
        return None
    if isinstance(kind, list):
        if value == "":
            return None
        return [fit(item, kind[0], path, misfits) for item in _flattened([value])]
    if isinstance(kind, dict) and isinstance(value, dict):
        value = aligned(value, kind)
        return tuple(fit(value.get(name), inner, f"{path}.{name}", misfits) for name, inner in kind.items())
    try:
        return _CONVERTERS[kind](value) if isinstance(kind, str) else _refuse(value)
    except (ValueError, TypeError, OverflowError):
        if value not in ("", [], {}):
            misfits[path] += 1
        return None


def aligned(value: dict[str, Value], known: Mapping[str, Any]) -> dict[str, Value]:
    """With each name in its known spelling, unless the object itself has both spellings."""
    if value.keys() <= known.keys():
        return value
    free = {_folded(name): name for name in reversed(list(known)) if name not in value}
    return {name if name in known else free.pop(_folded(name), name): inner for name, inner in value.items()}


@lru_cache(4 * MAX_FIELDS)
def _folded(name: str) -> str:
    return composed(name).strip().lower()


def _flattened(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _flattened(value)
        else:
            yield value


def _kind_of(value: Any) -> str | None:
    if isinstance(value, str):
        if not value:
            return None
        if moment := _DATE.fullmatch(value):
            return "timestamp" if moment[1] else "date"
        return "quoted number" if _NUMBER.fullmatch(value) else "text"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "integer" if value in _INT64 else "text"
    return None if value is None else "float"


def _refuse(value: Any) -> Any:
    raise ValueError(value)


def _to_text(value: Any) -> str:
    if isinstance(value, list | dict):
        _refuse(value)
    return composed(value) if isinstance(value, str) else json.dumps(value)


def _to_float(value: Any) -> float:
    if isinstance(value, bool) or (isinstance(value, str) and not _NUMBER.fullmatch(value)):
        _refuse(value)
    return float(value)


def _to_integer(value: Any) -> int:
    number = _to_float(value)
    if not math.isfinite(number) or not number.is_integer():
        _refuse(value)
    whole = int(value.partition(".")[0]) if isinstance(value, str) else int(value)
    return whole if whole in _INT64 else _refuse(value)


def _to_boolean(value: Any) -> bool:
    return ("false", "true", "0", "1").index(str(value).lower()) % 2 == 1


def _to_timestamp(value: Any) -> datetime:
    moment = datetime.fromisoformat(value if _DATE.fullmatch(value) else "")
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _to_date(value: Any) -> date:
    return _to_timestamp(value).date()


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "text": _to_text,
    "integer": _to_integer,
    "float": _to_float,
    "boolean": _to_boolean,
    "date": _to_date,
    "timestamp": _to_timestamp,
}
