"""An index as a LangChain vector store, and the re-ranker as a document compressor."""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Self

import retr
from retr.errors import UsageError
from retr.indexers.filters import Filter
from retr.indexers.manifest import MANIFEST_FILE
from retr.layout import SECTIONS_FIELD

try:
    from langchain_core.callbacks import Callbacks
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.vectorstores import VectorStore
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("retr.langchain needs LangChain: pip install 'retr[langchain]'") from error

_METADATA = "metadata"  # Nested in the record, since it may have an `id` or a `text` of its own.


class RetrVectorStore(VectorStore):
    """Searches are retr's own: hybrid and re-ranked. They take the keywords of `Index.search`, and a `filter`."""

    def __init__(
        self, index: retr.Index | str | os.PathLike[str] = ".retr", embedding: Embeddings | None = None, **choices: Any
    ) -> None:
        """`choices` are those of `Index.create`, for an index that the first documents will make."""
        if embedding is not None:
            raise UsageError("retr encodes texts itself. Give None for the embedding, and name any encoder as `model`.")
        self.index = index if isinstance(index, retr.Index) else retr.Index(index, **choices)

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> Self:
        store = cls(embedding=embedding, **options)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **options: Any,
    ) -> list[str]:
        texts = list(texts)
        for name, given in (("metadatas", metadatas), ("ids", ids)):
            if given and len(given) != len(texts):
                raise UsageError(f"There are {len(texts)} texts and {len(given)} {name}.")
        named = [identifier or str(uuid.uuid4()) for identifier in ids or [""] * len(texts)]
        rows = zip(named, texts, metadatas or [{}] * len(texts), strict=True)
        if records := {identifier: {"id": identifier, "text": text, _METADATA: own} for identifier, text, own in rows}:
            self.index.add(list(records.values()), id="id", text="text")
        return named

    def delete(self, ids: list[str] | None = None, *, filter: Filter | None = None, **options: Any) -> bool:
        if self._exists():
            self.index.delete(ids, where=self._where(filter))
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        found = self.index.documents(ids) if self._exists() else []
        return [_document(each.id, each.text, _beside_text(each)) for each in found]

    def similarity_search(self, query: str, k: int = 4, **options: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **options)]

    def similarity_search_with_score(self, query: str, k: int = 4, **options: Any) -> list[tuple[Document, float]]:
        """A higher score is better. It orders one query's hits, and means nothing beyond them."""
        return [(_document(hit.id, hit.text, hit.metadata), hit.score) for hit in self._search(query, k, **options)]

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **options: Any
    ) -> list[tuple[Document, float]]:
        """The re-ranker's relevance, or without one, the cosine."""
        reranks = options.get("rerank", True) and self._exists() and self.index.info().reranker
        if reranks:
            options.setdefault("min_relevance", 0)  # So that hits beyond the re-ranker's usual depth have one too.
        hits = self._search(query, k, **options)
        return [
            (_document(h.id, h.text, h.metadata), max((h.relevance if reranks else h.cosine) or 0, 0)) for h in hits
        ]

    def _search(self, query: str, k: int, filter: Filter | None = None, **options: Any) -> list[retr.Hit]:
        if not (self._exists() and len(self.index)):
            return []
        if "score_threshold" in options:
            options["min_relevance"] = options.pop("score_threshold")
        if filter:
            if options.get("where") is not None:
                raise UsageError("Give either filter or where.")
            options["where"] = self._where(filter)
        return self.index.search(query, k, **options)

    def _exists(self) -> bool:
        return (self.index.path / MANIFEST_FILE).exists()

    def _where(self, conditions: Filter | None) -> Filter | None:
        return conditions and _renamed(conditions, set(map(str.lower, self.index.info().fields)))


class RetrReranker(BaseDocumentCompressor):
    """Keeps the best `top_n` documents, and gives each a `relevance_score` from 0 to 1."""

    top_n: int | None = 3
    model: str | None = None
    min_relevance: float = 0

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> Sequence[Document]:
        ranked = retr.rerank(query, [document.page_content for document in documents], model=self.model)
        kept = ((documents[each.position], each.score) for each in ranked if each.score >= self.min_relevance)
        return [
            document.model_copy(update={"metadata": document.metadata | {"relevance_score": score}})
            for document, score in islice(kept, self.top_n)
        ]


def _renamed(conditions: Any, fields: set[str]) -> Any:
    """LangChain's filters name the keys of a document's metadata, which no document need have yet."""
    if isinstance(conditions, list):
        return [_renamed(each, fields) for each in conditions]
    if not (isinstance(conditions, Mapping) and conditions):
        return conditions
    parts = []
    for name, value in conditions.items():
        known = [each for each in (f"{_METADATA}.{name}", name) if each.lower() in fields]
        if name.startswith("$"):
            parts.append({name: _renamed(value, fields)})
        elif known:
            parts.append({known[0]: value})
        else:  # Every document has an id, so these pass all of them or none.
            is_negative = value is None or (isinstance(value, Mapping) and value.keys() <= {"$ne", "$nin"})
            parts.append({"retr_id": {"$ne" if is_negative else "$eq": None}})
    return {"$and": parts}


def _beside_text(stored: retr.Stored) -> dict[str, Any]:
    own = {"id": stored.id, "text": stored.text}
    return {n: value for n, value in stored.record.items() if n != SECTIONS_FIELD and (n, value) not in own.items()}


def _document(identifier: str, text: str, fields: dict[str, Any]) -> Document:
    if isinstance(nested := fields.get(_METADATA), dict):
        fields = {name: value for name, value in fields.items() if name != _METADATA} | nested
    return Document(text, id=identifier, metadata=fields)
