"""Counts and times requests for Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retr.index import Index
from retr.server.lanes import Lane


def new_registry(index: Index, lanes: dict[str, Lane]) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("retr_documents", "Documents that can be found.", registry=registry).set_function(index.count)
    pending = Gauge("retr_pending_requests", "Requests that are running or waiting.", ["kind"], registry=registry)
    for kind, lane in lanes.items():
        pending.labels(kind).set_function(lambda lane=lane: lane.pending)  # type: ignore[misc]
    return registry


class Metering:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter("retr_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram("retr_request_seconds", "Time to answer.", ["route"], registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            # By the route's name: a path may hold an id, and a client can make up any number of them.
            route = getattr(scope.get("route"), "name", "other")
            self._requests.labels(route, status).inc()
            self._seconds.labels(route).observe(time.perf_counter() - began)
