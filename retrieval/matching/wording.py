"""What an encoder all but misses: codes and numbers that differ, and words that reverse a text's meaning."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import accumulate

import regex

from retr.text.mending import mend
from retr.text.words import analyser_for, normalised, unaccented

_JOINERS = re.compile(r"[-'’]|[./](?:(?<!\d.)|(?!\d))")
_OTHERS = regex.compile(r"[^\p{L}\p{M}\p{N}+#./]+")
_DIGITS = re.compile(r"\d+")
_CODE = re.compile(r"(?<![a-z\d./])[a-z]*\d[a-z\d./]*")
_MOST_CODES = 32
_LONGEST_QUANTITY = 4
_PART_NUMBER = 8  # From this length on, a dot is no decimal point.
_LONGEST_STATEMENT = 300  # In a longer text, one word does not reverse the whole.


def plain(text: str) -> str:
    """Without case, accents or punctuation, but for 1.5 and 1/2. A text of symbols alone is kept as it is."""
    composed = unicodedata.normalize("NFC", unaccented(normalised(mend(text))))
    return _OTHERS.sub(" ", _JOINERS.sub("", composed)).strip() or text.strip()


@dataclass(frozen=True, slots=True)
class Wording:
    text: str
    joined: str
    codes: tuple[str, ...]
    directions: dict[str, bool]  # For each set of opposites, the side that the text takes first.
    is_negated: bool

    @classmethod
    def of(cls, text: str) -> "Wording":
        """`text` is plain."""
        written = _CODE.findall(text)[:_MOST_CODES] if _DIGITS.search(text) else []
        codes = tuple(dict.fromkeys(code.replace(".", "") if len(code) >= _PART_NUMBER else code for code in written))
        directions: dict[str, bool] = {}
        for found in _lexicon().finditer(text) if len(text) <= _LONGEST_STATEMENT else ():
            name, _, side = str(found.lastgroup).rpartition("_")
            directions.setdefault(name, side == "one")
        return cls(text, text.replace(" ", ""), codes, directions, directions.pop("negation", False))

    def shared_codes(self, other: "Wording") -> float:
        """The larger share of one text's codes and numbers that the other has. NaN unless both have some."""
        if not (self.codes and other.codes):
            return float("nan")
        return max(self._share_in(other), other._share_in(self))

    def is_variant_of(self, other: "Wording") -> bool:
        """Whether one has a code where the other has another of the same form, as 128gb and 256gb are."""
        if not (self.codes and other.codes) or len(self.text) > _LONGEST_STATEMENT:
            return False
        return not self._forms_beyond(other).isdisjoint(other._forms_beyond(self))

    def opposes(self, other: "Wording") -> bool:
        if self.is_negated != other.is_negated:
            return self._claim() == other._claim()
        return any(other.directions.get(name, side) != side for name, side in self.directions.items())

    def _share_in(self, other: "Wording") -> float:
        shared = (code for code in self.codes if other._has(code))
        return sum(map(len, shared)) / sum(map(len, self.codes))

    def _forms_beyond(self, other: "Wording") -> set[str]:
        """Long numbers are left out, since each catalogue has its own."""
        usable = (code for code in self.codes if not (code.isdigit() and len(code) > _LONGEST_QUANTITY))
        return {_DIGITS.sub("0", code) for code in usable if not other._has(code)}

    def _has(self, code: str) -> bool:
        return code in self.codes or self._spells(code)

    def _spells(self, code: str) -> bool:
        """A code may be spaced otherwise, or lack a suffix. But 100 is not in 1000, and a short one is in anything."""
        if len(code) < 3 or code not in self.joined:
            return False
        breaks = {0, *accumulate(map(len, self.text.split(" ")))}
        starts = (start for start in range(len(self.joined)) if self.joined.startswith(code, start))
        return any(
            all(edge in breaks or not self.joined[edge - 1 : edge + 1].isdigit() for edge in (start, start + len(code)))
            for start in starts
        )

    def _claim(self) -> set[int]:
        affirmed = _lexicon().sub(lambda found: "" if found.lastgroup == "negation_one" else found[0], self.text)
        return set(analyser_for("en").query_terms(affirmed))


@cache
def _lexicon() -> re.Pattern[str]:
    sets = tomllib.loads(files(__package__).joinpath("opposites.toml").read_text("utf-8"))
    sides = (
        f"(?P<{name}_{side}>{'|'.join(words.split()).replace('_', ' ')})"
        for name, both in sets.items()
        for side, words in both.items()
    )
    return re.compile(rf"(?<![a-z])(?:{'|'.join(sides)})(?![a-z])")
