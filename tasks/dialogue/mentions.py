"""Finds the values of tables and states in a reply."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from retr.tasks.dialogue.tables import Row, Table
from retr.tasks.dialogue.wording import WORD, squash, squash_word

_LONGEST_VALUE = 12  # Words.
_IDENTIFYING = 0.5  # A column tells rows apart if it has more values than this share of them.
_ENDING = re.compile(r"(?<=[a-z]{3})(ly|s)$")
_ONE_WORD_NAME = re.compile(r"the \w+")
_NOT_VALUES = ("yes", "no", "true", "false")  # In a reply they are ordinary words.

Lexicon = dict[str, set[str]]
"""The columns or slots that each squashed value belongs to."""


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    key: str  # The squashed value.
    labels: frozenset[str]  # Empty for a number or a code that is nobody's value.
    context: tuple[str, ...]


class Catalogue:
    """The values that a reply in each domain may give."""

    def __init__(self, tables: Mapping[str, Table]) -> None:
        self._shared: Lexicon = {}  # Names and addresses are recognised whatever the talk is about.
        self._own: dict[str, Lexicon] = {}
        self._after_the: set[str] = set()  # "The Place" is a name, and "a place" is not.
        self._rows: dict[tuple[str, str, str], list[Row]] = {}
        for domain, table in tables.items():
            for column in table.columns:
                identifies = len(table.values[column]) > _IDENTIFYING * len(table.rows)
                for row in table.rows:
                    key = squash(row.get(column, ""))
                    # A short number in a column of ids is far more often a count.
                    if key in ("", domain, *_NOT_VALUES) or (identifies and key.isdecimal() and len(key) < 6):
                        continue
                    if _ONE_WORD_NAME.fullmatch(row[column].lower()):
                        self._after_the.add(key)
                    self._own.setdefault(domain, {}).setdefault(key, set()).add(column)
                    if identifies:
                        self._shared.setdefault(key, set()).add(column)
                        self._rows.setdefault((domain, column, key), []).append(row)

    def rows(self, domain: str, column: str, key: str) -> list[Row]:
        return self._rows.get((domain, column, key), [])

    def mentions(self, text: str, domain: str, values: Mapping[str, str]) -> Iterator[Mention]:
        """`text` is plain. `values` are the turn's own, by slot. The longest value at a word wins."""
        given: Lexicon = {}
        for slot, value in values.items():
            if squash(value) not in (domain, *_NOT_VALUES):
                given.setdefault(squash(value), set()).add(slot)
        own = self._own.get(domain, {})
        words = list(WORD.finditer(text))
        keys = [squash_word(word[0]) for word in words]

        def longest(first: int) -> tuple[int, int, str] | None:
            found, key = None, ""
            for last in range(first, min(first + _LONGEST_VALUE, len(words))):
                key += keys[last]
                if last > first and key.isdecimal() and len(key) < 6:
                    continue
                for form in (key, _ENDING.sub("", key)) if key.endswith(("s", "ly")) else (key,):
                    is_bare = form in self._after_the and (form != key or keys[first - 1] != "the")
                    if not is_bare and (form in given or form in own or form in self._shared):
                        found = last, len(key) - len(form), form
                        break
            return found or ((first, 0, keys[first]) if any(map(str.isdigit, keys[first])) else None)

        first = 0
        while first < len(words):
            found = longest(first)
            if found and text[words[first].start() : words[found[0]].end()] != "one":  # More often a pronoun.
                last, ending, key = found
                labels = frozenset(given.get(key, set()) | (own.get(key) or self._shared.get(key, set())))
                around = (("-3", first - 3), ("-2", first - 2), ("-1", first - 1), ("+1", last + 1), ("+2", last + 2))
                context = tuple(f"{side} {keys[at] if 0 <= at < len(keys) else ''}" for side, at in around)
                yield Mention(words[first].start(), words[last].end() - ending, key, labels, context)
                first = last
            first += 1
