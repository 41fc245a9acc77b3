"""A trained dialogue model, ready to use."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from retr.errors import ModelError
from retr.models import cache
from retr.models.source import pin
from retr.models.writer import ARCHITECTURES, Writer
from retr.tasks.dialogue.language import LONGEST_ANSWER, Language, Tokens
from retr.tasks.dialogue.schema import read_schema
from retr.tasks.learning.folder import ModelFolder, kept_loaded


class DialogueModel:
    def __init__(self, model: str | os.PathLike[str] | None = None, device: str | None = None) -> None:
        self.folder, self._device = ModelFolder.open("dialogue", model), device
        self.schema = read_schema(self.folder.config["domains"])

    @cached_property
    def language(self) -> Language:
        """Without torch, unless a device is asked for or the base is of an architecture that needs it."""
        if self._device in (None, "cpu") and self.folder.config["architecture"] in ARCHITECTURES:
            return kept_loaded(_Converted, self.folder.path)
        from retr.tasks.dialogue.network import Network
        from retr.tasks.learning.loop import choose_device

        network: Language = Network.of_folder(self.folder.path).to(choose_device(self._device or "cpu"))
        return network


class _Converted:
    def __init__(self, folder: Path) -> None:
        model = cache.load(pin(folder), "writer")
        try:
            self._writer = Writer(model.session, model.folder)
        except Exception as error:  # ONNX Runtime raises nothing more specific.
            raise ModelError(f"The converted model in {model.folder} is damaged. Delete that folder.") from error
        self._tokens = Tokens(model.tokenizer, self._writer.end)

    def write(self, prompts: Sequence[str], openings: Sequence[str] | None = None) -> list[str]:
        begun = self._tokens.openings(openings or [""] * len(prompts))
        return list(map(self._tokens.text, self._writer.write(self._tokens.prompts(prompts), begun, LONGEST_ANSWER)))

    def agree(self, prompts: Sequence[str]) -> list[float]:
        pairs = self._writer.first_logits(self._tokens.prompts(prompts), self._tokens.verdicts)
        return [float(np.exp(yes - np.logaddexp(no, yes))) for no, yes in pairs]
