"""Annotations as people read them, and as CoNLL-U."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from rich.cells import cell_len
from rich.text import Text

from retr.cli.output import cell, console, printable
from retr.enrich.annotating import Annotated
from retr.enrich.stage import Addition, Span, Word
from retr.text.sentences import split_sentences

_COLOURS = ("cyan", "yellow", "green", "magenta", "bright_blue", "bright_red", "bright_cyan", "bright_green")
_MAX_WIDTH = 110
_QUOTED = 30
_DOUBTFUL = 0.7

_terminal = cache(console)


@dataclass
class _Token:
    start: int
    end: int
    tags: Word | None
    opens: list[tuple[int, bool]] = field(default_factory=list)  # Each cluster, and whether it closes here too.
    closes: list[int] = field(default_factory=list)  # The innermost first, and without those of one word.
    innermost: int | None = None


def _clusters(result: Annotated) -> dict[int, list[Span]]:
    """Numbered through all stages."""
    clusters: dict[tuple[str, int], list[Span]] = defaultdict(list)
    for name, found in result.stages.items():
        for span in found.spans if found else ():
            if span.cluster is not None:
                clusters[name, span.cluster].append(span)
    return dict(enumerate(clusters.values(), 1))


def _sentences(result: Annotated) -> list[list[_Token]]:
    tags = {word.start: word for found in result.stages.values() if found for word in found.words}
    sentences = [
        [_Token(start, sentence.end(position), tags.get(start)) for position, start in enumerate(sentence.starts)]
        for sentence in split_sentences(result.text)
    ]
    tokens = [token for sentence in sentences for token in sentence]
    starts, ends = [token.start for token in tokens], [token.end for token in tokens]
    mentions = [(span.start, -span.end, number) for number, spans in _clusters(result).items() for span in spans]
    for start, negative_end, number in sorted(mentions):  # The outermost first.
        if inside := tokens[bisect_right(ends, start) : bisect_left(starts, -negative_end)]:
            inside[0].opens.append((number, len(inside) == 1))
            inside[-1].closes[:0] = [number] * (len(inside) > 1)
            for token in inside:
                token.innermost = number
    return sentences


def print_conllu(result: Annotated) -> None:
    print(f"# newdoc id = {_one_line(result.id)}")
    if _clusters(result):
        print("# global.Entity = eid")
    for number, tokens in enumerate(_sentences(result), 1):
        print(f"# sent_id = {'_'.join(_one_line(result.id).split())}-{number}")
        print(f"# text = {_one_line(result.text[tokens[0].start : tokens[-1].end])}")
        for position, token in enumerate(tokens, 1):
            tags = (token.tags.lemma, token.tags.upos, token.tags.xpos) if token.tags else "___"
            brackets = [f"(e{n}{')' * is_closed}" for n, is_closed in token.opens] + [f"e{n})" for n in token.closes]
            notes = [f"Entity={''.join(brackets)}"] * bool(brackets)
            notes += ["SpaceAfter=No"] * bool(result.text[token.end : token.end + 1].strip())
            notes += [f"TokenRange={token.start}:{token.end}"]
            columns = (str(position), result.text[token.start : token.end], *tags, *"____", "|".join(notes))
            print("\t".join(map(printable, columns)))
        print()


def print_annotated(result: Annotated, *, heading: bool, gap: bool) -> None:
    terminal = _terminal()
    lines = [Text()] * gap + [Text(_one_line(result.id), "bold underline")] * heading
    for tokens in _sentences(result):
        lines += _sentence_lines(result.text, tokens, min(terminal.width, _MAX_WIDTH))
    for number, spans in _clusters(result).items():
        mentions = dict.fromkeys(_one_line(result.text[span.start : span.end]) for span in spans)
        lines.append(Text(f"[{number}] {' · '.join(mentions)}", _colour(number)))
    for name, found in result.stages.items():
        if not found:
            continue
        pairs = ((_quoted(result.text, each), each.words) for each in found.additions)
        notes = {f"{name} adds": list(dict.fromkeys(f"{words} (for “{text}”)" for text, words in pairs))}
        if not found.words:  # Or they are plain from the tags.
            loose = (span for span in found.spans if span.cluster is None)
            notes[f"{name} marks"] = [f"{_quoted(result.text, span)} {span.label}".strip() for span in loose]
        for label, value in ({label: items for label, items in notes.items() if items} | dict(found.fields)).items():
            items = [_one_line(cell(item)) for item in (value if isinstance(value, list) else [value])]
            shown = "".join(f"\n  {item}" for item in items) if _are_long(items) else f" {', '.join(items)}"
            lines.append(Text.assemble((f"{_one_line(label)}:", "dim"), shown))
    if terminal.color_system:
        terminal.print(Text("\n").join(lines), soft_wrap=True)
    else:  # Rendering takes longer than tagging does.
        print("\n".join(line.plain for line in lines))


def _quoted(text: str, place: Span | Addition) -> str:
    return text[place.start : min(place.end, place.start + _QUOTED)] + "…" * (place.end - place.start > _QUOTED)


def _are_long(items: list[str]) -> bool:
    return len(items) > 1 and sum(map(len, items)) > _QUOTED * len(items)


def _sentence_lines(text: str, tokens: list[_Token], width: int) -> Iterator[Text]:
    has_tags = any(token.tags for token in tokens)
    rows: list[Text] = []
    for token in tokens:
        column = [_word(text, token), *(_tags(token.tags) if has_tags else ())]
        needed = max(cell_len(part.plain) for part in column)
        if rows and cell_len(rows[0].plain) + needed > width:
            yield from _finished(rows)
            rows = []
        rows = rows or [Text() for _ in column]
        is_joined = not has_tags and not text[token.end : token.end + 1].isspace()
        for row, part in zip(rows, column, strict=True):
            row.append(part).append(" " * (needed - cell_len(part.plain) + (not is_joined)))
    yield from _finished(rows)


def _finished(rows: list[Text]) -> list[Text]:
    for row in rows:
        row.rstrip()
    return [*filter(None, rows), *[Text()] * (len(rows) > 1)]


def _word(text: str, token: _Token) -> Text:
    """With brackets too, so that clusters survive a pipe."""
    closed = [number for number, is_closed in reversed(token.opens) if is_closed] + token.closes
    return Text.assemble(
        *(("[", _colour(number)) for number, _ in token.opens),
        (printable(text[token.start : token.end]), _colour(token.innermost) if token.innermost else ""),
        *((f"]{number}", _colour(number)) for number in closed),
    )


def _tags(word: Word | None) -> Iterator[Text]:
    for tag, chance in (
        [(word.upos, word.upos_probability), (word.xpos, word.xpos_probability)] if word else [("_", 1)] * 2
    ):
        yield Text("" if tag == "_" else printable(tag) + "?" * (chance < _DOUBTFUL), "dim")


def _colour(number: int) -> str:
    return _COLOURS[(number - 1) % len(_COLOURS)]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
