"""Turns what the user gave into named sources of rows."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from retr.errors import InputError
from retr.readers.jsonl import read_json_lines
from retr.readers.rows import BadRow, Row, to_row

STANDARD_INPUT = "stdin"
PYTHON = "python"

Data = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]


@dataclass(frozen=True)
class Source:
    name: str  # Stored with its documents.
    label: str  # As the user wrote it.
    rows: Iterable[Row | BadRow]
    upserts: bool = False


def open_sources(data: Data) -> list[Source]:
    """`data` is a path, several paths, a record or several records. Nothing is read until `rows` is."""
    if isinstance(data, str | os.PathLike | Mapping):
        data = [data]
    if not isinstance(data, Iterable):
        raise InputError(f"Cannot read records from {type(data).__name__}. Give paths or dictionaries.")
    items = iter(data)
    for first in items:
        if isinstance(first, str | os.PathLike):
            return [_file_source(os.fspath(path)) for path in (first, *items)]
        rows = (to_row(f"record {number}", item) for number, item in enumerate(chain([first], items), 1))
        return [Source(PYTHON, "the records", rows, upserts=True)]
    return [Source(PYTHON, "the records", (), upserts=True)]


def read_records(data: Data) -> Iterator[Row]:
    """The rows of every source. The first bad one is an error."""
    for source in open_sources(data):
        for row in source.rows:
            if isinstance(row, BadRow):
                raise row.error()
            yield row


def _file_source(path: str) -> Source:
    if path == "-":
        return Source(STANDARD_INPUT, "standard input", _read_file(path, "standard input"))
    return Source(str(Path(path).expanduser().resolve()), path, _read_file(path, path))


def read_lines(path: str | os.PathLike[str]) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank."""
    with _open_text(os.fspath(path), os.fspath(path)) as text:
        yield from ((f"{path}, line {number}", line.strip()) for number, line in enumerate(text, 1) if line.strip())


def _read_file(path: str, label: str) -> Iterator[Row | BadRow]:
    with _open_text(path, label) as text:
        yield from read_json_lines(text, label)


@contextmanager
def _open_text(path: str, label: str) -> Iterator[TextIO]:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).expanduser().open("rb") as file:
            unpacked = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[union-attr]
            yield io.TextIOWrapper(unpacked, "utf-8-sig")
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"Cannot read {label}: {getattr(error, 'strerror', None) or error}.") from error
