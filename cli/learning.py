"""The commands that train and score the enrichment models."""

import time
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from retr.cli import options as shared
from retr.cli.keywords import passed_on
from retr.cli.output import count, notice, print_json, print_table, progress_bar
from retr.cli.runs import resumable

if TYPE_CHECKING:
    from retr.tasks.learning.folder import Trained
    from retr.tasks.learning.schedule import Schedule

train_app, eval_app = typer.Typer(), typer.Typer()

Output = Annotated[Path, Option("-o", "--output", metavar="DIR", help="Where to put the model.")]
Dev = Annotated[
    list[str] | None, Option(metavar="FILE", help="What to choose the best weights on. Default: a tenth of TRAIN.")
]
Layers = Annotated[int | None, Option(min=1, metavar="N", help="Keep only the base's first N layers, for speed.")]
Rank = Annotated[int, Option(min=1, metavar="N", help="The rank of the adapter over the base.")]
Epochs = Annotated[int | None, Option(min=1, metavar="N", help="Passes over the data.")]
Minutes = Annotated[float | None, Option(metavar="M", help="Wind down within this time, even if epochs are left.")]
BatchWords = Annotated[int | None, Option(min=1, metavar="N", help="About how many words a step learns from.")]
HeadRate = Annotated[float | None, Option(metavar="R", help="The learning rate above the encoder.")]
EncoderRate = Annotated[float | None, Option(metavar="R", help="The encoder's learning rate.")]
Checks = Annotated[int | None, Option(min=1, metavar="N", help="How often to score the dev set.")]
Seed = Annotated[int, Option(metavar="N", help="The seed of every random choice.")]
Model = Annotated[str | None, Option(metavar="DIR", help="A folder from `retr train`. Default: the shipped one.")]


@train_app.command("pos")
def train_pos(
    context: typer.Context,
    files: Annotated[list[str], Argument(metavar="TRAIN...", help="CoNLL-U, or columns of a word and its tags.")],
    output: Output,
    dev: Dev = None,
    base: Annotated[
        str | None, Option(metavar="M", help="A transformer: a Hugging Face name or a folder. Default: a BiLSTM.")
    ] = None,
    vectors: Annotated[str | None, Option(metavar="FILE", help="Word vectors for the BiLSTM, as text.")] = None,
    layers: Layers = None,
    rank: Rank = 32,
    epochs: Epochs = None,
    minutes: Minutes = None,
    batch_words: BatchWords = None,
    head_rate: HeadRate = None,
    encoder_rate: EncoderRate = None,
    checks: Checks = None,
    seed: Seed = 0,
    language: shared.Language = None,
    device: shared.Device = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Train a part-of-speech tagger. After a stop, the same command goes on from there.

    \b
      retr train pos de-train.conllu --dev de-dev.conllu -o german-pos
      retr train pos en-train.conllu --base FacebookAI/roberta-base -o large-pos
    """
    from retr.tasks import pos

    run_training("pos", pos.train, pos.TRANSFORMER_SCHEDULE if base else pos.BILSTM_SCHEDULE, context)


@train_app.command("coref")
def train_coref(
    context: typer.Context,
    files: Annotated[
        list[str], Argument(metavar="TRAIN...", help="CoNLL-2012, CorefUD, jsonlines, GAP or Korean JSON.")
    ],
    output: Output,
    dev: Dev = None,
    base: Annotated[
        str | None, Option(metavar="M", help="A transformer: a Hugging Face name or a folder. Default: by language.")
    ] = None,
    max_width: Annotated[int, Option(min=1, metavar="N", help="The most words in a mention.")] = 40,
    speakers: Annotated[bool, Option(help="Learn from who speaks, where the data says.")] = True,
    genres: Annotated[bool, Option("--genres", help="Learn from each document's genre.")] = False,
    refine: Annotated[bool, Option("--refine", help="Score each span again in the light of its antecedents.")] = False,
    layers: Layers = None,
    rank: Rank = 32,
    epochs: Epochs = None,
    minutes: Minutes = None,
    batch_words: BatchWords = None,
    head_rate: HeadRate = None,
    encoder_rate: EncoderRate = None,
    checks: Checks = None,
    seed: Seed = 0,
    language: shared.Language = None,
    device: shared.Device = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Train a coreference model. After a stop, the same command goes on from there.

    \b
      retr train coref train.conll --dev dev.conll -o my-coref
      retr train coref korean.json --minutes 60 -o korean-coref
    """
    from retr.tasks import coref

    run_training("coref", coref.train, coref.SCHEDULE, context)


@eval_app.command("pos")
def eval_pos(
    file: Annotated[str, Argument(metavar="FILE", help="CoNLL-U, or columns of a word and its tags.")],
    model: Model = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Score a tagger on the file's own words: overall, on unknown words, and by its commonest mistakes.

    \b
      retr eval pos en_ewt-ud-test.conllu
    """
    from retr.tasks import pos

    with progress_bar("sentences") as progress:
        result = pos.evaluate(file, model=model, encoding=encoding, progress=progress)
    counts = {"words": result.words, "unknown_words": result.unknown_words}
    if as_json:
        print_json([result.metrics | counts | {"confusions": list(map(asdict, result.confusions))}])
        return
    print_table(None, [*((name, f"{v:.4f}") for name, v in result.metrics.items() if v is not None), *counts.items()])
    if result.confusions:
        print()
        print_table(("layer", "gold", "predicted", "count"), [list(vars(each).values()) for each in result.confusions])


@eval_app.command("coref")
def eval_coref(
    file: Annotated[str, Argument(metavar="FILE", help="CoNLL-2012, CorefUD, jsonlines, GAP or Korean JSON.")],
    model: Model = None,
    predicted: Annotated[str | None, Option(metavar="FILE", help="Score another system's output instead.")] = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Score a coreference model. Singletons count if the file labels them.

    \b
      retr eval coref test.conll --model my-coref
      retr eval coref test.conll --predicted output.conll
    """
    from retr.tasks import coref

    with progress_bar("documents") as progress:
        result = coref.evaluate(file, model=model, predicted=predicted, encoding=encoding, progress=progress)
    if as_json:
        details = {name: asdict(score) for name, score in result.scores.items()}
        facts = {"documents": result.documents, "singletons": result.singletons, "scores": details}
        print_json([result.metrics | facts])
        return
    rows = [(name, *(f"{v:.4f}" for v in (s.recall, s.precision, s.f1))) for name, s in result.scores.items()]
    mean = [("conll_f1", "", "", f"{result.f1:.4f}")] if "conll_f1" in result.metrics else []
    print_table(("metric", "recall", "precision", "f1"), rows + mean)
    notice(f"{count(result.documents, 'document')}, labelled {'with' if result.singletons else 'without'} singletons.")


def run_training(
    task: str, train: Callable[..., "Trained"], usual: "Schedule", context: typer.Context, *own: str
) -> None:
    """Options that are a schedule's change the usual one. The rest, but the command's `own`, go to `train`."""
    given, scheduled = context.params, [field.name for field in fields(usual)]
    schedule = replace(usual, **{name: given[name] for name in scheduled if given.get(name) is not None})
    began = time.monotonic()
    with resumable("The last checkpoint is safe"), progress_bar("percent") as progress:
        options = passed_on(context, "files", *scheduled, *own)
        trained = train(given["files"], given["output"], schedule=schedule, progress=progress, **options)
    minutes = (time.monotonic() - began) / 60
    notice(f"Trained in {minutes:.1f} min, with dev score {trained.dev_score:.4f}. Use --enrich {task}={trained.path}.")
    if given["as_json"]:
        print_json([asdict(trained)])
