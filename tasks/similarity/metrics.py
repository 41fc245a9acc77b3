"""Scores for verdicts on pairs."""

import numpy as np

from retr.indexers.tables import Mask
from retr.matching.arrays import Floats

_BINS = 10


def from_counts(right: int, said: int, true: int) -> dict[str, float]:
    return {"precision": right / (said or 1), "recall": right / (true or 1), "f1": 2 * right / (said + true or 1)}


def verdict_metrics(said: Mask, truth: Mask) -> dict[str, float]:
    yes, no = (from_counts(int((a & b).sum()), int(a.sum()), int(b.sum())) for a, b in ((said, truth), (~said, ~truth)))
    return {"accuracy": float((said == truth).mean()), **yes, "macro_f1": (yes["f1"] + no["f1"]) / 2}


def average_precision(scores: Floats, truth: Mask) -> float:
    """Equal scores count as one step."""
    at_least = [len(some) - np.searchsorted(np.sort(some), scores[truth]) for some in (scores[truth], scores)]
    return float(np.mean(at_least[0] / at_least[1])) if truth.any() else 0.0


def calibration_error(probabilities: Floats, truth: Mask) -> float:
    """The mean gap between the probability of a match and the share that match, over ten equal bins."""
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, probabilities - truth)).sum() / len(truth))


def correlations(scores: Floats, grades: Floats) -> dict[str, float]:
    from scipy import stats

    if not (np.ptp(scores) and np.ptp(grades)):
        return {"spearman": 0.0, "pearson": 0.0}
    return {"spearman": float(stats.spearmanr(scores, grades)[0]), "pearson": float(stats.pearsonr(scores, grades)[0])}
