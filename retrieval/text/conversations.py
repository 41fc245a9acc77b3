"""Finds the turns of a conversation: in a record's list of messages, or in a transcript with speaker labels."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from retr.text.speakers import SYSTEM, USER, side_of, sides_of

LIST_NAMES = (
    *("turns", "messages", "conversation", "conversations", "dialogue", "dialog", "utterances", "transcript"),
    *("chat", "log", "dial"),
)
SPEAKER_NAMES = ("speaker", "role", "from", "sender", "author", "participant", "direction", "who", "user", "name")
TEXT_NAMES = ("text", "content", "utterance", "message", "body", "value")

_TAKING_TURNS = ("turns", "conversation", "dialogue", "dialog", "utterances", "chat", "dial")
_SIDE_FLAGS = {"inbound": USER, "is_customer": USER, "is_user": USER, "is_agent": SYSTEM, "is_bot": SYSTEM}
_NO_SPEAKER = re.compile(r"note|warning|error|example|tip|caution|important|subject|re|ps|update|edit|status", re.I)

_LABEL = re.compile(
    r"""^[ \t]*(?:[-*>][ ])?(?:[\[(]?\d[\d:/., -]{3,24}(?:[AaPp][Mm])?[\])]?[\xa0 -]+)?  # A bullet, a time.
    [*_]{0,2}(?P<speaker>[^\W\d_][\w.'’-]{0,24}(?:[^\S\n][\w.'’()-]{1,24}){0,2}?)
    (?:[ ]?[\[(]\d[\d:/., -]{3,24}(?:[AaPp][Mm])?[\])])?[*_]{0,2}[^\S\n]?(?::[*_]{0,2}(?:[^\S\n]+|$)|：)""",
    re.MULTILINE | re.VERBOSE,
)
_SPOKEN_END = re.compile(r"[.?!。？！][\"'”’)]?\s*$")
_EXAMINED = 4000  # Characters, by which a text is judged to be a transcript or not.
_FIRST_MESSAGES = 4
_MOST_SPEAKERS = 12


@dataclass(frozen=True)
class Message:
    speaker: str
    text: str
    side: str | None = None
    start: int = 0
    """Of its label, in the document's text."""
    end: int = 0
    given: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The record's own object for it."""


def messages_in(record: Mapping[str, Any], body: str) -> list[Message]:
    """Empty if the document is no conversation."""
    for name, value in record.items():
        if isinstance(value, list) and (messages := listed(value, name)) and body.endswith(text := written(messages)):
            shift = len(body) - len(text)
            return [Message(m.speaker, m.text, m.side, m.start + shift, m.end + shift, m.given) for m in messages]
    return _transcribed(body)


def list_field(record: Mapping[str, Any], *, has_body: bool) -> str | None:
    """The field with a usual name that holds messages. Beside a body of text, they must say who speaks."""
    for name, value in record.items():
        messages = listed(value, name) if isinstance(value, list) and name.casefold() in LIST_NAMES else []
        if (messages and speaker_in(messages[0].given)) or (not has_body and (messages or _is_text_list(name, value))):
            return name
    return None


