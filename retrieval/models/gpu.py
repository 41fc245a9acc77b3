"""Decides whether a model runs on a GPU."""

import logging
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from retr.errors import ModelError
from retr.indexers.devices import CUDA, asked_device, may_use_gpu
from retr.models.runtime import Kind, Spec
from retr.models.source import ModelRef

if TYPE_CHECKING:
    from retr.models.batched import Batched

FEWEST_TEXTS = 2000  # Fewer are done on a CPU before torch has loaded.

log = logging.getLogger(__name__)
_loading = threading.Lock()


def on_gpu(ref: ModelRef, spec: Spec, models: Path | None, texts: int) -> "Batched | None":
    """None where the CPU runtime is to do a job of this many texts."""
    is_asked = asked_device() == CUDA
    if not (is_asked or (texts >= FEWEST_TEXTS and may_use_gpu())):
        return None
    if not (device := may_use_gpu() and torch_device()):
        if is_asked:
            raise ModelError("torch finds no CUDA device. Use --device cpu, or install a build of torch for CUDA.")
        return None
    if spec.kind == "encoder" and spec.pooling is None:
        return None  # A table of word vectors gains nothing there.
    try:
        with _loading:
            return _load(spec.kind, ref.place(models), ref, device)
    except (RuntimeError, ModelError) as error:  # As when others have filled it, or torch has no kernels for it.
        reason = f"The GPU cannot run {ref.name}: {' '.join(str(error).split())[:200].rstrip('.')}."
        if is_asked:
            raise ModelError(reason) from error
        log.warning("%s The CPU does instead.", reason)
        return None


def torch_device() -> str | None:
    import torch

    if not torch.cuda.is_available():
        return None
    torch.backends.cuda.enable_cudnn_sdp(False)  # It builds a plan for each shape, and every batch has another.
    return CUDA


@lru_cache(None)
def _load(kind: Kind, place: str, ref: ModelRef, device: str) -> "Batched":
    from retr.models.batched import Batched
    from retr.models.convert.original import Original

    loaded = Batched(Original.load(kind, ref.name, place, ref.hub_revision), device)
    log.info("Running %s on the GPU.", ref.name)
    return loaded
