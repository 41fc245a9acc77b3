"""A document's text, put together with where its pages and headings begin."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Outline:
    title: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    sections: list[dict[str, Any]] = field(default_factory=list)
    first_line: int = 1
    _parts: list[str] = field(default_factory=list)
    _length: int = 0
    _has_prose: bool = False

    @property
    def text(self) -> str:
        return "".join(self._parts).rstrip()

    def add_text(self, text: str) -> None:
        self._append(text)
        self._has_prose |= bool(text.strip())

    def add_paragraph(self, text: str) -> None:
        if text.strip():
            self.add_text(text.strip() + "\n\n")

    def add_page(self, number: int, text: str) -> None:
        if text.strip():
            self.sections.append({"start": self._length, "page": number})
            self.add_paragraph(text)

    def add_heading(self, heading: str, *, is_title: bool, written: str | None = None) -> None:
        if not (heading := " ".join(heading.split())):
            self._append(written or "")
            return
        if is_title and not self.title:
            self.title = heading
        # A heading with nothing under it but another heading is no passage of its own.
        start = self.sections.pop()["start"] if self.sections and not self._has_prose else self._length
        self.sections.append({"start": start, "heading": heading})
        self._append(written or f"{heading}\n\n")
        self._has_prose = False

    def _append(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)
