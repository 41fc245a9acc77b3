"""A transformer that learns through low-rank changes to its linear layers, so that what is saved is small."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors.torch import save
from torch import nn

from retr.errors import ModelError
from retr.models.convert.adapted import load_base
from retr.models.source import ModelRef, keep_copies, pin
from retr.models.words import ADAPTER_FILE, BASE_FOLDER, Base, Pieces, Window

_SCALE = 2.0


class _LowRank(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any, rank: int) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Parameter(torch.randn(rank, layer.in_features) / (3 * layer.in_features) ** 0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.flatten(0, -2)
        if torch.is_autocast_enabled(rows.device.type):
            rows = rows.bfloat16()  # Once, and not for each of its two uses.
        changed = torch.addmm(self.layer(rows), rows @ self.down.T, self.up.T, alpha=_SCALE)
        return changed.unflatten(0, inputs.shape[:-1])


def half_precision(device: Any) -> Any:
    """A context in which products are in bfloat16, where the hardware makes that about twice as fast."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(including_emulation=False))
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # torch has no public test.
    return torch.autocast("cpu", torch.bfloat16, enabled=device.type == "cpu" and has_bfloat16())


def origin_of(ref: ModelRef, layers: int | None = None) -> Base:
    return Base(Path(ref.name).name, None, layers) if ref.local else Base(ref.name, ref.revision, layers)


def save_adapter(factors: dict[str, tuple[Any, Any]], base: ModelRef, folder: Path) -> None:
    """The product of each layer's two factors is what to add to its weight."""
    tensors = {
        f"{name}.{part}": factor.detach().half().cpu().contiguous()
        for name, pair in factors.items()
        for part, factor in zip(("up", "down"), pair, strict=True)
    }
    (folder / ADAPTER_FILE).write_bytes(save(tensors))
    if base.local:  # The user's folder may change or go.
        keep_copies([base], folder)
        (folder / str(base.revision)).rename(folder / BASE_FOLDER)


class AdaptedEncoder(nn.Module):  # type: ignore[misc]
    def __init__(self, base: str | os.PathLike[str], *, layers: int | None, rank: int) -> None:
        super().__init__()
        self.ref = pin(base)
        self.base = origin_of(self.ref, layers)
        transformers.logging.set_verbosity(logging.ERROR)  # It lists every weight of the heads that are left out.
        transformers.logging.disable_progress_bar()
        try:
            self.model, tokenizer, max_tokens = load_base(self.ref.name, self.base.revision, layers)
        except (OSError, ValueError, AttributeError) as error:
            reason = " ".join(str(error).split())[:300].rstrip(".")
            raise ModelError(f"Cannot use {self.ref.name!r} as a base: {reason}.") from error
        self.pieces = Pieces(tokenizer, max_tokens)
        self.width: int = self.model.config.hidden_size
        self.model.requires_grad_(False)
        self._changes = {}
        for name, layer in list(self.model.named_modules()):
            if isinstance(layer, nn.Linear):
                self._changes[name] = _LowRank(layer, rank)
                self.model.set_submodule(name, self._changes[name])
        if not self._changes:
            raise ModelError(f"Cannot use {self.ref.name!r} as a base: it has no linear layers to adapt.")

    def train(self, mode: bool = True) -> "AdaptedEncoder":
        """On a CPU the base has no dropout: it slows attention several times, and a run is too short to overfit."""
        super().train(mode)
        self.model.train(mode and self.model.device.type != "cpu")
        return self

    def forward(self, windows: Sequence[Window]) -> torch.Tensor:
        """A row for each word of each window, in order."""
        device, longest = self.model.device, max(len(window.ids) for window in windows)
        ids = np.full((len(windows), longest), self.model.config.pad_token_id or 0, np.int64)
        for row, window in zip(ids, windows, strict=True):
            row[: len(window.ids)] = window.ids
        mask = np.arange(longest) < np.array([[len(window.ids)] for window in windows])
        ends = np.hstack([np.array([w.firsts, w.lasts]) + row * longest for row, w in enumerate(windows)])
        ids, mask, ends = (torch.from_numpy(array).to(device) for array in (ids, mask, ends))
        with half_precision(device):
            states = self.model(ids, attention_mask=mask.long())[0]
        return nn.functional.embedding(ends, states.flatten(0, 1).float()).sum(0)

    def encode(self, window: Window) -> NDArray[np.float32]:
        return np.asarray(self([window]).cpu().numpy())

    def save(self, folder: Path) -> dict[str, Any]:
        """Returns the base's part of the model's config."""
        factors = {name: (change.up * _SCALE, change.down) for name, change in self._changes.items()}
        save_adapter(factors, self.ref, folder)
        return asdict(self.base)
