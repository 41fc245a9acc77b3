"""Assembles the commands, and turns errors into one message and an exit status."""

import atexit
import errno
import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from retr.cli import (
    annotating,
    checking,
    conversing,
    evaluating,
    indexing,
    inspecting,
    learning,
    matching,
    searching,
    serving,
    texts,
    training,
    tuning,
)
from retr.cli.output import NoticeHandler, notice
from retr.errors import RetrError, UsageError

app = typer.Typer(
    name="retr",
    help="Semantic search and matching from one install. Start with `retr index FILE`, then `retr search QUERY`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for commands in (indexing.app, searching.app, inspecting.app, checking.app, texts.app, matching.app, tuning.app):
    app.add_typer(commands)
for commands in (annotating.app, conversing.app, serving.app):
    app.add_typer(commands)
for module in (learning, conversing):
    training.app.add_typer(module.train_app)
    evaluating.app.add_typer(module.eval_app)
app.add_typer(training.app, name="train")
app.add_typer(evaluating.app, name="eval")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"retr {version('retr')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def run() -> None:
    # A search is mostly imports, and collecting garbage during them and again at exit adds a fifth to it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("retr")
    log.addHandler(NoticeHandler())
    log.setLevel(logging.DEBUG if os.environ.get("RETR_DEBUG") else logging.INFO)
    try:
        try:
            app(windows_expand_args=False)  # It would rewrite queries, and make each file of a glob a source.
        finally:
            sys.stdout.flush()
    except RetrError as error:
        log.debug("The error's origin:", exc_info=True)
        notice(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
        is_closed_pipe = isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)
        if not is_closed_pipe:
            notice(f"Error: {error}")
        sys.exit(1)
