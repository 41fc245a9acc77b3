"""Each step of a turn as text for the language model, and its answers back as data."""

from collections.abc import Sequence

from retr.tasks.dialogue.dialogues import NONE, Dialogue, State
from retr.tasks.dialogue.wording import heard, name_of

YES, NO = "yes", "no"

_LONGEST_UTTERANCE = 120  # Words. A longer one loses its middle.
_EXACT_COUNTS, _SEVERAL = 3, 10


def track(dialogue: Dialogue, position: int, domain: str, before: State) -> str:
    """Asks for the turn's domain and its change of state. The state stands for the turns that are left out."""
    return f"{_history(dialogue, position, 4)} | {write_state(before)} | {domain} | state"


def reply(dialogue: Dialogue, position: int, domain: str, state: State, matches: int | None) -> str:
    """Asks for the acts and then the reply. `matches` is None for a domain without a table."""
    wanted = write_state({domain: state.get(domain, {})})
    return f"{_history(dialogue, position, 3)} | {wanted} | {_amount(matches)} | reply"


def check(dialogue: Dialogue, position: int, state: State, template: str) -> str:
    """Asks whether a state and a reply belong to this turn."""
    return f"{_history(dialogue, position, 2)} | {write_state(state)} | {template} | check"


def recognise(said: str) -> str:
    """Asks for the acts of what a system has already said."""
    return f"{_utterance(said)} | acts"


def write_state(state: State) -> str:
    parts = []
    for domain, slots in state.items():
        pairs = ", ".join(f"{slot} {_value(slots[slot])}" for slot in sorted(slots))
        parts.append(f"{domain}: {pairs}" if pairs else domain)
    return "; ".join(parts) or NONE


def write_change(domain: str, change: State) -> str:
    return write_state({domain: {}} | change)


def read_change(text: str) -> tuple[str, State]:
    """The turn's domain comes first, whether or not it changes."""
    change: State = {}
    for part in text.split(";"):
        domain, _, pairs = part.partition(":")
        slots = (pair.strip().partition(" ") for pair in pairs.split(","))
        change.setdefault(name_of(domain), {}).update({slot: value.strip() for slot, _, value in slots if value})
    return next(iter(change)), change


def write_acts(acts: Sequence[str]) -> str:
    return ", ".join(acts) or NONE


def read_acts(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(act for act in map(str.strip, text.split(",")) if act not in ("", NONE)))


def write_reply(acts: Sequence[str], template: str) -> str:
    return f"{write_acts(acts)} | {template}"


def read_reply(text: str) -> tuple[tuple[str, ...], str]:
    acts, _, template = text.partition("|")
    return read_acts(acts), template.strip()


def _history(dialogue: Dialogue, position: int, utterances: int) -> str:
    said = [("system", dialogue.opening)] if position < utterances else []
    for turn in dialogue.turns[max(0, position - utterances) : position + 1]:
        said += [("user", turn.user), ("system", turn.reply)]
    return " ".join(f"{speaker}: {_utterance(text)}" for speaker, text in said[:-1][-utterances:] if text)


def _utterance(text: str) -> str:
    words, half = heard(text).replace("|", " ").split(), _LONGEST_UTTERANCE // 2
    return " ".join(words if len(words) <= _LONGEST_UTTERANCE else words[:half] + words[-half:])


def _value(value: str) -> str:
    return " ".join(value.replace(",", " ").replace(";", " ").split())


def _amount(matches: int | None) -> str:
    if matches is None:
        return "no table"
    return f"{matches if matches <= _EXACT_COUNTS else 'several' if matches <= _SEVERAL else 'many'} matches"
