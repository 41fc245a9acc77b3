"""A sentence-transformers model in training: a bi-encoder or a cross-encoder behind one interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.util import batch_to_device

from retr.matching.arrays import Floats
from retr.matching.calibration import Meaning
from retr.models.catalog import MAX_TOKENS
from retr.models.convert.original import prefixes_of
from retr.models.encoder import Vectors
from retr.models.runtime import Kind
from retr.models.source import ModelRef
from retr.tasks.learning.bases import half_precision, has_bfloat16, loading

_TEXTS_AT_ONCE = 64


class Student:
    def __init__(self, kind: Kind, base: ModelRef, meaning: Meaning, device: Any, max_tokens: int) -> None:
        self.kind, self.meaning, self.device = kind, meaning, device
        self.model = _load(kind, base, device)
        self._own_limit = self.model.max_seq_length
        self._limit(min(self._own_limit or MAX_TOKENS, max_tokens))
        query, passage = _declare_prefixes(self.model, base.name) if kind == "encoder" else ("", "")
        self._prompts = query, passage if meaning == "relevance" else query
        body = getattr(self.model.transformers_model, "base_model", self.model)
        # The loop gives what is outside the encoder, which is a cross-encoder's head, a rate of its own.
        self.network = torch.nn.ModuleDict({"encoder": body, "whole": self.model}).eval()
        if isinstance(body, transformers.PreTrainedModel):
            _freeze_large_vocabulary(body)
            if has_bfloat16(device) and device.type == "cpu":
                body.set_attn_implementation("eager")  # The fused kernel's backward pass is three times slower.

    def embed(self, texts: Sequence[str], side: int) -> Any:
        features = self.model.preprocess(list(texts), prompt=self._prompts[side] or None)
        with half_precision(self.device):
            vectors = self.model(batch_to_device(features, self.device))["sentence_embedding"]
        return torch.nn.functional.normalize(vectors.float())

    def logits(self, pairs: Sequence[tuple[str, str]]) -> Any:
        with half_precision(self.device):
            return (
                self.model(batch_to_device(self.model.preprocess(list(pairs)), self.device))["scores"].float().view(-1)
            )

    def vectors(self, texts: Sequence[str], side: int) -> Vectors:
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        with half_precision(self.device):
            vectors = self.model.encode(
                list(distinct), prompt=self._prompts[side], batch_size=_TEXTS_AT_ONCE, show_progress_bar=False
            )
        return np.asarray((vectors / np.linalg.norm(vectors, axis=1, keepdims=True))[[distinct[t] for t in texts]])

    def scores(self, firsts: Sequence[str], seconds: Sequence[str]) -> Floats:
        """As `retr similarity` will give them."""
        if self.kind == "encoder":
            return np.asarray(np.vecdot(self.vectors(firsts, 0), self.vectors(seconds, 1)), float)
        orders = [(firsts, seconds), (seconds, firsts)][: 1 + (self.meaning == "sameness")]
        options = {"batch_size": _TEXTS_AT_ONCE, "activation_fn": torch.nn.Identity(), "show_progress_bar": False}
        with half_precision(self.device):
            scores = [self.model.predict(list(zip(*order, strict=True)), **options) for order in orders]
        return np.asarray(np.mean(scores, axis=0), float)

    def save(self, folder: Path) -> None:
        self._limit(self._own_limit)
        self.model.save(str(folder), create_model_card=False)

    def _limit(self, tokens: int) -> None:
        if self.model.transformers_model is not None:  # Static embeddings take any length.
            self.model.max_seq_length = tokens


def _load(kind: Kind, base: ModelRef, device: Any) -> Any:
    options = {"revision": base.hub_revision, "device": str(device)}
    with loading(f"{base.name!r} as a base"):
        if kind == "encoder":
            return SentenceTransformer(base.name, **options, model_kwargs={"dtype": torch.float32})
        # A classifier of several labels gets a new head too.
        arguments = {"dtype": torch.float32, "ignore_mismatched_sizes": True}
        return CrossEncoder(base.name, num_labels=1, **options, model_kwargs=arguments)


def _declare_prefixes(model: Any, name: str) -> tuple[str, str]:
    """The trained folder has another name, by which undeclared prefixes could not be found."""
    query, passage = prefixes_of(model, name)
    model.prompts |= {"query": query, "document": passage}
    return query, passage


def _freeze_large_vocabulary(body: Any) -> None:
    """A multilingual model is mostly its table of words, of which a run sees few. Updating it would take most of
    each step, and most of each checkpoint."""
    table = body.get_input_embeddings().weight
    table.requires_grad_(2 * table.numel() < sum(weight.numel() for weight in body.parameters()))
