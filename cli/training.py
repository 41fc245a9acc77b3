"""The commands that train an encoder or a re-ranker."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from retr.cli import options as shared
from retr.cli.keywords import passed_on
from retr.cli.output import notice, print_json, print_table, progress_bar
from retr.cli.runs import resumable

app = typer.Typer(help="Train a model on your own labelled data.", no_args_is_help=True)


def _command(kind: Literal["encoder", "reranker"]) -> Callable[..., None]:
    def command(
        context: typer.Context,
        train: Annotated[
            str,
            Argument(metavar="TRAIN", help="Pairs of texts, a folder in BEIR's layout, or judgments for --queries."),
        ],
        output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where to write the model.")],
        dev: Annotated[str | None, Option(metavar="FILE", help="As TRAIN. Default: a tenth of it, held out.")] = None,
        base: Annotated[str | None, Option(metavar="M", help="The model to start from. Default: by language.")] = None,
        queries: Annotated[str | None, Option(metavar="FILE", help="The queries that TRAIN judges.")] = None,
        corpus: Annotated[str | None, Option(metavar="FILE", help="Their documents: a file, or an index.")] = None,
        epochs: Annotated[int, Option(min=1, metavar="N", help="Passes over the data.")] = 3,
        batch_size: Annotated[int, Option(min=1, metavar="N", help="Examples in a step.")] = 32,
        learning_rate: Annotated[
            float | None, Option(metavar="R", help="At its peak. Default: 5e-5, or 2e-5 for an encoder on 0/1 pairs.")
        ] = None,
        max_tokens: Annotated[int, Option(min=8, metavar="N", help="Cut longer texts, in training only.")] = 256,
        margin: Annotated[
            float,
            Option(
                min=-1,
                max=1,
                metavar="C",
                help="The cosine to push 0/1 pairs' negatives under.",
                hidden=kind != "encoder",
            ),
        ] = 0.3,
        minutes: Annotated[float | None, Option(metavar="N", help="Wind down by then, even with epochs left.")] = None,
        seed: Annotated[int, Option(metavar="N", help="For the split, the order and the dropout.")] = 0,
        device: shared.Device = None,
        overwrite: Annotated[bool, Option("--overwrite", help="Replace the trained model in DIR when done.")] = False,
        encoding: shared.Encoding = None,
        as_json: shared.Json = False,
    ) -> None:
        from retr.tasks import similarity

        with resumable("The last checkpoint is safe"), progress_bar("percent") as progress:
            trained = similarity.train(train, output, kind=kind, progress=progress, **passed_on(context, "train"))
        if as_json:
            print_json([vars(trained)])
        else:
            rows = [(name, f"{trained.before[name]:.4f}", f"{value:.4f}") for name, value in trained.after.items()]
            print_table(("on dev", "before", "after"), rows)
        notice(f"Wrote {output}. Use it with --{'model' if kind == 'encoder' else 'reranker'} {output}.")

    return command


app.command(
    "encoder",
    help="""Fine-tune a bi-encoder. After a stop, the same command goes on from the last checkpoint.

    \b
      retr train encoder pairs.jsonl -o my-encoder
      retr train encoder qrels.tsv --queries queries.jsonl --corpus .retr -o my-encoder
    """,
)(_command("encoder"))
app.command(
    "reranker",
    help="""Fine-tune a cross-encoder, on the same files as an encoder.

    \b
      retr train reranker pairs.jsonl -o my-reranker
    """,
)(_command("reranker"))
