"""Markdown. The text is kept as written."""

import re
import tomllib
from itertools import pairwise
from typing import Any

import yaml
from markdown_it import MarkdownIt

from retr.readers.cells import typed
from retr.readers.outline import Outline

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.{0,100000}?)\n(?:\1|\.\.\.)[ \t]*(?:\n+|\Z)", re.S)
_INLINE = MarkdownIt()
_LONGEST_HEADING = 2000


def read_markdown(source: str) -> Outline:
    outline = Outline()
    if (block := _FRONT_MATTER.match(source)) and (fields := _front_matter(block[1], block[2])):
        outline.fields, source = fields, source[block.end() :]
        outline.first_line += block[0].count("\n")
    lines = [f"{line}\n" for line in source.split("\n")]
    tokens, done = MarkdownIt().disable("inline").parse(source), 0
    for token, content in pairwise(tokens):
        if token.type == "heading_open" and token.map:
            first, last = token.map
            outline.add_text("".join(lines[done:first]))
            outline.add_heading(
                _as_shown(content.content), is_title=token.tag == "h1", written="".join(lines[first:last])
            )
            done = last
    outline.add_text("".join(lines[done:]))
    return outline


def _as_shown(heading: str) -> str:
    """Without emphasis, badges or the addresses of links."""
    [parsed] = _INLINE.parseInline(heading[:_LONGEST_HEADING])
    return "".join(
        part.content or " " * (part.type == "softbreak")
        for part in parsed.children or ()
        if part.type not in ("image", "html_inline")
    )


def _front_matter(fence: str, block: str) -> dict[str, Any] | None:
    """None if the block is not a table of fields; it then stays in the text."""
    try:
        if fence == "+++":
            return tomllib.loads(block)
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(block, yaml.BaseLoader)):
            return None  # A few lines of aliases can expand to gigabytes.
        # Every scalar as text: YAML's own rules make 7 of 007, and false of the language code `no`.
        fields = _with_types(yaml.load(block, yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


def _with_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_types(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_types, value))
    return None if value in (None, "", "null", "~") else typed(value)
