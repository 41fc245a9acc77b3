"""Which fields of a record are its id, its title and its text."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any

from retr.errors import InputError
from retr.indexers.records import Record, composed
from retr.limits import MAX_ID_CHARACTERS
from retr.text.conversations import list_field, listed, messages_in, running_text, written

ID_NAMES = ("id", "_id", "doc_id", "docid", "document_id")
TITLE_NAMES = ("title", "headline", "subject", "question", "name")
BODY_NAMES = (
    *("text", "content", "contents", "page_content", "body", "abstract", "description", "passage"),
    *("document", "answer", "summary", "sentence", "message", "review", "comment"),
)

SECTIONS_FIELD = "retr_sections"  # Where the pages or headings of the field `text` begin.
LINE_FIELD = "retr_first_line"  # The line of its file on which that field begins.

_LONGEST_TITLE = 400

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class TextFields:
    """Stored with each document, since its passages' offsets refer to the text that these give."""

    title: str | None
    body: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.body if self.title is None else (self.title, *self.body)

    def read(self, record: Record) -> tuple[str, str]:
        """The title, which heads every passage, and the body, which is cut into passages."""
        title = "" if self.title is None else text_of(lookup(record, self.title))
        parts = [part for name in self.body if (part := _body_of(record, name)).strip()]
        if len(title) > _LONGEST_TITLE or not parts:
            title, parts = "", [title, *parts] if title.strip() else parts
        return title.strip(), "\n\n".join(parts)

    def sections(self, record: Record, body: str) -> list[dict[str, Any]]:
        """In order. Each has its `start` in the body, and what its passages add to a hit's metadata."""
        pages = self._pages(record, body)
        turns = [
            {"start": message.start, "turn": number, "speaker": message.speaker, "side": message.side}
            for number, message in enumerate(messages_in(record, body), 1)
        ]
        if not (pages and turns):
            return pages or turns
        starts = sorted({section["start"] for section in pages + turns})
        return [section_at(pages, start) | section_at(turns, start) | {"start": start} for start in starts]

    def _pages(self, record: Record, body: str) -> list[dict[str, Any]]:
        given, text = record.get(SECTIONS_FIELD), record.get("text")
        if not (isinstance(given, list) and isinstance(text, str) and self.body[-1:] == ("text",)):
            return []
        shift = len(body) - len(text)
        usable = (section for section in given if isinstance(section, dict) and type(section.get("start")) is int)
        inside = (
            section | {"start": section["start"] + shift} for section in usable if 0 <= section["start"] < len(text)
        )
        return sorted(inside, key=lambda section: section["start"]) if text.strip() else []


@dataclass(frozen=True)
class Layout:
    """The fields that the user named. Where none are named, each record is searched for the usual names."""

    id: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def id_fields(self, record: Record) -> tuple[str, ...]:
        return self.id or next(
            ((name,) for name in _present(tuple(record), ID_NAMES) if record[name] not in (None, "")), ()
        )

    def has_text_field(self, record: Record) -> bool:
        """Even an empty one."""
        names = self.text or TITLE_NAMES + BODY_NAMES
        if _present(tuple(record), tuple(map(plain_name, names))):
            return True
        if self.text:
            return any(lookup(record, name) is not None for name in self.text)
        return list_field(record, has_body=False) is not None

    def text_fields(self, record: Record) -> TextFields:
        if self.text:
            title = next(iter(_present(self.text, TITLE_NAMES)), None) if len(self.text) > 1 else None
            return TextFields(title, tuple(name for name in self.text if name != title))
        title, body = (_first_with_text(record, names) for names in (TITLE_NAMES, BODY_NAMES))
        messages = list_field(record, has_body=body is not None)
        return TextFields(title, tuple(name for name in (body, messages) if name is not None))


@lru_cache(256)
def store_text_fields(fields: TextFields) -> str:
    return json.dumps([fields.title, *fields.body])


@lru_cache(256)
def load_text_fields(stored: str) -> TextFields:
    title, *body = json.loads(stored)
    return TextFields(title, tuple(body))


def section_at(sections: Sequence[dict[str, Any]], offset: int) -> dict[str, Any]:
    before = bisect_right(sections, offset, key=itemgetter("start"))
    return sections[before - 1] if before else {}


def read_id(record: Record, fields: Sequence[str]) -> str:
    parts = [_id_part(lookup(record, name), name) for name in fields]
    if len(parts) > 1:  # Escaped, so that ("a:b", "c") and ("a", "b:c") stay different.
        parts = [part.replace("\\", "\\\\").replace(":", "\\:") for part in parts]
    identifier = composed(":".join(parts))
    if len(identifier) > MAX_ID_CHARACTERS:
        raise InputError(f"the id has {len(identifier):,} characters, and the limit is {MAX_ID_CHARACTERS:,}")
    return identifier


def lookup(value: Any, path: str) -> Any:
    """A field by name, in any letter case, or by dotted path."""
    if isinstance(value, list):
        return [lookup(item, path) for item in value]
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for name in _present(tuple(value), (plain_name(path),)):
        return value[name]
    head, dot, rest = path.partition(".")
    return lookup(lookup(value, head), rest) if dot else None


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        items: Iterable[Any] = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, map(text_of, items)))
    return "" if value is None or isinstance(value, bool) else str(value)


def as_names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))


@lru_cache(4096)
def plain_name(name: str) -> str:
    return "_".join(composed(name).casefold().split())


def nearest_name(name: str, fields: Sequence[str]) -> str:
    """The end of a message about a field that is not there."""
    import difflib

    nearest = difflib.get_close_matches(name, fields, n=1)
    return f" (the nearest is {nearest[0]!r})" if nearest else f" (there are: {', '.join(fields[:20])})"


def _body_of(record: Record, name: str) -> str:
    value = lookup(record, name)
    if isinstance(value, str):
        return value
    return written(listed(value, name)) or running_text(value, name) or text_of(value)


def _id_part(value: Any, name: str) -> str:
    if isinstance(value, dict) and len(value) == 1:  # MongoDB exports {"$oid": "..."}.
        [value] = value.values()
    if isinstance(value, float) and value.is_integer():  # pandas turns a column with a gap into floats.
        value = int(value)
    if value in (None, ""):
        raise InputError(f"the id field {name!r} is missing or empty")
    if isinstance(value, bool | list | dict):
        raise InputError(f"the id field {name!r} must be text or a number, not {json.dumps(value)[:40]}")
    return str(value)


def _first_with_text(record: Record, usual: tuple[str, ...]) -> str | None:
    return next((name for name in _present(tuple(record), usual) if text_of(record[name]).strip()), None)


@lru_cache(256)
def _present(names: tuple[str, ...], usual: tuple[str, ...]) -> list[str]:
    return [name for wanted in usual for name in names if plain_name(name) == wanted]
