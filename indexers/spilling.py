"""Writes a table that is larger than memory as one record batch, so that readers can map each column whole."""

import io
import mmap
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from retr.indexers.files import forget_pages
from retr.indexers.tables import Rows, with_lookup, write_table

_WRITTEN_AT_ONCE = 16 << 20


def write_in_parts(path: Path, schema: pa.Schema, parts: Iterable[pa.RecordBatch]) -> None:
    """Texts and lists wait in temporary files; the other columns take a few bytes a row."""
    with ExitStack() as files:
        columns = [
            _Spill(kind, files.enter_context(tempfile.TemporaryFile(dir=path.parent)))
            if _is_wide(kind)
            else _Held(kind)
            for kind in schema.types
        ]
        for part in parts:
            for column, values in zip(columns, part.select(schema.names).columns, strict=True):
                column.append(values)
        maps: list[mmap.mmap] = []
        table = pa.table([column.finish(maps) for column in columns], schema=schema)
        with _Forgetful(path, maps) as file:
            write_table(file, with_lookup(table) if "key" in schema.names else table)


def _is_wide(kind: pa.DataType) -> bool:
    return kind in (pa.large_string(), pa.large_binary()) or pa.types.is_large_list(kind)


class _Held:
    def __init__(self, kind: pa.DataType) -> None:
        self._kind = kind
        self._parts: list[pa.Array] = []

    def append(self, values: pa.Array) -> None:
        """Keeps a copy, since a view would keep its whole file mapped."""
        if pa.types.is_dictionary(self._kind):
            copies = (pa.concat_arrays([part]) for part in (values.indices, values.dictionary))
            self._parts.append(pa.DictionaryArray.from_arrays(*copies))
        else:
            self._parts.append(pa.concat_arrays([values]))

    def finish(self, maps: list[mmap.mmap]) -> pa.Array:
        return pa.chunked_array(self._parts, self._kind).unify_dictionaries().combine_chunks()


class _Spill:
    def __init__(self, kind: pa.DataType, file: IO[bytes]) -> None:
        self._kind, self._file = kind, file
        self._width = kind.value_type.byte_width if pa.types.is_large_list(kind) else 1
        self._sizes: list[Rows] = [np.zeros(1, np.int64)]

    def append(self, values: pa.Array) -> None:
        if len(values):
            buffers = values.buffers()
            offsets = np.frombuffer(buffers[1], np.int64, len(values) + 1, 8 * values.offset)
            self._file.write(buffers[-1][offsets[0] * self._width : offsets[-1] * self._width])
            self._sizes.append(np.diff(offsets))

    def finish(self, maps: list[mmap.mmap]) -> pa.Array:
        offsets = np.cumsum(np.concatenate(self._sizes))
        self._file.write(b"\0")  # An empty file cannot be mapped.
        self._file.flush()
        maps.append(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(maps[-1])]
        if not pa.types.is_large_list(self._kind):
            return pa.Array.from_buffers(self._kind, len(offsets) - 1, buffers)
        items = pa.Array.from_buffers(self._kind.value_type, offsets[-1], [None, buffers.pop()])
        return pa.Array.from_buffers(self._kind, len(offsets) - 1, buffers, children=[items])


class _Forgetful(io.BufferedWriter):
    """Lets go of mapped pages as it copies them."""

    def __init__(self, path: Path, maps: Sequence[mmap.mmap]) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._maps = maps

    def write(self, contents: Any, /) -> int:
        view = memoryview(contents)
        for start in range(0, len(view), _WRITTEN_AT_ONCE):
            super().write(view[start : start + _WRITTEN_AT_ONCE])
            for mapped in self._maps:
                forget_pages(mapped)
        return len(view)
