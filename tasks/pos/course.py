"""How the tagger learns."""

from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import Any

import torch
from torch.nn import functional

from retr.tasks.learning.batches import by_length
from retr.tasks.pos.data import LAYERS, Example
from retr.tasks.pos.evaluation import compare
from retr.tasks.pos.network import Network
from retr.tasks.pos.tagger import Tagger

_IGNORED = -100
# Captions, queries and chat often lack capitals, articles and a full stop, which a treebank rarely does.
_LOWERED, _CLIPPED = 0.08, 0.05


class PosCourse:
    def __init__(
        self,
        network: Network,
        config: dict[str, Any],
        lexicon: dict[str, Any],
        sets: tuple[Sequence[Example], Sequence[Example]],
        batch_words: int,
    ) -> None:
        self.network, self._config, self._batch_words = network, config, batch_words
        self._examples, self._dev = sets
        self._numbers = {layer: {tag: n for n, tag in enumerate(config[layer])} for layer in LAYERS}
        self._tagger = Tagger(lambda sentences: network(sentences).cpu().numpy(), config, lexicon)

    def identity(self) -> object:
        return self._config, self._tagger.lexicon["vector_words"], self._examples

    def batches(self, random: Random) -> list[list[Example]]:
        batches = by_length([len(example.words) for example in self._examples], self._batch_words, random)
        return [[self._examples[position] for position in batch] for batch in batches]

    def loss(self, batch: list[Example], random: Random) -> Any:
        batch = [_roughened(example, random) for example in batch]
        logits = self.network([example.words for example in batch])
        loss = 0
        for layer, own in zip(LAYERS, logits.split([len(self._config[name]) for name in LAYERS], 1), strict=True):
            if numbers := self._numbers[layer]:
                targets = torch.tensor([numbers.get(tag, _IGNORED) for each in batch for tag in each.tags(layer)])
                loss += functional.cross_entropy(own, targets.to(own.device), ignore_index=_IGNORED, reduction="sum")
        return loss / self._batch_words

    def dev_score(self) -> float:
        metrics = compare(self._dev, self._tagger.tag([each.words for each in self._dev]), self._tagger).metrics
        return fmean(score for layer in LAYERS if (score := metrics[layer]) is not None)


def _roughened(example: Example, random: Random) -> Example:
    chance = random.random()
    if chance > _LOWERED:
        return example
    kept: Sequence[int] = range(len(example.words))
    if chance < _CLIPPED:
        kept = [n for n in kept if example.upos[n] not in ("DET", "PUNCT") or random.random() < 0.5] or kept
    words, upos, xpos = ([column[n] for n in kept] for column in (example.words, example.upos, example.xpos))
    return Example([word.lower() for word in words], upos, xpos, [])
