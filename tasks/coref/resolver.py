"""Finds the mentions in a document and what they refer to, a block of words at a time."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice, tee
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from retr.models.runtime import Feed, cores, pool
from retr.models.words import Pieces, Window
from retr.tasks.coref.data import Cluster, Document, Span
from retr.tasks.coref.spans import Words, prune
from retr.tasks.learning.folder import ModelFolder

PROPOSER_FILE, LINKER_FILE = "proposer.onnx", "linker.onnx"

# A mention can be linked to one at least _CONTEXT words back. Both bound the memory, and keep the time linear.
_BLOCK, _CONTEXT = 2000, 1500
_LEAST_CHANCE = 0.01
_WINDOWS_A_CORE = 8


class Encodes(Protocol):
    pieces: Pieces

    def encode(self, window: Window) -> NDArray[np.float32]: ...


class Runs(Protocol):
    def run(self, inputs: Feed) -> list[Any]: ...


@dataclass(frozen=True, slots=True)
class Mention:
    span: Span
    entity: int  # The position, among the document's mentions, of the first in its cluster.
    is_likely: bool  # To be a mention, even if nothing is linked to it.
    antecedents: tuple[tuple[int, float], ...]  # Positions of earlier mentions, and the chance of each.


@dataclass(frozen=True)
class _Encoded:
    start: int
    vectors: NDArray[np.float32]
    spans: list[Span]
    logits: list[float]


@dataclass(frozen=True)
class Resolver:
    encoder: Encodes
    proposer: Runs
    linker: Runs
    config: dict[str, Any]

    @classmethod
    def load(cls, model: str | os.PathLike[str] | None = None) -> "Resolver":
        """A folder from `train`, or by default the English model that ships with retr."""
        folder = ModelFolder.open("coref", model)
        return cls(folder.encoder(), folder.session(PROPOSER_FILE), folder.session(LINKER_FILE), folder.config)

    def mentions(self, document: Document, *, spread: bool = False) -> list[Mention]:
        """Every span that survives pruning, in the order of the text. `spread` uses all cores, with the same result."""
        words = Words.of(document.sentences, document.speakers if self.config["speakers"] else ())
        mentions: list[Mention] = []
        held: list[_Encoded] = []
        waiting = 0  # The windows at the end of `held` whose spans are not linked yet.
        for window in self._windows(document, words, spread):
            held.append(window)
            waiting += 1
            end = window.start + len(window.vectors)
            if end == len(words.forms) or end - held[-waiting].start >= _BLOCK:
                self._link(held, sum(len(each.spans) for each in held[:-waiting]), words, mentions)
                held, waiting = [each for each in held if each.start + len(each.vectors) > end - _CONTEXT], 0
        return mentions

    def clusters(self, document: Document) -> list[Cluster]:
        return to_clusters(self.mentions(document), singletons=document.singletons)

    def _windows(self, document: Document, words: Words, spread: bool) -> Iterator[_Encoded]:
        convention, genre = conditions(self.config, document)

        def encode(placed: tuple[int, Window]) -> _Encoded:
            (start, window), count = placed, len(placed[1].firsts)
            inputs = {"conventions": np.full(count, convention), "genres": np.full(count, genre)}
            vectors, logits = self.proposer.run({"states": self.encoder.encode(window), **inputs})
            spans = prune(logits, words[start : start + count].candidates(logits.shape[1]))
            chosen = [float(logits[first, last - first]) for first, last in spans]
            return _Encoded(start, vectors, [(start + first, start + last) for first, last in spans], chosen)

        windows, counted = tee(self.encoder.pieces.windows(document.sentences))
        placed = zip(accumulate((len(window.firsts) for window in counted), initial=0), windows, strict=False)
        while group := list(islice(placed, _WINDOWS_A_CORE * cores())):
            yield from (pool().map if spread else map)(encode, group)

    def _link(self, held: list[_Encoded], linked: int, words: Words, mentions: list[Mention]) -> None:
        """Append the spans of `held`, but for the first `linked`, which end `mentions` already."""
        spans = [span for window in held for span in window.spans]
        if len(spans) == linked:
            return
        start, vectors = held[0].start, np.concatenate([window.vectors for window in held])
        facts = words[start : start + len(vectors)].facts([(first - start, last - start) for first, last in spans])
        proposed = np.array([logit for window in held for logit in window.logits], np.float32)
        logits, antecedents, scores = self.linker.run({"words": vectors, "facts": facts, "proposed": proposed})
        chances = np.exp(scores - np.logaddexp(np.logaddexp.reduce(scores, axis=1, keepdims=True), 0))
        antecedents = antecedents + len(mentions) - linked
        for row in range(linked, len(spans)):
            best, likely = scores[row].argmax(), chances[row] > _LEAST_CHANCE
            entity = mentions[antecedents[row, best]].entity if scores[row, best] > 0 else len(mentions)
            choices = tuple(zip(antecedents[row, likely].tolist(), chances[row, likely].tolist(), strict=True))
            mentions.append(Mention(spans[row], entity, bool(logits[row] > 0), choices))


def conditions(config: dict[str, Any], document: Document) -> tuple[int, int]:
    """The numbers of a document's convention on singletons and of its genre, among those that the model learnt."""
    conventions, genres = config["conventions"], config["genres"]
    convention = document.singletons if document.singletons in conventions else conventions[0]
    return int(convention), genres.index(document.genre) + 1 if document.genre in genres else 0


def to_clusters(mentions: list[Mention], *, singletons: bool) -> list[Cluster]:
    clusters: dict[int, Cluster] = defaultdict(list)
    for mention in mentions:
        clusters[mention.entity].append(mention.span)
    return [spans for first, spans in clusters.items() if len(spans) > 1 or (singletons and mentions[first].is_likely)]
