"""Who may reach the server, and the checks that hold them to it."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retr.errors import UsageError

SHORTEST_KEY = 16

_OPEN_PATHS = ("/", "/health", "/openapi.json")  # With the page's files. None of them tells of any document.
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    """The address that the server listens on."""
    api_key: str | None = None
    writable: bool = False
    allowed_hosts: tuple[str, ...] = ()
    """Other names by which clients know it, as behind a proxy."""
    allowed_origins: tuple[str, ...] = ()
    """Web pages that may call it."""

    def __post_init__(self) -> None:
        key = self.api_key
        if key is not None and not (len(key) >= SHORTEST_KEY and key.isascii() and key.split() == [key]):
            raise UsageError(f"An API key is at least {SHORTEST_KEY} ASCII characters, with no spaces.")
        if key is None and not is_loopback(self.host):
            raise UsageError(f"Other machines can reach {self.host!r}, so serving there needs a key. Set RETR_API_KEY.")
        for origin in self.allowed_origins:
            if origin.partition("://")[2] != _address_in(origin) or not _address_in(origin):
                raise UsageError(f"An origin is a scheme and a host, such as https://app.example.com, not {origin!r}.")

    def admits_host(self, header: str) -> bool:
        """A page that points its own name at this machine still sends that name."""
        if not (self.allowed_hosts or is_loopback(self.host)):
            return True  # The names of such an address are not known, and it has a key.
        name = _name_in(header)
        return is_loopback(name) or name in map(_name_in, self.allowed_hosts)

    def admits_caller(self, headers: Headers) -> bool:
        """Browsers say which page a request comes from. Other clients say nothing."""
        if (origin := headers.get("origin")) is not None:
            return origin in self.allowed_origins or _address_in(origin) == headers.get("host", "").lower()
        return headers.get("sec-fetch-site", "none") in ("none", "same-origin")

    def admits_key(self, header: str) -> bool:
        scheme, _, key = header.partition(" ")
        return self.api_key is None or (
            scheme.lower() == "bearer" and secrets.compare_digest(key.strip().encode(), self.api_key.encode())
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address_in(url: str) -> str | None:
    try:
        return urlsplit(url).netloc.lower() or None
    except ValueError:
        return None


def _name_in(address: str) -> str:
    try:
        return urlsplit(f"//{address}").hostname or ""
    except ValueError:
        return ""


class Guard:
    """Refuses before any of a request's body is read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        access, headers = self._access, Headers(scope=scope)
        if not access.admits_host(headers.get("host", "")):
            return JSONResponse({"detail": "The server does not go by that name. --allow-host adds one."}, 403)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path in _OPEN_PATHS or path.startswith("/page/"):
            return None
        if not access.admits_caller(headers):
            return JSONResponse({"detail": "Other web pages may not call the server. --allow-origin adds one."}, 403)
        if not access.admits_key(headers.get("authorization", "")):
            detail = "Send the API key in the header `Authorization: Bearer KEY`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None
