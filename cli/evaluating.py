"""The eval commands."""

from typing import Annotated

import typer
from typer import Option

import retr
from retr.cli import options as shared
from retr.cli.output import print_json, print_table, progress_bar

app = typer.Typer(help="Measure quality against labelled data.", no_args_is_help=True)


@app.command()
def search(
    queries: Annotated[str, Option(metavar="FILE", help="Queries, each with an id and a text.")],
    qrels: Annotated[str, Option(metavar="FILE", help="Judgments, in BEIR's or TREC's form.")],
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    k: shared.Hits = 100,
    where: shared.Where = None,
    contains: shared.Contains = None,
    mode: shared.SearchMode = shared.Mode.hybrid,
    no_rerank: shared.NoRerank = False,
    min_relevance: shared.MinRelevance = None,
    per_document: shared.PerDocument = 1,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Score search on judged queries, as trec_eval would.

    \b
      retr eval search --queries queries.jsonl --qrels qrels/test.tsv
    """
    from retr.tasks.search import evaluate
    from retr.tasks.search.data import read_judgments, read_queries

    opened = retr.Index.open(index)
    with progress_bar("queries") as progress:
        result = evaluate(
            opened,
            read_queries(queries, encoding),
            read_judgments(qrels, encoding),
            k=k,
            progress=progress,
            where=where,
            contains=contains,
            mode=mode.value,
            rerank=not no_rerank,
            min_relevance=min_relevance,
            per_document=per_document,
        )
    if as_json:
        print_json([result.metrics | {"queries": len(result.per_query)}])
    else:
        rows = [(name, f"{value:.4f}") for name, value in result.metrics.items()]
        print_table(None, [*rows, ("queries", str(len(result.per_query)))])
