"""One spelling for what people and data sets write in several ways."""

import re
import unicodedata
from functools import lru_cache

WORD = re.compile(r"\w+(?:[:.']\w+)*|&")
PLACEHOLDER = re.compile(r"\[(\w+)\]")
CLOCK = re.compile(r"(\d\d):(\d\d)")
NUMBER = re.compile(r"\d+(\.\d+)?")

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_NUMBER_WORD = re.compile(rf"\b({'|'.join(_DIGITS)})\b")
_LOOSE_MARK = re.compile(r" (?=[,.?!;:](?!\w)|:\d\d|n't\b|'(s|m|d|ll|ve|re)\b)")
_TIME = re.compile(r"(?<![\w:.])(\d\d?)(?:[:.](\d\d))? ?([ap])(?:m\b|\.m\b\.?)|(?<![\w:.])(\d):(\d\d)\b")
_IN_FULL = {
    "can't": "cannot", "won't": "will not", "n't": " not", "'m": " am", "'d": " would", "'ll": " will",
    "'ve": " have", "'re": " are",
}  # fmt: skip
_CONTRACTION = re.compile(rf"({'|'.join(_IN_FULL)})\b")
_NOT_TELLING = re.compile(r"['_]|(?<!\d)[.:]|[.:](?!\d)")


def plain(text: str) -> str:
    """In lower case, with ordinary spacing and a 24-hour clock."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().replace("’", "'").split())
    return _TIME.sub(_clock, _LOOSE_MARK.sub("", text))


@lru_cache(4096)
def heard(text: str) -> str:
    """As the model reads it."""
    text = _CONTRACTION.sub(lambda found: _IN_FULL[found[0]], plain(text))
    return _NUMBER_WORD.sub(lambda found: _DIGITS[found[0]], text)


@lru_cache(65536)
def squash(value: str) -> str:
    """Equal for two spellings of one value, such as "The Guest House" and "guesthouse"."""
    return "".join(map(squash_word, WORD.findall(plain(value).removeprefix("the "))))


@lru_cache(65536)
def squash_word(word: str) -> str:
    letters = "".join(part for part in unicodedata.normalize("NFD", word) if not unicodedata.combining(part))
    return "and" if word == "&" else _DIGITS.get(word) or _NOT_TELLING.sub("", letters)


def name_of(label: str) -> str:
    """A domain, slot or column as one word, so that "Price range" is `pricerange`."""
    return re.sub(r"[\W_]", "", label.lower())


def quantity(value: str) -> float | None:
    """A time of day in minutes, or the first number in a value such as "£12.50"."""
    value = heard(value)
    if time := CLOCK.match(value):
        return 60 * int(time[1]) + int(time[2])
    number = NUMBER.match(re.sub(r"^[^\w-]+|(?<=\d),(?=\d{3})", "", value))
    return float(number[0]) if number else None


def _clock(found: re.Match[str]) -> str:
    if found[4]:
        return f"0{found[4]}:{found[5]}"
    hour = int(found[1])
    return f"{hour if hour > 12 else hour % 12 + 12 * (found[3] == 'p'):02}:{found[2] or '00'}"
