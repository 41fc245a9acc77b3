"""One side of a comparison: its records, their ids, and their columns."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from retr.errors import InputError
from retr.indexers.records import Record
from retr.layout import Layout, lookup, nearest_name, plain_name, read_id, text_of
from retr.matching.columns import Column
from retr.matching.judges import Judge
from retr.matching.meanings import Meanings
from retr.matching.results import Look
from retr.models.encoder import Encoder
from retr.progress import Progress
from retr.ranking.hits import Hit
from retr.readers.options import ReadOptions
from retr.readers.rows import Row
from retr.readers.sources import Data, is_python_list, one_a_line, read_records

Fields = tuple[str, ...]

_USUAL = Layout()

log = logging.getLogger(__name__)


class Table:
    def __init__(self, label: str, records: list[Record], ids: list[str], id_fields: Fields = ()) -> None:
        self.label, self.records, self.ids, self.id_fields = label, records, ids, id_fields
        self.own_key: Fields | None = None  # The text that is known to identify a record, where there is one.
        self.judge: Judge | None = None  # The encoder that must be used, where there is one.
        self.spellings: dict[int, Record] = {}  # By row, the cells that do not print back as they were written.
        self._columns: dict[Fields, Column] = {}

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records for name in record))

    @property
    def look(self) -> Look:
        """A result has an id of its own, so a column that is just that would repeat it."""
        return Look(
            [name for name in self.names if (name,) != self.id_fields or plain_name(name) != "id"], self.spellings
        )

    @property
    def comparable_names(self) -> list[str]:
        return [name for name in self.names if name not in self.id_fields]

    def identify(self, fields: Fields) -> None:
        """Take the ids from these fields. A row that has none is called by its number."""
        self.id_fields = fields
        for row, record in enumerate(self.records if fields else ()):
            try:
                self.ids[row] = read_id(record, fields)
            except InputError:
                self.ids[row] = f"row {row + 1}"
        if repeats := len(self) - len(set(self.ids)):
            log.warning("%s: %s rows repeat an earlier row's id.", self.label, f"{repeats:,}")

    def column(self, fields: Fields) -> Column:
        if fields not in self._columns:
            self._columns[fields] = Column(self._values(fields))
        return self._columns[fields]

    def meanings(self, fields: Fields, column: Column, encoder: Encoder, progress: Progress) -> Meanings:
        return Meanings(column, encoder, progress)

    def title_and_body(self, row: int, layout: Layout = _USUAL) -> tuple[str, str]:
        return layout.text_fields(self.records[row]).read(self.records[row])

    def has(self, fields: Iterable[str]) -> bool:
        return all(any(lookup(record, name) is not None for record in self.records) for name in fields)

    def require(self, fields: Iterable[str]) -> None:
        for name in fields:
            if self.records and not self.has([name]):
                problem = "is empty in" if name in self.names else "is not in"
                hint = "" if name in self.names else nearest_name(name, self.names)
                raise InputError(f"The column {name!r} {problem} {self.label}{hint}.")

    def _values(self, fields: Fields) -> list[Any]:
        if len(fields) == 1:
            return [lookup(record, fields[0]) for record in self.records]
        return [" ".join(text_of(lookup(record, name)) for name in fields) for record in self.records]


def read_table(data: Data, label: str, id_fields: Fields, text_fields: Fields, options: ReadOptions) -> Table:
    """Without ids, a file's rows count from 1, and Python's from 0."""
    is_path = isinstance(data, str | os.PathLike)
    label = str(data) if is_path else label
    options = one_a_line(data, replace(options, may_be_lines=True, verbatim=options.verbatim + id_fields + text_fields))
    rows = list(read_records(data if is_path else as_records(data), options))
    if not rows:
        raise InputError(f"There are no records in {label}.")
    table = Table(label, [row.record for row in rows], [str(number + is_path) for number in range(len(rows))])
    table.spellings = {number: found for number, row in enumerate(rows) if (found := _spellings(row))}
    table.require(id_fields + text_fields)
    for row in rows if id_fields else ():
        try:
            read_id(row.record, id_fields)
        except InputError as error:
            raise InputError(f"{row.place}: {error}.") from None
    table.identify(id_fields or next(filter(None, map(_USUAL.id_fields, table.records)), ()))
    return table


def _spellings(row: Row) -> Record:
    """A negative number stays a number, since text that begins with a minus is guarded as a formula."""
    cells = zip(row.record.items(), row.cells or (), strict=False)
    return {name: cell for (name, value), cell in cells if cell and cell != str(value) and cell[0] not in "-+"}


def as_records(data: Any) -> Any:
    """In a list, a string is a text and not a path, and a missing value is a blank text."""
    if hasattr(data, "to_pylist") and not hasattr(data, "schema"):
        data = data.to_pylist()
    if is_python_list(data) or getattr(data, "ndim", None) == 1 or type(data).__name__ in ("Series", "Column"):
        return [_as_record(item) for item in data]
    return data


def _as_record(item: Any) -> Any:
    if isinstance(item, Hit):
        return item.metadata | {"id": item.id, "title": item.title, "text": item.text}
    return item if isinstance(item, Mapping | os.PathLike) else {"text": item}
