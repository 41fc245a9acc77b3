"""Assembles the HTTP server."""

import mimetypes
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware

from retr.errors import RetrError
from retr.index import Index
from retr.models.runtime import cores
from retr.server import answers, failures, routes
from retr.server.access import Access, Guard
from retr.server.lanes import RETRY_SOON, Lane
from retr.server.metrics import Metering, new_registry
from retr.server.requests import MAX_BODY_BYTES
from retr.server.service import Service

MAX_PENDING = 64

_PAGE = Path(__file__).parent / "page"
_PAGE_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": answers.Problem, "description": "The request is refused, for the reason given."},
    413: {"description": f"The body is over {MAX_BODY_BYTES >> 20} MB.", "content": {"text/plain": {}}},
    503: {"model": answers.Problem, "description": "The server is busy, or cannot use its index or a model."},
}


def create_app(index: Index, access: Access | None = None, *, max_pending: int = MAX_PENDING) -> FastAPI:
    """An ASGI application. By default it is read-only, and answers only to loopback names."""
    access, service = access or Access(), Service(index)
    # Twice the cores, so that slow requests seldom hold up quick ones. The other kinds run one at a time.
    threads = {"read": 2 * cores(), "annotate": 1, "write": 1}
    lanes = {kind: Lane(count, max_pending) for kind, count in threads.items()}
    registry = new_registry(index, lanes)
    sharing = Middleware(
        CORSMiddleware, allow_origins=access.allowed_origins, allow_methods=["*"], allow_headers=["Authorization"]
    )
    app = FastAPI(
        title="retr",
        version=version("retr"),
        docs_url=None,  # Those pages load their scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[
            Middleware(Metering, registry=registry),
            *([sharing] if access.allowed_origins else []),
            Middleware(Guard, access=access),
            Middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES),
        ],
        exception_handlers={RetrError: _failed, RequestValidationError: _invalid},
    )
    documented = [Depends(HTTPBearer(auto_error=False))] if access.api_key else []  # `Guard` does the checking.
    for router in (
        routes.reading(service, lanes["read"], lanes["annotate"]),
        routes.writing(service, lanes["write"], allowed=access.writable),
    ):
        app.include_router(router, dependencies=documented, responses=_PROBLEMS)

    @app.get("/health", summary="Say that the server is up and its index opens", responses=_PROBLEMS)
    def health() -> answers.Health:
        index.snapshot()
        return answers.Health()

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    for suffix, kind in _PAGE_TYPES.items():  # Windows takes them from its registry, where they are often wrong.
        mimetypes.add_type(kind, suffix)
    app.mount("/page", StaticFiles(directory=_PAGE, follow_symlink=True), "page")  # Some installers link files.
    return app


async def _failed(request: Request, error: RetrError) -> Response:
    status, detail = failures.explain(error)
    return JSONResponse({"detail": detail}, status, RETRY_SOON if status == 503 else None)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    return JSONResponse({"detail": failures.explain_invalid(error.errors())}, 422)
