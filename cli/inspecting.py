"""Commands that read an index without searching it."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument

import retr
from retr.cli import options as shared
from retr.cli.output import count, notice, print_json, print_table
from retr.errors import InputError

app = typer.Typer()


@app.command()
def get(
    ids: Annotated[list[str], Argument(metavar="ID...", help="The documents' ids.")],
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    as_json: shared.Json = False,
) -> None:
    """Print records as they were given, as JSON Lines."""
    opened = retr.Index.open(index)
    found = {identifier: opened.get(identifier) for identifier in ids}
    print_json(record for record in found.values() if record is not None)
    if absent := [identifier for identifier, record in found.items() if record is None]:
        raise InputError(f"No document has the id {', '.join(map(repr, absent))}.")


@app.command()
def export(
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    where: shared.Where = None,
    output: shared.Output = None,
    as_json: shared.Json = False,
) -> None:
    """Print every record as it was given, as JSON Lines, or write them to a file.

    \b
      retr export > backup.jsonl
      retr export --where "year = 2025" -o 2025.xlsx
    """
    opened = retr.Index.open(index)
    if output:
        notice(f"Wrote {count(opened.export_to(output, where), 'record')} to {output}.")
    else:
        print_json(opened.export(where))


@app.command()
def info(index: shared.IndexPath = shared.DEFAULT_INDEX, as_json: shared.Json = False) -> None:
    """Show an index's size, models, sources and fields."""
    facts = asdict(retr.Index.open(index).info())
    if as_json:
        print_json([facts])
        return
    fields, sources = facts.pop("fields"), facts.pop("sources")
    facts["stages"] = ", ".join(facts["stages"]) or None
    facts["matcher"] = facts["matcher"] or None
    facts["recall"] = f"{facts['recall']:.1%} of the nearest vectors" if facts["recall"] < 1 else None
    held = ((name, value) for name, value in facts.items() if value is not None)
    print_table(None, [(name, f"{value:,}" if type(value) is int else value) for name, value in held])
    for header, rows in ((("source", "documents"), sources), (("field", "type"), fields)):
        print()
        print_table(header, rows.items())


@app.command()
def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="One SELECT over the table `documents`.")],
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    as_json: shared.Json = False,
) -> None:
    """Query the documents' fields with read-only DuckDB SQL.

    \b
      retr sql "SELECT year, count(*) FROM documents GROUP BY year ORDER BY year"
    """
    rows = retr.Index.open(index).sql(query)
    if not rows:
        notice("No rows.")
    elif as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
