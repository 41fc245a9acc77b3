"""Calls a stage on the documents that it can handle, and checks what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from retr.enrich.finding import StageSettings
from retr.enrich.stage import Addition, Annotation, Document, Span, Stage, Word
from retr.errors import InputError, ModelError, StageError
from retr.readers.rows import BadRow, to_row
from retr.text.language import detect, opening_of

Item = TypeVar("Item")

# Enough for every core, or for a model's batch, and few enough for progress and commits to stay frequent.
_MOST_DOCUMENTS, _MOST_CHARACTERS = 64, 200_000
_SURE_FROM = 60  # Characters. The identifier takes many a shorter caption for Dutch or Catalan.


def in_groups(items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    group: list[Item] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if len(group) >= _MOST_DOCUMENTS or size >= _MOST_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group


def language_of(document: Document, usual: str | None) -> str | None:
    """`usual` is the corpus's language, which stands wherever a document's own is unclear."""
    opening = opening_of(document.text, document.title)
    if usual and len(opening) < _SURE_FROM and opening.isascii():
        return usual
    return detect(opening) or usual


def run_stage(
    stage: Stage, settings: StageSettings, documents: Sequence[Document], usual: str | None
) -> list[Annotation | None]:
    """None for each document that is skipped."""
    handled = [
        position
        for position, document in enumerate(documents)
        if settings.languages is None or language_of(document, usual) in (None, *settings.languages)
    ]
    results = dict(zip(handled, _call(stage, settings, [documents[n] for n in handled]), strict=True))
    return [results.get(position) for position in range(len(documents))]


def _call(stage: Stage, settings: StageSettings, documents: list[Document]) -> list[Annotation | None]:
    try:
        results = list(stage.annotate(documents)) if documents else []
        if len(results) != len(documents):
            raise InputError(f"it gave {len(results)} annotations for {len(documents)}")
        return [_checked(result, document, settings) for result, document in zip(results, documents, strict=True)]
    except ModelError:
        raise  # No document is to blame.
    except Exception as error:
        if len(documents) > 1:  # Each on its own, to find the one at fault.
            return [result for document in documents for result in _call(stage, settings, [document])]
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise StageError(
            f"The stage {settings.name} failed on document {documents[0].id!r}: {reason.rstrip('.: ')}."
        ) from error


def _checked(result: object, document: Document, settings: StageSettings) -> Annotation | None:
    if result is None:
        return None
    if not isinstance(result, Annotation):
        raise InputError(f"it must give a retr.Annotation or None, not {type(result).__name__}")
    if unknown := result.fields.keys() - settings.fields.keys():
        raise InputError(f"it gave the field {min(unknown)!r}, which its `fields` do not declare")
    if isinstance(row := to_row("its fields", result.fields), BadRow):
        raise row.error()
    parts: dict[str, Any] = {name: list(getattr(result, name)) for name in ("spans", "additions", "words")}
    kinds: tuple[type[Span | Addition | Word], ...] = (Span, Addition, Word)
    for (name, items), kind in zip(parts.items(), kinds, strict=True):
        for item in items:
            if not isinstance(item, kind):
                raise InputError(f"its {name} must each be a retr.{kind.__name__}, not {type(item).__name__}")
            if not 0 <= item.start <= item.end <= len(document.text):
                raise InputError(f"{item} is not within the text's {len(document.text):,} characters")
    return replace(result, fields=row.record, **parts)
