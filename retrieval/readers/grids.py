"""Rows of cells, from a CSV file or a sheet, to records: finds the header, and types the columns."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from retr.indexers.fields import sql_names
from retr.layout import BODY_NAMES, ID_NAMES, TITLE_NAMES, plain_name
from retr.readers.cells import Column, converters
from retr.readers.options import ReadOptions
from retr.readers.rows import BadRow, Row

Line = tuple[str, list[str]]  # A place, and the cells there.
Grid = Callable[[], Iterator[Line | BadRow]]

_SAMPLED_LINES = 100
_LINES_ABOVE_HEADER = 20
_USUAL_NAMES = frozenset(ID_NAMES + TITLE_NAMES + BODY_NAMES)

log = logging.getLogger(__name__)


def find_header(grid: Grid, options: ReadOptions) -> tuple[list[Line], list[str]]:
    """The lines above the header, and the header."""
    lines = [line for line in islice(_filled(grid), _SAMPLED_LINES) if not isinstance(line, BadRow)]
    if not lines:
        return [], []
    widths = Counter(len(cells) for _, cells in lines)
    width = max(widths, key=lambda width: (widths[width], width))
    top = [cells for _, cells in lines[:_LINES_ABOVE_HEADER]]
    known = [known_names(cells, options) for cells in top]

    def could_be_header(number: int) -> bool:
        cells = len(top[number])
        return cells >= width or known[number] > 1 or (known[number] == 1 and cells >= max(2, width - 1))

    position = next(filter(could_be_header, range(len(top))), 0)
    if not known[position]:  # A title can be as wide as a narrow table.
        below = range(position, min(position + 5, len(top)))
        position = next((number for number in below if known[number] >= min(2, len(top[number]))), position)
    return lines[:position], top[position]


def known_names(header: list[str], options: ReadOptions) -> int:
    return sum(_is_verbatim(name, options) for name in header)


def read_grid(grid: Grid, options: ReadOptions, decimal: str | None) -> Iterator[Row | BadRow]:
    above, header = find_header(grid, options)
    first = len(above) + 1
    if not options.has_header:
        above, header, first = [], [""] * len(header), 0
    for place, cells in above:
        log.info("%s: taken for a title above the header: %s", place, " ".join(cells)[:60])
    names = sql_names(
        " ".join(unicodedata.normalize("NFC", name).split()) or f"column_{number}"
        for number, name in enumerate(header, 1)
    )

    def body() -> Iterator[Line | BadRow]:
        passed = 0
        for line in _filled(grid):
            if isinstance(line, BadRow):
                yield line
            elif (passed := passed + 1) > first and (line[1] != header or len(header) == 1):
                place, cells = line  # Joined exports repeat their header.
                if len(cells) > len(header):
                    reason = f"it has {len(cells)} cells and the header has {len(header)}, so a quote may be missing"
                    yield BadRow(place, reason, " | ".join(cells))
                else:
                    yield place, cells + [""] * (len(header) - len(cells))

    kept = ["version", *map(plain_name, options.keep_text)]
    columns = [
        Column(name, options.all_text or _is_verbatim(name, options) or plain_name(name) in kept) for name in names
    ]
    for line in body():
        if not isinstance(line, BadRow):
            for column, cell in zip(columns, line[1], strict=True):
                column.add(cell, line[0])
    convert = converters(columns, decimal, options.date_order)
    used = [number for number, column in enumerate(columns) if header[number] or column.kinds]
    for line in body():
        if isinstance(line, BadRow):
            yield line
        else:
            place, cells = line
            yield Row(
                place, {names[n]: convert[n](cells[n]) if cells[n] else None for n in used}, [cells[n] for n in used]
            )


def _is_verbatim(name: str, options: ReadOptions) -> bool:
    return len(name) < 200 and (
        (plain := plain_name(name)) in _USUAL_NAMES or plain in map(plain_name, options.verbatim)
    )


def _filled(grid: Grid) -> Iterator[Line | BadRow]:
    """Without blank lines, padding, or empty cells at the end."""
    for line in grid():
        if isinstance(line, BadRow):
            yield line
            continue
        cells = [cell.strip() for cell in line[1]]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line[0], cells
