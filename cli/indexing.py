"""Commands that change an index: index, reindex, delete and check."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.output import count, notice, print_json, printable, progress_bar
from retr.errors import DamagedIndexError, InputError, UsageError

if TYPE_CHECKING:
    from retr.ingest.options import Summary

app = typer.Typer()


@app.command("index")
def index_sources(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Files, folders, globs, hf://NAME, or - for standard input.")
    ],
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    text: shared.Text = None,
    id: Annotated[list[str] | None, Option(metavar="FIELD", help="The id field; several make one id.")] = None,
    model: shared.Model = None,
    reranker: shared.Reranker = None,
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
    overwrite: Annotated[bool, Option("--overwrite", help="Replace documents from other sources.")] = False,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Go on past bad records, and list them.")] = False,
    encoding: shared.Encoding = None,
    format: Annotated[
        str | None, Option(metavar="F", help="The files' format, such as csv or lines. Default: by name.")
    ] = None,
    date_order: Annotated[str | None, Option(metavar="dmy|mdy", help="How to read 03/04/2025 in a table.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The one sheet of a workbook to read.")] = None,
    dry_run: shared.DryRun = False,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Add documents to an index, or bring it up to date. Only new or changed text is encoded.

    \b
      retr index corpus.jsonl
      retr index docs/ --sync
      retr index tickets.csv --id ticket --text subject --text body
      cat export.jsonl | retr index - --source crm --sync
    """
    target = retr.Index(
        index,
        wait=wait,
        model=model,
        reranker=reranker,
        chunk_tokens=chunk_tokens,
        language=language,
        quantise=quantise,
    )
    began = time.monotonic()
    with _resumable(), progress_bar("documents") as progress:
        summary = target.add(
            sources,
            id=id or (),
            text=text or (),
            source=source,
            set_fields=dict(map(_field_and_value, set_fields or ())),
            overwrite=overwrite,
            sync=sync,
            force=force,
            dry_run=dry_run,
            skip_bad=skip_bad,
            format=format,
            encoding=encoding,
            date_order=date_order,
            sheet=sheet,
            progress=progress,
        )
    _report(summary, began, dry_run=dry_run, as_json=as_json)


@app.command()
def reindex(
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    text: shared.Text = None,
    model: shared.Model = None,
    reranker: shared.Reranker = None,
    chunk_tokens: shared.ChunkTokens = None,
    language: shared.Language = None,
    quantise: shared.Quantise = None,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Build the index again from its own records, with other settings. Searches work throughout.

    \b
      retr reindex --model intfloat/e5-small-v2
      retr reindex --chunk-tokens 128
    """
    began = time.monotonic()
    with _resumable(), progress_bar("documents") as progress:
        summary = retr.Index.open(index, wait=wait).reindex(
            text=text or (),
            progress=progress,
            model=model,
            reranker=reranker,
            chunk_tokens=chunk_tokens,
            language=language,
            quantise=quantise,
        )
    _report(summary, began, dry_run=False, as_json=as_json)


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


@app.command()
def check(
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    repair: Annotated[bool, Option("--repair", help="Rebuild the damaged files that can be derived.")] = False,
    force: Annotated[bool, Option("--force", help="With --repair: set aside segments beyond repair.")] = False,
    wait: shared.Wait = 60,
    as_json: shared.Json = False,
) -> None:
    """Verify the checksum of every file of an index, and name any that is damaged."""
    with _resumable(), progress_bar("documents") as progress:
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


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        notice("Interrupted. What was committed is safe: run the same command again to go on from there.")
        raise typer.Exit(130) from None


def _field_and_value(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    if not (name and equals):
        raise UsageError(f"--set takes FIELD=VALUE, not {assignment!r}.")
    from retr.readers.cells import typed

    return name, typed(value)


def _report(summary: "Summary", began: float, *, dry_run: bool, as_json: bool) -> None:
    for row in summary.bad_rows[: 5 if summary.skipped_file else None]:
        notice(f"Skipped: {row.error()}")
    if summary.skipped_file:
        notice(f"Skipped records are listed in {summary.skipped_file}. Nothing is removed from a source that had one.")
    remarks = {
        "record": (summary.repeated, "repeated an earlier one exactly, and counted once."),
        "document": (summary.without_text, "with no text: stored, but no search can find them."),
    }
    for noun, (number, remark) in remarks.items():
        if number:
            notice(f"{count(number, noun)} {remark}")
    if summary.other_language:
        notice(f"{count(summary.other_language, 'document')} not in English, which is all that the encoder knows.")
    for name, number in summary.misfits.items():
        notice(f"Field {name}: {count(number, 'value')} of another type, kept in the record but NULL in filters.")
    if summary.no_longer_in_source:
        notice(f"{count(summary.no_longer_in_source, 'document')} no longer in the source; --sync removes them.")
    counts = ", ".join(
        f"{getattr(summary, name):,} {name}" for name in ("added", "updated", "unchanged", "removed", "skipped")
    )
    if dry_run:
        notice(f"Dry run, nothing written: {counts}.")
    else:
        notice(f"{counts}. Encoded {count(summary.encoded_passages, 'passage')} in {time.monotonic() - began:.1f} s.")
    if as_json:
        print_json([{name: value for name, value in vars(summary).items() if name != "bad_rows"}])
    else:
        for change, identifiers in summary.changes.items():
            for identifier in identifiers:
                print(f"{change}\t{printable(identifier)}")
