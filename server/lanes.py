"""Runs requests on a few threads, and refuses those that would only queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request

RETRY_SOON = {"Retry-After": "1"}

_CLIENT_GONE = 499  # As nginx logs it.

Result = TypeVar("Result")


class Lane:
    def __init__(self, threads: int, most_pending: int) -> None:
        self.pending = 0  # Only the event loop changes it.
        self._most_pending = most_pending
        self._threads = ThreadPoolExecutor(threads, "retr-server")
        self._free = asyncio.Semaphore(threads)

    async def run(self, work: Callable[[], Result], request: Request) -> Result:
        if self.pending >= self._most_pending:
            raise HTTPException(503, "The server is busy. Try again shortly.", RETRY_SOON)
        self.pending += 1
        try:
            waits = self._free.locked()
            async with self._free:
                if waits and await request.is_disconnected():  # As when a later keystroke replaced the search.
                    raise HTTPException(_CLIENT_GONE, "The client has gone.")
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self.pending -= 1
