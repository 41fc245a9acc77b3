"""How the coreference network learns."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from retr.models.runtime import Feed
from retr.models.words import Window
from retr.tasks.coref.data import Document, Span
from retr.tasks.coref.evaluation import compare
from retr.tasks.coref.network import IMPOSSIBLE, Linker, Proposer
from retr.tasks.coref.resolver import LINKER_FILE, PROPOSER_FILE, Resolver, conditions
from retr.tasks.coref.spans import Words, prune
from retr.tasks.learning.adapter import AdaptedEncoder
from retr.tasks.learning.batches import by_length
from retr.tasks.learning.export import Eager, export

_COARSE_WEIGHT = 0.3
_HIDDEN_SHARE = 0.3  # Raw text has no genre or speakers, so the model must learn to do without them too.
_QUESTION_WEIGHT = 3.0  # A question labels one pronoun in a whole text, and a hard one.


class CorefCourse:
    def __init__(
        self,
        encoder: AdaptedEncoder,
        config: dict[str, Any],
        documents: Sequence[Document],
        dev: Sequence[Sequence[Document]],
        batch_words: int,
    ) -> None:
        self._encoder, self._config, self._dev, self._batch_words = encoder, config, dev, batch_words
        self._documents = [part for document in documents for part in document.parts(batch_words * 5 // 4)]
        self._proposer = Proposer(encoder.width, config["max_width"], len(config["genres"]))
        self._linker = Linker(config["max_width"], refine=config["refine"])
        self.network = nn.ModuleDict({"encoder": encoder, "proposer": self._proposer, "linker": self._linker})

    def identity(self) -> object:
        examples = [(document.sentences, document.clusters, document.question) for document in self._documents]
        return self._encoder.ref.revision, self._encoder.base.layers, self._config, examples

    def batches(self, random: Random) -> list[list[Document]]:
        batches = by_length(list(map(len, self._documents)), self._batch_words, random)
        return [[self._documents[position] for position in batch] for batch in batches]

    def loss(self, batch: list[Document], random: Random) -> Tensor:
        """The documents of a batch are laid end to end, and the linker never pairs spans from two of them."""
        words, vectors, logits = self._propose(batch, random)
        chances, candidates = logits.detach().cpu().numpy(), words.candidates(logits.shape[1])
        entities: dict[Span, int] = {}
        spans: list[Span] = []
        start = 0
        for document in batch:
            part = slice(start, start + len(document))
            labelled, kept = _label(document, chances[part], candidates[part])
            entities |= {(start + first, start + last): 1 + n for (first, last), n in labelled.items()}
            spans += [(start + first, start + last) for first, last in kept]
            start += len(document)

        # Where only a question is labelled, nothing is known of the other spans.
        is_complete = np.array([document.question is None for document in batch])[words.documents]
        is_mention = np.zeros(candidates.shape, np.float32)
        for first, last in entities:
            is_mention[first, last - first] = 1
        facts = words.facts(spans or [(0, 0)])
        firsts, widths = facts[:, 0], facts[:, 1] - facts[:, 0]
        labels = np.array([entities.get(span, 0) for span in spans] or [0])
        arrays = (is_mention, candidates & is_complete[:, None], facts, firsts, widths, labels, is_complete[firsts])
        targets, counted, *inputs, labels, is_complete = (torch.from_numpy(each).to(logits.device) for each in arrays)

        loss = functional.binary_cross_entropy_with_logits(logits, targets, counted.float(), reduction="sum")
        mentions, antecedents, scores, coarse = self._linker.scores(vectors, inputs[0], logits[inputs[1], inputs[2]])
        loss += functional.binary_cross_entropy_with_logits(
            mentions, (labels > 0).float(), is_complete.float(), reduction="sum"
        )
        loss += _marginal_loss(scores, labels, labels[antecedents], is_complete)
        loss += _COARSE_WEIGHT * _marginal_loss(coarse, labels, labels[None], is_complete)
        return 100 * loss / self._batch_words

    def dev_score(self) -> float:
        resolver = Resolver(self._encoder, Eager(self._proposer), Eager(self._linker), self._config)
        return fmean(compare(documents, map(resolver.clusters, documents)).f1 for documents in self._dev)

    def save(self, folder: Path) -> None:
        count, spans = 7, [(0, 0), (2, 4), (5, 5)]
        zeros = np.zeros(count, np.int64)
        states = np.zeros((count, self._encoder.width), np.float32)
        inputs: Feed = {"states": states, "conventions": zeros, "genres": zeros.copy()}
        export(self._proposer, inputs, folder / PROPOSER_FILE)
        vectors, _ = Eager(self._proposer.requires_grad_(False)).run(inputs)
        facts, proposed = Words.of([["word"] * count]).facts(spans), np.zeros(len(spans), np.float32)
        export(self._linker, {"words": vectors, "facts": facts, "proposed": proposed}, folder / LINKER_FILE)

    def _windows(self, document: Document, random: Random) -> list[Window]:
        """They end in new places each epoch. Of a few ways to cut, the one with the least padding is taken."""
        pieces = self._encoder.pieces
        rooms = [random.randint(pieces.room * 3 // 5, pieces.room) for _ in range(4 if len(document) > 200 else 1)]
        ways = (list(pieces.windows(document.sentences, room)) for room in rooms)
        return min(ways, key=lambda windows: len(windows) * max(len(window.ids) for window in windows))

    def _propose(self, batch: list[Document], random: Random) -> tuple[Words, Tensor, Tensor]:
        states = self._encoder([window for each in batch for window in self._windows(each, random)])
        runs, told = [], []
        for number, document in enumerate(batch):
            is_shown = random.random() > _HIDDEN_SHARE
            speakers = document.speakers if is_shown and self._config["speakers"] else ()
            runs.append(Words.of(document.sentences, speakers, number))
            convention, genre = conditions(self._config, document)
            told.append((convention, genre * is_shown))
        words = Words.join(runs)
        vectors, logits = self._proposer(states, *torch.tensor(told)[words.documents].to(states.device).T)
        return words, vectors, logits


def _label(document: Document, logits: Any, candidates: Any) -> tuple[dict[Span, int], list[Span]]:
    """The entity of each labelled span, and the spans to link: the labelled ones and the likeliest of the rest."""
    clusters = document.question.clusters if document.question else document.clusters
    entities = {span: number for number, cluster in enumerate(clusters) for span in cluster}
    if document.question:
        entities = {_whole_phrase(span, logits, candidates): number for span, number in entities.items()}
    entities = {(a, b): n for (a, b), n in entities.items() if b - a < logits.shape[1] and candidates[a, b - a]}
    return entities, prune(logits, candidates, entities)


def _whole_phrase(name: Span, logits: Any, candidates: Any) -> Span:
    """GAP marks "Okafor" where the other sets mark "the painter Okafor"; it must not teach the model otherwise."""
    first, last = name
    starts = range(first, max(first - 4, last - logits.shape[1], -1), -1)
    phrases = [(logits[start, last - start], start) for start in starts if candidates[start, last - start]]
    logit, start = max(phrases, default=(0, first))
    return (start, last) if logit > -2 else name


def _marginal_loss(scores: Tensor, labels: Tensor, antecedent_labels: Tensor, is_complete: Tensor) -> Tensor:
    """Minus the log of the chance that each span takes any right antecedent, or none if it has none."""
    labels, is_complete = labels[:, None], is_complete[:, None]
    is_known = (scores > IMPOSSIBLE / 2) & (is_complete | ((labels > 0) & (antecedent_labels > 0)))
    is_right = is_known & (labels > 0) & (labels == antecedent_labels)
    scores = functional.pad(scores.masked_fill(~is_known, IMPOSSIBLE), (1, 0))
    is_right = torch.cat([~is_right.any(1, keepdim=True), is_right], 1)
    losses = scores.logsumexp(1) - scores.masked_fill(~is_right, IMPOSSIBLE).logsumexp(1)
    return (losses * torch.where(is_complete[:, 0], 1.0, _QUESTION_WEIGHT)).sum()
