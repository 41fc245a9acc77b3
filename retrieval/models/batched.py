"""Runs a model in torch, in batches of texts of like length. It is how a GPU is used."""

import logging
import queue
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
import torch
from numpy.typing import NDArray

from retr.errors import ModelError
from retr.models.convert.original import Original
from retr.models.convert.traced import Whole
from retr.models.runtime import Feed

BATCH_TOKENS = 65_536

_GATHERING_SECONDS = 0.1

Output = NDArray[np.float32]

log = logging.getLogger(__name__)


class Batched:
    def __init__(self, original: Original, device: str) -> None:
        self._device = torch.device(device)
        self._network = Whole(original).eval()
        self._is_half = self._device.type == "cuda"
        self._network.to(self._device)
        # A decoder's head finds a text's end by the padding's id. Without one, it takes a text at a time.
        self._padding = getattr(original.model.transformers_model.config, "pad_token_id", None)
        self._tokens = 1 if self._padding is None and original.spec.kind == "reranker" else BATCH_TOKENS
        self._running = threading.Lock()
        self._waiting: queue.SimpleQueue[tuple[Feed, Future[Output]]] = queue.SimpleQueue()
        self.outputs(original.feeds(original.held_out[:1]))  # A GPU that cannot run it should fail before any work.
        threading.Thread(target=self._serve, name="retr-gpu", daemon=True).start()

    def submit(self, inputs: Feed) -> Future[Output]:
        """It runs with whatever else is submitted meanwhile."""
        future: Future[Output] = Future()
        self._waiting.put((inputs, future))
        return future

    def outputs(self, feeds: Sequence[Feed]) -> list[Output]:
        results: dict[int, Output] = {}
        order = sorted(range(len(feeds)), key=lambda number: -feeds[number]["ids"].size)
        with self._running:
            while len(results) < len(order):
                longest = feeds[order[len(results)]]["ids"].size
                batch = order[len(results) : len(results) + max(self._tokens // longest, 1)]
                try:
                    results.update(zip(batch, self._run([feeds[number] for number in batch]), strict=True))
                except torch.OutOfMemoryError as error:
                    if len(batch) == 1:
                        raise ModelError("The GPU has no room for even one text. Use --device cpu.") from error
                    self._tokens = len(batch) // 2 * longest
                except RuntimeError as error:
                    raise ModelError(f"The GPU failed ({str(error).splitlines()[0]}). Use --device cpu.") from error
        return [results[number] for number in range(len(feeds))]

    def _run(self, feeds: list[Feed]) -> Output:
        """The first is the longest."""
        padded = np.zeros((4, len(feeds), feeds[0]["ids"].size), np.int64)
        padded[0] = self._padding or 0
        for row, inputs in enumerate(feeds):
            padded[:3, row, : inputs["ids"].size] = [inputs[name][0] for name in ("ids", "types", "pooled")]
            padded[3, row, : inputs["ids"].size] = 1
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16, enabled=self._is_half):
            found: Output = self._network(*torch.from_numpy(padded).to(self._device)).float().cpu().numpy()
        if self._is_half and not np.isfinite(found).all():
            log.info("This model overflows in half precision, so it runs in float32.")
            self._is_half = False
            return self._run(feeds)
        return found.reshape(len(feeds), -1)

    def _serve(self) -> None:
        while True:
            jobs = [self._waiting.get()]
            time.sleep(_GATHERING_SECONDS)
            jobs += [self._waiting.get() for _ in range(self._waiting.qsize())]
            jobs = [job for job in jobs if job[1].set_running_or_notify_cancel()]
            try:
                for (_, future), output in zip(jobs, self.outputs([inputs for inputs, _ in jobs]), strict=True):
                    future.set_result(output)
            except Exception as error:
                for _, future in jobs:
                    future.set_exception(error)
