"""The search command."""

import json
import sys
from contextlib import nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.output import notice, print_json, printable, progress_bar
from retr.errors import InputError, UsageError

if TYPE_CHECKING:
    from retr.ranking.hits import Hit, Hits

app = typer.Typer()


@app.command()
def search(
    query: Annotated[str | None, Argument(metavar="[QUERY]", help="What to look for.")] = None,
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    k: shared.Hits = 10,
    where: shared.Where = None,
    contains: shared.Contains = None,
    speaker: shared.Speaker = None,
    mode: shared.SearchMode = shared.Mode.hybrid,
    no_rerank: shared.NoRerank = False,
    min_relevance: shared.MinRelevance = None,
    per_document: shared.PerDocument = 1,
    context: shared.Context = 0,
    explain: Annotated[bool, Option("--explain", help="Show each stage's score and time.")] = False,
    queries: Annotated[str | None, Option(metavar="FILE", help="Run every query of this file.")] = None,
    vector: Annotated[
        str | None, Option(metavar="JSON", help="The query's vector, as a list of numbers; - reads standard input.")
    ] = None,
    device: shared.Device = None,
    encoding: shared.Encoding = None,
    trec: Annotated[bool, Option("--trec", help="Print a TREC run, for trec_eval.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Find the documents that best answer a query.

    \b
      retr search "why is my bread flat" -k 5
      retr search "refund" --where "year >= 2024 AND 'billing' IN tags"
      retr search --queries queries.jsonl --trec > run.txt
    """
    if (query is None and vector is None) == (queries is None):
        raise UsageError("Give either a QUERY, a --vector or both, or else --queries FILE.")
    if trec and as_json:
        raise UsageError("Give either --trec or --json.")
    opened = retr.Index.open(index)
    options: dict[str, Any] = {
        "k": k,
        "where": where,
        "contains": contains,
        "speaker": speaker,
        "mode": mode.value,
        "rerank": not no_rerank,
        "min_relevance": min_relevance,
        "per_document": per_document,
        "context": context,
        "explain": explain,
    }

    def show(query_id: str | None, text: str, hits: "Hits") -> None:
        if trec:
            _print_trec(query_id or "1", hits)
        elif as_json:
            print_json(_to_json(query_id, hit, hits) for hit in hits)
        else:
            from retr.cli.hits import print_hits

            print_hits(opened, query_id, text, hits, whole=context > 0)
        if explain:
            notice("Time: " + ", ".join(f"{stage} {time:.1f} ms" for stage, time in hits.timings.items()))
        if not hits:
            why = " No document passes the filter." if where and not opened.count(where) else ""
            notice(f"No results{'' if query_id is None else f' for query {query_id}'}.{why}")

    if queries is None:
        show(None, query or "", opened.search(query, vector=vector and _numbers(vector), **options))
    else:
        from retr.progress import no_progress
        from retr.tasks.search.data import read_queries
        from retr.tasks.search.evaluation import run_queries

        texts = read_queries(queries, encoding)
        with nullcontext(no_progress) if sys.stdout.isatty() else progress_bar("queries") as progress:
            for query_id, hits in run_queries(opened, texts, progress, **options):
                show(query_id, texts[query_id], hits)


def _numbers(written: str) -> Any:
    try:
        return json.loads(sys.stdin.buffer.read() if written == "-" else written)
    except (ValueError, RecursionError):
        raise UsageError("--vector takes a JSON list of numbers, such as [0.1, 0.2].") from None


def _to_json(query_id: str | None, hit: "Hit", hits: "Hits") -> dict[str, Any]:
    line: dict[str, Any] = ({} if query_id is None else {"query_id": query_id}) | vars(hit)
    del line["explanation"]
    if hit.explanation:
        line |= {"explanation": asdict(hit.explanation), "timings": hits.timings}
    return line


def _print_trec(query_id: str, hits: "Hits") -> None:
    from retr.tasks.search.evaluation import best_scores

    for rank, (identifier, score) in enumerate(best_scores(hits).items(), 1):
        for name in (query_id, identifier):
            if name.split() != [name]:
                raise InputError(f"A TREC run cannot hold the id {name!r}, which has a space. Use --json.")
        print(printable(f"{query_id} Q0 {identifier} {rank} {score!r} retr"))
