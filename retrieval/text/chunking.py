"""Cuts a text into passages that fit the encoder. Nothing is left out."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from tokenizers import Encoding

from retr.models.encoder import Encoder
from retr.text.mending import mend

_CHARACTERS_PER_TOKEN = 10  # Generous: it bounds how much is tokenised at once, so cost stays linear.
_BALANCE_SLACK = 1.2
_ADDED_SHARE = 0.25  # Of what the encoder reads.
_CUTS_BEST_FIRST = (
    re.compile(r"""[.!?…؟।]["'”’)\]]*\s+|[。！？][”’」』）]*\s*|\n\s*\n\s*"""),
    re.compile(r"\n\s*|[;:,]\s+|[；，、]"),
    re.compile(r"\s+"),
)


@dataclass(frozen=True)
class Passage:
    start: int
    end: int
    text: str  # Mended, and with the space that follows it, so that passages join up into the whole text.
    encoded: str  # What the encoder sees.
    tokens: Encoding
    added: str = ""  # By stages: one phrase a line.


Additions = Callable[[int, int, str], Sequence[str]]
"""Given a passage's offsets and all that it says: the phrases to add to it, the most important first."""


def with_title(title: str, text: str) -> str:
    return f"{title} {text.strip()}" if title else text.strip()


def searchable_form(title: str, added: str, text: str) -> str:
    """What the encoder, the keyword index and the re-ranker all see of a passage."""
    return with_title(title, f"{', '.join(added.splitlines())}: {text.strip()}" if added else text)


class Chunker:
    def __init__(self, encoder: Encoder, max_tokens: int) -> None:
        self._encoder = encoder
        self._max_tokens = max_tokens

    def split(
        self, title: str, body: str, cuts: Sequence[int] = (), additions: Additions = lambda *_: ()
    ) -> Iterator[Passage]:
        """`title` is mended already, and heads every passage. No passage crosses one of `cuts`."""
        for start, end in pairwise([0, *cuts, len(body)]):

            def shifted(first: int, last: int, held: str, shift: int = start) -> Sequence[str]:
                return additions(first + shift, last + shift, held)

            for passage in self._split_section(title, body[start:end], shifted):
                yield replace(passage, start=passage.start + start, end=passage.end + start) if start else passage

    def _split_section(self, title: str, body: str, additions: Additions) -> Iterator[Passage]:
        start = len(body) - len(body.lstrip())
        if len(body) <= self._max_tokens * _CHARACTERS_PER_TOKEN and start < len(body):
            whole, excess = self._passage(title, body, start, len(body), additions)
            if excess <= 0:
                yield whole
                return
        room = self._max_tokens - len(self._encoder.tokenize_passage(""))
        title_starts = self._token_starts(title)
        if len(title_starts) > room // 2:
            title = title[: title_starts[room // 2]]
        room -= min(len(title_starts), room // 2)
        while start < len(body):
            passage = self._next_passage(title, body, start, room, additions)
            yield passage
            start = _after_space(body, passage.end)

    def _next_passage(self, title: str, body: str, start: int, room: int, additions: Additions) -> Passage:
        while True:
            passage, excess = self._passage(title, body, start, self._cut(body, start, room), additions)
            if excess <= 0 or room <= 1:
                return passage
            room = max(room - excess, room // 2, 1)

    def _cut(self, body: str, start: int, room: int) -> int:
        window = body[start : start + room * _CHARACTERS_PER_TOKEN]
        is_dense = len(window.encode()) > 2 * len(window)  # Chinese has a token for every character or two.
        if is_dense and len(starts := self._token_starts(window[: 2 * room])) > room:
            window = window[: 2 * room]
        else:
            starts = self._token_starts(window)
        is_last = start + len(window) == len(body)
        if is_last and len(starts) <= room:
            return len(body)
        if is_last:  # Equal parts, not a full one and a scrap.
            room = min(room, int(len(starts) / math.ceil(len(starts) / room) * _BALANCE_SLACK))
        limit = max(starts[room], 1) if len(starts) > room else len(window)
        for pattern in _CUTS_BEST_FIRST:
            ends = [cut.end() for cut in pattern.finditer(window, limit // 3, limit + 1) if cut.start() < limit]
            if ends:
                return start + ends[-1]
        return start + limit

    def _passage(self, title: str, body: str, start: int, end: int, additions: Additions) -> tuple[Passage, int]:
        """With how many tokens too long it is, since mending, joining and stages can all add some."""
        original = body[start:end].rstrip()
        end = start + len(original)
        text = mend(original) + (" " if body[end : end + 1].isspace() else "")
        encoded = with_title(title, text)
        passage = Passage(start, end, text, encoded, self._encoder.tokenize_passage(encoded))
        excess, limit = len(passage.tokens) - self._max_tokens, self._encoder.model.spec.max_tokens
        if excess > 0 or not (phrases := additions(start, end, encoded)):
            return passage, excess
        # Additions count against the encoder's limit only, so that stages do not move the cuts of shorter passages.
        sizes = accumulate(len(self._token_starts(phrase)) + 1 for phrase in phrases)
        added = "\n".join(phrase for phrase, size in zip(phrases, sizes, strict=True) if size <= _ADDED_SHARE * limit)
        encoded = searchable_form(title, added, text)
        passage = Passage(start, end, text, encoded, self._encoder.tokenize_passage(encoded), added)
        return passage, len(passage.tokens) - limit

    def _token_starts(self, text: str) -> list[int]:
        return [start for start, _ in self._encoder.model.tokenizer.encode(text, add_special_tokens=False).offsets]


def _after_space(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position
