"""What matching and deduplicating return."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from retr.exporting import write_records
from retr.indexers.fields import sql_names
from retr.indexers.records import Record
from retr.matching.matcher import Matcher
from retr.matching.reviews import Decided, for_review
from retr.readers.options import format_of
from retr.results import Results

Result = TypeVar("Result")


@dataclass(frozen=True)
class Match:
    left_id: str
    right_id: str | None
    """The candidate, whether or not it matches. None where there is no candidate."""
    score: float | None
    """Near 1 for the same text and near 0 for unrelated ones. Agreeing codes and columns can lift it above 1."""
    probability: float
    match: bool
    left: Record
    right: Record | None
    """None for a candidate that does not match, unless several were asked for."""
    left_text: str
    right_text: str | None
    """The two texts by which the candidate was found."""
    left_position: int
    right_position: int | None
    likeness: dict[str, float | None] = field(default_factory=dict)
    """What the score is made of, each from 0 to 1. None where a value is blank."""


@dataclass(frozen=True)
class Member:
    id: str
    group_id: str
    """The id of the group's keeper."""
    keep: bool
    probability: float
    """That it is a duplicate of its keeper. A keeper has 1."""
    position: int
    text: str
    record: Record


@dataclass(frozen=True)
class Look:
    """How to write a table's rows again."""

    names: list[str]
    spellings: dict[int, Record]

    def spelt(self, record: Record, row: int | None, numbers_too: bool) -> Record:
        cells = self.spellings.get(row, {}) if record and row is not None else {}
        return record | {name: cell for name, cell in cells.items() if numbers_too or isinstance(record[name], str)}


class _Joined(Results[Result]):
    matcher: Matcher
    """The weights and the threshold that were used."""

    def rows(self, as_written: bool = False) -> Iterator[Record]:
        """`as_written` gives a table's numbers as it spelt them. Its dates always are."""
        raise NotImplementedError

    def to_dicts(self) -> list[dict[str, Any]]:
        return list(self.rows())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `rows` to a .csv, .tsv, .xlsx, .parquet or .jsonl file."""
        write_records(Path(path), partial(self.rows, _is_plain_text(path)))


class Matches(_Joined[Match]):
    """Each left row's pairs, best first. A row that has none has one entry, without a right side."""

    runners_up: int
    """How many left rows have a further match that is not listed."""
    unused: int
    """How many right rows are no left row's match."""
    looks: tuple[Look, Look]
    decided: Decided
    """The labels that were used, by a left row's position and a right id."""

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `rows` to a .csv, .tsv, .parquet or .jsonl file, or with more columns for a reviewer to a .xlsx."""
        if format_of(Path(path)) != "xlsx":
            return super().write(path)
        return write_records(Path(path), lambda: for_review(self, self.rows(), self.decided))

    def rows(self, as_written: bool = False) -> Iterator[Record]:
        own, (left, right) = ["left_id", "right_id", "score", "probability", "match"], self.looks
        lefts, rights = left.names, right.names
        names = sql_names([*own, *(f"left_{name}" for name in lefts), *(f"right_{name}" for name in rights)])
        for pair in self:
            first = left.spelt(pair.left, pair.left_position, as_written)
            second = right.spelt(pair.right or {}, pair.right_position, as_written)
            values = [*(getattr(pair, name) for name in own), *map(first.get, lefts), *map(second.get, rights)]
            yield dict(zip(names, values, strict=True))


class Groups(_Joined[Member]):
    """Every record, in its order."""

    look: Look

    def kept(self, as_written: bool = False) -> list[Record]:
        return [self.look.spelt(member.record, member.position, as_written) for member in self if member.keep]

    def write_kept(self, path: str | os.PathLike[str]) -> None:
        write_records(Path(path), partial(self.kept, _is_plain_text(path)))

    def rows(self, as_written: bool = False) -> Iterator[Record]:
        own, columns = ["id", "group_id", "keep", "probability"], self.look.names
        names = sql_names(own + columns)
        for member in self:
            record = self.look.spelt(member.record, member.position, as_written)
            yield dict(zip(names, [*(getattr(member, name) for name in own), *map(record.get, columns)], strict=True))


def _is_plain_text(path: str | os.PathLike[str]) -> bool:
    """The other formats have types of their own for numbers."""
    return format_of(Path(path)) in ("csv", "tsv")
