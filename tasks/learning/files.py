"""Reads the files that labelled text comes in."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TypeVar

from retr.errors import InputError
from retr.readers.options import ReadOptions
from retr.readers.streams import as_text, lines_of, open_bytes

File = str | os.PathLike[str]
Files = File | Sequence[File]
Example = TypeVar("Example")

CONLLU_COLUMNS = 10
_DEV_SHARE = 0.1


@dataclass
class Block:
    """The lines between two blank ones: in the CoNLL formats, a sentence."""

    comments: list[str] = field(default_factory=list)
    rows: list[tuple[str, list[str]]] = field(default_factory=list)  # Each row's place, and its cells.

    @property
    def is_conllu(self) -> bool:
        return any(len(cells) == CONLLU_COLUMNS and cells[0] == "1" for _, cells in self.rows[:3])

    def settings(self) -> dict[str, str]:
        """The comments of the form `# key = value`."""
        pairs = (comment.lstrip("# ").partition("=") for comment in self.comments)
        return {key.strip(): value.strip() for key, _, value in pairs}

    def conllu_words(self) -> Iterator[tuple[str, list[str]]]:
        """Without the rows of multiword tokens, but with empty nodes, whose ids have a point."""
        for place, cells in self.rows:
            if len(cells) != CONLLU_COLUMNS or not cells[0][:1].isdecimal():
                raise InputError(f"{place}: a CoNLL-U row has a number and nine more columns, with tabs between.")
            if "-" not in cells[0]:
                yield place, cells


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


def blocks_of(lines: Iterable[str], label: str) -> Iterator[Block]:
    block = Block()
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in line.split("\t")] if "\t" in line else line.split()
        if not line.strip():
            if block.rows:
                yield block
                block = Block()
        elif _is_comment(line, cells):
            if block.rows:
                yield block
                block = Block()
            block.comments.append(line.strip())
        else:
            block.rows.append((f"{label}, line {number}", cells))
    if block.rows or block.comments:
        yield block


def _is_comment(line: str, cells: list[str]) -> bool:
    """In word-tag columns, `#` can also be a word or begin one."""
    if not line.startswith("#"):
        return False
    if line.startswith(("#begin document", "#end document")) or (line.startswith("# ") and " = " in line):
        return True
    return not (2 <= len(cells) <= 4 and ("\t" in line or not any(map(str.islower, cells[1]))))


def hold_out(examples: Sequence[Example], noun: str) -> tuple[list[Example], list[Example]]:
    """A training set and a dev set, for a user who gave no dev set."""
    if len(examples) < 2:
        raise InputError(f"There is only one {noun}, so none can be kept to check on. Give more, or give --dev.")
    shuffled = Random(0).sample(examples, len(examples))
    kept = max(1, int(len(examples) * _DEV_SHARE))
    return shuffled[kept:], shuffled[:kept]
