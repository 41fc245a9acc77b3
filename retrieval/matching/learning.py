"""Weights, a threshold and a cut-off from labelled pairs. Each starts at the estimate, so that a few are enough."""

import logging
from dataclasses import replace

import numpy as np

from retr.indexers.tables import Mask, Rows
from retr.matching.arrays import Floats, ranks_within
from retr.matching.comparing import Pairs
from retr.matching.estimating import MATCH_MEAN, MATCH_SPREAD, estimate_curve, moments
from retr.matching.evidence import RULED_OUT
from retr.matching.matcher import SCALE_TERMS, Curve, Terms, score
from retr.matching.regression import fit_logistic

_STEEPNESS = 12.0  # The logit by which a lead of 1 in score makes a match likelier than its rival.
_WEIGHT_FIRMNESS = 1 / 0.1**2
_RIVALS = 5
_LEAST_SPREAD = 0.1
_LEAST_SLOPE = 2.0
_LEAST_ACCEPTED = 0.25  # Precision to spare is no reason to accept what is plainly no match.
_CURVE_FIRMNESS = np.array([1 / 5.0**2, 1 / 2.0**2])

log = logging.getLogger(__name__)


def learn_terms(pairs: Pairs, known: Floats, estimated: Terms) -> Terms:
    """So that each known match outscores the other candidates of its row, and the pairs known not to match."""
    scores, names = score(pairs.features, estimated), list(estimated)
    winners, losers = _contests(pairs, known, scores)
    values = [estimated[name].centred(pairs.features[name]) for name in names]
    leads = np.column_stack([column[winners] - column[losers] for column in values])
    prior = np.array([estimated[name].weight for name in names])
    weights = np.maximum(fit_logistic(_STEEPNESS * leads, np.ones(len(leads)), prior, _WEIGHT_FIRMNESS), 0)
    weights /= weights[np.isin(names, SCALE_TERMS)].sum() or 1
    return {name: replace(estimated[name], weight=weight) for name, weight in zip(names, weights.tolist(), strict=True)}


def _contests(pairs: Pairs, known: Floats, scores: Floats) -> tuple[Rows, Rows]:
    matches = np.flatnonzero(known == 1)
    others = np.flatnonzero(np.isin(pairs.left, pairs.left[matches]) & (known != 1))
    rivals = others[ranks_within(pairs.left[others], scores[others]) < _RIVALS]
    winners = matches[np.searchsorted(pairs.left[matches], pairs.left[rivals])]
    refused = np.flatnonzero(known == 0)
    refused = refused[ranks_within(pairs.left[refused], scores[refused]) < _RIVALS]
    return np.concatenate([winners, np.resize(matches, len(refused))]), np.concatenate([rivals, refused])


def learn_curve(rows: Rows, evidence: Floats, known: Floats) -> Curve:
    """Matches alone say how matches are spread, and the run then says how the rest are."""
    labelled = ~np.isnan(known) & (evidence > RULED_OUT)
    mean, variance = moments(evidence[labelled & (known == 1)], MATCH_MEAN, MATCH_SPREAD**2)
    curve = estimate_curve(rows, evidence, mean, max(variance**0.5, _LEAST_SPREAD))
    if not (labelled & (known == 0)).any():
        return curve
    features = np.column_stack([evidence[labelled] - curve.threshold, np.ones(labelled.sum())])
    slope, offset = fit_logistic(features, known[labelled], np.array([curve.slope, 0]), _CURVE_FIRMNESS).tolist()
    slope = max(slope, _LEAST_SLOPE)
    return Curve(curve.threshold - offset / slope, slope)


def cut_for_precision(probabilities: Floats, outcomes: Floats, precision: float) -> float:
    """The lowest probability to accept, so that both the probabilities and the known outcomes reach `precision`."""
    order = np.argsort(-probabilities, kind="stable")
    probabilities, outcomes = probabilities[order], outcomes[order]
    expected = np.cumsum(probabilities) / np.arange(1, len(order) + 1)
    enough: Mask = (expected >= precision) & (np.nancumsum(outcomes) >= precision * np.cumsum(~np.isnan(outcomes)))
    enough &= probabilities >= _LEAST_ACCEPTED
    enough &= np.append(np.diff(probabilities) < 0, True)[: len(order)]  # A cut cannot part equal probabilities.
    if not enough.any():
        log.warning("No cut-off reaches a precision of %g, so only labelled pairs are accepted.", precision)
    return float(probabilities[enough].min(initial=1.0))
