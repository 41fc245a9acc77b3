"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, TextIO

from retr.limits import MAX_RECORD_BYTES
from retr.readers.grids import Grid, Line, find_header, known_names, read_grid
from retr.readers.options import ReadOptions
from retr.readers.rows import BadRow, Row
from retr.readers.streams import lines_of

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 100
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_FORMULA = re.compile(r"'*\s*[-=+@]")


def guard(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula. `_unguard` is its exact inverse."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_delimited(text: TextIO, label: str, options: ReadOptions, usual: str) -> Iterator[Row | BadRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    hint = _EXCEL_HINT.fullmatch(next(lines_of(text, label), ""))
    delimiter = hint[1] if hint else max(usual + _DELIMITERS, key=partial(_fitness, text, label, options))
    # Many tools write tabs with no quoting at all, and databases escape quotes with a backslash.
    dialects: list[dict[str, Any]] = [{}, {"quoting": csv.QUOTE_NONE} if delimiter == "\t" else {"escapechar": "\\"}]
    grids = [partial(_lines, text, label, delimiter, **dialect) for dialect in dialects]
    grid = next((grid for grid in grids if not any(isinstance(line, BadRow) for line in grid())), grids[0])
    if delimiter == "\t" and _is_one_row_a_line(grids[1]) and len(_widths(grid)) < len(_widths(grids[1])):
        grid = grids[1]  # Two stray quotes would join the rows between them.
    return read_grid(grid, options, decimal=None if delimiter == ";" else ".")


def _widths(grid: Grid) -> list[int]:
    return [len(line[1]) for line in grid() if not isinstance(line, BadRow) and line[1]]


def _is_one_row_a_line(unquoted: Grid) -> bool:
    widths = set(_widths(unquoted))
    return len(widths) == 1 and widths != {1}


def _fitness(text: TextIO, label: str, options: ReadOptions, delimiter: str) -> tuple[int, float]:
    """How well a delimiter explains the top of the file: by the names it reveals, then by even rows."""
    quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
    sample = list(islice(_lines(text, label, delimiter, quoting=quoting), _SAMPLED_ROWS))
    header = find_header(lambda: iter(sample), options)[1]
    widths = Counter(0 if isinstance(line, BadRow) else len(line[1]) for line in sample)
    even = sum(count for width, count in widths.items() if width >= len(header) > 1)
    return known_names(header, options), even * len(header) ** 0.1


def _lines(text: TextIO, label: str, delimiter: str, **dialect: Any) -> Iterator[Line | BadRow]:
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines_of(text, label):
            consumed.append(line)
            yield line

    # Strict, because otherwise a missing quote silently joins the rows after it into one cell.
    reader = csv.reader(remembered(), delimiter=delimiter, strict=True, skipinitialspace=True, **dialect)
    width = 0
    while True:
        first = reader.line_num + 1
        consumed.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            lines = f"line {first}" if reader.line_num == first else f"lines {first} to {reader.line_num}"
            yield BadRow(f"{label}, {lines}", f"a quote is missing or out of place ({error})", "".join(consumed))
        else:
            if len(cells) < width and any(cells) and not consumed[-1].endswith("\n"):
                yield BadRow(f"{label}, line {first}", "the file is cut off in the middle of this row", consumed[-1])
            elif first > 1 or not _EXCEL_HINT.fullmatch(consumed[0]):
                yield f"{label}, line {first}", list(map(_unguard, cells))
            width = len(cells)
