"""Converses over tables."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from retr.errors import InputError, UsageError
from retr.limits import MAX_QUERY_CHARACTERS
from retr.tasks.dialogue import prompts
from retr.tasks.dialogue.database import Tables, open_tables
from retr.tasks.dialogue.delexicalising import COUNT
from retr.tasks.dialogue.dialogues import ANY, NONE, REFERENCE, Dialogue, State, Turn, change_of, changed
from retr.tasks.dialogue.filling import SENTENCE_END, Facts, Filler
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.pipeline import Answer, Belief, Offers, answer, revise
from retr.tasks.dialogue.schema import names_in
from retr.tasks.dialogue.tables import Conditions, Row, to_row
from retr.tasks.dialogue.wording import PLACEHOLDER

_ROWS_SHOWN = 5
_TURNS_KEPT = 4
_ANOTHER = re.compile(r"\b(another|(something|somewhere|anywhere) else|(any )?others|other (one|option)s?|different)\b")
_OUTCOME = re.compile(r"\b(booked|reserved|confirmed|(un)?successful(ly)?|all set|(un)?able to (book|reserve|get))\b")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Booking:
    domain: str
    wanted: dict[str, str]
    row: Row | None
    """None in a domain without a table."""


Book = Callable[[Booking], Mapping[str, Any] | str | None]
"""Makes a booking. Returns its reference, or all that the reply may quote by name; or None if it cannot be made."""


@dataclass(frozen=True)
class Reply:
    text: str
    domain: str | None
    state: State
    acts: tuple[str, ...]
    template: str
    """What the model wrote, before its placeholders were filled."""
    query: Conditions
    matches: int | None
    rows: tuple[Row, ...]
    """The first few that match, from the one that the talk is about."""
    confidence: float | None
    """From 0 to 1: the model's own judgement that its state and its reply fit the turn."""


