"""Decides whether to book. A model misreads wishes too often to be trusted with that alone."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from retr.tasks.dialogue.dialogues import REFERENCE
from retr.tasks.dialogue.schema import Schema
from retr.tasks.dialogue.tables import Row, to_row

_ORDER = re.compile(r"\b(book|reserve|make (a|the) (booking|reservation))\b")
_DOUBT = re.compile(r"\b(not|never|no|later|yet|if|whether|before|maybe|how|when|should|(do|can|could) (i|we))\b")
_YES = re.compile(r"((yes|yeah|yep|ok|okay|sure|please|do|go ahead|book|it|that|thanks|thank you)\b\W*)+")
_NO = re.compile(r"((no|nope|not|do|yet|now|book|it|thanks|thank you)\b\W*)+")
_CANCEL = re.compile(r"\bcancel")


@dataclass(frozen=True)
class Booking:
    domain: str
    wanted: dict[str, str]
    row: Row | None
    """None in a domain without a table."""


Book = Callable[[Booking], Mapping[str, Any] | str | None]
"""Makes a booking. Returns its reference, or all that the reply may quote by name; or None if it cannot be made."""


class Desk:
    """One conversation's bookings. What the user said is given as the model hears it."""

    def __init__(self, schema: Schema, book: Book | None) -> None:
        self._schema, self._book = schema, book
        self._made: list[tuple[Booking, Row]] = []
        self._proposed: Booking | None = None

    def interject(self, said: str) -> str | None:
        """The reply to a yes or no about a proposed booking, or to a wish to cancel."""
        proposed, self._proposed = self._proposed, None
        if proposed and _YES.fullmatch(said) and not re.fullmatch(r"(thanks|thank you)\W*", said):
            return self._make(proposed)
        if proposed and (_NO.fullmatch(said) or _CANCEL.search(said)):
            return "I have not booked it. What would you like to do?"
        if self._made and _CANCEL.search(said):
            return f"I cannot cancel a booking. This one stands: {self._told(*self._made[-1])}"
        return None

    def values_of(self, booking: Booking) -> Row:
        """What an earlier booking of the same thing returned."""
        return next((values for made, values in self._made if self._terms(made) == self._terms(booking)), {})

    def request(self, booking: Booking, said: str, *, is_chosen: bool) -> str:
        """It books on a plain order for a row that is beyond doubt, and otherwise asks first."""
        if self._book is None:
            return f"I cannot make bookings here, so {self._name(booking) or 'it'} is not booked."
        for made, values in self._made:
            if self._terms(made) == self._terms(booking):
                return f"This is booked already: {self._told(made, values)}"
        if missing := [slot for slot in self._schema[booking.domain].needs if slot not in booking.wanted]:
            return f"To book {self._name(booking) or 'it'}, I still need to know: {', '.join(missing)}."
        is_second = any(made.domain == booking.domain for made, _ in self._made)
        if is_chosen and not is_second and _ORDER.search(said) and not _DOUBT.search(said):
            return self._make(booking)
        self._proposed = booking
        return f"{'Your earlier booking stands. ' * is_second}Shall I book {self._described(booking)}?"

    def _make(self, booking: Booking) -> str:
        assert self._book
        if (result := self._book(booking)) is None:
            return "That could not be booked. Would you like to change something?"
        self._made.append((booking, to_row(result if isinstance(result, Mapping) else {REFERENCE: result})))
        return f"I have booked {self._told(*self._made[-1])}"

    def _terms(self, booking: Booking) -> tuple[str, Row | None, dict[str, str]]:
        """Wishes that only led to the row are no part of a booking."""
        columns = self._schema[booking.domain].columns if booking.row else []
        return booking.domain, booking.row, {slot: v for slot, v in booking.wanted.items() if slot not in columns}

    def _name(self, booking: Booking) -> str | None:
        return booking.row.get(self._schema[booking.domain].key or "") if booking.row else None

    def _described(self, booking: Booking) -> str:
        terms = ", ".join(f"{slot} {value}" for slot, value in sorted(self._terms(booking)[2].items()))
        return f"{self._name(booking) or f'the {booking.domain}'}{f' ({terms})' if terms else ''}"

    def _told(self, booking: Booking, values: Row) -> str:
        return " ".join([f"{self._described(booking)}.", *(f"{n.capitalize()}: {v}." for n, v in values.items())])
