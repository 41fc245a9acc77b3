"""Gives each word a vector from a transformer that has been adapted to a task."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from retr.indexers.records import composed
from retr.models.runtime import Model
from retr.text.mending import well_formed

CONFIG_FILE = "config.json"
ADAPTER_FILE = "adapter.safetensors"
BASE_FOLDER = "base"

_MOST_PIECES = 8  # Of one word: the start of a long address or code tells enough.
_REMEMBERED_WORDS = 100_000
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_PLAIN_MARKS = str.maketrans("‘’`“”", "'''\"\"")


@dataclass(frozen=True)
class Base:
    """The transformer under an adapter: on the hub, or without a revision, in the model's own folder."""

    name: str
    revision: str | None
    layers: int | None = None  # Only the first few are kept.

    @classmethod
    def of(cls, folder: Path) -> "Base":
        return cls(**json.loads((folder / CONFIG_FILE).read_bytes())["base"])

    def location(self, folder: Path) -> str:
        return self.name if self.revision else str(folder / BASE_FOLDER)


@dataclass(frozen=True)
class Window:
    """As many words as the transformer reads at once."""

    ids: list[int]
    firsts: list[int]  # The position in `ids` of each word's first piece, and of its last.
    lasts: list[int]


def plain(word: str) -> str:
    """One spelling for the accents, quotes and brackets that treebanks and keyboards write differently."""
    return _BRACKETS.get(word) or composed(word).translate(_PLAIN_MARKS).replace("''", '"')


class Pieces:
    """Cuts each word on its own, so that a treebank's words and raw text reach the model in the same form."""

    def __init__(self, tokenizer: Tokenizer, max_tokens: int) -> None:
        sample = tokenizer.encode("a")
        inside = [position for position, special in enumerate(sample.special_tokens_mask) if not special]
        self._before, self._after = sample.ids[: inside[0]], sample.ids[inside[-1] + 1 :]
        self.room = max_tokens - len(self._before) - len(self._after)

        def cut(word: str) -> list[int]:
            readable = well_formed(plain(word))
            return list(tokenizer.encode(f" {readable}", add_special_tokens=False).ids[:_MOST_PIECES])

        self._cut = lru_cache(_REMEMBERED_WORDS)(lambda word: cut(word) or cut("?"))

    def windows(self, sentences: Iterable[Sequence[str]], room: int | None = None) -> Iterator[Window]:
        """Whole sentences, unless one is longer than a window."""
        room = room or self.room
        held: list[list[int]] = []
        used = 0
        for sentence in sentences:
            words = list(map(self._cut, sentence))
            needed = sum(map(len, words))
            for word in words:
                if held and used + max(needed, len(word)) > room:
                    yield self._window(held)
                    held, used = [], 0
                held.append(word)
                used, needed = used + len(word), 0
        if held:
            yield self._window(held)

    def _window(self, words: list[list[int]]) -> Window:
        ids, firsts, lasts = list(self._before), [], []
        for word in words:
            firsts.append(len(ids))
            ids += word
            lasts.append(len(ids) - 1)
        return Window(ids + self._after, firsts, lasts)


class WordEncoder:
    def __init__(self, model: Model) -> None:
        self.pieces = Pieces(model.tokenizer, model.spec.max_tokens)
        self._session = model.session

    def encode(self, window: Window) -> NDArray[np.float32]:
        states = self._session.run({"ids": np.array([window.ids], np.int64)})[0][0]
        return np.asarray(states[window.firsts] + states[window.lasts], np.float32)
