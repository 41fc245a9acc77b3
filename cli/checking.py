"""The check command."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

import retr
from retr.cli import options as shared
from retr.cli.output import count, notice, print_json, progress_bar
from retr.cli.runs import resumable
from retr.errors import DamagedIndexError

app = typer.Typer()


@app.command()
def check(
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    repair: Annotated[bool, Option("--repair", help="Rebuild the damaged files that can be derived.")] = False,
    force: Annotated[bool, Option("--force", help="With --repair: set aside segments beyond repair.")] = False,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Verify the checksum of every file of an index, and name any that is damaged."""
    with resumable(), progress_bar("documents") as progress:
        result = retr.Index(index, wait=wait).check(repair=repair, force=force, progress=progress)
    if as_json:
        print_json([asdict(result)])
    for state, paths in (("Repaired", result.repaired), ("Damaged", result.damaged)):
        for path in paths:
            notice(f"{state}: {path}")
    if result.dropped_documents:
        notice(
            f"Set aside up to {count(result.dropped_documents, 'document')}. Index the sources again to restore them."
        )
    if result.beyond_repair:
        raise DamagedIndexError(
            f"{result.beyond_repair[0]} cannot be rebuilt. Restore it from a backup; or run `retr check --repair "
            "--force` to set its segment aside, and index the sources again."
        )
    if result.damaged:
        remedy = "Restore it from a backup, or run `retr reindex --model M`" if repair else "Run `retr check --repair`"
        raise DamagedIndexError(f"The index is damaged. {remedy}.")
    notice(f"The index is sound: {count(result.files, 'file')} verified.")