def listed(value: Any, name: str) -> list[Message]:
    """The messages of a field. Under a name such as `dialog` they need no speakers, and take turns."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict | str)):
        return []
    first = (speaker for item in value[:_FIRST_MESSAGES] for speaker, _, _ in _said(item))
    if name.casefold() not in LIST_NAMES and not any(map(side_of, first)):
        return []  # Reviews and comments have authors too.
    said = [one for item in value for one in _said(item)]
    if not any(speaker for speaker, _, _ in said):
        lines = _transcribed("\n".join(text for _, text, _ in said)) if isinstance(value[0], str) else []
        in_turn = [((USER, SYSTEM)[number % 2], text, item) for number, (_, text, item) in enumerate(said)]
        # The lines of a log, or a recording's subtitles, are nobody's turns.
        said = [(line.speaker, line.text, {}) for line in lines] or in_turn * (name.casefold() in _TAKING_TURNS)
    said = [one for one in said if one[1]]
    sides, messages, start = sides_of(speaker for speaker, _, _ in said), [], 0
    for speaker, text, item in said:
        messages.append(Message(speaker, text, sides[speaker], start, start + len(_line(speaker, text)), item))
        start = messages[-1].end + 1
    return messages


def written(messages: list[Message]) -> str:
    return "\n".join(_line(message.speaker, message.text) for message in messages)


def field_named(item: Mapping[str, Any], usual: tuple[str, ...]) -> str | None:
    """The first of the usual names, alone or as in `sender_role` and `message text`."""
    words = {name: re.split(r"[ _]", name.casefold()) for name in item if item[name] not in (None, "")}
    exact = (name for wanted in usual for name in words if words[name] == [wanted])
    within = (name for wanted in usual for name in words if wanted in words[name] and "id" not in words[name])
    return next(exact, None) or next(within, None)


def speaker_in(item: Mapping[str, Any]) -> str:
    """Who a message is from. A name takes the role that another field gives, as in "Tom (customer)"."""
    speaker = item[name] if (name := field_named(item, SPEAKER_NAMES)) else ""
    if isinstance(speaker, dict):
        speaker = speaker.get(field_named(speaker, ("role", "type", "name")), "")
    speaker = " ".join(str(speaker).split())
    if side_of(speaker):
        return speaker
    role = next((value for key, value in item.items() if _is_role(key, value)), None)
    for key, value in item.items():
        if not role and key.casefold() in _SIDE_FLAGS and str(value).lower() in ("true", "false", "1", "0"):
            side = _SIDE_FLAGS[key.casefold()]
            role = side if str(value).lower() in ("true", "1") else {USER: SYSTEM, SYSTEM: USER}[side]
    return f"{speaker} ({role})" if speaker and role else speaker or role or ""


def _is_role(key: str, value: Any) -> bool:
    return isinstance(value, str) and bool(field_named({key: value}, ("role", "side", "direction")) and side_of(value))


def _is_text_list(name: str, value: Any) -> bool:
    return name.casefold() in LIST_NAMES and isinstance(value, list) and bool(_text(value))


def running_text(value: Any, name: str) -> str:
    """The words of a list that has no speakers, without the times of its items."""
    return _text(value) if _is_text_list(name, value) else ""


def _line(speaker: str, text: str) -> str:
    return f"{speaker}: {text}" if speaker else text


def _said(item: Any) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    if isinstance(item, str):
        yield "", item.strip(), {}
    elif isinstance(item, dict):
        sides = [name for name in item if side_of(name) and name.isalpha() and _text(item[name])]
        if (text := field_named(item, TEXT_NAMES)) and len({side_of(name) for name in sides}) < 2:
            yield speaker_in({key: value for key, value in item.items() if key != text}), _text(item[text]), item
        elif not field_named(item, SPEAKER_NAMES[:2]):  # An exchange, such as {"user": "...", "system": "..."}.
            yield from ((name, _text(item[name]), item) for name in sides)


def _text(value: Any) -> str:
    """OpenAI's content may be a list of parts, of which some are images."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    if isinstance(value, dict):
        return _text(value.get(field_named(value, (*TEXT_NAMES, "parts", "transcript", "sent"))))
    return "" if value is None or isinstance(value, bool) else str(value).strip()


def _transcribed(body: str) -> list[Message]:
    opening = body[:_EXAMINED]
    if (
        "\n" not in opening
        or opening.count(":") + opening.count("：") < 2
        or not _is_transcript(opening, _turns(opening))
    ):
        return []
    return _turns(body)


def _turns(body: str) -> list[Message]:
    """A label that is no role and comes only once is part of what somebody says, unless that one then speaks again."""
    labels = [label for label in _LABEL.finditer(body) if not _NO_SPEAKER.fullmatch(label["speaker"])]
    names = [label["speaker"] for label in labels]
    speakers = {name for name, count in Counter(names).items() if count > 1 or side_of(name)}
    between = zip(names, names[1:], names[2:], strict=False)
    speakers |= {name for before, name, after in between if before == after and side_of(before) and name.istitle()}
    labels = [label for label in labels if label["speaker"] in speakers]
    sides, ends = sides_of(speakers), [*(label.start() for label in labels[1:]), len(body)]
    return [
        Message(label["speaker"], body[label.end() : end].strip(), sides[label["speaker"]], label.start(), end)
        for label, end in zip(labels, ends, strict=False)
    ]


def _is_transcript(opening: str, turns: list[Message]) -> bool:
    """Forms and settings also have labels, but not these roles, nor sentences after them."""
    speakers = {turn.speaker for turn in turns}
    if not 2 <= len(speakers) <= _MOST_SPEAKERS or turns[0].start > max(len(opening) // 2, 400):
        return False
    is_spoken = sum(bool(_SPOKEN_END.search(turn.text[-20:])) for turn in turns) >= len(turns) / 2
    if {USER, SYSTEM} <= set(map(side_of, speakers)):
        return is_spoken or sum(len(turn.text.partition("\n")[0].split()) > 2 for turn in turns) >= len(turns) / 2
    lines = sum(bool(line.strip()) for line in opening[turns[0].start :].splitlines())
    return is_spoken and len(turns) >= max(3, lines / 4)
