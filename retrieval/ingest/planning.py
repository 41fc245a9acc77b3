"""Compares a run's records with the index, and refuses a run that would lose documents by accident."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from retr.errors import InputError, OutOfScopeError
from retr.indexers import records
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows
from retr.ingest.document import from_rows
from retr.ingest.moves import count_renamed, former_paths
from retr.ingest.options import AddOptions
from retr.ingest.remembering import refuse_another_layout
from retr.ingest.validation import SourceReport, Validated
from retr.layout import Layout
from retr.readers.sources import PYTHON, STANDARD_INPUT
from retr.settings import SourceSettings

_LARGE_SOURCE = 50
_SYNC_SHARE = 0.2
_TO_KEEP_BOTH = "with a field that tells them apart (--set origin=NAME --id origin --id FIELD)"


@dataclass(frozen=True)
class Plan:
    added: Rows  # Of the run's table.
    updated: Rows
    adopted: Rows  # Unchanged, but from another source than before.
    unchanged: int
    gone: Rows  # Documents of the run's sources that the run does not have.
    formerly: dict[str, tuple[str, ...]]  # Where the run's sources have moved from.

    @property
    def to_write(self) -> Rows:
        return np.sort(np.concatenate([self.added, self.updated, self.adopted]))


def distinct_rows(table: pa.Table) -> Rows:
    """The rows that are not an exact repeat of an earlier one. Two different records with one id are an error."""
    keys = table["key"].to_numpy()
    distinct, counts = np.unique(keys, return_counts=True)
    kept = np.ones(len(keys), bool)
    first_rows: dict[str, int] = {}
    for row in np.flatnonzero(np.isin(keys, distinct[counts > 1])).tolist():
        identifier = table["id"][row].as_py()
        first = first_rows.setdefault(identifier, row)
        one, other = ((records.load(table["record"][n].as_py()), table["vector"][n].as_py()) for n in (first, row))
        if one != other:
            remedy = "Name a field that is unique with --id; several --id fields make one id."
            if table["source"][first].as_py() != table["source"][row].as_py():
                remedy = f"Index these sources one at a time, {_TO_KEEP_BOTH}, or index a folder that holds both."
            raise InputError(
                f"Two different records have the id {identifier!r}: {table['place'][first]} and "
                f"{table['place'][row]}. {remedy}"
            )
        kept[row] = first == row
    return np.flatnonzero(kept)


def plan(run: Validated, rows: Rows, snapshot: Snapshot, visible: Mask, options: AddOptions) -> Plan:
    """Only `visible` documents may be replaced or removed."""
    table = run.table
    stored = snapshot.locate(table["id"].take(rows).to_pylist())
    known_rows, known = rows[stored >= 0], stored[stored >= 0]
    for identifier in snapshot.documents.values("id", known[~visible[known]][:1]):
        raise OutOfScopeError(f"The id {identifier!r} is taken by a document outside this part of the index.")
    changed = table["digest"].to_numpy()[known_rows] != snapshot.documents.numbers("digest")[known]
    new_sources = np.array(table["source"].take(known_rows).cast(pa.string()).to_pylist(), object)
    old_sources = np.array(snapshot.documents.values("source", known), object)
    moved = new_sources != old_sources
    if not options.overwrite and not run.supply.taken and run.supply.field:
        staying = changed & (~moved | (new_sources == PYTHON))  # To pass to another source, a document is rewritten.
        changed[staying] = ~_are_the_same_but_for_vectors(table, known_rows[staying], known[staying], snapshot)
    formerly = former_paths(
        run,
        snapshot,
        visible,
        Counter(zip(*(names[moved & ~changed] for names in (new_sources, old_sources)), strict=True)),
    )

    upserting = [report.source.name for report in run.reports if report.source.upserts]
    # Nothing says that what is piped in today is the same data as what was piped in yesterday.
    foreign = (moved | (new_sources == STANDARD_INPUT)) & ~np.isin(new_sources, upserting)
    for name, paths in formerly.items():
        for path in paths:
            foreign &= (new_sources != name) | (old_sources != path)
    if not options.overwrite:
        _refuse_overwriting(table, known_rows, known, changed & foreign, snapshot)
    # An identical record passes to the source that has it now, or syncing its old source would remove it.
    adopted = moved & ~changed & ~np.isin(new_sources, [STANDARD_INPUT, PYTHON])

    whole = {name: [name, *formerly.get(name, ())] for name in _whole_sources(run.reports, options)}
    gone = snapshot.from_sources(list(chain(*whole.values()))) & visible
    gone[known] = False
    added, unchanged = rows[stored < 0], int((~changed).sum())
    for name, names in whole.items() if options.sync and not options.force else ():
        _refuse_emptying(run, name, snapshot.from_sources(names), gone, added, snapshot)
    return Plan(added, known_rows[changed], known_rows[adopted], unchanged, np.flatnonzero(gone), formerly)


def settle_sources(
    reports: list[SourceReport], stored: dict[str, SourceSettings], snapshot: Snapshot, options: AddOptions
) -> dict[str, SourceSettings]:
    """The sources' settings after this run."""
    in_use = snapshot.documents_by_source()
    held = {name: settings for name, settings in stored.items() if name in in_use}
    reports = [report for report in reports if report.records]
    for report in reports:
        source = report.source
        if source.name in held and source.is_named and not (source.upserts or options.overwrite):
            refuse_another_layout(source.label, held[source.name], report.settings)
    # Records that join a source say nothing of how its file is read.
    joining = {r.source.name for r in reports if r.source.upserts and r.source.is_named and options.layout == Layout()}
    return held | {r.source.name: r.settings for r in reports if r.source.name not in joining.intersection(held)}


