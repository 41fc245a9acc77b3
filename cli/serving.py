"""The commands that keep an index open for other programs."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import retr
from retr.cli import options as shared

app = typer.Typer()

Scope = Annotated[
    str | None, Option(metavar="SQL", help="Serve only the documents for which this DuckDB expression holds.")
]


@app.command()
def serve(
    index: shared.IndexPath = shared.DEFAULT_INDEX,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs $RETR_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    where: Scope = None,
    write: Annotated[bool, Option("--write", help="Let clients add and delete documents.")] = False,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients use, as behind a proxy.")
    ] = None,
    allow_origin: Annotated[list[str] | None, Option(metavar="URL", help="A web site that may call the API.")] = None,
    max_pending: Annotated[int, Option(min=1, metavar="N", help="Answer 503 beyond this many requests at once.")] = 64,
    device: shared.Device = None,
    wait: shared.Wait = 60,
) -> None:
    """Serve an index over HTTP, with a page to explore it.

    \b
      retr serve
      RETR_API_KEY=... retr serve --host 0.0.0.0 --write --where "team = 'support'"
    """
    from retr.server.access import Access

    # Not an option, since other users can read a process's arguments.
    key = os.environ.get("RETR_API_KEY")
    access = Access(host, key, write, tuple(allow_host or ()), tuple(allow_origin or ()))
    opened = _open(index, where, wait)
    from retr.server import running

    running.serve(opened, access, port, max_pending)


@app.command()
def mcp(index: shared.IndexPath = shared.DEFAULT_INDEX, where: Scope = None) -> None:
    """Give an assistant search, get and match as MCP tools, over standard input and output.

    \b
      retr mcp --index /path/to/docs.retr
    """
    opened = _open(index, where, 0)
    from retr.server.tools import create_tools

    logging.getLogger("retr").propagate = False  # The MCP library adds a handler that would repeat each line.
    create_tools(opened).run()


def _open(path: Path, where: str | None, wait: float) -> "retr.Index":
    index = retr.Index.open(path, wait=wait)
    return index if where is None else index.within(where)
