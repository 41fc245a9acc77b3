"""A reader that sees only the documents that pass a filter."""

import copy
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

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

    def read(self, work: Callable[[Snapshot], Result]) -> Result:
        return self.whole.read(lambda snapshot: work(self.confine(snapshot)))

    def confine(self, snapshot: Snapshot) -> Snapshot:
        outer, last = self._outer.confine(snapshot), self._last
        before = last[2] if last and last[0] is outer else None
        if last and before and time.monotonic() - last[1] < _KEPT_SECONDS:
            return before
        visible = outer.passing(*self._filter)
        confined = before if before and np.array_equal(before.live, visible) else outer.showing(visible)
        self._last = outer, time.monotonic(), confined
        return confined
