"""Builds an index again from its own records. Readers see the old one until the new one is complete."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from retr.errors import InputError
from retr.indexers import records
from retr.indexers.fields import Survey, new_fields
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.snapshot import Snapshot
from retr.indexers.writer import Writer
from retr.ingest.building import Builder
from retr.ingest.document import Document, evenly_spaced, from_rows
from retr.ingest.options import Progress, Summary
from retr.layout import Layout, lookup, store_text_fields
from retr.models.source import keep_copies, remove_other_copies
from retr.settings import Choices, Settings, choose


def rebuild(writer: Writer, choices: Choices, text: tuple[str, ...], progress: Progress) -> Summary:
    snapshot, models = writer.snapshot, writer.folder / MODELS_FOLDER
    snapshot.verify()
    total = int(snapshot.live.sum())
    survey, sample, sampled, absent, without_text = Survey(), [], evenly_spaced(total), set(text), 0
    for number, document in enumerate(_documents(snapshot, text)):
        record = records.load_well_formed(document.record)
        survey.add(record)
        absent = {name for name in absent if lookup(record, name) is None}
        without_text += not document.parts()[1]
        if number in sampled:
            sample.append(document.opening())
    if absent and total:
        raise InputError(f"No document has the field {min(absent)!r}. `retr info` lists the fields.")

    settings = choose(Settings.load(snapshot.manifest.settings), choices, sample, models)
    if text:
        sources = {name: replace(held, named=replace(held.named, text=text)) for name, held in settings.sources.items()}
        settings = replace(settings, sources=sources)
    keep_copies(settings.models, models)
    fields, segments, encoded = survey.extend(new_fields()), [], 0
    if total:
        builder = Builder(writer.folder, settings, progress)
        builder.known.use(writer.manifest.segments + writer.manifest.staged)
        with closing(builder.batches(_documents(snapshot, text), total)) as batches:
            segments = [writer.stage(batch, fields) for batch, _ in batches]
        encoded = builder.encoded_passages
    writer.swap(segments, settings.dump(), fields)
    remove_other_copies(settings.models, models)
    writer.merge()
    return Summary(updated=total, encoded_passages=encoded, without_text=without_text, misfits=dict(writer.misfits))


def _documents(snapshot: Snapshot, text: tuple[str, ...]) -> Iterator[Document]:
    named = store_text_fields(Layout(text=text).text_fields({}))
    for table, span in zip(snapshot.documents.tables, snapshot.documents.spans(), strict=True):
        for document in from_rows(table, np.flatnonzero(snapshot.live[span]).tolist()):
            yield replace(document, text_fields=named) if text else document
