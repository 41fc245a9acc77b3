"""Reads pretrained word vectors in the text form of word2vec, GloVe and fastText."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retr.errors import InputError
from retr.readers.options import ReadOptions
from retr.readers.streams import as_text, lines_of, open_bytes
from retr.tasks.learning.files import File
from retr.tasks.pos.features import normal

MOST_WORDS = 50_000  # Such files list the commonest words first.


def read_vectors(file: File) -> tuple[list[str], NDArray[np.float32]]:
    """The words in the tagger's spelling, and their vectors, centred and scaled to unit variance."""
    vectors: dict[str, NDArray[np.float32]] = {}
    width = 0
    with open_bytes(Path(file), str(file)) as stream:
        for number, line in enumerate(lines_of(as_text(stream, str(file), ReadOptions()), str(file)), 1):
            cells = line.replace("\t", " ").strip(" \n").split(" ")
            if not line.strip() or (not vectors and len(cells) == 2 and all(map(str.isdecimal, cells))):
                continue  # word2vec begins with the counts.
            width = width or len(cells) - 1
            try:
                vector = np.array(cells[-width:], np.float32)
                if not 0 < width < len(cells) or not np.isfinite(vector).all():
                    raise ValueError
            except ValueError:
                raise InputError(f"{file}, line {number}: expected a word and then {width or 'its'} numbers.") from None
            vectors.setdefault(normal(" ".join(cells[:-width])), vector)
            if len(vectors) == MOST_WORDS:
                break
    if not vectors:
        raise InputError(f"There are no word vectors in {file}.")
    table = np.array(list(vectors.values()))
    table -= table.mean(axis=0)
    return list(vectors), table / (table.std() or np.float32(1))
