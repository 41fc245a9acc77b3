"""Adds sources to an index."""

import logging
from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from retr.enrich.finding import require
from retr.errors import IndexNotFoundError, InputError, SettingsError, UsageError
from retr.indexers import records
from retr.indexers.fields import MAX_FIELDS, count_fields
from retr.indexers.files import forget_pages
from retr.indexers.manifest import MODELS_FOLDER, SKIPPED_FILE, Manifest, SegmentEntry
from retr.indexers.snapshot import Reader, Snapshot
from retr.indexers.tables import Rows
from retr.indexers.writer import Writer, open_writer
from retr.ingest.building import Builder
from retr.ingest.cluster import import_ray
from retr.ingest.distributing import RayBuilder
from retr.ingest.document import evenly_spaced, from_rows
from retr.ingest.enriching import with_stage_fields
from retr.ingest.moves import with_former_paths
from retr.ingest.options import AddOptions, Summary
from retr.ingest.planning import Plan, distinct_rows, plan, settle_sources
from retr.ingest.supplied import Supply, fit_encoder
from retr.ingest.validation import Validated, validate
from retr.models import catalog
from retr.models.copies import keep_copies
from retr.readers.rows import BadRow
from retr.readers.sources import Data, open_sources
from retr.settings import NO_MODEL, Choices, Settings, choose, refuse_conflicts, settings_of, without_stale_fits
from retr.text.language import ENGLISH, detect, unload

_FEW_STRAYS = 10
_STRAY_SHARE = 0.05
_LONG_RUN = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Decision:
    settings: Settings
    plan: Plan
    summary: Summary


def add(reader: Reader, data: Data, choices: Choices, options: AddOptions, wait: float) -> Summary:
    if options.ray:
        import_ray(options.ray)  # If it is missing, that shows before anything is read.
    snapshot = _current(reader)
    stored = settings_of(snapshot)
    sources = open_sources(data, options.reading.sheet)
    # A file name that is not valid Unicode cannot be stored as it is.
    sources = [
        replace(s, name=(options.source or s.name).encode("utf-8", "backslashreplace").decode()) for s in sources
    ]
    if options.sync and not all(source.is_named for source in sources):
        raise UsageError("--sync needs to know which source this input replaces. Name it with --source.")
    if len(snapshot.documents):
        refuse_conflicts(stored, choices)
    has_encoder = choices.model != NO_MODEL and (choices.model is not None or _has_own_encoder(stored, snapshot))
    dimensions = stored.dimensions if len(snapshot.documents) else None
    supply = Supply(options.vectors, stored.vector_field, dimensions, needed=not has_encoder)
    if supply.field and not has_encoder:
        choices = replace(choices, model=NO_MODEL)  # A default encoder's queries would not fit the user's vectors.
    run = validate(sources, stored.sources, supply, options, reader.folder)
    if not len(run.table) and not snapshot.manifest.settings and not sources[0].upserts:
        raise InputError(f"There are no records in {', '.join(source.label for source in sources)}.")
    rows = distinct_rows(run.table)
    for name in run.survey.with_local_dates():
        log.warning("Field %s has dates that are not ISO 8601. Filters see text: compare them through strptime.", name)

    # Every refusal comes before the index folder is touched.
    decision = _decide(run, rows, snapshot, reader, choices, options)
    if options.dry_run:
        changes = {
            "add": run.table["id"].take(decision.plan.added).to_pylist(),
            "update": run.table["id"].take(decision.plan.updated).to_pylist(),
            "remove": snapshot.documents.values("id", decision.plan.gone) if options.sync else [],
        }
        return replace(decision.summary, changes=changes)
    if len(rows) > _LONG_RUN:
        unload()
    with open_writer(reader, wait) as writer:
        if writer.manifest != snapshot.manifest:  # Another writer came first.
            decision = _decide(run, rows, writer.snapshot, reader, choices, options)
        del snapshot  # It would keep segments mapped after they are merged away.
        return _write(writer, run, decision, choices, options)


def _has_own_encoder(stored: Settings, snapshot: Snapshot) -> bool:
    return stored.encoder is not None and ("model" in stored.chosen or len(snapshot.documents) > 0)


def _current(reader: Reader) -> Snapshot:
    try:
        return reader.whole.snapshot()
    except IndexNotFoundError:
        return Snapshot(reader.folder, Manifest())


def _decide(
    run: Validated, rows: Rows, snapshot: Snapshot, reader: Reader, choices: Choices, options: AddOptions
) -> _Decision:
    settings = settings_of(snapshot)
    sources = settle_sources(run.reports, settings.sources, snapshot, options)
    changes = plan(run, rows, snapshot, reader.confine(snapshot).live, options)
    sources = with_former_paths(sources, changes.formerly, run)
    if len(snapshot.documents):
        refuse_conflicts(settings, choices)
    elif not options.dry_run:
        sample = [document.opening() for document in from_rows(run.table, evenly_spaced(len(run.table)))]
        fresh = replace(settings, vector_size=None)
        settings = without_stale_fits(choose(fresh, choices, sample, snapshot.folder / MODELS_FOLDER), settings)
    settings = _with_supply(
        settings, run, snapshot.folder, is_settled=bool(len(snapshot.documents)) or not options.dry_run
    )
    for stage in settings.stages if len(snapshot.documents) else ():
        require(stage, choices.stages, snapshot.folder / MODELS_FOLDER)
    bad_rows = tuple(row for report in run.reports for row in report.bad_rows)
    summary = Summary(
        added=len(changes.added),
        updated=len(changes.updated),
        unchanged=changes.unchanged,
        removed=len(changes.gone) if options.sync else 0,
        skipped=len(bad_rows),
        moved=len(changes.adopted),
        repeated=len(run.table) - len(rows),
        without_text=sum(report.without_text for report in run.reports),
        other_language=_count_foreign(run, changes, snapshot) if settings.expects_english else 0,
        no_longer_in_source=0 if options.sync else len(changes.gone),
        bad_rows=bad_rows,
    )
    return _Decision(replace(settings, sources=sources), changes, summary)


