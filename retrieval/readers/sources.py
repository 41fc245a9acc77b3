"""Turns what the user gave into named sources of rows."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from retr.errors import InputError
from retr.readers.files import numbered, read_file
from retr.readers.frames import HUB_SCHEME, read_frame, read_hub
from retr.readers.options import DOCUMENT_FORMATS, ReadOptions, format_of
from retr.readers.rows import BadRow, Row

STANDARD_INPUT = "stdin"
PYTHON = "python"

Data = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]

_WILDCARD = re.compile(r"[*?[]")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str  # Stored with its documents.
    label: str  # As the user wrote it.
    rows: Iterable[Row | BadRow]
    upserts: bool = False


def open_sources(data: Data, options: ReadOptions) -> list[Source]:
    """`data` is one or more paths, one or more records, or a table. A missing path is an error at once."""
    if type(data).__name__.endswith("DatasetDict"):
        raise InputError(f"Give one split of the data set, such as data[{next(iter(data))!r}].")  # type: ignore[arg-type]
    values = [data] if isinstance(data, str | os.PathLike | Mapping) else read_frame(data) or data
    if not isinstance(values, Iterable):
        raise InputError(f"Cannot read records from {type(data).__name__}. Give paths, dictionaries or a table.")
    items = iter(values)
    first = [next(items, None)]
    if isinstance(first[0], str | os.PathLike):
        sources = [_open_path(path, options) for path in chain(first, items)]
        return list({source.name: source for source in sources}.values())
    records = items if first[0] is None else chain(first, items)
    return [Source(PYTHON, "the records", numbered(records, "record"), upserts=True)]


def read_records(data: Data, options: ReadOptions) -> Iterator[Row]:
    """The rows of every source. The first bad one is an error."""
    for source in open_sources(data, options):
        for row in source.rows:
            if isinstance(row, BadRow):
                raise row.error()
            yield row


def _open_path(given: Any, options: ReadOptions) -> Source:
    if not isinstance(given, str | os.PathLike):
        raise InputError("Give either paths or records, not both at once.")
    label = os.fspath(given)
    if label == "-":
        return Source(STANDARD_INPUT, "standard input", read_file(None, "standard input", STANDARD_INPUT, options))
    if label.startswith(HUB_SCHEME):
        return Source(label, label, numbered(read_hub(label), f"{label}, row"))
    path = Path(os.path.expanduser(label))  # noqa: PTH111  Path's own raises on text that starts with a tilde.
    if label and os.path.isdir(path):  # noqa: PTH112  And on text too long to be a name.
        return Source(str(path.resolve()), label, _read_folder(path, None, options))
    if label and os.path.exists(path):  # noqa: PTH110
        full, base = path.resolve(), options.base or Path.cwd()
        name = (full.relative_to(base) if full.is_relative_to(base) else full).as_posix()
        is_pipe = not path.is_file()  # Such as /dev/fd/63, whose name says nothing of its data.
        return Source(STANDARD_INPUT if is_pipe else str(full), label, read_file(path, label, name, options))
    fixed = list(takewhile(lambda part: not _WILDCARD.search(part), path.parts))
    root, pattern = Path(*fixed), "/".join(path.parts[len(fixed) :])
    if pattern and root.is_dir() and " " not in pattern.replace("\\ ", ""):
        return Source(str(root.resolve() / pattern), label, _read_folder(root, pattern, options))
    hint = ' To index text itself, give a record: {"text": "..."}.' if " " in label and "." not in label[:-1] else ""
    raise InputError(f"There is no file or folder {label[:200]!r}.{hint}")


def _read_folder(given: Path, pattern: str | None, options: ReadOptions) -> Iterator[Row | BadRow]:
    """A folder gives its prose. A glob gives whatever it matches, tables too."""
    from retr.readers.folders import walk

    root = given.resolve()
    matched = set(root.glob(pattern + "/*" * pattern.endswith("**"))) if pattern else None
    if pattern and not matched:
        raise InputError(f"No file matches {given / pattern}.")
    left_out: Counter[str] = Counter()
    for path in walk(root, pattern.count("/") + 1 if pattern and "**" not in pattern else None):
        if isinstance(path, OSError):
            yield BadRow(str(path.filename), f"the folder cannot be read ({path.strerror})")
        elif matched is None or path in matched:
            name = path.relative_to(root).as_posix()
            if format_of(path) in DOCUMENT_FORMATS or (pattern and (options.format or format_of(path))):
                try:
                    yield from read_file(path, str(given / name), name, options)
                except InputError as error:
                    yield BadRow(str(given / name), str(error).rstrip("."))
            else:
                left_out[path.suffix.lower() or "no suffix"] += 1
    if left_out:
        kinds = ", ".join(f"{suffix} ({count})" for suffix, count in left_out.most_common(8))
        log.info("%s: left out files that are not prose: %s. Tables are read when named.", given, kinds)
