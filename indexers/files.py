"""Writing files so that a power cut leaves the old contents or the new."""

import hashlib
import mmap
import os
import shutil
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

PARTIAL_SUFFIX = ".partial"

IS_WINDOWS = os.name == "nt"

Job = TypeVar("Job")
Done = TypeVar("Done")


def two_at_a_time(work: Callable[[Job], Done], jobs: Iterable[Job]) -> list[Done]:
    """For work on whole files, which runs outside Python's lock. More at once would only queue for the disk."""
    tasks = [(job, Future[Done]()) for job in jobs]
    pending = iter(tasks)

    def take_jobs() -> None:
        for job, future in pending:
            try:
                future.set_result(work(job))
            except Exception as error:
                future.set_exception(error)

    # Not an executor, which takes no work once the main thread has ended.
    (helper := threading.Thread(target=take_jobs)).start()
    try:
        take_jobs()
    finally:
        deque(pending, maxlen=0)  # After Ctrl-C, no more are started.
        helper.join()
    return [future.result() for _, future in tasks]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def forget_pages(mapped: mmap.mmap) -> None:
    """Take a read-only map's pages out of this process's memory. They are read again if they are needed."""
    if hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def unique_name() -> str:
    return uuid.uuid4().hex[:12]


def patiently(action: Callable[..., Done], *arguments: Path) -> Done:
    """Windows refuses to rename a file that someone has open, and to open one that is being replaced."""
    for attempt in range(12 if IS_WINDOWS else 0):
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(2**attempt / 1000)
    return action(*arguments)


def sync(path: Path, *, is_commit: bool = False) -> None:
    """Flush a file, or a folder's list of files, to the disk."""
    is_folder = path.is_dir()
    if is_folder and IS_WINDOWS:  # It cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
        if (
            sys.platform == "darwin" and is_commit
        ):  # There, the drive may still hold back or reorder all that was flushed.
            import fcntl

            with suppress(OSError):  # Not every file system can.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block succeeds."""
    draft = path.with_name(f"{path.name}.{unique_name()}{PARTIAL_SUFFIX}")
    try:
        yield draft
        sync(draft, is_commit=True)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)  # A private file stays private.
        patiently(draft.replace, path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent, is_commit=True)


def replace_file(path: Path, contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents)


def publish_folder(draft: Path, path: Path) -> None:
    for entry in (*draft.rglob("*"), draft):
        sync(entry)
    patiently(draft.rename, path)
    sync(path.parent)
