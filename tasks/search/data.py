"""Queries and relevance judgments."""

import os
from collections import defaultdict

from retr.errors import InputError, QueryError
from retr.layout import BODY_NAMES, Layout, lookup, read_id, text_of
from retr.ranking.options import searchable
from retr.readers.sources import Data, read_lines, read_records

Judgments = dict[str, dict[str, int]]


def read_queries(data: Data) -> dict[str, str]:
    """Each query's text by its id. Without ids they count from 1."""
    queries: dict[str, str] = {}
    for number, row in enumerate(read_records(data), 1):
        try:
            named = [name for name in ("query_id", "qid") if lookup(row.record, name) is not None][:1]
            fields = named or Layout().id_fields(row.record)
            identifier = read_id(row.record, fields) if fields else str(number)
            texts = (text_of(lookup(row.record, name)) for name in ("query", "question", *BODY_NAMES, "title"))
            if identifier in queries:
                raise InputError(f"an earlier query also has the id {identifier!r}.")
            queries[identifier] = searchable(next(filter(None, texts), ""), "query (its `text` or `query` field)")
        except (InputError, QueryError) as error:
            raise InputError(f"{row.place}: {error}") from None
    if not queries:
        raise InputError(f"There are no queries in {data}.")
    return queries


def read_judgments(path: str | os.PathLike[str]) -> Judgments:
    """BEIR's `query-id corpus-id score` with its header, or TREC's `query 0 document score`."""
    judgments: Judgments = defaultdict(dict)
    for number, (place, line) in enumerate(read_lines(path)):
        cells = line.split("\t") if "\t" in line else line.split()
        try:
            query, document, grade = cells[:1] + cells[2:] if len(cells) == 4 else cells
            judgments[query.strip()][document.strip()] = int(float(grade))
        except ValueError:
            if number:
                raise InputError(f"{place}: expected a query id, a document id and a score.") from None
    if not judgments:
        raise InputError(f"There are no judgments in {path}.")
    return dict(judgments)
