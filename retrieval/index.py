"""The SDK's entry point."""

import copy
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from retr import browsing
from retr.arguments import require_count
from retr.browsing import Ids, listed_ids, records_of, rows_of, verified_rows
from retr.describing import Info, describe_index
from retr.enrich.finding import Stages, listed
from retr.errors import SettingsError, StoreError, UsageError
from retr.indexers.confining import ConfinedReader
from retr.indexers.fields import new_fields
from retr.indexers.filters import Params, Where
from retr.indexers.manifest import MANIFEST_FILE, MODELS_FOLDER
from retr.indexers.records import Record
from retr.indexers.snapshot import Reader, Snapshot
from retr.ingest.options import AddOptions, Summary
from retr.layout import Layout, Names, as_names
from retr.models.copies import keep_copies
from retr.progress import Progress, no_progress
from retr.ranking.hits import Hits
from retr.ranking.options import Mode, SearchOptions, searchable
from retr.ranking.searching import search, similar
from retr.readers.options import ReadOptions
from retr.results import Results
from retr.settings import Choices, Settings, Tuning, choose, settings_of
from retr.text.words import analyser_for

if TYPE_CHECKING:
    from retr.ingest.repairing import Checkup
    from retr.ingest.supplied import Supplied
    from retr.matching.indexed import IndexMatching
    from retr.matching.matcher import Matcher
    from retr.matching.results import Matches
    from retr.readers.sources import Data

DEFAULT_WAIT = 60.0

Location = str | os.PathLike[str]


