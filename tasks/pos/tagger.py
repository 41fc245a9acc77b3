"""Tags words, with either kind of model."""

import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retr.errors import ModelError
from retr.tasks.learning.batches import by_length
from retr.tasks.learning.folder import ModelFolder
from retr.tasks.pos.data import LAYERS, UNKNOWN
from retr.tasks.pos.features import GROUP_ENDS, Vocabulary
from retr.tasks.pos.lemmas import lemma_of, rule_tag

NETWORK_FILE, LEXICON_FILE = "tagger.onnx", "lexicon.json.gz"

Sentences = Sequence[Sequence[str]]
Logits = NDArray[np.float32]

_BATCH_WORDS = 256
_REMEMBERED_WORDS = 100_000


@dataclass(frozen=True)
class Tagged:
    """One sentence. A layer that the model was not trained on has `_` for every tag."""

    words: Sequence[str]
    upos: list[str]
    xpos: list[str]
    upos_probabilities: list[float]
    xpos_probabilities: list[float]


class Tagger:
    def __init__(self, run: Callable[[Sentences], Logits], config: dict[str, Any], lexicon: dict[str, Any]) -> None:
        self.config, self.lexicon = config, lexicon
        self._run = run
        self._tags = [np.array(config[layer], object) for layer in LAYERS]
        self.lemma = lru_cache(_REMEMBERED_WORDS)(self._lemma)

    @classmethod
    def load(cls, model: str | os.PathLike[str] | None = None) -> "Tagger":
        """A folder from `train`, or by default the English model that ships with retr."""
        folder = ModelFolder.open("pos", model)
        try:
            lexicon = json.loads(gzip.decompress((folder.path / LEXICON_FILE).read_bytes()))
        except (OSError, ValueError, EOFError, zlib.error) as error:
            raise ModelError(f"{folder.path / LEXICON_FILE} is missing or damaged. Restore it.") from error
        return cls(_transformer(folder) if folder.config["base"] else _bilstm(folder, lexicon), folder.config, lexicon)

    def tag(self, sentences: Sentences) -> list[Tagged]:
        """Each sentence is a list of words."""
        tagged = [Tagged(words, [], [], [], []) for words in sentences]
        for batch in by_length(list(map(len, sentences)), _BATCH_WORDS):
            if not (batch := [position for position in batch if sentences[position]]):
                continue
            (upos, upos_chances), (xpos, xpos_chances) = self._best(self._run([sentences[n] for n in batch]))
            start = 0
            for position in batch:
                part = slice(start, start := start + len(sentences[position]))
                tagged[position] = Tagged(
                    sentences[position], upos[part], xpos[part], upos_chances[part], xpos_chances[part]
                )
        return tagged

    def _best(self, logits: Logits) -> Iterator[tuple[list[str], list[float]]]:
        for tags, own in zip(self._tags, np.split(logits, [len(self._tags[0])], axis=1), strict=True):
            if len(tags):
                chances = 1 / np.exp(own - own.max(axis=1, keepdims=True)).sum(axis=1)
                yield tags[own.argmax(axis=1)].tolist(), chances.tolist()
            else:
                yield [UNKNOWN] * len(own), [0.0] * len(own)

    def _lemma(self, word: str, upos: str, xpos: str) -> str:
        return lemma_of(word, self.lexicon["lemmas"].get(rule_tag(upos, xpos), {}))


def _bilstm(folder: ModelFolder, lexicon: dict[str, Any]) -> Callable[[Sentences], Logits]:
    session, vocabulary = folder.session(NETWORK_FILE), Vocabulary(lexicon["features"], lexicon["vector_words"])
    # As bytes, which join into an array many times faster than lists do.
    row = lru_cache(_REMEMBERED_WORDS)(lambda word: np.array(vocabulary.row(word), np.int64).tobytes())

    def run(sentences: Sentences) -> Logits:
        lengths = np.array(list(map(len, sentences)), np.int32)
        is_word = np.arange(lengths.max()) < lengths[:, None]
        joined = b"".join([row(word) for words in sentences for word in words])
        rows = np.zeros((*is_word.shape, GROUP_ENDS[-1]), np.int64)
        rows[is_word] = np.frombuffer(joined, np.int64).reshape(-1, GROUP_ENDS[-1])
        [logits] = session.run({"rows": np.ascontiguousarray(rows.swapaxes(0, 1)), "lengths": lengths})
        return logits.swapaxes(0, 1)[is_word]

    return run


def _transformer(folder: ModelFolder) -> Callable[[Sentences], Logits]:
    session, encoder = folder.session(NETWORK_FILE), folder.encoder()

    def run(sentences: Sentences) -> Logits:
        states = [encoder.encode(window) for words in sentences for window in encoder.pieces.windows([words])]
        return session.run({"states": np.concatenate(states)})[0]

    return run
