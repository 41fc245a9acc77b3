"""A transformer that gives a vector for each word, and learns through an adapter."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from retr.errors import ModelError
from retr.models.convert.adapted import load_base
from retr.models.source import pin
from retr.models.words import Pieces, Window
from retr.tasks.learning.bases import half_precision, loading, origin_of
from retr.tasks.learning.lowrank import Adapter

_SCALE = 2.0


class AdaptedEncoder(nn.Module):  # type: ignore[misc]
    def __init__(self, base: str | os.PathLike[str], *, layers: int | None, rank: int) -> None:
        super().__init__()
        self.ref = pin(base)
        self.base = origin_of(self.ref, layers)
        with loading(f"{self.ref.name!r} as a base"):
            self.model, tokenizer, max_tokens = load_base(self.ref.name, self.base.revision, layers)
        self.pieces = Pieces(tokenizer, max_tokens)
        self.width: int = self.model.config.hidden_size
        self.model.requires_grad_(False)
        self.adapter = Adapter(self.model, rank, lambda _: _SCALE)
        if not self.adapter.names:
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
        self.adapter.save(self.ref, folder)
        return asdict(self.base)
