"""The eval commands."""

from typing import Annotated

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.output import print_metrics, progress_bar

app = typer.Typer(help="Measure quality against labelled data.", no_args_is_help=True)


@app.command()
def search(
    queries: Annotated[str, Option(metavar="FILE", help=shared.QUERIES_HELP)],
    qrels: Annotated[str, Option(metavar="FILE", help=shared.QRELS_HELP)],
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    k: shared.Hits = 100,
    where: shared.Where = None,
    contains: shared.Contains = None,
    speaker: shared.Speaker = None,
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
            speaker=speaker,
            mode=mode.value,
            rerank=not no_rerank,
            min_relevance=min_relevance,
            per_document=per_document,
        )
    print_metrics(result.metrics | {"queries": len(result.per_query)}, as_json=as_json)


@app.command()
def pairs(
    file: Annotated[str, Argument(metavar="FILE", help="Pairs of texts, labelled 0 and 1 or on a scale.")],
    model: shared.PairModel = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Score a model's verdicts on labelled pairs.

    \b
      retr eval pairs test.jsonl --model my-encoder
    """
    from retr.tasks.similarity import evaluate

    with progress_bar("texts") as progress:
        metrics = evaluate(file, model=model, encoding=encoding, progress=progress)
    print_metrics(metrics, as_json=as_json)


@app.command()
def match(
    predicted: Annotated[str, Argument(metavar="PREDICTED", help="What `retr match` or `retr dedupe` wrote.")],
    gold: Annotated[str, Argument(metavar="GOLD", help="The true pairs of ids.")],
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Score matches or duplicates against the true pairs.

    top1 is how often a row that has a match gets one first. predicted and true count pairs.

    \b
      retr eval match joined.csv mapping.csv
    """
    from retr.tasks.similarity import evaluate_matches

    print_metrics(evaluate_matches(predicted, gold, encoding=encoding), as_json=as_json)
