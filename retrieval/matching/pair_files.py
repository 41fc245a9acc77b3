"""Reads pairs of texts or of ids, with their labels if they have any."""

import logging
import math
import os
import re
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from retr.errors import InputError
from retr.indexers.fields import sql_names
from retr.indexers.records import Record, composed
from retr.layout import ID_NAMES, TITLE_NAMES, plain_name, text_of
from retr.readers.options import ReadOptions, format_of
from retr.readers.rows import Row
from retr.readers.sources import Data, is_python_list, read_records
from retr.text.mending import well_formed

_SIDES = (
    *(("left_id", "right_id"), ("sentence1", "sentence2"), ("text1", "text2"), ("question1", "question2")),
    *(
        ("text_a", "text_b"),
        ("#1_string", "#2_string"),
        ("left", "right"),
        ("source", "target"),
        ("text", "paraphrase"),
        ("anchor", "positive"),
    ),
    *(("query", "positive"), ("query", "passage"), ("query", "document"), ("question", "answer")),
)
_LABELS = ("label", "labels", "match", "is_duplicate", "is_match", "quality", "gold", "score", "similarity")
_NUMBERINGS = (*ID_NAMES, "idx", "index", "pair_id", "unnamed:_0", "qid1", "qid2", "#1_id", "#2_id")
_USUAL = frozenset(chain(*_SIDES, _LABELS, _NUMBERINGS, TITLE_NAMES))
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "y": 1.0, "n": 0.0}
_ID_NAME = re.compile(r"id[A-Z]\w*|(?i:id[_ -]\w+|\w+[_ -]id ?\d?)|[A-Za-z]*[a-z]I[Dd]")
_TOP_LINES = 20
_LONGEST_VERDICT = 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    label: float | None
    place: str
    record: Record


def read_pairs(data: Data, encoding: str | None = None, *, labelled: bool = True) -> list[Pair]:
    """From a table with or without a header, or from tuples. Either every pair has a label or none has."""
    return pairs_in(rows_of_pairs(data, encoding), data, labelled=labelled)


def pairs_in(rows: list[Row], data: Data, *, labelled: bool = True) -> list[Pair]:
    """`data` is where the rows came from."""
    source = str(data) if isinstance(data, str | os.PathLike) else "the list"
    if not rows:
        raise InputError(f"There are no pairs in {source}.")
    first, second, label = _columns(rows, source)
    negative = next((name for name in rows[0].record if plain_name(name) == "negative"), None)

    if labelled and isinstance(data, str | os.PathLike):
        labels = f"labels from {label or negative}" if label or negative else "each is a match"
        log.info("%s: pairs from %s and %s; %s.", source, first, second, labels)

    def pair(row: Row, other: str, label: float | None) -> Pair:
        return Pair(_text(row.record.get(first)), _text(row.record.get(other)), label, row.place, row.record)

    if labelled and negative and not label:
        return [pair(row, other, is_match) for row in rows for other, is_match in ((second, 1), (negative, 0))]
    return [pair(row, second, _label(row, label) if label and labelled else None) for row in rows]


def as_id(side: str) -> str:
    """pandas writes 5.0 for the id 5 in a column that has a gap."""
    return re.sub(r"^(\d+)\.0$", r"\1", composed(side))


def rows_of_pairs(data: Any, encoding: str | None) -> list[Row]:
    options = ReadOptions(encoding=encoding, all_text=True, has_header=False)
    if is_python_list(data):
        return list(read_records([_as_record(item) for item in data], options))
    if isinstance(data, str | os.PathLike) and format_of(Path(data)) == "txt":
        options = replace(options, format="tsv")
    rows = list(read_records(data, options))
    if not (rows and all(re.fullmatch(r"column_\d+", name) for name in rows[0].record)):
        return rows
    lines = [list(map(_text, row.record.values())) for row in rows]
    if (header := _header_line(lines)) is None:
        log.info("%s is read as a pair, and not as a header.", rows[0].place)
        return rows
    names = sql_names(cell or "index" for cell in lines[header])
    body = zip(rows[header + 1 :], lines[header + 1 :], strict=True)
    return [Row(row.place, dict(zip(names, cells, strict=False))) for row, cells in body if cells != lines[header]]


