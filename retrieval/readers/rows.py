"""What a reader yields: each record with the place that it came from, or the reason that it is unusable."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from retr.errors import InputError
from retr.indexers.records import Record
from retr.limits import MAX_NESTING

TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"


@dataclass(frozen=True)
class Row:
    place: str
    record: Record
    cells: Sequence[str] | None = None  # The record's values as a table spelt them.


@dataclass(frozen=True)
class BadRow:
    place: str
    reason: str
    excerpt: str = ""

    def error(self) -> InputError:
        names_place = self.reason.startswith((self.place, f"Cannot read {self.place}"))
        return InputError(f"{self.reason}." if names_place else f"{self.place}: {self.reason}.")


def to_row(place: str, value: Any) -> Row | BadRow:
    """Check that a value is a record, and reduce it to what JSON can hold."""
    if not isinstance(value, Mapping):
        kind = "null" if value is None else type(value).__name__
        return BadRow(place, f'a record must be an object such as {{"text": "..."}}, not {kind}', repr(value)[:200])
    try:
        return Row(place, _plain(value, MAX_NESTING))
    except InputError as error:
        return BadRow(place, str(error))


def _plain(value: Any, depth: int) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)  # NaN is how pandas writes a missing value.
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        if not depth:
            raise InputError(TOO_DEEP)
        if isinstance(value, Mapping):
            return {str(name): _plain(inner, depth - 1) for name, inner in value.items()}
        if type(value) is list and set(map(type, value)) == {float} and math.isfinite(sum(value)):
            return list(value)  # A vector has hundreds.
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [_plain(item, depth - 1) for item in items]
    return _plain(_from_python(value), depth)


def _from_python(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):  # As a number where that loses no digit.
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, UUID | PurePath | timedelta):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays.
        return (
            value.astype("datetime64[us]") if str(getattr(value, "dtype", "")) == "datetime64[ns]" else value
        ).tolist()
    if isinstance(value, str | int):  # Enumerations and other subclasses.
        return json.loads(json.dumps(value))
    raise InputError(f"a value of type {type(value).__name__} cannot be stored; convert it to text or a number")
