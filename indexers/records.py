"""A record's stored form, and the 64-bit keys by which things are looked up."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Record = dict[str, Any]
Keys = NDArray[np.uint64]

VECTOR_TYPE = np.dtype("<f4")  # A record's own vector.

_serialise = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_parse = json.JSONDecoder().decode


def dump(record: Record) -> bytes:
    # Half of a surrogate pair, as in a truncated emoji, becomes its JSON escape.
    return _serialise(record).encode("utf-8", "backslashreplace")


def load(stored: bytes) -> Record:
    record: Record = _parse(stored.decode())
    return record


def with_vector(record: Record, field: str | None, vector: bytes) -> Record:
    return record | {field: np.frombuffer(vector, VECTOR_TYPE).tolist()} if field and vector else record


def load_well_formed(stored: bytes) -> Record:
    """The record with `?` for each half of a surrogate pair, which Arrow and tokenizers refuse."""
    record = load(stored)
    return load(_serialise(record).encode("utf-8", "replace")) if b"\\ud" in stored else record


def key_of(contents: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(contents, digest_size=8).digest(), "little")


def keys_of(texts: Iterable[str]) -> Keys:
    return np.fromiter((key_of(text.encode("utf-8", "replace")) for text in texts), np.uint64)


def long_key_of(contents: bytes) -> str:
    """Long enough to serve as an id."""
    return hashlib.blake2b(contents, digest_size=12).hexdigest()


def composed(text: str) -> str:
    """Ids and filters treat an accent the same whether it is one character or two."""
    return unicodedata.normalize("NFC", text)
