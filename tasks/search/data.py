"""Queries and relevance judgments."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from retr.errors import InputError, QueryError
from retr.layout import BODY_NAMES, Layout, lookup, read_id, text_of
from retr.ranking.options import searchable
from retr.readers.options import ReadOptions, format_of
from retr.readers.sources import one_a_line, read_records

Judgments = dict[str, dict[str, int]]

_QUERY_COLUMNS = ("query-id", "query_id", "qid", "query")
_DOCUMENT_COLUMNS = ("corpus-id", "corpus_id", "doc_id", "docid", "document_id", "document", "docno")
_GRADE_COLUMNS = ("score", "relevance", "grade", "label", "rel")


def read_queries(path: str | os.PathLike[str], encoding: str | None = None) -> dict[str, str]:
    """Each query's text by its id, from any table or a .txt file of one a line. Without ids they count from 1."""
    options = one_a_line(path, ReadOptions(encoding=encoding, verbatim=("query", "query_id", "qid")))
    queries: dict[str, str] = {}
    for number, row in enumerate(read_records(path, options), 1):
        try:
            named = [name for name in ("query_id", "qid") if lookup(row.record, name) is not None][:1]
            fields = named or Layout().id_fields(row.record)
            identifier = read_id(row.record, fields) if fields else str(number)
            texts = (text_of(lookup(row.record, name)) for name in ("query", "question", *BODY_NAMES, "title"))
            text = searchable(next(filter(None, texts), ""), "query (its `text` or `query` field)")
            if queries.setdefault(identifier, text) != text:  # A file of judgments may repeat each one's query.
                raise InputError(f"an earlier query also has the id {identifier!r}")
        except (InputError, QueryError) as error:
            raise InputError(f"{row.place}: {str(error).rstrip('.')}.") from None
    if not queries:
        raise InputError(f"There are no queries in {path}.")
    return queries


def read_judgments(path: str | os.PathLike[str], encoding: str | None = None) -> Judgments:
    """A table of query id, document id and score, as in BEIR; or TREC's `query 0 document score`."""
    judgments: Judgments = defaultdict(dict)
    for place, cells in _judgment_rows(path, encoding):
        try:
            query, document, grade = cells
            judgments[_id(query)][_id(document)] = int(re.sub(r"\.0*$", "", str(grade)))
        except (ValueError, InputError):
            raise InputError(f"{place}: expected a query id, a document id and a whole-number score.") from None
    if not judgments:
        raise InputError(f"There are no judgments in {path}.")
    return dict(judgments)


def _judgment_rows(path: str | os.PathLike[str], encoding: str | None) -> Iterator[tuple[str, Sequence[Any]]]:
    if format_of(Path(path)) in (None, "txt", "tsv", "csv"):
        rows = list(read_records(path, ReadOptions("lines", encoding)))
        first = re.fullmatch(r"(?:\S.*?([\s,;]))-?\d+(\.\d+)?", rows[0].record["text"]) if rows else None
        if first and 3 <= len(_split(first[0], first[1])) <= 4:  # No header.
            for row in rows:
                cells = _split(row.record["text"], first[1])
                yield row.place, cells[:1] + cells[2:] if len(cells) == 4 else cells
            return
    for row in read_records(path, ReadOptions(encoding=encoding, verbatim=_QUERY_COLUMNS + _DOCUMENT_COLUMNS)):
        columns = (_QUERY_COLUMNS, _DOCUMENT_COLUMNS, _GRADE_COLUMNS)
        found = [[value for name in names if (value := lookup(row.record, name)) is not None] for names in columns]
        yield row.place, [values[0] for values in found] if all(found) else list(row.record.values())


def _split(line: str, delimiter: str) -> list[str]:
    return (
        line.split() if delimiter == " " else [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    )


def _id(value: Any) -> str:
    return read_id({"id": value}, ["id"])
