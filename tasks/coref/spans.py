"""What the network is told about words and spans, and how spans are pruned. Training and inference share it."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from retr.tasks.coref.data import Span

Integers = NDArray[np.int64]

# The columns of a span's facts.
FIRST, LAST, SENTENCE, SPEAKER, DOCUMENT, TEXT, LAST_WORD = range(7)

_MOST_SPANS_A_WORD = 0.4
_LEAST_LOGIT = -4.0  # Under a 2% chance of being a mention.


@dataclass(frozen=True)
class Words:
    """A run of words, from one document or several."""

    forms: Integers  # A hash of each, in lower case.
    sentences: Integers
    speakers: Integers  # 0 where unknown.
    documents: Integers

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]], speakers: Sequence[str] = (), document: int = 0) -> "Words":
        lengths = list(map(len, sentences))
        forms = np.array([_hash(word) for sentence in sentences for word in sentence], np.int64)
        voices = np.array(list(map(_hash, speakers)) or [0] * len(lengths), np.int64).repeat(lengths)
        return cls(forms, np.arange(len(lengths)).repeat(lengths), voices, np.full(len(forms), document))

    @classmethod
    def join(cls, runs: Sequence["Words"]) -> "Words":
        return cls(*(np.concatenate([getattr(run, column.name) for run in runs]) for column in fields(cls)))

    def __getitem__(self, part: slice) -> "Words":
        return Words(*(getattr(self, column.name)[part] for column in fields(self)))

    def candidates(self, max_width: int) -> NDArray[np.bool_]:
        """By first word and width less one: whether that span lies within one sentence."""
        is_new = (np.diff(self.sentences, prepend=-1) != 0) | (np.diff(self.documents, prepend=-1) != 0)
        sentences = np.append(is_new.cumsum(), 0)
        lasts = np.minimum(np.arange(len(is_new))[:, None] + np.arange(max_width), len(is_new))
        return np.asarray(sentences[lasts] == sentences[:-1, None])

    def facts(self, spans: Sequence[Span]) -> Integers:
        first, last = np.array(spans, np.int64).reshape(-1, 2).T
        sums = np.append(0, self.forms.cumsum())
        of_first = [column[first] for column in (self.sentences, self.speakers, self.documents)]
        return np.stack([first, last, *of_first, sums[last + 1] - sums[first], self.forms[last]], axis=1)


def prune(logits: NDArray[np.float32], candidates: NDArray[np.bool_], given: Iterable[Span] = ()) -> list[Span]:
    """The likeliest spans, in the order of the text. None crosses a likelier one, or one that is `given`."""
    limit = max(int(len(logits) * _MOST_SPANS_A_WORD), 2)
    firsts, widths = np.nonzero(candidates & (logits > _LEAST_LOGIT))
    order = np.argsort(-logits[firsts, widths], kind="stable")[: 4 * limit]
    # For each word, the furthest that a kept span reaches from it, forwards and backwards.
    forwards, backwards = list(range(len(logits))), list(range(len(logits)))
    kept: set[Span] = set()

    def keep(first: int, last: int) -> None:
        kept.add((first, last))
        forwards[first], backwards[last] = max(forwards[first], last), min(backwards[last], first)

    for span in given:
        keep(*span)
    for first, last in zip(firsts[order].tolist(), (firsts + widths)[order].tolist(), strict=True):
        if len(kept) >= limit:
            break
        if first == last or (max(forwards[first + 1 : last + 1]) <= last and min(backwards[first:last]) >= first):
            keep(first, last)
    return sorted(kept, key=lambda span: (span[0], -span[1]))


def _hash(text: str) -> int:
    return zlib.crc32(text.lower().encode(errors="replace"))
