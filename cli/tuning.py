"""The tune command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import retr
from retr.cli import options as shared
from retr.cli.output import notice, print_json, print_table, progress_bar
from retr.errors import UsageError

if TYPE_CHECKING:
    from retr.tasks.search.tuning import Stage

app = typer.Typer()


@app.command()
def tune(
    queries: Annotated[str | None, Option(metavar="FILE", help=shared.QUERIES_HELP)] = None,
    qrels: Annotated[str | None, Option(metavar="FILE", help=shared.QRELS_HELP)] = None,
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    reset: Annotated[bool, Option("--reset", help="Go back to the default setting.")] = False,
    dry_run: shared.DryRun = False,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Choose how search mixes its stages from judged queries, and keep that if it beats the default.

    \b
      retr tune --queries queries.jsonl --qrels qrels/train.tsv
    """
    if reset and not (queries or qrels or dry_run):
        retr.Index.open(index).store_tuning(None)
        notice("Searches use the default setting.")
        return
    if reset or not (queries and qrels):
        raise UsageError("Give either --queries and --qrels, or --reset alone.")
    from retr.tasks.search import tune
    from retr.tasks.search.data import read_judgments, read_queries

    opened, texts, judgments = retr.Index.open(index), read_queries(queries, encoding), read_judgments(qrels, encoding)
    with progress_bar("searches") as progress:
        result = tune(opened, texts, judgments, store=not dry_run, progress=progress)
    if as_json:
        print_json([asdict(result)])
    else:
        print_table(("stage", "ndcg@10", "ms a query", "over", "gain", "95% interval"), map(_row, result.stages))
    setting = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in vars(result.best).items())
    if result.is_better:
        notice(f"{'Stored' if result.stored else 'Would store'}: {setting}.")
    else:
        notice("No setting clearly beat the default on held-out queries, so nothing is changed.")


def _row(stage: "Stage") -> list[str]:
    gain = [stage.over, f"{stage.gain:+.4f}", "{:+.4f} to {:+.4f}".format(*stage.interval)] if stage.over else [""] * 3
    return [stage.name, f"{stage.ndcg:.4f}", f"{stage.milliseconds:.1f}", *gain]
