"""What a stage is given, and what it gives back. Every offset counts characters of the document's original text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    """What a hit's `start` and `end` refer to."""
    title: str = ""
    record: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of the text that is stored for SQL. Spans that belong together share a `cluster`."""

    start: int
    end: int
    label: str = ""
    cluster: int | None = None


@dataclass(frozen=True, slots=True)
class Addition:
    """Words by which every passage that overlaps this stretch can be found, as if it held them."""

    start: int
    end: int
    words: str


@dataclass(frozen=True, slots=True)
class Word:
    start: int
    end: int
    lemma: str
    upos: str
    xpos: str
    upos_probability: float
    xpos_probability: float


@dataclass(frozen=True)
class Annotation:
    fields: Mapping[str, Any] = field(default_factory=dict)
    spans: Sequence[Span] = ()
    additions: Sequence[Addition] = ()
    words: Sequence[Word] = ()
    """For `retr annotate`. An index does not keep them."""


class Stage(Protocol):
    """A stage may also have these attributes:

    `languages`: the ISO 639 codes that it handles. It is not given other documents.
    `text_only`: true if it reads nothing of the record, so that a change to other fields needs no new annotation.
    `model`: a folder with a config.json, which an index copies, and passes to the stage's entry point thereafter.
    """

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """To be changed whenever the same document would be annotated differently."""

    @property
    def fields(self) -> Mapping[str, Any]:
        """Each field's type: text, integer, float, boolean, date, timestamp, `[type]` or `{name: type}`."""

    def annotate(self, documents: Sequence[Document]) -> Iterable[Annotation | None]:
        """One for each document, or None to skip it. Calls to one run's stage never overlap."""
