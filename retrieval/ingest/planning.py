"""Compares a run's records with the index, and refuses a run that would lose documents by accident."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from retr.errors import InputError, SettingsError
from retr.indexers import records
from retr.indexers.snapshot import Snapshot
from retr.indexers.tables import Mask, Rows
from retr.ingest.options import AddOptions
from retr.ingest.validation import SourceReport, Validated
from retr.layout import plain_name
from retr.readers.sources import STANDARD_INPUT
from retr.settings import SourceSettings

_LARGE_SOURCE = 50
_SYNC_SHARE = 0.2


@dataclass(frozen=True)
class Plan:
    added: Rows  # Of the run's table.
    updated: Rows
    unchanged: int
    gone: Rows  # Documents of the run's sources that the run does not have.

    @property
    def to_write(self) -> Rows:
        return np.union1d(self.added, self.updated)


def distinct_rows(table: pa.Table) -> Rows:
    """The rows that are not an exact repeat of an earlier one. Two different records with one id are an error."""
    keys = table["key"].to_numpy()
    distinct, counts = np.unique(keys, return_counts=True)
    kept = np.ones(len(keys), bool)
    first_rows: dict[str, int] = {}
    for row in np.flatnonzero(np.isin(keys, distinct[counts > 1])).tolist():
        identifier = table["id"][row].as_py()
        first = first_rows.setdefault(identifier, row)
        if records.load(table["record"][first].as_py()) != records.load(table["record"][row].as_py()):
            raise InputError(
                f"Two different records have the id {identifier!r}: {table['place'][first]} and "
                f"{table['place'][row]}. Name a field that is unique with --id; several --id fields make one id."
            )
        kept[row] = first == row
    return np.flatnonzero(kept)


def plan(run: Validated, rows: Rows, snapshot: Snapshot, options: AddOptions) -> Plan:
    table = run.table
    stored = snapshot.locate(table["id"].take(rows).to_pylist())
    known_rows, known = rows[stored >= 0], stored[stored >= 0]
    changed = table["digest"].to_numpy()[known_rows] != snapshot.documents.numbers("digest")[known]
    new_sources = np.array(table["source"].take(known_rows).cast(pa.string()).to_pylist(), object)
    moved = new_sources != np.array(snapshot.documents.values("source", known), object)

    upserting = [report.source.name for report in run.reports if report.source.upserts]
    # Nothing says that what is piped in today is the same data as what was piped in yesterday.
    foreign = (moved | (new_sources == STANDARD_INPUT)) & ~np.isin(new_sources, upserting)
    if not options.overwrite:
        _refuse_overwriting(table, known_rows, known, changed & foreign, snapshot)
    if options.overwrite or options.source:
        changed |= moved

    gone = snapshot.from_sources([report.source.name for report in run.reports if _is_whole(report, options)])
    gone[known] = False
    if options.sync and not options.force:
        _refuse_emptying(run.reports, gone, snapshot)
    return Plan(rows[stored < 0], known_rows[changed], int((~changed).sum()), np.flatnonzero(gone))


def settle_sources(
    reports: list[SourceReport], stored: dict[str, SourceSettings], snapshot: Snapshot
) -> dict[str, SourceSettings]:
    """The sources' settings after this run. A source's documents must all be read in the same way."""
    in_use = snapshot.documents_by_source()
    sources = {name: settings for name, settings in stored.items() if name in in_use}
    for report in reports:
        name, asked = report.source.name, report.layout
        if name in in_use and (held := stored.get(name)):
            for option, new, old, remedy in (
                ("--text", asked.text, held.named.text or held.found.text, "run `retr reindex --text FIELD`"),
                (
                    "--id",
                    asked.id,
                    held.named.id or held.found.id,
                    "delete them first; `retr reindex` keeps ids",
                ),
            ):
                if new and list(map(plain_name, new)) != list(map(plain_name, old)):
                    raise SettingsError(
                        f"The documents from {report.source.label} were indexed with {option} "
                        f"{' + '.join(old) or 'left out'}, not {' + '.join(new)}. Leave the option out to keep "
                        f"that. To change it, {remedy}."
                    )
        if report.records:
            sources[name] = SourceSettings(asked, report.found)
    return sources


def _is_whole(report: SourceReport, options: AddOptions) -> bool:
    """Whether a document that the run lacks has really gone from its source."""
    is_a_delivery = report.source.upserts or report.source.name == STANDARD_INPUT
    return not report.bad_rows and (options.sync or not is_a_delivery)


def _refuse_overwriting(table: pa.Table, rows: Rows, known: Rows, clashes: Mask, snapshot: Snapshot) -> None:
    if not clashes.any():
        return
    row, [owner] = rows[clashes][0], snapshot.documents.values("source", known[clashes][:1])
    same_data = "give both runs the same --source NAME" if owner == STANDARD_INPUT else f"add --source {owner!r}"
    raise InputError(
        f"This run would overwrite {clashes.sum():,} of the documents that came from another source: id "
        f"{table['id'][row].as_py()!r} at {table['place'][row]} belongs to {owner}. If this is a newer export of "
        f"the same data, {same_data}. To replace them in any case, add --overwrite. To keep both, add a field "
        "that tells them apart: --set origin=NAME --id origin --id FIELD."
    )


def _refuse_emptying(reports: list[SourceReport], gone: Mask, snapshot: Snapshot) -> None:
    for name in dict.fromkeys(report.source.name for report in reports):
        held = snapshot.from_sources([name])
        total, leaving = int(held.sum()), int((held & gone).sum())
        is_empty = not any(report.records for report in reports if report.source.name == name)
        if leaving > _SYNC_SHARE * total and (total >= _LARGE_SOURCE or is_empty):
            raise InputError(
                f"--sync would remove {leaving:,} of the {total:,} documents from {name}. A half-written export "
                "looks like this, so nothing was changed. If it is right, add --force."
            )
