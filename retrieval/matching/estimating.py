"""Weights and a threshold without labels, from how a run's own scores are spread."""

from collections.abc import Sequence

import numpy as np

from retr.indexers.tables import Mask, Rows
from retr.matching.arrays import Floats, at_rank, distinct_within, ranks_within
from retr.matching.comparing import Pairs
from retr.matching.matcher import KEY_TERMS, RERANKER, Curve, Job, Term, Terms, score

MATCH_MEAN, MATCH_SPREAD = 0.85, 0.17  # Of a true match's evidence, until labels say otherwise.
IMAGINED = 10  # Each assumption weighs as much as this many pairs, so that it decides a small run.

_SURE = 0.62
_CLEAR_LEAD = 0.1
_RIVALS = 5
_SHRINKAGE = 0.6  # Columns repeat one another, and each is measured as if it were alone.
_NOISE = 0.02
_USUAL_AGREEMENT, _USUAL_DISAGREEMENT, _USUAL_VARIANCE = 0.8, 0.3, 0.1
_MOST_FOR_COLUMNS = 1.0
_RERANKER_TERM = Term(0.5, 0.7, 0.7)
# One catalogue words its variants alike but for a number.
_WITHIN_A_TABLE = {"codes": Term(0.3, 0.9, 0.9), "edition": Term(0.4, 1.0, 1.0)}
_TELLING = 0.4
_USUAL_DECAY = 10.0
_TAIL = 0.2
_MOST_IN_A_ROW = 3


def estimate_terms(pairs: Pairs, job: Job, telling: Sequence[str]) -> Terms:
    """A column weighs by how well it tells the pairs whose keys leave no doubt from those pairs' nearest rivals."""
    key = score(pairs.features, KEY_TERMS)
    ranks = ranks_within(pairs.left, key)
    sure = (ranks == 0) & (ranks_within(pairs.right, key) == 0) & (key > _SURE)
    rivals = np.isin(pairs.left, pairs.left[sure]) & (ranks <= _RIVALS)
    rivals &= key < at_rank(pairs.left, key, 0) - _CLEAR_LEAD
    unit = max(_separation(key, sure, rivals, MATCH_MEAN, _USUAL_VARIANCE / 10).weight, 1.0)
    columns = {
        name: _separation(values, sure, rivals, _USUAL_AGREEMENT, _USUAL_VARIANCE)
        for name, values in pairs.features.items()
        if name not in (*KEY_TERMS, RERANKER)
    }
    scale = min(_SHRINKAGE / unit, _MOST_FOR_COLUMNS / (sum(term.weight for term in columns.values()) or 1e-9))
    terms = {name: Term(term.weight * scale, term.typical, term.unknown) for name, term in columns.items()}
    if job == "duplicates":
        terms |= _WITHIN_A_TABLE
        # In a table with no duplicates, the surest pairs are namesakes, and would teach that columns may differ.
        terms |= dict.fromkeys(telling, Term(_TELLING / len(telling) ** 0.5, 0.9, 0.75)) if telling else {}
    return KEY_TERMS | terms | ({RERANKER: _RERANKER_TERM} if RERANKER in pairs.features else {})


def _separation(values: Floats, sure: Mask, rivals: Mask, usual_mean: float, usual_variance: float) -> Term:
    """Fisher's discriminant."""
    known = ~np.isnan(values)
    agreement, first = moments(values[sure & known], usual_mean, usual_variance)
    disagreement, second = moments(values[rivals & known], _USUAL_DISAGREEMENT, usual_variance)
    weight = max(agreement - disagreement, 0) / ((first + second) / 2 + _NOISE)
    return Term(weight, agreement, (agreement + disagreement) / 2)


def moments(values: Floats, usual_mean: float, usual_variance: float) -> tuple[float, float]:
    total = len(values) + IMAGINED
    mean = (float(values.sum()) + IMAGINED * usual_mean) / total
    return mean, (float(np.square(values - mean).sum()) + IMAGINED * usual_variance) / total


def estimate_curve(rows: Rows, evidence: Floats, mean: float = MATCH_MEAN, spread: float = MATCH_SPREAD) -> Curve:
    """Matches lie in a bell, and the best of the rest thin out exponentially. The threshold is where they cross.

    The run gives the size of each population and the decay. Were the bell fitted too, it would widen over the
    non-matches in a run that has few matches.
    """
    grid = np.linspace(mean - 3.5 * spread, mean, 400)
    counted = np.flatnonzero(evidence > grid[0] - _TAIL)
    counted = counted[distinct_within(rows[counted], evidence[counted])]
    rows, evidence = rows[counted], evidence[counted]
    curve = Curve(mean - 1.35 * spread, 12.0)
    for _ in range(30):
        probabilities, start = curve.probabilities(evidence), curve.threshold - _TAIL
        # One large family of copies says little of the other rows' chances.
        shares = _MOST_IN_A_ROW / np.maximum(np.bincount(rows, evidence > curve.threshold), _MOST_IN_A_ROW)[rows]
        in_tail = shares * (1 - probabilities) * (evidence > start)
        others = float(in_tail.sum()) + IMAGINED
        decay = others / (float(in_tail @ (evidence - start)) + IMAGINED / _USUAL_DECAY)
        matches = np.log((shares @ probabilities + IMAGINED) / (spread * np.sqrt(2 * np.pi)))
        odds = matches - np.square((grid - mean) / spread) / 2 - np.log(others * decay) + decay * (grid - start)
        threshold = float(grid[odds < 0].max(initial=grid[0]))
        curve = Curve(threshold, (mean - threshold) / spread**2 + decay)
    return curve
