"""Annotates texts without an index."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from retr.enrich.finding import Stages, find, listed
from retr.enrich.running import in_groups, run_stage
from retr.enrich.stage import Annotation, Document
from retr.errors import InputError, UsageError
from retr.indexers import records
from retr.layout import Layout, Names, as_names, read_id
from retr.readers.options import ReadOptions
from retr.text.language import main_language, opening_of
from retr.text.mending import well_formed

if TYPE_CHECKING:
    from retr.readers.sources import Data

DEFAULT_STAGES = "coref,pos"

_LANGUAGE_SAMPLE = 100


@dataclass(frozen=True)
class Annotated:
    id: str
    text: str
    stages: Mapping[str, Annotation | None]
    """By the stage's name. None where a stage skipped the text, as it does one in a language that it lacks."""

    @property
    def fields(self) -> dict[str, Any]:
        return {name: value for found in self.stages.values() if found for name, value in found.fields.items()}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, with the `text` of each span, addition and word beside its offsets."""

        def plain(found: Annotation) -> dict[str, Any]:
            parts: dict[str, Any] = {"spans": found.spans, "additions": found.additions, "words": found.words}
            return {"fields": dict(found.fields)} | {
                name: [{"text": self.text[item.start : item.end], **asdict(item)} for item in items]
                for name, items in parts.items()
            }

        stages = {name: found and plain(found) for name, found in self.stages.items()}
        return {"id": self.id, "text": self.text, "fields": self.fields, "stages": stages}


def annotate(text: str, stages: Stages = DEFAULT_STAGES, *, language: str | None = None) -> Annotated:
    """Run stages on one text. `language` overrides the one that is detected."""
    if not isinstance(text, str):
        raise UsageError(f"annotate takes one text, not {type(text).__name__}. For records, use annotate_many.")
    readable = well_formed(text)
    return next(_annotate([Document("1", readable, record={"text": readable})], stages, language))


def annotate_many(
    data: "Data",
    stages: Stages = DEFAULT_STAGES,
    *,
    id: Names = (),
    text: Names = (),
    language: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> Iterator[Annotated]:
    """Run stages on anything that `Index.add` takes. Records without an id count from 1."""
    layout = Layout(as_names(id), as_names(text))
    return _annotate(_documents(data, layout, format, encoding), stages, language)


def _documents(data: "Data", layout: Layout, format: str | None, encoding: str | None) -> Iterator[Document]:
    from retr.readers.sources import read_records

    for number, row in enumerate(
        read_records(data, ReadOptions(format, encoding, verbatim=layout.id + layout.text)), 1
    ):
        record = records.load_well_formed(records.dump(row.record))
        try:
            if number == 1 and not layout.has_text_field(record):
                raise InputError(f"there is no text field among {', '.join(record)}. Name one with --text")
            named = layout.id_fields(record)
            identifier = read_id(record, named) if named else str(number)
        except InputError as error:
            raise InputError(f"{row.place}: {error}.") from None
        title, body = layout.text_fields(record).read(record)
        yield Document(identifier, body, title, record)


def _annotate(documents: Iterable[Document], stages: Stages, language: str | None) -> Iterator[Annotated]:
    found = [find(item) for item in listed(stages)]
    if not found:
        raise UsageError(f"Name at least one stage, such as {DEFAULT_STAGES}.")
    documents = iter(documents)
    first = list(islice(documents, _LANGUAGE_SAMPLE))
    usual = language or main_language([opening_of(each.text, each.title) for each in first])[0]
    for group in in_groups(chain(first, documents), lambda document: len(document.text)):
        results = {}
        for stage, settings in found:
            if language and language in (settings.languages or ()):
                settings = replace(settings, languages=None)
            results[settings.name] = run_stage(stage, settings, group, usual)
        for position, document in enumerate(group):
            yield Annotated(document.id, document.text, {name: each[position] for name, each in results.items()})
