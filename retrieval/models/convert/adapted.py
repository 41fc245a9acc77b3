"""A transformer with a task's adapter merged into it, as transformers runs it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoTokenizer

from retr.models.catalog import MAX_TOKENS
from retr.models.convert.parts import bare_tokenizer, merge_adapter
from retr.models.convert.probes import Probe, read_probes
from retr.models.runtime import Feed, Spec
from retr.models.words import Base, Pieces
from retr.text.sentences import split_sentences


def load_base(location: str, revision: str | None, layers: int | None) -> tuple[Any, Tokenizer, int]:
    """The transformer, its tokenizer, and the most tokens that it reads at once."""
    config = AutoConfig.from_pretrained(location, revision=revision)
    if config.is_encoder_decoder:
        raise ValueError("it has an encoder and a decoder, and this needs an encoder alone")
    if layers and layers < config.num_hidden_layers:
        config.num_hidden_layers = layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
    model = AutoModel.from_pretrained(location, revision=revision, config=config, dtype=torch.float32)
    if hasattr(model, "pooler"):
        model.pooler = None
    wrapped = AutoTokenizer.from_pretrained(location, revision=revision)
    tokenizer = bare_tokenizer(wrapped)
    positions = getattr(config, "max_position_embeddings", MAX_TOKENS + 2) - 2  # RoBERTa reserves two.
    return model, tokenizer, min(wrapped.model_max_length, positions, MAX_TOKENS)


@dataclass
class Adapted:
    model: Any
    tokenizer: Tokenizer
    spec: Spec

    @classmethod
    def load(cls, folder: Path) -> "Adapted":
        base = Base.of(folder)
        model, tokenizer, max_tokens = load_base(base.location(folder), base.revision, base.layers)
        merge_adapter(model, folder)
        return cls(model.eval(), tokenizer, Spec("words", max_tokens, "", "", False, None))

    @property
    def calibration(self) -> list[Probe]:
        return read_probes()[0::2]

    @property
    def held_out(self) -> list[Probe]:
        return read_probes()[1::2]

    def feeds(self, probes: list[Probe]) -> list[Feed]:
        """Each passage, and all of them together to reach the last positions."""
        pieces = Pieces(self.tokenizer, self.spec.max_tokens)
        texts = [passage for _, passage in probes]
        cut = [[sentence.words for sentence in split_sentences(text)] for text in [*texts, " ".join(texts)]]
        return [{"ids": np.array([next(pieces.windows(sentences)).ids], np.int64)} for sentences in cut]

    def outputs(self, probes: list[Probe]) -> NDArray[np.float32]:
        with torch.inference_mode():
            states = [self.model(torch.from_numpy(inputs["ids"]))[0][0].numpy() for inputs in self.feeds(probes)]
        return np.concatenate(states)
