"""Divides examples: into a training set and a dev set, and into batches."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from retr.errors import InputError

Example = TypeVar("Example")

_DEV_SHARE = 0.1
_JITTER = 0.2  # Or the same examples would share a batch in every epoch.


def by_length(lengths: Sequence[int], batch_words: int, random: Random | None = None) -> list[list[int]]:
    """Positions of examples of like length, so that little is padding. With `random`, they differ at each call."""
    keys = [length * random.uniform(1, 1 + _JITTER) for length in lengths] if random else lengths
    batches: list[list[int]] = []
    words = batch_words
    for position in sorted(range(len(lengths)), key=keys.__getitem__):
        if words + lengths[position] > batch_words or not batches:
            batches.append([])
            words = 0
        batches[-1].append(position)
        words += lengths[position]
    if random:
        random.shuffle(batches)
    return batches


def hold_out(examples: Sequence[Example], noun: str) -> tuple[list[Example], list[Example]]:
    """A training set and a dev set, for a user who gave no dev set."""
    if len(examples) < 2:
        raise InputError(f"There is only one {noun}, so none can be kept to check on. Give more, or give --dev.")
    shuffled = Random(0).sample(examples, len(examples))
    kept = max(1, int(len(examples) * _DEV_SHARE))
    return shuffled[kept:], shuffled[:kept]
