"""The terms that keyword search matches. Changing them changes the index format."""

import threading
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import regex
import Stemmer

from retr.indexers.postings import Postings
from retr.indexers.records import key_of
from retr.indexers.tables import Rows, numbers

# Scripts without spaces between words, and Korean, whose nouns take particles, match by characters and pairs.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{M}\p{N}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]"
_TOKEN = regex.compile(rf"(?V1)(?P<run>{_UNSPACED}+)|{_LETTER}+(?:[-_./,]{_LETTER}+)*(?:\+\+|#(?!\w))?")
_WORD = regex.compile(r"[^-_./,+#]+")
_LETTERS_OR_DIGITS = regex.compile(r"\d+|\D+")
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_INVISIBLE = regex.compile(r"[\u00ad\u200c\u200d\u2060\ufeff]")
_TWO_HAN = regex.compile(r"\p{Han}{2}")
_LONGEST_CACHED = 40

# Dropped from a query that has other words. They are still indexed, so "to be or not to be" finds its text.
_STOP_WORDS = """
    a about an and any are as at be been but by can could did do does for from had has have how i if in into is it
    its me my of on or s should so such t than that the their then there these they this those to was we were what
    when where which who whom whose why will with would you your
"""


class Analyser:
    def __init__(self, language: str) -> None:
        try:
            self._stemmer, self._is_english = Stemmer.Stemmer(language, 0), language == "en"
        except KeyError:  # Words in Latin letters amid such a language are mostly English.
            self._stemmer, self._is_english = Stemmer.Stemmer("en", 0), True
        self._stemming = threading.Lock()  # A stemmer has state.
        self._stop_words = frozenset(_STOP_WORDS.split() if self._is_english else ())
        self._cached_keys = lru_cache(300_000)(self._keys)
        self._cached_query_keys = lru_cache(20_000)(self._query_keys)

    def postings(self, texts: Sequence[str]) -> tuple[Postings, Rows]:
        """With each text's number of terms. Each distinct run between spaces is analysed once."""
        import pyarrow.compute as pc

        split = pc.utf8_split_whitespace(pa.array(texts, pa.large_string()))
        chunks = split.flatten().dictionary_encode()
        cached, uncached = self._cached_keys, self._keys
        keys, bounds = array("Q"), [0]  # Not tuples of numbers: a text without spaces has millions.
        for chunk in chunks.dictionary.to_pylist():
            keys.extend(cached(chunk) if len(chunk) <= _LONGEST_CACHED else uncached(chunk))
            bounds.append(len(keys))
        terms, numbered = np.unique(np.asarray(keys, np.uint64), return_inverse=True)
        sizes, used = np.diff(bounds), numbers(chunks.indices)
        repeats = sizes[used]
        ends = np.append(0, np.cumsum(repeats))
        places = np.repeat((np.cumsum(sizes) - sizes)[used] - ends[:-1], repeats) + np.arange(ends[-1])
        lengths = np.diff(ends[numbers(split.offsets)])
        return Postings.from_occurrences(terms, numbered[places], np.repeat(np.arange(len(texts)), lengths)), lengths

    def query_terms(self, query: str) -> Counter[int]:
        keys = (self._cached_query_keys(c) if len(c) <= _LONGEST_CACHED else self._query_keys(c) for c in query.split())
        return Counter(chain.from_iterable(keys)) or Counter(map(_key, self._query_terms(query)))

    def matches(self, query: str, text: str) -> list[tuple[int, int]]:
        """The spans of `text` that match a word of the query."""
        wanted = set(self._query_terms(query))
        spans: list[tuple[int, int]] = []
        for start, end in self._matching_spans(text, wanted):
            if spans and start <= spans[-1][1]:
                start, end = spans[-1][0], max(end, spans.pop()[1])
            spans.append((start, end))
        return spans

    def _matching_spans(self, text: str, wanted: set[str]) -> Iterator[tuple[int, int]]:
        in_a_pair = {character for term in wanted if len(term) == 2 for character in term}
        for token in _TOKEN.finditer(text):
            if token["run"]:
                for place in range(*token.span()):
                    if text[place : place + 2] in wanted:
                        yield place, min(place + 2, token.end())
                    elif text[place] in wanted and text[place] not in in_a_pair:
                        yield place, place + 1
            elif _code(normalised(token[0])) in wanted:
                yield token.span()
            else:
                for word in _WORD.finditer(text, *token.span()):
                    if self._stem(normalised(word[0])) in wanted:
                        yield word.span()

    def _query_terms(self, query: str) -> list[str]:
        return list(self._terms(query, self._stop_words, is_query=True)) or list(self._terms(query, is_query=True))

    def _query_keys(self, chunk: str) -> tuple[int, ...]:
        return tuple(map(_key, self._terms(chunk, self._stop_words, is_query=True)))

    def _keys(self, chunk: str) -> tuple[int, ...]:
        return tuple(map(_key, self._terms(chunk)))

    def _terms(self, text: str, skipped: frozenset[str] = frozenset(), *, is_query: bool = False) -> Iterator[str]:
        for token in _TOKEN.finditer(normalised(text)):
            if run := token["run"]:
                if not (is_query and _TWO_HAN.fullmatch(run)):  # That is one word, not two.
                    yield from run
                yield from map(str.__add__, run, run[1:])
                continue
            if code := _code(token[0]):
                yield code
            for word in _WORD.findall(token[0]):
                if word not in skipped:
                    yield self._stem(word)
                # "LX350H" is also typed "LX 350H", and "32GB" as "32 GB".
                if not word.isalpha() and 1 < len(pieces := _LETTERS_OR_DIGITS.findall(word)) <= 4:
                    yield from (piece for piece in pieces if len(piece) > 1)

    def _stem(self, word: str) -> str:
        # Other languages' stemmers need their accents.
        with self._stemming:
            return unaccented(self._stemmer.stemWord(unaccented(word) if self._is_english else word))


@cache
def analyser_for(language: str) -> Analyser:
    return Analyser(language)


@lru_cache(100_000)
def _key(term: str) -> int:
    return key_of(term.encode())


def _code(token: str) -> str | None:
    """The joined form of a token such as ps-lx350h, 1,000, 3.14 or c++."""
    if token.isalnum() or not (token[-1] in "+#" or any(map(str.isdigit, token))):
        return None
    return token.translate(dict.fromkeys(map(ord, "-_/,")))


def normalised(text: str) -> str:
    return text.lower() if text.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold()


def unaccented(word: str) -> str:
    return word if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", word))
