"""Builds an index again from its own records. Readers see the old one until the new one is complete."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from retr.errors import InputError
from retr.indexers import records
from retr.indexers.fields import Survey, new_fields
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.snapshot import Snapshot
from retr.indexers.writer import Writer
from retr.ingest.building import Builder
from retr.ingest.document import Document, evenly_spaced, from_rows
from retr.ingest.enriching import with_stage_fields
from retr.ingest.options import Summary
from retr.ingest.supplied import fit_encoder
from retr.layout import Layout, lookup, store_text_fields
from retr.models.copies import keep_copies, remove_other_copies
from retr.progress import Progress
from retr.settings import Choices, Settings, choose, settings_of, without_stale_fits

log = logging.getLogger(__name__)


def rebuild(writer: Writer, choices: Choices, text: tuple[str, ...], progress: Progress) -> Summary:
    snapshot, models = writer.snapshot, writer.folder / MODELS_FOLDER
    snapshot.verify()
    total = int(snapshot.live.sum())
    texts = dict.fromkeys(_sources_with(snapshot, text), text)
    survey, sample, sampled, without_text = Survey(), [], evenly_spaced(total), 0
    for number, document in enumerate(_documents(snapshot, texts)):
        survey.add(records.load_well_formed(document.record))
        without_text += not (document.vector or document.parts()[1])
        if number in sampled:
            sample.append(document.opening())

    before = settings_of(snapshot)
    settings = choose(before, choices, sample, models)
    spare = None  # The field into which documents' own vectors go, once another encoder replaces them.
    if before.vector_field and settings.encoder and not _fit(_documents(snapshot, texts), before, settings, models):
        if lost := sum(bool(each.vector) and not each.parts()[1] for each in _documents(snapshot, texts)):
            raise InputError(
                f"{lost:,} documents have a vector and no text, so with another encoder nothing could find them. "
                "Name a field with --text, or keep the present encoder."
            )
        log.warning(
            "The documents' own vectors are not this encoder's. They stay in the field %s.", before.vector_field
        )
        spare, settings = before.vector_field, replace(settings, vector_field=None, vector_size=None)
    elif not settings.encoder and not all(document.vector for document in _documents(snapshot, texts)):
        raise InputError("Some documents have no vector of their own, so the index needs an encoder.")
    sources = {
        name: replace(held, named=replace(held.named, text=text), found=replace(held.found, text=text))
        for name, held in settings.sources.items()
        if name in texts
    }
    settings = without_stale_fits(replace(settings, sources=settings.sources | sources), before)
    keep_copies(settings.models, models)
    fields, segments = with_stage_fields(survey.extend(new_fields()), settings.stages), []
    summary = Summary(updated=total, without_text=without_text)
    if total:
        builder = Builder(writer.folder, settings, progress, choices.stages, total)
        builder.reuse(writer.manifest.segments + writer.manifest.staged)
        documents = (_without_own_vector(document, spare) for document in _documents(snapshot, texts))
        with closing(builder.batches(documents, total)) as batches:
            segments = [writer.stage(batch, fields) for batch, _ in batches]
        summary = builder.with_counts(summary)
    writer.swap(segments, settings.dump(), fields)
    remove_other_copies(settings.models, models)
    writer.merge()
    return replace(summary, misfits=dict(writer.misfits))


def _fit(documents: Iterator[Document], before: Settings, settings: Settings, models: Path) -> bool:
    """Whether documents' own vectors are the new encoder's. The last one's could pass for those of a tuned copy."""
    if before.model and settings.model:
        return before.model.is_same_model(settings.model)
    return fit_encoder(documents, settings.load_encoder(models))


def _without_own_vector(document: Document, field: str | None) -> Document:
    if not (field and document.vector):
        return document
    record = records.with_vector(records.load(document.record), field, document.vector)
    return replace(document, record=records.dump(record), vector=b"")


def _sources_with(snapshot: Snapshot, text: tuple[str, ...]) -> set[str]:
    """The sources to which new text fields apply. One that has none of them, or only the title, keeps its own."""
    sources, absent, bodies = set(), set(text), Layout(text=text).text_fields({}).body
    for document in _documents(snapshot, {}) if text else ():
        record = records.load_well_formed(document.record)
        present = {name for name in text if lookup(record, name) is not None}
        absent -= present
        if present.intersection(bodies):
            sources.add(document.source)
    if absent and snapshot.live.any():
        raise InputError(f"No document has the field {min(absent)!r}. `retr info` lists the fields.")
    for source in sorted(snapshot.documents_by_source().keys() - sources) if text else ():
        log.warning("The documents from %s have no %s, and keep their own text.", source, " or ".join(bodies))
    return sources


def _documents(snapshot: Snapshot, texts: dict[str, tuple[str, ...]]) -> Iterator[Document]:
    named = {source: store_text_fields(Layout(text=text).text_fields({})) for source, text in texts.items()}
    for table, span in zip(snapshot.documents.tables, snapshot.documents.spans(), strict=True):
        for document in from_rows(table, np.flatnonzero(snapshot.live[span])):
            yield replace(document, text_fields=named.get(document.source, document.text_fields))
