"""A pair's score, adjusted by its margins over the other candidates of both of its rows."""

import numpy as np
from scipy import sparse

from retr.indexers.tables import Mask, Rows
from retr.matching.arrays import Floats, at_rank
from retr.matching.comparing import Pairs
from retr.matching.matcher import Job

RULED_OUT = -9.0

_CROWD_RANK = 9
_USUAL_CROWD, _USUAL_LEAD = 0.3, 0.5
_LEAD_WEIGHT = 0.15
_BEHIND_IN_ROW = 0.3
# Steep, since a right row mostly has one partner, but bounded, since many left rows may rightly share it.
_BEHIND_IN_COLUMN, _MOST_IN_COLUMN = 3.0, 0.1
_WORTH_ASSIGNING = 0.3


def weigh_evidence(pairs: Pairs, scores: Floats, job: Job, known: Floats) -> Floats:
    """`known` is 1 or 0 for a labelled pair, and NaN for the rest."""
    if job == "duplicates":  # A pair is listed once, and counts for both of its rows.
        rows = np.concatenate([pairs.left, pairs.right])
        return np.asarray(_within_row(rows, np.tile(scores, 2)).reshape(2, -1).mean(axis=0))
    if job == "one-to-one":
        return np.where(_assigned(pairs, scores, known), _over_crowd(pairs.left, scores), RULED_OUT)
    if job == "lookup":  # An index must answer a question alike, whatever is asked beside it.
        return _within_row(pairs.left, scores)
    behind = at_rank(pairs.right, scores, 0) - scores
    return _within_row(pairs.left, scores) - np.minimum(_BEHIND_IN_COLUMN * behind, _MOST_IN_COLUMN)


def _over_crowd(rows: Rows, scores: Floats) -> Floats:
    return scores + _LEAD_WEIGHT * (scores - at_rank(rows, scores, _CROWD_RANK, _USUAL_CROWD) - _USUAL_LEAD)


def _within_row(rows: Rows, scores: Floats) -> Floats:
    return _over_crowd(rows, scores) - _BEHIND_IN_ROW * (at_rank(rows, scores, 0) - scores)


def _assigned(pairs: Pairs, scores: Floats, known: Floats) -> Mask:
    """The pairs that use each row once at most, and have the greatest total score."""
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # Squared, so that one good pair is not given up for two middling ones.
    gains = np.where(known == 1, 100.0, np.square(np.maximum(scores - _WORTH_ASSIGNING, 0)) + 1e-6 * (scores + 1))
    usable = np.flatnonzero((known != 0) & (gains > 0))
    lefts, rights = int(pairs.left.max(initial=0)) + 1, int(pairs.right.max(initial=0)) + 1
    # Each left row also gets a column of its own, which stands for no match. Whole costs keep the solver exact.
    rows = np.concatenate([pairs.left[usable], np.arange(lefts)]).astype(np.int32)
    columns = np.concatenate([pairs.right[usable], rights + np.arange(lefts)]).astype(np.int32)
    costs = -1 - np.rint(1e7 * np.concatenate([gains[usable], np.zeros(lefts)]))
    partners = min_weight_full_bipartite_matching(sparse.csr_array((costs, (rows, columns))))[1]
    return np.asarray(partners[pairs.left] == pairs.right)
