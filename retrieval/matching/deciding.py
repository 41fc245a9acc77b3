"""From candidate pairs to probabilities: by a matcher that is given, by labels, or by the run alone."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from retr.matching.arrays import Floats
from retr.matching.comparing import Pairs
from retr.matching.estimating import estimate_curve, estimate_terms
from retr.matching.evidence import weigh_evidence
from retr.matching.learning import cut_for_precision, learn_curve, learn_terms
from retr.matching.matcher import Curve, Job, Matcher, Terms, score
from retr.matching.options import Options

EVEN = 0.5

_LEAST_FOR_DUPLICATES = 0.7  # A record that is wrongly taken for a duplicate gets dropped.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    terms: Terms
    curve: Curve
    scores: Floats
    evidence: Floats
    known: Floats
    labels: int
    """How many labelled pairs the curve rests on."""

    @property
    def probabilities(self) -> Floats:
        """A labelled pair is as its label says."""
        return np.where(np.isnan(self.known), self.curve.probabilities(self.evidence), self.known)


def decide(
    pairs: Pairs, job: Job, known: Floats, labels: int, matcher: Matcher | None, telling: Sequence[str] = ()
) -> Decision:
    terms = matcher.terms if matcher else estimate_terms(pairs, job, telling)
    if labels:
        terms = learn_terms(pairs, known, terms)
    scores = score(pairs.features, terms)
    evidence = weigh_evidence(pairs, scores, job, known)
    if matcher and matcher.job == job:
        return Decision(terms, matcher.curve, scores, evidence, known, matcher.labels)
    if matcher:
        log.warning("The matcher was fitted for another kind of run, so its weights are used and not its threshold.")
    curve = learn_curve(pairs.left, evidence, known) if labels else estimate_curve(pairs.left, evidence)
    if job == "duplicates" and not labels:
        curve = replace(curve, threshold=max(curve.threshold, _LEAST_FOR_DUPLICATES))
    return Decision(terms, curve, scores, evidence, known, labels)


def least_probability(
    options: Options, matcher: Matcher | None, decision: Decision, probabilities: Floats, outcomes: Floats
) -> float:
    """`outcomes` is 1 or 0 for those of `probabilities` whose pairs are known to be right or wrong, and else NaN."""
    if options.precision is not None:
        return cut_for_precision(probabilities, outcomes, options.precision)
    if options.min_probability is not None:
        return options.min_probability
    return matcher.min_probability if matcher and matcher.curve is decision.curve else EVEN
