"""Gathers an export that has a row for each message into a record for each conversation."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from retr.errors import InputError
from retr.indexers.fields import sql_names
from retr.layout import lookup, nearest_name, plain_name, read_id, text_of
from retr.readers.rows import BadRow, Row
from retr.text.conversations import SPEAKER_NAMES, TEXT_NAMES, field_named, speaker_in

TURNS = "turns"

_ORDER_NAMES = ("turn", "turn_id", "turn_index", "sequence", "position", "timestamp", "sent_at", "created_at", "time")

log = logging.getLogger(__name__)


def grouped(rows: Iterable[Row | BadRow], by: Sequence[str], text: Sequence[str], label: str) -> Iterator[Row | BadRow]:
    """A column that never changes within a conversation becomes its field. The others stay with each turn."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if isinstance(row, BadRow):
            yield row
            continue
        try:
            groups.setdefault(read_id(row.record, by), []).append(row)
        except InputError:
            name = next((name for name in by if lookup(row.record, name) in (None, "")), by[0])
            hint = nearest_name(name, list(row.record)) if name not in row.record and not groups else ""
            yield BadRow(row.place, f"the field {name!r} to group by must have a text or a number{hint}")
    records = [row.record for group in groups.values() for row in group]
    if not records:
        return
    columns = {name: value for record in records for name, value in record.items() if value not in (None, "")}
    others = {name: value for name, value in columns.items() if plain_name(name) not in map(plain_name, by)}
    texts = list(text) or [name for name in [field_named(others, TEXT_NAMES)] if name]
    if not any(lookup(columns, name) is not None for name in texts):
        raise InputError(
            f"Cannot tell which field of {label} has the messages. Name it with --text: {', '.join(others)}."
        )
    is_text = {name: plain_name(name) in map(plain_name, texts) for name in columns}
    speaker = field_named({name: value for name, value in others.items() if not is_text[name]}, SPEAKER_NAMES)
    order = next((name for wanted in _ORDER_NAMES for name in others if plain_name(name) == wanted), None)
    log.info(
        "%s: messages from %s; speakers from %s; in order of %s.",
        label,
        " + ".join(texts),
        speaker or "no field",
        order or "rows",
    )
    shared = [
        name
        for name in columns
        if not (is_text[name] or name in (speaker, order, TURNS))
        and all(_is_constant(g, name) for g in groups.values())
    ]
    unsorted = 0
    for group in groups.values():
        messages = [row.record for row in group]
        if order and (keys := _sort_keys([message.get(order) for message in messages])):
            # Exports often put the newest first.
            messages = [message for _, message in sorted(zip(keys, messages, strict=True), key=itemgetter(0))]
        elif order:
            unsorted += len(messages) > 1
        fields = {name: next((m[name] for m in messages if m.get(name) not in (None, "")), None) for name in shared}
        turns = []
        for message in messages:
            rest = {n: value for n, value in message.items() if n not in (*shared, speaker) and not is_text.get(n)}
            who = speaker_in({name: message.get(name) for name in others if not is_text[name]}) or "unknown"
            own = {"speaker": who, "text": text_of([lookup(message, name) for name in texts])}
            turns.append(dict(zip(sql_names([*own, *rest]), [*own.values(), *rest.values()], strict=True)))
        yield Row(group[0].place, fields | {TURNS: turns})
    if unsorted:
        log.warning(
            "%s: %s is not all numbers or dates in %d conversations, which keep their order.", label, order, unsorted
        )


def _sort_keys(values: list[Any]) -> list[Any] | None:
    """Only numbers and ISO times are trusted to sort."""
    if all(isinstance(value, int | float) for value in values):
        return values
    try:
        moments = list(map(datetime.fromisoformat, values))
    except (TypeError, ValueError):
        return None
    return [moment if moment.tzinfo else moment.replace(tzinfo=UTC) for moment in moments]


def _is_constant(group: list[Row], name: str) -> bool:
    values = [row.record[name] for row in group if row.record.get(name) not in (None, "")]
    return all(value == values[0] for value in values)
