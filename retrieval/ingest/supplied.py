"""Vectors that come with the records, in a field or beside them."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retr.errors import InputError, SettingsError
from retr.indexers.records import VECTOR_TYPE, Record
from retr.indexers.vectors import to_units
from retr.ingest.document import Document
from retr.layout import nearest_name, plain_name
from retr.limits import MAX_DIMENSIONS
from retr.models.encoder import Encoder
from retr.text.chunking import with_title
from retr.text.mending import mend

Supplied = str | os.PathLike[str] | ArrayLike
"""A field's name, a .npy file, or an array with a row for each record."""

USUAL_FIELD = "vector"

_ROWS_AT_ONCE = 4096
_SAMPLED, _SAMPLED_CHARACTERS = 9, 1000
_LEAST_AGREEMENT = 0.6  # Another model's vectors have a cosine near 0 with an encoder's, and a sibling's up to this.


class Supply:
    """Takes each record's vector, as the bytes that are stored."""

    def __init__(self, given: Supplied | None, held_field: str | None, dimensions: int | None, *, needed: bool) -> None:
        """`needed` if the index has no encoder to make a vector that is missing."""
        is_field = isinstance(given, str) and not given.lower().endswith(".npy")
        self.field = str(given) if is_field else held_field or (None if given is None else USUAL_FIELD)
        if held_field and plain_name(held_field) != plain_name(str(self.field)):
            raise SettingsError(f"This index takes vectors from the field {held_field!r}, not {self.field!r}.")
        self.dimensions, self.taken, self.needed = dimensions, 0, needed
        self._rows = None if given is None or is_field else _rows_of(given)
        self._row: tuple[bytes, bool] | None = None
        self._is_sized, self._other_sizes = dimensions is not None, 0

    def advance(self) -> None:
        """For every record, good or bad, so that the array's rows stay in step."""
        if self._rows is not None:
            self._row = next(self._rows, None)
            if not self._row:
                raise InputError("There are more records than vectors.")

    def split(self, record: Record) -> tuple[Record, bytes]:
        """The record without its vector, and the vector if it has one."""
        if self.field is None:
            return record, b""
        name = next((name for name in record if plain_name(name) == plain_name(self.field)), None)
        if self._rows is not None and name is not None:
            raise InputError(f"it has a field {name!r}, and there is an array of vectors too")
        if self._rows is None and (name is None or record[name] in (None, "")):
            if self.needed:
                hint = "" if name else nearest_name(self.field, list(record))
                raise InputError(f"it has no vector in {self.field!r}{hint}, and there is no encoder to make one")
            return record, b""
        vector, is_usable = self._row or _from_value(record[str(name)], str(name))
        if not is_usable:
            what = "vector" if name is None else repr(name)
            raise InputError(f"its {what} must have 1 to {MAX_DIMENSIONS:,} finite numbers, not all of them 0")
        size = len(vector) // VECTOR_TYPE.itemsize
        self.dimensions, self.taken = self.dimensions or size, self.taken + 1
        if size != self.dimensions:
            self._other_sizes += 1
            raise InputError(f"its vector has {size:,} dimensions, and the others have {self.dimensions:,}")
        return record if name is None else {key: value for key, value in record.items() if key != name}, vector

    def finish(self) -> None:
        if self._rows is not None and next(self._rows, None):
            raise InputError("There are more vectors than records.")
        if not self._is_sized and 2 * self._other_sizes > self.taken:  # Or skipping them would keep the odd one out.
            raise InputError(f"The first vector has {self.dimensions:,} dimensions, and most others do not. Mend it.")


def fit_encoder(sample: Iterable[Document], encoder: Encoder) -> bool:
    """Whether the documents' own vectors could be this encoder's for their texts."""
    documents = list(islice((document for document in sample if document.vector), _SAMPLED))
    if any(len(document.vector) != encoder.model.spec.dimensions * VECTOR_TYPE.itemsize for document in documents):
        return False
    texts = {mend(with_title(*each.parts()[:2])[:_SAMPLED_CHARACTERS]): each.vector for each in documents}
    texts.pop("", None)
    given = (to_units(np.frombuffer(vector, VECTOR_TYPE)) for vector in texts.values())
    cosines = list(map(np.dot, encoder.encode_queries(list(texts)), given))
    return not cosines or float(np.median(cosines)) >= _LEAST_AGREEMENT


def _from_value(value: Any, name: str) -> tuple[bytes, bool]:
    if isinstance(value, str):  # As in a CSV file.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not (isinstance(value, list) and set(map(type, value)) <= {int, float}):
        raise InputError(f"its {name!r} is not a list of numbers")
    try:
        vector = _as_stored([value])
    except OverflowError:
        vector = _as_stored([[np.inf]])
    return vector.tobytes(), bool(_are_usable(vector)[0])


def _rows_of(given: Any) -> Iterator[tuple[bytes, bool]]:
    array = _opened(given)
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(
            f"Vectors must be a table of numbers, a row a record, not {array.dtype} of shape {array.shape}."
        )

    def rows() -> Iterator[tuple[bytes, bool]]:
        for start in range(0, len(array), _ROWS_AT_ONCE):
            # A file is mapped anew for each block, so that it does not all stay in memory.
            block = _as_stored((_opened(given) if _is_path(given) else array)[start : start + _ROWS_AT_ONCE])
            yield from zip(map(np.ndarray.tobytes, block), _are_usable(block).tolist(), strict=True)

    return rows()


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _opened(given: Any) -> NDArray[Any]:
    try:
        return np.asarray(np.load(Path(given).expanduser(), mmap_mode="r") if _is_path(given) else given)
    except (OSError, ValueError, EOFError, TypeError) as error:
        reason = getattr(error, "strerror", None) or "it is no table of numbers"
        raise InputError(f"Cannot read vectors from {given if _is_path(given) else 'the array'}: {reason}.") from error


def _as_stored(values: ArrayLike) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.asarray(values, VECTOR_TYPE)


def _are_usable(block: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(block).all(axis=1) & block.any(axis=1) & (block.shape[1] <= MAX_DIMENSIONS))
