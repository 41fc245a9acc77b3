"""One file to rows, by its format."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TextIO

from retr.errors import InputError
from retr.readers.delimited import read_delimited
from retr.readers.documents import read_document
from retr.readers.frames import read_parquet
from retr.readers.grids import known_names
from retr.readers.json_files import read_json
from retr.readers.options import DOCUMENT_FORMATS, FORMATS, ReadOptions, format_of, unzipped_name
from retr.readers.rows import BadRow, Row, to_row
from retr.readers.streams import as_text, head_of, lines_of, open_bytes
from retr.readers.workbooks import read_workbook

_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"%PDF": "pdf"}
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_NOTES = "README|LICEN[CS]E|COPYING|COPYRIGHT|NOTICE|AUTHORS|CONTRIBUTING|CHANGELOG|CHANGES|NEWS|FAQ|TODO"
_NOTE = re.compile(rf"(?i:{_NOTES})|(?:{_NOTES})[-_.][\w.-]+")  # README.Debian, and not faq.php.

log = logging.getLogger(__name__)


def read_file(path: Path | None, label: str, name: str, options: ReadOptions) -> Iterator[Row | BadRow]:
    """No path means standard input. `name` is the id that the file has if it is one document."""
    with open_bytes(path, label) as file:
        kind = options.format or (path and format_of(path)) or _by_contents(file, label)
        if kind == "csv" and path and path.name.startswith("README") and not (options.format or format_of(path)):
            kind = "txt"
        if head_of(file, 4) == _OLD_OFFICE:
            raise InputError(f"{label} is in an old Office format, or has a password. Save it as plain xlsx or docx.")
        if kind in DOCUMENT_FORMATS:
            yield to_row(label, read_document(file, kind, label, name, options))
        elif kind == "parquet":
            yield from numbered(read_parquet(file, label), f"{label}, row")
        elif kind == "xlsx":
            yield from read_workbook(file, label, options)
        else:
            text = as_text(file, label, options)
            if kind == "csv" and options.may_be_lines and not (options.format or (path and format_of(path))):
                kind = _lines_or_table(text, label, options)
            if kind == "lines":
                lines = enumerate(lines_of(text, label), 1)
                yield from (Row(f"{label}, line {n}", {"text": line.strip()}) for n, line in lines if line.strip())
            elif kind in ("csv", "tsv"):
                yield from read_delimited(text, label, options, usual="," if kind == "csv" else "\t")
            else:
                yield from read_json(text, label, options.verbatim, named_as_lines=kind == "jsonl")


def is_note(path: Path) -> bool:
    """Whether a file of no known format is plain text under a name that projects give to prose."""
    if format_of(path) or not _NOTE.fullmatch(unzipped_name(path.name)):
        return False
    with suppress(InputError), open_bytes(path, str(path)) as file:
        return b"\0" not in head_of(file, 8192)
    return False


def numbered(values: Iterable[Any], place: str) -> Iterator[Row | BadRow]:
    return (to_row(f"{place} {number}", value) for number, value in enumerate(values, 1))


def _by_contents(file: IO[bytes], label: str) -> str:
    head = head_of(file, 1024)
    if head[:4] in _SIGNATURES:
        return _SIGNATURES[head[:4]]
    start = head.translate(None, b"\x00\xef\xbb\xbf\xff\xfe").lstrip()[:1]  # In any of the UTF encodings.
    if start == b"<":
        raise InputError(f"Cannot tell the format of {label}. Give --format, one of: {', '.join(FORMATS)}.")
    return "json" if start in (b"{", b"[") else "csv"


def _lines_or_table(text: TextIO, label: str, options: ReadOptions) -> str:
    cells = re.split(r'[,;\t|"]', next(lines_of(text, label), "").strip())
    if known_names(cells, options):
        return "csv"
    if len(cells) > 1:
        log.info("%s is read as one text a line. If it is a table, give --format csv.", label)
    return "lines"
