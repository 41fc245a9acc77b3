"""Gives a table's cells their types. A column is judged whole, since one cell rarely shows what it means."""

import logging
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

Converter = Callable[[str], Any]

_WHOLE = re.compile(r"-?\d+", re.ASCII)
_CODE = re.compile(r"0\d+|-?\d{16,}|\+\d{7,}|\d{3}( \d{3}){2,}", re.ASCII)  # Would lose digits or meaning as a number.
_NUMBERS = {
    decimal: re.compile(
        rf"[-+]?(0|[1-9]\d*|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+|(?=[{decimal}]))"
        rf"([{decimal}]\d+)?(?<=\d)([eE][-+]\d\d?)?",
        re.ASCII,
    )
    for decimal, grouping in ((".", ","), (",", "."))
}
_NUMBER_KINDS = ("whole", ".", ",", "either .", "either ,")  # By the decimal mark that a cell shows.
_DATE_KINDS = ("date", "dmy", "mdy", "either order")
_SHORT_DECIMAL = re.compile(r"\d\d?\.[1-9]0?")
_SHORT_YEAR = re.compile(r"\d\d?[-/. ]\w+[-/. ]\d\d\b")
_CURRENCY = re.compile("[$€£¥₩₹]")
_BESIDE_A_NUMBER = re.compile(rf"^(-?){_CURRENCY.pattern} ?(?=[-\d.,])|(?<=\d) ?{_CURRENCY.pattern}$")
_TO_ASCII = str.maketrans("０１２３４５６７８９．，－−\xa0\u202f’", "0123456789.,--  '")
_TIME = r"(,? \d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = re.compile(rf"(\d\d?)([/.-])(\d\d?)\2(\d{{4}}|(?<!\.)\d\d|(?<=\d\d\.\d\d\.)\d\d){_TIME}", re.A | re.I)
_CLEAR_DATE = re.compile(
    rf"(\d{{4}}([/.])\d\d?\2\d\d?|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}){_TIME}", re.A | re.I
)

log = logging.getLogger(__name__)


@dataclass
class Column:
    name: str
    verbatim: bool
    kinds: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    short_decimals: set[str] = field(default_factory=set)

    def add(self, cell: str, place: str) -> None:
        if cell:
            kind = "text" if self.verbatim or len(cell) > 40 else _kind_of(cell)
            self.kinds[kind] += 1
            if kind in _NUMBER_KINDS and not cell.isdigit():
                self.currencies.update(_CURRENCY.findall(cell))
            if kind == "." and _SHORT_DECIMAL.fullmatch(cell):
                self.short_decimals.add(cell)
            if kind not in self.examples:
                self.examples[kind] = f"{cell} at {place}"
            if kind in _DATE_KINDS and _SHORT_YEAR.match(cell):
                self.examples.setdefault("short year", f"{cell} at {place}")

    @property
    def is_numeric(self) -> bool:
        # Numbered sections: 1.10 beside both 1.1 and 1.9. Prices that are typed unevenly rarely have all three.
        are_labels = any(
            {f"{cell}0", f"{cell[:-1]}9"} <= self.short_decimals for cell in self.short_decimals if cell[-1] == "1"
        )
        return self.is_mostly(*_NUMBER_KINDS) and not (self.count("code") or len(self.currencies) > 1 or are_labels)

    def count(self, *kinds: str) -> int:
        return sum(self.kinds[kind] for kind in kinds)

    def is_mostly(self, *kinds: str) -> bool:
        return 0 < self.kinds.total() <= 2 * self.count(*kinds)


def converters(columns: list[Column], decimal: str | None, date_order: str | None) -> list[Converter]:
    """`decimal` is the mark that the kind of file implies, if any. Evidence in the cells comes before it."""
    numeric = [column for column in columns if column.is_numeric]
    dated = [column for column in columns if column.is_mostly(*_DATE_KINDS)]
    chosen = {column.name: _number_converter(column, numeric, decimal) for column in numeric}
    chosen |= {column.name: _date_converter(column, dated, date_order) for column in dated}
    chosen |= {column.name: _to_boolean for column in columns if column.is_mostly("boolean")}
    return [chosen.get(column.name, str) for column in columns]


def typed(text: str) -> Any:
    """A lone value. Only what prints back the same is a number or a truth value: 007 and 1.10 are names."""
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?", text, re.ASCII):
        return _to_number(".", text)
    return _to_boolean(text)


