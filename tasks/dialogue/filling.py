"""Fills a reply's placeholders with real values. A sentence that cannot be filled is not said."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from retr.tasks.dialogue.delexicalising import COUNT, FIGURE
from retr.tasks.dialogue.dialogues import ANY
from retr.tasks.dialogue.tables import Row
from retr.tasks.dialogue.wording import PLACEHOLDER, squash

SENTENCE_END = re.compile(r"(?<=[.?!])\s+")

_PLACED = re.compile(r"(\b(?:an?|the) )?\[(\w+)\]")
_STATED = re.compile(r"\b(\w+)( is | will be )\[(\w+)\]")
_FREE = re.compile(r"\bfree (?!to\b|of\b)(\w+)")
_TRUTHS = ("yes", "no")


@dataclass
class Facts:
    """All that a reply may say."""

    key: str | None
    wanted: Mapping[str, str]
    rows: Sequence[Row] | None
    """Those that match, with the one to speak of first. None without a table."""
    is_offered: bool
    """Whether the user has been told of the first row."""
    unsearched: frozenset[str] = frozenset()
    """The wishes that the table has no column for, and so the rows may not meet."""
    booking: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)


class Filler:
    def __init__(self, facts: Facts) -> None:
        self.named: list[Row] = []
        self._facts, self._rows = facts, list(facts.rows or ())
        self._row = self._rows[0] if self._rows and (facts.is_offered or len(self._rows) == 1) else None
        self._is_counted = False

    def fill(self, template: str) -> str:
        return " ".join(filter(None, map(self._sentence, SENTENCE_END.split(template.strip()))))

    def is_checked(self, sentence: str) -> bool:
        """Whether what it says comes from the rows, or is held against them."""
        return bool(PLACEHOLDER.search(sentence) or self._truths(sentence))

    def _sentence(self, template: str) -> str:
        template = _STATED.sub(self._of_named_column, template)
        slots = PLACEHOLDER.findall(template)
        before = self._row, list(self.named)
        values = self._values(slots)
        words = PLACEHOLDER.sub("", template)
        # A figure in the model's own words is one that it remembers from other people's tables.
        if None not in values and not re.search(r"[\d\[\]]", words) and not self._overstates(words):
            return _written(template, [str(value) for value in values])
        self._row, self.named = before
        return self._plainly(slots, words)

    def _of_named_column(self, found: re.Match[str]) -> str:
        """Never "the price is [duration]"."""
        is_mixed_up = {found[1], found[3]} <= self._facts.labels.keys()
        return f"{found[1]}{found[2]}[{found[1]}]" if is_mixed_up else found[0]

    def _values(self, slots: list[str]) -> list[str | None]:
        key, seen = self._facts.key, Counter[str]()
        if key in slots:  # "[address] is where you will find [name]" is about the row that it goes on to name.
            self._row = self._next_row()
        is_about_all = key not in slots and COUNT in slots and len(self._rows) > 1
        values: list[str | None] = []
        for slot in slots:
            if slot == key:
                self._row = self._next_row()
                self.named += [self._row] if self._row else []
            is_listed = key not in slots and slots.count(slot) > 1
            values.append(
                self._among_all(slot, seen[slot], is_listed) if is_about_all or is_listed else self._one(slot)
            )
            seen[slot] += 1
        return values

    def _next_row(self) -> Row | None:
        if len(self._rows) == 1:
            return self._rows[0]
        return self._rows[len(self.named)] if len(self.named) < len(self._rows) else None

    def _one(self, slot: str) -> str | None:
        if slot in self._facts.booking:
            return self._facts.booking[slot]
        if self._row and (slot in self._row or any(slot in row for row in self._rows)):
            return self._row.get(slot)
        return self._among_all(slot, 0, is_listed=False)

    def _among_all(self, slot: str, nth: int, is_listed: bool) -> str | None:
        """What holds for every matching row or, in a list, one value after another."""
        facts = self._facts
        if slot == COUNT:
            was_counted, self._is_counted = self._is_counted, True
            return None if was_counted or facts.rows is None else str(len(self._rows))
        values = list(dict.fromkeys(row.get(slot) for row in self._rows))
        if is_listed or (len(values) == 1 and values[0]):
            return values[nth] if nth < len(values) else None
        wish = facts.wanted.get(slot, ANY)
        return None if wish == ANY or slot in facts.unsearched or slot == FIGURE else wish

    def _overstates(self, words: str) -> bool:
        """Whether it speaks of a yes-or-no column, such as parking, in a way that the rows do not bear out."""
        if not words.endswith("?") and set(_FREE.findall(words)).difference(self._truths(words)):
            return True  # No column bears out "free wifi".
        rows = [self._row] if self._row else self._rows
        truth = _TRUTHS[bool(re.search(r"\b(no|not|without)\b|n't", words))]
        spoken = [column for column in self._truths(words) if not words.endswith("?")]
        return any(squash(row.get(column, "")) != truth for column in spoken for row in rows)

    def _truths(self, words: str) -> list[str]:
        columns = {column for row in self._rows[:100] for column, value in row.items() if squash(value) in _TRUTHS}
        return sorted(columns.intersection(re.findall(r"\w+", words)))

    def _plainly(self, slots: list[str], words: str) -> str:
        """What can be saved of a sentence, in fixed words."""
        said = []
        if self._facts.key in slots and (row := self._next_row()) and self._facts.key in row:
            self._row = row
            self.named.append(row)
            said.append(f"I found {row[self._facts.key]}.")
        truths = self._truths(words)
        needless = {self._facts.key, FIGURE, *self._facts.wanted}.difference(truths)
        if (self._row or self._facts.booking) and COUNT not in slots:
            for slot in (slot for slot in dict.fromkeys(slots + truths) if slot not in needless):
                said.append(stated(self._facts.labels.get(slot, slot), self._one(slot)))
        return " ".join(said)


def stated(label: str, value: str | None) -> str:
    return f"{label.capitalize()}: {value}." if value else f"I do not know the {label}."


def _written(template: str, values: list[str]) -> str:
    remaining = iter(values)

    def place(found: re.Match[str]) -> str:
        article, value = found[1] or "", next(remaining)
        if value.lower().startswith("the "):
            article = ""
        elif article in ("a ", "an "):
            article = "an " if value[0].lower() in "aeio" else "a "
        return article + value

    text = _PLACED.sub(place, re.sub(r"\bi\b", "I", re.sub(r"\]s\b", "]'s", template)))
    return text[:1].upper() + text[1:]
