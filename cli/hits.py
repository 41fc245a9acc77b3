"""Hits as people read them."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from retr.cli.output import cell, console, printable
from retr.index import Index
from retr.ranking.hits import Hit, Hits

_SNIPPET_COLUMNS = 360
_LEAD_IN = 80
_METADATA_CHARACTERS = 60
_METADATA_FIELDS = 8
_PLACES = ("line", "page", "heading")
_MAX_WIDTH = 110
_INDENT = "    "
_MATCH = "bold yellow"

Spans = list[tuple[int, int]]


def print_hits(index: Index, query_id: str | None, query: str, hits: Hits, *, whole: bool) -> None:
    terminal = console()
    if query_id is not None:
        terminal.print(Text(_one_line(f"Query {query_id}: {query}"), "bold underline"), end="\n\n")
    for rank, hit in enumerate(hits, 1):
        title, text = _one_line(hit.title), _one_line(hit.text)
        heading = Text.assemble((f"{rank:>2}. ", "dim"), (_one_line(hit.id), "cyan"), "  ")
        if title:
            heading.append(_marked(title, index.highlight(query, title), "bold")).append("  ")
        terminal.print(heading.append(_scores(hit), "dim"), soft_wrap=True)
        spans = index.highlight(query, text)
        passage = _marked(text, spans, "")
        _print_indented(terminal, passage if whole else _snippet(passage, spans))
        place = {name: hit.metadata[name] for name in _PLACES if name in hit.metadata}
        if details := list(_details(place | hit.metadata, hit))[:_METADATA_FIELDS]:
            _print_indented(terminal, Text(" · ".join(details), "dim"))
        if hit.explanation:
            stages = [f"{stage} {score:.3f}" for stage, score in vars(hit.explanation).items() if type(score) is float]
            _print_indented(terminal, Text(" · ".join([*stages, f"final {hit.score:.3f}"]), "magenta"))
            if hit.explanation.added:
                _print_indented(terminal, Text(_one_line(f"added: {', '.join(hit.explanation.added)}"), "magenta"))
        terminal.print()


def _print_indented(terminal: Console, text: Text) -> None:
    width = min(terminal.width, _MAX_WIDTH) - len(_INDENT)
    for line in text.wrap(terminal, width) if sys.stdout.isatty() else [text]:
        terminal.print(Text(_INDENT) + line, soft_wrap=True)


def _scores(hit: Hit) -> str:
    if hit.relevance is not None:
        return f"score {hit.score:.2f}, relevance {hit.relevance:.2f}"
    return f"score {hit.score:.2f}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _marked(text: str, spans: Spans, style: str) -> Text:
    marked = Text(text, style)
    for start, end in spans:
        marked.stylize(_MATCH, start, end)
    return marked


def _snippet(passage: Text, spans: Spans) -> Text:
    """The stretch of a long passage with the most different matches."""
    text = passage.plain
    # Chinese characters take two columns each.
    length, lead_in = (columns * len(text) // max(passage.cell_len, 1) for columns in (_SNIPPET_COLUMNS, _LEAD_IN))
    if len(text) <= length * 1.2:
        return passage

    def variety(start: int) -> int:
        inside = spans[bisect_left(spans, (start, 0)) : bisect_left(spans, (start + length, 0))]
        return len({text[first:last].lower() for first, last in inside})

    start = max([0, *(max(first - lead_in, 0) for first, _ in spans)], key=variety)
    start = min(start, len(text) - length)
    end = start + length
    if start and (
        gap := re.search(r"[.!?] |[。！？]", text[start : start + lead_in]) or re.search(" ", text[start : start + 20])
    ):
        start += gap.end()
    if (space := text.find(" ", end, end + 20)) > 0:
        end = space
    return Text("…" if start else "") + passage[start:end] + Text(" …" if end < len(text) else "")


def _details(metadata: dict[str, Any], hit: Hit, prefix: str = "") -> Iterator[str]:
    for name, value in metadata.items():
        if isinstance(value, dict):
            yield from _details(value, hit, f"{prefix}{name}.")
        elif value not in (None, "", [], hit.id, hit.title, hit.text):
            shown = ", ".join(map(cell, value)) if isinstance(value, list) else cell(value)
            cut = shown if len(shown) <= _METADATA_CHARACTERS else shown[:_METADATA_CHARACTERS] + "…"
            yield _one_line(f"{prefix}{name}: {cut}")