def _evidence(column: Column, others: list[Column], kinds: tuple[str, str]) -> str | None:
    """The one of two readings that the column shows, or else the one that the rest of the table shows."""
    for scope in ([column], others):
        if shown := [kind for kind in kinds if any(member.count(kind) for member in scope)]:
            return shown[0] if len(shown) == 1 else None
    return None


def _number_converter(column: Column, numeric: list[Column], implied: str | None) -> Converter:
    decimal = _evidence(column, [], (".", ","))
    if decimal is None:
        elsewhere = _evidence(column, numeric, (".", ","))
        decimal = None if elsewhere and implied and elsewhere != implied else elsewhere or implied
    if decimal == "," and implied == "." and column.count(",", "either ,"):
        if column.count("text"):  # More likely lists, such as 1,2 beside 1,2,3.
            return str
        log.warning("Column %s is read with decimal commas (%s).", column.name, _example(column, ",", "either ,"))
    if decimal is None and column.count("either .", "either ,"):
        log.warning(
            "Column %s is ambiguous: the mark in %s may be decimal or for thousands. It stays text.",
            column.name,
            _example(column, "either .", "either ,"),
        )
        return str
    for symbol in column.currencies:
        log.info("Column %s is read as numbers, without its %s.", column.name, symbol)
    return partial(_to_number, decimal)


def _date_converter(column: Column, dated: list[Column], asked: str | None) -> Converter:
    order = _evidence(column, [], ("dmy", "mdy")) or asked or _evidence(column, dated, ("dmy", "mdy"))
    if order is None and column.count("either order"):
        log.warning(
            "Column %s is ambiguous: %s may be day/month or month/day. It stays text, which filters cannot compare "
            "as dates, until you give --date-order dmy or mdy.",
            column.name,
            _example(column, "either order"),
        )
        return str
    if "short year" in column.examples:
        log.warning(
            "Column %s is read as dates within 50 years of today, since %s has no century. If that is wrong, give "
            "--keep-text with its name.",
            column.name,
            column.examples["short year"],
        )
    return lru_cache(4096)(partial(_to_date, order))


def _example(column: Column, *kinds: str) -> str:
    return next(column.examples[kind] for kind in kinds if kind in column.examples)


@lru_cache(4096)
def _kind_of(cell: str) -> str:
    bare = _bare(cell)
    if _CODE.fullmatch(bare):
        return "code"
    if marks := [decimal for decimal, pattern in _NUMBERS.items() if pattern.fullmatch(bare)]:
        if len(marks) == 1:
            return marks[0]
        return next((f"either {mark}" for mark in marks if mark in bare), "whole")
    if parts := _DAY_AND_MONTH.fullmatch(cell):
        first, second = int(parts[1]), int(parts[3])
        if first == second <= 12:
            return "date"
        if second > 12:
            return "mdy" if first <= 12 else "text"
        return "dmy" if first > 12 or parts[2] == "." else "either order"  # Dots go with the day first.
    if _CLEAR_DATE.fullmatch(cell) or re.match(r"\d{4}-\d\d-\d\d", cell):
        return "date"
    return "boolean" if cell.lower() in ("true", "false") else "text"


def _bare(cell: str) -> str:
    """Without what a spreadsheet's number format or an input method adds to a number."""
    return _BESIDE_A_NUMBER.sub(r"\1", cell.translate(_TO_ASCII))


def _to_number(decimal: str | None, cell: str) -> Any:
    kind = _kind_of(cell) if len(cell) <= 40 else "text"
    mark = decimal if kind.startswith("either ") and kind != "either order" else {"whole": "."}.get(kind, kind)
    if mark not in _NUMBERS:
        return cell
    plain = re.sub(rf"[^-\deE{mark}]", "", _bare(cell)).replace(mark, ".")
    return int(plain) if _WHOLE.fullmatch(plain) else float(plain)


def _to_date(order: str | None, cell: str) -> str:
    from dateutil import parser

    if not (_DAY_AND_MONTH.fullmatch(cell) or _CLEAR_DATE.fullmatch(cell)):
        return cell
    try:
        moment = parser.parse(cell, dayfirst=order == "dmy" and not cell[:4].isdigit())
    except (ValueError, OverflowError):
        return cell
    return moment.isoformat() if ":" in cell else moment.date().isoformat()


def _to_boolean(cell: str) -> Any:
    return {"true": True, "false": False}.get(cell.lower(), cell)
