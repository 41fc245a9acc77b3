"""Writes text with a converted language model, a batch at a time and with a key-value cache.

A prompt is read on its own, unpadded, into a memory of keys and values. Writing is bound by the time that weights
take to reach the processor, so each step serves a batch. Both families of model fit this shape: T5's memory is what
its decoder attends to, and GPT-2's is the cache of its prompt.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from retr.models.runtime import Feed, Session, cores, on_all_cores

STEP_FILE = "step.onnx"
ENDS_FILE = "ends.json"
ARCHITECTURES = ("t5", "mt5", "gpt2")

_BATCH = 32
_STILL_WRITING = 0.75  # Finished rows are dropped once no more than this share goes on, since that copies the rest.

Ids = Sequence[int]
Result = TypeVar("Result")


class Decoding:
    """Some prompts, and what has been written for them so far."""

    def __init__(self, read: Session, step: Session, prompts: Sequence[Ids]) -> None:
        memories = [read.run({"ids": np.array([prompt], np.int64)}) for prompt in prompts]
        lengths = np.array([memory[0].shape[1] for memory in memories])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        self._step = step
        self._feed: Feed = {"lengths": lengths, "mask": np.where(is_token, 0, -1e9).astype(np.float32)[:, None, None]}
        for number, parts in enumerate(zip(*memories, strict=True)):
            padded = np.zeros((*is_token.shape, parts[0].shape[2]), np.float32)
            for row, part in zip(padded, parts, strict=True):
                row[: part.shape[1]] = part[0]
            self._feed |= {f"memory{number}": padded, f"past{number}": padded[:, :0]}

    def logits_after(self, tokens: NDArray[Any]) -> NDArray[np.float32]:
        logits, *past = self._step.run(self._feed | {"ids": tokens})
        self._feed |= {f"past{number}": tensor for number, tensor in enumerate(past)}
        return logits[:, 0]

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self._feed = {name: tensor[rows] for name, tensor in self._feed.items()}


class Writer:
    def __init__(self, read: Session, folder: Path) -> None:
        self._read, self._step = read, Session(folder / STEP_FILE)
        ends = json.loads((folder / ENDS_FILE).read_bytes())
        self.start: int = ends["start"]
        self.end: int = ends["end"]

    def begin(self, prompts: Sequence[Ids]) -> Decoding:
        return Decoding(self._read, self._step, prompts)

    def write(self, prompts: Sequence[Ids], openings: Sequence[Ids], limit: int) -> list[list[int]]:
        """Each answer begins with its opening, goes on with the likeliest tokens, and lacks the end token."""
        return _in_batches(prompts, lambda at: self._write([prompts[n] for n in at], [openings[n] for n in at], limit))

    def first_logits(self, prompts: Sequence[Ids], tokens: Ids) -> list[NDArray[np.float32]]:
        def run(positions: list[int]) -> list[NDArray[np.float32]]:
            logits = self.begin([prompts[n] for n in positions]).logits_after(np.full(len(positions), self.start))
            return list(logits[:, list(tokens)])

        return _in_batches(prompts, run)

    def _write(self, prompts: Sequence[Ids], openings: Sequence[Ids], limit: int) -> list[list[int]]:
        decoding, rows = self.begin(prompts), np.arange(len(prompts))
        answers: list[list[int]] = [[] for _ in prompts]
        tokens, going = np.full(len(rows), self.start), np.ones(len(rows), bool)
        for step in range(limit):
            tokens = decoding.logits_after(tokens).argmax(axis=1)
            for place, row in enumerate(rows.tolist()):
                if step < len(openings[row]):
                    tokens[place] = openings[row][step]
                going[place] &= tokens[place] != self.end
                if going[place]:
                    answers[row].append(int(tokens[place]))
            if not going.any():
                break
            if going.mean() <= _STILL_WRITING:
                decoding.keep(going)
                rows, tokens, going = rows[going], tokens[going], going[going]
        return answers


def _in_batches(prompts: Sequence[Ids], work: Callable[[list[int]], list[Result]]) -> list[Result]:
    """Prompts of like length share a batch, and there are batches for every core."""
    if not prompts:
        return []
    order = np.argsort([-len(prompt) for prompt in prompts], kind="stable")
    count = min(-(-len(prompts) // (_BATCH * cores())) * cores(), len(prompts))
    batches = [batch.tolist() for batch in np.array_split(order, count)]
    results = [result for part in on_all_cores(work, batches) for result in part]
    return [results[place] for place in np.argsort(order)]
