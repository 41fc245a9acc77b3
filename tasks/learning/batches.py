"""Groups examples of like length, so that little of a batch is padding."""

from collections.abc import Sequence
from random import Random

_JITTER = 0.2  # Or the same examples would share a batch in every epoch.


def by_length(lengths: Sequence[int], batch_words: int, random: Random | None = None) -> list[list[int]]:
    """The positions of each batch's examples. With `random`, the batches differ from call to call."""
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
