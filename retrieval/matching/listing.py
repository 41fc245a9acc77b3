"""Which of a match's pairs are listed, and how."""

import math
from dataclasses import replace

import numpy as np

from retr.indexers.tables import Mask, Rows
from retr.matching.arrays import Floats, ranks_within
from retr.matching.comparing import Pairs
from retr.matching.deciding import EVEN, Decision
from retr.matching.estimating import estimate_curve
from retr.matching.evidence import RULED_OUT, weigh_evidence
from retr.matching.labels import Labels
from retr.matching.matcher import Job
from retr.matching.options import MatchOptions
from retr.matching.pairing import ColumnPair
from retr.matching.results import Match, Matches
from retr.matching.tables import Table


def pairs_to_list(
    pairs: Pairs, decision: Decision, options: MatchOptions, is_offered: Mask, by_label: bool = True
) -> Rows:
    """The pairs to list, in order. A labelled match comes first in its row, and a labelled non-match last."""
    usable = np.flatnonzero(is_offered & (decision.evidence > RULED_OUT))
    priority = decision.scores[usable] + by_label * 100 * np.nan_to_num(decision.known[usable] - EVEN)
    ranks = ranks_within(pairs.left[usable], priority)
    order = np.lexsort((ranks, pairs.left[usable]))
    return usable[order[ranks[order] < (math.inf if options.all else options.k)]]


def unlabelled_outcomes(
    pairs: Pairs, decision: Decision, options: MatchOptions, labels: Labels
) -> tuple[Floats, Floats]:
    """The probabilities of what would be listed without the labels, and whether the labels bear each out."""
    if options.one_to_one and len(labels.left) and options.precision is not None:
        unknown = np.full(len(pairs.left), np.nan)
        decision = replace(decision, evidence=weigh_evidence(pairs, decision.scores, "one-to-one", unknown))
    shown = pairs_to_list(pairs, decision, options, np.ones(len(pairs.left), bool), by_label=False)
    outcomes = decision.known[shown]
    if options.k == 1 and not options.all:  # Then a labelled row's one answer is wrong unless it is the label's.
        outcomes = np.where(np.isin(pairs.left[shown], labels.left[labels.is_match == 1]), outcomes == 1, outcomes)
    return decision.curve.probabilities(decision.evidence[shown]), outcomes


def count_runners_up(pairs: Pairs, decision: Decision, shown: Rows, accepted: Mask, lefts: int, job: Job) -> int:
    listed = shown[accepted[shown]]
    if job == "one-to-one":  # Judged as if rows could repeat, and only where the right row is left over.
        evidence = weigh_evidence(pairs, decision.scores, "many", decision.known)
        accepted = (evidence >= estimate_curve(pairs.left, evidence).threshold) & ~np.isin(
            pairs.right, pairs.right[listed]
        )
    unlisted = accepted & (pairs.left < lefts) & np.isin(pairs.left, pairs.left[listed])
    unlisted[listed] = False
    return len(np.unique(pairs.left[unlisted]))


def to_matches(
    left: Table,
    right: Table,
    key: ColumnPair,
    pairs: Pairs,
    decision: Decision,
    shown: Rows,
    accepted: Mask,
    *,
    every_record: bool,
) -> Matches:
    own, others = left.column(key.left).texts, right.column(key.right).texts
    by_row: dict[int, list[Match]] = {}
    columns = (pairs.left, pairs.right, decision.scores, decision.probabilities, accepted)
    likenesses = np.clip(np.column_stack([values[shown] for values in pairs.features.values()]), 0, 1).tolist()
    for row, other, score, probability, is_match, values in zip(
        *(column[shown].tolist() for column in columns), likenesses, strict=True
    ):
        likeness = {
            name: None if math.isnan(value) else value for name, value in zip(pairs.features, values, strict=True)
        }
        records = left.records[row], right.records[other] if is_match or every_record else None
        found = Match(
            left.ids[row],
            right.ids[other],
            score,
            probability,
            is_match,
            *records,
            own[row],
            others[other],
            row,
            other,
            likeness,
        )
        by_row.setdefault(row, []).append(found)
    matches = Matches()
    for row, record in enumerate(left.records):
        matches += by_row.get(row) or [
            Match(left.ids[row], None, None, 0.0, False, record, None, own[row], None, row, None)
        ]
    matches.looks = left.look, right.look
    return matches
