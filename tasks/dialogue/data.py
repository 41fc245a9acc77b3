"""Reads labelled conversations: retr's JSON Lines form, MultiWOZ 2.1 and CamRest676."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from retr.errors import InputError
from retr.indexers.records import Record
from retr.readers.options import ReadOptions
from retr.readers.sources import read_records
from retr.tasks.dialogue import published
from retr.tasks.dialogue.dialogues import Dialogue, Goal, State, Turn
from retr.tasks.dialogue.exchanges import exchanges_of, joined
from retr.tasks.dialogue.wording import name_of
from retr.tasks.learning.files import File, Files, each_file, read_lines
from retr.text.conversations import Message, listed

Split = Literal["train", "dev", "test"]

_SPLIT_LISTS = {"dev": "valListFile", "test": "testListFile"}

log = logging.getLogger(__name__)


def read_dialogues(
    files: Files, split: Split = "train", *, domains: Sequence[str] = (), encoding: str | None = None
) -> list[Dialogue]:
    """`split` is for MultiWOZ's data.json, which holds all three. `domains` drops the conversations beyond them."""
    dialogues = [one for file in each_file(files) for one in _of_split(file, _read_file(file, encoding), split)]
    wanted = set(map(name_of, domains))
    kept = [dialogue for dialogue in dialogues if dialogue.turns and (not wanted or set(dialogue.domains) <= wanted)]
    known = sorted({name for dialogue in dialogues for name in dialogue.domains})
    label = ", ".join(map(str, each_file(files)))
    if not known:
        raise InputError(f"No conversation in {label} has a `state`. docs/dialogue.md shows the form.")
    if not any(dialogue.domains for dialogue in kept) or (split == "train" and wanted - set(known)):
        raise InputError(f"Cannot keep {label} to {', '.join(domains)}. Its domains are: {', '.join(known)}.")
    return kept


def has_splits(file: File) -> bool:
    return Path(file).name.startswith("data.json") and len(_split_lists(file)) == len(_SPLIT_LISTS)


def _split_lists(file: File) -> dict[str, Path]:
    return {split: path for split, name in _SPLIT_LISTS.items() for path in Path(file).parent.glob(f"{name}.*")}


def _of_split(file: File, dialogues: Iterator[Dialogue], split: Split) -> Iterator[Dialogue]:
    if not has_splits(file):
        return dialogues
    log.info("%s: its %s split, by the lists beside it.", file, split)
    splits = {line.strip(): name for name, path in _split_lists(file).items() for line in read_lines(path, None)}
    return (dialogue for dialogue in dialogues if splits.get(dialogue.id, "train") == split)


def _read_file(file: File, encoding: str | None) -> Iterator[Dialogue]:
    for row in read_records(file, ReadOptions(encoding=encoding)):
        record = row.record
        read = published.multiwoz if "log" in record else published.camrest if "dial" in record else _own_form
        try:
            yield read(record, str(record.get("id", record.get("dialogue_id", row.place))))
        except InputError as error:
            raise InputError(f"{row.place}: {error}. docs/dialogue.md shows the form.") from None
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            name = "MultiWOZ 2.1" if "log" in record else "CamRest676"
            raise InputError(f"{row.place}: it is not in the published form of {name} ({error!r}).") from error


def _own_form(record: Record, name: str) -> Dialogue:
    items = record.get("turns", record.get("messages"))
    messages = listed(items, "turns")
    opening, *exchanges = exchanges_of(messages)
    if not exchanges:
        raise InputError("a conversation needs `turns`, each with a `speaker` (user or system) and a `text`")
    heard = {id(message.given) for message in messages if message.side}
    for number, item in enumerate(items or (), 1):
        if isinstance(item, dict) and item.get("state") and id(item) not in heard:
            raise InputError(f"turn {number} has a `state`, and so needs a `text` and user or system as its `speaker`")
    turns = []
    state: State = {}
    for exchange in exchanges:
        both = exchange.asked + exchange.answered
        if (given := _last(both, "state")) is not None:
            state = _state(given, "state")
        domain, acts = _last(both, "domain"), _last(exchange.answered, "acts")
        if not isinstance(domain, str | None):
            raise InputError('`domain` must be a name, or "none"')
        names = None if acts is None else tuple(" ".join(map(name_of, act.split())) for act in _texts(acts, "acts"))
        booking = _state(_last(exchange.answered, "booking") or {}, "booking")
        texts = joined(exchange.asked), joined(exchange.answered)
        turns.append(Turn(*texts, state, domain and name_of(domain), names, booking))
    return Dialogue(name, tuple(turns), joined(opening.answered), _goals(record.get("goal") or {}))


def _last(messages: Sequence[Message], name: str) -> Any:
    return next((message.given[name] for message in reversed(messages) if message.given.get(name) is not None), None)


def _state(value: Any, name: str) -> State:
    if not (isinstance(value, dict) and all(map(_is_slots, value.values())) and all(map(name_of, value))):
        raise InputError(f'`{name}` must give each domain its slots, as in {{"restaurant": {{"area": "north"}}}}')
    state = {name_of(domain): published.slots_of(slots) for domain, slots in value.items()}
    return {domain: slots for domain, slots in state.items() if slots}


def _is_slots(value: Any) -> bool:
    return isinstance(value, dict) and not any(isinstance(inner, list | dict) for inner in value.values())


def _texts(value: Any, name: str) -> list[str]:
    if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise InputError(f"`{name}` must be a list of texts")
    return value


def _goals(value: Any) -> dict[str, Goal]:
    parts = value.values() if isinstance(value, dict) else [None]
    if not all(isinstance(part, dict) and _is_slots(part.get("constraints")) for part in parts):
        raise InputError("`goal` must give each domain its `constraints`, and may give its `requests`")
    return {
        name_of(domain): Goal(
            published.slots_of(part["constraints"]),
            frozenset(map(name_of, _texts(part.get("requests", []), "requests"))),
        )
        for domain, part in value.items()
    }
