"""Semantic search and matching that runs from one install."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from retr.errors import (
    DamagedIndexError,
    IndexLockedError,
    IndexNotFoundError,
    InputError,
    ModelError,
    QueryError,
    RetrError,
    SettingsError,
    StoreError,
    UsageError,
)

if TYPE_CHECKING:
    from retr.index import Index, Info
    from retr.ingest.options import Summary
    from retr.ingest.repairing import Checkup
    from retr.ranking.hits import Hit, Hits

__all__ = [
    "Checkup",
    "DamagedIndexError",
    "Hit",
    "Hits",
    "Index",
    "IndexLockedError",
    "IndexNotFoundError",
    "Info",
    "InputError",
    "ModelError",
    "QueryError",
    "RetrError",
    "SettingsError",
    "StoreError",
    "Summary",
    "UsageError",
]

# Imported on first use, so that `retr --help` loads no numerical library.
_HOMES = {
    "Checkup": "ingest.repairing",
    "Index": "index",
    "Info": "index",
    "Summary": "ingest.options",
    "Hit": "ranking.hits",
    "Hits": "ranking.hits",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'retr' has no attribute {name!r}")
    return getattr(import_module(f"retr.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
