"""Excel workbooks."""

import logging
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from functools import partial
from typing import IO, Any

from retr.errors import InputError
from retr.layout import plain_name
from retr.readers.grids import Line, find_header, known_names, read_grid
from retr.readers.options import ReadOptions
from retr.readers.rows import BadRow, Row
from retr.readers.streams import parsing, refuse_zip_bomb

_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")  # Control characters, which XML cannot hold.

log = logging.getLogger(__name__)


def read_workbook(file: IO[bytes], label: str, options: ReadOptions) -> Iterator[Row | BadRow]:
    """The main sheet, and any others that have the same columns."""
    import openpyxl

    with parsing(label, "an xlsx workbook"), warnings.catch_warnings(action="ignore"):
        refuse_zip_bomb(file, label)
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        wanted = [s for s in sheets if (s.title == options.sheet if options.sheet else s.sheet_state == "visible")]
        if not wanted:
            raise InputError(f"{label} has no sheet {options.sheet!r}. It has: {', '.join(s.title for s in sheets)}.")
        lines = {sheet.title: [line for line in _lines(sheet, label) if any(line[1])] for sheet in wanted}
    grids = {name: partial(iter, rows) for name, rows in lines.items() if rows}
    headers = {name: find_header(grid, options)[1] for name, grid in grids.items()}
    if not headers:
        return
    main = max(headers, key=lambda name: (known_names(headers[name], options) > 0, len(lines[name])))
    alike = [name for name in headers if set(map(plain_name, headers[name])) == set(map(plain_name, headers[main]))]
    if others := [name for name in headers if name not in alike]:
        log.warning(
            "%s: reading %s, and leaving out %s. --sheet picks one.", label, ", ".join(alike), ", ".join(others)
        )
    for name in alike:
        for row in read_grid(grids[name], options, decimal="."):
            if isinstance(row, Row) and len(alike) > 1:
                row.record.setdefault("sheet", name)
            yield row


def _lines(sheet: Any, label: str) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the sheet short.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield f"{label}, sheet {sheet.title}, row {number}", list(map(_as_text, cells))


def _as_text(cell: Any) -> str:
    """What a CSV file would hold, so that both are typed by the same rules."""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        shown = f"{value:.15g}" if abs(value) < 1e15 else str(int(value))  # Excel keeps 15 digits.
        return shown.zfill(len(cell.number_format)) if set(cell.number_format) == {"0"} else shown
    return "" if value is None else str(value)
