"""Texts' vectors, and how alike two are on a scale that is the same for every encoder."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from retr.indexers.neighbours import neighbours
from retr.indexers.tables import Rows
from retr.matching.arrays import Floats
from retr.matching.calibration import Calibration
from retr.matching.columns import Column
from retr.models.encoder import Encoder, Vectors
from retr.models.runtime import on_all_cores
from retr.progress import Progress
from retr.text.mending import mend

_TEXTS_AT_ONCE = 512
_PAIRS_AT_ONCE = 8192
_LONGEST_REMEMBERED = 300
_BORDERLINE = 0.8  # Where on the scale a pair is as likely to match as not.
_UNRELATED = (
    "The train to the coast leaves at noon.",
    "Bake the bread for forty minutes.",
    "Stainless steel garden hose reel",
    "Interest rates rose again last quarter.",
    "How do whales sleep?",
    "A history of medieval painting",
)


def encode_texts(encoder: Encoder, texts: Sequence[str], progress: Progress) -> Vectors:
    """Both texts of a pair are encoded as queries, so that the order of the two does not matter."""

    def encode(text: str) -> Vectors:
        return _remembered(encoder, text) if len(text) <= _LONGEST_REMEMBERED else encoder.encode_query(mend(text))

    places = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    distinct, vectors = list(places), np.empty((len(places), encoder.model.spec.dimensions), np.float32)
    for start in range(0, len(distinct), _TEXTS_AT_ONCE):
        some = distinct[start : start + _TEXTS_AT_ONCE]
        found = encoder.encode_queries(list(map(mend, some))) if encoder.gpu else on_all_cores(encode, some)
        vectors[start : start + len(some)] = found
        progress("Encoding", start + len(some), len(distinct))
    return vectors if len(places) == len(texts) else vectors[[places[text] for text in texts]]


@lru_cache(20_000)
def _remembered(encoder: Encoder, text: str) -> Vectors:
    """A program that matches one query at a time gives the same candidates again and again."""
    return encoder.encode_query(mend(text))


def on_common_scale(cosines: Floats, encoder: Encoder, calibration: Calibration | None) -> Floats:
    """1 for the same text and 0 for unrelated ones, whose cosine is near 0 for some models and 0.7 for others."""
    vectors = np.array(on_all_cores(lambda text: _remembered(encoder, text), _UNRELATED))
    floor = min(float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()), 0.99)
    known = {2 * floor - 1: -1.0, floor: 0.0, 1.0: 1.0}
    if calibration and calibration.meaning == "sameness" and floor < calibration.threshold < 1:
        known[calibration.threshold] = _BORDERLINE
    return np.asarray(np.interp(cosines, sorted(known), sorted(known.values())))


class Meanings:
    """A column's vectors. A row is encoded when it is first needed."""

    def __init__(self, column: Column, encoder: Encoder, progress: Progress) -> None:
        self.column, self._encoder, self._progress = column, encoder, progress
        self._vectors = np.empty((len(column.texts), encoder.model.spec.dimensions), np.float32)
        self._is_known = np.zeros(len(column.texts), bool)

    def of(self, rows: Rows) -> Vectors:
        self.prepare(rows)
        return self._vectors[rows]

    def prepare(self, rows: Rows) -> None:
        missing = np.unique(rows[~self._is_known[rows]])
        if len(missing):
            self._vectors[missing], self._is_known[missing] = self._compute(missing), True

    def unsearched(self) -> Rows:
        """The rows that `nearest` cannot find yet."""
        return np.flatnonzero(self.column.filled & ~self._is_known)

    def nearest(self, queries: Vectors, wanted: int) -> tuple[Rows, Rows]:
        rows = np.flatnonzero(self._is_known)
        found, places = neighbours(queries, self._vectors if self._is_known.all() else self._vectors[rows], wanted)
        return found, rows[places]

    def cosines(self, other: "Meanings", left: Rows, right: Rows) -> Floats:
        self.prepare(left)
        other.prepare(right)
        parts = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(left) or 1, _PAIRS_AT_ONCE)]
        return np.concatenate([np.vecdot(self._vectors[left[part]], other._vectors[right[part]]) for part in parts])

    def _compute(self, rows: Rows) -> Vectors:
        return encode_texts(self._encoder, [self.column.texts[row] for row in rows.tolist()], self._progress)
