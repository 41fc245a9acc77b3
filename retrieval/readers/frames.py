"""Tables that have types of their own: Parquet, data frames, Arrow, and Hugging Face data sets."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any
from urllib.parse import parse_qsl

import pyarrow as pa

from retr.errors import InputError
from retr.indexers.fields import sql_names
from retr.readers.streams import parsing, refuse_bomb, size_of

HUB_SCHEME = "hf://"

_ROWS_AT_ONCE = 256

log = logging.getLogger(__name__)


def read_parquet(file: IO[bytes], label: str) -> Iterator[Mapping[str, Any]]:
    import pyarrow.parquet

    with parsing(label, "Parquet"):
        size, parquet = size_of(file), pyarrow.parquet.ParquetFile(file)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        refuse_bomb(label, size, sum(group.total_byte_size for group in groups))
        unpacked = 0
        for batch in parquet.iter_batches(_ROWS_AT_ONCE):
            refuse_bomb(label, size, unpacked := unpacked + batch.nbytes)  # A repeated value is stored once.
            yield from _arrow_rows([batch])


def read_frame(data: Any) -> Iterable[Mapping[str, Any]] | None:
    """None if this is not a table. A `datasets.Dataset` needs nothing: it yields records."""
    if hasattr(data, "itertuples"):  # Arrow would refuse a pandas column of mixed types.
        frame = data.reset_index(allow_duplicates=True) if _has_own_index(data) else data
        names = sql_names(map(str, frame.columns)) if frame.columns.has_duplicates else list(frame.columns)
        return (dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False, name=None))
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        return _arrow_rows(pa.RecordBatchReader.from_stream(data))
    return None


def read_hub(address: str) -> Iterator[Mapping[str, Any]]:
    """`hf://NAME`, optionally with `?config=C&split=S&revision=R`."""
    import datasets

    name, _, query = address.removeprefix(HUB_SCHEME).partition("?")
    asked = dict(parse_qsl(query))
    if not set(asked) <= {"config", "split", "revision"}:
        raise InputError(f"{address}: only config, split and revision may follow the question mark.")
    with parsing(address, "a Hugging Face data set"):
        splits = datasets.load_dataset(
            name.removeprefix("datasets/"), asked.get("config"), revision=asked.get("revision"), streaming=True
        )
        split = asked.get("split") or next((name for name in ("corpus", "train") if name in splits), min(splits))
        if split not in splits:
            raise InputError(f"{address} has no split {split!r}. It has: {', '.join(splits)}.")
        if len(splits) > 1 and "split" not in asked:
            log.warning("%s: reading the split %s of %s. ?split=NAME picks one.", address, split, ", ".join(splits))
        yield from splits[split].decode(False) if splits[split].features else splits[split]


def _has_own_index(frame: Any) -> bool:
    return any(name is not None and name not in frame.columns for name in frame.index.names)


def _arrow_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Mapping[str, Any]]:
    for batch in batches:
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            yield from batch.slice(start, _ROWS_AT_ONCE).to_pylist(maps_as_pydicts="lossy")
