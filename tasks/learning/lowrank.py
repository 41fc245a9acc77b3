"""Low-rank changes to a model's linear layers, so that what is learnt and saved is small."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import nn
from transformers.pytorch_utils import Conv1D

from retr.models.copies import keep_copies
from retr.models.source import ModelRef
from retr.models.words import ADAPTER_FILE, BASE_FOLDER


class _Change(nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Any, rank: int, scale: float) -> None:
        super().__init__()
        self.is_transposed, self.scale = isinstance(layer, Conv1D), scale
        outputs, inputs = layer.weight.shape[:: -1 if self.is_transposed else 1]
        self.down = nn.Parameter(torch.randn(rank, inputs) / (3 * inputs) ** 0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        layer.register_forward_hook(self)

    def forward(self, layer: Any, given: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        """A hook, since T5 reads its layers' weights and so they cannot be wrapped."""
        low = given[0].flatten(0, -2) @ self.down.T
        return torch.addmm(output.flatten(0, -2), low, self.up.T, alpha=self.scale).view_as(output)

    def factors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Their product is what to add to the weight."""
        up = self.up * self.scale
        return (self.down.T, up.T) if self.is_transposed else (up, self.down)


class Adapter(nn.Module):  # type: ignore[misc]
    """Attaches itself to every linear layer of a model but that of its output."""

    def __init__(self, model: Any, rank: int, scale_of: Callable[[Any], float]) -> None:
        super().__init__()
        output = model.get_output_embeddings()
        layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, nn.Linear | Conv1D)}
        self.names = [name for name, layer in layers.items() if layer is not output]
        self.changes = nn.ModuleList(_Change(layers[name], rank, scale_of(layers[name])) for name in self.names)

    def save(self, base: ModelRef, folder: Path) -> None:
        tensors = {
            f"{name}.{part}": factor.detach().half().cpu().contiguous()
            for name, change in zip(self.names, self.changes, strict=True)
            for part, factor in zip(("up", "down"), change.factors(), strict=True)
        }
        (folder / ADAPTER_FILE).write_bytes(save(tensors))
        if base.local:  # The user's folder may change or go.
            keep_copies([base], folder)
            (folder / str(base.revision)).rename(folder / BASE_FOLDER)
