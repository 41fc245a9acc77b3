"""The blocks of lines that the CoNLL formats are made of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from retr.errors import InputError

CONLLU_COLUMNS = 10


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