class Index:
    """A folder of searchable documents. It is safe to share between threads, and sees other processes' commits.

    `Index(path)` touches nothing: the first `add` creates the index if it is not there. `choices` are the
    keywords of `create`, and `wait` is how many seconds a change waits for another process's to end.
    """

    def __init__(self, path: Location, *, wait: float = DEFAULT_WAIT, **choices: Any) -> None:
        self.path = Path(path).expanduser().absolute()
        self._choices = Choices(**choices)
        self._wait = wait
        self._reader = Reader(self.path)
        self._writing = threading.RLock()
        self._matching: IndexMatching | None = None

    @classmethod
    def create(
        cls,
        path: Location,
        *,
        model: Location | None = None,
        reranker: Location | None = None,
        chunk_tokens: int | None = None,
        language: str | None = None,
        quantise: bool | None = None,
        enrich: Stages | None = None,
    ) -> "Index":
        """Make an empty index. What is left out is chosen from the language of the first documents."""
        from retr.indexers.writer import open_writer

        choices = Choices(model, reranker, chunk_tokens, language, quantise, enrich)
        index = cls(path, offered=choices.stages)
        models = index.path / MODELS_FOLDER
        exists = StoreError(f"There is already an index in {index.path}. Open it with Index.open.")
        if (index.path / MANIFEST_FILE).exists():
            raise exists
        settings = choose(Settings(), choices, (), models)
        with open_writer(index._reader, index._wait) as writer:
            if not writer.is_new:
                raise exists
            keep_copies(settings.models, models)
            writer.configure(settings.dump(), new_fields())
        return index

    @classmethod
    def open(cls, path: Location, *, wait: float = DEFAULT_WAIT, enrich: Stages | None = None) -> "Index":
        """`enrich` supplies those of the index's stages that are objects, which `add` needs and `search` does not."""
        index = cls(path, wait=wait, offered=listed(enrich))
        index._reader.snapshot()
        return index

    def within(self, where: Where, params: Params | None = None) -> "Index":
        """The same index, confined to the documents that pass a filter: no others are found, counted or changed."""
        part = copy.copy(self)
        part._reader, part._matching = ConfinedReader(self._reader, where, params), None
        part._reader.snapshot()
        return part

    def add(
        self,
        data: "Data",
        *,
        id: Names = (),
        text: Names = (),
        source: str | None = None,
        set_fields: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        sync: bool = False,
        force: bool = False,
        dry_run: bool = False,
        skip_bad: bool = False,
        format: str | None = None,
        encoding: str | None = None,
        date_order: str | None = None,
        sheet: str | None = None,
        keep_text: Names = (),
        group_by: str | None = None,
        vectors: "Supplied | None" = None,
        ray: str | None = None,
        progress: Progress = no_progress,
    ) -> Summary:
        """Add records, a table, or the files and folders at paths. A record replaces the document with its id.

        All of the input is checked before any is written, and only new or changed text is encoded. `vectors` are
        your own: a field's name, or an array or .npy file with a row for each record.
        """
        from retr.ingest.adding import add

        layout, reading = (
            Layout(as_names(id), as_names(text)),
            ReadOptions(format, encoding, date_order, sheet, as_names(keep_text), group_by=group_by),
        )
        options = AddOptions(
            layout, reading, source, set_fields or {}, overwrite, sync, force, dry_run, skip_bad, progress, vectors, ray
        )
        with self._writing:
            return add(self._reader, data, self._choices, options, self._wait)

    def search(
        self,
        query: str | None = None,
        k: int = 10,
        *,
        vector: ArrayLike | None = None,
        where: Where | None = None,
        params: Params | None = None,
        contains: str | None = None,
        speaker: str | None = None,
        mode: Mode = "hybrid",
        rerank: bool = True,
        min_relevance: float | None = None,
        per_document: int = 1,
        context: int = 0,
        explain: bool = False,
    ) -> Hits:
        """The best `k` hits, best first. `where` is a dictionary, or SQL whose placeholders `params` fill.

        A `vector` is used in place of the query's own, or alone.
        """
        options = SearchOptions(
            k, where, params, contains, mode, rerank, min_relevance, per_document, context, explain, speaker
        )
        queries, vectors = None if query is None else [query], None if vector is None else [vector]
        return self._reader.read(lambda snapshot: search(snapshot, queries, vectors, options))[0]

    def search_many(
        self, queries: Iterable[str] | None = None, k: int = 10, *, vectors: ArrayLike | None = None, **options: Any
    ) -> list[Hits]:
        """`search` for each query, with the filter run once and the queries encoded on all cores."""
        if isinstance(queries, str):
            raise UsageError("search_many takes a list of queries. For one, use search.")
        texts, asked = None if queries is None else list(queries), SearchOptions(k, **options)
        return self._reader.read(lambda snapshot: search(snapshot, texts, vectors, asked))

    def similar(self, id: str | int, k: int = 10, **options: Any) -> Hits:
        """The documents most like one in the index, by their vectors. `options` are those of `search`."""
        return self._reader.read(lambda snapshot: similar(snapshot, str(id), SearchOptions(k, **options)))

    def match(
        self, records: "Data", k: int = 1, *, where: Where | None = None, params: Params | None = None, **options: Any
    ) -> "Matches":
        """`retr.match` with the index's documents as the right side, and its stored matcher if it has one."""
        from retr.matching.indexed import IndexMatching

        self._matching = self._matching or IndexMatching(self._reader)
        return self._matching.match(records, where, params, k=k, **options)

    def store_matcher(self, matcher: "Matcher | None") -> None:
        """Keep a fit from `match` for later calls of it, or remove the one that is kept."""

        def with_matcher(settings: Settings) -> Settings:
            if matcher and not (settings.model and settings.model.is_same_model(matcher.model)):
                raise SettingsError(f"The matcher was fitted with {matcher.model.name}, and not this index's encoder.")
            return replace(settings, matcher=matcher.dump() if matcher else None)

        self._amend(with_matcher)

    def store_tuning(self, tuning: Tuning | None) -> None:
        """Set how searches mix their stages, or go back to the default."""
        self._amend(lambda settings: replace(settings, tuning=tuning))

    def snapshot(self) -> Snapshot:
        """The newest commit, for retr's own tasks."""
        return self._reader.snapshot()

    def offered_stages(self) -> Stages | None:
        """The stages that it was opened with, for retr's own server."""
        return self._choices.stages

    def highlight(self, query: str, text: str) -> list[tuple[int, int]]:
        """The spans of `text` that match a word of `query`."""
        language = settings_of(self._reader.snapshot()).language
        return analyser_for(language or "en").matches(searchable(query), text) if query else []

    def get(self, id: str | int) -> Record | None:
        """The record as it was given, or None."""
        return self._reader.read(lambda s: next(records_of(s, rows_of(s, [str(id)], None, None)), None))

    def documents(
        self,
        ids: Ids | None = None,
        *,
        where: Where | None = None,
        params: Params | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> Results[browsing.Stored]:
        """Documents with their text and annotations: those with the ids, or that pass the filter, or all."""
        require_count("offset", offset, 0, sys.maxsize)
        require_count("limit", limit or 0, 0)
        wanted, page = listed_ids(ids), slice(offset, None if limit is None else offset + limit)
        return self._reader.read(lambda s: browsing.stored(s, rows_of(s, wanted, where, params)[page]))

    def count(self, where: Where | None = None, params: Params | None = None) -> int:
        return self._reader.read(lambda snapshot: int(snapshot.passing(where, params).sum()))

    def facets(
        self,
        fields: Names = (),
        *,
        ids: Ids | None = None,
        where: Where | None = None,
        params: Params | None = None,
        limit: int = 10,
    ) -> dict[str, list[browsing.FacetValue]]:
        """Each field's commonest values among some documents. By default, of every field that could narrow them."""
        require_count("limit", limit, 1)
        wanted = listed_ids(ids)
        return self._reader.read(
            lambda s: browsing.facets(s, rows_of(s, wanted, where, params), as_names(fields), limit)
        )

    def export(self, where: Where | None = None, params: Params | None = None) -> Iterator[Record]:
        """The records as they were given, all from one commit."""
        return records_of(*self._reader.read(lambda snapshot: verified_rows(snapshot, where, params)))

    def export_to(self, path: Location, where: Where | None = None, params: Params | None = None) -> int:
        """Write the records to a .jsonl, .csv, .tsv, .xlsx or .parquet file. Returns how many."""
        from retr.exporting import write_records

        snapshot, rows = self._reader.read(lambda snapshot: verified_rows(snapshot, where, params))
        write_records(Path(path), lambda: records_of(snapshot, rows))
        return len(rows)

    def delete(
        self,
        ids: Ids | None = None,
        *,
        where: Where | None = None,
        params: Params | None = None,
        dry_run: bool = False,
    ) -> list[str]:
        """Delete by id or by filter. Returns the ids that were there."""
        from retr.indexers.writer import open_writer

        if (ids is None) == (where is None):
            raise UsageError("Give either ids or a filter to say what to delete.")
        if isinstance(where, Mapping) and not where:
            raise UsageError("The filter is empty, and would delete every document.")
        wanted = listed_ids(ids)
        if dry_run:
            return self._reader.read(lambda s: s.documents.values("id", rows_of(s, wanted, where, params)))
        self._reader.snapshot()  # Taking the lock would create a folder where there is no index.
        with self._writing, open_writer(self._reader, self._wait) as writer:
            rows = rows_of(self._reader.confine(writer.snapshot), wanted, where, params)
            deleted = writer.snapshot.documents.values("id", rows)
            if deleted:
                writer.commit(rows)
                writer.merge()
        return deleted

    def sql(self, query: str, params: Params | None = None) -> Results[dict[str, Any]]:
        """The rows of one SELECT over the table `documents`."""
        return Results(self._reader.read(lambda snapshot: snapshot.metadata.select(query, params)))

    def reindex(self, *, text: Names = (), progress: Progress = no_progress, **choices: Any) -> Summary:
        """Build the index again from its own records, with other text fields or other choices of `create`."""
        from retr.indexers.writer import open_writer
        from retr.ingest.rebuilding import rebuild

        self._reader.snapshot()
        with self._writing, open_writer(self._reader.whole, self._wait) as writer:
            asked = Choices(**choices, offered=self._choices.stages)
            summary = rebuild(writer, asked, as_names(text), progress)
            self._choices = Choices(offered=asked.stages)
        return summary

    def check(self, *, repair: bool = False, force: bool = False, progress: Progress = no_progress) -> "Checkup":
        """Verify every file's checksum. Call it on `Index(path)`: a damaged index may not open.

        `repair` rebuilds what can be derived from the records. Where the records themselves are damaged,
        `force` sets their segment aside, so that the rest of the index works again.
        """
        from retr.ingest import repairing

        if force and not repair:
            raise UsageError("force only applies to a repair.")
        if not repair:
            return repairing.check(self.path)
        with self._writing:
            return repairing.repair(self.path, force=force, wait=self._wait, progress=progress)

    def info(self) -> Info:
        return describe_index(self._reader.snapshot())

    def _amend(self, change: Callable[[Settings], Settings]) -> None:
        from retr.indexers.writer import open_writer

        self._reader.snapshot()
        with self._writing, open_writer(self._reader.whole, self._wait) as writer:
            writer.configure(change(Settings.load(writer.manifest.settings)).dump(), writer.manifest.fields)

    def __len__(self) -> int:
        return self.count()

    def __contains__(self, id: str | int) -> bool:
        return bool(self._reader.snapshot().locate([str(id)])[0] >= 0)

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"
