"""Retrains the shipped tagger.

    python recipes/pos.py DATA --work DIR

The model is left in DIR/english. Run it again after a stop, and it goes on.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sources import open_genres, run, treebank

from retr.indexers.files import replace_file
from retr.tasks import pos

BASE = "FacebookAI/roberta-base"
VECTOR_WORDS, VECTOR_SIZE = 30_000, 96


def write_vectors(data: Path, work: Path) -> None:
    """The main directions of a transformer's own vectors for whole words."""
    from retr.models.convert.adapted import load_base

    model, tokenizer, _ = load_base(BASE, None, 1)
    numbers: dict[str, int] = {}
    pieces = sorted((number, piece[1:]) for piece, number in tokenizer.get_vocab().items() if piece[0] == "Ġ")
    for number, word in pieces:  # The commonest first. A word in lower case takes the place of its other forms.
        if word.isascii() and word.isalpha() and (word.islower() or word.lower() not in numbers):
            numbers[word.lower()] = number
    words = list(numbers)[:VECTOR_WORDS]
    table = model.get_input_embeddings().weight.detach().numpy()[[numbers[word] for word in words]]
    table -= table.mean(axis=0)
    reduced = table @ np.linalg.eigh(table.T @ table).eigenvectors[:, -VECTOR_SIZE:]
    lines = (f"{word} {' '.join(f'{value:.3f}' for value in row)}\n" for word, row in zip(words, reduced, strict=True))
    replace_file(work / "vectors.txt", "".join(lines).encode())


def train(data: Path, work: Path) -> None:
    pos.train(
        [treebank(data, "train"), open_genres(data, "train", work)],
        work / "english",
        dev=treebank(data, "dev"),
        vectors=work / "vectors.txt",
        schedule=replace(pos.BILSTM_SCHEDULE, epochs=11, checks=3),
    )


if __name__ == "__main__":
    run({"vectors.txt": write_vectors, "english/config.json": train}, __doc__)
