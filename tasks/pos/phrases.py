"""Finds the main verbs and the noun phrases of a tagged sentence."""

import re
from collections.abc import Iterator

from retr.tasks.pos.data import UNKNOWN
from retr.tasks.pos.tagger import Tagged

_LONGEST_PHRASE = 6
_KINDS = {"NOUN": "N", "PROPN": "N", "ADJ": "A", "VERB": "V", "DET": "D"}
_PENN_KINDS = {"NN": "N", "JJ": "A", "VB": "V", "DT": "D"}  # For a model that has no universal tags.
# Over a letter for each word. Whatever a hyphen joins to a word is a modifier, as in "adult-learned".
_PHRASE = re.compile(r"(?:[^-]-(?=[^-])|(?<=-)[^-]|[AN]){0,8}N")
_MODIFYING_VERB = re.compile(r"(?<=[-D])V(?=[AN])|V(?=-[^-])")


def verbs_and_phrases(sentence: Tagged, starts: list[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """The position of each verb, and the first and last word of each phrase. Auxiliaries are no main verbs."""
    kinds = "".join(_kinds(sentence, starts))
    modifiers = {found.start() for found in _MODIFYING_VERB.finditer(kinds)}
    verbs = [position for position, kind in enumerate(kinds) if kind == "V" and position not in modifiers]
    phrases = [(found.start(), found.end() - 1) for found in _PHRASE.finditer(kinds)]
    return verbs, [(first, last) for first, last in phrases if last - first < _LONGEST_PHRASE]


def _kinds(sentence: Tagged, starts: list[int]) -> Iterator[str]:
    for position, (word, upos, xpos) in enumerate(zip(sentence.words, sentence.upos, sentence.xpos, strict=True)):
        if word == "-" and 0 < position < len(starts) - 1:
            is_joined = starts[position - 1] + len(sentence.words[position - 1]) + 1 == starts[position + 1]
            yield "-" if is_joined else "."
        elif upos == "NOUN" and xpos.startswith("VB"):  # Where the two tags disagree, the surer one holds.
            yield "V" if sentence.xpos_probabilities[position] > sentence.upos_probabilities[position] else "N"
        else:
            yield _PENN_KINDS.get(xpos[:2], ".") if upos == UNKNOWN else _KINDS.get(upos, ".")
