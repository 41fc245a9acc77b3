"""Which English names go with "he" and which with "she". The model alone gives a text's only name to either."""

from collections import Counter
from collections.abc import Iterable, Mapping

from retr.tasks.coref.data import Document

_PRONOUNS = {"he": ("he", "him", "his", "himself"), "she": ("she", "her", "hers", "herself")}
_GENDER_OF = {word: gender for gender, words in _PRONOUNS.items() for word in words}
# Old novels give these to men alone.
_FOR_ANYONE = ("the", "dr", "professor", "judge", "captain", "colonel", "general", "reverend", "st", "old", "big")
_FEWEST_TEXTS = 3
_AGREEING = 0.9


def learn_genders(documents: Iterable[Document]) -> dict[str, str]:
    """For each pronoun, the first names and titles that nearly always take it, with spaces between."""
    counts: dict[str, Counter[str]] = {gender: Counter() for gender in _PRONOUNS}
    openings: set[str] = set()  # Of full names: a word on its own may be a surname.
    for document in documents:
        words, found = document.words, set()
        for cluster in document.question.clusters if document.question else document.clusters:
            mentions = [words[first : last + 1] for first, last in cluster]
            names = [mention for mention in mentions if all(word.istitle() for word in mention)]
            openings.update(name[0].rstrip(".") for name in names if len(name) > 1)
            genders = {_GENDER_OF.get(" ".join(mention).lower(), "") for mention in mentions} - {""}
            found |= {(gender, name[0].rstrip(".")) for gender in genders for name in names}
        for gender, word in found:
            counts[gender][word] += 1
    totals = counts["he"] + counts["she"]
    usable = sorted(word for word in openings if len(word) > 1 and word.lower() not in (*_GENDER_OF, *_FOR_ANYONE))
    return {
        gender: " ".join(word for word in usable if own[word] >= max(_FEWEST_TEXTS, _AGREEING * totals[word]))
        for gender, own in counts.items()
    }


class Genders:
    def __init__(self, learnt: Mapping[str, str]) -> None:
        self._of = {word: gender for gender, words in learnt.items() for word in words.split()}

    def disagree(self, mention: str, name: str) -> bool:
        gender = _GENDER_OF.get(mention.lower())
        return gender is not None and self._of.get(name.partition(" ")[0].rstrip("."), gender) != gender
