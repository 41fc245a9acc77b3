"""The rows that a conversation is about, in DuckDB."""

from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import duckdb
import pyarrow as pa

from retr.tasks.dialogue.dialogues import ANY
from retr.tasks.dialogue.wording import CLOCK, WORD, heard, name_of, plain, quantity, squash, squash_word

Row = dict[str, str]
"""By each column's one-word name. An unknown value is left out."""
Conditions = tuple[tuple[str, str, str], ...]
"""Each is a column, a comparison and a value."""

EQUAL, AT_LEAST, AT_MOST = "=", ">=", "<="

_UNKNOWN = ("", "?", "-", "n/a", "unknown")
_CLOSE = 0.85


class Table:
    def __init__(self, label: str, records: Iterable[Mapping[str, Any]]) -> None:
        self.label = label
        self.rows: list[Row] = []
        given: dict[str, None] = {}
        for record in records:
            self.rows.append(to_row(record))
            given |= dict.fromkeys(record)
        self.labels = {name_of(name): name.lower().replace("_", " ") for name in given}
        self._known = Counter(column for row in self.rows for column in row)
        self.columns = list(self._known)
        self.values = {c: {squash(row[c]): row[c] for row in self.rows if c in row} for c in self.columns}
        cells: dict[str, Any] = {"position": pa.array(range(len(self.rows)), pa.int64())}
        for number, column in enumerate(self.columns):
            texts = [row.get(column) for row in self.rows]
            cells[f"text{number}"] = pa.array([text and squash(text) for text in texts], pa.string())
            cells[f"amount{number}"] = pa.array([text and quantity(text) for text in texts], pa.float64())
        self._connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
        self._connection.from_arrow(pa.table(cells)).create("cells")
        self.find = lru_cache(4096)(self._find)
        self.spelling = lru_cache(4096)(self._spelling)

    def variety(self, column: str) -> float:
        """The share of a column's known values that differ."""
        return len(self.values[column]) / self._known[column]

    def conditions(self, wanted: Mapping[str, str], comparisons: Mapping[str, str]) -> Conditions:
        """Slots that are no column, such as the number of guests, do not narrow the rows."""
        found = []
        for slot, value in sorted(wanted.items()):
            if slot in self.values and value != ANY:
                comparison = comparisons.get(slot, EQUAL)
                if comparison == EQUAL:
                    found.append((slot, EQUAL, self.spelling(slot, value)))
                elif quantity(value) is not None:
                    is_hour = value.isdecimal() and CLOCK.match(heard(next(iter(self.values[slot].values()))))
                    found.append((slot, comparison, f"{value:0>2}:00" if is_hour else value))
        return tuple(found)

    def _find(self, conditions: Conditions) -> tuple[int, ...]:
        """The positions of the rows, nearest to a bound first."""
        tests, order = ["true"], []
        parameters: list[str | float | None] = []
        for column, comparison, value in conditions:
            number = self.columns.index(column)
            if comparison == EQUAL:
                tests.append(f"text{number} = ?")
                parameters.append(squash(value))
            else:
                tests.append(f"amount{number} {AT_LEAST if comparison == AT_LEAST else AT_MOST} ?")
                order.append(f"amount{number} {'ASC' if comparison == AT_LEAST else 'DESC'}")
                parameters.append(quantity(value))
        sql = f"SELECT position FROM cells WHERE {' AND '.join(tests)} ORDER BY {', '.join([*order, 'position'])}"
        with self._connection.cursor() as cursor:
            return tuple(position for (position,) in cursor.execute(sql, parameters).fetchall())

    def _spelling(self, column: str, value: str) -> str:
        """The table's form of a value, or the value itself if the table has nothing like it."""
        known, key = self.values[column], squash(value)
        if key in known or not any(map(str.isalpha, key)):
            return known.get(key, value)
        digits = list(filter(str.isdigit, key))  # One digit makes another train or another room.
        alike = [other for other in known if list(filter(str.isdigit, other)) == digits]
        close = get_close_matches(key, alike, 1, _CLOSE)
        if not close:
            words = _words(value)
            close = [other for other, text in known.items() if words <= _words(text)]
            # A model pads a name with words that it remembers, as in "elm lodge guest house".
            close = close or [other for other in alike if len(own := _words(known[other])) > 1 and own <= words]
        return known[close[0]] if len(close) == 1 else value


def _words(value: str) -> set[str]:
    return set(map(squash_word, WORD.findall(plain(value)))) - {"the"}


def to_row(record: Mapping[str, Any]) -> Row:
    row = {}
    for column, value in record.items():
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int | float) and str(value).strip().lower() not in _UNKNOWN and name_of(column):
            row[name_of(column)] = " ".join(str(value).split())
    return row
