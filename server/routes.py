"""The API's routes. Each hands a request to the service, on a thread."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Body, Depends, HTTPException, Path, Query, Request, Response
from pydantic_core import to_json

from retr.limits import MAX_ID_CHARACTERS
from retr.server import answers, requests
from retr.server.lanes import Lane
from retr.server.service import Service

PathId = Annotated[str, Path(min_length=1, max_length=MAX_ID_CHARACTERS)]


async def answer(lane: Lane, request: Request, work: Callable[[], object]) -> Response:
    # FastAPI would check the result against its type again, and on the event loop.
    contents = await lane.run(lambda: to_json(work(), inf_nan_mode="null", fallback=str), request)
    return Response(contents, media_type="application/json")


def reading(service: Service, lane: Lane, annotating: Lane) -> APIRouter:
    router = APIRouter()
    for path, handle, summary in (
        ("/search", service.search, "Find the passages that best answer a query"),
        ("/search/batch", service.search_batch, "Search for each of several queries"),
        ("/similar", service.similar, "Find documents like one in the index"),
        ("/match", service.match, "Find each record's match, in the index or among candidates"),
        ("/similarity", service.similarity, "Say whether two texts say the same thing"),
        ("/similarity/batch", service.similarity_batch, "Say that of each of several pairs"),
        ("/rerank", service.rerank, "Order texts by how well they answer a query"),
        ("/annotate", service.annotate, "Run enrichment stages on a text"),
        ("/annotate/batch", service.annotate_batch, "Run them on each of several texts"),
        ("/facets", service.facets, "Count the commonest values of fields"),
        ("/documents/query", service.documents, "Get documents by id or filter, with their annotations"),
    ):
        _add_post(router, annotating if path.startswith("/annotate") else lane, path, handle, summary)

    @router.get("/info", response_model=answers.Described, summary="Describe the index")
    async def info(request: Request) -> Response:
        return await answer(lane, request, service.describe)

    @router.get("/documents", response_model=answers.Listed, summary="List documents")
    async def list_documents(request: Request, page: Annotated[requests.Page, Query()]) -> Response:
        return await answer(lane, request, partial(service.documents, requests.Listing(**page.options())))

    @router.get("/documents/{id:path}", response_model=requests.Record, summary="Get a record as it was given")
    async def get(request: Request, id: PathId) -> Response:
        return await answer(lane, request, partial(service.record, id))

    return router


def writing(service: Service, lane: Lane, *, allowed: bool) -> APIRouter:
    async def require_writing() -> None:
        if not allowed:
            raise HTTPException(403, "The server is read-only. Start it with --write to allow changes.")

    router = APIRouter(dependencies=[Depends(require_writing)])
    _add_post(router, lane, "/documents", service.upsert, "Add records, in place of any with their ids")
    _add_post(router, lane, "/documents/delete", service.delete, "Delete documents by id or filter")

    @router.put("/documents/{id:path}", response_model=answers.Written, summary="Add or replace one record")
    async def put(request: Request, id: PathId, record: Annotated[requests.Record, Body()]) -> Response:
        return await answer(lane, request, partial(service.put, id, record))

    @router.delete("/documents/{id:path}", response_model=answers.Deleted, summary="Delete one document")
    async def delete_one(request: Request, id: PathId) -> Response:
        return await answer(lane, request, lambda: service.delete(requests.Delete(ids=[service.get(id).id])))

    return router


def _add_post(router: APIRouter, lane: Lane, path: str, handle: Callable[[Any], object], summary: str) -> None:
    """The handler's own types say what the route takes and gives."""

    async def route(request: Request, asked: Any) -> Response:
        return await answer(lane, request, partial(handle, asked))

    types = get_type_hints(handle)
    route.__annotations__["asked"] = types["asked"]
    router.post(path, response_model=types["return"], summary=summary, name=handle.__name__)(route)
