"""Re-ranks a list that is in no index."""

from dataclasses import dataclass

import numpy as np

from retr.arguments import require_count
from retr.errors import InputError
from retr.indexers.records import Record
from retr.layout import Layout, Names, as_names
from retr.matching.judges import Judge, ModelName
from retr.matching.tables import read_table
from retr.models.encoder import Encoder
from retr.models.reranker import logistic
from retr.progress import Progress, no_progress
from retr.ranking.options import searchable
from retr.readers.options import ReadOptions
from retr.readers.sources import Data
from retr.results import Results
from retr.text.chunking import Chunker
from retr.text.mending import mend, well_formed

_TEXTS_AT_ONCE = 256
_PASSAGE_TOKENS = 200  # Cross-encoders learn from short passages, and overlook an answer deep in a long one.


@dataclass(frozen=True)
class Ranked:
    position: int
    """In the list that was given, from 0."""
    id: str
    score: float
    """From 0 to 1, and comparable between queries. A blank text has 0."""
    text: str
    passage: str
    """The part of the text that has the score."""
    record: Record


def rerank(
    query: str,
    texts: Data,
    k: int | None = None,
    *,
    model: ModelName | Judge | None = None,
    text: Names = (),
    id: Names = (),
    format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    progress: Progress = no_progress,
) -> Results[Ranked]:
    """The best `k` of a list of texts or records, a table or a file. A long text scores as its best passage."""
    query = searchable(query)
    require_count("k", 1 if k is None else k, 1)
    if isinstance(texts, list | tuple) and not texts:
        return Results()  # A search may well have found nothing.
    table = read_table(
        texts, "the list", as_names(id), as_names(text), ReadOptions(format, encoding, sheet=sheet, all_text=True)
    )
    layout = Layout(text=as_names(text) or (tuple(table.comparable_names) if len(table.comparable_names) == 1 else ()))
    if not any(map(layout.has_text_field, table.records)):
        names = ", ".join(table.names[:20])
        raise InputError(f"Cannot tell which field of {table.label} has the text. Name it with --text: {names}.")
    given = [tuple(map(well_formed, table.title_and_body(row, layout))) for row in range(len(table))]
    judge = Judge.choose(model, [query, *(body for _, body in given)], reranker=True)
    chunker = Chunker(Encoder(judge.reranker.model, "", ""), min(_PASSAGE_TOKENS, judge.reranker.model.spec.max_tokens))
    logits, best = np.full(len(given), -np.inf), [""] * len(given)
    for start in range(0, len(given), _TEXTS_AT_ONCE):
        rows = range(start, min(start + _TEXTS_AT_ONCE, len(given)))
        passages = [(row, passage) for row in rows for passage in chunker.split(mend(given[row][0]), given[row][1])]
        scores = judge.reranker_for(len(given)).score(query, [passage.encoded for _, passage in passages])
        for (row, passage), score in zip(passages, scores, strict=True):
            if score > logits[row]:
                logits[row], best[row] = score, given[row][1][passage.start : passage.end]
        progress("Scoring", rows.stop, len(given))
    order = np.argsort(-logits, kind="stable")[:k]
    return Results(
        Ranked(row, table.ids[row], score, given[row][1], best[row], table.records[row])
        for row, score in zip(order.tolist(), logistic(logits[order]).tolist(), strict=True)
    )
