"""Groups the near-duplicates of one table."""

import logging
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any, Literal

import numpy as np

from retr.errors import InputError, UsageError
from retr.indexers.tables import Rows
from retr.layout import as_names, plain_name
from retr.matching.arrays import Floats, pack, ranks_within, unpack
from retr.matching.choosing import judges
from retr.matching.columns import Column
from retr.matching.comparing import Comparison, Pairs
from retr.matching.deciding import Decision, decide, least_probability
from retr.matching.labels import NO_LABELS, NO_ROW, Finder, Labels, find_labels, folded
from retr.matching.matcher import COLUMN, Job, Matcher, score
from retr.matching.meanings import Meanings
from retr.matching.options import Options
from retr.matching.pair_files import read_pairs
from retr.matching.pairing import pair_columns
from retr.matching.results import Groups, Member
from retr.matching.tables import Fields, Table, read_table
from retr.readers.sources import Data

Keep = Literal["first", "longest"]

_JOB: Job = "duplicates"
_SHORT = 40
_ORIGINS = ("source", "origin", "system", "file", "sheet", "sku", "code", "status")
_CHECKED_ENDS = 4  # Of a large group, only its oldest and its newest members are compared with a newcomer.

log = logging.getLogger(__name__)


def dedupe(records: Data, *, keep: Keep = "first", **options: Any) -> Groups:
    """Every record with its group, in which each is like every other and one is the keeper.

    `records` is a path, a table, or a list of texts or of records. `options` are those of `retr dedupe`.
    """
    if keep not in ("first", "longest"):
        raise UsageError(f"keep is {keep!r}, and must be first or longest.")
    asked = Options(**options)
    matcher = asked.load_matcher()
    text = as_names(asked.text) or (matcher.text if matcher else ())
    table = read_table(records, "the list", as_names(asked.id), text, asked.reading)
    paired = pair_columns(table, table, text, text)
    columns = [table.column(pair.left) for pair in paired]
    originals, copy_of = _collapse(table, columns, text)
    labels = _labels(table, columns[0], copy_of, asked)

    judge, reranker = judges(asked, matcher, columns[0].texts, None)
    log.info("Comparing %s. Encoder: %s.", ", ".join(map(str, paired)), judge.model.name)
    key, *others = (Column([column.values[row] for row in originals.tolist()]) for column in columns)
    meanings = Meanings(key, judge.encoder_for(len(key.texts)), asked.progress)
    named = {pair.name: (column, column) for pair, column in zip(paired[1:], others, strict=True)}
    comparison = Comparison(meanings, meanings, named, judge, reranker, asked.progress)
    pairs = comparison.pairs(labels.packed())
    decision = decide(pairs, _JOB, labels.of(pairs.left, pairs.right), len(labels.left), matcher, _telling(key, named))
    least = least_probability(asked, matcher, decision, decision.curve.probabilities(decision.evidence), decision.known)

    links = _Links(comparison, pairs, decision, least)
    sizes = np.sum([list(map(len, column.texts)) for column in columns], axis=0) * (keep == "longest")
    groups = _to_groups(table, columns[0], copy_of, links.group(len(originals)), sizes, links.probabilities)
    fit = (decision.terms, _JOB, decision.curve, least, decision.labels)
    groups.matcher = Matcher(judge.model, reranker.model if reranker else None, text, text, *fit)
    return groups


def _collapse(table: Table, columns: list[Column], named: Fields) -> tuple[Rows, Rows]:
    """The first row of each set of exact copies, and which of those each row is. A blank is no copy of a blank."""
    seen: dict[object, int] = {}
    rest = [table.column((name,)) for name in named or table.comparable_names]
    texts = zip(
        map(folded, columns[0].texts),
        *([folded("" if value is None else str(value)) for value in column.values] for column in rest),
        strict=True,
    )
    copy_of = np.array([seen.setdefault(cells if cells[0] else row, len(seen)) for row, cells in enumerate(texts)])
    return np.unique(copy_of, return_index=True)[1], copy_of


def _telling(key: Column, others: dict[str, tuple[Column, Column]]) -> list[str]:
    """A short name identifies nobody: a town or an email address must agree too. Dates and numbers need not."""
    if key.mean_length > _SHORT:
        return []
    return [COLUMN + name for name, (column, _) in others.items() if _is_telling(name, column)]


def _is_telling(name: str, column: Column) -> bool:
    """Tables that were merged have their own codes for one thing, and a tag for where each row came from."""
    worded = sum("@" in text or (bool(text) and sum(map(str.isdigit, text)) * 4 < len(text)) for text in column.texts)
    is_tag = plain_name(name) in _ORIGINS or (len(set(column.texts)) <= 3 and len(column.texts) >= 20)
    return column.mean_length <= _SHORT and 2 * worded > column.filled.sum() and not is_tag


