"""Writes records as JSON Lines, CSV, TSV, xlsx or Parquet. In a spreadsheet, text stays text."""

import csv
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from retr.errors import InputError, UsageError
from retr.indexers import records
from retr.indexers.files import replacing
from retr.indexers.records import Record
from retr.readers.delimited import guard
from retr.readers.options import FORMATS_BY_SUFFIX
from retr.text.mending import well_formed

Records = Callable[[], Iterable[Record]]

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_ROWS_MEASURED, _WIDEST, _BUTTON_WIDTH = 200, 55, 4
_LARGEST_EXACT = 10**15  # A spreadsheet keeps 15 digits.


def write_records(path: Path, read: Records) -> None:
    """`read` gives the records afresh each time: a table needs its columns first. The file appears whole."""
    write = writer_for(path)
    try:
        with replacing(path) as draft:
            write(draft, read)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def writer_for(path: Path) -> Callable[[Path, Records], None]:
    writers: dict[str | None, Callable[[Path, Records], None]] = {
        "jsonl": _write_json_lines,
        "csv": partial(_write_delimited, ","),
        "tsv": partial(_write_delimited, "\t"),
        "xlsx": _write_workbook,
        "parquet": _write_parquet,
    }
    if not (write := writers.get(FORMATS_BY_SUFFIX.get(path.suffix.lower()))):
        raise UsageError(
            f"Cannot tell what to write to {path}. End its name with one of: .{', .'.join(map(str, writers))}."
        )
    return write


def _write_json_lines(path: Path, read: Records) -> None:
    with path.open("wb") as file:
        file.writelines(records.dump(record) + b"\n" for record in read())


def _write_delimited(delimiter: str, path: Path, read: Records) -> None:
    # Excel needs the byte-order mark to see UTF-8. Text is always quoted, because where Excel splits at
    # semicolons, a bare cell could end at one and let the rest run as a formula.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([guard(cell) if isinstance(cell, str) else cell for cell in row] for row in _table(read))


def _write_workbook(path: Path, read: Records) -> None:
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file, {"strings_to_urls": False}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        first_rows = []
        for row, cells in enumerate(_table(read)):
            first_rows += [cells] * (row < _ROWS_MEASURED)
            longest = max((len(cell) for cell in cells if isinstance(cell, str)), default=0)
            if row > _EXCEL_ROWS or len(cells) > _EXCEL_COLUMNS or longest > _EXCEL_CHARACTERS:
                raise InputError(
                    f"Record {row:,} does not fit in Excel, which holds {_EXCEL_ROWS:,} rows, {_EXCEL_COLUMNS:,} "
                    f"columns and {_EXCEL_CHARACTERS:,} characters a cell. Write CSV or JSON Lines instead."
                )
            for column, cell in enumerate(cells):
                if cell is not None:
                    (sheet.write_string if isinstance(cell, str) else sheet.write)(row, column, cell)
        for column, (name, *values) in enumerate(zip(*first_rows, strict=True)):
            width = max([len(name) + _BUTTON_WIDTH, *(len(str(value)) + 1 for value in values)])
            sheet.set_column(column, column, min(width, _WIDEST), None, {"hidden": name.startswith("retr_")})
        if first_rows[0]:
            sheet.autofilter(0, 0, row, len(first_rows[0]) - 1)


def _write_parquet(path: Path, read: Records) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    kinds: defaultdict[str, set[object]] = defaultdict(set)
    for record in read():
        for name, value in record.items():
            kinds[name].add(_kind_of(value))
    fitting = ({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64()), ({list}, pa.list_(pa.float64()))
    types = {
        name: next((kind for held, kind in fitting if found - {None} <= held), pa.string())
        for name, found in kinds.items()
    }
    schema, rows = pa.schema((well_formed(name), kind) for name, kind in types.items()), iter(read())
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, 10_000)):
            values = (([record.get(name) for record in group], kind) for name, kind in types.items())
            columns = [list(map(_as_text, column)) if kind == pa.string() else column for column, kind in values]
            writer.write_table(pa.table(columns, schema=schema))


def _kind_of(value: Any) -> type | None:
    """`list` is for a vector."""
    if _is_exact_number(value) or (isinstance(value, list) and set(map(type, value)) == {float}):
        return type(value)
    return None if value is None else str


def _table(read: Records) -> Iterator[list[Any]]:
    """The header and then the rows. A list, an object or a number that a cell cannot hold is JSON text."""
    names = list(dict.fromkeys(name for record in read() for name in record))
    yield list(map(well_formed, names))
    for record in read():
        yield [cell if _is_exact_number(cell) else _as_text(cell) for cell in map(record.get, names)]


def _is_exact_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST_EXACT


def _as_text(value: Any) -> str | None:
    return (
        None
        if value is None
        else well_formed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    )
