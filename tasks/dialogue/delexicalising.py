"""Labels a training set: the domain of each turn, the schema, and each reply with placeholders for its values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from retr.tasks.dialogue.bayes import Bayes
from retr.tasks.dialogue.dialogues import ANY, NONE, REFERENCE, Dialogue, Turn
from retr.tasks.dialogue.mentions import Catalogue, Mention
from retr.tasks.dialogue.schema import Schema, learn_schema
from retr.tasks.dialogue.tables import Row, Table
from retr.tasks.dialogue.topics import with_domains
from retr.tasks.dialogue.wording import CLOCK, NUMBER, PLACEHOLDER, plain, squash

COUNT = "count"  # Of the matching rows.
FIGURE = "number"  # One that no table or state holds, such as a total. It is never filled.
BOOK, INFORM, ASK = "book", "inform", "ask"

_SHORTEST_CODE = 7
_ROWS_IN_VIEW = 20


@dataclass(frozen=True)
class Labelled:
    dialogues: list[Dialogue]
    matches: list[list[int | None]]
    schema: Schema


@dataclass(frozen=True)
class _Reply:
    text: str
    mentions: list[Mention]
    borne_out: list[set[str]]  # For each mention, the labels whose value in this very turn it is.


def label(dialogues: Sequence[Dialogue], tables: Mapping[str, Table], schema: Schema | None = None) -> Labelled:
    """Without a `schema`, one is learnt."""
    dialogues, catalogue = with_domains(dialogues), Catalogue(tables)
    mentions = [list(_mentions(dialogue, catalogue)) for dialogue in dialogues]
    if schema is None:
        named = [
            (turn, column, rows)
            for dialogue, of_turns in zip(dialogues, mentions, strict=True)
            for turn, found in zip(dialogue.turns, of_turns, strict=True)
            for column, rows in _rows_named(turn, found, catalogue)
        ]
        schema = learn_schema(dialogues, tables, named)
    positions = [[_search(turn, tables, schema) for turn in dialogue.turns] for dialogue in dialogues]
    replies = [list(_replies(*parts, tables, catalogue)) for parts in zip(dialogues, mentions, positions, strict=True)]
    contexts = Bayes()
    for reply in (reply for of_turns in replies for reply in of_turns):
        for mention, labels in zip(reply.mentions, reply.borne_out, strict=True):
            if len(labels) == 1:
                contexts.add(min(labels), mention.context)
    done = [_with_templates(*parts, contexts, schema) for parts in zip(dialogues, replies, strict=True)]
    return Labelled(done, [[None if rows is None else len(rows) for rows in found] for found in positions], schema)


def _mentions(dialogue: Dialogue, catalogue: Catalogue) -> Iterator[list[Mention]]:
    for turn, values in zip(dialogue.turns, _own_values(dialogue), strict=True):
        yield list(catalogue.mentions(plain(turn.reply), turn.domain or NONE, values))


def _own_values(dialogue: Dialogue) -> Iterator[dict[str, str]]:
    booked: dict[str, dict[str, str]] = {}
    for turn in dialogue.turns:
        booked |= turn.booking
        values = turn.state.get(turn.domain or NONE, {}) | booked.get(turn.domain or NONE, {})
        for made in turn.booking.values():
            values |= made
        yield {slot: value for slot, value in values.items() if value != ANY}


def _rows_named(turn: Turn, mentions: list[Mention], catalogue: Catalogue) -> Iterator[tuple[str, list[Row]]]:
    for mention in mentions:
        for column in sorted(mention.labels):
            if rows := catalogue.rows(turn.domain or NONE, column, mention.key):
                yield column, rows


def _search(turn: Turn, tables: Mapping[str, Table], schema: Schema) -> tuple[int, ...] | None:
    domain = turn.domain or NONE
    if domain not in tables or domain not in schema:
        return None
    return schema[domain].search(tables[domain], turn.state.get(domain, {}))[1]


def _replies(
    dialogue: Dialogue,
    mentions: list[list[Mention]],
    positions: list[tuple[int, ...] | None],
    tables: Mapping[str, Table],
    catalogue: Catalogue,
) -> Iterator[_Reply]:
    offered: dict[str, list[Row]] = {}
    for turn, values, found, matching in zip(dialogue.turns, _own_values(dialogue), mentions, positions, strict=True):
        domain = turn.domain or NONE
        if named := [row for _, rows in _rows_named(turn, found, catalogue) for row in rows]:
            offered[domain] = named
        rows = [values, *offered.get(domain, []), *(tables[domain].rows[at] for at in (matching or ())[:_ROWS_IN_VIEW])]
        borne_out = [
            {label for label in mention.labels if any(squash(row.get(label, "")) == mention.key for row in rows)}
            | ({COUNT} if matching is not None and mention.key == str(len(matching)) else set())
            for mention in found
        ]
        yield _Reply(plain(turn.reply), found, borne_out)


def _with_templates(dialogue: Dialogue, replies: list[_Reply], contexts: Bayes, schema: Schema) -> Dialogue:
    turns, booked = [], set()
    for turn, reply in zip(dialogue.turns, replies, strict=True):
        template = turn.template or _template(reply, contexts)
        given = set(PLACEHOLDER.findall(template))
        books = bool(turn.booking) or (REFERENCE in given and turn.domain not in booked)
        booked |= {turn.domain} if books else set()
        key = schema[turn.domain].key if turn.domain in schema else None
        slots = sorted(given - {FIGURE}, key=lambda slot: (slot != key, slot))
        acts = [BOOK] * books + [" ".join([INFORM, *slots])] * bool(slots) + [ASK] * ("?" in template)
        turns.append(replace(turn, template=template, acts=tuple(acts) if turn.acts is None else turn.acts))
    return replace(dialogue, turns=tuple(turns))


def _template(reply: _Reply, contexts: Bayes) -> str:
    parts: list[str] = []
    end = 0
    for mention, borne_out in zip(reply.mentions, reply.borne_out, strict=True):
        name = _choose(mention, borne_out, contexts, is_counted=f"[{COUNT}]" in parts)
        parts += [reply.text[end : mention.start], f"[{name}]"]
        end = mention.end
    return "".join(parts) + reply.text[end:]


def _choose(mention: Mention, borne_out: set[str], contexts: Bayes, *, is_counted: bool) -> str:
    """A value that fits several labels, as 2 may be guests or nights, gets the one that its neighbours suggest."""
    key, candidates = mention.key, borne_out or set(mention.labels)
    if not candidates and len(key) >= _SHORTEST_CODE and key.isalnum() and not key.isdecimal():
        return REFERENCE
    if not borne_out and key.isdecimal() and len(key) < _SHORTEST_CODE:
        # The people who wrote the replies often counted other rows than the state finds.
        likeliest = max(contexts.labels, key=lambda name: contexts.score(name, mention.context), default=FIGURE)
        candidates = {likeliest} & {COUNT, *mention.labels}
    elif not borne_out and NUMBER.match(key) and "." in key and not CLOCK.match(key):
        candidates = set()  # A total that happens to be some other row's price.
    names = sorted(candidates - ({COUNT} if is_counted else set()))
    return max(names, key=lambda name: contexts.score(name, mention.context), default=FIGURE)
