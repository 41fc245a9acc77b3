"""Reads the two formats that mark mentions with brackets in a column: CoNLL-2012 and CorefUD."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from retr.errors import InputError
from retr.tasks.coref.data import Cluster, Document
from retr.tasks.learning.conll import Block

_BRACKET = re.compile(r"(\(?)([^()|]+)(\)?)")
_BEGIN = re.compile(r"#begin document\s*\(?(.*?)\)?(?:;\s*(?:part\s*(\d+))?)?$")
_CONLL_LABEL = re.compile(r"[-_*]?|(\|?(\(\d+\)?|\d+\)))+")
_WORD_COLUMN, _SPEAKER_COLUMN, _FULL_ROW = 3, 9, 12


class _Draft:
    def __init__(self, name: str, genre: str = "") -> None:
        self.name, self.genre = name, genre
        self.sentences: list[list[str]] = []
        self.speakers: list[str] = []
        self.length = 0
        self._open: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._clusters: dict[str, Cluster] = {}

    def begin_sentence(self, speaker: str) -> None:
        self.sentences.append([])
        self.speakers.append("" if speaker in "-_" else speaker)

    def add(self, word: str | None, brackets: str, place: str) -> None:
        """No word means an empty node: a mention may begin or end at one, but cannot consist of one."""
        last = self.length - (word is None)
        for opens, label, closes in _BRACKET.findall(brackets):
            entity = label.partition("-")[0]
            name, _, part = entity.partition("[")  # A mention in several parts counts as its first.
            cluster = self._clusters.setdefault(name, [])
            if opens:
                self._open[entity].append((self.length, place))
            if closes:
                if not self._open[entity]:
                    raise InputError(f"{place}: a mention of entity {entity} is closed, but none is open.")
                first, _ = self._open[entity].pop()
                if first <= last and (not part or part.startswith("1/")):
                    cluster.append((first, last))
        if word is not None:
            self.sentences[-1].append(word)
            self.length += 1

    def finish(self) -> Iterator[Document]:
        for entity, unclosed in self._open.items():
            if unclosed:
                raise InputError(f"{unclosed[0][1]}: a mention of entity {entity} is opened, and never closed.")
        if self.length:
            yield Document(self.name, self.sentences, list(self._clusters.values()), self.speakers, self.genre)


def read_conll(blocks: Iterable[Block], label: str) -> Iterator[Document]:
    draft = _Draft(label)
    for block in blocks:
        for begin in filter(None, map(_BEGIN.match, block.comments)):
            yield from draft.finish()
            genre = begin[1].partition("/")[0] if "/" in begin[1] else ""
            draft = _Draft(f"{begin[1]}_{int(begin[2])}" if begin[2] else begin[1], genre)
        for number, (place, cells) in enumerate(block.rows):
            if len(cells) > _WORD_COLUMN + 2 and not cells[-1] and _CONLL_LABEL.fullmatch(cells[-2]):
                cells = cells[:-1]  # A tab after the last column.
            if len(cells) < 2 or not _CONLL_LABEL.fullmatch(cells[-1]):
                raise InputError(
                    f"{place}: a CoNLL-2012 row has the word in its fourth column, and mentions such as (7) or - in "
                    "its last."
                )
            if number == 0:
                draft.begin_sentence(cells[_SPEAKER_COLUMN] if len(cells) >= _FULL_ROW else "")
            draft.add(cells[_WORD_COLUMN] if len(cells) > _WORD_COLUMN + 1 else "_", cells[-1], place)
    yield from draft.finish()


def read_corefud(blocks: Iterable[Block], label: str) -> Iterator[Document]:
    draft = _Draft(label)
    for block in blocks:
        settings = block.settings()
        if "newdoc id" in settings or "newdoc" in settings:
            yield from draft.finish()
            draft = _Draft(settings.get("newdoc id", label), settings.get("meta::genre", ""))
        if block.rows:
            draft.begin_sentence(settings.get("speaker", ""))
        for place, cells in block.conllu_words():
            entities = (note.removeprefix("Entity=") for note in cells[9].split("|") if note.startswith("Entity="))
            draft.add(None if "." in cells[0] else cells[1], next(entities, ""), place)
    yield from draft.finish()
