"""Commands that compare tables: match and dedupe."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.keywords import passed_on
from retr.cli.output import count, excerpt, notice, print_json, print_table, progress_bar, rounded
from retr.errors import UsageError

if TYPE_CHECKING:
    from retr.matching.matcher import Matcher
    from retr.matching.results import Groups, Matches

app = typer.Typer()


class Keep(StrEnum):
    first = "first"
    longest = "longest"


Columns = Annotated[
    list[str] | None, Option(metavar="FIELD", help="A column to compare; the first finds candidates. Default: all.")
]
MinProbability = Annotated[
    float | None, Option(min=0, max=1, metavar="P", help="What counts as a match. Default: 0.5, or the matcher's.")
]
Precision = Annotated[
    float | None, Option(min=0, max=1, metavar="P", help="Accept as many as leaves this share of them right.")
]
Labels = Annotated[str | None, Option(metavar="FILE", help="Known pairs of ids or texts; matches alone are enough.")]
Save = Annotated[Path | None, Option(metavar="FILE", help="Write the weights and the threshold, for --matcher.")]
Saved = Annotated[
    Path | None, Option("--matcher", metavar="FILE", help="Use a fit that --save wrote, or `none` for no stored one.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The one sheet of a workbook to read.")]
DateOrder = Annotated[str | None, Option(metavar="dmy|mdy", help="How to read 03/04/2025 in a table.")]
KeepText = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column that is not to become numbers or dates.")
]
Second = Annotated[str | None, Option(metavar="M", help="A trained cross-encoder to judge the best candidates too.")]


@app.command()
def match(
    context: typer.Context,
    left: Annotated[str, Argument(metavar="LEFT", help="A table, a .txt of one text a line, or - for standard input.")],
    right: Annotated[str | None, Argument(metavar="[RIGHT]", help="The candidates. Default: the index.")] = None,
    text: Columns = None,
    right_text: Annotated[
        list[str] | None, Option(metavar="FIELD", help="The right table's columns, in the order of --text.")
    ] = None,
    id: shared.Id = None,
    right_id: Annotated[list[str] | None, Option(metavar="FIELD", help="The right table's id field.")] = None,
    right_sheet: Annotated[str | None, Option(metavar="NAME", help="The right workbook's sheet.")] = None,
    k: Annotated[int, Option("-k", min=1, metavar="N", help="How many candidates to list for each left row.")] = 1,
    all: Annotated[bool, Option("--all", help="List every candidate that matches.")] = False,
    one_to_one: Annotated[bool, Option("--one-to-one", help="Use each right row once at most.")] = False,
    min_probability: MinProbability = None,
    precision: Precision = None,
    labels: Labels = None,
    save: Save = None,
    matcher: Saved = None,
    store: Annotated[bool, Option("--store", help="Keep the fit in the index, for later matches against it.")] = False,
    model: shared.Model = None,
    reranker: Second = None,
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    where: shared.Where = None,
    format: shared.Format = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    keep_text: KeepText = None,
    encoding: shared.Encoding = None,
    output: shared.Output = None,
    device: shared.Device = None,
    as_json: shared.Json = False,
) -> None:
    """Find each left row's match in another table or in the index, or say that it has none.

    \b
      retr match ours.csv theirs.xlsx --one-to-one -o joined.xlsx
      retr match ours.csv theirs.xlsx --labels known.csv --precision 0.95 --save fit.json
      retr match questions.txt --index faq.retr --json
    """
    if right is not None and (store or where):
        raise UsageError("--store and --where apply to the index. Leave RIGHT out to match against it.")
    if left == right == "-":
        raise UsageError("Only one side can come from standard input.")
    _check_outputs(output, save, [left, right, labels, matcher])
    opened = retr.Index.open(index) if right is None else None
    with progress_bar("texts") as progress:
        options = passed_on(context, "device", "left", "right", "store", "index", "where")
        options["progress"] = progress
        matches = (
            retr.match(left, right or "", **options) if opened is None else opened.match(left, where=where, **options)
        )
    if output:
        matches.write(output)
    if as_json:
        print_json(map(vars, matches))
    elif not output:
        _print_matches(matches)
    _summarise_matches(matches, output)
    if one_to_one and matches.unused:
        notice(f"{count(matches.unused, 'right row')} had no partner. Swap the tables to list them.")
    _report_fit(matches.matcher, save)
    if store and opened is not None:
        is_removed = str(matcher) == "none"
        opened.store_matcher(None if is_removed else matches.matcher)
        notice("The index has no stored fit now." if is_removed else "The fit is stored in the index.")


@app.command()
def dedupe(
    context: typer.Context,
    file: Annotated[str, Argument(metavar="FILE", help="A table, a .txt of one text a line, or - for standard input.")],
    text: Columns = None,
    id: shared.Id = None,
    keep: Annotated[Keep, Option(help="Which record of a group is its keeper.")] = Keep.first,
    only_kept: Annotated[bool, Option("--only-kept", help="Give the keepers alone, as they were given.")] = False,
    min_probability: MinProbability = None,
    precision: Precision = None,
    labels: Labels = None,
    save: Save = None,
    matcher: Saved = None,
    model: shared.Model = None,
    reranker: Second = None,
    format: shared.Format = None,
    sheet: Sheet = None,
    date_order: DateOrder = None,
    keep_text: KeepText = None,
    encoding: shared.Encoding = None,
    output: shared.Output = None,
    device: shared.Device = None,
    as_json: shared.Json = False,
) -> None:
    """Group a table's near-duplicates, with one keeper for each group.

    \b
      retr dedupe customers.csv -o groups.xlsx
      retr dedupe articles.jsonl --keep longest --only-kept -o unique.jsonl
    """
    _check_outputs(output, save, [file, labels, matcher])
    with progress_bar("texts") as progress:
        groups = retr.dedupe(file, progress=progress, **passed_on(context, "device", "file", "only_kept"))
    if output:
        (groups.write_kept if only_kept else groups.write)(output)
    if as_json or (only_kept and not output):
        print_json(groups.kept() if only_kept else map(vars, groups))
    elif not output:
        _print_groups(groups)
    shared_groups = {member.group_id for member in groups if not member.keep}
    kept = sum(member.keep for member in groups)
    written = f" Wrote {output}." if output else ""
    notice(
        f"{count(len(groups), 'record')}: {kept:,} to keep, and {count(len(groups) - kept, 'duplicate')} in "
        f"{count(len(shared_groups), 'group')}.{written}"
    )
    _report_fit(groups.matcher, save)


def _check_outputs(output: Path | None, save: Path | None, inputs: list[str | Path | None]) -> None:
    """Before the work, so that none of it is lost."""
    if output:
        from retr.exporting import writer_for

        writer_for(output)
    taken = [Path(path).expanduser() for path in inputs if path]
    for path in filter(None, (output, save)):
        if path.is_dir() or not path.parent.is_dir():
            raise UsageError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
        if any(path.resolve() == other.resolve() for other in taken):
            raise UsageError(f"Writing {path} would overwrite another file of this run. Give another name.")
        taken.append(path)


def _print_matches(matches: "Matches") -> None:
    rows = [
        (
            *(pair.left_id, pair.right_id, rounded(pair.score), rounded(pair.probability)),
            *("yes" if pair.match else "no", excerpt(pair.left_text), excerpt(pair.right_text or "")),
        )
        for pair in matches
    ]
    print_table(("left_id", "right_id", "score", "probability", "match", "left", "right"), rows)


def _print_groups(groups: "Groups") -> None:
    """Only the records that have a duplicate, group by group."""
    sizes = Counter(member.group_id for member in groups)
    members = sorted(
        (member for member in groups if sizes[member.group_id] > 1), key=lambda m: (m.group_id, not m.keep)
    )
    rows = [(m.group_id, m.id, "yes" if m.keep else "no", rounded(m.probability), excerpt(m.text)) for m in members]
    if rows:
        print_table(("group_id", "id", "keep", "probability", "text"), rows)


def _summarise_matches(matches: "Matches", output: Path | None) -> None:
    rows = {pair.left_position for pair in matches}
    matched = Counter(pair.left_position for pair in matches if pair.match)
    pairs = f", in {count(matched.total(), 'pair')}" if matched.total() > len(matched) else ""
    notice(f"{len(matched):,} of {count(len(rows), 'left row')} matched{pairs}.{f' Wrote {output}.' if output else ''}")
    if matches.runners_up:
        notice(f"For {count(matches.runners_up, 'left row')}, a runner-up also matched. --all lists every match.")


def _report_fit(matcher: "Matcher", save: Path | None) -> None:
    if matcher.labels:
        notice(f"Probabilities are fitted on {count(matcher.labels, 'labelled pair')}.")
    else:
        notice(
            "Probabilities are estimated from scores and margins, without labels. --labels fits them to known pairs."
        )
    if matcher.min_probability != 0.5:
        notice(f"A match needs a probability of {matcher.min_probability:.4g}.")
    if save:
        matcher.save(save)
        notice(f"Wrote the fit to {save}.")
