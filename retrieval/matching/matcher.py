"""How likenesses add up to a score, and a score to a probability. A fit can be saved and used again."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from retr.errors import InputError
from retr.indexers.files import replace_file
from retr.matching.arrays import Floats
from retr.models.reranker import logistic
from retr.models.source import ModelRef

FORMAT = 1
COLUMN = "column "
RERANKER = "reranker"

Features = dict[str, Floats]
Job = Literal["many", "lookup", "one-to-one", "duplicates"]


@dataclass(frozen=True)
class Term:
    weight: float
    typical: float = 0.0
    """The likeness that neither adds to the score nor takes from it."""
    unknown: float = 0.0
    """What stands in where a value is blank."""

    def centred(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.unknown, values) - self.typical


Terms = dict[str, Term]

SCALE_TERMS = ("meaning", "trigrams", "containment")  # Their weights add up to 1, the score of a text with itself.
KEY_TERMS = {
    "meaning": Term(0.6),
    "trigrams": Term(0.15),
    "containment": Term(0.25),
    "codes": Term(0.2, 0.5, 0.5),
    "edition": Term(0.04, 1.0, 1.0),
    "direction": Term(0.6, 1.0, 1.0),
}


def score(features: Features, terms: Terms) -> Floats:
    return np.asarray(
        sum(term.weight * term.centred(features[name]) for name, term in terms.items() if name in features)
    )


@dataclass(frozen=True)
class Curve:
    threshold: float
    slope: float

    def probabilities(self, evidence: Floats) -> Floats:
        return logistic(self.slope * (evidence - self.threshold))


@dataclass(frozen=True)
class Matcher:
    model: ModelRef
    reranker: ModelRef | None
    text: tuple[str, ...]
    right_text: tuple[str, ...]
    terms: Terms
    job: Job
    curve: Curve
    min_probability: float
    labels: int
    """How many known pairs it was fitted on. With none, it is an estimate from one run."""

    def dump(self) -> dict[str, Any]:
        return {"format": FORMAT} | asdict(self)

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "Matcher":
        if stored["format"] > FORMAT:
            raise InputError(f"The matcher has format {stored['format']}, and this retr reads {FORMAT}. Upgrade retr.")
        return cls(
            ModelRef(**stored["model"]),
            stored["reranker"] and ModelRef(**stored["reranker"]),
            tuple(stored["text"]),
            tuple(stored["right_text"]),
            {
                name: Term(**{key: float(value) for key, value in term.items()})
                for name, term in stored["terms"].items()
            },
            stored["job"],
            Curve(float(stored["curve"]["threshold"]), float(stored["curve"]["slope"])),
            float(stored["min_probability"]),
            int(stored["labels"]),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        try:
            replace_file(Path(path), json.dumps(self.dump(), indent=1).encode() + b"\n")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Matcher":
        try:
            return cls.parse(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a matcher. Make one with --save.") from error
