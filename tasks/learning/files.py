"""Reads the files that labelled text comes in."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

from retr.readers.options import ReadOptions
from retr.readers.streams import as_text, lines_of, open_bytes

File = str | os.PathLike[str]
Files = File | Sequence[File]


def each_file(files: Files) -> list[File]:
    return [files] if isinstance(files, str | os.PathLike) else list(files)


def files_in(file: File) -> Sequence[File]:
    """The file itself, or those in a folder and beneath it, but for hidden ones."""
    folder = Path(file)
    if not folder.is_dir():
        return [file]
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def read_lines(file: File, encoding: str | None) -> list[str]:
    with open_bytes(Path(file), str(file)) as stream:
        text = as_text(stream, str(file), ReadOptions(encoding=encoding))
        assert isinstance(text, io.TextIOWrapper)
        text.reconfigure(newline="")
        whole = "".join(lines_of(text, str(file)))
    # Published sets have stray carriage returns inside rows, so one ends a line only where nothing else does.
    return [line.replace("\r", " ").rstrip(" ") for line in whole.split("\n" if "\n" in whole else "\r")]