def _are_the_same_but_for_vectors(table: pa.Table, rows: Rows, known: Rows, snapshot: Snapshot) -> Mask:
    """A run that leaves out the array must not discard the vectors that an earlier one gave."""

    def stored(name: str, row: int) -> Any:
        return snapshot.documents.values(name, known[row : row + 1])[0]

    given = enumerate(from_rows(table, rows))
    same = ((each.record, each.text_fields) == (stored("record", n), stored("text_fields", n)) for n, each in given)
    return np.fromiter(same, bool)


def _whole_sources(reports: list[SourceReport], options: AddOptions) -> list[str]:
    """The sources from which a document that the run lacks has really gone."""
    incomplete = {report.source.name for report in reports if report.bad_rows}
    sources = (report.source for report in reports)
    return [s.name for s in sources if s.is_named and s.name not in incomplete and (options.sync or not s.upserts)]


def _refuse_overwriting(table: pa.Table, rows: Rows, known: Rows, clashes: Mask, snapshot: Snapshot) -> None:
    if not clashes.any():
        return
    row, [owner] = rows[clashes][0], snapshot.documents.values("source", known[clashes][:1])
    same_data = "give both runs the same --source NAME" if owner == STANDARD_INPUT else f"add --source {owner!r}"
    raise InputError(
        f"This run would overwrite {clashes.sum():,} of the documents that came from another source: id "
        f"{table['id'][row].as_py()!r} at {table['place'][row]} belongs to {owner}. If this is a newer export of "
        f"the same data, {same_data}. To replace them in any case, add --overwrite. To keep both, run it "
        f"{_TO_KEEP_BOTH}."
    )


def _refuse_emptying(run: Validated, name: str, held: Mask, gone: Mask, added: Rows, snapshot: Snapshot) -> None:
    total, leaving = int(held.sum()), np.flatnonzero(held & gone)
    is_empty = not any(report.records for report in run.reports if report.source.name == name)
    if len(leaving) <= _SYNC_SHARE * total or not (total >= _LARGE_SOURCE or is_empty):
        return
    if (lost := len(leaving) - count_renamed(run, added, snapshot, leaving)) > _SYNC_SHARE * total:
        raise InputError(
            f"--sync would remove {lost:,} of the {total:,} documents from {name}. A half-written export "
            "looks like this, so nothing was changed. If it is right, add --force."
        )
