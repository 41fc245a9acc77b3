"""The stage that lets a conversation be found by what the customer wanted."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from retr.enrich.stage import Addition, Annotation, Document, Span
from retr.tasks.dialogue import prompts
from retr.tasks.dialogue.delexicalising import INFORM
from retr.tasks.dialogue.dialogues import ANY, NONE, Dialogue, State, Turn, change_of
from retr.tasks.dialogue.exchanges import Exchange, exchanges_of, joined
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.pipeline import Belief, track
from retr.tasks.dialogue.schema import Schema
from retr.tasks.dialogue.wording import WORD, heard, squash
from retr.text.conversations import Message, messages_in
from retr.text.mending import mend
from retr.text.speakers import SYSTEM, USER

_FEWEST_CUES = 2
_GREETING = re.compile(r"\b(can|may|could) (i|we) (help|assist|do for)\b|\bwelcome to\b|\bfor calling\b", re.IGNORECASE)


class DialogueStage:
    name = "dialogue"
    version = "2"
    text_only = True  # The text holds every turn, with its speaker.

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self.loaded = DialogueModel(model)
        self.model, self.languages = self.loaded.folder.path, [self.loaded.folder.config["language"]]
        schema = self.loaded.schema
        state = {
            name: dict.fromkeys(domain.comparisons, "text") for name, domain in schema.items() if domain.comparisons
        }
        turn = {"turn": "integer", "speaker": "text", "domain": "text", "acts": ["text"], "state": state}
        self.fields = {"dialogue": state, "dialogue_domains": ["text"], "dialogue_turns": [turn]}

    def annotate(self, documents: Sequence[Document]) -> list[Annotation | None]:
        conversations = [_with_sides(messages_in(document.record, document.text)) for document in documents]
        exchanges = {number: exchanges_of(messages) for number, messages in enumerate(conversations)}
        dialogues = {number: _dialogue(found) for number, found in exchanges.items() if len(found) > 1}
        results: list[Annotation | None] = [None] * len(documents)
        if not dialogues:
            return results
        language, schema = self.loaded.language, self.loaded.schema
        beliefs = dict(zip(dialogues, track(language, schema, list(dialogues.values())), strict=True))
        beliefs = {
            number: held
            for number, held in beliefs.items()
            if _is_known(held, documents[number].text)
            and is_cued({name for belief in held for name in belief.state}, documents[number].text, schema)
        }
        replies = list({m.text: None for number in beliefs for m in conversations[number] if m.side == SYSTEM})
        written = language.write([prompts.recognise(mend(text)) for text in replies])
        acts = dict(zip(replies, map(prompts.read_acts, written), strict=True))
        for number, held in beliefs.items():
            results[number] = _annotation(conversations[number], exchanges[number], held, acts)
        return results


def _with_sides(messages: list[Message]) -> list[Message]:
    """Of two people who go by their names, the customer speaks first, unless that one offers help."""
    speakers = list(dict.fromkeys(message.speaker for message in messages))
    if len(speakers) != 2 or any(message.side for message in messages):
        return messages
    customer = speakers[bool(_GREETING.search(messages[0].text))]
    return [replace(message, side=USER if message.speaker == customer else SYSTEM) for message in messages]


def _dialogue(exchanges: list[Exchange]) -> Dialogue:
    turns = tuple(Turn(mend(joined(one.asked)), mend(joined(one.answered))) for one in exchanges[1:])
    return Dialogue("", turns, mend(joined(exchanges[0].answered)))


def _is_known(beliefs: list[Belief], text: str) -> bool:
    """Faced with a subject that it does not know, a model falls back on values that it remembers."""
    pairs = {pair for belief in beliefs for slots in belief.state.values() for pair in slots.items() if pair[1] != ANY}
    said = squash.__wrapped__(mend(text))  # Too long to be worth remembering.
    found = sum(squash(slot if value in ("yes", "no") else value) in said for slot, value in pairs)
    return bool(found) and found >= len(pairs) / 2


def is_cued(domains: set[str], text: str, schema: Schema) -> bool:
    """Days, times and places alone make a model take a meeting for a hotel booking."""
    words = set(WORD.findall(heard(mend(text))))
    return any(
        not schema[name].cues or name in words or len(words.intersection(schema[name].cues)) >= _FEWEST_CUES
        for name in domains
    )


def _annotation(
    messages: list[Message], exchanges: list[Exchange], beliefs: list[Belief], acts: dict[str, tuple[str, ...]]
) -> Annotation:
    numbers = {message.start: number for number, message in enumerate(messages, 1)}
    turns: list[dict[str, Any]] = []
    spans, additions = [], []
    before: State = {}
    for exchange, belief in zip(exchanges, [Belief(NONE, {}), *beliefs], strict=True):
        domain, change = None if belief.domain == NONE else belief.domain, change_of(before, belief.state)
        given = sorted({slot for slots in change.values() for slot, value in slots.items() if value != NONE})
        for message in exchange.asked + exchange.answered:
            informs = [" ".join([INFORM, *given])] if given and message is exchange.asked[-1] else []
            own = list(acts[message.text]) if message.side == SYSTEM else informs
            place = {"turn": numbers[message.start], "speaker": message.side}
            turns.append(place | {"domain": domain, "acts": own, "state": belief.state})
            spans += [Span(message.start, message.end, domain)] if domain else []
            additions += [Addition(message.start, message.end, words) for words in _in_words(belief)]
        before = belief.state
    domains = list(dict.fromkeys(name for belief in beliefs for name in belief.state))
    return Annotation({"dialogue": before, "dialogue_domains": domains, "dialogue_turns": turns}, spans, additions)


def _in_words(belief: Belief) -> Iterator[str]:
    """The turn's own domain comes first, since a passage has room for only so much."""
    for domain in sorted(belief.state, key=lambda name: name != belief.domain):
        slots = belief.state[domain].items()
        wishes = (slot if v == "yes" else f"no {slot}" if v == "no" else f"{slot} {v}" for slot, v in slots if v != ANY)
        yield f"{domain}: {', '.join(wishes)}"
