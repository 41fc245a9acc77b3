"""A path or standard input as bytes that can be read twice, and those bytes as text."""

import gzip
import io
import logging
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TextIO

from retr.errors import InputError
from retr.limits import FREELY_UNPACKED_BYTES, MAX_COMPRESSION_RATIO, MAX_RECORD_BYTES
from retr.readers.options import ReadOptions

_EXAMINED_BYTES = 8 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_LEGACY = ("cp1252", "cp1251", "gb18030", "big5", "cp949", "cp932")
_BAD_BYTE = re.compile("[\udc80-\udcff]")

log = logging.getLogger(__name__)


@contextmanager
def open_bytes(path: Path | None, label: str) -> Iterator[IO[bytes]]:
    """Unpacks gzip. A failure to read, in here or in the caller's block, becomes an error that names the file."""
    try:
        with ExitStack() as stack:
            file: IO[bytes] = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
            if path is None or not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            if head_of(file, 2) == b"\x1f\x8b":
                packed, file = file, stack.enter_context(tempfile.TemporaryFile())
                with gzip.GzipFile(fileobj=packed, mode="rb") as unpacked:
                    while block := unpacked.read(1 << 20):
                        file.write(block)
                        refuse_bomb(label, packed.tell(), file.tell())
            file.seek(0)
            yield file
    except UnicodeError as error:
        raise InputError(f"Cannot read {label} as text: {error}. Name its encoding with --encoding.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {label}: {getattr(error, 'strerror', None) or error}.") from error


@contextmanager
def parsing(label: str, kind: str) -> Iterator[None]:
    """For the libraries of binary formats, which raise whatever a damaged file happens to cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {label} as {kind}: {str(error).rstrip('.') or type(error).__name__}.") from error


def head_of(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    head = file.read(size)
    file.seek(0)
    return head


def size_of(file: IO[bytes]) -> int:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return size


def as_text(file: IO[bytes], label: str, options: ReadOptions) -> TextIO:
    if not (encoding := options.encoding):
        import chardet

        candidates = (*_UNICODE, *([options.legacy_encoding] if options.legacy_encoding else _LEGACY))
        found = chardet.detect(_telling_part(file), max_bytes=_EXAMINED_BYTES, include_encodings=candidates)
        encoding = found["encoding"] or "utf-8"
        if not encoding.lower().startswith("utf"):
            log.info("%s: read as %s. If that is wrong, give --encoding.", label, encoding)
    return io.TextIOWrapper(file, encoding, "surrogateescape")  # Marks bad bytes, so that their line can be named.


def _telling_part(file: IO[bytes]) -> bytes:
    """ASCII reads the same in every encoding, so a long stretch of it at the start would only mislead."""
    file.seek(0)
    while (block := file.read(1024)) and block.isascii() and b"\0" not in block:
        pass
    sample = block + file.read(_EXAMINED_BYTES)
    file.seek(0)
    return sample


def lines_of(text: TextIO, label: str) -> Iterator[str]:
    """From the start, and without byte-order marks, which joined files also have inside."""
    text.seek(0)
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_BYTES + 1), ""), 1):
        if len(line) > MAX_RECORD_BYTES:
            raise InputError(f"{label}, line {number}: it is longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")
        yield _checked(line, text, label, number)


def whole_text(text: TextIO, label: str, limit: int) -> str:
    if size_of(text.buffer) > limit:
        raise InputError(f"{label} is larger than the limit of {limit >> 20:,} MB for its format. Split it up.")
    text.seek(0)
    return _checked(text.read(), text, label, 1)


def _checked(lines: str, text: TextIO, label: str, first: int) -> str:
    if not lines.isascii() and (bad := _BAD_BYTE.search(lines)):
        number = first + lines.count("\n", 0, bad.start())
        raise InputError(
            f"{label}, line {number}: it is not valid {text.encoding}. Mend it, or give another --encoding."
        )
    return lines.removeprefix("\ufeff")


def refuse_bomb(label: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREELY_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed):
        raise InputError(
            f"{label} unpacks to over {FREELY_UNPACKED_BYTES >> 20} MB and over {MAX_COMPRESSION_RATIO} times its "
            "size, which is the limit."
        )


def refuse_zip_bomb(file: IO[bytes], label: str) -> None:
    with zipfile.ZipFile(file) as archive:
        refuse_bomb(label, size_of(file), sum(member.file_size for member in archive.infolist()))
