"""An index as tools for a language model, over the Model Context Protocol. None of them changes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from retr.errors import RetrError
from retr.index import Index
from retr.layout import SECTIONS_FIELD
from retr.server import answers, failures, requests
from retr.server.service import Service

# A model's context is short.
_MOST_HITS = 50
_PAGE_CHARACTERS = 20_000
_MOST_FIELDS = 60

Count = Annotated[int, Field(ge=1, le=_MOST_HITS)]


@dataclass(frozen=True)
class Page:
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    next_start: int | None


def create_tools(index: Index) -> MCPServer:
    service = Service(index)
    about = service.describe()
    fields = ", ".join(f"{name} ({kind})" for name, kind in list(about.fields.items())[:_MOST_FIELDS])
    server = MCPServer(
        "retr",
        version=version("retr"),
        instructions=f"A searchable collection of documents. Filters can use these fields: {fields}.",
        log_level="WARNING",
    )
    tool = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))

    @tool
    def search(
        query: requests.Query, k: Count = 5, filter: requests.Filter = None, contains: requests.Query | None = None
    ) -> answers.Found:
        """Find the passages that best answer a query, by meaning and by keyword. `contains` is an exact phrase that
        they must have. Even nonsense has a best hit, so read them. `get` gives a hit's whole document."""
        with _explained():
            return service.search(requests.Search(query=query, k=k, filter=filter, contains=contains))

    @tool
    def get(id: requests.Id, start: Annotated[int, Field(ge=0)] = 0) -> Page:
        """Read a document by its id. A long one comes in parts: give `next_start`, or a hit's `start`, as `start`."""
        with _explained():
            document = service.get(str(id))
        end, shown = start + _PAGE_CHARACTERS, (document.title, document.text)
        metadata = {n: value for n, value in document.record.items() if n != SECTIONS_FIELD and value not in shown}
        return Page(
            document.id, document.title, document.text[start:end], metadata, end if end < len(document.text) else None
        )

    @tool
    def match(
        texts: Annotated[list[requests.Query], Field(min_length=1, max_length=_MOST_HITS)],
        k: Count = 1,
        filter: requests.Filter = None,
    ) -> answers.Matched:
        """For each text, such as a name or a question, find the document that says the same thing, with the
        probability that it does. Where `match` is false, there is none."""
        with _explained():
            return service.match(requests.Match(records=[*texts], k=k, filter=filter))

    return server


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RetrError as error:
        raise ToolError(failures.explain(error)[1]) from error
