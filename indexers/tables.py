"""Arrow files of one record batch, whose columns are used in place through a memory map."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retr.indexers.records import Keys

Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]


def write_table(file: IO[bytes], table: pa.Table) -> None:
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_batch(pa.record_batch(columns, schema=table.schema))


def map_table(path: Path) -> pa.RecordBatch:
    with pa.memory_map(str(path)) as file:
        batch = pa.ipc.open_file(file).get_batch(0)
    batch.validate()
    return batch


def numbers(column: pa.Array) -> NDArray[Any]:
    return np.from_dlpack(column)  # `to_numpy` would import pandas where it is installed.


def getter(column: pa.Array) -> Callable[[int], Any]:
    """One value of a column of texts or bytes, several times faster than through an Arrow scalar."""
    if pa.types.is_dictionary(column.type):
        names, numbered = column.dictionary.to_pylist(), numbers(column.indices)
        return lambda row: names[numbered[row]]
    _, ends, contents = column.buffers()
    offsets, view = memoryview(ends).cast("q"), memoryview(contents or b"")
    if column.type == pa.large_string():
        return lambda row: str(view[offsets[row] : offsets[row + 1]], "utf-8")
    return lambda row: view[offsets[row] : offsets[row + 1]].tobytes()


def to_arrow(rows: Rows) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])  # And so would `pa.array`.


def with_lookup(table: pa.Table) -> pa.Table:
    """Add the order of the `key` column, by which `find` searches it."""
    return table.append_column("key_order", pa.array(np.argsort(table["key"].to_numpy(), kind="stable")))


def find(table: pa.RecordBatch, wanted: Keys) -> Rows:
    """A row that has each key, or -1."""
    if not len(table):
        return np.full(len(wanted), -1)
    keys, order = numbers(table["key"]), numbers(table["key_order"])
    rows = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, -1)


def distinct(rows: Rows) -> Rows:
    """As `np.unique`, which imports `numpy.ma` and so adds 10 ms to a search from the command line."""
    return np.array(sorted(set(rows.tolist())), np.int64)
