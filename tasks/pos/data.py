"""Reads tagged sentences: CoNLL-U, or columns of a word and its tags."""

import re
from dataclasses import dataclass

from retr.errors import InputError
from retr.tasks.learning.conll import Block, blocks_of
from retr.tasks.learning.files import File, files_in, read_lines

LAYERS = ("upos", "xpos")
UNKNOWN = "_"
UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)
_HEADER = re.compile(r"(word|token|form)s?( ([ux]?pos|tag|label)s?)+", re.I)


@dataclass(frozen=True)
class Example:
    """A sentence. A tag or lemma that the file does not give is UNKNOWN."""

    words: list[str]
    upos: list[str]
    xpos: list[str]
    lemmas: list[str]

    def tags(self, layer: str) -> list[str]:
        return self.upos if layer == "upos" else self.xpos


def read_examples(file: File, encoding: str | None = None) -> list[Example]:
    blocks = [
        block for each in files_in(file) for block in blocks_of(read_lines(each, encoding), str(each)) if block.rows
    ]
    if blocks and blocks[0].is_conllu:
        tables = [[(c[1], c[3], c[4], c[2]) for _, c in block.conllu_words() if "." not in c[0]] for block in blocks]
    else:
        tables = _from_columns(blocks)
    columns = (zip(*rows, strict=True) for rows in tables if rows)
    examples = [Example(*([cell or UNKNOWN for cell in column] for column in table)) for table in columns]
    if not any(tag != UNKNOWN for example in examples for tag in (*example.upos, *example.xpos)):
        raise InputError(f"There are no tagged words in {file}.")
    return examples


def _from_columns(blocks: list[Block]) -> list[list[tuple[str, str, str, str]]]:
    """The word comes first. A column of universal tags is `upos`, and the first of any other is `xpos`."""
    tables = [[row for row in block.rows if row[1][0] != "-DOCSTART-"] for block in blocks]
    if tables and tables[0] and _HEADER.fullmatch(" ".join(tables[0][0][1])):
        del tables[0][0]
    rows = [(place, [cell for cell in cells if cell]) for table in tables for place, cells in table]
    width = len(rows[0][1]) if rows else 0
    for place, cells in rows:
        if len(cells) != width or width < 2:
            raise InputError(
                f"{place}: expected a word and {'its tag' if width < 3 else f'{width - 1} tags'}, as one row a word "
                "with a blank line after each sentence, or else CoNLL-U."
            )
    universal = [n for n in range(1, width) if all(cells[n] in UNIVERSAL_TAGS | {UNKNOWN} for _, cells in rows)]
    layers = universal[:1], [n for n in range(1, width) if n not in universal[:1]][:1]

    def read(cells: list[str]) -> tuple[str, str, str, str]:
        cells = [cell for cell in cells if cell]
        upos, xpos = (cells[column[0]] if column else UNKNOWN for column in layers)
        return cells[0], upos, xpos, UNKNOWN

    return [[read(cells) for _, cells in table] for table in tables]
