"""How a run that writes ends: with its counts, or with how to go on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from retr.cli.output import count, notice, print_json, printable

if TYPE_CHECKING:
    from retr.ingest.options import Summary


@contextmanager
def resumable(kept: str = "What was committed is safe") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        notice(f"Interrupted. {kept}: run the same command again to go on from there.")
        raise typer.Exit(130) from None


def report(summary: "Summary", began: float, *, dry_run: bool, as_json: bool) -> None:
    for row in summary.bad_rows[: 5 if summary.skipped_file else None]:
        notice(f"Skipped: {row.error()}")
    if summary.skipped_file:
        notice(f"Skipped records are listed in {summary.skipped_file}. Nothing is removed from a source that had one.")
    if summary.moved:
        notice(f"{count(summary.moved, 'document')} came unchanged from another source, and now belong to this one.")
    if summary.repeated:
        notice(f"{count(summary.repeated, 'record')} repeated an earlier one exactly, and counted once.")
    if summary.without_text:
        notice(f"{count(summary.without_text, 'document')} with no text: stored, but no search can find them.")
    if summary.other_language:
        notice(f"{count(summary.other_language, 'document')} not in English, which is all that the encoder knows.")
    for name, number in summary.not_annotated.items():
        notice(f"The stage {name} skipped {count(number, 'document')} in a language or of a kind that it lacks.")
    if annotated := [f"{count(done, 'document')} with {name}" for name, done in summary.annotated.items() if done]:
        notice(f"Annotated {' and '.join(annotated)}.")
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
