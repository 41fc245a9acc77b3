"""A workbook of matches for a person to review, and which of its rows that person has decided."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from retr.errors import InputError
from retr.indexers.records import Record
from retr.matching.pair_files import as_id, label_in
from retr.readers.rows import Row

if TYPE_CHECKING:
    from retr.matching.results import Match

SUGGESTED = "retr_suggested"  # Hidden. The candidate and the verdict as they were written, then any refused candidates.

_CHECKED = "checked"
_DIGITS = 4

Decided = Mapping[tuple[int, str | None], bool]  # By a left row's position and a right id.

log = logging.getLogger(__name__)


def for_review(pairs: Iterable["Match"], rows: Iterable[Record], decided: Decided) -> Iterator[Record]:
    refused: defaultdict[int, list[str | None]] = defaultdict(list)
    for (position, right_id), is_match in decided.items():
        refused[position] += [right_id] * (not is_match)
    for pair, row in zip(pairs, rows, strict=True):
        front = {
            "left_id": pair.left_id,
            "right_id": pair.right_id,
            "score": pair.score and round(pair.score, _DIGITS),
            "probability": round(pair.probability, _DIGITS),
            "match": pair.match,
            _CHECKED: (pair.left_position, pair.right_id) in decided or None,
            "key": pair.left_text,
            "candidate": pair.right_text,
        }
        others = [right_id for right_id in refused[pair.left_position] if right_id != pair.right_id]
        yield front | row | front | {SUGGESTED: json.dumps([pair.right_id, pair.match, *others])}


def decided_rows(rows: list[Row]) -> list[Row]:
    """Of a reviewed workbook, those that were changed or marked as checked. Of any other table, all."""
    if not (rows and SUGGESTED in rows[0].record):
        return rows
    decided = [found for row in rows for found in _decided(row)]
    if any(label_in(row.record["match"]) == 1 and row.record.get("right_id") for row in decided):
        log.info("The labels are the rows that were changed or are marked as checked.")
        return decided
    log.info("No match was added or is marked as checked, so every row counts as reviewed.")  # A fit needs some.
    return decided + [row for row in rows if row.record.get("match")]


def _decided(row: Row) -> Iterator[Row]:
    record = row.record
    try:
        right_id, was_match, *refused = json.loads(record.get(SUGGESTED) or "[null, false]")
    except (ValueError, TypeError):
        raise InputError(f"{row.place}: the hidden column {SUGGESTED} has been changed. Delete that column.") from None
    typed, verdict = as_id(record.get("right_id") or ""), record.get("match")
    is_retyped = typed != as_id(right_id or "")
    if is_retyped and right_id and was_match:
        refused.append(right_id)
    if verdict and label_in(verdict) == 0 and is_retyped and typed and not was_match:
        raise InputError(f"{row.place}: right_id was changed, and match is still false. Set it to true if it matches.")
    is_checked = bool(record.get(_CHECKED)) and label_in(record[_CHECKED]) != 0
    is_decided = verdict and (is_retyped or is_checked or label_in(verdict) != was_match)
    if is_decided:
        yield row
    is_accepted = is_decided and typed and label_in(verdict) == 1
    for other in refused:
        if not (is_accepted and other in (None, typed)):
            yield replace(row, record=record | {"right_id": other, "match": "0"})