def _as_record(item: Any) -> Any:
    if isinstance(item, str):
        raise InputError("A pair is two texts, such as ('one', 'other'), and not one.")
    return dict(zip(("left", "right", "label"), item, strict=False)) if isinstance(item, tuple | list) else item


def _header_line(lines: list[list[str]]) -> int | None:
    """Many sets of pairs come without one."""
    for number, cells in enumerate(lines[:_TOP_LINES]):
        usual = sum(plain_name(cell) in _USUAL or bool(_ID_NAME.fullmatch(cell) and len(cell) < 20) for cell in cells)
        if usual >= 2 or any(plain_name(cell) in _LABELS for cell in cells[2:]):
            return number
        if all(cells):  # Only a title can stand above a header.
            break
    first, last = lines[0], lines[-1]
    has_digits = [[bool(re.search(r"\d", cell)) for cell in line] for line in (first, last)]
    names_a_label = any(
        label_in(below) is not None and label_in(cell) is None for cell, below in zip(first[2:], last[2:], strict=False)
    )
    names_ids = all(has_digits[1]) and not any(has_digits[0])
    is_numbered = len(first) == 2 and [first[0][:-1] + digit for digit in "12"] == first and not any(has_digits[1])
    return 0 if names_a_label or names_ids or is_numbered else None


def _columns(rows: list[Row], source: str) -> tuple[str, str, str | None]:
    names = list(dict.fromkeys(name for row in rows for name in row.record))
    by_plain = {plain_name(name): name for name in reversed(names)}
    label = next((by_plain[name] for name in _LABELS if name in by_plain), None)
    rest = [name for name in names if name != label]
    if len(rest) > 2:
        rest = [name for name in rest if plain_name(name) not in _NUMBERINGS]
    if len(rest) == 3 and [_is_numeric(rows, name) for name in rest] == [True, False, False]:
        rest = rest[1:] + rest[:1] * _is_verdict(rows, rest[0])  # A label comes first, or a row's number.
    sides = next(([by_plain[name] for name in both] for both in _SIDES if by_plain.keys() >= set(both)), None)
    others = [name for name in rest if name not in sides] if sides else rest[2:]
    labels = [label] if label else [name for name in others if not sides or _is_verdict(rows, name)]
    if len(labels) > 1 or not (sides or (len(rest) >= 2 and len(others) <= (label is None))):
        raise InputError(
            f"Cannot tell which two columns of {source} hold the pairs, and which their labels. Name them sentence1 "
            f"and sentence2, or left_id and right_id, and label. It has: {', '.join(names[:20])}."
        )
    first, second = sides or rest[:2]
    return first, second, next(iter(labels), None)


def _is_numeric(rows: list[Row], name: str) -> bool:
    return all(label_in(row.record.get(name)) is not None for row in rows)


def _is_verdict(rows: list[Row], name: str) -> bool:
    """Two values, or three that repeat. If they are unknown as labels, that is an error and not a list of matches."""
    values = {_text(row.record.get(name)).casefold() for row in rows} - {""}
    if not _is_numeric(rows, name):
        return 1 < len(values) <= min(3, max(2, len(rows) - 1)) and max(map(len, values)) <= _LONGEST_VERDICT
    return set(map(label_in, values)) <= {-1, 0, 1}


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # An id from a data frame's column that has a gap.
        value = int(value)
    return well_formed(text_of(value).strip())


def label_in(value: Any) -> float | None:
    text = str(value).strip().casefold()
    try:
        label = _ANSWERS[text] if text in _ANSWERS else float(text.replace(",", "."))
    except ValueError:
        return None
    return label if math.isfinite(label) else None


def _label(row: Row, name: str) -> float:
    if (label := label_in(value := row.record.get(name))) is None:
        problem = "the label is missing" if value in (None, "") else f"the label {str(value)[:40]!r} is unknown"
        raise InputError(f"{row.place}: {problem}. Use 1 or 0, true or false, yes or no, or a number on a scale.")
    return label
