"""JSON Lines, and JSON that is an array, an object that wraps one, or an object keyed by id."""

import json
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

from retr.errors import InputError
from retr.layout import Layout, lookup
from retr.limits import MAX_JSON_BYTES
from retr.readers.rows import TOO_DEEP, BadRow, Row, to_row
from retr.readers.streams import lines_of, whole_text

_WRAPPER_NAMES = ("data", "items", "records", "results", "documents", "docs", "rows", "hits", "corpus")
_NEXT_VALUE = re.compile(r"\S")

log = logging.getLogger(__name__)


class _RepeatedKeys(dict[str, Any]):
    """Keeps every pair, so that two records under one id are both seen."""

    pairs: list[tuple[str, Any]]


def read_json(text: TextIO, label: str, named: tuple[str, ...], *, named_as_lines: bool) -> Iterator[Row | BadRow]:
    """Each of the two is often saved under the other's name, so the contents decide.

    An object that has one of the fields that the user `named` is a record.
    """
    if _is_lines(text, label, named_as_lines):
        return _read_lines(text, label)
    return _read_whole(whole_text(text, label, MAX_JSON_BYTES), label, named)


def _is_lines(text: TextIO, label: str, named_as_lines: bool) -> bool:
    text.seek(0)
    opening = text.read(4096).lstrip("\ufeff \t\n")
    if not named_as_lines and (opening.startswith("[") or "\n" not in opening + text.read(1 << 20).rstrip()):
        return False
    first, *more = list(islice((line.strip() for line in lines_of(text, label) if line.strip()), 2)) or [""]
    if named_as_lines:
        return not (first in ("[", "{") or (first.startswith("[") and (not more or first.endswith(","))))
    return bool(more) and (
        first.endswith("}") or (first.startswith('{"') and more[0].startswith('{"') and more[0].endswith("}"))
    )


def _read_lines(text: TextIO, label: str) -> Iterator[Row | BadRow]:
    for number, line in enumerate(lines_of(text, label), 1):
        if line.strip():
            place = f"{label}, line {number}"
            try:
                yield to_row(place, json.loads(line))
            except (ValueError, RecursionError) as error:
                yield BadRow(place, _reason(error), line.rstrip("\n"))


def _read_whole(text: str, label: str, named: tuple[str, ...]) -> Iterator[Row | BadRow]:
    decoder, values, position = json.JSONDecoder(object_pairs_hook=_to_object), [], 0
    while start := _NEXT_VALUE.search(text, position):  # jq prints one value after another.
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise InputError(f"{label}{line}: {_reason(error)}.") from None
        values.append(value)
    if len(values) != 1 and all(isinstance(value, list) for value in values):
        values = [[item for value in values for item in value]]
    is_container = len(values) == 1 and not _is_record(values[0], named)
    for place, value in _records_in(values[0] if is_container else values, label):
        yield to_row(f"{label}, {place}", {"text": value} if isinstance(value, str) else value)


def _is_record(value: Any, named: tuple[str, ...]) -> bool:
    """A wrapper may well have a name or a description, but not an id beside them, or a text."""
    if not isinstance(value, dict) or all(isinstance(item, dict) for item in value.values()):
        return False
    has_body = any(isinstance(lookup(value, name), str) for name in ("text", "content", "body", *named))
    has_own_id = bool(Layout().id_fields(value)) and not set(_WRAPPER_NAMES) & set(value)
    return has_body or (has_own_id and bool(Layout().text_fields(value).body))


def _records_in(value: Any, label: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        yield from ((f"record {number}", item) for number, item in enumerate(value, 1))
        return
    if not isinstance(value, dict):
        raise InputError(f"{label} holds a single value, not records.")
    arrays, inner = dict(_arrays_in(value, depth=3)), list(value.values())
    are_objects = all(isinstance(item, dict) for item in inner)
    if are_objects and len(inner) == 1 and inner[0] and all(isinstance(item, dict) for item in inner[0].values()):
        yield from _records_in(inner[0], label)
    elif are_objects and Layout().text_fields(value).body and all(map(str.isdecimal, inner[0])):
        by_row = [{name: column.get(row) for name, column in value.items()} for row in inner[0]]  # As pandas writes.
        yield from _records_in(by_row, label)
    elif are_objects and (any(map(_has_text, inner)) or len({path[-1] for path in arrays}) < max(len(arrays), 1)):
        yield from _keyed(value)
    elif arrays:
        yield from _records_in(_choose_array(arrays, label), label)
    elif all(isinstance(item, str) for item in inner) and not (_has_text(value) or Layout().id_fields(value)):
        yield from _keyed(value)
    elif not any(value.get(name) == [] for name in _WRAPPER_NAMES):
        yield "record 1", value


def _keyed(value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for number, (key, item) in enumerate(value.pairs if isinstance(value, _RepeatedKeys) else value.items(), 1):
        record = {"text": item} if isinstance(item, str) else item
        own = Layout().id_fields(record)
        if not own:
            record = {"id": key} | record | {"id": key}
        elif str(record[own[0]]) != key:
            record = {"key": key} | record
        yield f"record {number}", record


def _arrays_in(value: dict[str, Any], depth: int) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for name, item in value.items():
        if isinstance(item, list) and any(isinstance(element, dict) for element in item[:100]):
            yield (name,), item
        elif isinstance(item, dict) and depth > 1:
            yield from (((name, *path), array) for path, array in _arrays_in(item, depth - 1))


def _choose_array(arrays: dict[tuple[str, ...], list[Any]], label: str) -> list[Any]:
    usual = [path for path in arrays if path[-1].lower() in _WRAPPER_NAMES]
    chosen = usual or list(arrays)
    if len(chosen) > 1:
        names = [".".join(path) for path in chosen[:10]]
        raise InputError(
            f"{label} has several arrays of records: {', '.join(names)}. Pick one, as in "
            f"`jq .{names[0]} FILE | retr index - --source NAME`."
        )
    log.info("%s: records from the array %s.", label, ".".join(chosen[0]))
    return arrays[chosen[0]]


def _has_text(value: dict[str, Any]) -> bool:
    return any(isinstance(value[name], str) for name in Layout().text_fields(value).names)


def _to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        value = _RepeatedKeys(pairs)
        value.pairs = pairs
    return value


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        column = error.colno if error.pos < len(error.doc) else len(error.doc.rstrip().rpartition("\n")[2]) + 1
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {column})"
    return TOO_DEEP if isinstance(error, RecursionError) else "a number has too many digits"
