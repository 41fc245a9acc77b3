"""Turns a model's score for a pair into the probability that the pair matches."""

import json
import math
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

import numpy as np

from retr.errors import ModelError
from retr.matching.arrays import Floats
from retr.matching.regression import fit_logistic
from retr.models.reranker import logistic
from retr.models.runtime import Kind
from retr.models.source import ModelRef, small_file

CALIBRATION_FILE = "retr-calibration.json"

_FIRMNESS = 0.01
_SAME = 0.9999

Meaning = Literal["sameness", "relevance"]


@dataclass(frozen=True)
class Calibration:
    kind: Kind
    meaning: Meaning
    slope: float
    intercept: float
    differing_codes: float = 0.0
    """Added to the logit when none of the texts' numbers and codes agree."""
    opposed: float = 1.0
    """The highest probability for texts that say opposite things."""
    stretched: bool = False
    """Whether the slope is for the cosine's inverse tanh. Training can crowd most cosines just under 1."""

    @classmethod
    def fit(
        cls, kind: Kind, meaning: Meaning, scores: Floats, matches: Floats, differing_codes: Floats | None = None
    ) -> "Calibration":
        fits = [cls._fit(kind, meaning, scores, matches, differing_codes)]
        if kind == "encoder":
            fits.append(replace(cls._fit(kind, meaning, _stretch(scores), matches, differing_codes), stretched=True))
        codes = 0.0 if differing_codes is None else differing_codes
        return min(fits, key=lambda fitted: float(np.square(fitted.probabilities(scores, codes) - matches).sum()))

    @classmethod
    def _fit(
        cls, kind: Kind, meaning: Meaning, scores: Floats, matches: Floats, differing_codes: Floats | None
    ) -> "Calibration":
        mean, spread = float(scores.mean()), float(scores.std()) or 1.0
        columns = [(scores - mean) / spread, np.ones(len(scores))]
        columns += [] if differing_codes is None else [differing_codes]
        # Platt's targets, which keep a few separable pairs from promising certainty.
        positives, negatives = matches.sum(), (1 - matches).sum()
        targets = np.where(matches, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        slope, offset, *rest = fit_logistic(
            np.column_stack(columns), targets, np.zeros(len(columns)), _FIRMNESS
        ).tolist()
        if slope < 0:  # By chance, on a few pairs. A higher score must never be less likely to match.
            slope, offset = 0.0, math.log((positives + 1) / (negatives + 1))
        return cls(kind, meaning, slope / spread, offset - slope * mean / spread, *rest)

    @property
    def threshold(self) -> float:
        if self.slope <= 0:
            return math.inf
        return math.tanh(-self.intercept / self.slope) if self.stretched else -self.intercept / self.slope

    def probabilities(self, scores: Floats, differing_codes: Floats | float = 0.0) -> Floats:
        scores = _stretch(scores) if self.stretched else scores
        return logistic(self.slope * scores + self.intercept + self.differing_codes * differing_codes)

    def save(self, folder: Path) -> None:
        (folder / CALIBRATION_FILE).write_text(json.dumps(asdict(self), indent=1) + "\n")


def _stretch(cosines: Floats) -> Floats:
    return np.asarray(np.arctanh(np.clip(cosines, -_SAME, _SAME)))


def calibration_of(model: ModelRef, models: Path | None = None) -> Calibration | None:
    """A trained model carries its own, in its folder or on the hub. Those of the defaults ship with retr."""
    if shipped := _shipped().get(model.name):
        return shipped
    try:
        stored = small_file(model, CALIBRATION_FILE, models)
        return None if stored is None else Calibration(**stored)
    except TypeError as error:
        raise ModelError(f"The {CALIBRATION_FILE} of {model.name} is damaged. Restore it, or train again.") from error


@cache
def _shipped() -> dict[str, Calibration]:
    stored = json.loads(files(__package__).joinpath("calibrations.json").read_bytes())
    return {name: Calibration(**values) for name, values in stored.items()}
