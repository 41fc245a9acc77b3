"""Listens on an address until told to stop."""

import logging
import socket
from contextlib import suppress

import uvicorn

from retr.errors import RetrError
from retr.index import Index
from retr.server.access import Access
from retr.server.app import create_app
from retr.server.service import Service

_LAST_SECONDS = 120  # Or a client that stalls would keep the server from ending.
_MOST_CONNECTIONS = 1000
_IDLE_SECONDS = 75  # Longer than proxies keep a connection, so that it is never closed just as one reuses it.

log = logging.getLogger(__name__)


def serve(index: Index, access: Access, port: int, max_pending: int) -> None:
    """After SIGINT or SIGTERM it accepts no more connections, and ends once those that it has are answered."""
    with _listen(access.host, port) as listener:
        Service(index).warm_up()
        config = uvicorn.Config(
            create_app(index, access, max_pending=max_pending),
            log_level="error",
            access_log=False,
            server_header=False,
            ws="none",
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_LAST_SECONDS,
        )
        host = f"[{access.host}]" if ":" in access.host else access.host
        mode = "writable" if access.writable else "read-only"
        log.info("Serving %s documents, %s, at http://%s:%d/", f"{len(index):,}", mode, host, listener.getsockname()[1])
        _quieten()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RetrError(f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets that it made.
    return listener


def _quieten() -> None:
    """What the SDK says about one call is of no use once for every request."""
    for part in ("retr.ingest", "retr.matching"):
        logging.getLogger(part).setLevel(logging.ERROR)
