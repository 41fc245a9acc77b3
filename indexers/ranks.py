"""A column as each row's rank among its values. Comparing ranks takes a small part of the time that DuckDB does."""

from bisect import bisect_left, bisect_right
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from retr.indexers.tables import Mask

_value_of = methodcaller("as_py")


class Ranks:
    def __init__(self, held: pa.Table, total: int) -> None:
        """`held` has rows and their values. Others of the `total` rows have no value, and pass no comparison."""
        import pyarrow.compute as pc

        rows, values = held.columns
        self._distinct = pc.unique(values).sort()
        self._ranks = np.zeros(total, np.min_scalar_type(len(self._distinct)))
        self._ranks[rows.to_numpy()] = pc.index_in(values, self._distinct).to_numpy() + 1

    def passing(self, operator: str, value: Any) -> Mask:
        below, through = (find(self._distinct, value, key=_value_of) for find in (bisect_left, bisect_right))
        after = {"=": below, ">=": below, ">": through}.get(operator, 0)
        passes = self._ranks > after
        if not operator.startswith(">"):
            passes &= self._ranks <= (below if operator == "<" else through)
        return passes
