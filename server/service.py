"""Answers requests through the SDK, for HTTP and MCP alike."""

import logging
import os
import re
import threading
from dataclasses import fields, replace
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import retr
from retr.browsing import rows_of
from retr.enrich.annotating import DEFAULT_STAGES
from retr.enrich.finding import find, listed, require
from retr.errors import DocumentNotFoundError, InputError, ModelError, UsageError
from retr.indexers import records
from retr.indexers.manifest import MODELS_FOLDER
from retr.indexers.records import Record, composed
from retr.ingest.remembering import layout_for
from retr.layout import Layout, read_id
from retr.matching.judges import Judge
from retr.models.source import ModelRef
from retr.readers.sources import open_sources
from retr.server import answers, requests
from retr.settings import Settings, settings_of

_BUILT_IN_STAGES = ("coref", "pos", "dialogue")

Found = TypeVar("Found")

log = logging.getLogger(__name__)


class Service:
    """It reaches documents only through `index`, so one from `Index.within` confines every answer."""

    def __init__(self, index: retr.Index) -> None:
        self.index = index
        self._models = index.path / MODELS_FOLDER
        self._annotating = threading.Lock()  # A stage is promised that its calls never overlap.
        self._stages: dict[tuple[str, str], retr.Stage] = {}

    def warm_up(self) -> None:
        """So that the first client does not wait for models to load."""
        self.index.search("warm", rerank=False, where={})
        try:
            self.index.search("warm")
        except ModelError as error:
            log.warning("Only searches without re-ranking will work. %s", error)

    def describe(self) -> answers.Described:
        """Nothing here tells of the server's folders."""
        info, settings = self.index.info(), self._settings()
        model, reranker = map(_shown, (settings.model, settings.reranker))
        name, key = self.index.path.name, records.long_key_of(os.fsencode(self.index.path))
        return answers.Described(
            name, key, info.documents, info.passages, model, reranker, info.language, list(info.stages), info.fields
        )

    def search(self, asked: requests.Search) -> answers.Found:
        return self._found(
            self.index.search(**asked.options("highlight")), asked, asked.query if asked.highlight else None
        )

    def search_batch(self, asked: requests.SearchBatch) -> answers.FoundBatch:
        found = zip(self.index.search_many(**asked.options("highlight")), asked.queries, strict=True)
        return answers.FoundBatch(
            [self._found(hits, asked, query if asked.highlight else None) for hits, query in found]
        )

    def similar(self, asked: requests.Similar) -> answers.Found:
        return self._found(self.index.similar(**asked.options()), asked, None)

    def match(self, asked: requests.Match) -> answers.Matched:
        if asked.candidates is None:
            pairs = self.index.match(**asked.options("candidates"))
        else:
            options = asked.options("records", "candidates", "filter")
            pairs = retr.match(asked.records, asked.candidates, model=self._own("model"), **options)
        requests.require_few(len(pairs))
        sizes = accumulate(len(records.dump({"pair": [pair.left, pair.right]})) for pair in pairs)
        if any(size > requests.MAX_MATCHED_BYTES for size in sizes):
            raise UsageError(f"The matched records come to over {requests.MAX_MATCHED_BYTES >> 20} MB. Ask for fewer.")
        return answers.Matched(list(pairs))

    def similarity(self, asked: requests.Similarity) -> retr.Similarity:
        return retr.similarity(**asked.options(), model=self._calibrated())

    def similarity_batch(self, asked: requests.SimilarityBatch) -> answers.Similarities:
        return answers.Similarities(list(retr.similarities(**asked.options(), model=self._calibrated())))

    def rerank(self, asked: requests.Rerank) -> answers.Reranked:
        return answers.Reranked(list(retr.rerank(**asked.options(), model=self._own("reranker"))))

    def annotate(self, asked: requests.Annotate) -> answers.Annotated:
        return self._annotated([asked.text], asked)[0]

    def annotate_batch(self, asked: requests.AnnotateBatch) -> answers.AnnotatedBatch:
        return answers.AnnotatedBatch(self._annotated(asked.texts, asked))

    def facets(self, asked: requests.Facets) -> answers.Counted:
        return answers.Counted(self.index.facets(**asked.options()))

    def get(self, id: str) -> retr.Stored:
        return _existing(next(iter(self.index.documents(id)), None), id)

    def record(self, id: str) -> Record:
        return records.load_well_formed(records.dump(_existing(self.index.get(id), id)))

    def documents(self, asked: requests.Listing) -> answers.Listed:
        if asked.ids is None:
            return answers.Listed(list(self.index.documents(**asked.options())), self.index.count(asked.filter))
        found = self.index.documents(asked.ids, where=asked.filter)
        return answers.Listed(found[asked.offset :][: asked.limit], len(found))

    def upsert(self, asked: requests.Upsert) -> answers.Written:
        return self._added(asked.documents, None)

    def put(self, id: str, record: Record) -> answers.Written:
        """A document that is replaced stays in its source, and is read by that source's fields."""
        snapshot, [source] = self.index.snapshot(), open_sources(record)
        for name in snapshot.documents.values("source", rows_of(snapshot, [id], None, None)):
            source = replace(source, name=name)
        named = layout_for(source, record, self._settings().sources, Layout()).id_fields(record)
        if named and (own := read_id(record, named)) != composed(id):
            raise UsageError(f"The path has the id {id!r}, and the record has {own!r}.")
        return self._added([record if named else record | {"id": id}], source.name)

    def delete(self, asked: requests.Delete) -> answers.Deleted:
        return answers.Deleted(self.index.delete(**asked.options()))

    def _added(self, documents: list[Record], source: str | None) -> answers.Written:
        try:
            summary = self.index.add(documents, source=source)
        except InputError as error:  # Its advice is of options that a client does not have.
            raise type(error)(" ".join(s for s in re.split(r"(?<=\.) ", str(error)) if "--" not in s)) from error
        return answers.Written(*(getattr(summary, field.name) for field in fields(answers.Written)))

    def _found(self, hits: retr.Hits, asked: requests.Finding, query: str | None) -> answers.Found:
        def served(hit: retr.Hit) -> answers.ServedHit:
            if query is None:
                return answers.ServedHit(**vars(hit))
            marks = {"title": self.index.highlight(query, hit.title), "text": self.index.highlight(query, hit.text)}
            return answers.ServedHit(**vars(hit), highlights=marks)

        return answers.Found(list(map(served, hits)), hits.timings if asked.explain else None)

    def _settings(self) -> Settings:
        return settings_of(self.index.snapshot())

    def _own(self, role: str) -> Judge | None:
        """The index's encoder or re-ranker if its owner chose one. Otherwise the SDK chooses, by language."""
        settings = self._settings()
        model = getattr(settings, role)
        return Judge(model, settings.quantise, self._models) if model and role in settings.chosen else None

    def _calibrated(self) -> Judge | None:
        return own if (own := self._own("model")) and own.calibration else None

    def _annotated(self, texts: list[str], asked: requests.Annotating) -> list[answers.Annotated]:
        held, offered = {stage.name: stage for stage in self._settings().stages}, self.index.offered_stages()
        allowed = list(dict.fromkeys([*held, *_BUILT_IN_STAGES]))
        if unknown := set(asked.stages).difference(allowed):
            raise UsageError(f"There is no stage {min(unknown)!r}. There are: {', '.join(allowed)}.")
        with self._annotating:
            stages = []
            for name in asked.stages or held or map(str, listed(DEFAULT_STAGES)):
                key = name, held[name].identity if name in held else ""
                if key not in self._stages:
                    self._stages[key] = require(held[name], offered, self._models) if name in held else find(name)[0]
                stages.append(self._stages[key])
            found = retr.annotate_many([{"text": text} for text in texts], stages, language=asked.language)
            return [answers.Annotated(**each.to_dict()) for each in found]


def _shown(model: ModelRef | None) -> str | None:
    return None if model is None else Path(model.name).name if model.local else model.name


def _existing(found: Found | None, id: str) -> Found:
    if found is None:
        raise DocumentNotFoundError(f"There is no document with the id {id[:200]!r}.")
    return found
