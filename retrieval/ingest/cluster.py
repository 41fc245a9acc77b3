"""Connects to Ray, or starts it on this machine."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from retr.errors import RetrError, UsageError

LOCAL = "local"


def import_ray(address: str) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == LOCAL:  # So that it listens on loopback alone. Ray reads this when it is imported.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ModuleNotFoundError as error:
        raise UsageError("--ray needs Ray: install retr with its `ray` extra.") from error
    return ray


@contextmanager
def connected(address: str, **options: Any) -> Iterator[Any]:
    """Gives the module. A connection that the program has made itself is used as it is."""
    from unittest.mock import patch

    ray = import_ray(address)
    with ExitStack() as stack:
        if not ray.is_initialized():
            starting: dict[str, str] = {}
            if address == LOCAL:
                # Even with usage statistics off, a head asks the clouds' metadata addresses where it runs, unless its
                # home has this file. Workers get the real home back, for its model caches.
                home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                Path(home, "ray_bootstrap_config.yaml").write_text("{}")
                starting = {"USERPROFILE" if os.name == "nt" else "HOME": home}
                options["runtime_env"] = {"env_vars": dict.fromkeys(starting, str(Path.home()))}
                # Or Ray would keep its token in the one home, and workers would look in the other.
                token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
                stack.enter_context(patch.dict(os.environ, token))
            try:
                with patch.dict(os.environ, starting):
                    ray.init(
                        address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False, **options
                    )
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise RetrError(f"Cannot reach a Ray cluster at {address!r}: {error}") from error
            stack.callback(ray.shutdown)
        yield ray
