"""What every task needs of the pretrained model that it starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from retr.errors import ModelError
from retr.models.source import ModelRef
from retr.models.words import Base


@contextmanager
def loading(what: str) -> Iterator[None]:
    transformers.logging.set_verbosity_error()  # It would list every weight of a head that is new or left out.
    transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # The libraries raise nothing more specific.
        raise ModelError(f"Cannot use {what}: {' '.join(str(error).split())[:300].rstrip('.')}.") from error


def origin_of(ref: ModelRef, layers: int | None = None) -> Base:
    return Base(Path(ref.name).name if ref.local else ref.name, ref.hub_revision, layers)


def has_bfloat16(device: Any) -> bool:
    """Other hardware emulates it, many times slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def half_precision(device: Any) -> Any:
    """A context in which products are in bfloat16, where the hardware makes that about twice as fast."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