def _labels(table: Table, key: Column, copy_of: Rows, options: Options) -> Labels:
    if options.labels is None:
        return NO_LABELS
    finder = Finder(table.label, table.ids, key)
    labels = find_labels(read_pairs(options.labels, options.encoding), finder, finder)
    if absent := labels.extra_left + labels.extra_right:
        raise InputError(f"The labelled text {absent[0][:80]!r} is not in {table.label}.")
    if (labels.right == NO_ROW).any():
        raise InputError("A labelled pair has a blank side. Give two records for each.")
    left, right = copy_of[labels.left], copy_of[labels.right]
    apart = left != right
    if not labels.is_match[apart].any():
        raise InputError("The labelled matches are all exact copies, which teach nothing. Give some that differ.")
    return Labels(np.minimum(left, right)[apart], np.maximum(left, right)[apart], labels.is_match[apart], [], [])


class _Links:
    """Merges groups, likeliest pair first, and only if the members of one are like the members of the other."""

    def __init__(self, comparison: Comparison, pairs: Pairs, decision: Decision, least: float) -> None:
        self._comparison, self._decision, self._least = comparison, decision, least
        self._packed = pack(pairs.left, pairs.right)
        # Margins would count a group's own members against it, so fellow members are judged by score alone.
        self._alike = np.where(np.isnan(decision.known), decision.curve.probabilities(decision.scores), decision.known)
        self._alike = np.maximum(self._alike, decision.probabilities)

    def group(self, rows: int) -> Rows:
        """A number for each row's group."""
        probabilities = self._decision.probabilities
        accepted = np.flatnonzero((probabilities >= self._least) & (probabilities > 0))
        order = accepted[np.lexsort((-self._decision.scores[accepted], -probabilities[accepted]))]
        group_of, refused = list(range(rows)), set()
        members: dict[int, list[int]] = {}
        for left, right in zip(*(side.tolist() for side in unpack(self._packed[order])), strict=True):
            small, large = sorted(
                (group_of[left], group_of[right]), key=lambda group: (len(members.get(group, ())), group)
            )
            if small == large or (small, large) in refused:
                continue
            firsts, seconds = members.get(small, [small]), members.get(large, [large])
            if len(firsts) + len(seconds) > 2 and not self._are_alike(firsts, seconds):
                refused.add((small, large))
                continue
            for row in firsts:
                group_of[row] = large
            seconds += firsts
            members[large] = seconds
            members.pop(small, None)
        return np.array(group_of)

    def probabilities(self, firsts: Rows, seconds: Rows) -> Floats:
        wanted = pack(np.minimum(firsts, seconds), np.maximum(firsts, seconds))
        found = np.ones(len(wanted))
        places = np.searchsorted(self._packed, wanted)
        is_known = places < len(self._packed)
        is_known[is_known] = self._packed[places[is_known]] == wanted[is_known]
        found[is_known] = self._alike[places[is_known]]
        if (new := ~is_known & (firsts != seconds)).any():
            scores = score(self._comparison.features(*unpack(wanted[new])), self._decision.terms)
            found[new] = self._decision.curve.probabilities(scores)
        return found

    def _are_alike(self, firsts: list[int], seconds: list[int]) -> bool:
        ends = ({*rows[:_CHECKED_ENDS], *rows[-_CHECKED_ENDS:]} for rows in (firsts, seconds))
        return bool(self.probabilities(*np.array(list(product(*ends))).T).min() >= self._least)


def _to_groups(
    table: Table, key: Column, copy_of: Rows, group_of: Rows, sizes: Rows, probabilities: Callable[[Rows, Rows], Floats]
) -> Groups:
    row_groups = group_of[copy_of]
    is_keeper = ranks_within(row_groups, sizes.astype(float)) == 0
    keeper_of = np.zeros(len(group_of), np.int64)
    keeper_of[row_groups[is_keeper]] = np.flatnonzero(is_keeper)
    keepers = keeper_of[row_groups]
    chances = probabilities(copy_of, copy_of[keepers]).tolist()
    holders = Counter(table.ids[row] for row in np.flatnonzero(is_keeper).tolist())
    names = [name if holders[name] < 2 else f"{name} (row {row + 1})" for row, name in enumerate(table.ids)]
    groups = Groups(
        Member(table.ids[row], names[keeper], row == keeper, chances[row], row, key.texts[row], table.records[row])
        for row, keeper in enumerate(keepers.tolist())
    )
    groups.look = table.look
    return groups
