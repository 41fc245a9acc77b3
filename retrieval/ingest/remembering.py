"""How a source was read last time: reused where options are left out, and guarded against a changed export."""

from dataclasses import replace
from pathlib import Path

from retr.errors import SettingsError
from retr.indexers.records import Record
from retr.ingest.options import AddOptions
from retr.layout import TITLE_NAMES, Layout, lookup, plain_name
from retr.readers.options import ReadOptions
from retr.readers.sources import Source
from retr.settings import SourceSettings

_REMEMBERED = ("format", "date_order", "keep_text", "group_by", "message_fields")


def reading_for(source: Source, stored: dict[str, SourceSettings], options: AddOptions, index: Path) -> ReadOptions:
    held = stored[source.name].reading if source.name in stored and source.is_named else {}
    layouts = [options.layout, *(settings.named for settings in stored.values())]
    reading = options.reading
    if reading.group_by or "group_by" in held:
        reading = replace(reading, message_fields=options.layout.text)
    reading = replace(reading, **{name: getattr(reading, name) or held[name] for name in _REMEMBERED if name in held})
    if reading.group_by:
        layouts.append(Layout((reading.group_by,), tuple(reading.message_fields)))
    return replace(
        reading,
        # Only a candidate, since the next export may well be UTF-8.
        legacy_encoding=held.get("encoding"),
        verbatim=tuple(dict.fromkeys(name for layout in layouts for name in layout.id + layout.text)),
        base=index.resolve().parent,
    )


def layout_for(source: Source, first: Record, stored: dict[str, SourceSettings], asked: Layout) -> Layout:
    """What is asked for, else what the source had, else another source's fields if the usual names fail."""
    own = stored[source.name].named if source.name in stored else Layout()
    if source.name in stored and source.is_named and not source.upserts:
        return Layout(asked.id or own.id, asked.text or own.text)
    others = [settings.named for settings in reversed(stored.values())]
    ids = [own.id, *(() if Layout().id_fields(first) else (layout.id for layout in others))]
    # A record that is fetched, edited and added again keeps the fields that its source searches besides the usual.
    usual = set(map(plain_name, Layout().text_fields(first).body))
    wider = (
        layout.text for layout in others if not usual or (source.upserts and usual <= set(map(plain_name, layout.text)))
    )
    texts = [own.text, *wider]
    return Layout(asked.id or _first_present(ids, first), asked.text or _first_present(texts, first))


def to_remember(layout: Layout, found: Layout, reading: ReadOptions) -> SourceSettings:
    given = {name: getattr(reading, name) for name in _REMEMBERED}
    given["encoding"] = reading.encoding or reading.legacy_encoding
    return SourceSettings(layout, found, {name: value for name, value in given.items() if value})


def refuse_another_layout(label: str, held: SourceSettings, now: SourceSettings) -> None:
    grouped, asked_group = (settings.reading.get("group_by", "") for settings in (held, now))
    if asked_group and plain_name(asked_group) != plain_name(grouped):
        raise SettingsError(
            f"The documents from {label} were indexed with --group-by {grouped or 'left out'}, not {asked_group}. "
            "Leave the option out to keep that. To change it, add --overwrite --sync."
        )
    for option, asked, old, remedy in (
        ("--text", now.named.text, held.named.text or held.found.text, "run `retr reindex --text FIELD`"),
        ("--id", now.named.id, held.named.id or held.found.id, "add --overwrite --sync (`retr reindex` keeps ids)"),
    ):
        if asked and list(map(plain_name, asked)) != list(map(plain_name, old)):
            raise SettingsError(
                f"The documents from {label} were indexed with {option} {' + '.join(old) or 'left out'}, not "
                f"{' + '.join(asked)}. Leave the option out to keep that. To change it, {remedy}."
            )
    for option, before, after in (
        ("--text", _bodies(held.found), _bodies(now.found)),
        ("--id", held.found.id, now.found.id),
    ):
        if before and not after:
            raise SettingsError(
                f"No record of {label} has {before[0]!r} any more, as those in the index do. If the field has "
                f"been renamed, give {option} FIELD --overwrite; if it has gone, give --overwrite."
            )


def _bodies(layout: Layout) -> tuple[str, ...]:
    return tuple(name for name in layout.text if plain_name(name) not in TITLE_NAMES)


def _first_present(choices: list[tuple[str, ...]], record: Record) -> tuple[str, ...]:
    return next((names for names in choices if names and all(lookup(record, n) is not None for n in names)), ())
