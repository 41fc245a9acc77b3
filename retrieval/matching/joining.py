"""Matches the rows of one table with those of another."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from retr.layout import BODY_NAMES, as_names, plain_name
from retr.matching.choosing import judges
from retr.matching.columns import Column
from retr.matching.comparing import Comparison
from retr.matching.deciding import decide, least_probability
from retr.matching.labels import NO_LABELS, Finder, Labels, find_labels
from retr.matching.listing import count_runners_up, pairs_to_list, to_matches, unlabelled_outcomes
from retr.matching.matcher import Job, Matcher
from retr.matching.meanings import Meanings
from retr.matching.options import MatchOptions
from retr.matching.pair_files import pairs_in, rows_of_pairs
from retr.matching.pairing import ColumnPair, pair_columns
from retr.matching.results import Matches
from retr.matching.reviews import decided_rows
from retr.matching.tables import Table, read_table
from retr.readers.options import format_of
from retr.readers.sources import Data

log = logging.getLogger(__name__)


def match(left: Data, right: Data, k: int = 1, **options: Any) -> Matches:
    """Each left row's best `k` candidates on the right, or `all` that match, or its partner `one_to_one`.

    A side is a path, a table, or a list of texts or of records. `options` are those of `retr match`.
    """
    asked = MatchOptions(k=k, **options)
    matcher, left_table = asked.load_matcher(), read_left(left, asked)
    named = as_names(asked.id), as_names(asked.text)
    reading = replace(asked.reading, verbatim=named[0] + named[1] + (matcher.right_text if matcher else ()))
    # A format that is given for a pipe is not meant for the other side too.
    is_named = left_table.label == "-" and isinstance(right, str | os.PathLike) and format_of(Path(right))
    reading = replace(reading, sheet=asked.right_sheet, format=None if is_named else reading.format)
    right_table = read_table(right, "the right side", as_names(asked.right_id), as_names(asked.right_text), reading)
    if named[0] and not asked.right_id and right_table.has(named[0]):
        right_table.identify(named[0])
    return join(left_table, right_table, asked, matcher)


def read_left(data: Data, options: MatchOptions) -> Table:
    return read_table(data, "the left side", as_names(options.id), as_names(options.text), options.reading)


def join(left: Table, right: Table, options: MatchOptions, matcher: Matcher | None) -> Matches:
    text, right_text = as_names(options.text), as_names(options.right_text)
    if matcher and not (text or right_text):
        text, right_text = matcher.text if left.has(matcher.text) else (), matcher.right_text
    right.require(right_text)
    columns = pair_columns(left, right, text, right_text)
    labels = _labels(left, right, columns[0], options)
    comparison = _comparison(left, right, columns, labels, options, matcher)
    pairs = comparison.pairs(labels.packed(), None if options.all or options.one_to_one else options.k)

    job: Job = "one-to-one" if options.one_to_one else "lookup" if right.judge else "many"
    decision = decide(pairs, job, labels.of(pairs.left, pairs.right), len(labels.left), matcher)
    is_offered = (pairs.right < len(right)) | (pairs.left >= len(left))
    shown = pairs_to_list(pairs, decision, options, is_offered)
    least = least_probability(options, matcher, decision, *unlabelled_outcomes(pairs, decision, options, labels))
    accepted = (decision.probabilities >= least) & (decision.probabilities > 0)
    shown = shown[(pairs.left[shown] < len(left)) & (accepted[shown] if options.all else True)]

    matches = to_matches(left, right, columns[0], pairs, decision, shown, accepted, every_record=options.k > 1)
    matches.runners_up = count_runners_up(pairs, decision, shown, accepted & is_offered, len(left), job)
    matches.decided = labels.between(len(left), right.ids)
    matches.unused = len(right) - len({pair.right_position for pair in matches if pair.match})
    reranker = comparison.reranker.model if comparison.reranker else None
    fit = (decision.terms, job, decision.curve, least, decision.labels)
    matches.matcher = Matcher(comparison.judge.model, reranker, text, right_text, *fit)
    return matches


def _labels(left: Table, right: Table, key: ColumnPair, options: MatchOptions) -> Labels:
    if options.labels is None:
        return NO_LABELS
    sides = ((left, key.left), (right, key.right))
    finders = (Finder(table.label, table.ids, table.column(key), *_bodies(table)) for table, key in sides)
    pairs = pairs_in(decided_rows(rows_of_pairs(options.labels, options.encoding)), options.labels)
    labels = find_labels(pairs, *finders, one_to_one=options.one_to_one)
    if labels.extra_right:
        log.warning(
            "%d labelled right texts, such as %r, are the key of no row of %s.",
            len(labels.extra_right),
            labels.extra_right[0][:60],
            right.label,
        )
    return labels


def _bodies(table: Table) -> list[Column]:
    """A label may name an FAQ's entry by its answer."""
    return [table.column((name,)) for name in table.names if plain_name(name) in BODY_NAMES]


def _comparison(
    left: Table, right: Table, columns: list[ColumnPair], labels: Labels, options: MatchOptions, matcher: Matcher | None
) -> Comparison:
    key, *others = columns
    own, other = left.column(key.left).plus(labels.extra_left), right.column(key.right).plus(labels.extra_right)
    judge, reranker = judges(options, matcher, own.texts + other.texts[:: 1 + len(right) // 1000], right.judge)
    log.info("Comparing %s. Encoder: %s.", ", ".join(map(str, columns)), judge.model.name)
    blanks = [""] * len(labels.extra_left), [""] * len(labels.extra_right)
    encoder = judge.encoder_for(len(left) + (0 if right.judge else len(right)))
    return Comparison(
        Meanings(own, encoder, options.progress),
        right.meanings(key.right, other, encoder, options.progress),
        {
            pair.name: (left.column(pair.left).plus(blanks[0]), right.column(pair.right).plus(blanks[1]))
            for pair in others
        },
        judge,
        reranker,
        options.progress,
    )
