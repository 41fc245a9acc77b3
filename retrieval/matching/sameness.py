"""Whether two texts say the same thing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from retr.arguments import require_share
from retr.errors import InputError
from retr.limits import MAX_QUERY_CHARACTERS
from retr.matching.arrays import Floats
from retr.matching.judges import Judge, ModelName
from retr.matching.pair_files import Pair, read_pairs
from retr.matching.wording import Wording, plain
from retr.progress import Progress, no_progress
from retr.ranking.options import searchable
from retr.readers.sources import Data
from retr.results import Results

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Similarity:
    score: float
    """The cosine, or a cross-encoder's logit. It is not comparable between models."""
    probability: float | None
    """None for a model that has no calibration."""
    match: bool | None
    first: str
    second: str


def similarity(
    first: str, second: str, *, model: ModelName | Judge | None = None, min_probability: float = 0.5
) -> Similarity:
    """`model` is a bi-encoder or a cross-encoder. The default is the encoder for the texts' language."""
    texts = searchable(first, "first text"), searchable(second, "second text")
    return judge_pairs([Pair(*texts, None, "", {})], model, min_probability, no_progress)[0]


def similarities(
    pairs: Data,
    *,
    model: ModelName | Judge | None = None,
    min_probability: float = 0.5,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Results[Similarity]:
    """For each pair of a file, a table or a list of tuples. A pair with a blank scores 0 and is no match."""
    return judge_pairs(read_pairs(pairs, encoding, labelled=False), model, min_probability, progress)


def judge_pairs(
    pairs: Sequence[Pair], model: ModelName | Judge | None, min_probability: float, progress: Progress
) -> Results[Similarity]:
    require_share("min_probability", min_probability)
    for pair in pairs:
        if max(len(pair.first), len(pair.second)) > MAX_QUERY_CHARACTERS:
            raise InputError(f"{pair.place}: a text is over the limit of {MAX_QUERY_CHARACTERS:,} characters.")
    filled = [number for number, pair in enumerate(pairs) if pair.first and pair.second]
    firsts, seconds = [pairs[n].first for n in filled], [pairs[n].second for n in filled]
    judge = Judge.choose(model, firsts + seconds)
    scores, probabilities = np.zeros(len(pairs)), np.zeros(len(pairs))
    scores[filled] = judge.scores(firsts, seconds, progress)
    if not (calibration := judge.calibration):
        _say_uncalibrated(judge.model.name)
        return Results(
            Similarity(score, None, None, pair.first, pair.second)
            for pair, score in zip(pairs, scores.tolist(), strict=True)
        )
    differing, opposed = wording_signs(firsts, seconds)
    ceilings = np.where(opposed, calibration.opposed, 1)
    probabilities[filled] = np.minimum(calibration.probabilities(scores[filled], differing), ceilings)
    probabilities[[number for number in filled if pairs[number].first == pairs[number].second]] = 1
    return Results(
        Similarity(score, probability, probability >= min_probability and probability > 0, pair.first, pair.second)
        for pair, score, probability in zip(pairs, scores.tolist(), probabilities.tolist(), strict=True)
    )


def wording_signs(firsts: Sequence[str], seconds: Sequence[str]) -> tuple[Floats, Floats]:
    """For each pair, the share of its codes and numbers that differ, and whether it says opposite things."""
    pairs = [
        (Wording.of(plain(first)), Wording.of(plain(second))) for first, second in zip(firsts, seconds, strict=True)
    ]
    shared = np.array([first.shared_codes(second) for first, second in pairs], float)
    return np.nan_to_num(1 - shared), np.array([first.opposes(second) for first, second in pairs], float)


@cache
def _say_uncalibrated(model: str) -> None:
    log.warning("%s has no calibration, so it gives a score and no probability. `retr train` fits one.", model)
