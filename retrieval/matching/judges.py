"""A model that compares texts, with its calibration."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from retr.matching.arrays import Floats
from retr.matching.calibration import Calibration, calibration_of
from retr.matching.meanings import encode_texts
from retr.models import cache
from retr.models.catalog import is_classifier
from retr.models.encoder import Encoder
from retr.models.gpu import on_gpu
from retr.models.reranker import Reranker
from retr.models.source import ModelRef, pin, small_file
from retr.progress import Progress
from retr.text.language import defaults_for
from retr.text.mending import mend

ModelName = str | os.PathLike[str]

_PAIRS_AT_ONCE = 64


@dataclass(frozen=True)
class Judge:
    model: ModelRef
    quantised: bool = True
    copies: Path | None = None  # Where an index keeps its local models.

    @classmethod
    def choose(cls, model: "ModelName | Judge | None", texts: Sequence[str], *, reranker: bool = False) -> "Judge":
        """Without a name, the default for the texts' language."""
        if isinstance(model, Judge):
            return model
        return cls(pin(defaults_for(texts)[reranker] if model is None else model))

    @cached_property
    def calibration(self) -> Calibration | None:
        return calibration_of(self.model, self.copies)

    @cached_property
    def encoder(self) -> Encoder:
        model = cache.load(self.model, "encoder", quantised=self.quantised, models=self.copies)
        return Encoder(model, model.spec.query_prefix, model.spec.passage_prefix)

    @cached_property
    def reranker(self) -> Reranker:
        return Reranker(cache.load(self.model, "reranker", quantised=self.quantised, models=self.copies))

    def encoder_for(self, texts: int) -> Encoder:
        """On a GPU, if there is one and that many texts repay it."""
        return replace(self.encoder, gpu=on_gpu(self.model, self.encoder.model.spec, self.copies, texts))

    def reranker_for(self, pairs: int) -> Reranker:
        return replace(self.reranker, gpu=on_gpu(self.model, self.reranker.model.spec, self.copies, pairs))

    @property
    def is_cross_encoder(self) -> bool:
        if self.calibration:
            return self.calibration.kind == "reranker"
        return is_classifier((small_file(self.model, "config.json", self.copies) or {}).get("architectures"))

    def scores(self, firsts: Sequence[str], seconds: Sequence[str], progress: Progress) -> Floats:
        """Cosines, or a cross-encoder's logits."""
        if not self.is_cross_encoder:
            encoder = second_encoder = self.encoder_for(2 * len(firsts))
            if self.calibration and self.calibration.meaning == "relevance":
                second_encoder = replace(encoder, query_prefix=encoder.passage_prefix)
            vectors = encode_texts(encoder, firsts, progress), encode_texts(second_encoder, seconds, progress)
            return np.asarray(np.clip(np.vecdot(*vectors), -1, 1), float)
        pairs, scores = list(zip(map(mend, firsts), map(mend, seconds), strict=True)), [np.zeros(0)]
        reranker = self.reranker_for(len(pairs))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = pairs[start : start + _PAIRS_AT_ONCE]
            if self.calibration and self.calibration.meaning == "sameness":  # Which has no direction.
                scores.append(reranker.score_pairs(some + [pair[::-1] for pair in some]).reshape(2, -1).mean(axis=0))
            else:
                scores.append(reranker.score_pairs(some))
            progress("Scoring", start + len(some), len(pairs))
        return np.concatenate(scores)