class Chat:
    """One conversation. It keeps its state from one `say` to the next."""

    def __init__(
        self,
        db: Tables,
        *,
        model: str | os.PathLike[str] | None = None,
        book: Book | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> None:
        """`columns` gives the model's names for the tables' own, as in {"cuisine": "food"}."""
        self._model, self._book = DialogueModel(model), book
        self._schema = self._model.schema
        self._tables = open_tables(db, names_in(self._schema), columns=columns, encoding=encoding)
        self.domains = [*self._tables, *(name for name, known in self._schema.items() if book and not known.columns)]
        if not self.domains:
            raise UsageError(f"Give a table for one of the model's domains: {', '.join(self._schema)}.")
        for domain, table in self._tables.items():
            key = self._schema[domain].key
            if key and key not in table.columns:
                raise InputError(
                    f"{table.label} has no column {key}, by which replies name a row. Name one, as in "
                    f"--column {table.columns[0]}={key}."
                )
            if missing := ", ".join(sorted(self._unsearched(domain))):
                log.warning(
                    "%s has no column for: %s. If one has another name, give --column OLD=NEW.", table.label, missing
                )
        self._language = self._model.language
        self.reset()

    @property
    def state(self) -> State:
        return changed({}, self._belief.state)

    def reset(self) -> None:
        """Starts a new conversation."""
        self._belief = Belief(self.domains[0] if len(self._tables) == 1 else NONE, {})
        self._turns: tuple[Turn, ...] = ()
        self._offers: Offers = {}
        self._told: dict[str, list[Row]] = {}  # The rows that were named, with the one in question last.
        self._booked: list[tuple[Booking, Row]] = []

    def say(self, text: str) -> Reply:
        if not (isinstance(text, str) and text.strip() and len(text) <= MAX_QUERY_CHARACTERS):
            raise UsageError(f"Say a text of 1 to {MAX_QUERY_CHARACTERS:,} characters.")
        dialogue, at = Dialogue("", (*self._turns, Turn(text.encode(errors="replace").decode()))), len(self._turns)
        [belief] = revise(self._language, self._schema, [(dialogue, at, self._belief)])
        if belief.domain in self.domains:
            belief = self._without_stale_name(belief)
            [made] = answer(self._language, self._schema, self._tables, [(dialogue, at, belief, self._offers)])
            said, rows = self._speak(made, wants_another=bool(_ANOTHER.search(text.lower())))
            [confidence] = self._language.agree([prompts.check(dialogue, at, belief.state, made.template)])
            self._belief, self._turns = (
                belief,
                (*dialogue.turns[-_TURNS_KEPT:-1], replace(dialogue.turns[-1], reply=said)),
            )
            matches = None if made.found is None else len(made.found)
            shown = tuple(map(dict, rows[:_ROWS_SHOWN]))
            return Reply(
                said, belief.domain, self.state, made.acts, made.template, made.conditions, matches, shown, confidence
            )
        said = f"I can only help with: {', '.join(self.domains)}. What are you looking for?"
        return Reply(said, None, self.state, (), "", (), None, (), None)

    def _unsearched(self, domain: str) -> frozenset[str]:
        known = self._schema[domain]
        present = self._tables[domain].columns if domain in self._tables else known.columns
        return frozenset(known.comparisons).intersection(known.columns).difference(present)

    def _without_stale_name(self, belief: Belief) -> Belief:
        """A new wish that the row named earlier does not meet is a wish for another row."""
        domain, table = self._schema[belief.domain], self._tables.get(belief.domain)
        change = change_of(self._belief.state, belief.state).get(belief.domain, {})
        if not (table and domain.key in belief.wanted) or domain.key in change:
            return belief
        if table.find(table.conditions(change | {domain.key: belief.wanted[domain.key]}, domain.comparisons)):
            return belief
        return replace(belief, state=changed(belief.state, {belief.domain: {domain.key: NONE}}))

    def _speak(self, made: Answer, *, wants_another: bool) -> tuple[str, list[Row]]:
        name, wanted = made.belief.domain, made.belief.wanted
        table, told = self._tables.get(name), self._told.setdefault(name, [])
        rows = [table.rows[at] for at in made.found or ()] if table else []
        if wants_another:
            rows.sort(key=lambda row: row in told)
        elif told and told[-1] in rows:
            rows.insert(0, rows.pop(rows.index(told[-1])))
        is_offered = bool(rows) and rows[0] in told[-1:]
        unsearched = self._unsearched(name).intersection(slot for slot in wanted if wanted[slot] != ANY)
        labels = table.labels if table else {}
        facts = Facts(self._schema[name].key, wanted, rows if table else None, is_offered, unsearched, {}, labels)
        slots = PLACEHOLDER.findall(made.template)
        if table and not rows and (facts.key in slots or COUNT in slots or made.books):
            return self._nothing_found(made), rows
        booking = Booking(name, {s: v for s, v in wanted.items() if v != ANY}, dict(rows[0]) if rows else None)
        earlier = next((values for one, values in self._booked if one == booking), None)
        if earlier is None and (made.books or REFERENCE in slots):
            outcome = self._make(booking, is_chosen=not table or is_offered or len(rows) == 1)
            told += rows[:1]
            if isinstance(outcome, str):
                return outcome, rows
            earlier = outcome
        facts.booking = earlier or {}
        sentences = SENTENCE_END.split(made.template)
        filler = Filler(facts)
        said = filler.fill(" ".join(one for one in sentences if _is_true_to(one, is_booked=earlier is not None)))
        told += filler.named[:1]
        if REFERENCE in facts.booking and made.books and facts.booking[REFERENCE] not in said:
            said = f"{said} Your reference is {facts.booking[REFERENCE]}.".strip()
        if unsearched.intersection(change_of(self._belief.state, made.belief.state).get(name, {})):
            said = f"I cannot search by {' or '.join(sorted(unsearched))}. {said}".strip()
        return said or "What else would you like to know?", rows

    def _make(self, booking: Booking, *, is_chosen: bool) -> Row | str:
        """The booking's values, or what to say instead."""
        domain = self._schema[booking.domain]
        what = booking.row.get(domain.key or "") if booking.row else None
        if self._book is None:
            return f"I cannot make bookings here, so {what or 'it'} is not booked."
        if not is_chosen:
            return f"I found {what}. Shall I book that one?"
        if missing := [slot for slot in domain.needs if slot not in booking.wanted]:
            return f"To book it, I still need to know: {', '.join(missing)}."
        result = self._book(booking)
        if result is None:
            return "That could not be booked. Would you like to change something?"
        self._booked.append((booking, to_row(result if isinstance(result, Mapping) else {REFERENCE: result})))
        return self._booked[-1][1]

    def _nothing_found(self, made: Answer) -> str:
        wishes = ", ".join(f"{column} {comparison} {value}" for column, comparison, value in made.conditions)
        return f"I found no {made.belief.domain} with {wishes.replace(' = ', ' ')}. Would you like to change something?"


def _is_true_to(sentence: str, *, is_booked: bool) -> bool:
    """Only the callback knows how a booking went."""
    outcome = None if sentence.endswith("?") else _OUTCOME.search(sentence)
    return not outcome or (is_booked and not outcome[0].startswith("un"))
