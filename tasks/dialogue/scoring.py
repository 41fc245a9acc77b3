"""The usual measures of task-oriented dialogue.

Inform and success follow Nekvinda and Dušek, "Shades of BLEU, Flavours of Success" (2021).
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from retr.tasks.dialogue.dialogues import NONE, REFERENCE, Dialogue, State, change_of, touched_by
from retr.tasks.dialogue.schema import Schema
from retr.tasks.dialogue.tables import Table
from retr.tasks.dialogue.wording import PLACEHOLDER, plain, squash

# Systems name placeholders in their own ways, so the benchmark's BLEU compares these classes of them.
_CLASSES = {
    "time": ("arriveby", "duration", "leaveat"), "place": ("departure", "destination"),
    "price": ("entrancefee", "pricerange"), "count": ("number", "people", "stars", "stay"),
}  # fmt: skip
_CLASS_OF = {slot: name for name, slots in _CLASSES.items() for slot in slots}


@dataclass(frozen=True)
class Prediction:
    domain: str | None
    """None if the system does not say. It is then told from the changes of state."""
    state: State
    template: str = ""


Predictions = Sequence[Sequence[Prediction]]


def state_scores(dialogues: Sequence[Dialogue], predictions: Predictions) -> dict[str, float]:
    """Values are equal if they differ only in case, spacing, punctuation, a leading "the" or digits for words."""
    pairs = [
        (_triples(turn.state), _triples(made.state))
        for dialogue, of_turns in zip(dialogues, predictions, strict=True)
        for turn, made in zip(dialogue.turns, of_turns, strict=True)
    ]
    slots = sum(len(gold) + len(made) for gold, made in pairs)
    return {
        "joint_goal_accuracy": sum(gold == made for gold, made in pairs) / len(pairs),
        "slot_f1": 2 * sum(len(gold & made) for gold, made in pairs) / slots if slots else 1.0,
    }


def goal_scores(
    dialogues: Sequence[Dialogue], predictions: Predictions, schema: Schema, tables: Mapping[str, Table]
) -> dict[str, float]:
    """Over the conversations that have goals."""
    results = [_outcome(*pair, schema, tables) for pair in zip(dialogues, predictions, strict=True) if pair[0].goals]
    informed, succeeded = (sum(column) / len(results) for column in zip(*results, strict=True))
    return {"inform": informed, "success": succeeded}


def bleu(dialogues: Sequence[Dialogue], predictions: Predictions) -> float:
    from sacrebleu.metrics.bleu import BLEU

    pairs = [
        (for_bleu(made.template), for_bleu(turn.template))
        for dialogue, of_turns in zip(dialogues, predictions, strict=True)
        for turn, made in zip(dialogue.turns, of_turns, strict=True)
        if turn.template
    ]
    written, references = zip(*pairs or [("", "")], strict=True)
    return float(BLEU(force=True).corpus_score(written, [references]).score) / 100


def for_bleu(template: str) -> str:
    text = re.sub(r" ?-(s|ly)\b", r"\1", plain(template))
    return re.sub(r"\[(\w+)\]( ?s\b|es\b|ly\b)?", lambda found: _CLASS_OF.get(found[1], found[1]).upper(), text)


def _triples(state: State) -> set[tuple[str, str, str]]:
    return {(domain, slot, squash(value)) for domain, slots in state.items() for slot, value in slots.items()}


def _outcome(
    dialogue: Dialogue, predictions: Sequence[Prediction], schema: Schema, tables: Mapping[str, Table]
) -> tuple[bool, bool]:
    """Whether what was offered fits every goal, and whether all that was asked for was then given."""

    def rows(domain: str, wanted: Mapping[str, str]) -> set[int]:
        return set(tables[domain].find(tables[domain].conditions(wanted, schema[domain].comparisons)))

    keys = {domain: schema[domain].key for domain in dialogue.goals if domain in tables and schema[domain].key}
    offered: dict[str, set[int]] = {domain: set() for domain in keys}
    given: set[tuple[str, str]] = set()
    booked: set[str] = set()
    for turn, made, domain in zip(dialogue.turns, predictions, _domains(predictions), strict=True):
        booked |= turn.booking.keys()
        slots = set(PLACEHOLDER.findall(made.template))
        if keys.get(domain) in slots:
            matching = rows(domain, made.state[domain]) if domain in made.state else set()
            if not offered[domain] or not offered[domain] <= matching:
                offered[domain] = matching
        # A reference counts only once the people in the conversation had made a booking.
        given |= {(domain, slot) for slot in slots if slot != REFERENCE or domain in booked}

    def is_met(domain: str) -> bool:
        goal, key = dialogue.goals[domain], keys[domain]
        if key in goal.constraints:
            return True
        if not offered[domain]:  # A row that is known only by its id need be named only on request.
            return str(key).endswith("id") and key not in goal.requests
        return offered[domain] <= rows(domain, goal.constraints)

    asked = {(domain, slot) for domain, goal in dialogue.goals.items() for slot in goal.requests}
    informed = all(map(is_met, keys))
    return informed, informed and asked <= given


def _domains(predictions: Sequence[Prediction]) -> Iterator[str]:
    """Where two domains change at once, the second is taken up at the next turn that changes nothing."""
    before: State = {}
    current, waiting = NONE, list[str]()
    for made in predictions:
        moved = touched_by(change_of(before, made.state))
        if not moved:
            current = next((name for name in waiting if name in made.state), current)
        elif current not in moved:
            current = max(moved, key=lambda name: len(made.state[name]))
        before, waiting = made.state, [name for name in moved if name != current]
        yield made.domain or current
