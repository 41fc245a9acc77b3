"""What a client is told when a request fails."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from retr import errors
from retr.errors import RetrError
from retr.text.mending import well_formed

_STATUSES: dict[type[errors.RetrError], int] = {
    errors.DocumentNotFoundError: 404,
    errors.OutOfScopeError: 403,
    errors.SettingsError: 409,
    errors.InputError: 422,
    errors.QueryError: 422,
    errors.UsageError: 422,
}
_UNAVAILABLE: dict[type[errors.RetrError], str] = {
    errors.IndexLockedError: "Another process is writing to the index. Nothing was changed. Try again.",
    errors.ModelError: "A model cannot be loaded. The server's log says why.",
    errors.StageError: "An enrichment stage failed. The server's log says why.",
    errors.RetrError: "The index cannot be read or written. The server's log says why.",
}
_MOST_FAULTS = 5
_OPTION = re.compile(r"(?<= )--([a-z][a-z-]+)")

log = logging.getLogger(__name__)


def explain(error: RetrError) -> tuple[int, str]:
    """A status and a message. The server's own troubles name its folders, so they go to its log alone."""
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, _OPTION.sub(lambda found: f"`{found[1].replace('-', '_')}`", well_formed(str(error)))
    log.error("%s", error)
    return 503, next(message for kind, message in _UNAVAILABLE.items() if isinstance(error, kind))


def explain_invalid(faults: Sequence[Any]) -> str:
    """pydantic's faults on one line, without the input, which may be megabytes."""

    def line(fault: Any) -> str:
        place = ".".join(str(part)[:60] for part in fault["loc"] if part != "body") or "body"
        if fault["type"] == "json_invalid":
            return f"The body is not JSON, at character {place}: {fault['ctx']['error']}."
        if isinstance(fault.get("input"), bytes):
            return "Send JSON, with the header `Content-Type: application/json`."
        return f"{place}: {fault['msg'].removeprefix('Value error, ')}."

    return well_formed(" ".join(map(line, faults[:_MOST_FAULTS])))
