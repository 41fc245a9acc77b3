"""HTML, as the text that a reader sees."""

import re
from html.parser import HTMLParser

from retr.readers.outline import Outline

_UNSEEN = {"script", "style", "template", "noscript", "nav", "svg"}
_HEADING = re.compile(r"h[1-6]")
_BLOCK = re.compile(
    r"h[1-6r]|p|div|li|[oud]l|d[td]|tr|table|caption|pre|blockquote|section|article|aside|main|header|footer|"
    r"figure|figcaption|form|address|details|summary|title|body"
)
_NAMED_METADATA = {"description", "author", "keywords"}


def read_html(source: str) -> Outline:
    parser = _Parser(_UNSEEN)
    parser.read(source)
    if parser.unseen:  # A menu that is never closed would hide the rest of the page.
        parser = _Parser(_UNSEEN.difference(parser.unseen))
        parser.read(source)
    return parser.outline


class _Parser(HTMLParser):
    def __init__(self, hidden: set[str]) -> None:
        super().__init__()
        self.outline = Outline()
        self._pieces: list[str] = []
        self._within = ""  # A title, heading or preformatted block that is open.
        self._hidden = hidden
        self.unseen: list[str] = []

    def read(self, source: str) -> None:
        self.feed(source)
        self.close()
        self.end_block()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self._hidden:
            self.unseen.append(tag)
        elif self.unseen:
            return
        elif tag == "meta":
            attributes = dict(attrs)
            if (name := (attributes.get("name") or "").lower()) in _NAMED_METADATA:
                self.outline.fields[name] = attributes.get("content")
        elif tag in ("br", "td", "th"):
            self._pieces.append("\n" if tag == "br" else " ")
        elif _BLOCK.fullmatch(tag) and (self._pieces or tag not in ("div", "p")):
            self.end_block()
            self._within = tag

    def handle_endtag(self, tag: str) -> None:
        if tag in self.unseen:
            del self.unseen[len(self.unseen) - 1 - self.unseen[::-1].index(tag) :]
        elif not self.unseen and _BLOCK.fullmatch(tag):
            self.end_block()

    def handle_data(self, data: str) -> None:
        if not self.unseen and (self._pieces or data.strip()):
            self._pieces.append(data if self._within == "pre" else re.sub(r"\s+", " ", data))

    def end_block(self) -> None:
        text = "".join(self._pieces)
        if self._within == "title":
            self.outline.title = text.strip()
        elif _HEADING.fullmatch(self._within):
            self.outline.add_heading(text.rstrip("¶ "), is_title=self._within == "h1")
        elif self._within == "pre":
            self.outline.add_paragraph(text)
        else:
            self.outline.add_paragraph("\n".join(" ".join(line.split()) for line in text.split("\n")))
        self._pieces, self._within = [], ""
