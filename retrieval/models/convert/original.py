"""The model as sentence-transformers runs it: the source of the weights and the reference for every check."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoConfig

from retr.errors import ModelError
from retr.models.catalog import MAX_TOKENS, is_classifier, undeclared_prefixes
from retr.models.convert.parts import bare_tokenizer
from retr.models.convert.probes import Probe, read_probes
from retr.models.runtime import Feed, Kind, Spec, feed


@dataclass
class Original:
    model: Any
    tokenizer: Tokenizer
    spec: Spec

    @classmethod
    def load(cls, kind: Kind, name: str, location: str, revision: str | None) -> "Original":
        from sentence_transformers import CrossEncoder, SentenceTransformer  # Slow, and an adapted model needs none.

        options = {"revision": revision, "device": "cpu", "model_kwargs": {"dtype": torch.float32}}
        if kind == "reranker":
            config = AutoConfig.from_pretrained(location, revision=revision)
            if not is_classifier(config.architectures) or config.num_labels != 1:
                raise ModelError("it is not a cross-encoder with one score a pair, so it cannot re-rank")
            model = CrossEncoder(location, **options)
        else:
            model = SentenceTransformer(location, **options)
            config = getattr(model.transformers_model, "config", None)
            if is_classifier(getattr(config, "architectures", None)) and not _declares_modules(location, revision):
                raise ModelError("it is a cross-encoder, which gives no vectors; use it as the re-ranker")
        model.eval()
        max_tokens = int(min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS))
        tokenizer = bare_tokenizer(model.tokenizer)
        if type(model[0]).__name__ == "StaticEmbedding":
            tokenizer.post_processor = None
            model.tokenizer.no_truncation()
        query_prefix, passage_prefix = prefixes_of(model, name)
        excludes_prefix = any(not getattr(module, "include_prompt", True) for module in model)
        spec = Spec(
            kind=kind,
            max_tokens=max_tokens,
            query_prefix=query_prefix,
            passage_prefix=passage_prefix,
            pools_without_prefix=excludes_prefix and bool(query_prefix or passage_prefix),
            pooling=next((str(m.pooling_mode) for m in model if hasattr(m, "pooling_mode")), None),
        )
        return cls(model, tokenizer, spec)

    @property
    def has_types(self) -> bool:
        """Whether the model is told which text of a pair each token belongs to."""
        return "token_type_ids" in getattr(self.model.tokenizer, "model_input_names", ())

    @property
    def calibration(self) -> list[Probe]:
        return self._probes[0::2]

    @property
    def held_out(self) -> list[Probe]:
        return self._probes[1::2]

    def feeds(self, probes: list[Probe]) -> list[Feed]:
        """What the converted model is given for these probes, in the order of `outputs`."""
        spec = self.spec
        if spec.kind == "reranker":
            return [feed(self.tokenizer.encode(*pair)) for pair in self._pairs(probes)]
        return [
            feed(self.tokenizer.encode(prefix + text), spec.unpooled_tokens(self.tokenizer, prefix))
            for prefix, texts in self._sides(probes)
            for text in texts
        ]

    def outputs(self, probes: list[Probe]) -> NDArray[np.float32]:
        if self.spec.kind == "reranker":
            scores = self.model.predict(self._pairs(probes), activation_fn=torch.nn.Identity(), batch_size=1)
            return np.asarray(scores, np.float32)[:, None]
        sides = [self.model.encode(texts, prompt=prefix, batch_size=1) for prefix, texts in self._sides(probes)]
        return np.concatenate(sides)

    def _sides(self, probes: list[Probe]) -> list[tuple[str, list[str]]]:
        queries, passages = map(list, zip(*probes, strict=True))
        return [(self.spec.passage_prefix, passages), (self.spec.query_prefix, queries)]

    def _pairs(self, probes: list[Probe]) -> list[Probe]:
        mismatched = [(probes[number - 1][0], passage) for number, (_, passage) in enumerate(probes)]
        return [pair for pair in probes + mismatched if self._fits(*pair)]

    def _fits(self, query: str, passage: str) -> bool:
        return len(self.tokenizer.encode(query, passage)) <= self.spec.max_tokens

    @cached_property
    def _probes(self) -> list[Probe]:
        probes = read_probes()
        # Long texts, to reach the last positions and the edge of a sliding window.
        probes += [(probes[n][0], " ".join(passage for _, passage in probes[n : n + 7])) for n in (0, 7)]
        prefixes = self.spec.query_prefix + self.spec.passage_prefix
        shortened = []
        for query, passage in probes:
            while passage and not self._fits(prefixes + query, passage):
                passage = passage[: len(passage) * 9 // 10]
            if passage:
                shortened.append((query, passage))
        return shortened


def _declares_modules(location: str, revision: str | None) -> bool:
    from sentence_transformers.util import is_sentence_transformer_model

    return bool(is_sentence_transformer_model(location, revision=revision))


def prefixes_of(model: Any, name: str) -> tuple[str, str]:
    prompts = model.prompts
    default = prompts.get(model.default_prompt_name) or ""
    query = prompts.get("query") or default
    passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default
    return (query, passage) if query or passage else undeclared_prefixes(name)
