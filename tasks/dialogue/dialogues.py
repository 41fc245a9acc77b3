"""A conversation as the model sees it: exchanges between a user and a system, with labels if it has them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

State = dict[str, dict[str, str]]
"""Domain, then slot, then value."""

ANY = "dontcare"  # The value of a slot that the user has no wish about.
NONE = "none"  # As a value, it empties a slot. As a domain, it is none that the model knows.
REFERENCE = "reference"


@dataclass(frozen=True)
class Turn:
    user: str
    reply: str = ""
    state: State = field(default_factory=dict)
    """All that the user has asked for, up to and with this turn."""
    domain: str | None = None
    acts: tuple[str, ...] | None = None
    """The reply's. Each is a name and then its slots, such as `inform name phone`."""
    booking: State = field(default_factory=dict)
    """What a booking made in this turn returned."""
    template: str | None = None
    """The reply with placeholders for its values."""


@dataclass(frozen=True)
class Goal:
    constraints: dict[str, str]
    requests: frozenset[str]


@dataclass(frozen=True)
class Dialogue:
    id: str
    turns: tuple[Turn, ...]
    opening: str = ""
    """What the system said before the user spoke."""
    goals: dict[str, Goal] = field(default_factory=dict)

    @property
    def domains(self) -> list[str]:
        named = (name for turn in self.turns for name in (*turn.state, turn.domain))
        return [name for name in dict.fromkeys(named) if name and name != NONE]

    def changes(self) -> Iterator[State]:
        before: State = {}
        for turn in self.turns:
            yield change_of(before, turn.state)
            before = turn.state


def touched_by(change: State) -> list[str]:
    """The domains that were changed, and not just emptied."""
    return [domain for domain, slots in change.items() if set(slots.values()) != {NONE}]


def change_of(before: State, after: State) -> State:
    change = {}
    for domain in sorted({*before, *after}):
        old, new = before.get(domain, {}), after.get(domain, {})
        if old != new:
            change[domain] = {s: new.get(s, NONE) for s in sorted({*old, *new}) if old.get(s) != new.get(s)}
    return change


def changed(before: State, change: State) -> State:
    merged = {domain: before.get(domain, {}) | change.get(domain, {}) for domain in before | change}
    kept = {domain: {s: value for s, value in slots.items() if value != NONE} for domain, slots in merged.items()}
    return {domain: slots for domain, slots in kept.items() if slots}
