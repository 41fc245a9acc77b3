"""Commands that compare texts and need no index: similarity and rerank."""

from typing import Annotated

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.output import excerpt, print_json, print_table, progress_bar, rounded
from retr.errors import UsageError

app = typer.Typer()


@app.command()
def similarity(
    texts: Annotated[list[str] | None, Argument(metavar="[TEXT TEXT]", help="The two texts.")] = None,
    pairs: Annotated[str | None, Option(metavar="FILE", help="Judge every pair of this table.")] = None,
    model: shared.PairModel = None,
    min_probability: Annotated[float, Option(min=0, max=1, metavar="P", help="What counts as a match.")] = 0.5,
    encoding: shared.Encoding = None,
    device: shared.Device = None,
    as_json: shared.Json = False,
) -> None:
    """Say whether two texts say the same thing.

    \b
      retr similarity "How do I reset my password?" "How can I reset the password?"
      retr similarity --pairs pairs.csv --json
    """
    if len(texts or ()) != (2 if pairs is None else 0):
        raise UsageError("Give either two texts, each in quotes, or --pairs FILE.")
    if texts:
        results = [retr.similarity(texts[0], texts[1], model=model, min_probability=min_probability)]
    else:
        with progress_bar("texts") as progress:
            results = retr.similarities(
                pairs or "", model=model, min_probability=min_probability, encoding=encoding, progress=progress
            )
    if as_json:
        print_json(map(vars, results))
    else:
        verdicts = {True: "yes", False: "no", None: "unknown"}
        rows = [
            (
                rounded(result.score),
                rounded(result.probability),
                verdicts[result.match],
                excerpt(result.first),
                excerpt(result.second),
            )
            for result in results
        ]
        print_table(("score", "probability", "match", "first", "second"), rows)


@app.command()
def rerank(
    query: Annotated[str, Argument(metavar="QUERY", help="What to look for.")],
    file: Annotated[str, Argument(metavar="FILE", help="Records, a .txt of one text a line, or - for standard input.")],
    k: Annotated[int | None, Option("-k", min=1, metavar="N", help="How many to print. Default: all.")] = None,
    model: Annotated[str | None, Option(metavar="M", help="The cross-encoder. Default: by language.")] = None,
    text: shared.Text = None,
    id: shared.Id = None,
    format: shared.Format = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The one sheet of a workbook to read.")] = None,
    encoding: shared.Encoding = None,
    device: shared.Device = None,
    as_json: shared.Json = False,
) -> None:
    """Order any texts by how well they answer a query.

    \b
      retr rerank "how do I get a refund" passages.jsonl -k 5
      git log --format=%s | retr rerank "faster start" - --format lines
    """
    with progress_bar("texts") as progress:
        ranked = retr.rerank(
            query,
            file,
            k,
            model=model,
            text=text,
            id=id,
            format=format,
            sheet=sheet,
            encoding=encoding,
            progress=progress,
        )
    if as_json:
        print_json(map(vars, ranked))
    else:
        print_table(("id", "score", "text"), [(one.id, f"{one.score:.3g}", excerpt(one.passage)) for one in ranked])
