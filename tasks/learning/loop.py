"""The training loop: it keeps the weights that score best on the dev set, and resumes after a stop."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, Protocol

import torch

from retr.errors import ModelError, UsageError
from retr.indexers.devices import AUTO, CPU, CUDA, asked_device
from retr.progress import Progress
from retr.tasks.learning import checkpoint
from retr.tasks.learning.folder import CHECKPOINT_FILE
from retr.tasks.learning.schedule import Schedule

SAVE_SECONDS = 120.0
_WARM_UP = 0.06
_WEIGHT_DECAY = 0.01

log = logging.getLogger(__name__)


class Course(Protocol):
    """What a task gives the loop. The network's parameters under `encoder.` learn at the encoder's rate."""

    network: Any

    def identity(self) -> object:
        """The data and settings, by whose repr a checkpoint is known to belong to this run."""

    def batches(self, random: Random) -> Sequence[Any]:
        """One epoch."""

    def loss(self, batch: Any, random: Random) -> Any: ...

    def dev_score(self) -> float:
        """Higher is better."""


def choose_device(asked: str | None) -> Any:
    torch.backends.cuda.enable_cudnn_sdp(False)  # It builds a plan for each shape, and every batch has another.
    if (asked := asked or asked_device()) == AUTO:
        asked = CUDA if torch.cuda.is_available() else CPU
    try:
        return torch.zeros(1, device=asked).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"Cannot train on device {asked!r}: torch does not have it. Try cpu or cuda.") from error


def fit(course: Course, schedule: Schedule, folder: Path, progress: Progress) -> float:
    """Leaves the best weights in the network, and returns their score."""
    run = _Run(course, schedule, folder / CHECKPOINT_FILE)
    saved = time.monotonic()
    for done in run.steps():
        progress("Training", 100 * done, 100)
        is_check_due = int(done * schedule.checks) > int(run.position.checked * schedule.checks)
        if is_check_due:
            run.check(done)
        if is_check_due or time.monotonic() - saved > SAVE_SECONDS:
            run.save()
            saved = time.monotonic()
    course.network.load_state_dict(run.best, strict=False)
    course.network.eval()
    assert run.position.best_score is not None
    return run.position.best_score


class _Run:
    def __init__(self, course: Course, schedule: Schedule, path: Path) -> None:
        self._course, self._schedule, self._path = course, schedule, path
        self._weights = {name: value for name, value in course.network.named_parameters() if value.requires_grad}
        self._rates = {True: schedule.encoder_rate, False: schedule.head_rate}
        groups = [
            {"params": [value for name, value in self._weights.items() if name.startswith("encoder.") == is_encoder]}
            for is_encoder in self._rates
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True)
        self._losses: list[Any] = []
        # The time allowed, and with it the number of checks, may change between a stop and its resumption.
        digest = hashlib.sha256(
            ascii((course.identity(), replace(schedule, minutes=None, checks=1))).encode()
        ).hexdigest()
        self.position = checkpoint.Position(digest)
        self.best: checkpoint.Tensors = {}
        if path.exists():
            self.position, self.best = checkpoint.read(path, digest, self._weights, self._optimiser)
            log.info("Resuming in epoch %d.", self.position.epoch + 1)

    def steps(self) -> Iterator[float]:
        """Yields the share of the run that is done."""
        position, schedule = self.position, self._schedule
        began = time.monotonic() - position.seconds
        while position.checked < 1:
            batches = self._course.batches(Random(f"{schedule.seed} {position.epoch}"))
            while position.batch < len(batches) and position.checked < 1:
                self._learn(batches[position.batch], self._done((position.batch + 0.5) / len(batches)))
                position.batch += 1
                position.seconds = time.monotonic() - began
                yield self._done(position.batch / len(batches))
            position.epoch, position.batch = position.epoch + 1, 0

    def check(self, done: float) -> None:
        loss = float(torch.stack(self._losses).mean())
        if not math.isfinite(loss):
            raise ModelError("Training diverged: the loss is not a number. Train again with lower learning rates.")
        self._course.network.eval()
        with torch.no_grad():
            score = self._course.dev_score()
        position, self._losses = self.position, []
        position.checked = done
        log.info("%3.0f%% done, in epoch %d: loss %.3f, dev score %.4f.", 100 * done, position.epoch + 1, loss, score)
        if position.best_score is None or score >= position.best_score:
            position.best_score = score
            self.best = {name: value.detach().clone() for name, value in self._weights.items()}

    def save(self) -> None:
        checkpoint.write(self._path, self.position, self._weights, self.best, self._optimiser)

    def _done(self, of_epoch: float) -> float:
        by_time = self.position.seconds / 60 / self._schedule.minutes if self._schedule.minutes else 0
        return min(max((self.position.epoch + of_epoch) / self._schedule.epochs, by_time), 1.0)

    def _learn(self, batch: Any, done: float) -> None:
        for group, rate in zip(self._optimiser.param_groups, self._rates.values(), strict=True):
            group["lr"] = rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        # Seeded by its place, so that a resumed run takes the very steps of an unbroken one.
        random = Random(f"{self._schedule.seed} {self.position.epoch} {self.position.batch}")
        torch.manual_seed(random.getrandbits(32))
        if not self._course.network.training:
            self._course.network.train()
        loss = self._course.loss(batch, random)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._losses.append(loss.detach())
