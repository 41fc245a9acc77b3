"""Runs a converted model.

Each call takes one unpadded text, and many texts take a core each. That is as fast as batching on a CPU, and it
makes a result independent of whatever is encoded beside it.
"""

import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

MODEL_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
SPEC_FILE = "spec.json"
OVERFLOW_FILE = "overflow.onnx"

_CALLS_BEFORE_WIDENING = 10  # A second session takes longer to load than a few calls save.
_WIDEST = 4

Kind = Literal["encoder", "reranker", "words", "writer"]
Feed = dict[str, NDArray[Any]]
Item = TypeVar("Item")
Result = TypeVar("Result")

onnxruntime.disable_telemetry_events()  # For Windows builds that ignore ORT_DISABLE_TELEMETRY.


@dataclass(frozen=True)
class Spec:
    """What a converted model needs from its caller, and how it fared in its check."""

    kind: Kind
    max_tokens: int
    query_prefix: str
    passage_prefix: str
    pools_without_prefix: bool
    pooling: str | None
    dimensions: int = 0
    fidelity: float = 0.0
    quantised_share: float = 0.0

    def unpooled_tokens(self, tokenizer: Tokenizer, prefix: str) -> int:
        if not (self.pools_without_prefix and prefix):
            return 0
        special = tokenizer.encode(prefix).special_tokens_mask
        return int(len(special) - special[-1])


def feed(encoding: Encoding, unpooled_tokens: int = 0) -> Feed:
    ids = np.array([encoding.ids], np.int64)
    pooled = np.ones_like(ids)
    pooled[0, :unpooled_tokens] = 0
    return {"ids": ids, "types": np.array([encoding.type_ids], np.int64), "pooled": pooled}


class Session:
    def __init__(self, path: Path, *, unsigned_weights: bool = False, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle between calls.
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # It keeps a plan for every text length.
        options.add_session_config_entry("session.x64quantprecision", str(int(unsigned_weights)))
        self._session = onnxruntime.InferenceSession(
            path,
            options,
            providers=["CPUExecutionProvider"],
            # The fused kernel is several times slower than the two that it replaces.
            disabled_optimizers=["SkipLayerNormFusion"],
        )
        self._inputs = [value.name for value in self._session.get_inputs()]

    def run(self, inputs: Feed) -> list[NDArray[np.float32]]:
        return list(self._session.run(None, {name: inputs[name] for name in self._inputs}))

    def output(self, inputs: Feed) -> NDArray[np.float32]:
        return self.run(inputs)[0].ravel()


class Model:
    """A converted model's folder, loaded."""

    def __init__(self, folder: Path) -> None:
        self.spec = Spec(**json.loads((folder / SPEC_FILE).read_bytes()))
        self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self.session = open_session(folder)
        self.folder = folder
        self._callers: list[None] = []
        self._lone_calls = 0
        self._wide_sessions: dict[int, Session] = {}  # By process: a forked child inherits no threads.

    def output_at_once(self, inputs: Feed) -> NDArray[np.float32]:
        """For a caller that waits on one text: spread over cores if nobody else is calling, with the same result."""
        self._callers.append(None)
        try:
            return (self._wide_session() if len(self._callers) == 1 else self.session).output(inputs)
        finally:
            self._callers.pop()

    def _wide_session(self) -> Session:
        self._lone_calls += 1
        if self._lone_calls > _CALLS_BEFORE_WIDENING and cores() > 1 and os.getpid() not in self._wide_sessions:
            self._wide_sessions[os.getpid()] = self.session  # Stands in if the cache has been deleted meanwhile.
            if self.folder.is_dir():
                self._wide_sessions[os.getpid()] = open_session(self.folder, min(cores(), _WIDEST))
        return self._wide_sessions.get(os.getpid(), self.session)


def open_session(folder: Path, threads: int = 1) -> Session:
    # Signed int8 products overflow on x86 processors without VNNI. Unsigned ones are right but slower, and
    # a cache can move between machines, so ask this processor.
    overflows = bool(Session(folder / OVERFLOW_FILE).output({}).any())
    return Session(folder / MODEL_FILE, unsigned_weights=overflows, threads=threads)


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("RETR_THREADS", "")
    return (int(asked) if asked.isdecimal() else 0) or available


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(pool().map(work, items))


def pool() -> ThreadPoolExecutor:
    return _pool_of(os.getpid())  # A forked child inherits no threads.


@cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "retr")
