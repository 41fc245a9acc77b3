"""Converses over tables."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from retr.errors import InputError, UsageError
from retr.limits import MAX_QUERY_CHARACTERS
from retr.tasks.dialogue import prompts
from retr.tasks.dialogue.booking import Book, Booking, Desk
from retr.tasks.dialogue.database import Tables, open_tables
from retr.tasks.dialogue.dialogues import ANY, NONE, REFERENCE, Dialogue, State, Turn, change_of, changed
from retr.tasks.dialogue.filling import SENTENCE_END, Facts, Filler, stated
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.pipeline import Answer, Belief, Offers, answer, revise
from retr.tasks.dialogue.schema import names_in
from retr.tasks.dialogue.tables import Conditions, Row
from retr.tasks.dialogue.wording import PLACEHOLDER, heard
from retr.text.mending import well_formed

_ROWS_SHOWN = 5
_TURNS_KEPT = 4
_ANOTHER = re.compile(r"\b(another|(something|somewhere|anywhere) else|(any )?others|other (one|option)s?|different)\b")
_ORDINALS = {"first": 0, "former": 0, "second": 1, "third": 2, "last": -1, "latter": -1}
_ORDINAL = re.compile(rf"\bthe ({'|'.join(_ORDINALS)})\b")
_YES_OR_NO_QUESTION = re.compile(r"(^|[.?!,] |\band )(does|do|is|are|has|have) (?!you\b|i\b|we\b|not\b|there an)")
_ASSENT = re.compile(r"^(yes|no|yep|sure|indeed)\b\W*")
# Only the callback knows how a booking went.
_OUTCOME = re.compile(r"\b(booked|reserved|confirmed|(un)?successful(ly)?|all set|(un)?able to (book|reserve|get))\b")

log = logging.getLogger(__name__)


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
        self._listed: list[Row] = []  # Those of the last reply that named any.
        self._desk = Desk(self._schema, self._book)

    def say(self, text: str) -> Reply:
        if not (isinstance(text, str) and text.strip() and len(text) <= MAX_QUERY_CHARACTERS):
            raise UsageError(f"Say a text of 1 to {MAX_QUERY_CHARACTERS:,} characters.")
        dialogue, at = Dialogue("", (*self._turns, Turn(well_formed(text)))), len(self._turns)
        words = heard(dialogue.turns[-1].user)
        if said := self._desk.interject(words):
            reply = self._fixed(said)
        else:
            [belief] = revise(self._language, self._schema, [(dialogue, at, self._belief)])
            if belief.domain not in self.domains:
                only = f"I can only help with: {', '.join(self.domains)}. What are you looking for?"
                return replace(self._fixed(only), domain=None)
            belief = self._with_chosen_row(belief, words)
            said = self._looked_up(belief, words)
            reply = self._fixed(said) if said else self._generated(dialogue, self._without_stale_name(belief), words)
        self._turns = (*dialogue.turns[-_TURNS_KEPT:-1], replace(dialogue.turns[-1], reply=reply.text))
        return reply

    def _fixed(self, said: str) -> Reply:
        return Reply(said, self._belief.domain, self.state, (), "", (), None, (), None)

    def _generated(self, dialogue: Dialogue, belief: Belief, words: str) -> Reply:
        at = len(dialogue.turns) - 1
        [made] = answer(self._language, self._schema, self._tables, [(dialogue, at, belief, self._offers)])
        said, rows = self._speak(made, words)
        [confidence] = self._language.agree([prompts.check(dialogue, at, belief.state, made.template)])
        self._belief = belief
        matches, shown = None if made.found is None else len(made.found), tuple(map(dict, rows[:_ROWS_SHOWN]))
        return Reply(
            said, belief.domain, self.state, made.acts, made.template, made.conditions, matches, shown, confidence
        )

    def _change(self, belief: Belief) -> dict[str, str]:
        return change_of(self._belief.state, belief.state).get(belief.domain, {})

    def _with_chosen_row(self, belief: Belief, words: str) -> Belief:
        """Which row "the second one" is, the model cannot know."""
        key, told, ordinal = self._schema[belief.domain].key, self._told.get(belief.domain, []), _ORDINAL.search(words)
        if not (key and ordinal and len(self._listed) > max(_ORDINALS[ordinal[1]], 1) and self._listed[0] in told):
            return belief
        told.append(row := self._listed[_ORDINALS[ordinal[1]]])
        self._listed = [row]
        return replace(belief, state=changed(belief.state, {belief.domain: {key: heard(row[key])}}))

    def _looked_up(self, belief: Belief, words: str) -> str:
        """To the model, "Does it have parking?" is a new wish, and one that it says is met."""
        table, told = self._tables.get(belief.domain), self._told.get(belief.domain)
        if not (table and told and _YES_OR_NO_QUESTION.search(words)) or _ANOTHER.search(words):
            return ""
        key, change = self._schema[belief.domain].key or "", self._change(belief)
        if key in change and table.spelling(key, change[key]) != told[-1].get(key):
            return ""
        asked = [column for column in change if column in table.columns and column != key]
        return " ".join(stated(table.labels[column], told[-1].get(column)) for column in asked)

    def _unsearched(self, domain: str) -> frozenset[str]:
        known = self._schema[domain]
        present = self._tables[domain].columns if domain in self._tables else known.columns
        return frozenset(known.comparisons).intersection(known.columns).difference(present)

    def _without_stale_name(self, belief: Belief) -> Belief:
        """A new wish that the row named earlier does not meet is a wish for another row."""
        domain, table = self._schema[belief.domain], self._tables.get(belief.domain)
        change = self._change(belief)
        if not (table and domain.key in belief.wanted) or domain.key in change:
            return belief
        if table.find(table.conditions(change | {domain.key: belief.wanted[domain.key]}, domain.comparisons)):
            return belief
        return replace(belief, state=changed(belief.state, {belief.domain: {domain.key: NONE}}))

    def _speak(self, made: Answer, words: str) -> tuple[str, list[Row]]:
        name, wanted = made.belief.domain, made.belief.wanted
        table, told = self._tables.get(name), self._told.setdefault(name, [])
        rows = [table.rows[at] for at in made.found or ()] if table else []
        if _ANOTHER.search(words):
            rows.sort(key=lambda row: row in told)
        elif told and told[-1] in rows:
            rows.insert(0, rows.pop(rows.index(told[-1])))
        is_offered = bool(rows) and rows[0] in told[-1:]
        unsearched = self._unsearched(name).intersection(slot for slot in wanted if wanted[slot] != ANY)
        slots, change = PLACEHOLDER.findall(made.template), self._change(made.belief)
        is_question = bool(_YES_OR_NO_QUESTION.search(words))
        if table and not rows and (slots or change or is_question or made.books):
            return self._nothing_found(made), rows
        booking = Booking(name, {s: v for s, v in wanted.items() if v != ANY}, dict(rows[0]) if rows else None)
        if made.books or REFERENCE in slots:
            is_chosen = not table or len(rows) == 1 or (is_offered and len(self._listed) == 1)
            told += rows[:1]
            self._listed = rows[:1]
            return self._desk.request(booking, words, is_chosen=is_chosen), rows
        known = self._desk.values_of(booking), table.labels if table else {}
        filler = Filler(Facts(self._schema[name].key, wanted, rows if table else None, is_offered, unsearched, *known))
        sentences = [one for one in SENTENCE_END.split(made.template) if one.endswith("?") or not _OUTCOME.search(one)]
        if is_question:
            sentences = [_ASSENT.sub("", one) for one in sentences if one.endswith("?") or filler.is_checked(one)]
        said = filler.fill(" ".join(sentences))
        if is_question and all(one.endswith("?") for one in sentences) and not change:
            said = f"I do not know that. {said}".strip()
        told += filler.named[1:] + filler.named[:1]
        self._listed = filler.named or self._listed
        if unsearched.intersection(change):
            said = f"I cannot search by {' or '.join(sorted(unsearched))}. {said}".strip()
        return said or "What else would you like to know?", rows

    def _nothing_found(self, made: Answer) -> str:
        wishes = ", ".join(f"{column} {comparison} {value}" for column, comparison, value in made.conditions)
        return f"I found no {made.belief.domain} with {wishes.replace(' = ', ' ')}. Would you like to change something?"
