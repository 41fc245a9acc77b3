"""The writer's lock. The operating system holds it, so it ends with its process."""

import logging
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from retr.errors import IndexLockedError
from retr.indexers.manifest import HOLDER_FILE, LOCK_FILE

log = logging.getLogger(__name__)


@contextmanager
def writer_lock(folder: Path, wait: float) -> Iterator[None]:
    lock = FileLock(folder / LOCK_FILE)
    try:
        try:
            lock.acquire(timeout=min(wait, 1))
        except Timeout:
            if wait <= 1:
                raise
            log.info("Waiting for %s, which is writing to this index.", _holder(folder))
            lock.acquire(timeout=wait - 1)
    except Timeout:
        raise IndexLockedError(
            f"The index in {folder} is being written by {_holder(folder)}. Try again when it has finished."
        ) from None
    try:
        with suppress(OSError):  # A full disk must not stop a writer that has come to free it.
            started = time.strftime("%Y-%m-%d %H:%M:%S")
            (folder / HOLDER_FILE).write_text(
                f"process {os.getpid()} on {platform.node()} (since {started})", "utf-8", "replace"
            )
        yield
    finally:
        with suppress(OSError):
            (folder / HOLDER_FILE).unlink()
        lock.release()


def _holder(folder: Path) -> str:
    with suppress(OSError):
        return (folder / HOLDER_FILE).read_text("utf-8", "replace") or "another process"
    return "another process"
