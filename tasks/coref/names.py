"""Which mentions are names, and how sure it is that each of the others refers to one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise

from retr.tasks.coref.data import Span
from retr.tasks.coref.resolver import Mention

_LONGEST_NAME = 10
_MOST_FORMS = 50  # Of one entity's name: they are compared in pairs.
_LEAST_CHANCE = 0.01
_PARTICLES = frozenset(["al", "bin", "da", "de", "del", "der", "di", "du", "ibn", "la", "le", "van", "von", "&"])
_DATE = re.compile(
    r"(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(Jan|Febr)uary|March|April|May|June|July|August|October"
    r"|(Septem|Novem|Decem)ber|(Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.|AD|BCE?|CE"
)
# Raw text does not say who is speaking, and names for these were wrong more often than right.
_SPEAKER_OR_HEARER = re.compile(
    r"i|me|mine|we|us|ours?|(my|our|your)(self|selves)?|you|yours|thou|thee|thy|thine", re.I
)
_MARKS = {"-": "-", ",": ",", "(": ",", "of": "o", "the": "t", "and": "+", "'s": "s", "’s": "s", "'": "s", "’": "s"}

# Over a letter for each word: P a proper noun, C another word with a capital, 9 a number, p a particle, m a modifier.
_PROPER = r"(?:[PC](?:[PC9p]|-[PC9m])*)?(?:P|(?<=[PC])C|(?<=[PC])9|(?<=[PC]-)[PC9])"
_NAME = rf"(?P<name>{_PROPER}(?:ot?[PC]*P|\+t?{_PROPER})?)"
_ANY_NAME = re.compile(rf"{_PROPER}(?:ot?[PC]*P)?")
_MODIFIERS = r"[tmPC9s-]*?"
_ENDING = r"(?:s?$|[,.o])"  # What follows a phrase's head: "Lee's", "Lee, a nurse", "Lee in Paris"; not "Lee's son".
_NAMED = re.compile(rf"{_MODIFIERS}{_NAME}{_ENDING}|{_MODIFIERS}m,t?{_NAME.replace('name', 'apposed')},?$")


def kinds_of(words: Sequence[str], tags: Sequence[str], penn_tags: Sequence[str]) -> str:
    """A letter for each word of an English sentence."""

    def kind(position: int, word: str, tag: str, penn: str) -> str:
        if tag == "PROPN" and not word.isdecimal():
            return "C" if _DATE.fullmatch(word) else "P"  # "May" alone is no name, and "Theresa May" is.
        if word.lower() in _MARKS or word in _PARTICLES:
            return _MARKS.get(word.lower(), "p")
        if word[0].isupper() and tag in ("NOUN", "ADJ", "VERB", "NUM") and (position or tag == "ADJ"):
            return "C"
        if word.isdecimal():
            return "9"
        return "m" if tag in ("NOUN", "ADJ", "DET", "NUM") or penn == "PRP$" else "."

    return "".join(map(kind, range(len(words)), words, tags, penn_tags))


def name_in(span: Span, kinds: str) -> Span | None:
    """The words of the name that heads an English mention: "Okafor" in "the painter Okafor, who left"."""
    found = _NAMED.match(kinds[span[0] : span[1] + 1])
    if not found:
        return None
    start, end = found.span("name" if found["name"] else "apposed")
    is_name = "P" in found.string[start:end] and end - start <= _LONGEST_NAME
    return (span[0] + start, span[0] + end - 1) if is_name else None


def is_speaker_or_hearer(mention: str) -> bool:
    return mention != "US" and bool(_SPEAKER_OR_HEARER.fullmatch(mention))


def all_names(kinds: str, sentences: Sequence[Sequence[str]]) -> list[Span]:
    ends = pairwise([0, *accumulate(map(len, sentences))])
    runs = (found for start, end in ends for found in _ANY_NAME.finditer(kinds, start, end))
    return [(run.start(), run.end() - 1) for run in runs if "P" in run[0] and len(run[0]) <= _LONGEST_NAME]


def fullest_forms(mentions: Sequence[Mention], names: Sequence[str | None]) -> list[str | None]:
    """Each name as its cluster gives it most fully, "Ada Okafor" for "Okafor", unless two forms compete."""
    forms: dict[int, Counter[str]] = defaultdict(Counter)
    for mention, name in zip(mentions, names, strict=True):
        if name:
            forms[mention.entity][name] += 1
    fullest = {}
    for entity, counts in forms.items():
        common = [name for name, _ in counts.most_common(_MOST_FORMS)]
        longest = [name for name in common if not any(_shortens(name, other) for other in common)]
        for name in common:
            if len(longer := [other for other in longest if _shortens(name, other)]) == 1:
                fullest[entity, name] = longer[0]
    return [name and fullest.get((mention.entity, name), name) for mention, name in zip(mentions, names, strict=True)]


def _shortens(name: str, other: str) -> bool:
    words = other.split()
    is_part = set(name.lower().split()) < set(other.lower().split()) and ("and" not in words or " and " in name)
    return is_part or (len(name) > 1 and name.replace(".", "") == "".join(w[0] for w in words if w[0].isupper()))


def referents(mentions: Sequence[Mention], names: Sequence[str | None]) -> list[tuple[str, float]]:
    """For each mention, the likeliest name and its chance, which is summed over every chain of links to it."""
    beliefs: list[dict[str, float]] = []
    for mention, name in zip(mentions, names, strict=True):
        belief: dict[str, float] = defaultdict(float)
        for antecedent, chance in () if name else mention.antecedents:
            for other, sureness in beliefs[antecedent].items():
                belief[other] += chance * sureness
        beliefs.append({name: 1.0} if name else {n: chance for n, chance in belief.items() if chance > _LEAST_CHANCE})
    return [max(belief.items(), key=lambda pair: pair[1], default=("", 0.0)) for belief in beliefs]
