"""Takes from a model in torch the parts that its converted form needs."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import load_file
from tokenizers import Tokenizer

from retr.models.words import ADAPTER_FILE


def array_of(parameter: Any) -> NDArray[np.float32]:
    return np.asarray(parameter.detach().cpu().numpy(), np.float32)


def bare_tokenizer(wrapped: Any) -> Tokenizer:
    """A copy that neither pads nor truncates."""
    tokenizer = Tokenizer.from_str(getattr(wrapped, "backend_tokenizer", wrapped).to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def merge_adapter(model: Any, folder: Path) -> None:
    adapter = load_file(folder / ADAPTER_FILE)
    for layer in {name.rpartition(".")[0] for name in adapter}:
        model.get_submodule(layer).weight.data += adapter[f"{layer}.up"].float() @ adapter[f"{layer}.down"].float()
