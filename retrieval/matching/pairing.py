"""Decides which column of one table to compare with which of the other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from retr.errors import InputError
from retr.layout import BODY_NAMES, LINE_FIELD, SECTIONS_FIELD, TITLE_NAMES, plain_name
from retr.matching.columns import Column
from retr.matching.tables import Fields, Table

_KEY_NAMES = ("name", *TITLE_NAMES, "query")
_NAME_PART = re.compile(r"(^|[_-])(\w*name|title)s?$")
_NOT_THE_TEXT = ("description", "summary")  # They describe a record that its name identifies.
_VARIED = 0.7
_LONGEST_CATEGORY = 12
_UNLIKE_LENGTHS = 4
_MOST_COLUMNS = 12
_SAMPLED_VALUES = 200
_ALIKE_CONTENTS = 0.3


@dataclass(frozen=True)
class ColumnPair:
    left: Fields
    right: Fields

    @property
    def name(self) -> str:
        return " + ".join(self.right)

    def __str__(self) -> str:
        return self.name if self.left == self.right else f"{' + '.join(self.left)} with {self.name}"


def pair_columns(left: Table, right: Table, left_text: Fields, right_text: Fields) -> list[ColumnPair]:
    """The first pair is the key, by which candidates are found. Named columns are the only ones compared."""
    columns = _paired(left, right, left_text, right_text)
    for table, fields in ((left, columns[0].left), (right, columns[0].right)):
        if len(table) and not table.column(fields).filled.any():
            raise InputError(f"The column {' + '.join(fields)!r} is empty in {table.label}.")
    return columns


def _paired(left: Table, right: Table, left_text: Fields, right_text: Fields) -> list[ColumnPair]:
    if left_text and not right_text and right.has(left_text):
        right_text = left_text
        if right.own_key and left_text[0] not in right.comparable_names:  # Other sources may call it otherwise.
            return [ColumnPair(left_text[:1], right.own_key), *(ColumnPair((name,), (name,)) for name in left_text[1:])]
    if left_text and len(left_text) == len(right_text):
        return [ColumnPair((first,), (second,)) for first, second in zip(left_text, right_text, strict=True)]
    if left_text or right_text:
        return [ColumnPair(left_text or _key(left), right_text or right.own_key or _key(right))]
    key = _keys(left, right)
    return [key, *_others(left, right, key)][:_MOST_COLUMNS]


def _keys(left: Table, right: Table) -> ColumnPair:
    first, second = _key(left), right.own_key or _key(right)
    if left is right:
        body = _named(left, BODY_NAMES)  # Many documents share a title such as "Introduction".
        both = first if not body or plain_name(body[0]) in _NOT_THE_TEXT else tuple(dict.fromkeys(first + body))
        return ColumnPair(both, both)
    for key in () if right.own_key else (first, second):
        if plain_name(key[0]) not in BODY_NAMES and all(_are_filled(table, key) for table in (left, right)):
            return ColumnPair(key, key)
    # A plain list may hold the other side's titles, or its bodies.
    choices = [ColumnPair(first, second)]
    if plain_name(first[0]) in BODY_NAMES and (body := _named(right, BODY_NAMES)):
        choices.append(ColumnPair(first, body))
    elif plain_name(second[0]) in BODY_NAMES and (body := _named(left, BODY_NAMES)):
        choices.append(ColumnPair(body, second))
    lengths = [sorted((left.column(pair.left).mean_length, right.column(pair.right).mean_length)) for pair in choices]
    ratios = [longer / (shorter or 1) for shorter, longer in lengths]
    return choices[-1] if ratios[0] > _UNLIKE_LENGTHS * ratios[-1] else choices[0]


def _are_filled(table: Table, fields: Fields) -> bool:
    return all(table.column((name,)).filled.any() for name in fields)


def _key(table: Table) -> Fields:
    with_text = [name for name in table.comparable_names if _are_filled(table, (name,))]
    if not with_text:
        raise InputError(f"There is no text to compare in {table.label}. Name a column with --text.")
    worded = [name for name in with_text if table.column((name,)).numbers is None] or with_text
    parts = tuple(name for name in worded if _NAME_PART.search(plain_name(name)) and plain_name(name) != "title")
    usual = list(filter(None, [*(_named(table, [name]) for name in _KEY_NAMES), parts]))
    variety = [len(set(table.column(fields).texts)) for fields in usual]
    otherwise = _named(table, BODY_NAMES) or (max(worded, key=lambda name: _wordiness(table.column((name,)))),)
    phrases = len({text for text in table.column(otherwise).texts if " " in text or not text.isascii()})
    for fields, count in zip(usual, variety, strict=True):
        # A title may be Mr or Ms, and a subject a category.
        is_category = 2 * count <= phrases and table.column(fields).mean_length <= _LONGEST_CATEGORY
        if count >= _VARIED * max(variety) and not is_category:
            return fields
    return otherwise


def _named(table: Table, usual: Sequence[str]) -> Fields:
    found = (name for wanted in usual for name in table.comparable_names if plain_name(name) == wanted)
    return next(((name,) for name in found if table.column((name,)).filled.any()), ())


def _wordiness(column: Column) -> float:
    """High for short texts that differ from row to row, and low for codes, addresses on the web and essays."""
    spaced = sum(" " in text or not text.isascii() for text in column.texts) / len(column.texts)
    return len(set(column.texts)) * (0.5 + spaced) * (0.5 if column.is_long else 1)


def _others(left: Table, right: Table, key: ColumnPair) -> Iterator[ColumnPair]:
    """By name, then by role, then by contents."""
    lefts, rights = (
        [name for name in table.comparable_names if name not in (*used, SECTIONS_FIELD, LINE_FIELD)]
        for table, used in ((left, key.left), (right, key.right))
    )
    for are_alike in (_have_one_name, _are_bodies, _have_like_contents):
        for first in lefts[: 2 * _MOST_COLUMNS]:
            second = next((name for name in rights if are_alike(left, first, right, name)), None)
            if second is not None:
                lefts.remove(first)
                rights.remove(second)
                if left.column((first,)).filled.any() and right.column((second,)).filled.any():
                    yield ColumnPair((first,), (second,))


def _have_one_name(left: Table, first: str, right: Table, second: str) -> bool:
    return re.sub(r"[\W_]", "", plain_name(first)) == re.sub(r"[\W_]", "", plain_name(second))


def _are_bodies(left: Table, first: str, right: Table, second: str) -> bool:
    return plain_name(first) in BODY_NAMES and plain_name(second) in BODY_NAMES


def _have_like_contents(left: Table, first: str, right: Table, second: str) -> bool:
    """Whether many words of the one column turn up in the other. Numbers would by chance."""
    columns = left.column((first,)), right.column((second,))
    if any(column.numbers is not None or not column.filled.any() for column in columns):
        return False
    words = []
    for column in columns:
        rows = np.flatnonzero(column.filled)
        words.append(
            {word for row in rows[:: 1 + len(rows) // _SAMPLED_VALUES].tolist() for word in column.plain(row).split()}
        )
    return len(words[0] & words[1]) > _ALIKE_CONTENTS * len(words[0] | words[1])
