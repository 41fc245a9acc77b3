"""Which side of a conversation a speaker is on."""

import re
import unicodedata
from collections.abc import Iterable

from retr.indexers.records import key_of

USER, SYSTEM = "user", "system"

_NAMES = {
    USER: "user usr customer client caller human guest visitor patient member shopper requester inbound",
    SYSTEM: "system sys assistant agent bot chatbot ai gpt model support operator staff advisor adviser clerk "
    "representative rep receptionist wizard outbound",
}
_SIDES = {name: side for side, names in _NAMES.items() for name in names.split()}
_NO_PARTY = ("tool", "function", "developer")


def plain_speaker(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def side_of(label: str) -> str | None:
    """By its words, so that "Agent (Sam)" and "Customer support" are both the system."""
    sides = {_SIDES.get(word) for word in re.findall(r"[^\W\d_]+", plain_speaker(label))}
    if SYSTEM in sides or plain_speaker(label).startswith("customer service"):
        return SYSTEM
    return USER if USER in sides else None


def sides_of(labels: Iterable[str]) -> dict[str, str | None]:
    """Where only one side goes by its role, those who go by their names are the other."""
    sides = {label: side_of(label) for label in labels}
    parties = [label for label in sides if label and plain_speaker(label) not in _NO_PARTY]
    if any(side == SYSTEM and plain_speaker(label) != SYSTEM for label, side in sides.items()):
        # Beside an assistant or an agent, "system" gives instructions or notices.
        parties = [label for label in parties if plain_speaker(label) != SYSTEM]
    missing = {USER, SYSTEM} - {sides[label] for label in parties}
    other = missing.pop() if len(missing) == 1 else None
    return {label: (sides[label] or other) if label in parties else None for label in sides}


def keys_of(label: str, side: str | None) -> tuple[int, int]:
    """How a passage records who said it: a key for the label and a number for the side, each 0 if there is none."""
    return key_of(plain_speaker(label).encode(errors="replace")) if label else 0, (None, USER, SYSTEM).index(side)


def keys_asked(speaker: str) -> tuple[int, int]:
    """A bare role, such as customer, stands for its whole side."""
    return keys_of(speaker, _SIDES.get(plain_speaker(speaker)))
