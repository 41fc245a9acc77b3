"""A reader that sees only the documents that pass a filter."""

import copy
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from retr.errors import QueryError, StoreError
from retr.indexers.filters import Params, Where
from retr.indexers.snapshot import Reader, Snapshot

_KEPT_SECONDS = 1.0  # A filter may name the time, so its result can change without a commit.

Result = TypeVar("Result")


class ConfinedReader(Reader):
    def __init__(self, outer: Reader, where: Where, params: Params | None) -> None:
        super().__init__(outer.folder)
        self._outer = outer
        self._filter = copy.deepcopy((where, params))
        self._last: tuple[Snapshot, float, Snapshot] | None = None

    @property
    def whole(self) -> Reader:
        return self._outer.whole

    def depends_on(self, field: str) -> bool:
        return field.lower() in str(self._filter[0]).lower() or self._outer.depends_on(field)

    def read(self, work: Callable[[Snapshot], Result]) -> Result:
        return self.whole.read(lambda snapshot: work(self.confine(snapshot)))

    def confine(self, snapshot: Snapshot) -> Snapshot:
        outer, last = self._outer.confine(snapshot), self._last
        before = last[2] if last and last[0] is outer else None
        if last and before and time.monotonic() - last[1] < _KEPT_SECONDS:
            return before
        try:
            visible = outer.passing(*self._filter)
        except QueryError as error:
            if last is None:
                raise
            # No fault of the caller, and the message may quote a hidden document.
            raise StoreError(f"The filter that confines the index no longer works. {error}") from error
        confined = before if before and np.array_equal(before.live, visible) else outer.showing(visible)
        self._last = outer, time.monotonic(), confined
        return confined
