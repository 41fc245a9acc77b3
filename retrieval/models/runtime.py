"""Runs a converted model.

Each call takes one unpadded text on one thread. That is as fast as batching on a CPU, and it makes a result
independent of whatever is encoded beside it.
"""

import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

MODEL_FILE = "model.onnx"
TOKENIZER_FILE = "tokenizer.json"
SPEC_FILE = "spec.json"
OVERFLOW_FILE = "overflow.onnx"

Kind = Literal["encoder", "reranker"]
Feed = dict[str, NDArray[np.int64]]
Item = TypeVar("Item")
Result = TypeVar("Result")

onnxruntime.disable_telemetry_events()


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
    def __init__(self, path: Path, *, unsigned_weights: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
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


def open_session(folder: Path) -> Session:
    # Signed int8 products overflow on x86 processors without VNNI. Unsigned ones are right but slower, and
    # a cache can move between machines, so ask this processor.
    overflows = bool(Session(folder / OVERFLOW_FILE).output({}).any())
    return Session(folder / MODEL_FILE, unsigned_weights=overflows)


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(pool().map(work, items))


def pool() -> ThreadPoolExecutor:
    return _pool_of(os.getpid())  # A forked child inherits no threads.


@cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(int(os.environ.get("RETR_THREADS") or cores or 1), "retr")
