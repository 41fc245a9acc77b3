"""Opens tables, and finds the domain that each one serves."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from retr.errors import InputError, UsageError
from retr.index import Index
from retr.indexers.manifest import MANIFEST_FILE
from retr.indexers.records import Record
from retr.readers.options import ReadOptions, format_of
from retr.readers.sources import read_records
from retr.tasks.dialogue.tables import Table
from retr.tasks.dialogue.wording import name_of
from retr.tasks.learning.files import File

Tables = File | Index | Iterable[Any] | Mapping[str, Any]
"""Table files, indexes, folders of table files, or `DOMAIN=FILE`. A mapping gives each domain anything that
`Index.add` takes."""

_MARKED = re.compile(r"(?<=.)([_-]db|DB)$")
_FEWEST_SHARED = 2
_SHORTEST_PART = 4

log = logging.getLogger(__name__)


def open_tables(
    given: Tables,
    domains: Mapping[str, Collection[str]],
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> dict[str, Table]:
    """`domains` has the slots and columns that each is known by. `columns` gives some of the tables' other names."""
    sources = list(_sources(given))
    if unknown := next((source for source in sources if source[0] and source[0] not in domains), None):
        raise UsageError(f"There is no domain {unknown[0]!r} for {unknown[1]}. The domains are: {', '.join(domains)}.")
    renames = {name_of(old): name_of(new) for old, new in (columns or {}).items()}
    tables: dict[str, Table] = {}
    # Those that are named for a domain come first, so that none loses its place to a guess.
    for asked, label, source in sorted(sources, key=lambda one: not (one[0] or _by_name(one[1], domains))):
        rows = _read(source, encoding)
        records = [{renames.get(name_of(name), name): value for name, value in row.items()} for row in rows]
        present = {name_of(name) for record in records for name in record}
        domain = asked or _by_name(label, domains)
        if domain in tables:
            raise UsageError(f"{tables[domain].label} and {label} are both tables for {domain}. Give one of them.")
        # Among several, bus_db.json is for buses, however like another domain's its columns are.
        if not (domain or (len(sources) > 1 and _MARKED.search(_stem(label)))):
            domain = _by_columns(present, {name: known for name, known in domains.items() if name not in tables})
        aliases = _aliases(present, domains[domain]) if domain else {}
        table = Table(label, ({aliases.get(name_of(name), name): v for name, v in r.items()} for r in records))
        if domain and table.columns:
            tables[domain] = table
        elif len(sources) > 1 and not asked:
            log.info("%s: left out, as it %s.", label, "has no values" if domain else "serves no domain")
        elif table.columns:
            known = "; ".join(f"{name} ({', '.join(sorted(known))})" for name, known in domains.items())
            raise InputError(f"Cannot tell the domain of {label}. Give it as DOMAIN={label}. The domains are: {known}.")
        else:
            raise InputError(f"{label} has no rows with values.")
    return tables


def tables_near(files: Sequence[File]) -> list[Path]:
    """MultiWOZ and CamRest676 come with their tables, in files such as hotel_db.json."""
    found: dict[str, Path] = {}
    for folder in (Path(file).absolute().parent for file in files):
        for place in (folder, folder / "db", folder.parent / "db"):
            for path in sorted(place.glob("*[dD][bB].*")):
                if format_of(path) and _MARKED.search(_stem(path)) and _is_readable(path):
                    found.setdefault(path.name, path)
    if found:
        log.info("Tables from beside the conversations: %s.", ", ".join(found))
    return list(found.values())


def _stem(file: File) -> str:
    return Path(file).name.partition(".")[0]


def _is_readable(path: Path) -> bool:
    try:
        return any(_read(path, None))
    except InputError as error:
        log.warning("Left out: %s", error)
        return False


def _sources(given: Tables) -> Iterator[tuple[str | None, str, Any]]:
    """Each table's domain if it is given, its label, and itself."""
    if isinstance(given, Mapping):
        for domain, source in given.items():
            yield name_of(domain), os.fspath(source) if isinstance(source, str | os.PathLike) else domain, source
        return
    items: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | os.PathLike | Index) for item in items):
        yield None, "the table", given
        return
    for item in items:
        path = item.path if isinstance(item, Index) else Path(item).expanduser()
        domain, _, rest = str(item).partition("=")
        if isinstance(item, str) and rest and not path.exists():
            yield name_of(domain), rest, rest
        elif path.is_dir() and not (path / MANIFEST_FILE).exists():
            yield from ((None, str(file), file) for file in sorted(path.iterdir()) if format_of(file))
        else:
            yield None, str(path), item


def _read(source: Any, encoding: str | None) -> Iterator[Record]:
    if isinstance(source, str | os.PathLike) and (Path(source).expanduser() / MANIFEST_FILE).is_file():
        source = Index.open(source)
    if isinstance(source, Index):
        return source.export()
    return (row.record for row in read_records(source, ReadOptions(encoding=encoding, all_text=True)))


def _by_name(label: str, domains: Collection[str]) -> str | None:
    name = name_of(_MARKED.sub("", _stem(label)))
    return next((domain for domain in domains if name in (domain, f"{domain}s", f"{domain}es")), None)


def _by_columns(present: set[str], domains: Mapping[str, Collection[str]]) -> str | None:
    """The one domain that has a column which no other has, and the most in common."""
    shared = {domain: present.intersection(known) for domain, known in domains.items()}
    best = max(shared, key=lambda domain: len(shared[domain]), default=None)
    if best is None or len(shared[best]) < min(_FEWEST_SHARED, len(domains[best])):
        return None
    return best if sum(len(columns) == len(shared[best]) for columns in shared.values()) == 1 else None


def _aliases(present: set[str], known: Collection[str]) -> dict[str, str]:
    """A column such as "Phone number" stands for `phone`, if nothing else could."""
    aliases = {}
    for wanted in set(known) - present:
        alike = [name for name in present.difference(known) if len(wanted) >= _SHORTEST_PART and wanted in name]
        if len(alike) == 1:
            aliases[alike[0]] = wanted
    return aliases