def _with_supply(settings: Settings, run: Validated, index: Path, *, is_settled: bool) -> Settings:
    supply = run.supply
    if supply.field and not supply.taken and not settings.vector_field and len(run.table):
        raise InputError(f"No record has a vector in {supply.field!r}.")
    if supply.taken:
        rows = np.flatnonzero(pc.binary_length(run.table["vector"]).to_numpy())
        sample = from_rows(run.table, rows[evenly_spaced(len(rows))])
        if settings.encoder and is_settled and not fit_encoder(sample, settings.load_encoder(index / MODELS_FOLDER)):
            raise SettingsError(
                f"These vectors are not from {settings.encoder.model.name}, which encodes this index's queries. Name "
                "their model with --model, or for a new index, leave --model out and search by vector."
            )
        if settings.vector_size not in (None, supply.dimensions) and not settings.encoder:
            raise SettingsError(
                f"These vectors have {supply.dimensions} dimensions, and the index's have {settings.vector_size}."
            )
        return replace(settings, vector_field=settings.vector_field or supply.field, vector_size=supply.dimensions)
    if is_settled and len(run.table) and not settings.encoder:
        raise SettingsError("This index has no encoder, so records need vectors of their own. See --vectors.")
    return settings


def _count_foreign(run: Validated, changes: Plan, snapshot: Snapshot) -> int:
    documents = from_rows(run.table, changes.to_write)
    foreign = sum(detect(document.opening()) not in (None, ENGLISH) for document in documents)
    are_strays = foreign < _FEW_STRAYS and foreign <= _STRAY_SHARE * snapshot.live.sum()
    if foreign * 2 > len(run.table) and not are_strays:
        raise SettingsError(
            f"{foreign:,} of these {len(run.table):,} records are not in English, and this index's encoder knows "
            f"only English. Run `retr reindex --model {catalog.MULTILINGUAL_ENCODER} --reranker "
            f"{catalog.MULTILINGUAL_RERANKER}` first, or put them in another index."
        )
    return foreign


def _write(writer: Writer, run: Validated, decision: _Decision, choices: Choices, options: AddOptions) -> Summary:
    settings, rows = decision.settings, decision.plan.to_write
    # By id, since rows are renumbered by every commit on the way to the last.
    leaving = writer.snapshot.documents.values("id", decision.plan.gone) if options.sync else []
    keep_copies(settings.models, writer.folder / MODELS_FOLDER)
    writer.configure(settings.dump(), with_stage_fields(run.survey.extend(writer.manifest.fields), settings.stages))
    if count_fields(writer.manifest.fields) >= MAX_FIELDS and len(rows):
        log.warning("Filters can use %s fields. Any more are kept in the records only.", f"{MAX_FIELDS:,}")
    summary = decision.summary
    if len(rows):
        if options.ray:
            cluster = RayBuilder(writer, options.ray, options.progress, choices.stages)
            segments, with_counts = cluster.segments(run, rows), cluster.with_counts
        else:
            builder = Builder(writer.folder, settings, options.progress, choices.stages, len(rows))
            segments, with_counts = _segments(writer, builder, run, rows), builder.with_counts
        with closing(segments):
            for entry, is_last in segments:
                writer.add(entry)
                if not is_last:
                    writer.commit_so_far()
        summary = with_counts(summary)
    if len(rows) or leaving:
        writer.commit(writer.snapshot.locate(leaving))
    forget_pages(run.spool)
    writer.merge()
    skipped = _list_skipped(writer.folder, decision.summary.bad_rows) if options.skip_bad else None
    return replace(summary, misfits=dict(writer.misfits), skipped_file=skipped)


def _segments(writer: Writer, builder: Builder, run: Validated, rows: Rows) -> Generator[tuple[SegmentEntry, bool]]:
    builder.reuse(writer.manifest.segments)
    with closing(builder.batches(from_rows(run.table, rows), len(rows))) as batches:
        for batch, is_last in batches:
            forget_pages(run.spool)
            yield writer.write(batch), is_last
            builder.reuse(writer.manifest.segments)


def _list_skipped(folder: Path, rows: tuple[BadRow, ...]) -> Path | None:
    path = folder / SKIPPED_FILE
    if not rows:
        path.unlink(missing_ok=True)
        return None
    path.write_bytes(b"".join(records.dump(asdict(row)) + b"\n" for row in rows))
    return path
