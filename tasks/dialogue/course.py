"""What the shared training loop needs in order to teach a network its lessons."""

import hashlib
import math
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from retr.tasks.dialogue.lessons import CHECK, COPY, REPLY, SHARES, TRACK, Lesson, Lessons
from retr.tasks.dialogue.network import Network
from retr.tasks.learning.batches import by_length

Pair = tuple[Any, Any]  # A prompt's tokens and its answer's.
Batch = tuple[str, list[Pair]]

_SMOOTHING = 0.1
_DEV_LESSONS = 1000  # Of each kind.


class DialogueCourse:
    def __init__(self, network: Network, train: Lessons, dev: Lessons, batch_tokens: int, settings: object) -> None:
        self.network, self._batch_tokens, self._settings = network, batch_tokens, settings
        self._train = {kind: self._encode(lessons) for kind, lessons in train.items()}
        self._dev = {kind: self._encode(dev[kind][:_DEV_LESSONS]) for kind in (TRACK, REPLY)}

    def identity(self) -> object:
        digest = hashlib.sha256()
        for pairs in (*self._train.values(), *self._dev.values()):
            for prompt, answer in pairs:
                digest.update(prompt.tobytes() + answer.tobytes())
        return digest.hexdigest(), self._settings

    def batches(self, random: Random) -> list[Batch]:
        """Each is of one kind, since the kinds' answers differ so much in length."""
        drawn = {
            kind: random.sample(pairs, math.ceil(SHARES[kind] * len(pairs))) for kind, pairs in self._train.items()
        }
        drawn[TRACK] += drawn.pop(COPY)
        batches = [(kind, batch) for kind, pairs in drawn.items() for batch in self._cut(pairs, random)]
        random.shuffle(batches)
        return batches

    def loss(self, batch: Batch, random: Random) -> torch.Tensor:
        kind, pairs = batch
        if kind != CHECK:
            return cross_entropy(*self._predict(pairs))
        verdicts = self.network.tokens.verdicts
        logits, answers = self._predict([(prompt, answer[:1]) for prompt, answer in pairs])
        return cross_entropy(logits[:, verdicts], (answers == verdicts[1]).long(), label_smoothing=_SMOOTHING)

    def dev_score(self) -> float:
        """The mean of two shares: of changes of state that are wholly right, and of reply tokens that are."""
        shares = []
        for kind, pairs in self._dev.items():
            right: list[bool] = []
            for batch in self._cut(pairs, None):
                logits, answers = self._predict(batch)
                hits = (logits.argmax(-1) == answers).cpu().numpy()
                ends = np.cumsum([len(answer) for _, answer in batch])[:-1]
                right += [bool(part.all()) for part in np.split(hits, ends)] if kind == TRACK else hits.tolist()
            shares += [np.mean(right)] if right else []
        return float(np.mean(shares))

    def _encode(self, lessons: Sequence[Lesson]) -> list[Pair]:
        prompts = self.network.tokens.prompts([lesson.prompt for lesson in lessons])
        answers = self.network.tokens.answers([lesson.answer for lesson in lessons])
        return [(np.array(p, np.int32), np.array(a, np.int32)) for p, a in zip(prompts, answers, strict=True)]

    def _cut(self, pairs: list[Pair], random: Random | None) -> list[list[Pair]]:
        typical = sum(len(answer) for _, answer in pairs) // max(len(pairs), 1)
        groups = by_length([len(prompt) + typical for prompt, _ in pairs], self._batch_tokens, random)
        return [[pairs[at] for at in group] for group in groups]

    def _predict(self, pairs: list[Pair]) -> tuple[torch.Tensor, torch.Tensor]:
        prompts, answers = zip(*pairs, strict=True)
        wanted = torch.from_numpy(np.concatenate(answers)).to(self.network.model.device, torch.int64)
        return self.network(prompts, answers), wanted
