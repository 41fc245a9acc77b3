"""Writes records as JSON Lines, CSV, TSV, xlsx or Parquet. In a spreadsheet, text stays text."""

import csv
import json
from collections import Counter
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

    rows = _table(read)
    kinds: dict[str, Counter[type]] = {name: Counter() for name in next(rows)}
    for row in rows:
        for counts, cell in zip(kinds.values(), row, strict=True):
            counts[type(cell)] += 1
    fitting = ({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64())
    schema = pa.schema(
        (name, next((kind for types, kind in fitting if set(counts) - {type(None)} <= types), pa.string()))
        for name, counts in kinds.items()
    )
    rows = islice(_table(read), 1, None)
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, 10_000)):
            columns = [
                [cell if cell is None or field.type != pa.string() else _as_text(cell) for cell in column]
                for field, column in zip(schema, zip(*group, strict=True), strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))


def _table(read: Records) -> Iterator[list[Any]]:
    """The header and then the rows. A list, an object or a number that a cell cannot hold is JSON text."""

    def well_formed() -> Iterator[Record]:
        return (records.load_well_formed(records.dump(record)) for record in read())

    names = list(dict.fromkeys(name for record in well_formed() for name in record))
    yield names
    for record in well_formed():
        cells = map(record.get, names)
        yield [cell if cell is None or _is_exact_number(cell) else _as_text(cell) for cell in cells]


def _is_exact_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST_EXACT


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
