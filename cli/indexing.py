"""Commands that change an index: index, reindex and delete."""

import time
from typing import Annotated, Any

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.keywords import passed_on
from retr.cli.output import count, notice, print_json, printable, progress_bar
from retr.cli.runs import report, resumable
from retr.errors import InputError, UsageError

app = typer.Typer()

_CHOICES = ("model", "reranker", "chunk_tokens", "language", "quantise", "enrich")


@app.command("index")
def index_sources(
    context: typer.Context,
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Files, folders, globs, hf://NAME, or - for standard input.")
    ],
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    text: shared.Text = None,
    id: shared.Id = None,
    model: shared.Model = None,
    reranker: shared.Reranker = None,
    enrich: shared.Enrich = None,
    chunk_tokens: shared.ChunkTokens = None,
    language: shared.Language = None,
    quantise: shared.Quantise = None,
    source: Annotated[
        str | None, Option(metavar="NAME", help="What to call this input. Default: its full path.")
    ] = None,
    set_fields: Annotated[
        list[str] | None,
        Option("--set", metavar="FIELD=VALUE", help="Give every record of this run a field."),
    ] = None,
    sync: Annotated[bool, Option("--sync", help="Remove the documents that have gone from these sources.")] = False,
    force: Annotated[bool, Option("--force", help="Let --sync remove more than a fifth of a source.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace documents from other sources, or read with other fields.")
    ] = False,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Go on past bad records, and list them.")] = False,
    encoding: shared.Encoding = None,
    format: shared.Format = None,
    date_order: Annotated[str | None, Option(metavar="dmy|mdy", help="How to read 03/04/2025 in a table.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The one sheet of a workbook to read.")] = None,
    keep_text: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A table's column that is not to become numbers or dates.")
    ] = None,
    group_by: Annotated[
        str | None, Option(metavar="FIELD", help="Each row is a message, and this field names its conversation.")
    ] = None,
    vectors: Annotated[
        str | None,
        Option(metavar="FIELD|FILE", help="Your own vectors: a field, or a .npy with a row for each record."),
    ] = None,
    device: shared.Device = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Build on a Ray cluster: its address, auto or local.")
    ] = None,
    dry_run: shared.DryRun = False,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Add documents to an index, or bring it up to date. Only new or changed text is encoded.

    \b
      retr index corpus.jsonl
      retr index docs/ --sync --enrich pos
      retr index tickets.csv --id ticket --text subject --text body
      cat export.jsonl | retr index - --source crm --sync
    """
    choices = {name: context.params[name] for name in _CHOICES}
    options = passed_on(context, "sources", "index", "device", "wait", *choices)
    options["set_fields"] = dict(map(_field_and_value, set_fields or ()))
    began = time.monotonic()
    with resumable(), progress_bar("documents") as progress:
        summary = retr.Index(index, wait=wait, **choices).add(sources, progress=progress, **options)
    report(summary, began, dry_run=dry_run, as_json=as_json)


@app.command()
def reindex(
    context: typer.Context,
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    text: shared.Text = None,
    model: shared.Model = None,
    reranker: shared.Reranker = None,
    enrich: shared.Enrich = None,
    chunk_tokens: shared.ChunkTokens = None,
    language: shared.Language = None,
    quantise: shared.Quantise = None,
    device: shared.Device = None,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Build the index again from its own records, with other settings. Searches work throughout.

    \b
      retr reindex --model intfloat/e5-small-v2
      retr reindex --chunk-tokens 128
    """
    began = time.monotonic()
    with resumable(), progress_bar("documents") as progress:
        options = passed_on(context, "index", "device", "wait")
        summary = retr.Index.open(index, wait=wait).reindex(progress=progress, **options)
    report(summary, began, dry_run=False, as_json=as_json)


@app.command()
def delete(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="The documents' ids.")] = None,
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    where: shared.Where = None,
    dry_run: shared.DryRun = False,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Delete documents by id or by filter.

    \b
      retr delete 17 42
      retr delete --where "year < 2020" --dry-run
    """
    deleted = retr.Index.open(index, wait=wait).delete(ids or None, where=where, dry_run=dry_run)
    if as_json:
        print_json({"id": identifier} for identifier in deleted)
    elif dry_run:
        for identifier in deleted:
            print(printable(identifier))
    notice(f"{'Would delete' if dry_run else 'Deleted'} {count(len(deleted), 'document')}.")
    if absent := sorted(set(ids or ()).difference(deleted)):
        raise InputError(f"No document has the id {', '.join(map(repr, absent))}.")


def _field_and_value(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    if not (name and equals):
        raise UsageError(f"--set takes FIELD=VALUE, not {assignment!r}.")
    from retr.readers.cells import typed

    return name, typed(value)
