"""The commands that train, score and talk to a dialogue model."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from retr.cli import learning
from retr.cli import options as shared
from retr.cli.output import count, notice, print_json, print_table, printable, progress_bar
from retr.errors import UsageError

if TYPE_CHECKING:
    from retr.tasks.dialogue import Reply

app, train_app, eval_app = typer.Typer(), typer.Typer(), typer.Typer()

_FORMS = "JSON Lines, MultiWOZ 2.1 or CamRest676."
_RESET, _QUIT = "/reset", "/quit"

Model = Annotated[
    str | None, Option(metavar="DIR", help="A folder from `retr train dialogue`. Default: the shipped one.")
]
Tables = Annotated[
    list[str] | None,
    Option("--db", metavar="TABLE", help="A table, a folder of them, or DOMAIN=TABLE. Default: those beside the data."),
]
Domains = Annotated[
    list[str] | None, Option("--domain", metavar="NAME", help="Keep only conversations within these domains.")
]


@app.command(options_metavar="--db TABLE [OPTIONS]")
def chat(
    db: Annotated[
        list[str], Option(metavar="TABLE", help="A table file, a folder of them, an index, or DOMAIN=TABLE.")
    ],
    more: Annotated[list[str] | None, Argument(metavar="[TABLE]...", help="More tables.")] = None,
    model: Model = None,
    column: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Give a column the name that the model knows.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Show each turn's state, query and rows.")] = False,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Converse over tables, a turn a line.

    \b
      retr chat --db examples/restaurant.csv --explain
      retr chat --db restaurant=places.xlsx --model my-model --column cuisine=food
    """
    from retr.tasks.dialogue import Chat

    pairs = [pair.partition("=") for pair in column or ()]
    if bad := next((old for old, _, new in pairs if not (old and new)), None):
        raise UsageError(f"--column takes OLD=NEW, such as cuisine=food, and not {bad!r}.")
    talk = Chat([*db, *(more or ())], model=model, columns={old: new for old, _, new in pairs}, encoding=encoding)
    notice(f"Ask about: {', '.join(talk.domains)}. {_RESET} starts again, and {_QUIT} ends.")
    for line in _lines():
        if line == _QUIT:
            break
        if line == _RESET:
            talk.reset()
        elif as_json:
            print_json([asdict(talk.say(line))])
        else:
            reply = talk.say(line)
            print(printable("\n".join([*(_explanation(reply) if explain else ()), reply.text])))
        sys.stdout.flush()


@train_app.command("dialogue")
def train_dialogue(
    context: typer.Context,
    files: Annotated[list[str], Argument(metavar="TRAIN...", help=_FORMS)],
    output: learning.Output,
    dev: learning.Dev = None,
    db: Tables = None,
    domains: Domains = None,
    base: Annotated[
        str | None, Option(metavar="M", help="A T5-style or GPT-2-style model, by name or folder. Default: t5-small.")
    ] = None,
    rank: learning.Rank = 40,
    epochs: learning.Epochs = None,
    minutes: learning.Minutes = None,
    batch_words: learning.BatchWords = None,
    rate: Annotated[float | None, Option(metavar="R", help="The learning rate.")] = None,
    checks: learning.Checks = None,
    seed: learning.Seed = 0,
    language: shared.Language = None,
    device: shared.Device = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Train a dialogue model. After a stop, the same command goes on from there.

    \b
      retr train dialogue train.jsonl --dev dev.jsonl --db flights.csv -o flight-model
      retr train dialogue multiwoz/data.json --domain hotel --base distilbert/distilgpt2 -o hotel-model
    """
    from retr.tasks import dialogue

    usual = dialogue.SCHEDULE if rate is None else replace(dialogue.SCHEDULE, head_rate=rate, encoder_rate=rate)
    learning.run_training("dialogue", dialogue.train, usual, context, "rate")


@eval_app.command("dialogue")
def eval_dialogue(
    files: Annotated[list[str], Argument(metavar="FILE...", help=_FORMS)],
    model: Model = None,
    db: Tables = None,
    domains: Domains = None,
    predictions: Annotated[
        str | None, Option(metavar="FILE", help="Score this output of another system, and not the model's.")
    ] = None,
    replies: Annotated[bool, Option(help="Write and score replies too, which takes longer than the states.")] = True,
    device: Annotated[str | None, Option(metavar="D", help="cuda runs the model in torch. Default: cpu.")] = None,
    encoding: shared.Encoding = None,
    as_json: shared.Json = False,
) -> None:
    """Score a dialogue model's states and, where the data has them, its replies and goals.

    \b
      retr eval dialogue test.jsonl --db flights.csv --model flight-model
      retr eval dialogue multiwoz/data.json --predictions augpt.json
    """
    from retr.tasks import dialogue

    with progress_bar("conversations") as progress:
        result = dialogue.evaluate(
            files,
            model=model,
            db=db or None,
            domains=domains or (),
            predictions=predictions,
            replies=replies,
            device=device,
            encoding=encoding,
            progress=progress,
        )
    if as_json:
        print_json([result.metrics | {"dialogues": result.dialogues, "turns": result.turns}])
        return
    print_table(None, [(name, f"{value:.4f}") for name, value in result.metrics.items()])
    notice(f"{count(result.dialogues, 'conversation')}, {count(result.turns, 'turn')}.")


def _lines() -> Iterator[str]:
    if not sys.stdin.isatty():
        given = (line.decode(errors="replace").lstrip("\ufeff").strip() for line in sys.stdin.buffer)
        yield from filter(None, given)
        return
    with suppress(ImportError):
        import readline  # noqa: F401  Importing it gives `input` line editing and a history.
    try:
        while True:
            if line := input("> ").strip():
                yield line
    except (EOFError, KeyboardInterrupt):
        print()


def _explanation(reply: "Reply") -> Iterator[str]:
    from retr.tasks.dialogue.prompts import write_state

    yield f"  state       {write_state(reply.state)}"
    if reply.matches is not None:
        where = " AND ".join(f"{column} {comparison} {value!r}" for column, comparison, value in reply.query)
        yield f"  query       {reply.domain}{' WHERE ' * bool(where)}{where}: {count(reply.matches, 'row')}"
    yield from (f"  row         {' | '.join(row.values())}" for row in reply.rows)
    if reply.confidence is not None:
        yield f"  acts        {', '.join(reply.acts) or 'none'}"
        yield f"  template    {reply.template}"
        yield f"  confidence  {reply.confidence:.2f}"
