"""The steps of a turn, for many conversations at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from retr.tasks.dialogue import prompts
from retr.tasks.dialogue.delexicalising import BOOK, INFORM
from retr.tasks.dialogue.dialogues import NONE, Dialogue, State, changed
from retr.tasks.dialogue.language import Language
from retr.tasks.dialogue.schema import Schema
from retr.tasks.dialogue.tables import Conditions, Table
from retr.tasks.dialogue.wording import PLACEHOLDER

_FEW = 3
_OWN = 0.9  # A column with this variety, such as the phone, tells of one row alone.


@dataclass(frozen=True)
class Belief:
    domain: str
    state: State

    @property
    def wanted(self) -> dict[str, str]:
        return self.state.get(self.domain, {})


@dataclass(frozen=True)
class Answer:
    belief: Belief
    conditions: Conditions = ()
    found: tuple[int, ...] | None = None
    """The positions of the matching rows, or None without a table."""
    acts: tuple[str, ...] = ()
    template: str = ""

    @property
    def books(self) -> bool:
        return any(act.partition(" ")[0] == BOOK for act in self.acts)


Offers = dict[str, tuple[int, ...]]
"""For each domain, the rows that matched when the system last named one."""


def track(language: Language, schema: Schema, dialogues: Sequence[Dialogue]) -> list[list[Belief]]:
    """Each turn starts from the model's own belief of the turn before."""
    beliefs = [[Belief(NONE, {})] for _ in dialogues]
    for at in range(max((len(dialogue.turns) for dialogue in dialogues), default=0)):
        going = [pair for pair in zip(dialogues, beliefs, strict=True) if at < len(pair[0].turns)]
        revised = revise(language, schema, [(dialogue, at, held[-1]) for dialogue, held in going])
        for (_, held), belief in zip(going, revised, strict=True):
            held.append(belief)
    return [held[1:] for held in beliefs]


def revise(language: Language, schema: Schema, turns: Sequence[tuple[Dialogue, int, Belief]]) -> list[Belief]:
    """The belief after each turn, given the one before it."""
    written = language.write([prompts.track(dialogue, at, held.domain, held.state) for dialogue, at, held in turns])
    beliefs = []
    for (_, _, held), text in zip(turns, written, strict=True):
        domain, change = prompts.read_change(text)
        known = {
            name: {slot: value for slot, value in slots.items() if slot in schema[name].comparisons}
            for name, slots in change.items()
            if name in schema
        }
        beliefs.append(Belief(domain if domain in schema else NONE, changed(held.state, known)))
    return beliefs


def respond(
    language: Language,
    schema: Schema,
    tables: Mapping[str, Table],
    dialogues: Sequence[Dialogue],
    beliefs: Sequence[Sequence[Belief]],
) -> list[list[Answer]]:
    """A reply for every turn."""
    answers: list[list[Answer]] = [[] for _ in dialogues]
    offers: list[Offers] = [{} for _ in dialogues]
    for at in range(max(map(len, beliefs), default=0)):
        going = [number for number, held in enumerate(beliefs) if at < len(held)]
        turns = [(dialogues[number], at, beliefs[number][at], offers[number]) for number in going]
        for number, made in zip(going, answer(language, schema, tables, turns), strict=True):
            answers[number].append(made)
    return answers


def answer(
    language: Language,
    schema: Schema,
    tables: Mapping[str, Table],
    turns: Sequence[tuple[Dialogue, int, Belief, Offers]],
) -> list[Answer]:
    """Queries the tables and writes the replies. Each conversation's offers are brought up to date."""
    answers, asked = [], []
    for dialogue, at, belief, _ in turns:
        table = tables.get(belief.domain)
        answers.append(Answer(belief, *schema[belief.domain].search(table, belief.wanted)) if table else Answer(belief))
        matches = None if answers[-1].found is None else len(answers[-1].found)
        asked.append(prompts.reply(dialogue, at, belief.domain, belief.state, matches))
    answers = list(map(_with_reply, answers, language.write(asked)))
    again = [n for n, (*_, offers) in enumerate(turns) if _owes_a_name(answers[n], offers, schema, tables)]
    openings = [f"{INFORM} {schema[answers[n].belief.domain].key}" for n in again]
    for number, text in zip(again, language.write([asked[n] for n in again], openings), strict=True):
        answers[number] = _with_reply(answers[number], text)
    for made, (*_, offers) in zip(answers, turns, strict=True):
        if made.found and schema[made.belief.domain].key in PLACEHOLDER.findall(made.template):
            offers[made.belief.domain] = made.found
    return answers


def _with_reply(made: Answer, text: str) -> Answer:
    acts, template = prompts.read_reply(text)
    return replace(made, acts=acts, template=template)


def _owes_a_name(made: Answer, offers: Offers, schema: Schema, tables: Mapping[str, Table]) -> bool:
    """Whether no matching row has been named, although few are left or the reply gives one's own details."""
    domain, slots = made.belief.domain, PLACEHOLDER.findall(made.template)
    if not (made.found and made.acts and schema[domain].key) or made.books or schema[domain].key in slots:
        return False
    if domain in offers and (set(offers[domain]) <= set(made.found) or schema[domain].key in made.belief.wanted):
        return False
    table = tables[domain]
    return len(made.found) <= _FEW or any(slot in table.columns and table.variety(slot) > _OWN for slot in slots)
