"""Pairs a conversation's messages into the exchanges that the model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from retr.text.conversations import Message
from retr.text.speakers import SYSTEM, USER


@dataclass
class Exchange:
    asked: list[Message] = field(default_factory=list)
    answered: list[Message] = field(default_factory=list)


def exchanges_of(messages: Sequence[Message]) -> list[Exchange]:
    """The first has only what the system said before the user spoke. Messages of neither side are left out."""
    exchanges = [Exchange()]
    for message in messages:
        if message.side == USER:
            if exchanges[-1].answered or len(exchanges) == 1:
                exchanges.append(Exchange())
            exchanges[-1].asked.append(message)
        elif message.side == SYSTEM:
            exchanges[-1].answered.append(message)
    return exchanges


def joined(messages: Sequence[Message]) -> str:
    return " ".join(message.text for message in messages)
