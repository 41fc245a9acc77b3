"""Whether work may go to a GPU, and to FAISS."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from retr.errors import UsageError

AUTO, CPU, CUDA = "auto", "cpu", "cuda"
IS_MACOS = sys.platform == "darwin"

_chosen: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def device(name: str | None) -> Iterator[None]:
    """Within it, models and batch searches run on "cpu" or "cuda". "auto" takes a GPU for jobs that repay it."""
    token = _chosen.set(name or _chosen.get())
    try:
        asked_device()
        yield
    finally:
        _chosen.reset(token)


def asked_device() -> str:
    name = _chosen.get() or os.environ.get("RETR_DEVICE") or AUTO
    if name not in (AUTO, CPU, CUDA):
        raise UsageError(f"The device is {name!r}, and must be auto, cpu or cuda. CUDA_VISIBLE_DEVICES picks a GPU.")
    return name


def may_use_gpu() -> bool:
    name = asked_device()
    return not IS_MACOS and (name == CUDA or (name == AUTO and _has_driver()))


def may_load_faiss() -> bool:
    """On macOS, FAISS and torch each bring an OpenMP runtime, and the second one to start ends the process."""
    return not (IS_MACOS and "torch" in sys.modules)


@cache
def _has_driver() -> bool:
    """Asking torch would take seconds on every machine that has no GPU."""
    return shutil.which("nvidia-smi") is not None
