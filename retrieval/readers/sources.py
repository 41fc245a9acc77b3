"""Turns what the user gave into named sources of rows."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from retr.errors import InputError
from retr.readers.files import is_note, numbered, read_file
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
    read: Callable[[ReadOptions], Iterable[Row | BadRow]]
    upserts: bool = False

    @property
    def is_named(self) -> bool:
        """Whether two runs under its name can be taken for the same data."""
        return self.name not in (PYTHON, STANDARD_INPUT)


def open_sources(data: Data, sheet: str | None = None) -> list[Source]:
    """`data` is one or more paths, one or more records, or a table. A missing path is an error at once."""
    if isinstance(data, Mapping) and type(data).__name__.endswith("DatasetDict"):
        raise InputError(f"Give one split of the data set, such as data[{next(iter(data))!r}].")
    values = [data] if isinstance(data, str | os.PathLike | Mapping) else read_frame(data) or data
    if not isinstance(values, Iterable):
        raise InputError(f"Cannot read records from {type(data).__name__}. Give paths, dictionaries or a table.")
    items = iter(values)
    first = list(islice(items, 1))
    if not (first and isinstance(first[0], str | os.PathLike)):
        return [Source(PYTHON, "the records", lambda _: numbered(chain(first, items), "record"), upserts=True)]
    sources = {source.name: source for source in map(_open_path, chain(first, items))}.values()
    return [replace(s, name=f"{s.name}#{sheet}") if sheet and s.is_named else s for s in sources]


def read_records(data: Data, options: ReadOptions) -> Iterator[Row]:
    """The rows of every source. The first bad one is an error."""
    for source in open_sources(data):
        for row in source.read(options):
            if isinstance(row, BadRow):
                raise row.error()
            yield row


def is_python_list(data: Data) -> bool:
    """Whether this is plain items, and neither a path nor a table."""
    return isinstance(data, Sequence | Set | ValuesView | Iterator) and not isinstance(data, str | bytes)


def one_a_line(data: Data, options: ReadOptions) -> ReadOptions:
    """For a list of texts, where a .txt file has one on each line and is not one document."""
    is_text_file = isinstance(data, str | os.PathLike) and format_of(Path(data)) == "txt"
    return replace(options, format="lines") if is_text_file and not options.format else options


def _open_path(given: Any) -> Source:
    if not isinstance(given, str | os.PathLike):
        raise InputError("Give either paths or records, not both at once.")
    label = os.fspath(given)
    if label == "-":
        return Source(STANDARD_INPUT, "standard input", partial(read_file, None, "standard input", STANDARD_INPUT))
    if label.startswith(HUB_SCHEME):
        return Source(label, label, lambda _: numbered(read_hub(label), f"{label}, row"))
    with suppress(OSError, RuntimeError, ValueError):  # Text given in place of a path may be no valid name.
        if label and (source := _find(Path(label).expanduser(), label)):
            return source
    hint = ' To index text itself, give a record: {"text": "..."}.' if " " in label and "." not in label[:-1] else ""
    raise InputError(f"There is no file or folder {'that matches ' * ('*' in label)}{label[:200]!r}.{hint}")


def _find(path: Path, label: str) -> Source | None:
    if path.is_dir():
        return Source(str(path.resolve()), label, partial(_read_folder, path, None))
    if path.exists():
        # A pipe such as /dev/fd/63 has a name that says nothing of its data.
        return Source(str(path.resolve()) if path.is_file() else STANDARD_INPUT, label, partial(_read_one, path, label))
    fixed = list(takewhile(lambda part: not _WILDCARD.search(part), path.parts))
    root, pattern = Path(*fixed), "/".join(path.parts[len(fixed) :])
    pattern += "/*" * pattern.endswith("**")
    if pattern and any(root.glob(pattern)):
        return Source(str(root.resolve() / pattern), label, partial(_read_folder, root, pattern))
    return None


def _read_one(path: Path, label: str, options: ReadOptions) -> Iterator[Row | BadRow]:
    full, base = path.resolve(), options.base or Path.cwd()
    return read_file(path, label, (full.relative_to(base) if full.is_relative_to(base) else full).as_posix(), options)


def _read_folder(given: Path, pattern: str | None, options: ReadOptions) -> Iterator[Row | BadRow]:
    """A folder gives its prose. A glob gives whatever it matches, tables too."""
    from retr.readers.folders import walk

    root = given.resolve()
    matched = set(root.glob(pattern)) if pattern else None
    left_out: Counter[str] = Counter()
    for path in walk(root, pattern.count("/") + 1 if pattern and "**" not in pattern else None):
        if isinstance(path, OSError):
            yield BadRow(str(path.filename), f"the folder cannot be read ({path.strerror})")
        elif matched is None or path in matched:
            name = path.relative_to(root).as_posix()
            own = replace(options, format="txt") if not options.format and is_note(path) else options
            if (
                own is not options
                or format_of(path) in DOCUMENT_FORMATS
                or (pattern and (own.format or format_of(path)))
            ):
                try:
                    yield from read_file(path, str(given / name), name, own)
                except InputError as error:
                    yield BadRow(str(given / name), str(error).rstrip("."))
            else:
                left_out[path.suffix.lower() or "no suffix"] += 1
    if left_out:
        kinds = ", ".join(f"{suffix} ({count})" for suffix, count in left_out.most_common(8))
        log.info(
            "%s: left out other kinds of file: %s. A quoted glob reads tables, or with --format txt prose.",
            given,
            kinds,
        )
